"""Carry the uncertainty of estimated transitions into the parameters.

A fit takes their mean for the truth. Each of its draws is then paired with a draw of the transitions, and moved to
the parameters that would have given the same fit under those. `model.refit` finds them, or `shifts_for` if they are
many. The moves are kept as `shifts`, by name: a draw whose TRANSITIONS is t has been lowered by row t, and row 0, of
the mean transitions, is zero. Bounded parameters shift on the log or the logit scale.

A normal approximation has a row for each draw of the transitions, which moves its centre. Its GAIN (rows, k, k) then
multiplies a draw's distance from that centre, in standard errors.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from irlx.arrays import Floats, Ints
from irlx.mcmc.posterior import Values
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.geometry.sensitivity import contrasts
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SUBJECT_ETA
from irlx.model.problem import Problem

Link = Callable[[Floats], Floats]
ROUNDS = 4
POSITIVE = ("spread", SUBJECT_ETA)
GAIN = "gain"


def curved_share(draw: Ints | int) -> Floats:
    """For each draw of the transitions, how much of a change is measured in chances, and not in log-odds.

    Noise in the values flattens a fit, which only the chances show. But the draws overstate that noise by an unknown
    amount, as they ignore that an action is often unseen because it is bad. So the shares cover 0 to 1 evenly.
    """
    return np.asarray(draw) * (np.sqrt(5) - 1) / 2 % 1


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
    sd: Values,
    response: Callable[[Floats], Values],
) -> Values:
    """Without a Jacobian, for the parameters in `sd`, from one of `values` (M, ...) for each draw of the transitions.

    `response` takes a change of the counts (M, K, n), in `agent`'s pairs, to the fit's. A shift is the response to
    what its draw changes at the shifted values. Plain iteration on that diverges where a draw doubles or reverses a
    weight's effect, so Anderson's method solves it.
    """
    dynamics, which = agent.dynamics, np.arange(len(values["weights"]))
    visits, fitted = dynamics.sum_by_state(agent.counts)[..., dynamics.state], log_policy(values)
    policy, curved = np.exp(fitted), curved_share(which)[:, None, None]
    unit = {name: np.where(x > 0, x, 1) for name, x in sd.items()}
    edges = np.cumsum([x.size for x in unit.values()])[:-1]

    def named(flat: Floats) -> Values:
        parts = zip(unit.items(), np.split(flat, edges, axis=1), strict=True)
        return {name: part.reshape(-1, *x.shape) * x for (name, x), part in parts}

    x = np.zeros((len(which), sum(x.size for x in unit.values())))
    images, residuals = list[Floats](), list[Floats]()
    for _ in range(ROUNDS):
        moved = shifted(problem, values, named(x), which, -1)
        new, old = log_policy(moved | {TRANSITIONS: which * 1.0}), log_policy(moved) if images else fitted
        if type(agent.model.agent) in LOGIT_AGENTS:  # as in `model.refit`
            change = policy * contrasts(dynamics, new - old - curved * (new - fitted), policy)
            change += curved * (np.exp(new) - policy)
        else:
            change = np.exp(new) - np.exp(old)
        found = response(visits * np.nan_to_num(change))
        image = np.hstack([(found[name] / size).reshape(len(which), -1) for name, size in unit.items()])
        lost = np.isnan(change).sum(axis=(1, 2))[:, None] > 0  # with infinite values, the last round stands
        residuals.append(np.where(lost, residuals[-1], image - x) if images else image - x)
        images.append(x := np.where(lost, images[-1], image) if images else image)
        if len(images) > 1:
            past, by = (np.stack(each[:-1], axis=2) - each[-1][..., None] for each in (images, residuals))
            x = x - (past @ (np.linalg.pinv(by, 1e-4) @ residuals[-1][..., None]))[..., 0]
        x[0] = 0
    return named(x)


def shifted(problem: Problem, draws: Values, shifts: Values, which: Ints, sign: int) -> Values:
    moved = dict(draws)
    for name in shifts.keys() - {GAIN}:
        out, back = links(problem, name)
        moved[name] = back(out(draws[name]) + sign * shifts[name][which])
    return moved


def rescaled(weights: Floats, mean: Floats, covariance: Floats, shifts: Values, which: Ints) -> Floats:
    """Draws (draw, k) of the normal approximation, with the GAIN of the rows `which`. Unknown weights stay."""
    if GAIN not in shifts:
        return weights
    sd = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return mean + sd * np.einsum("dij,dj->di", shifts[GAIN][which], (weights - mean) / sd)


def widened(
    problem: Problem,
    draws: Values,
    shifts: Values,
    rng: np.random.Generator,
    normal: tuple[Floats, Floats] | None = None,
) -> Values:
    """`draws` (draw, ...), each with a random row. `normal` is the mean and covariance that they came from."""
    which = rng.permutation(np.resize(np.arange(1, len(shifts["weights"])), len(draws["weights"])))
    gained = draws | {"weights": rescaled(draws["weights"], *normal, shifts, which)} if normal else draws
    return kept_finite(problem, draws, shifted(problem, gained, shifts, which, -1) | {TRANSITIONS: which})


def kept_finite(problem: Problem, draws: Values, moved: Values) -> Values:
    """`moved`, except that `draws` and the mean transitions serve where values would be infinite."""
    if not problem.planner.loops.any() or problem.population:
        return moved
    each = (problem.variation.of_type(moved, j) for j in range(problem.variation.classes.count))
    finite = np.all([problem.finite(own) for own in each], axis=0)
    before = draws | {TRANSITIONS: 0 * moved[TRANSITIONS]}
    return {name: np.where(finite, x.T, before[name].T).T for name, x in moved.items()}


def narrowed(problem: Problem, draws: Values, shifts: Values) -> Values:
    """Without the shifts: the posterior given the mean transitions."""
    if TRANSITIONS not in draws:
        return draws
    rest = {name: x for name, x in draws.items() if name != TRANSITIONS}
    return shifted(problem, rest, shifts, draws[TRANSITIONS].astype(int), 1)


def added_covariance(shifts: Floats) -> Floats:
    """(k, k) of the weights' `shifts` (M, k), about 0."""
    return shifts[1:].T @ shifts[1:] / (len(shifts) - 1)
