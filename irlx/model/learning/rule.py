"""One step of a learner, and its gradient. After a step from s by a to s' with the outcome u,

    error = u + gamma * Q[s', next] - Q[s, a],        Q += rate * error * eligibility,

where the eligibility of a pair is (gamma * trace) ** (the steps since this episode last took it). It chooses by

    (1 - planning) * Q + planning * (R + gamma * P max Q),

where R is a pair's own outcome, learnt likewise. A pair that surely ends the episode has only Q.
Loops are while loops over unsigned indices, as they are short, and each step waits for the last.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline
from irlx.compiled.vector import Rows, as_rows, fill
from irlx.mdp.dynamics import Dynamics

NAMES = ("rate", "rate_down", "trace", "planning", "forgetting", "initial", "gamma", "eta", "lapse")
RATE, RATE_DOWN, TRACE, PLANNING, FORGETTING, INITIAL, GAMMA, ETA, LAPSE = range(len(NAMES))
# The columns of a table of steps. LOW to HIGH are its state's pairs, and NEXT to NEXT_END those that it looks to.
# OPTION is its first in arrays by option. PAID and LAST are the utilities of the step, and of a state where it ends.
# START is the first step of its episode, and CELL its row of the parameters.
LOW, HIGH, PAIR, NEXT, NEXT_END, OPTION, PAID, LAST, START, CELL, FLAGS = range(N_COLUMNS := 11)
AFRESH, AT_ONCE, FOLLOWS = (
    1,
    2,
    4,
)  # flags: it opens a record; it is learnt from at once; the step before it now is
ERROR, TARGET, SURPRISE, DECAY = range(4)  # of `Trail.reals`
BEST, BEFORE, ELIGIBLE, TAKEN = range(4)  # of `Trail.wholes`
GAP, AHEAD, KEPT = range(3)  # of `Trail.options`
ONE = np.uint64(1)


class Rule(NamedTuple):
    """What a learner knows of its task, and which parts of the update it has."""

    first_pair: Ints  # (S + 1,)
    ahead: Rows  # (n, S) the chances of the states where an episode goes on. It is empty unless the learner plans
    plans: bool
    traces: bool
    forgets: bool

    @classmethod
    def of(cls, dynamics: Dynamics, plans: bool, traces: bool, forgets: bool) -> "Rule":
        ahead = sparse.csr_array(dynamics.continuing @ sparse.diags_array(1.0 * plans * ~dynamics.terminal))
        ahead.eliminate_zeros()
        return cls(dynamics.first_pair.astype(np.uint32), as_rows(ahead), plans, traces, forgets)


class Trail(NamedTuple):
    """What a learner has learnt, and what each of its steps leaves for the gradient."""

    q: Floats  # (n + 1,) the last is 0, for what follows an ending
    own: Floats  # (n + 1,) R
    when: Ints  # (n,) 1 + the step that last took each pair
    reals: Floats  # (T, 4)
    wholes: (
        Ints  # (T, 4) TAKEN lists each episode's distinct pairs, of which the first ELIGIBLE have been taken
    )
    options: Floats  # (options, 3)
    looked: Ints  # a stack of the best pairs in the states that it looked ahead to

    @classmethod
    def of(cls, pairs: int, steps: int, options: int, looks: int) -> "Trail":
        tables = np.zeros((steps, 4)), np.zeros((steps, 4), np.uint32), np.zeros((options, 3))
        return cls(
            np.zeros(pairs + 1),
            np.zeros(pairs + 1),
            np.zeros(pairs, np.uint32),
            *tables,
            np.zeros(looks, np.uint32),
        )


@inline
def _best(q: Floats, low: Any, high: Any) -> tuple[Any, float]:
    best, top, pair = np.uint64(low), q[low], np.uint64(low) + ONE
    while pair < high:
        best, top, pair = pair if q[pair] > top else best, q[pair] if q[pair] > top else top, pair + ONE
    return best, top


@inline
def start_afresh(trail: Trail, p: Floats) -> None:
    fill(trail.q[:-1], p[INITIAL])
    fill(trail.own, 0.0)


@inline
def evaluate(rule: Rule, trail: Trail, step: Ints, p: Floats, values: Floats, looks: Any) -> Any:
    """The values of the step's options. It takes and returns the height of `Trail.looked`."""
    pair, option, ahead = np.uint64(step[LOW]), np.uint64(step[OPTION]), rule.ahead
    while pair < step[HIGH]:
        value = trail.q[pair]
        if rule.plans and ahead.start[pair] < ahead.start[pair + ONE]:
            k, total = np.uint64(ahead.start[pair]), 0.0
            while k < ahead.start[pair + ONE]:
                state = np.uint64(ahead.column[k])
                trail.looked[looks], top = _best(
                    trail.q, rule.first_pair[state], rule.first_pair[state + ONE]
                )
                total, k, looks = total + ahead.value[k] * top, k + ONE, looks + ONE
            gap = trail.own[pair] + p[GAMMA] * total - value
            trail.options[option, GAP], trail.options[option, AHEAD] = gap, total
            value += p[PLANNING] * gap
        values[option], pair, option = value, pair + ONE, option + ONE
    return looks


