"""Warm Hamiltonian chains up together: find the modes, fit a proposal or a metric, and tune the step sizes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Floats
from irlx.mcmc.density import Density
from irlx.mcmc.driver import Driver, windows
from irlx.mcmc.hamiltonian.chain import MAX_LEAPS, TIME, HamiltonianChain, parts
from irlx.mcmc.hamiltonian.climb import climb, start_near
from irlx.mcmc.hamiltonian.fit_proposal import fit_proposal, spread_out
from irlx.mcmc.hamiltonian.laplace import LaplaceChain, adapted
from irlx.mcmc.hamiltonian.metric import estimate_metric, full_metric
from irlx.mcmc.hamiltonian.one_peak import main_peak
from irlx.mcmc.hamiltonian.proposal import MixtureProposal
from irlx.mcmc.hamiltonian.tempering import move_particles, temper
from irlx.mcmc.hamiltonian.transitions import Moves

EXPLORE_UP_TO, CLIMB_UP_TO = 100, 1000  # dimensions
CHEAP = 1000  # a gradient's cost, up to which tempering takes too little time to be worth sparing
WINDOWS = (0.1, 0.1, 0.15, 0.45, 0.2)  # shares of the warm-up; the metric changes after each but the last
WINDOW_DRAWS = 128  # kept of a window, for each chain
AIM, FINE = 0.75, 0.25
FROM_PEAK = Moves(1.0, 0, TIME * 0.6, MAX_LEAPS, AIM, 0.0)
APART = 1.3  # R-hat
POINTS_EACH = 6  # particles for each dimension
LANDS = 0.05  # the least share of jumps that makes a proposal worth its cost


class LocalTuner:
    """For chains that stay round the modes where they began."""

    def __init__(self, chains: Sequence[HamiltonianChain], rng: np.random.Generator) -> None:
        self.chains, self.rng, self.d = chains, rng, chains[0].density.dimension
        self.tries, self.rough = 0, False  # rough: trajectories have diverged

    def warm_up(self, driver: Driver, steps: int) -> Floats | None:
        """Spend `steps` steps a chain. Returns the records of a search's particles, if there was one."""
        self.rough |= any(chain.divergences for chain in self.chains)
        particles = self._tune(driver, steps)
        self.rough |= any(chain.divergences for chain in self.chains)
        for chain in self.chains:
            chain.use(chain.proposal, chain.state.step, chain.moves._replace(aim=0.0, fine=FINE * self.rough))
        self.tries += 1
        return particles

    def _tune(self, driver: Driver, steps: int) -> Floats | None:
        self._tune_metric(driver, steps, fresh=not self.tries)
        return None

    def _start_apart(self, points: Floats) -> None:
        x = points[:, : self.d]
        picks = spread_out(x / (x.std(axis=0) + 1e-12), len(self.chains), self.rng)[0]
        for chain, pick in zip(self.chains, picks, strict=True):
            chain.point = points[pick]

    def _try_jumps(self, proposal: MixtureProposal, step: ArrayLike, lands: float) -> None:
        jumps = min(8, round(1.5 / lands)) * 2**self.tries
        for chain in self.chains:
            chain.use(proposal, step, Moves(1.0, jumps, TIME * 0.75, min(MAX_LEAPS, 4 * jumps), AIM, 0.0))

    def _tune_metric(self, driver: Driver, steps: int, fresh: bool) -> None:
        """On a second try some direction is wider than the metric knows, so the trajectories lengthen."""
        metric, time = None, TIME * self.chains[0].density.turn
        for index, length in enumerate(windows(steps, WINDOWS)):
            moves = Moves(1.0, 0, time * 3**self.tries, 16 if fresh and index < 2 else MAX_LEAPS, AIM, 0.0)
            for chain in self.chains:
                chain.use(metric or chain.proposal, np.median(chain.state.step), moves)
            if index < len(WINDOWS) - 1 and length >= 8:
                x, _, gradient, _ = parts(self._window(driver, length), self.d)
                metric = estimate_metric(x, gradient, self.chains[0].proposal, index >= 2)
            else:
                driver.run(length)
        step = np.exp(np.mean([np.log(chain.state.step).mean() for chain in self.chains]))
        for chain in self.chains:
            np.minimum(step, 2 * chain.state.step, out=chain.state.step)

    def _window(self, driver: Driver, steps: int) -> Floats:
        """Points (chain, draw, 2 d + 1) at even intervals in the last three quarters of `steps`."""
        driver.run(steps // 4)
        steps, began, d = steps - steps // 4, driver.done[0], self.d
        stride = -(-steps // max(4, min(WINDOW_DRAWS, 2_000_000 // (len(self.chains) * d))))
        kept: list[list[Floats]] = [[] for _ in self.chains]

        def take(index: int, _: Floats) -> None:
            offset = (began - driver.done[index]) % stride
            kept[index].append(self.chains[index].history[offset::stride, : 2 * d + 1].copy())

        driver.run(steps, take)
        return np.stack([np.concatenate(blocks) for blocks in kept])


class Tuner(LocalTuner):
    """Without `explore`, it searches for modes only once the chains are found far apart."""

    chains: list[LaplaceChain]

    def __init__(self, density: Density, chains: int, explore: bool, rng: np.random.Generator) -> None:
        super().__init__([LaplaceChain(density, own) for own in rng.spawn(chains)], rng)
        self.density, self.explore = density, explore
        self.known: list[Floats] = []  # points of every search so far

    def _tune(self, driver: Driver, steps: int) -> Floats | None:
        density, first = self.density, self.explore and steps > 0 and not self.tries
        for chain in self.chains if self.chains[0].laplace else ():
            chain.leave_laplace()
        most = CLIMB_UP_TO if density.concave else EXPLORE_UP_TO if density.cost > CHEAP else 0
        if first and self.d <= most and self._from_peak(driver, steps):
            return None
        self.explore |= driver.rhat > APART
        searches, found, lands = self.explore and self.d <= EXPLORE_UP_TO and steps > 0, None, 0.0
        # Earlier chains may sit in modes that this search misses.
        earlier = [chain.history for chain in self.chains if self.tries]
        if (
            searches
            and not density.expensive
            and (found := temper(driver, self.chains, self.rng)) is not None
        ):
            self.known += [*earlier, found]
            lands = float(np.mean([chain.landing_rate for chain in self.chains]))
            if not self.tries:
                self._start_apart(found)
        # A proposal that is fitted to few points for their dimension is landed on by them alone.
        if lands > LANDS and found is not None and len(found) > POINTS_EACH * self.d:
            self._tune_proposal(driver, steps, lands)
        elif searches and density.expensive and not self.tries:
            driver.context.progress(0, 1, "climbing")
            driver.for_each(lambda index: self.chains[index].use(climb(self.chains[index]), 1.0, FROM_PEAK))
            driver.run(steps)
        else:
            self._tune_metric(driver, steps, fresh=found is None and not self.tries)
            if found is not None:  # the search's short trajectories may not have spread them
                self._spread(driver, found := found.copy())
        return None if found is None else parts(found, self.d).record

    def _spread(self, driver: Driver, points: Floats) -> None:
        for _ in range(2):
            move_particles(driver, self.chains, points, self.chains[0].moves._replace(aim=0.0))

    def _from_peak(self, driver: Driver, steps: int) -> bool:
        """False if a search is needed: there may be several peaks, or one that is far from normal may have arms."""
        if not (peak := main_peak(driver, self.chains, self.rng)):
            return False
        has_tails = (
            self.density.concave and peak.has_tails
        )  # otherwise they may be gamma's, which `cover` judges
        fit = None if has_tails else adapted(driver, self.chains, peak.top, steps)
        if fit and peak.cover(fit):
            for chain, x in zip(self.chains, fit.draws, strict=True):
                chain.use(full_metric(peak.top.covariance), self.d**-0.25, FROM_PEAK)
                chain.point, chain.laplace = chain.at(x), fit.laplace
            driver.count(steps)
            return True
        if not self.density.concave:
            return False
        for chain in self.chains:
            chain.use(start_near(chain, peak.top), self.d**-0.25, FROM_PEAK)
        if has_tails:
            self._tune_metric(driver, steps, fresh=False)
        else:
            driver.run(steps)
        return True

    def _tune_proposal(self, driver: Driver, steps: int, lands: float) -> None:
        x, _, gradient, _ = parts(np.concatenate(self.known), self.d)
        step = np.median([chain.state.step for chain in self.chains])
        self._try_jumps(fit_proposal(x, gradient, self.rng), step, lands)
        driver.run(steps)
        log_steps = np.log([chain.state.step for chain in self.chains])
        pooled = np.average(log_steps, 0, [chain.state.tuned + 1e-9 for chain in self.chains])
        for chain in self.chains:
            chain.state.step[:] = np.exp(pooled)
