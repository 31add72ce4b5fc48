"""The action values of agents who count a reward j steps away as beta * gamma^j / (1 + k j), for j above 0.

A naive agent plans as if it would keep to the plan. That is backward induction over the lags, with the discount
g_j = d_(j+1) / d_j from one to the next: Q_j = theta + g_j P V_(j+1). It acts on Q_0.

A sophisticated one foresees its later policy p. R_j(s) is the expected reward j steps after s, times gamma^j:

    Q = theta + gamma P U,    U = sum_j beta / (1 + k (j + 1)) R_j,    R_0 = sum p theta,    R_(j+1) = sum p gamma P R_j

Under the hard backup p is the best action. Under the soft one it is softmax(Q), and R_0 includes its entropy. With no
k, one R holds the sum over the lags.

Both closures take (gamma, beta, k). With no GRADIENT they leave Q in `q`. With it they follow such a call, turn the
gradient by Q in `by` into that by theta, and write those by the three numbers.
"""

import math
from typing import Any, NamedTuple

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, add_scaled, dot, fill, row_dot

NEGLIGIBLE = 1e-10  # the discounted chance of lasting so long, beyond which lags are left out


class Lags(NamedTuple):
    first_pair: Ints  # (S + 1,)
    onward: Rows  # P
    order: Ints  # (S,) naive: those that the longest paths reach come first. Sophisticated: each before its successors
    sizes: Ints  # naive: (lags,) the states that each can reach. Sophisticated: (S + 1,) where each one's R begins
    soft: bool
    theta: Floats  # (n,)
    q: Floats  # (n,)
    by: Floats  # (n,)
    stored: Floats  # naive: V, as (lags + 1) * S. Sophisticated: R, and then as much room for its adjoints
    by_state: Floats  # (2, S) scratch
    by_pair: Floats  # (2, n) scratch
    by_lag: Floats  # (2, lags) scratch


@kernel
def count_lags(first: Ints, onward: Rows, gamma: float, most: int, depth: Ints, work: Floats) -> int:
    """Those that matter under any policy, up to `most`. `depth` (S,) gets the last at which each state can be met."""
    lasts, longer = work[0], work[1]
    fill(lasts, 1.0)
    for lag in range(1, most):
        top = 0.0
        for s in range(depth.size):
            longer[s] = 0.0
            for pair in range(first[s], first[s + 1]):
                longer[s] = max(longer[s], gamma * row_dot(onward, pair, lasts))
            top = max(top, longer[s])
            for k in range(onward.start[first[s]], onward.start[first[s + 1]] if depth[s] >= lag - 1 else 0):
                depth[onward.column[k]] = lag
        if top < NEGLIGIBLE:
            return lag
        lasts, longer = longer, lasts
    return most


@kernel
def count_slots(first: Ints, onward: Rows, order: Ints, most: int, slots: Ints) -> None:
    """`slots` (S,) get the most steps from each state, up to `most`."""
    for i in range(order.size - 1, -1, -1):
        s = order[i]
        slots[s] = 1
        for k in range(onward.start[first[s]], onward.start[first[s + 1]]):
            slots[s] = min(max(slots[s], 1 + slots[onward.column[k]]), most)


@inline
def _choose(lags: Lags, s: int, discount: float, later: Floats, q: Floats, policy: Floats) -> float:
    """Q = theta + discount P later, and its policy, in one state. It gives the state's value."""
    low, high, mass = lags.first_pair[s], lags.first_pair[s + 1], 0.0
    best = low
    for pair in range(low, high):
        q[pair] = lags.theta[pair] + discount * row_dot(lags.onward, pair, later)
        best = pair if q[pair] > q[best] else best
    for pair in range(low, high):
        policy[pair] = math.exp(q[pair] - q[best]) if lags.soft else 1.0 * (pair == best)
        mass += policy[pair]
    if not lags.soft:
        return q[best]
    for pair in range(low, high):
        policy[pair] /= mass
    return q[best] + math.log(mass)


@inline
def _discount(x: Floats, lag: int) -> float:
    return x[0] * (1.0 if lag else x[1]) * (1.0 + x[2] * lag) / (1.0 + x[2] * (lag + 1))