@inline
def evaluate_back(
    rule: Rule, trail: Trail, by: Trail, step: Ints, p: Floats, by_p: Floats, by_values: Floats, looks: Any
) -> Any:
    """`by` holds the derivatives by `q` and `own`."""
    pair, ahead = np.uint64(step[HIGH]), rule.ahead
    option = np.uint64(step[OPTION]) + pair - np.uint64(step[LOW])
    while pair > step[LOW]:
        pair, option = pair - ONE, option - ONE
        planned = 0.0
        if rule.plans and ahead.start[pair] < ahead.start[pair + ONE]:
            k, planned = np.uint64(ahead.start[pair + ONE]), by_values[option] * p[PLANNING]
            by_p[PLANNING] += by_values[option] * trail.options[option, GAP]
            by_p[GAMMA] += planned * trail.options[option, AHEAD]
            by.own[pair] += planned
            while k > ahead.start[pair]:
                k, looks = k - ONE, looks - ONE
                by.q[trail.looked[looks]] += planned * p[GAMMA] * ahead.value[k]
        by.q[pair] += by_values[option] - planned
    return looks


@inline
def update(rule: Rule, trail: Trail, step: Ints, t: Any, p: Floats, utilities: Floats) -> None:
    """Learn from step t."""
    q, reals, wholes, pair, start = trail.q, trail.reals, trail.wholes, step[PAIR], np.uint64(step[START])
    outcome = utilities[step[PAID]] + p[GAMMA] * utilities[step[LAST]]
    wholes[t, BEST], target = _best(q, step[NEXT], step[NEXT_END])
    error = outcome + p[GAMMA] * target - q[pair]
    reals[t, ERROR], reals[t, TARGET], change = error, target, error * p[np.uint64(error < 0.0)]
    q[pair] += change
    if rule.traces:
        count, decay = np.uint64(0), 1.0
        if t > start:
            count, decay = np.uint64(wholes[t - ONE, ELIGIBLE]), reals[t - ONE, DECAY] * p[GAMMA] * p[TRACE]
        wholes[start + count, TAKEN], wholes[t, BEFORE] = pair, trail.when[pair]
        wholes[t, ELIGIBLE] = count + np.uint64(trail.when[pair] <= start)
        reals[t, DECAY], trail.when[pair], i = decay if decay > 1e-100 else 0.0, t + ONE, start
        while i < start + count:
            other, i = wholes[i, TAKEN], i + ONE
            if other != pair:
                q[other] += change * reals[start + t + ONE - np.uint64(trail.when[other]), DECAY]
    if rule.forgets:
        other, option = np.uint64(step[LOW]), np.uint64(step[OPTION])
        while other < step[HIGH]:
            trail.options[option, KEPT] = gap = 0.0 if other == pair else p[INITIAL] - q[other]
            q[other], other, option = q[other] + p[FORGETTING] * gap, other + ONE, option + ONE
    if rule.plans:
        reals[t, SURPRISE] = surprise = outcome - trail.own[pair]
        trail.own[pair] += surprise * p[np.uint64(surprise < 0.0)]


@inline
def update_back(
    rule: Rule,
    trail: Trail,
    by: Trail,
    step: Ints,
    t: Any,
    p: Floats,
    by_p: Floats,
    utilities: Floats,
    by_utilities: Floats,
) -> None:
    reals = trail.reals
    wholes = trail.wholes
    pair = step[PAIR]
    start = np.uint64(step[START])
    by_outcome = 0.0
    if rule.plans:
        rate = np.uint64(reals[t, SURPRISE] < 0.0)
        by_p[rate] += by.own[pair] * reals[t, SURPRISE]
        by_outcome = by.own[pair] * p[rate]
        by.own[pair] -= by_outcome
    if rule.forgets:
        other, option = np.uint64(step[LOW]), np.uint64(step[OPTION])
        while other < step[HIGH]:
            lost = 0.0 if other == pair else by.q[other] * p[FORGETTING]
            by_p[FORGETTING] += by.q[other] * trail.options[option, KEPT]
            by_p[INITIAL] += lost
            by.q[other], other, option = by.q[other] - lost, other + ONE, option + ONE
    error, by_change, by_decay = reals[t, ERROR], by.q[pair], 0.0
    rate = np.uint64(error < 0.0)
    if rule.traces and t > start:
        i = start
        while i < start + np.uint64(wholes[t - ONE, ELIGIBLE]):
            earlier, i = wholes[i, TAKEN], i + ONE
            if earlier != pair:
                lag = t + ONE - np.uint64(trail.when[earlier])
                by_change += by.q[earlier] * reals[start + lag, DECAY]
                by_decay += by.q[earlier] * lag * reals[start + lag - ONE, DECAY]
        by_decay *= error * p[rate]
        by_p[TRACE] += by_decay * p[GAMMA]
    if rule.traces:
        trail.when[pair] = wholes[t, BEFORE]
    by_error = by_change * p[rate]
    by_outcome += by_error
    by_p[rate] += by_change * error
    by_p[GAMMA] += by_error * reals[t, TARGET] + by_outcome * utilities[step[LAST]] + by_decay * p[TRACE]
    by.q[pair] -= by_error
    by.q[wholes[t, BEST]] += by_error * p[GAMMA]
    by_utilities[step[PAID]] += by_outcome
    by_utilities[step[LAST]] += by_outcome * p[GAMMA]
