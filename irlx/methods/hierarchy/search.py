"""Find a population's modes, by short runs from many starts.

After each window of steps, a run's mass is estimated by Laplace's approximation in x, with the subjects integrated
out. Runs that have met become one, and those that are far too light are dropped. If no valley parts any of the rest
from the heaviest, there is one mode. Usually that is clear within two windows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian.tuning import APART
from irlx.methods.hierarchy.chain import PopulationChain, Tuning
from irlx.methods.hierarchy.starts import Starts

WINDOWS = (8, 12, 20, 40)
HOPELESS, LIGHT = 14.0, 7.0  # nats below the heaviest: of a run that may yet rise, and of one that is done
VALLEY = 1.0  # nats below the lower of two runs
WARY_UP_TO = 12  # dimensions; with more, runs in one mode may never seem to meet
STANDS_FOR = 2.0  # nats by which a run may be lighter than one that it replaces
POINTS = 16  # for each subject, in an estimate
MOST_RUNS, MOST_MODES, SPARE = 64, 16, 4
MOST_DIMENSIONS, MOST_WORK = 100, 1e8  # the latter is subjects times weights cubed


@dataclass(frozen=True, eq=False)
class Run:
    """As its last window left it."""

    x: Floats  # (d,) and
    v: Floats  # (n, k) where it ended
    tuning: Tuning
    shape: Floats  # (d, d) the covariance round `tuning.centre`
    windows: int
    log_density: float = -np.inf  # the log density of x at the centre, up to a constant
    noise: float = 0.0  # the sd of an estimate with POINTS
    rise: float = np.inf  # of the log density, in the last window
    left: bool = False  # whether the run has gone on from here

    @property
    def mass(self) -> float:
        """Its logarithm."""
        return self.log_density + float(np.linalg.slogdet(self.shape)[1]) / 2

    @property
    def done(self) -> bool:
        return self.left or self.windows >= len(WINDOWS)

    def meets(self, other: "Run") -> bool:
        """Whether each centre lies among the other's draws, allowing for the noise of short runs."""
        gap = self.tuning.centre - other.tuning.centre
        steps = WINDOWS[min(self.windows, other.windows, len(WINDOWS)) - 1]
        distance = max(float(gap @ np.linalg.solve(run.shape, gap)) for run in (self, other))
        return distance < 10 + 12 * len(gap) / steps


def can_search(chain: PopulationChain) -> bool:
    n, k = chain.sampler.state.v.shape
    return chain.curved and chain.is_plain and len(chain.x) <= MOST_DIMENSIONS and n * k**3 <= MOST_WORK


