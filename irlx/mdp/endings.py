"""Which states can end, which pairs can go on for ever, and how far each state is from a destination."""

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, as_rows
from irlx.mdp.dynamics import Dynamics

NEVER = 2**30  # steps


@kernel
def _search(back: Rows, steps: Ints, queue: Ints) -> None:
    """Breadth first from the entries of each row of `steps` (m, S) that are 0, and then from those that are 1."""
    for row in steps:
        at = end = 0
        for level in range(2):
            for s in range(row.size):
                if row[s] == level:
                    queue[end], end = s, end + 1
        while at < end:
            s, at = queue[at], at + 1
            for k in range(back.start[s], back.start[s + 1]):
                if row[back.column[k]] == NEVER:
                    row[back.column[k]], queue[end], end = row[s] + 1, back.column[k], end + 1


def _filled(graph: sparse.csr_array, steps: Ints) -> Ints:
    _search(as_rows(sparse.csr_array(graph.T)), steps, np.empty(steps.shape[1], np.int32))
    return steps


def steps_to(dynamics: Dynamics, goals: Ints) -> Ints:
    """(D, S) the fewest steps in which each of `goals` (D,) may be reached, or NEVER."""
    steps, last = np.full((len(goals), dynamics.n_states), NEVER, np.int32), dynamics.ending[:, goals].tocoo()
    steps[last.col, dynamics.state[last.row]] = 1
    steps[np.arange(len(goals)), goals] = 0
    return _filled(dynamics.graph(), steps)


def steps_after(dynamics: Dynamics, steps: Ints, goals: Ints, goal: Ints, pair: Ints) -> Ints:
    """(m,) the fewest further steps to goals[goal] once each `pair` is taken. `steps` is from `steps_to`."""
    fewest = np.full(len(pair), NEVER, np.int32)
    going, ending = dynamics.continuing[pair].tocoo(), dynamics.ending[pair].tocoo()
    np.minimum.at(fewest, going.row, steps[goal[going.row], going.col])
    fewest[ending.row[ending.col == goals[goal[ending.row]]]] = 0
    return fewest


def steps_to_end(dynamics: Dynamics, policy: Floats | None = None) -> Ints:
    """(S,) the fewest steps after which an episode may end, or NEVER. With a `policy` (n,), by its actions."""
    taken = dynamics.policy_matrix(np.ones(dynamics.n_pairs) if policy is None else policy)
    steps = np.where(taken @ dynamics.leaks > 0, 0, NEVER).astype(np.int32)
    return _filled(taken @ dynamics.continuing, steps[None])[0]


def toward(dynamics: Dynamics, steps: Ints, bonus: Floats) -> Ints:
    """(S,) in each state, the pair whose chance of lowering `steps` (S,), plus `bonus` (n,), is largest."""
    going = dynamics.continuing.tocoo()
    nearer = going.data * (steps[going.col] < steps[dynamics.state[going.row]])
    chance = np.bincount(going.row, nearer, dynamics.n_pairs) + bonus
    best = np.flatnonzero(chance == dynamics.max_by_state(chance)[dynamics.state])
    return best[np.searchsorted(dynamics.state[best], np.arange(dynamics.n_states))]


def loop_pairs(dynamics: Dynamics) -> Bools:
    """(n,) the pairs that some policy takes again and again, in an episode that cannot end."""
    kept, going = dynamics.leaks == 0, dynamics.continuing.tocoo()
    while kept.any():
        graph = dynamics.policy_matrix(kept * 1.0) @ dynamics.continuing
        group = sparse.csgraph.connected_components(graph, connection="strong")[1]
        leaves = going.row[group[going.col] != group[dynamics.state[going.row]]]
        if not kept[leaves].any():
            break
        kept[leaves] = False
    return kept


def endings(dynamics: Dynamics) -> sparse.csr_array:
    """(n, S) the chance that each pair ends the episode in each state."""
    entering = dynamics.continuing @ sparse.diags_array(dynamics.terminal * 1.0)
    return sparse.csr_array(dynamics.ending + entering)
