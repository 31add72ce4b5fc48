"""Carry the doubt about estimated transitions into the parameters.

A fit takes their mean for the truth. Had the truth been draw m, the expected counts would differ by
dN_m = N(s) (policy_m - policy), and to first order the fit would be off by

    shift_m = Cov(parameters, dN_m . log policy)      or, at a maximum,      H^-1 J dN_m.

So under draw m the parameters are the fit's less shift_m, and we iterate until dN_m is taken there. Refitting under
each draw instead would shrink the weights, as noise in a regressor does.
Bounded parameters shift on the log or the logit scale.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SUBJECT_ETA
from irlx.model.problem import Problem

Link = Callable[[Floats], Floats]
ROUNDS = 4
POSITIVE = ("spread", SUBJECT_ETA)


def links(problem: Problem, name: str) -> tuple[Link, Link]:
    """To an unbounded scale, and back."""
    supports = {block.name: block.prior.support for block in problem.parameters.blocks}
    low, high = (0, np.inf) if name in POSITIVE else supports.get(name, (-np.inf, np.inf))
    if high == 1:
        return lambda x: logit(np.clip(x, 1e-12, 1 - 1e-12)), expit
    return (lambda x: np.log(x + 1e-300), np.exp) if low == 0 else (np.asarray, np.asarray)


def shifts_for(
    problem: Problem,
    agent: Problem,
    log_policy: Callable[[Values], Floats],
    values: Values,
    response: Callable[[Floats], Values],
) -> Values:
    """From one of `values` (M, ...) for each draw. `response` takes dN (M, n), in `agent`'s pairs, to shifts."""
    visits, which = (
        agent.dynamics.sum_by_state(agent.counts)[agent.dynamics.state],
        np.arange(len(values["weights"])),
    )
    changes, shifts = np.zeros((len(which), len(visits))), dict[str, Floats]()
    for _ in range(ROUNDS):
        moved = shifted(problem, values, shifts, which, -1)
        new = visits * (np.exp(log_policy(moved | {TRANSITIONS: which * 1.0})) - np.exp(log_policy(moved)))
        new[0] = 0
        changes = np.where(np.isnan(new), changes, new)  # beyond the cut, the last round stands
        shifts = response(changes)
    return shifts


def shifted(problem: Problem, draws: Values, shifts: Values, which: Ints, sign: int) -> Values:
    moved = dict(draws)
    for name, shift in shifts.items():
        out, back = links(problem, name)
        moved[name] = back(out(draws[name]) + sign * shift[which])
    return moved


def widened(
    problem: Problem,
    draws: Values,
    shifts: Values,
    rng: np.random.Generator,
    normal: tuple[Floats, Floats] | None = None,
) -> Values:
    """`draws` (draw, ...), each with a draw of the transitions. The mean ones serve where values would be infinite."""
    size = len(draws["weights"])
    which = rng.permutation(np.resize(np.arange(1, len(shifts["weights"])), size))
    if problem.planner.loops.any() and not problem.population:
        which *= problem.finite(shifted(problem, draws, shifts, which, -1) | {TRANSITIONS: which})
    return shifted(problem, draws, shifts, which, -1) | {TRANSITIONS: which}


def narrowed(problem: Problem, draws: Values, shifts: Values) -> Values:
    """The inverse of `widened`: the posterior given the mean transitions."""
    if TRANSITIONS not in draws:
        return draws
    rest = {name: x for name, x in draws.items() if name != TRANSITIONS}
    return shifted(problem, rest, shifts, draws[TRANSITIONS].astype(int), 1)


def added_covariance(shifts: Floats) -> Floats:
    """(k, k) of the weights' `shifts` (M, k), about 0."""
    return shifts[1:].T @ shifts[1:] / (len(shifts) - 1)
