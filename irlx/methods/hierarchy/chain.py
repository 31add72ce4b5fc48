"""A chain over a population and its subjects.

A step moves each subject given the population, then the population given their weights, and then the population while
each subject's u stays put. In the frames' coordinates the two barely depend on each other, however much or little the
data say. The middle move is nearly free, and covers for a subject whose frame is poor. Where that is not enough, a step
also has sweeps of `slices`.
"""

from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import PythonClosure
from irlx.mcmc.driver import Chain
from irlx.mcmc.hamiltonian.split import SplitSteps, secant_curvature
from irlx.methods.hierarchy import slices
from irlx.methods.hierarchy.crowd import Crowd, Jumps, State
from irlx.methods.hierarchy.frames import Frame
from irlx.methods.hierarchy.shared import Meaning, Shared
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.population import SUBJECT_WEIGHTS

MAX_LEAPS, WORK_A_CALL, WIDEST = 16, 2e6, 1.5
FRESH_SHARE = 0.15  # of the subjects, who are offered a draw from the population in a step


class Trial(NamedTuple):
    meaning: Meaning
    frame: Frame
    state: State

    def height_and_gradient(self) -> tuple[float, Floats]:
        state = self.state
        by_others = state.slope[:, state.v.shape[1] + 1 :].sum(axis=0)
        gradient = self.meaning.gradient(self.frame.back(state.u, state.z, state.by_weights), by_others)
        return self.meaning.log_prior + float(
            np.sum(state.height + self.frame.log_density(state.z))
        ), gradient


class Archive(NamedTuple):
    """Earlier weights of the subjects whose chains were apart. A difference of two leads from one mode to another."""

    subjects: Ints  # (m,)
    weights: Floats  # (draw, m, k)
    tries: int


