"""Lay out dynamics as the kernels read them, choosing sparse or dense forms by size."""

from typing import Any

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.lanes import aligned
from irlx.compiled.tiles import as_tiles
from irlx.compiled.vector import NO_ROWS, as_rows
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.factor import lower_pattern
from irlx.mdp.kernels.layout import ENDLESS, FLAGS, PREFER_FACTOR, Factor, Process, Workspace

CACHED_UP_TO = 2**17  # entries of a dense matrix that stays in the processor's cache
INVERSE_UP_TO = 160  # states
SKETCH_FROM = 64  # states: with fewer, updating the inverse is cheaper than sweeping
FILL_AT_LEAST, FILL_UP_TO = 1_000_000, 20  # entries of L that we store: in any case, and for each transition


def _mixes_fast(dynamics: Dynamics, dense: Floats) -> bool:
    """Whether six sweeps of value iteration shrink V's change a thousandfold, for an arbitrary reward."""
    reward = np.random.default_rng(0).random(dynamics.n_pairs)
    values = [dynamics.max_by_state(reward)]
    for _ in range(6):
        values.append(dynamics.max_by_state(reward + dense @ values[-1]))
    return bool(np.ptp(values[-1] - values[-2]) < 1e-3 * np.ptp(values[0]))


def as_process(dynamics: Dynamics, gamma: float) -> Process:
    onward = gamma * dynamics.continuing
    entries = dynamics.n_pairs * dynamics.n_states
    # In the cache a dense product wins by vectorising; beyond it, whichever reads fewer bytes wins.
    is_dense = onward.nnz >= entries * (1 / 8 if entries <= CACHED_UP_TO else 2 / 3)
    dense = onward.toarray(out=aligned(onward.shape)) if is_dense else np.empty((0, 0))
    sketched = is_dense and dynamics.n_states >= SKETCH_FROM and not dynamics.can_end
    rough = dense if sketched and _mixes_fast(dynamics, dense) else np.empty((0, 0))
    first_pair, coarse = dynamics.first_pair.astype(np.uint32), (as_tiles(rough), as_tiles(rough.T))
    return Process(first_pair, as_rows(onward), dense, *coarse, gamma, dynamics.can_end)


def _triangular(graph: sparse.csr_array) -> Factor | None:
    """If there is no cycle. SciPy numbers the strong components from the last to the first."""
    n, (origin, onto) = graph.shape[0], graph.nonzero()
    rank = n - 1 - sparse.csgraph.connected_components(graph, connection="strong")[1]
    if not np.all(rank[origin] < rank[onto]):
        return None
    places = np.r_[rank[origin], :n], np.r_[rank[onto], :n]
    rows = as_rows(sparse.csr_array((np.ones(len(places[0])), places), (n, n)))
    return Factor(np.argsort(rank).astype(np.uint32), rank.astype(np.uint32), rows, rows.start[:-1], 0, True)


def factor_pattern(dynamics: Dynamics, kin: sparse.csr_array | None = None) -> Factor:
    """The LU pattern that serves every policy, in a fill-reducing order; empty if it is too large.

    The order also keeps the states that `kin` (S, S) joins together.
    """
    n = dynamics.n_states
    reach = dynamics.graph()
    if dynamics.can_end and (factor := _triangular(reach)):
        return factor
    graph = sparse.csr_array(reach + reach.T)
    rank = np.arange(n)
    if n > 16 and graph.nnz < n * n / 4:
        # SciPy gives its orderings only with a factorisation, so ask for one that drops everything.
        near = graph if kin is None else graph + kin
        dominant = sparse.csc_array(near + sparse.diags_array(1 + 2 * near.sum(axis=1)))
        # MMD fills less, but can take n^2 time where a state has very many neighbours.
        ordering = "MMD_AT_PLUS_A" if n <= 20_000 or kin is not None else "COLAMD"
        nothing: Any = {"drop_tol": 1.0, "fill_factor": 1, "diag_pivot_thresh": 0}
        rank = sparse.linalg.spilu(dominant, permc_spec=ordering, **nothing).perm_c
    order = np.argsort(rank)
    start = np.zeros(n + 1, np.int64)
    column = np.empty(min(n * n // 2, FILL_AT_LEAST + FILL_UP_TO * dynamics.continuing.nnz), np.int32)
    parent, seen = np.empty((2, n), np.int64)
    if not lower_pattern(as_rows(graph[order][:, order]), parent, seen, start, column):
        none = np.empty(0, np.uint32)
        return Factor(none, none, NO_ROWS, none, 0, False)
    column = column[: start[-1]]
    lower = sparse.csr_array((np.ones(len(column), np.int8), column, start), shape=(n, n))
    pattern = sparse.csr_array(lower + lower.T + sparse.eye_array(n, dtype=np.int8))
    pattern.sort_indices()
    rows = as_rows(pattern)
    operations = np.sum(np.bincount(column, minlength=n).astype(float) ** 2)
    sweep = n + dynamics.continuing.nnz * n / dynamics.n_pairs
    diagonal = (rows.start[:-1] + np.diff(start)).astype(np.uint32)
    cost = int(operations / sweep)
    return Factor(order.astype(np.uint32), rank.astype(np.uint32), rows, diagonal, cost, False)


def new_workspace(dynamics: Dynamics, pattern: Factor, safe: Ints, invert: bool = True) -> Workspace:
    """`safe` is empty unless values can be infinite. Only a factorisation shows that they are."""
    n_states, n_pairs, flags = dynamics.n_states, dynamics.n_pairs, np.zeros(len(FLAGS), np.int64)
    side = n_states if invert and n_states <= INVERSE_UP_TO and not (safe.size or pattern.acyclic) else 0
    flags[[PREFER_FACTOR, ENDLESS]] = safe.size > 0
    return Workspace(
        q=np.zeros(n_pairs),
        v=np.zeros(n_states),
        policy=np.zeros(n_pairs),
        greedy=dynamics.first_pair[:-1].astype(np.uint32),
        safe=safe.astype(np.uint32),
        inverse=aligned((side, side)),
        factor=pattern._replace(rows=pattern.rows._replace(value=np.empty_like(pattern.rows.value))),
        flags=flags,
        rhs=np.zeros(n_states),
        scratch=np.zeros(n_states),
    )
