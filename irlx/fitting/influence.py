"""Where the prior, and not the data, decides the answer.

A prior conflicts with the data when no weights suit both. With L the log-likelihood, and z a parameter's distance
from its prior's mean in the prior's standard deviations, the least value of

    2 (max L - L) + |z|^2

is chi-squared if the truth comes from the prior and both are normal. It is tested over all weights and for each.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from irlx.arrays import Bools, Floats
from irlx.fitting.prepare import Setup
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values, one_draw
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.geometry.pooled import pooled_peak
from irlx.model.geometry.surface import Surface, visited_pairs
from irlx.model.geometry.survey import Survey
from irlx.model.problem import Problem
from irlx.text import listed, short

FALSE_ALARMS = 0.005  # of each test
MATERIAL = 0.5  # standard errors by which a weight must be moved
SPARSE_COUNTS = 1.4  # with few decisions a state, the deviance runs up to this many times a chi-squared
SIDES = np.array(["", "below", "above", "both"])


class Influence(NamedTuple):
    unbounded: dict[str, str]  # features whose weights the data do not bound: "below", "above" or "both"
    warnings: list[str]
    conflict: bool = False


def prior_influence(
    setup: Setup, estimate: Estimate, identified: Bools | None, endless: Callable[[int, int], bool] | None
) -> Influence:
    """On one agent, or on a type as if it had its expected counts: what a fit to those gains, the data gain too.

    `endless(weight, sign)` says whether the data leave it unbounded, where the agent's own surface cannot.
    """
    problem, names, values = setup.problem.fresh(), setup.names, estimate.values
    informed = any(kind.counts.any() for kind in problem.evidence)
    if not (estimate.model and values and informed and type(problem.model.agent) in LOGIT_AGENTS):
        return Influence({}, [])
    if names is None or identified is None:
        warnings = _tabular_conflict(replace(problem, other_evidence=()), estimate)
        return Influence({}, warnings, bool(warnings))
    sides, warnings = estimate.unbounded, []
    if estimate.posterior:
        survey = setup.survey or Survey.of(Surface.around(problem, values))
        sides = np.isinf(np.c_[survey.region.low, survey.region.high]) & identified[:, None]
        if endless:
            sides = np.array([[ok and endless(j, way) for way in (-1, 1)] for j, ok in enumerate(identified)])
        warnings = [] if setup.survey else _feature_conflict(problem, survey, estimate, names)
    if sides is None:
        return Influence({}, warnings)
    unbounded = open_sides(names, sides)
    return Influence(unbounded, warnings + _unbounded(unbounded, estimate), bool(warnings))


def open_sides(names: list[str], sides: Bools) -> dict[str, str]:
    """From (k, 2) whether each weight lacks a lower bound, and an upper one."""
    return {name: str(word) for name, word in zip(names, SIDES[sides @ [1, 2]], strict=True) if word}


def _unbounded(unbounded: dict[str, str], estimate: Estimate) -> list[str]:
    said = []
    ways = {"below": ("low", "below"), "above": ("high", "above"), "both": ("far out", "either side")}
    for word, (how, side) in ways.items():
        if not (names := [repr(short(name)) for name, found in unbounded.items() if found == word]):
            continue
        which, them = f"weight of {names[0]} goes", "it"
        if len(names) > 1:
            which, them = f"weights of {listed(names)} go", "them"
        if estimate.posterior:
            rest = f"only the prior bounds {them} from {side}, so the mean and the interval depend on that prior."
        elif estimate.converged:
            rest = f"nothing bounds {them} from {side}, so there is no standard error."
        else:
            rest = (
                f"nothing bounds {them} from {side}, so the figure shown is only where the search stopped. "
                "Weights with a standard error are not affected. For finite weights, use method=hmc."
            )
        said.append(f"The choices can be fitted about as well however {how} the {which}: {rest}")
    return said


def _pooled(problem: Problem) -> Values:
    """Where agents vary, a spread can hide a conflict. So the prior is tested on these counts as one agent's."""
    return pooled_peak(problem, 6 if problem.planner.gamma else 1, np.random.default_rng(0))[1]