class PopulationChain(Chain):
    def __init__(self, subjects: Subjects, rng: np.random.Generator) -> None:
        problem, self.rng, self.plans = subjects.problem, rng, subjects.plans
        self.shared, likelihood = Shared(problem), SubjectLikelihood(subjects)
        self.chunk = int(np.clip(WORK_A_CALL / len(subjects.counts) / (10 if self.plans else 1), 1, 100))
        d = self.shared.free.size
        self.steps, self.density = SplitSteps(1, d, MAX_LEAPS), PythonClosure(self._evaluate, d + 1, d)
        self.last: Trial | None = None
        self.archive: Archive | None = None
        self.sweeps, self.sweep_cost = (
            0,
            100 * subjects.panel.n_subjects + subjects.panel.dynamics.size.transitions,
        )
        self.x = self._start(likelihood)
        meaning = self.shared(self.x)
        self.crowd = Crowd(likelihood, meaning.normal, meaning.others, rng)
        self.centre, self.path, self.eta = self.x, [self.x], float(meaning.values["eta"])
        self.use(np.eye(len(self.x)) * 1e4)
        for _ in range(2):
            self.use(self.curvature(0.01))

    def _start(self, likelihood: SubjectLikelihood) -> Floats:
        """At a pooled peak, with spreads that the subjects' data can just see, or a few times that."""
        shared, rng = self.shared, self.rng
        x, at = np.zeros(shared.free.size), shared.free.columns["spread"]
        peak = pooled_peak(shared.problem, 3 if self.plans else 1, rng)[0]
        x[: len(peak)] = peak
        meaning = shared(x)
        slope = likelihood(meaning.normal.centres, meaning.others)[1][:, : meaning.normal.centres.shape[1]]
        squares = np.mean(slope**2, axis=0)
        seen = 1 / np.sqrt((squares if at.stop - at.start > 1 else squares.mean()) + 1e-300)
        x[at] = np.minimum(
            np.log(seen / meaning.normal.factor.diagonal()) + rng.uniform(0, 1.5, at.stop - at.start), -0.5
        )
        return x

    def use(self, precision: Floats) -> None:
        """The mass matrix. No direction is wider than WIDEST, as the prior is about standard normal."""
        size, directions = np.linalg.eigh(precision)
        size = np.maximum(size, WIDEST**-2)
        self.precision, self.axes = precision, directions / np.sqrt(size)
        self.whiten, self.steps.tuned = (directions * np.sqrt(size)).T, 0

    def _trial(self, x: Floats) -> Trial | None:
        meaning, crowd = self.shared(x), self.crowd
        if not (
            np.isfinite(meaning.log_prior)
            and np.abs(x).max() < 1e6
            and meaning.normal.factor.diagonal().all()
        ):
            return None
        frame = crowd.surrogate.frame(meaning.normal)
        if not np.isfinite(frame.log_volume).all():
            return None
        return Trial(meaning, frame, crowd.state_at(crowd.state.u, frame, meaning.others))

    def curvature(self, least: float) -> Floats:
        def gradient(x: Floats) -> Floats:
            return trial.height_and_gradient()[1] if (trial := self._trial(x)) else np.full(len(x), np.nan)

        with np.errstate(over="ignore", invalid="ignore"):
            return secant_curvature(gradient, self.x, self.axes, least)

    def _evaluate(self, y: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            self.last = self._trial(self.centre + self.axes @ y[:-1])
            height, gradient = self.last.height_and_gradient() if self.last else (-np.inf, y[:-1])
            return height, gradient @ self.axes

    def _glide(self, meaning: Meaning) -> Meaning:
        crowd, d = self.crowd, len(self.x)
        height, gradient = Trial(meaning, crowd.frame, crowd.state).height_and_gradient()
        point = np.concatenate([self.whiten @ (self.x - self.centre), (0, height), gradient @ self.axes])
        self.steps.move(self.density, point[None], self.rng)
        self.tried, self.accepted = self.tried + 1, self.accepted + int(self.steps.moved[0])
        diverged = int(self.steps.chance[0] < 0)
        self.divergences += diverged
        self.cramped += 0 if self.sweeps else diverged  # slices enter a region however narrow it is
        if self.steps.moved[0] and self.last:
            self.x, (meaning, crowd.frame, crowd.state) = self.centre + self.axes @ point[:d], self.last
            crowd.normal, crowd.others = meaning.normal, meaning.others
        return meaning

    def _jumps(self) -> Jumps:
        """Plans can give a subject several modes."""
        (n, k), rng = self.crowd.state.v.shape, self.rng
        fresh = np.flatnonzero(rng.random(n) < FRESH_SHARE)
        if not self.archive:
            return Jumps(fresh, fresh[:0], np.empty((0, k)))
        subjects, weights, tries = self.archive
        which = np.tile(np.arange(len(subjects)), tries)
        first, second = weights[rng.integers(len(weights), size=(2, len(which))), which]
        return Jumps(fresh, subjects[which], first - second)

    def advance(self, steps: int) -> Floats:
        layout = self.shared.layout
        records = np.empty((steps, layout.size + 1))
        for record in records:
            self.crowd.move(self._jumps() if self.plans else None)
            if self.sweeps:
                ways = self.rng.normal(size=(self.sweeps, len(self.x))) @ self.axes.T
                self.x = slices.sweep(self.shared, self.crowd, self.x, ways, self.rng)
            x = self.shared.regress(self.x, self.crowd.state.v, self.eta, self.rng)
            self.x = self.shared.trade_scale(x, self.rng)
            meaning = self.shared(self.x)
            self.crowd.reframe(meaning.normal)
            values = self._glide(meaning).values
            self.eta = float(values["eta"])
            values[SUBJECT_WEIGHTS] = self.crowd.state.v / self.eta
            for name, at in layout.columns.items():
                record[at] = values[name].ravel()
            record[-1] = self.crowd.state.height.sum()
            if self.steps.tuned is not None:
                self.path.append(self.x)
        return records
