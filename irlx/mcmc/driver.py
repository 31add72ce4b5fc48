"""Run chains side by side, in short calls, until they converge or their budget is spent."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, Protocol

import numpy as np

from irlx.mcmc.context import Context
from irlx.mcmc.posterior import Draws, Held, Posterior
from irlx.mcmc.recorder import Recorder


class Chain(Protocol):
    """A sampler's state, with its own random generator."""

    @property
    def accept_rate(self) -> float:
        """Since burn-in."""

    @property
    def chunk(self) -> int:
        """How many steps one call may take and stay short: Ctrl-C waits for it. It must not use a clock."""

    def advance(self, steps: int) -> Draws | Held:
        """Take `steps` steps, and return them."""


class CountingChain(ABC):
    """A chain whose acceptance rate is the share of its steps that moved."""

    chunk: int
    tried = 0
    accepted: float = 0

    @property
    def accept_rate(self) -> float:
        return self.accepted / self.tried

    def end_burn_in(self) -> None:
        self.tried = self.accepted = 0

    @abstractmethod
    def advance(self, steps: int) -> Draws | Held: ...


class Driver:
    def __init__(self, chains: Sequence[Chain], context: Context) -> None:
        self.chains, self.context = chains, context
        self.done = [0] * len(chains)
        self.planned = 0  # steps a chain, for the progress display
        self.status = "warming up"
        self._shown = 0.0

    def run(self, steps: int, take: Callable[[int, Any], None] | None = None) -> None:
        """Advance every chain by `steps`, passing the chain's number and each chunk of draws to `take`."""
        stop = Event()
        self.planned = max(self.planned, self.done[0] + steps)

        def run_one(index: int) -> None:
            chain, end = self.chains[index], self.done[index] + steps
            while self.done[index] < end and not stop.is_set():
                chunk = min(chain.chunk, end - self.done[index])
                draws = chain.advance(chunk)
                if take:
                    take(index, draws)
                self.done[index] += chunk
                self._show()

        if self.context.threads == 1:
            for index in range(len(self.chains)):
                run_one(index)
            return
        with ThreadPoolExecutor(self.context.threads) as pool:
            try:
                list(pool.map(run_one, range(len(self.chains))))
            finally:
                stop.set()

    def sample(self, recorder: Recorder, steps: int, max_steps: int) -> Posterior:
        """Record until each chain has `steps` steps in all, then go on to convergence or `max_steps`."""
        burn_in, wanted = self.done[0], self.context.wanted_ess
        self.status = "sampling"
        while True:
            self.run(steps - self.done[0], recorder.add)
            found = recorder.diagnose()
            if (found.converged and found.ess_min >= wanted) or steps >= max_steps:
                accept_rate = float(np.mean([chain.accept_rate for chain in self.chains]))
                return recorder.posterior(accept_rate, steps, found)
            self.status = f"R-hat {found.rhat_max:.2f}, ESS {found.ess_min:.0f}"
            growth = np.clip(1.2 * wanted / max(found.ess_min, 1), 1.5, 2)
            steps = min(max_steps, burn_in + math.ceil(growth * (steps - burn_in)))

    def _show(self) -> None:
        if time.monotonic() - self._shown > 0.1:
            self._shown = time.monotonic()
            self.context.progress(sum(self.done), self.planned * len(self.chains), self.status)
