"""Warm the chains of a population up together, in windows."""

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.driver import Driver, windows
from irlx.mcmc.hamiltonian.split import SplitSteps
from irlx.mcmc.verdict import DIVERGENT
from irlx.methods.hierarchy.chain import Archive, PopulationChain
from irlx.methods.hierarchy.labels import TypeLabels

# Shares of the warm-up. All is refitted after each but the last.
WINDOWS = (0.05, 0.05, 0.08, 0.12, 0.2, 0.3, 0.2)
SETTLED = 3  # the first window whose fits are blended with the ones before
SNAPSHOTS, KEPT_SNAPSHOTS = 8, 96  # of a chain in a window, and in the archive
TURN = 2.1  # past a quarter circle, which makes up for the pull of the subjects
APART = 1.5  # the variance of the chains' means, over that within them
SWEPT = 10_000  # the cost of a step's sweeps, in transitions: about twice the rest of a small problem's step
SHARED_FROM = 24  # parameters of the population
FEW = 100  # subjects; with more, moves that hold them all still are too short to help


class WarmUp:
    def __init__(self, chains: list[PopulationChain]) -> None:
        self.chains, self.tries, self.refits = chains, 0, 0
        self.snapshots: list[Floats] = []
        self.apart = np.zeros(len(chains[0].sampler.state.v), bool)

    def __call__(self, driver: Driver, steps: int) -> None:
        chains = self.chains
        for chain in chains:
            chain.steps.tuned = chain.sampler.steps.tuned = 0
            # On a later try, some direction is wider than the mass matrix knows.
            chain.steps.turn = TURN * (1.5 if self.tries else 1)
        if self.tries:
            self._look(np.array([[chain.sampler.state.v] for chain in chains]))
        for index, length in enumerate(windows(steps, WINDOWS)):
            driver.run(length // 3)
            for chain in chains:
                chain.divergences = 0
                chain.forget()
            seen = []
            for part in np.array_split(np.arange(length - length // 3), SNAPSHOTS):
                driver.run(len(part))
                seen += [[chain.sampler.state.v.copy() for chain in chains]] if len(part) else []
            if index >= SETTLED - 1 and seen:
                self._look(np.swapaxes(seen, 0, 1))
            if index >= SETTLED - 1:
                self._add_sweeps(length)
            if index < len(WINDOWS) - 1 and length:
                self._refit(driver, index >= SETTLED or self.tries > 0)
        self._fix_steps([chain.steps for chain in chains], [chain.sampler.steps for chain in chains])
        self._finish()

    def objections(self) -> list[str]:
        return []

    @staticmethod
    def _fix_steps(shared: list[SplitSteps], subjects: list[SplitSteps]) -> None:
        """Of every chain, in one mode. A few lucky trajectories can double a step, so none may pass the mean."""
        step = np.exp(np.mean([np.log(steps.step) for steps in shared]))
        for steps, theirs in zip(shared, subjects, strict=True):
            steps.step, steps.tuned, theirs.tuned = np.minimum(steps.step, step), None, None

    def _finish(self) -> None:
        for chain in self.chains:
            chain.tried = chain.accepted = chain.divergences = chain.cramped = 0
            chain.outside = chain.crowded = 0
        self.tries += 1
        if (first := self.chains[0]).shared.problem.types:
            labels = TypeLabels(first.shared, first.centre, first.precision, first.labels)
            for chain in self.chains:
                chain.labels = labels

    def _add_sweeps(self, length: int) -> None:
        """Once a try has failed, or a window of that `length` has shown trouble."""
        first, diverged = self.chains[0], np.mean([chain.divergences for chain in self.chains])
        troubled = self.tries or diverged > DIVERGENT * length or self.apart.any()
        if troubled and first.is_plain and first.shared.mean_prior:
            sweeps = max(SWEPT * 2**self.tries // first.sweep_cost, int(self.tries > 0))
            for chain in self.chains:
                chain.sweeps = sweeps if len(self.apart) <= FEW else 0

    def _refit(self, driver: Driver, settled: bool) -> None:
        """With one mode and many parameters, the chains take turns to measure a metric for all."""
        chains, memory, lead = self.chains, 0.5 if settled else 0.0, None
        if chains[0].is_plain and not chains[0].curved and len(chains[0].x) > SHARED_FROM:
            lead, self.refits = chains[self.refits % len(chains)], self.refits + 1
            lead.path = [draw for chain in chains for draw in chain.path]
            lead.refit(memory)
        driver.for_each(lambda index: None if chains[index] is lead else chains[index].refit(memory, lead))

    def _look(self, seen: Floats) -> None:
        """Mark the subjects whose chains are apart in `seen` (chain, draw, subject, k), and archive the draws."""
        if not self.chains[0].curved:
            return
        if seen.shape[1] > 5:
            self.apart |= (seen.mean(axis=1).var(axis=0) > APART * seen.var(axis=1).mean(axis=0)).any(axis=1)
        self.snapshots = [*self.snapshots, *seen[:, ::2].reshape(-1, *seen.shape[2:])][-KEPT_SNAPSHOTS:]
        at = np.flatnonzero(self.apart)
        tries = int(np.clip(len(self.apart) // max(len(at), 1), 2, 4)) * 2**self.tries
        for chain in self.chains:
            chain.archive = Archive(at, np.array([v[at] for v in self.snapshots]), tries) if len(at) else None
