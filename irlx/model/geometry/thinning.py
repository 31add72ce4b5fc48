"""A sample of one-step choices that leaves the same questions open as all of them do.

Each choice can only rule directions out. So weights that a sample identifies and bounds, the whole does too. What the
sample leaves open is tried on every choice, in one product, and those that speak against it join the sample.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.mdp.routes.layout import ranges
from irlx.model.problem import Problem
from irlx.model.rewards import as_table

SAMPLED, FOR_EACH_WEIGHT, JOINING = 2000, 100, 200  # states
MOST_ROUNDS = 20
NOISE = 1e-11  # of a difference of rewards, relative to the terms that it sums
T = TypeVar("T")


def _of_states(problem: Problem, states: Ints) -> Problem:
    whole = problem.dynamics
    pairs, state = ranges(whole.first_pair[states], whole.first_pair[states + 1])
    ending = sparse.csr_array(
        (np.ones(len(pairs)), (np.arange(len(pairs)), state)), (len(pairs), len(states))
    )
    dynamics = Dynamics(state, whole.action[pairs], sparse.csr_array(ending.shape), ending)
    basis = replace(problem.basis, table=as_table(problem.basis.table[pairs]))
    return Problem(Planner(dynamics, 0.0), basis, problem.counts[pairs], problem.model)


def on_a_sample(
    problem: Problem, find: Callable[[Problem], T], left_open: Callable[[T], Floats], level: bool = False
) -> T:
    """What `find` gives for a sample, if the problem is large and of features at gamma 0, or else for the whole.

    `left_open` gives the changes (d, k) of the weights along which no choice loses or, if `level`, no option moves.
    """
    dynamics, basis, rng = problem.dynamics, problem.basis, np.random.default_rng(0)
    size = max(SAMPLED, FOR_EACH_WEIGHT * basis.n_weights)
    visited = dynamics.sum_by_state(problem.counts) > 0
    alone = not (problem.planner.gamma or problem.other_evidence or problem.model.present_bias == "infer")
    if not alone or basis.family != "features" or visited.sum() < 2 * size:
        return find(problem)
    taken, magnitudes = np.zeros(dynamics.n_states, bool), basis.magnitudes()
    taken[rng.choice(np.flatnonzero(visited), size, replace=False)] = True
    for _ in range(MOST_ROUNDS):
        found, before = find(_of_states(problem, np.flatnonzero(taken))), taken.sum()
        for change in left_open(found):
            reward = basis.reward(change)
            gaps = dynamics.max_by_state(reward)[dynamics.state] - reward
            loss = dynamics.max_by_state(gaps if level else gaps * (problem.counts > 0))
            against = (loss > NOISE * np.abs(change) @ magnitudes) & ~taken
            for states in (against & visited, against & ~visited):
                taken[rng.permutation(np.flatnonzero(states))[:JOINING]] = True
        if taken.sum() == before:
            return found
    return find(problem)
