"""The compiled likelihood of the epsilon-greedy agent, which is a greedy one with a lapse of epsilon.

It is flat in the rewards, with a step wherever a best action changes.
"""

import math
from typing import Any

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.compiled.vector import copy, fill
from irlx.mdp.planner import TIED
from irlx.model.behaviour import Behaviour
from irlx.model.likelihood import Likelihood
from irlx.model.responses.lapse import Lapse
from irlx.model.terms import RECOUNT, Terms


@kernel
def share_best(first: Ints, q: Floats, reward: Floats, policy: Floats) -> None:
    """The greedy policy. As in `Planner.best_pairs`, actions tie if rounding could part them."""
    rounding = 0.0
    for s in range(first.size - 1):
        best = first[s]
        for pair in range(first[s], first[s + 1]):
            best = pair if q[pair] > q[best] else best
        policy[first[s]], rounding = q[best], max(rounding, TIED * (abs(reward[best]) + 0.01 * abs(q[best])))
    for s in range(first.size - 1):
        bar, ties = policy[first[s]] - rounding, 0
        for pair in range(first[s], first[s + 1]):
            ties += q[pair] >= bar
        for pair in range(first[s], first[s + 1]):
            policy[pair] = 1.0 / ties if q[pair] >= bar else 0.0


@kernel
def _greedy(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """`inner` leaves the action values in `q`. It takes `plain`, which has an eta of 1 in epsilon's `place`."""
    inner, first, q, reward, chances, plain, place = opened(pointer)
    if not wanted & RECOUNT:
        copy(plain, values[: plain.size])
        plain[place] = 1.0
        found = call(inner, plain, out, 0)
        if not found > -math.inf:
            return found
        share_best(first, q, reward, chances)
    fill(out[: plain.size], 0.0)
    return 0.0


def epsilon_greedy(problem: Behaviour, logit: Closure, choices: Likelihood, terms: Terms) -> Closure:
    """From the `logit` closure of those `choices`."""
    meant, plain = Terms.of(terms.counts), np.empty(problem.parameters.size)
    data = (
        logit.handle,
        choices.process.first_pair,
        choices.values,
        choices.theta,
        meant.chances,
        plain,
        choices.eta,
    )
    return Lapse(value="infer").closure(
        Closure(_greedy, data, keep=logit), meant, terms, problem.uniform, choices.eta
    )
