"""Exact early rejection for the softmax agent: most proposals are shown to be under their bar without a solve.

Value iteration runs on LANES proposals at once, in float32. After a sweep that changed V by d, Q is known up to a
constant within `gamma / (1 - gamma) * span(d)`. The log-likelihood is concave in Q, so it can rise by at most
that times `sum max(N - N(s) pi, 0)`. A proposal whose ceiling is under its bar is rejected unsolved, and any other
is solved in float64. The ceilings allow for rounding, so the decisions are those of solving every proposal.
"""

from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import VALUE, call
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import LANES, larger, load, smaller, spread, sqrt, store
from irlx.methods.mh.ledger import TRIED, Ledger, bar, move
from irlx.model.likelihood import Likelihood, action_value

EPSILON = 2.0**-23
MAX_SWEEPS = 400
SOLVE_SWEEPS = 6  # an undecided lane is worth this many more sweeps; beyond that, solving it is cheaper


class Screen(NamedTuple):
    """float32 arrays; the last axis of length LANES is left implicit."""

    exact: Ints  # the closure of the log-likelihood
    onward: Floats  # the values of process.onward, with no lane axis
    theta: Floats  # (n,)
    q: Floats  # (n,)
    v: Floats  # (S,)
    largest: Floats  # () the largest sum of magnitudes behind a theta
    ceiling: Floats  # ()
    floor: Floats  # () a rough lower bound, which only decides when to stop sweeping
    proposal: Floats  # (P,) float64, with no lane axis
    longest_sum: int  # terms in a row of the basis, plus those in a row of P
    decisions: float  # T


@inline
def _exp_below(x: Any) -> Any:
    """(1 + x / 256) ** 256 <= exp(x). Clipping at -20 avoids denormals and adds under 1e-8."""
    y = 1.0 + larger(x, -20.0) * (1.0 / 256)
    for _ in range(8):
        y = y * y
    return y


@inline
def _log_below(z: Any) -> Any:
    """The start of log z = 4 atanh(t), a series of positive terms for z >= 1."""
    root = sqrt(z)
    t = (root - 1.0) / (root + 1.0)
    square = t * t
    return t * (4.0 + square * (4.0 / 3 + square * (4.0 / 5 + square * (4.0 / 7))))


@inline
def _best(choices: Likelihood, values: Floats, s: int) -> Any:
    best = spread(-np.inf)
    for pair in range(choices.process.first_pair[s], choices.process.first_pair[s + 1]):
        best = larger(best, load(values, pair * LANES))
    return best


@inline
def _sweep(choices: Likelihood, screen: Screen) -> tuple[Any, Any]:
    """Back up Q and V. Returns the span of V's change, and the largest magnitude of V before or after."""
    onward = choices.process.onward
    for pair in range(choices.counts.size):
        total = load(screen.theta, pair * LANES)
        for k in range(onward.start[pair], onward.start[pair + 1]):
            total = total + screen.onward[k] * load(screen.v, onward.column[k] * LANES)
        store(screen.q, pair * LANES, total)
    # The end of an episode counts as a state whose value stays 0.
    low, size = spread(0.0 if choices.process.leaks else np.inf), spread(0.0)
    high = 0.0 - low
    shift = spread(0.0) if choices.process.leaks else load(screen.q, 0)  # keeps V, and its rounding, small
    for s in range(choices.visits.size):
        best, old = _best(choices, screen.q, s), load(screen.v, s * LANES)
        low, high = smaller(low, best - old), larger(high, best - old)
        size = larger(size, larger(larger(best, old), 0.0 - smaller(best, old)))
        store(screen.v, s * LANES, best - shift)
    return high - low, size


@inline
def _likelihood_above(choices: Likelihood, screen: Screen, beta: Any) -> tuple[Any, Any]:
    """A little more than the log-likelihood of the current Q, which it overwrites, and than its gradient in Q."""
    first, slack = choices.process.first_pair, 1e-4 * screen.decisions
    total = gradient = spread(0.0)
    for s in range(choices.visits.size):
        if choices.visits[s] > 0:
            top, mass = spread(-np.inf), spread(0.0)
            for pair in range(first[s], first[s + 1]):
                theta, q = load(screen.theta, pair * LANES), load(screen.q, pair * LANES)
                value = action_value(theta, q, beta)
                store(screen.q, pair * LANES, value)
                top = larger(top, value)
            for pair in range(first[s], first[s + 1]):
                gap = load(screen.q, pair * LANES) - top
                odds = _exp_below(gap)
                store(screen.q, pair * LANES, odds)
                total, mass = total + choices.counts[pair] * gap, mass + odds
            total, share = total - choices.visits[s] * _log_below(mass), choices.visits[s] / mass
            for pair in range(first[s], first[s + 1]):
                gradient = gradient + larger(choices.counts[pair] - share * load(screen.q, pair * LANES), 0.0)
    # Each sum's terms have one sign, so its rounding error is relative.
    error = EPSILON * (2 * choices.counts.size + 16)
    return total * (1.0 - error) + slack, gradient * (1.0 + error) + slack