@kernel
def naive(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    lags = opened(pointer)
    size, policy, y, inflow = lags.order.size, lags.by_pair[1], lags.by_state[0], lags.by_state[1]
    if not wanted & GRADIENT:
        for lag in range(lags.sizes.size - 1, -1, -1):
            discount, later = _discount(x, lag), lags.stored[(lag + 1) * size :]
            for s in lags.order[: lags.sizes[lag]]:
                lags.stored[lag * size + s] = _choose(lags, s, discount, later, lags.q, policy)
        return 0.0
    out[0] = out[1] = out[2] = 0.0
    for lag in range(lags.sizes.size):
        discount, later = _discount(x, lag), lags.stored[(lag + 1) * size :]
        fill(inflow, 0.0)
        for s in lags.order[: lags.sizes[lag]]:
            if lag and y[s]:
                _choose(lags, s, discount, later, lags.by_pair[0], policy)
            for pair in range(lags.first_pair[s], lags.first_pair[s + 1] if y[s] or not lag else 0):
                mass = y[s] * policy[pair] if lag else lags.by[pair]
                if mass:
                    lags.by[pair] += mass if lag else 0.0
                    add_row(inflow, mass, lags.onward, pair)
        for s in range(size):
            y[s] = discount * inflow[s]
        by_log = dot(y, later)
        out[0], out[1] = out[0] + by_log / x[0], out[1] if lag else by_log / x[1]
        out[2] += by_log * (lag / (1.0 + x[2] * lag) - (lag + 1) / (1.0 + x[2] * (lag + 1)))
    return 0.0


@inline
def _slots(lags: Lags, s: int, adjoint: bool) -> slice:
    shift = lags.sizes[lags.order.size] if adjoint else 0
    return slice(shift + lags.sizes[s], shift + lags.sizes[s + 1])


@inline
def _earned(lags: Lags, pair: int, policy: Floats) -> float:
    return lags.theta[pair] - (math.log(policy[pair]) if lags.soft else 0.0)


@kernel
def _foresee(lags: Lags, gamma: float) -> None:
    onward, policy, felt, shift = (
        lags.onward,
        lags.by_pair[1],
        lags.by_state[0],
        int(lags.by_lag.shape[1] > 1),
    )
    for i in range(lags.order.size - 1, -1, -1):
        s = lags.order[i]
        own = lags.stored[_slots(lags, s, False)]
        _choose(lags, s, gamma, felt, lags.q, policy)
        fill(own, 0.0)
        for pair in range(lags.first_pair[s], lags.first_pair[s + 1]):
            if policy[pair]:
                own[0] += policy[pair] * _earned(lags, pair, policy)
                for k in range(onward.start[pair], onward.start[pair + 1]):
                    later = lags.stored[_slots(lags, onward.column[k], False)]
                    add_scaled(own[shift : shift + later.size], gamma * policy[pair] * onward.value[k], later)
        felt[s] = dot(own, lags.by_lag[0])


@kernel
def _foresee_back(lags: Lags, gamma: float) -> float:
    """It gives the derivative by gamma, and leaves those by the lags' weights in `by_lag`."""
    onward, policy, by_policy, by_gamma = lags.onward, lags.by_pair[1], lags.by_pair[0], 0.0
    felt, by_felt, shift = lags.by_state[0], lags.by_state[1], int(lags.by_lag.shape[1] > 1)
    fill(lags.stored[lags.sizes[felt.size] :], 0.0)
    fill(by_felt, 0.0)
    fill(lags.by_lag[1], 0.0)
    for s in lags.order:
        adjoint, mean = lags.stored[_slots(lags, s, True)], 0.0
        add_scaled(adjoint, by_felt[s], lags.by_lag[0][: adjoint.size])
        add_scaled(lags.by_lag[1][: adjoint.size], by_felt[s], lags.stored[_slots(lags, s, False)])
        for pair in range(lags.first_pair[s], lags.first_pair[s + 1]):
            by_policy[pair] = ahead = 0.0
            if policy[pair]:
                for k in range(onward.start[pair], onward.start[pair + 1]):
                    later, chance = lags.stored[_slots(lags, onward.column[k], True)], onward.value[k]
                    ahead += chance * dot(lags.stored[_slots(lags, onward.column[k], False)], adjoint[shift:])
                    add_scaled(later, gamma * policy[pair] * chance, adjoint[shift : shift + later.size])
                by_policy[pair] = adjoint[0] * _earned(lags, pair, policy) + gamma * ahead
            by_gamma, mean = by_gamma + policy[pair] * ahead, mean + policy[pair] * by_policy[pair]
        for pair in range(lags.first_pair[s], lags.first_pair[s + 1]):
            by_q = lags.by[pair] + (policy[pair] * (by_policy[pair] - mean) if lags.soft else 0.0)
            lags.by[pair] = by_q + policy[pair] * adjoint[0]
            if by_q:
                by_gamma += by_q * row_dot(onward, pair, felt)
                add_row(by_felt, gamma * by_q, onward, pair)
    return by_gamma


@kernel
def sophisticated(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    lags = opened(pointer)
    weights, by_weights = lags.by_lag[0], lags.by_lag[1]
    if not wanted & GRADIENT:
        for j in range(weights.size):
            weights[j] = x[1] / (1.0 + x[2] * (j + 1))
        _foresee(lags, x[0])
        return 0.0
    out[0] = _foresee_back(lags, x[0])
    out[1], out[2] = dot(weights, by_weights) / x[1], 0.0
    for j in range(weights.size):
        out[2] -= by_weights[j] * weights[j] * (j + 1) / (1.0 + x[2] * (j + 1))
    return 0.0
