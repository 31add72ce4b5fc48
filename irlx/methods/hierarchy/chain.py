"""A chain over a population and its subjects.

A step moves each subject given the population, then the population given their weights, and then the population while
each subject's u stays put. In partly non-centred coordinates the two barely depend on each other, however much or
little the data say. The middle move is nearly free, and covers for a subject whose surrogate is poor. Where that is not
enough, a step also has sweeps of `slices`. The last move sums out each subject's label, if they have a type, and
then draws it. `truncation` adds its rejected draws to the last two.

With several modes, a step also has `jumps`, and each mode has its own `Tuning`. The chain then draws a mode with its
chance r(mode | x), and a trajectory under that tuning is kept with the chance r(mode | new x) / r(mode | x).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import softmax

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.closure import PythonClosure, python_errors
from irlx.mcmc.driver import Chain
from irlx.mcmc.hamiltonian.proposal import pick
from irlx.mcmc.hamiltonian.split import SplitSteps, secant_curvature
from irlx.mcmc.posterior import Values
from irlx.methods.hierarchy import slices
from irlx.methods.hierarchy.jumps import Jumper
from irlx.methods.hierarchy.labels import TypeLabels
from irlx.methods.hierarchy.mixtures import Mixtures
from irlx.methods.hierarchy.noncentring import Noncentring, Surrogate
from irlx.methods.hierarchy.shared import Constrained
from irlx.methods.hierarchy.softplus import Softplus
from irlx.methods.hierarchy.subjects import Jumps, State, SubjectSampler
from irlx.methods.hierarchy.truncation import Drawn, Sliding
from irlx.methods.hierarchy.written import shared_of
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.population import SUBJECT_WEIGHTS, Gaussian
from irlx.model.types.labels import relabelled
from irlx.model.variation import SUBJECT_TYPE

MAX_LEAPS, MAX_LEAPS_TRUNCATED, WORK_A_CALL, WIDEST = 16, 6, 2e6, 1.5
ROUNDS = 3  # of the cheap moves in a step, where rejected draws hold them back
# Subjects, and the log of a spread over its prior's scale, at which the data bound it.
BOUND_FROM, NARROW = 30, -1.5
CLIMBS_FROM = 100  # subjects
SMOOTH_AIM = 0.72  # the acceptance rate, where no kink can make a longer step diverge
STIFFENS = 50.0  # at most, in one refit: a secant up a steep wall would freeze the chain for good
REDRAWS = 2  # of each bounded parameter, in a step
FRESH_SHARE = 0.15  # of the subjects, who are offered a draw from the population in a step


class Evaluation:
    """The log density of x given each subject's u, with their labels summed out, and its gradient."""

    def __init__(
        self, constrained: Constrained, transform: Noncentring, state: State, rejected: Sliding | None
    ) -> None:
        self.constrained, self.transform, self.state = constrained, transform, state
        terms, labels = state.log_density + transform.log_density(state.z), constrained.chances.shape[1]
        if rejected:
            more, back = rejected.under(constrained.normal, len(terms) // labels)
            terms += more
        self.labelled = np.ones((len(terms), 1))  # (n, labels) each subject's posterior
        if labels > 1:
            each = terms.reshape(labels, -1).T + np.log(constrained.chances + 1e-300)
            terms = np.logaddexp.reduce(each, axis=1)
            self.labelled = np.nan_to_num(np.exp(each - terms[:, None]))
        weight = self.labelled.T.ravel()
        by = transform.back(state.u, state.z, state.by_weights, weight)
        by = Gaussian(*map(np.add, by, back(weight))) if rejected else by
        self.log_density = constrained.log_prior + float(terms.sum())
        by_others = weight @ state.gradient[:, state.v.shape[1] + 1 :]
        self.gradient = constrained.gradient(by, by_others, self.labelled)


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
    def __init__(
        self,
        subjects: Subjects,
        rng: np.random.Generator,
        blind: Floats | None = None,
        start: Values | None = None,
    ) -> None:
        problem, self.rng, self.blind = subjects.problem, rng, blind
        self.curved = subjects.plans or bool(problem.model.written)  # a subject may then have several modes
        self.plans = subjects.plans
        self.shared, self.likelihood = shared_of(problem), SubjectLikelihood(subjects)
        self.chunk = int(np.clip(WORK_A_CALL / len(subjects.counts) / (10 if subjects.plans else 1), 1, 100))
        d = self.shared.free.size
        self.density = PythonClosure(self._evaluate, d + 1, d)
        self.last: Evaluation | None = None
        self.archive: Archive | None = None
        self.sweeps, self.truncation = 0, self.shared.truncation
        self.is_plain = not (self.truncation or problem.types)  # as slices and the search assume
        self.sweep_cost = 100 * subjects.panel.n_subjects + subjects.panel.dynamics.size.transitions
        self.sliding: Sliding | None = None
        self.outside, self.crowded = 0.0, 0  # sums over steps: of the share rejected, and of too many to draw
        self.jumper: Jumper | None = None
        self.mode = 0
        self.tunings: list[Tuning] = []  # with a jumper, one for each mode
        self.rows: Ints = np.arange(subjects.panel.n_subjects)  # of the centres, under each one's label
        self.labels: TypeLabels | None = None
        self.begin(self.shared.locate(start or pooled_peak(problem, 3 if self.curved else 1, rng)[1]))

    def begin(self, x: Floats) -> None:
        """With everyone at their centre. Spreads of NaN become what the data can just see, or a few times that."""
        at, self.x, n = self.shared.free.columns["spread"], np.nan_to_num(x), len(self.rows)
        (centres, factor), others, _, chances = self.shared(self.x)[1:5]
        log_density, gradient = self.likelihood(centres, others, np.arange(len(centres)) % n)
        self.rows = self._pick(softmax(log_density.reshape(-1, n).T + np.log(chances + 1e-300), axis=1))
        if np.isnan(x[at]).any():
            squares = np.mean(gradient[self.rows, : centres.shape[1]] ** 2, axis=0)
            seen = 1 / np.sqrt((squares if len(factor) > 1 else squares.mean()) + 1e-300)
            wider = self.rng.uniform(0, 1.5, len(factor))
            self.x[at] = np.minimum(np.log(seen / factor.diagonal()) + wider, -0.5)
        self.centre, self.constrained, walls = self.x, self.shared(self.x), bool(self.truncation)
        self.steps = SplitSteps(1, len(x), MAX_LEAPS_TRUNCATED if walls else MAX_LEAPS, walls)
        if n >= BOUND_FROM and self.is_plain and not self.curved:
            self.steps.aim = SMOOTH_AIM
        normal = self.constrained.given(self.rows)
        self.sampler = SubjectSampler(self.likelihood, normal, others, self.rng, self.blind, walls)
        self.path: list[tuple[Floats, Floats]] = []  # x and its gradient, while tuning
        self.use(np.eye(len(self.x)) * 1e4)
        for _ in range(2):
            self.use(self.curvature(0.01))
        for _ in range(2 if n >= CLIMBS_FROM and self.is_plain and not self.plans else 0):
            self._climb()

    def _climb(self) -> None:
        """With typical u. From far below, a trajectory would fling spreads to where nothing draws them back."""
        sampler, self.centre, self.coordinates = self.sampler, self.x, Softplus(self.rows[:0], self.x[:0])
        sampler.move()

        def falling(y: Floats) -> tuple[float, Floats]:
            log_density, gradient = self._evaluate(np.append(y, 0))
            return (-log_density, -gradient) if np.isfinite(log_density) else (1e300, 0 * y)

        y = scipy.optimize.minimize(
            falling, 0 * self.x, jac=True, method="L-BFGS-B", options={"maxfun": 30}
        ).x
        if end := self._trial(x := self.centre + self.axes @ y):
            self.resume(x, end.state.v, self.tuning())
            self.refit(0.0)

    def tuning(self) -> Tuning:
        own = self.steps, self.centre, self.precision, self.axes, self.whiten
        return Tuning(self.sampler.surrogate, self.sampler.steps, *own).copy()

    def adopt(self, tuning: Tuning) -> None:
        """Its step sizes go on being tuned in place."""
        self.sampler.steps, self.steps, self.centre, self.precision, self.axes, self.whiten = tuning[1:]
        self.sampler.use(tuning.surrogate)
        self.sampler.recentre(self.sampler.normal)

    def resume(self, x: Floats, v: Floats, tuning: Tuning) -> None:
        self.x, self.constrained = x, self.shared(x)
        self.sampler.normal = self.constrained.normal
        self.sampler.put(v, self.constrained.others)
        self.adopt(tuning.copy())

    def forget(self) -> None:
        self.path = []
        self.sampler.forget()

    def refit(self, memory: float, lead: "PopulationChain | None" = None) -> None:
        """To the draws since `forget`, keeping that share of the old curvatures. A `lead` lends its metric."""
        self.sampler.refit(memory)
        if lead:
            self.centre = lead.centre
            self.use(lead.precision)
            return
        self.centre = np.mean(seen := [x for x, _ in self.path] or [self.x], axis=0)
        self.use(memory * self.precision + (1 - memory) * self.curvature(0.1))
        if len(seen) > 40:  # the curvature at one place does not see a spread's tail
            at, widened = self.coordinates.places, np.ones(len(self.x))
            sd = np.std([self.coordinates.w(x)[at] for x in seen], axis=0)
            widened[at] = np.clip(sd / np.linalg.norm(self.axes[at], axis=1), 1, 2)
            self.use(self.precision / widened / widened[:, None])

    @property
    def softplus(self) -> Softplus:
        """A spread that only its prior bounds has a long upper tail, which the logarithm suits."""
        at = self.shared.free.places(["spread"])
        at = at[(self.centre[at] < NARROW) & (len(self.rows) >= BOUND_FROM and not self.truncation)]
        return Softplus(at, self.centre[at])

    def mixtures(self, surrogates: Sequence[Surrogate], size: int) -> Mixtures:
        varies = any(name in self.shared.maps for name in self.shared.others.shapes)
        return Mixtures(self.likelihood, surrogates, size, self.shared.others.size, varies)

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
        u = np.concatenate([sampler.state.u] * self.shared.n_labels)
        return Evaluation(
            constrained, transform, sampler.state_at(u, transform, constrained.others), self.sliding
        )

    def curvature(self, least: float) -> Floats:
        self.coordinates = self.softplus
        with np.errstate(all="ignore"):
            centre = self.coordinates.w(self.x)
            return secant_curvature(lambda w: self._at(w)[1], centre, self.axes, least, STIFFENS)

    def _at(self, w: Floats) -> tuple[float, Floats]:
        last = self.last = self._trial(self.coordinates.x(w))
        return self.coordinates.density(w, last.log_density, last.gradient) if last else (-np.inf, w * np.nan)

    def _evaluate(self, y: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            log_density, gradient = self._at(self.centre + self.axes @ y[:-1])
        return log_density, gradient @ self.axes if self.last else y[:-1]

    def _trajectory(self) -> None:
        """Labels are drawn anew where it ends."""
        sampler, d, labels = self.sampler, len(self.x), self.shared.n_labels
        known = self.constrained, sampler.transform, sampler.state, self.sliding
        if not (end := self._trial(self.x) if labels > 1 else Evaluation(*known)):
            return
        x, gradient, self.coordinates = self.x, end.gradient, self.softplus
        log_density, by_w = self.coordinates.density(w := self.coordinates.w(x), end.log_density, gradient)
        point = np.concatenate([self.whiten @ (w - self.centre), (0, log_density), by_w @ self.axes])
        self.steps.move(self.density, point[None], self.rng)
        self.accepted += int(self.steps.moved[0])
        diverged = int(self.steps.chance[0] < 0)
        self.divergences += diverged
        self.cramped += 0 if self.sweeps else diverged  # slices enter a region however narrow it is
        if self.steps.moved[0] and self.last:
            x, end = self.coordinates.x(self.centre + self.axes @ point[:d]), self.last
        rows = self._pick(end.labelled)
        if self._keeps(x, end, rows):
            self.x, self.rows, self.constrained, gradient = x, rows, end.constrained, end.gradient
            sampler.normal, sampler.others = self.constrained.given(rows), self.constrained.others
            sampler.transform, sampler.state = end.transform, end.state
            if labels > 1:
                sampler.state = State(*(part[rows] for part in end.state))
                sampler.recentre(sampler.normal)
        if self.steps.tuned is not None:
            self.path.append((self.x, gradient))

    def _pick(self, chances: Floats) -> Ints:
        """Each subject's row of the centres, under a label drawn by `chances` (n or 1, labels)."""
        if chances.shape[1] == 1:
            return self.rows
        n = len(self.rows)
        return n * np.sum(chances[:, :-1].cumsum(axis=1) <= self.rng.random((n, 1)), axis=1) + np.arange(n)

    def _keeps(self, x: Floats, end: Evaluation, rows: Ints) -> bool:
        if self.truncation:
            holds, at = self.truncation.holds, end.constrained
            if self.sliding and holds(self.sliding.v(at.given(rows)), at.offsets).any():
                return False
            return bool(holds(at.means).all() and holds(end.state.v[rows], at.offsets).all())
        if not self.jumper or x is self.x:
            return True
        here, there = (self.jumper.proposal.locate(point)[1][self.mode] for point in (self.x, x))
        return self.rng.random() * here < there

    def _change_mode(self, jumper: Jumper) -> None:
        self.x, self.constrained, v, chances, *_ = jumper(
            self.x, self.constrained, self.sampler.state.v, self.rng
        )
        self.sampler.put(v, self.constrained.others)
        if (mode := pick(chances, self.rng.random())) != self.mode:
            jumper.entries[mode] += 1
            self.mode, self.sampler.normal = mode, self.constrained.normal
            self.adopt(self.tunings[mode])

    def _jumps(self, holds: Callable[[Floats], Bools] | None) -> Jumps:
        (centres, factor), rng = self.sampler.normal, self.rng
        fresh = np.flatnonzero(rng.random(len(centres)) < FRESH_SHARE)
        drawn = Gaussian(centres[fresh], factor).sample(rng)
        if holds or not self.archive:
            inside = holds(drawn) if holds else slice(None)
            return Jumps(fresh[inside], drawn[inside], fresh[:0], drawn[:0])
        subjects, weights, tries = self.archive
        which = np.tile(np.arange(len(subjects)), tries)
        first, second = weights[rng.integers(len(weights), size=(2, len(which))), which]
        return Jumps(fresh, drawn, subjects[which], first - second)

    def _offer_labels(self, rejected: Drawn) -> None:
        """With fresh weights, as a surrogate may be poor far away. Not to subjects with rejected draws."""
        at, state = self.constrained, self.sampler.state
        v = at.given(rows := self._pick(at.chances)).sample(self.rng)
        log_density, gradient = self.likelihood(v, at.others)
        taken = log_density - state.log_density > -self.rng.exponential(size=len(v))
        taken[rejected.owner] = False
        if self.truncation:
            taken[taken] = self.truncation.holds(v[taken])
        for old, new in zip((self.rows, *state[2:]), (rows, v, log_density, gradient), strict=True):
            old[taken] = new[taken]

    def _given_subjects(self) -> tuple[Drawn, bool]:
        """Move the population while the subjects' weights stay put. It returns what `Truncation.rejected` does."""
        v, shared, rng = self.sampler.state.v, self.shared, self.rng
        rejected, whole = Drawn(v[:0], self.rows[:0]), True
        for _ in range(ROUNDS if self.truncation else 1):
            if self.truncation:
                at = shared(self.x)
                rejected, whole = self.truncation.rejected(at.given(self.rows), at.offsets, rng)
            # No move changes the number rejected, so to skip those that have too many is exact.
            if whole := whole or self.steps.tuned is not None:
                rows = np.concatenate([self.rows, self.rows[rejected.owner]])
                seen = Drawn(np.concatenate([v, rejected.v]), rows)
                self.x = shared.regress(self.x, seen, float(self.constrained.values["eta"]), rng)
        self.x = shared.trade_scale(self.x, rng)
        return rejected, whole

    def _step(self) -> None:
        sampler, truncation = self.sampler, self.truncation
        holds = partial(truncation.holds, offsets=self.constrained.offsets) if truncation else None
        sampler.move(self._jumps(holds) if self.curved else None, holds)
        if len(self.shared.bounded) and not truncation:
            sampler.redraw(np.tile(self.shared.bounded, REDRAWS))
        if self.sweeps:
            # Slices may cross between modes, so their directions must not depend on the present one.
            axes = self.tunings[self.rng.integers(len(self.tunings))].axes if self.jumper else self.axes
            ways = self.rng.normal(size=(self.sweeps, len(self.x))) @ axes.T
            self.x = slices.sweep(self.shared, sampler, self.x, ways, self.rng)
        (rejected, whole), self.constrained = self._given_subjects(), self.shared(self.x)
        if self.jumper:
            self._change_mode(self.jumper)
        if self.shared.n_labels > 1 and whole:
            self._offer_labels(rejected)
        sampler.recentre(self.constrained.given(self.rows))
        self.tried, self.crowded, self.sliding = self.tried + 1, self.crowded + (not whole), None
        if truncation and len(rejected.v):
            self.outside += len(rejected.v) / (len(rejected.v) + len(self.rows))
            tuning = self.steps.tuned is not None
            self.sliding = truncation.sliding(rejected, sampler.normal, tuning, self.rng)
        if whole:
            self._trajectory()

    def advance(self, steps: int) -> Floats:
        layout, n = self.shared.layout, float(len(self.rows))
        records = np.empty((steps, layout.size + 1))
        for record in records:
            with python_errors():
                self._step()
            values, state = self.constrained.values, self.sampler.state
            values[SUBJECT_WEIGHTS], values[SUBJECT_TYPE] = state.v / values["eta"], self.rows // n
            if self.labels:
                values = relabelled(
                    self.shared.problem.variation, values, self.labels.order(self.constrained)
                )
            for name, at in layout.columns.items():
                record[at] = values[name].ravel()
            record[-1] = state.log_density.sum()
        return records