@kernel
def start_lanes(choices: Likelihood, screen: Screen, weights: Floats, at: int, etas: Floats) -> None:
    """Take up columns `at` to `at + LANES - 1` of `weights`, (k, B) flat, with the first LANES `etas`."""
    basis, scale, largest = choices.basis, load(etas, 0), spread(0.0)
    width = weights.size // choices.n_weights
    for pair in range(choices.counts.size):
        total = magnitude = spread(0.0)
        for k in range(basis.start[pair], basis.start[pair + 1]):
            term = basis.value[k] * load(weights, basis.column[k] * width + at)
            total, magnitude = total + term, magnitude + larger(term, 0.0 - term)
        store(screen.theta, pair * LANES, scale * total)
        largest = larger(largest, scale * magnitude)
    store(screen.largest, 0, largest)
    for s in range(choices.visits.size):
        store(screen.v, s * LANES, _best(choices, screen.theta, s))


@kernel
def tighten(choices: Likelihood, screen: Screen, betas: Floats, sweeps: int) -> None:
    """Sweep so many more times, and fill `screen.ceiling` and `screen.floor`."""
    gamma, span, size = choices.process.gamma, spread(0.0), spread(0.0)
    for _ in range(sweeps):
        span, size = _sweep(choices, screen)
    rounding = (load(screen.largest, 0) + size) * (2 * EPSILON * (screen.longest_sum + 8))
    value, gradient = _likelihood_above(choices, screen, load(betas, 0))
    unsolved = span * gradient * (gamma / (1.0 - gamma))
    store(screen.ceiling, 0, value + unsolved + rounding * (screen.decisions / (1.0 - gamma)))
    store(screen.floor, 0, value - 0.02 * unsolved)


@inline
def _undecided(screen: Screen, lane: int, needed: float) -> bool:
    return not (screen.ceiling[lane] < needed or screen.floor[lane] > needed - 1)


@inline
def _next_sweeps(screen: Screen, ledger: Ledger, log_prior: Floats, step: int, lane: int, swept: int) -> int:
    """How many to add for the proposal of `step`, which is in `lane`. `log_prior` starts at it."""
    if not swept:
        return 3
    if swept >= MAX_SWEEPS or not _undecided(screen, lane, bar(ledger, step, log_prior[0])):
        return 0
    more, waiting = max(2, swept // 2), 0
    for ahead in range(min(LANES - lane, ledger.log_u.size - step)):
        waiting += _undecided(screen, lane + ahead, bar(ledger, step + ahead, log_prior[ahead]))
    return more if more <= SOLVE_SWEEPS * waiting else 0


@kernel
def consider(
    choices: Likelihood,
    screen: Screen,
    ledger: Ledger,
    weights: Floats,
    log_prior: Floats,
    stop_on_move: bool,
) -> None:
    """As `PlainJudge.consider`, with `weights` (k, B) flat. Only whole groups of LANES are screened.

    A ceiling holds whatever the bar is, so a group is swept only while the proposal in hand is undecided.
    """
    began, width, k, swept = ledger.counts[TRIED], log_prior.size, choices.n_weights, 0
    for i in range(min(width, ledger.log_u.size - began)):
        step, lane = began + i, i % LANES
        needed, ledger.counts[TRIED] = bar(ledger, step, log_prior[i]), step + 1
        if i - lane + LANES <= width:
            if lane == 0:
                start_lanes(choices, screen, weights, i, ledger.others[choices.eta - k][step:])
                swept = 0
            while True:
                more = _next_sweeps(screen, ledger, log_prior[i:], step, lane, swept)
                if not more:
                    break
                tighten(choices, screen, ledger.others[choices.present_bias - k][step - lane :], more)
                swept += more
            if screen.ceiling[lane] < needed:
                continue
        for j in range(screen.proposal.size):
            screen.proposal[j] = weights[j * width + i] if j < k else ledger.others[j - k, step]
        value = call(screen.exact, screen.proposal, screen.proposal[:0], VALUE)
        if value > needed:
            move(ledger, step, screen.proposal, value, log_prior[i])
            if stop_on_move:
                return
