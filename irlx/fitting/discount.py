"""Whether the choices identify gamma."""

import numpy as np

from irlx.methods import Estimate
from irlx.model.agents import SoftBellman
from irlx.model.geometry.peaks import find_peaks
from irlx.model.geometry.sensitivity import ROUNDING, blind, effects_of, responses
from irlx.model.geometry.surface import LOGIT_AGENTS, Surface, visited_pairs
from irlx.model.geometry.survey import DROP
from irlx.model.problem import Problem

GRID = (0.01, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92, 0.97, 0.995)
WIDE = 0.45  # half of the prior's 90% interval
MOST_VALUES, MOST_WEIGHTS = 20_000_000, 1500
LEANS = "Its estimate leans on the priors, and so does whatever depends on it."


def gamma_doubt(problem: Problem, estimate: Estimate) -> str | None:
    """Why they do not, if so."""
    if not (problem.model.gamma and estimate.values and estimate.posterior):
        return None
    features = problem.basis.family == "features"
    if _absorbed(problem, estimate):
        what = (
            "a change of weights can stand in for it with these features"
            if features
            else "tabular rewards can stand in for it"
        )
        advice = (
            "That takes states that pay alike but lead to different futures: use features, or several tasks."
        )
        return f"The data do not identify gamma: {what}. {LEANS} {advice}"
    low, high = np.quantile(estimate.posterior.draws["gamma"], [0.05, 0.95])
    if features and not problem.population and type(problem.model.agent) in LOGIT_AGENTS:
        grid = np.sort([*GRID, estimate.values["gamma"]])
        surfaces = (Surface.around(problem, estimate.values | {"gamma": gamma}) for gamma in grid)
        heights = np.array([find_peaks(surface, 1, lambda _: None)[0].height for surface in surfaces])
        allowed = grid[heights > heights.max() - DROP]
        if np.ptp(allowed) >= WIDE - 1e-9:
            return (
                f"The data do not identify gamma: values from {allowed[0]:.3g} to {allowed[-1]:.3g} fit the choices "
                f"within {DROP:g} nats of the best. {LEANS}"
            )
    if high - low > WIDE:
        return f"The data do not identify gamma: its 90% interval runs from {low:.2g} to {high:.2g}. {LEANS}"
    return None


def _absorbed(problem: Problem, estimate: Estimate) -> bool:
    """Whether the other parameters can undo a small change of it. dU/dgamma is U for the reward P V."""
    assert estimate.values
    values, basis, soft = estimate.values, problem.basis, isinstance(problem.model.agent, SoftBellman)
    if basis.n_weights > MOST_WEIGHTS or basis.n_weights * problem.dynamics.n_pairs > MOST_VALUES:
        return basis.family == "state_action"
    planner, bias = problem.at(values).planner, float(values["present_bias"])
    reward = basis.reward(values["weights"]) * (values["eta"] if soft else 1.0)
    q = planner.optimal_q(reward, soft)
    plan, future = planner.plan_for(reward, q, soft), (q - reward)[None]
    rows = [responses(planner, plan, future, 1.0), responses(planner, plan, basis.matrix.T.toarray(), bias)]
    moves = np.vstack([*rows, *([future] if problem.model.present_bias == "infer" else [])])
    effects = effects_of(problem.dynamics, moves, 10 * ROUNDING * np.abs(moves).max(axis=1))
    return bool(blind(effects.at(visited_pairs(problem))).involved[0])