class Search:
    """The chains lend their moves. Each takes its own share of the runs, so threads change nothing."""

    def __init__(self, chains: Sequence[PopulationChain], rng: np.random.Generator) -> None:
        self.chains, self.rng = chains, rng
        self.modes: list[Run] = []  # the heaviest first
        self.ends: list[Run] = []  # every run's last window
        # At the pooled peaks, where subjects may sit though the population cannot.
        self.spare: list[Run] = []
        self.whole = True  # False if there were too many modes to follow
        self.wary, self._joined = False, dict[tuple[Run, Run], bool]()

    def extend(self, driver: Driver) -> None:
        """From fresh starts, and after the first time also from wherever the chains are."""
        driver.context.progress(0, 1, "searching for modes")
        again = [
            Run(one.x, one.sampler.state.v, one.tuning(), np.eye(0), 1) for one in self.chains if self.modes
        ]
        self.wary |= driver.rhat > APART and len(self.chains[0].x) <= WARY_UP_TO
        self._joined = {}
        for chain in self.chains:
            chain.jumper = None
        starts = Starts(self.chains[0].shared, self.rng)
        first, runs = self._advance(driver, [*starts.first(), *again]), 0
        self.spare = self.spare or first[: min(len(starts.pooled), SPARE)]
        while first:
            runs += len(first)
            self.modes = self._thin([*self.modes, *first])
            while len(self.modes) > 1 and (due := [run for run in self.modes if not run.done]):
                driver.context.progress(runs, MOST_RUNS, "searching for modes")
                behind = [replace(run, left=True) for run in due if run.windows > 1]
                done = [run for run in self.modes if run.done]
                self.modes = self._thin([*done, *self._advance(driver, due), *behind])
            more = [x for run in self.modes if not run.left for x in starts.beside(run.tuning.centre)]
            affordable = runs + len(more) <= MOST_RUNS or len(self.modes) == 1
            self.whole &= affordable and len(self.modes) <= MOST_MODES
            self.modes = self.modes[:MOST_MODES]
            first = self._advance(driver, more[: max(MOST_RUNS - runs, 0)]) if self.whole else []

    def _advance(self, driver: Driver, before: Sequence[Run | Floats]) -> list[Run]:
        """One more window of each run, or the first from each start."""
        found: dict[int, Run] = {}
        mine = [range(index, len(before), len(self.chains)) for index in range(len(self.chains))]

        def run(index: int) -> None:
            found.update(
                (j, _window(self.chains[index], before[j])) for j in mine[index] if not driver.stopped
            )

        def weigh(index: int) -> None:
            chain, favoured = self.chains[index], np.eye(len(known))
            mixtures = chain.mixtures(known, POINTS)
            for j in mine[index]:
                run, here, middle = found[j], chain.shared(found[j].x), chain.shared(found[j].tuning.centre)
                a, b = (mixtures(middle, favoured[j], chain.rng).log_m for _ in range(2))
                log_density = middle.log_prior + float(np.sum(np.logaddexp(a, b) - np.log(2)))
                v = mixtures(here, favoured[j], chain.rng, run.v).v
                noise = min(math.sqrt(np.sum((a - b).clip(-10, 10) ** 2) / 2), HOPELESS)
                rise = max(log_density - run.log_density, 0)
                found[j] = replace(run, v=v, log_density=log_density, noise=noise, rise=rise)

        driver.for_each(run)
        known = [run.tuning.surrogate for run in (*(found[j] for j in range(len(before))), *self.spare)]
        driver.for_each(weigh)
        self.ends = [run for run in self.ends if not any(run is old for old in before)]
        self.ends += (runs := [found[j] for j in range(len(before))])
        return runs

    def _thin(self, runs: list[Run]) -> list[Run]:
        """Of runs that meet, the longest is kept. A place that a run has left counts if it is heavy, and apart."""
        top, n, kept = max(run.mass for run in runs), len(runs[0].v), list[Run]()
        for run in sorted(runs, key=lambda run: (run.left, -run.windows, -run.mass)):
            margin = LIGHT if run.done else HOPELESS + min(2 * run.rise, 5 * n)
            # A run that is drifting out of a mode is far lighter, and cannot stand for it.
            rivals = (other for other in kept if other.mass > run.mass - STANDS_FOR - run.noise)
            same = self.joined if run.left else Run.meets
            if run.mass + run.noise >= top - margin and not any(same(run, other) for other in rivals):
                kept.append(run)
        kept.sort(key=lambda run: -run.mass)
        return kept[:1] if all(self.joined(run, kept[0]) for run in kept[1:]) else kept

    def joined(self, a: Run, b: Run) -> bool:
        """Whether they are in one mode. Once the chains have been found far apart, only runs that meet are."""
        if (a, b) not in self._joined:
            self._joined[a, b] = a.meets(b) or (not self.wary and self._has_no_valley(a, b))
        return self._joined[a, b]

    def _has_no_valley(self, a: Run, b: Run) -> bool:
        chain, floor = self.chains[0], min(a.log_density, b.log_density) - VALLEY - 2 * min(a.noise, b.noise)
        mixtures = chain.mixtures([a.tuning.surrogate, b.tuning.surrogate], POINTS)
        for t in (0.5, 0.2, 0.8):
            at = chain.shared((1 - t) * a.tuning.centre + t * b.tuning.centre)
            if at.log_prior + mixtures(at, np.array([1 - t, t]), chain.rng).log_m.sum() < floor:
                return False
        return True


def _window(chain: PopulationChain, before: Run | Floats) -> Run:
    chain.archive, windows, log_density = None, 0, -np.inf
    if isinstance(before, Run):
        chain.resume(before.x, before.v, before.tuning)
        windows, log_density = before.windows, before.log_density
    else:
        chain.begin(before)
    steps = WINDOWS[windows]
    chain.steps.tuned = chain.sampler.steps.tuned = 0
    chain.advance(steps // 4)
    chain.forget()
    chain.advance(steps - steps // 4)
    chain.refit(0.5 if windows > 1 else 0.0)
    apart, guess = np.array([x for x, _ in chain.path]) - chain.centre, len(chain.x) + 8
    shape = (apart.T @ apart + guess * chain.axes @ chain.axes.T) / (len(apart) + guess)
    return Run(chain.x, chain.sampler.state.v, chain.tuning(), shape, windows + 1, log_density)
