"""A planner for agents whose discount is not exponential, or who foresee their own present bias."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure
from irlx.compiled.vector import as_rows
from irlx.errors import InputError
from irlx.mdp.kernels import lags
from irlx.mdp.planner import Planner

MOST_LAGS, MOST_VALUES = 5000, 50_000_000  # the latter is states times lags
RECURS = (
    "sophisticated=true: states can recur here, and an agent that foresees itself then has no one way to act. Set a "
    "horizon, or sophisticated=false."
)
TOO_FAR = (
    "discount=hyperbolic: {}, rewards over {:,} steps away would still matter. That is the limit, of {:,} steps and of "
    "{:,} states times steps. Set a {}horizon, or state a lower gamma."
)


class LagPlanner(Planner):
    """Its `optimal_q` is what the agent acts on, as in `kernels.lags`, once it has its numbers."""

    def __init__(
        self, planner: Planner, hyperbolic: bool, sophisticated: bool, any_gamma: bool = False
    ) -> None:
        """With `any_gamma` its closure serves up to 1."""
        vars(self).update(vars(planner))
        self.sophisticated, self.onward = sophisticated, as_rows(planner.dynamics.continuing)
        self.first, n_states = self.process.first_pair, planner.dynamics.n_states
        most = min(MOST_LAGS, MOST_VALUES // n_states)
        self.order: Ints
        if sophisticated:
            if not self.work.factor.acyclic:
                raise InputError(RECURS)
            self.order, slots = self.work.factor.order.astype(np.int64), np.empty(n_states, np.int64)
            lags.count_slots(self.first, self.onward, self.order, most + 1 if hyperbolic else 1, slots)
            self.sizes, self.count, self.room = (
                np.r_[0, slots.cumsum()],
                int(slots.max()),
                2 * int(slots.sum()),
            )
        else:
            depth, gamma = np.zeros(n_states, np.int64), 1.0 if any_gamma else self.gamma
            self.count = lags.count_lags(
                self.first, self.onward, gamma, most + 1, depth, np.empty((2, n_states))
            )
            self.order, self.room = np.argsort(-depth, kind="stable"), (self.count + 1) * n_states
            self.sizes = np.searchsorted(-depth[self.order], -np.arange(self.count), "right")
        if self.count > most:
            at = "as gamma may be 1" if any_gamma else f"at gamma {self.gamma:g}"
            shorter = "shorter " * self.work.factor.acyclic
            raise InputError(TOO_FAR.format(at, most, MOST_LAGS, MOST_VALUES, shorter))

    def with_numbers(self, present_bias: ArrayLike, k: ArrayLike) -> Self:
        """Each is a number, or (..., 1) for each reward."""
        self.numbers = self.gamma, present_bias, k
        return self

    def closure(self, soft: bool, theta: Floats, q: Floats, by: Floats) -> Closure:
        """For one thread, on those arrays (n,)."""
        scratch = (
            np.zeros(self.room),
            *(np.zeros((2, size)) for size in (len(self.order), len(q), self.count)),
        )
        data = lags.Lags(self.first, self.onward, self.order, self.sizes, soft, theta, q, by, *scratch)
        return Closure(lags.sophisticated if self.sophisticated else lags.naive, data)

    def optimal_q(self, reward: Floats, soft: bool = False) -> Floats:
        found, arrays = (
            np.array(reward, float).reshape(-1, self.dynamics.n_pairs),
            np.empty((3, self.dynamics.n_pairs)),
        )
        numbers = (np.broadcast_to(x, (*np.shape(reward)[:-1], 1)).ravel() for x in self.numbers)
        plan = self.closure(soft, *arrays)
        for row, own in zip(found, np.column_stack(list(numbers)), strict=True):
            arrays[0] = row
            plan(own, np.empty(3), 0)
            row[:] = arrays[1]
        return found.reshape(np.shape(reward))
