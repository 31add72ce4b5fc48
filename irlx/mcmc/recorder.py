"""Collect chains' output in bounded memory."""

import time

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.context import Context
from irlx.mcmc.diagnostics import Diagnostics, diagnose, slowest
from irlx.mcmc.posterior import Held, Layout, Posterior

KEPT_VALUES = 25_000_000  # over all chains and parameters
CHECK_ALL_UP_TO = 4000  # elements of vectors; with more, diagnostics cover a random subset
CHECK_SUBSET, SLOWEST_OF_MANY = 400, 20


class _Thinned:
    """Every `stride`-th step of one chain, with the stride doubling whenever `capacity` rows are passed."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.stride = capacity, 1
        self.blocks: list[Floats] = []

    def add(self, table: Floats, ends: Ints, first_step: int) -> None:
        """Row i of `table` holds until step ends[i] - 1."""
        while -(-ends[-1] // self.stride) > self.capacity:
            self.blocks = [self.rows()[::2].copy()] if self.blocks else []
            self.stride *= 2
        steps = np.arange(-(-first_step // self.stride) * self.stride, ends[-1], self.stride)
        self.blocks.append(table[np.searchsorted(ends, steps, side="right")])

    def rows(self) -> Floats:
        return np.concatenate(self.blocks)


class _Trace:
    """One chain's running moments and thinned draws."""

    def __init__(self, kept: int, checked: int) -> None:
        self.steps = 0
        self.mean: Floats = np.zeros(1)
        self.squares: Floats = np.zeros(1)  # summed about the mean
        self.kept, self.checked = _Thinned(kept), _Thinned(checked)

    def add(self, table: Floats, holds: Ints, checked: Ints) -> None:
        ends = self.steps + np.cumsum(holds)
        self.kept.add(table, ends, self.steps)
        self.checked.add(table[:, checked], ends, self.steps)
        added, total = int(holds.sum()), int(ends[-1])
        mean = table[0] + holds @ (table - table[0]) / added  # exact for a column that is constant
        gap = mean - self.mean
        self.squares = self.squares + holds @ (table - mean) ** 2 + gap**2 * (self.steps * added / total)
        self.mean = self.mean + gap * (added / total)
        self.steps = total


class Recorder:
    """Takes every step after burn-in. Different chains may be added from different threads."""

    def __init__(self, layout: Layout, chains: int, rng: np.random.Generator, context: Context) -> None:
        free = [name for name in layout.shapes if name not in (*layout.fixed, *layout.many)]
        scalars = layout.places(name for name in free if not layout.shapes[name])
        elements = layout.places(name for name in free if layout.shapes[name])
        if len(elements) > CHECK_ALL_UP_TO:
            elements = rng.choice(elements, CHECK_SUBSET, False)
        self.layout, self.checked = layout, np.r_[scalars, layout.size, elements].astype(int)
        self.likelihood_column, self.check_worst = len(scalars), context.check_worst
        rows = max(32, context.kept_draws // chains)
        kept = max(2, min(rows, KEPT_VALUES // (chains * layout.size)))
        self.traces = [_Trace(kept, rows) for _ in range(chains)]
        self.many = layout.places(name for name in layout.many if name not in layout.fixed)
        self.main = np.delete(np.arange(layout.size + 1), layout.places(layout.many))
        self.diagnostic_seconds = self.main_ess = 0.0  # the latter leaves out the columns `many`

    def add(self, chain: int, steps: Floats | Held) -> None:
        """Append the records of one or more steps."""
        records, holds = steps if isinstance(steps, Held) else (steps, np.ones(len(steps), np.int64))
        self.traces[chain].add(records, holds, self.checked)

    def records(self, columns: Ints | slice = slice(None)) -> Floats:
        """(chain, draw, column) those that are kept."""
        return np.stack([trace.kept.rows()[:, columns] for trace in self.traces])

    def main_records(self) -> Floats:
        """(chain * draw, column) without the columns `many`."""
        return np.concatenate(self.records(self.main))

    def diagnose(self) -> Diagnostics:
        """Check the free scalars, the log-likelihood and the chosen elements of vectors."""
        began = time.process_time()
        draws = np.stack([trace.checked.rows() for trace in self.traces])
        if self.check_worst:
            scalars, elements = np.split(draws, [self.likelihood_column + 1], axis=-1)
            draws = np.concatenate([scalars, elements[..., slowest(elements, self.check_worst)]], axis=-1)
        likelihood = draws[..., self.likelihood_column]
        if np.ptp(likelihood) <= 1e-9 * (1 + np.abs(likelihood).max()):  # as when there are no data
            draws = np.delete(draws, self.likelihood_column, axis=-1)
        diagnostics = diagnose(draws)
        self.main_ess = diagnostics.ess_min
        if len(self.many):
            draws = self.records(self.many)
            rest = diagnose(draws[..., slowest(draws, SLOWEST_OF_MANY)])
            rhat_max = max(diagnostics.rhat_max, rest.rhat_max)
            diagnostics = Diagnostics(min(self.main_ess, rest.ess_min), rhat_max)
        self.diagnostic_seconds += time.process_time() - began
        return diagnostics

    def posterior(self, accept_rate: float, steps: int, diagnostics: Diagnostics) -> Posterior:
        """Pool chains of equal length."""
        means = np.stack([trace.mean for trace in self.traces])
        variance = np.mean([trace.squares / trace.steps for trace in self.traces], axis=0) + means.var(axis=0)
        draws, mean, sd = map(self.layout.named, (self.records(), means.mean(axis=0), np.sqrt(variance)))
        return Posterior(draws, mean, sd, accept_rate, diagnostics, steps, self.diagnostic_seconds)
