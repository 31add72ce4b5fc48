"""Run chains side by side, in short calls, until they converge or their budget is spent."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc import verdict
from irlx.mcmc.context import Context
from irlx.mcmc.posterior import Held, Posterior
from irlx.mcmc.recorder import Recorder

WarmUp = Callable[["Driver", int], Floats | None]  # of so many steps; it may return independent records


def windows(steps: int, shares: Sequence[float]) -> list[int]:
    """The lengths of a warm-up's parts."""
    return np.diff(np.round(steps * np.cumsum([0, *shares])).astype(int)).tolist()


class Chain(ABC):
    """A sampler's state, with its own random generator. Its counts start again when burn-in ends."""

    chunk: int  # steps that one call may take and stay short: Ctrl-C waits for it. It must not use a clock
    tried = divergences = 0
    accepted: float = 0
    cramped = 0  # its divergences, less those shown to be harmless
    spare = 0  # steps that would take next to no time
    landing_rate = 0.0  # of its jumps between far parts of the posterior

    @property
    def accept_rate(self) -> float:
        return self.accepted / self.tried

    @abstractmethod
    def advance(self, steps: int) -> Floats | Held:
        """Take `steps` steps, and return their records."""


class Driver:
    def __init__(self, chains: Sequence[Chain], context: Context) -> None:
        self.chains, self.context = chains, context
        self.done = [0] * len(chains)
        self.planned = 0  # steps a chain, for the progress display
        self.status = "warming up"
        self.stopped, self.rhat = False, 1.0  # the latter as last diagnosed
        self._shown = 0.0

    def for_each(self, work: Callable[[int], None]) -> None:
        """Call `work` with each chain's number. It should return soon once `stopped` is set."""
        if self.context.threads == 1:
            for index in range(len(self.chains)):
                work(index)
            return
        with ThreadPoolExecutor(self.context.threads) as pool:
            try:
                list(pool.map(work, range(len(self.chains))))
            except BaseException:
                self.stopped = True
                raise

    def count(self, steps: int) -> None:
        """For a warm-up that spent them in a way of its own."""
        self.done = [done + steps for done in self.done]

    def run(self, steps: int, take: Callable[[int, Any], None] | None = None) -> None:
        """Advance every chain by `steps`, passing the chain's number and each chunk of draws to `take`."""
        self.planned = max(self.planned, self.done[0] + steps)

        def run_one(index: int) -> None:
            chain, end = self.chains[index], self.done[index] + steps
            while self.done[index] < end and not self.stopped:
                chunk = min(chain.chunk, end - self.done[index])
                draws = chain.advance(chunk)
                if take:
                    take(index, draws)
                self.done[index] += chunk
                self._show()

        self.for_each(run_one)

    def sample(self, recorder: Recorder, steps: int, patience: int, budget: int) -> Posterior:
        """Record until each chain has `steps` steps in all, then go on to the wanted ESS or the `budget`.

        Chains that have not converged by `patience` steps stop there.
        """
        burn_in, wanted = self.done[0], self.context.wanted_ess
        self.status = "sampling"
        while True:
            self.run(steps - self.done[0], recorder.add)
            found = recorder.diagnose()
            self.rhat = found.rhat_max
            max_steps = budget if found.converged else patience
            if (found.converged and recorder.main_ess >= wanted) or steps >= max_steps:
                accept_rate = float(np.mean([chain.accept_rate for chain in self.chains]))
                return recorder.posterior(accept_rate, steps, found)
            self.status = f"R-hat {found.rhat_max:.2f}, ESS {found.ess_min:.0f}"
            growth = np.clip(1.2 * wanted / max(found.ess_min, 1), 1.5, 2)
            steps = min(max_steps, burn_in + math.ceil(growth * (steps - burn_in)))

    def converge(
        self, warm_up: WarmUp, new_recorder: Callable[[], Recorder], burn_in: int, steps: int, budget: int
    ) -> Posterior:
        """Warm up and sample, and try again for longer while that fails and the `budget` of steps allows.

        The draws of a failed try stay as witnesses, so a later one cannot pass by losing a mode.
        """
        self.planned, warm, keep, diagnosing = steps, burn_in, steps - burn_in, 0.0
        witnesses: list[Floats] = []
        while True:
            self.status = "warming up"
            particles, done, recorder = warm_up(self, warm), self.done[0], new_recorder()
            spare = self.chains[0].spare * self.context.spare_draws
            first = max(keep, min(spare, self.context.kept_draws // len(self.chains), budget - done))
            last_try = done + 4 * keep + 3 * warm + 8 * keep > budget
            recorder.diagnostic_seconds = diagnosing
            posterior = self.sample(recorder, done + first, budget if last_try else done + 4 * keep, budget)
            final = recorder.main_records()
            cramped = float(np.mean([chain.cramped for chain in self.chains]))
            said = verdict.divergence(cramped / (self.done[0] - done))
            if particles is not None:
                said += verdict.disagreement(final, particles)
                witnesses.append(particles)
            landing_rate = min(chain.landing_rate for chain in self.chains)
            if landing_rate < verdict.LANDS:  # or else jumps have weighed the modes
                said += next(filter(None, (verdict.lost_mode(final, seen) for seen in witnesses)), [])
            divergences = sum(chain.divergences for chain in self.chains)
            found = posterior.diagnostics._replace(divergences=divergences, objections=tuple(said))
            if found.converged or last_try or self.done[0] + 3 * warm + 4 * keep > budget:
                return replace(posterior, diagnostics=found)
            witnesses.append(final[:: 1 + len(final) // 400].copy())
            warm, keep, diagnosing = 3 * warm, 4 * keep, posterior.diagnostic_seconds

    def _show(self) -> None:
        if time.monotonic() - self._shown > 0.1:
            self._shown = time.monotonic()
            self.context.progress(sum(self.done), self.planned * len(self.chains), self.status)
