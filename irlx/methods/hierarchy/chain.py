"""A chain over a population and its subjects.

A step moves each subject given the population, then the population given their weights, and then the population while
each subject's u stays put. In partly non-centred coordinates the two barely depend on each other, however much or
little the data say. The middle move is nearly free, and covers for a subject whose surrogate is poor. Where that is not
enough, a step also has sweeps of `slices`.

With several modes, a step also has `jumps`, and each mode has its own `Tuning`. The chain then draws a mode with its
chance r(mode | x), and a trajectory under that tuning is kept with the chance r(mode | new x) / r(mode | x).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import PythonClosure
from irlx.mcmc.driver import Chain
from irlx.mcmc.hamiltonian.proposal import pick
from irlx.mcmc.hamiltonian.split import SplitSteps, secant_curvature
from irlx.methods.hierarchy import slices
from irlx.methods.hierarchy.jumps import Jumper
from irlx.methods.hierarchy.mixtures import Mixtures
from irlx.methods.hierarchy.noncentring import Noncentring, Surrogate
from irlx.methods.hierarchy.shared import Constrained, Shared
from irlx.methods.hierarchy.subjects import Jumps, State, SubjectSampler
from irlx.methods.hierarchy.truncation import Drawn, Sliding
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.population import SUBJECT_WEIGHTS, Gaussian

MAX_LEAPS, MAX_LEAPS_TRUNCATED, WORK_A_CALL, WIDEST = 16, 6, 2e6, 1.5
ROUNDS = 3  # of the cheap moves in a step, where rejected draws hold them back
FRESH_SHARE = 0.15  # of the subjects, who are offered a draw from the population in a step


class Evaluation(NamedTuple):
    constrained: Constrained
    transform: Noncentring
    state: State
    rejected: Sliding | None

    def log_density_and_gradient(self) -> tuple[float, Floats]:
        constrained, transform, state, rejected = self
        (n, k), terms = state.v.shape, state.log_density + transform.log_density(state.z)
        weight = np.ones(n)
        by = transform.back(state.u, state.z, state.by_weights, weight)
        if rejected:
            more, back = rejected.under(constrained.normal, n)
            terms, by = terms + more, Gaussian(*map(np.add, by, back(weight)))
        gradient = constrained.gradient(by, weight @ state.gradient[:, k + 1 :])
        return constrained.log_prior + float(terms.sum()), gradient


class Archive(NamedTuple):
    """Earlier weights of the subjects whose chains were apart. A difference of two leads from one mode to another."""

    subjects: Ints  # (m,)
    weights: Floats  # (draw, m, k)
    tries: int


class Tuning(NamedTuple):
    """All that warm-up fits to one mode."""

    surrogate: Surrogate
    subjects: SplitSteps
    steps: SplitSteps  # of the population
    centre: Floats  # (d,)
    precision: Floats  # (d, d) the mass matrix,
    axes: Floats  # a root of its inverse,
    whiten: Floats  # and the inverse of that

    def copy(self, tuned: int = 0) -> "Tuning":
        """With step sizes and scratch of its own, as if so many trajectories had tuned them."""
        steps = [SplitSteps(len(old.step), old.d, old.max_leaps) for old in (self.subjects, self.steps)]
        for new, old in zip(steps, (self.subjects, self.steps), strict=True):
            new.step, new.turn, new.tuned = old.step.copy(), old.turn, tuned
        surrogate = Surrogate(self.surrogate.gradient, self.surrogate.curvature)
        return self._replace(surrogate=surrogate, subjects=steps[0], steps=steps[1])


class PopulationChain(Chain):
    def __init__(self, subjects: Subjects, rng: np.random.Generator, blind: Floats | None = None) -> None:
        problem, self.rng, self.plans, self.blind = subjects.problem, rng, subjects.plans, blind
        self.shared, self.likelihood = Shared(problem), SubjectLikelihood(subjects)
        self.chunk = int(np.clip(WORK_A_CALL / len(subjects.counts) / (10 if self.plans else 1), 1, 100))
        d = self.shared.free.size
        self.density = PythonClosure(self._evaluate, d + 1, d)
        self.last: Evaluation | None = None
        self.archive: Archive | None = None
        self.sweeps, self.truncation = 0, self.shared.truncation
        self.is_plain = not self.truncation  # one whole normal, as slices and the search assume
        self.sweep_cost = 100 * subjects.panel.n_subjects + subjects.panel.dynamics.size.transitions
        self.sliding: Sliding | None = None
        self.outside, self.crowded = 0.0, 0  # sums over steps: of the share rejected, and of too many to draw
        self.jumper: Jumper | None = None
        self.tunings: list[Tuning] = []  # with a jumper, one for each mode
        self.mode, x = 0, np.zeros(d)
        peak = pooled_peak(problem, 3 if self.plans else 1, rng)[0]
        x[: len(peak)], x[self.shared.free.columns["spread"]] = peak, np.nan
        self.begin(x)

    def begin(self, x: Floats) -> None:
        """With everyone at their centre. Spreads of NaN become what the data can just see, or a few times that."""
        at, self.x = self.shared.free.columns["spread"], np.nan_to_num(x)
        if np.isnan(x[at]).any():
            (centres, factor), others = self.shared(self.x)[1:3]
            squares = np.mean(self.likelihood(centres, others)[1][:, : centres.shape[1]] ** 2, axis=0)
            seen = 1 / np.sqrt((squares if len(factor) > 1 else squares.mean()) + 1e-300)
            wider = self.rng.uniform(0, 1.5, len(factor))
            self.x[at] = np.minimum(np.log(seen / factor.diagonal()) + wider, -0.5)
        constrained, walls = self.shared(self.x), bool(self.truncation)
        self.steps = SplitSteps(1, len(x), MAX_LEAPS_TRUNCATED if walls else MAX_LEAPS, walls)
        self.sampler = SubjectSampler(self.likelihood, *constrained[1:3], self.rng, self.blind, walls)
        self.centre, self.eta = self.x, float(constrained.values["eta"])
        self.path: list[tuple[Floats, Floats]] = []  # x and its gradient, while tuning
        self.use(np.eye(len(self.x)) * 1e4)
        for _ in range(2):
            self.use(self.curvature(0.01))

    def tuning(self) -> Tuning:
        own = self.steps, self.centre, self.precision, self.axes, self.whiten
        return Tuning(self.sampler.surrogate, self.sampler.steps, *own).copy()

    def adopt(self, tuning: Tuning) -> None:
        """Its step sizes go on being tuned in place."""
        surrogate, self.sampler.steps, self.steps, self.centre, self.precision, self.axes, self.whiten = (
            tuning
        )
        self.sampler.use(surrogate)
        self.sampler.recentre(self.sampler.normal)

    def resume(self, x: Floats, v: Floats, tuning: Tuning) -> None:
        constrained = self.shared(x)
        self.x, self.eta, self.sampler.normal = x, float(constrained.values["eta"]), constrained.normal
        self.sampler.put(v, constrained.others)
        self.adopt(tuning.copy())

    def forget(self) -> None:
        self.path = []
        self.sampler.forget()

    def refit(self, memory: float) -> None:
        """To the draws since `forget`, keeping that share of the old curvatures."""
        self.sampler.refit(memory)
        self.centre = np.mean([x for x, _ in self.path] or [self.x], axis=0)
        self.use(memory * self.precision + (1 - memory) * self.curvature(0.1))

    def mixtures(self, surrogates: Sequence[Surrogate], size: int) -> Mixtures:
        others = self.shared.others
        return Mixtures(
            self.likelihood, surrogates, size, len(others), bool({*others} - {*self.shared.fixed})
        )

    @property
    def landing_rate(self) -> float:  # type: ignore[override]
        return self.jumper.landed / max(self.jumper.tried, 1) if self.jumper else 0.0

    def use(self, precision: Floats) -> None:
        """The mass matrix. No direction is wider than WIDEST, as the prior is about standard normal."""
        size, directions = np.linalg.eigh(precision)
        size = np.maximum(size, WIDEST**-2)
        self.precision, self.axes = precision, directions / np.sqrt(size)
        self.whiten, self.steps.tuned = (directions * np.sqrt(size)).T, 0

    def _trial(self, x: Floats) -> Evaluation | None:
        constrained, sampler = self.shared(x), self.sampler
        if not (constrained.is_sound and np.abs(x).max() < 1e6):
            return None
        transform = sampler.surrogate.transform(constrained.normal)
        if not np.isfinite(transform.log_volume).all():
            return None
        state = sampler.state_at(sampler.state.u, transform, constrained.others)
        return Evaluation(constrained, transform, state, self.sliding)

    def curvature(self, least: float) -> Floats:
        def gradient(x: Floats) -> Floats:
            return trial.log_density_and_gradient()[1] if (trial := self._trial(x)) else x * np.nan

        with np.errstate(over="ignore", invalid="ignore"):
            return secant_curvature(gradient, self.x, self.axes, least)

    def _evaluate(self, y: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            self.last = self._trial(self.centre + self.axes @ y[:-1])
            log_density, gradient = self.last.log_density_and_gradient() if self.last else (-np.inf, y[:-1])
            return log_density, gradient @ self.axes

    def _trajectory(self, constrained: Constrained) -> Constrained:
        sampler, d = self.sampler, len(self.x)
        here = Evaluation(constrained, sampler.transform, sampler.state, self.sliding)
        log_density, gradient = here.log_density_and_gradient()
        point = np.concatenate([self.whiten @ (self.x - self.centre), (0, log_density), gradient @ self.axes])
        self.steps.move(self.density, point[None], self.rng)
        self.accepted += int(self.steps.moved[0])
        diverged = int(self.steps.chance[0] < 0)
        self.divergences += diverged
        self.cramped += 0 if self.sweeps else diverged  # slices enter a region however narrow it is
        if (
            self.steps.moved[0]
            and self.last
            and self._keeps(x := self.centre + self.axes @ point[:d], self.last)
        ):
            constrained, sampler.transform, sampler.state, _ = self.last
            sampler.normal, sampler.others = constrained[1:3]
            self.x, gradient = x, point[d + 2 :] @ self.whiten
        if self.steps.tuned is not None:
            self.path.append((self.x, gradient))
        return constrained

    def _keeps(self, x: Floats, end: Evaluation) -> bool:
        if self.truncation:
            if self.sliding and self.truncation.holds(self.sliding.v(end.constrained.normal)).any():
                return False
            mean = end.constrained.values["eta"] * end.constrained.values["weights"]
            return bool(self.truncation.holds(np.vstack([mean, end.state.v])).all())
        if not self.jumper:
            return True
        here, there = (self.jumper.proposal.locate(point)[1][self.mode] for point in (self.x, x))
        return self.rng.random() * here < there

    def _change_mode(self, jumper: Jumper, constrained: Constrained) -> Constrained:
        self.x, constrained, v, chances, *_ = jumper(self.x, constrained, self.sampler.state.v, self.rng)
        self.sampler.put(v, constrained.others)
        if (mode := pick(chances, self.rng.random())) != self.mode:
            jumper.entries[mode] += 1
            self.mode, self.sampler.normal = mode, constrained.normal
            self.adopt(self.tunings[mode])
        return constrained

    def _jumps(self) -> Jumps:
        """Plans can give a subject several modes."""
        (centres, factor), rng = self.sampler.normal, self.rng
        fresh = np.flatnonzero(rng.random(len(centres)) < FRESH_SHARE)
        drawn = Gaussian(centres[fresh], factor).sample(rng)
        if self.truncation or not self.archive:
            inside = self.truncation.holds(drawn) if self.truncation else slice(None)
            return Jumps(fresh[inside], drawn[inside], fresh[:0], drawn[:0])
        subjects, weights, tries = self.archive
        which = np.tile(np.arange(len(subjects)), tries)
        first, second = weights[rng.integers(len(weights), size=(2, len(which))), which]
        return Jumps(fresh, drawn, subjects[which], first - second)

    def _given_subjects(self) -> tuple[Drawn, bool]:
        """Move the population while the subjects' weights stay put. It returns what `Truncation.rejected` does."""
        v, shared, rng = self.sampler.state.v, self.shared, self.rng
        seen = own = Drawn(v, np.arange(len(v)))
        rejected, whole = Drawn(v[:0], own.owner[:0]), True
        for _ in range(ROUNDS if self.truncation else 1):
            if self.truncation:
                rejected, whole = self.truncation.rejected(shared(self.x).normal, rng)
                seen = Drawn(*map(np.concatenate, zip(own, rejected, strict=True)))
            # No move changes the number rejected, so to skip those that have too many is exact.
            if whole := whole or self.steps.tuned is not None:
                self.x = shared.regress(self.x, seen, self.eta, rng)
        self.x = shared.trade_scale(self.x, rng)
        return rejected, whole

    def _step(self) -> Constrained:
        sampler, truncation = self.sampler, self.truncation
        sampler.move(self._jumps() if self.plans else None, truncation.holds if truncation else None)
        if self.sweeps:
            # Slices may cross between modes, so their directions must not depend on the present one.
            axes = self.tunings[self.rng.integers(len(self.tunings))].axes if self.jumper else self.axes
            ways = self.rng.normal(size=(self.sweeps, len(self.x))) @ axes.T
            self.x = slices.sweep(self.shared, sampler, self.x, ways, self.rng)
        (rejected, whole), constrained = self._given_subjects(), self.shared(self.x)
        if self.jumper:
            constrained = self._change_mode(self.jumper, constrained)
        sampler.recentre(constrained.normal)
        self.tried, self.crowded, self.sliding = self.tried + 1, self.crowded + (not whole), None
        if truncation and len(rejected.v):
            self.outside += len(rejected.v) / (len(rejected.v) + len(sampler.state.v))
            self.sliding = truncation.sliding(
                rejected, sampler.normal, self.steps.tuned is not None, self.rng
            )
        return self._trajectory(constrained) if whole else constrained

    def advance(self, steps: int) -> Floats:
        layout = self.shared.layout
        records = np.empty((steps, layout.size + 1))
        for record in records:
            values = self._step().values
            self.eta = float(values["eta"])
            values[SUBJECT_WEIGHTS] = self.sampler.state.v / self.eta
            for name, at in layout.columns.items():
                record[at] = values[name].ravel()
            record[-1] = self.sampler.state.log_density.sum()
        return records
