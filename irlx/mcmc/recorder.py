"""Collect chains' output in bounded memory."""

import time

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mcmc.context import Context
from irlx.mcmc.diagnostics import Diagnostics, diagnose, slowest
from irlx.mcmc.posterior import Draws, Held, Posterior
from irlx.model.priors import Fixed
from irlx.model.problem import Problem

KEPT_VALUES = 25_000_000  # over all chains and weights
CHECK_ALL_UP_TO = 4000  # weights; with more, diagnostics cover a random subset
CHECK_SUBSET = 400
SCALARS = len(Draws._fields) - 1


def _unpack(table: Floats) -> Draws:
    return Draws(table[..., SCALARS:], *(table[..., i] for i in range(SCALARS)))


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
    """One chain's running moments and thinned draws. Columns are the scalars of Draws, then the weights."""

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

    def __init__(self, problem: Problem, chains: int, rng: np.random.Generator, context: Context) -> None:
        model, k = problem.model, problem.basis.n_weights
        subset = np.arange(k) if k <= CHECK_ALL_UP_TO else rng.choice(k, CHECK_SUBSET, False)
        free = [not isinstance(prior, Fixed) for prior in (model.noise_prior, model.bias_prior)]
        self.checked = np.concatenate([np.flatnonzero([*free, True]), SCALARS + subset])
        self.likelihood_column, self.check_worst = sum(free), context.check_worst
        rows = max(32, context.kept_draws // chains)
        self.traces = [_Trace(max(2, min(rows, KEPT_VALUES // (chains * k))), rows) for _ in range(chains)]
        self.diagnostic_seconds = 0.0

    def add(self, chain: int, steps: Draws | Held) -> None:
        """Append one or more steps, shaped (draw, ...)."""
        draws, holds = steps if isinstance(steps, Held) else (steps, np.ones(len(steps.noise), np.int64))
        self.traces[chain].add(np.column_stack([*draws[1:], draws.weights]), holds, self.checked)

    def diagnose(self) -> Diagnostics:
        """Check the free scalars, the log-likelihood and the chosen weights."""
        began = time.process_time()
        draws = np.stack([trace.checked.rows() for trace in self.traces])
        if self.check_worst:
            scalars, weights = np.split(draws, [self.likelihood_column + 1], axis=-1)
            draws = np.concatenate([scalars, weights[..., slowest(weights, self.check_worst)]], axis=-1)
        likelihood = draws[..., self.likelihood_column]
        if np.ptp(likelihood) <= 1e-9 * (1 + np.abs(likelihood).max()):  # as when there are no data
            draws = np.delete(draws, self.likelihood_column, axis=-1)
        diagnostics = diagnose(draws)
        self.diagnostic_seconds += time.process_time() - began
        return diagnostics

    def posterior(self, accept_rate: float, steps: int, diagnostics: Diagnostics) -> Posterior:
        """Pool chains of equal length."""
        means = np.stack([trace.mean for trace in self.traces])
        variance = np.mean([trace.squares / trace.steps for trace in self.traces], axis=0) + means.var(axis=0)
        draws = np.stack([trace.kept.rows() for trace in self.traces])
        mean, sd = _unpack(means.mean(axis=0)), _unpack(np.sqrt(variance))
        return Posterior(_unpack(draws), mean, sd, accept_rate, diagnostics, steps, self.diagnostic_seconds)