def _compromise(problem: Problem, estimate: Estimate) -> tuple[Values, Floats, float]:
    """Of the draws and their mean, the one that best suits both prior and data; its weights' z^2, and all |z|^2."""
    assert estimate.posterior is not None
    if any(problem.variation):
        points = one_draw(_pooled(problem))
    else:
        mean = estimate.posterior.mean | {LOG_LIKELIHOOD: problem.log_likelihood(**estimate.posterior.mean)}
        points = {name: np.concatenate([[mean[name]], x]) for name, x in estimate.posterior.pooled.items()}
    (centre, sd), (eta, eta_sd) = problem.model.prior.moments(), problem.model.eta_prior.moments()
    squares = ((points["weights"] - centre) / sd) ** 2
    total = squares.sum(axis=1) + (((points["eta"] - eta) / eta_sd) ** 2 if eta_sd else 0)
    best = np.argmin(total - 2 * points[LOG_LIKELIHOOD])
    return {name: x[best] for name, x in points.items()}, squares[best], total[best]


def _feature_conflict(problem: Problem, survey: Survey, estimate: Estimate, names: list[str]) -> list[str]:
    assert estimate.weights is not None
    surface, (best, low, high, _), k = survey.surface, survey.region, len(names)
    point, squares, total = _compromise(problem, estimate)
    deviance = max(2 * (survey.top.log_density - float(point[LOG_LIKELIHOOD])), 0)
    shift = point["weights"] * point["eta"] / surface.eta - best
    error = np.maximum(np.where(shift < 0, best - low, high - best) / 2, 1e-9 * surface.unit)
    moved = np.minimum(np.abs(shift) / error, np.sqrt(deviance)) * surface.basis.any(axis=1)
    together = deviance + total > chdtri(k + 1, FALSE_ALARMS)
    alone = (moved**2 + squares > chdtri(1, FALSE_ALARMS / k)) & ~surface.unidentified
    if not np.any((moved > MATERIAL) & (together | alone)):
        return []
    cases = [
        f"{short(names[j])!r} at {estimate.weights[j]:.3g}, "
        f"where the choices alone give {_span(best[j], low[j], high[j])}"
        for j in np.argsort(-moved, kind="stable")
        if moved[j] > MATERIAL
    ]
    return [
        f"The prior conflicts with the data. It holds {listed(cases, '; ')}. "
        "The prior is in your features' units: widen it, or leave it out for one that adapts to them."
    ]


def _span(best: float, low: float, high: float) -> str:
    if np.isinf(low) or np.isinf(high):
        return f"about {high:.3g} or less" if np.isinf(low) else f"about {low:.3g} or more"
    return f"{best:.3g} (about {low:.3g} to {high:.3g})"


def _tabular_conflict(problem: Problem, estimate: Estimate) -> list[str]:
    """Whether other rewards fit better than chance allows. No single reward is identified, so none is named."""
    assert estimate.weights is not None
    dynamics, counts, visited = problem.dynamics, problem.counts, visited_pairs(problem)
    free = min(visited.sum() - len(np.unique(dynamics.state[visited])), problem.basis.n_weights)
    if not free:
        return []
    eta, *others = (float((estimate.values or {})[block.name]) for block in problem.model.behaviour)
    allowed = SPARSE_COUNTS * chdtri(free, FALSE_ALARMS) / 2
    seen = counts > 0
    fitted = float(problem.log_policy(estimate.weights, eta, *others)[seen] @ counts[seen])
    top = float(counts[seen] @ np.log(dynamics.normalise(counts)[seen]))
    if any(problem.variation) and top - fitted > allowed:
        fitted = max(fitted, float(_pooled(problem)[LOG_LIKELIHOOD]))
    elif estimate.posterior:  # the mean of a curved posterior can lie outside it
        fitted = max(fitted, float(np.median(estimate.posterior.draws[LOG_LIKELIHOOD])))
    if top - fitted > allowed and problem.basis.family == "state":
        # Rewards by state cannot match every share, so look for better ones: larger, and up the gradient.
        theta, gradient = eta * estimate.weights, np.empty(problem.parameters.size)
        problem.closure()(np.r_[theta, 1.0, others], gradient)
        gradient = gradient[: len(theta)]
        lines = (line / (np.abs(line).max() or 1) for line in (theta, gradient))
        points = (theta + size * line for line in lines for size in 2.0 ** np.arange(-6, 14))
        top = max(float(problem.log_likelihood(point, 1.0, *others)) for point in points)
    if top - fitted <= allowed:
        return []
    return [
        f"The priors conflict with the data: rewards that they all but rule out fit the choices {top - fitted:,.0f} "
        "nats better, so the differences between rewards are understated. Widen the prior, or allow a larger eta."
    ]
