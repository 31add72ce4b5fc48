"""Reward families. In each, the pairs' rewards are linear in k unknown weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.vector import Rows, as_rows
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics

Family = Literal["state_action", "state", "features"]
INHERITED_ROUNDING = 1e-14  # of a column, relative to the offset that was taken out of it
DENSE_FROM = 1 / 3  # the share of features' values that are not 0


@dataclass(frozen=True, eq=False)
class RewardBasis:
    """reward = matrix @ weights."""

    family: Family
    table: Any  # (n, k) `matrix` as it is kept: in CSR form, or as an array by column
    owner: Ints | None = None  # (n,) in a tabular family, the weight that is the pair's own reward, or -1
    pays_ahead: bool = False  # whether a pair's reward includes that of the state where it ends the episode
    rounding: Floats | float = 0.0  # (k,) the error that taking out an offset may have left in each column

    @property
    def n_weights(self) -> int:
        return self.table.shape[1]

    @property
    def cost(self) -> int:
        """Of a reward, in multiplications."""
        return self.table.size

    @property
    def is_dense(self) -> bool:
        return isinstance(self.table, np.ndarray)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array(self.table)

    @property
    def columns(self) -> Floats:
        """(k, n). It may be the table itself, so it is not to be changed."""
        return np.ascontiguousarray(self.table.T) if self.is_dense else self.table.T.toarray()

    @cached_property
    def rows(self) -> Rows:
        return as_rows(self.matrix)

    @property
    def is_tabular_by_pair(self) -> bool:
        """Whether each pair but a terminal state's has a weight of its own, in order."""
        return self.family == "state_action" and self.owner is not None

    @property
    def is_identity(self) -> bool:
        return self.is_tabular_by_pair and self.table.shape[0] == self.n_weights

    def reward(self, weights: Floats) -> Floats:
        """(..., k) to (..., n)."""
        flat = np.reshape(weights, (-1, self.n_weights))
        rewards = flat @ self.table.T if self.is_dense else (self.table @ flat.T).T
        return rewards.reshape(*np.shape(weights)[:-1], -1)

    def of_pairs(self, pairs: Ints) -> Self:
        family = "features" if self.family == "state_action" else self.family  # it may have many modes
        return replace(self, family=family, table=as_table(self.table[pairs]), owner=None)

    def times(self, factors: Floats) -> "RewardBasis":
        """With each column multiplied by one of `factors` (k,), so that its weight is divided by it."""
        table = self.table * factors if self.is_dense else self.table @ sparse.diags_array(factors)
        return replace(self, table=table, rounding=self.rounding * factors)

    def magnitudes(self) -> Floats:
        """(k,) each column's largest size, with any offset that it had; 1 for a column of zeros."""
        ends = self.table.max(axis=0), -self.table.min(axis=0)
        size = np.maximum(*(end if self.is_dense else end.toarray().ravel() for end in ends))
        size = np.maximum(size, self.rounding / INHERITED_ROUNDING)
        return np.where(size > 0, size, 1.0)

    def check_discount(self, present_bias: object, gamma: object = None) -> None:
        """A reward that is paid ahead has a fixed gamma in it, and no present bias."""
        if self.pays_ahead and (present_bias != 1 or gamma == "infer"):
            raise InputError(
                f"{'gamma=infer' if gamma == 'infer' else 'Present bias'} cannot go with rewards or features by "
                "state here, because a `terminated` transition ends in a state that has actions. Send such "
                "transitions to a terminal state, or use rewards by pair."
            )

    def visits(self, counts: Floats) -> Floats:
        """(k,) how many of the decisions `counts` (n,) were paid by each tabular weight."""
        assert self.owner is not None
        return np.bincount(self.owner + 1, counts, minlength=self.n_weights + 1)[1:].astype(float)


def _paid_states(dynamics: Dynamics, gamma: float) -> sparse.csr_array:
    """(n, S): a pair pays its state's reward, and one step later that of the state where it ends the episode."""
    return sparse.csr_array(dynamics.policy_matrix(np.ones(dynamics.n_pairs)).T + gamma * dynamics.ending)


def tabular(dynamics: Dynamics, gamma: float, family: Family) -> RewardBasis:
    """One weight a state, or one for each pair in order, leaving out terminal states, which are worth 0."""
    if family == "state":
        return RewardBasis(family, _paid_states(dynamics, gamma), dynamics.state, dynamics.ending.nnz > 0)
    real = dynamics.real
    matrix = sparse.eye_array(dynamics.n_pairs, format="csc")[:, np.flatnonzero(real)]
    return RewardBasis(family, sparse.csr_array(matrix), np.where(real, np.cumsum(real) - 1, -1))


def as_table(features: Any) -> Any:
    """In the form whose products are the quicker."""
    is_sparse = sparse.issparse(features)
    if (features.nnz if is_sparse else np.count_nonzero(features)) < DENSE_FROM * np.prod(np.shape(features)):
        return sparse.csr_array(features, dtype=float)
    return np.asfortranarray(features.toarray() if is_sparse else features, float)


def state_features(dynamics: Dynamics, gamma: float, features: Any) -> RewardBasis:
    """Features (S, k). The state where an episode ends pays its reward once."""
    table = as_table(_paid_states(dynamics, gamma) @ as_table(features))
    return RewardBasis("features", table, pays_ahead=dynamics.ending.nnz > 0)


def pair_features(dynamics: Dynamics, features: Any) -> RewardBasis:
    """Features (n, k). Terminal states are worth 0, whatever their rows hold."""
    if abs((table := as_table(features))[np.flatnonzero(~dynamics.real)]).sum() != 0:
        table = as_table(sparse.diags_array(dynamics.real.astype(float)) @ table)
    return RewardBasis("features", table)
