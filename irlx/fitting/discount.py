"""What a fit can say of a gamma that it inferred."""

from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.mcmc.posterior import Posterior, Values
from irlx.methods import Estimate
from irlx.model.agents import SoftBellman
from irlx.model.gamma_draws import tied_to_gamma, weights_near
from irlx.model.geometry.compared import as_choices
from irlx.model.geometry.peaks import find_peaks
from irlx.model.geometry.profile import KNOTS, Profile
from irlx.model.geometry.sensitivity import ROUNDING, blind, effects_of, responses
from irlx.model.geometry.surface import Surface, visited_pairs
from irlx.model.geometry.survey import DROP
from irlx.model.parameters import ETA_RATIO
from irlx.model.priors.tilted import Tilted
from irlx.model.problem import Problem
from irlx.model.variation import CHANCES
from irlx.text import listed, short

WIDE = 0.45  # half of a uniform prior's 90% interval
CLEARLY = 4.0  # nats
MOST_VALUES, MOST_WEIGHTS = 20_000_000, 1500
LEANS = "Its estimate leans on the priors, and so does whatever depends on it."
MEDIANS = (
    "The weights change so steeply with gamma that their means would not go with its mean. "
    "So `mean` holds the median for them and for gamma, though not for ratios, and the policy follows those."
)


def mark_tied_weights(weights: pd.DataFrame, posterior: Posterior) -> list[str]:
    """Mark those whose 90% interval owes over half of its width to a gamma that is not identified, and say so."""
    if not np.any(tied := tied_to_gamma(posterior.pooled["weights"], posterior.pooled["gamma"]).ravel()):
        return []
    weights["identified"] &= ~tied
    names = listed([repr(short(name)) for name in weights["feature"][tied].unique()])
    return [
        f"The size of {names} depends on gamma, which these data leave open. If you know gamma, state it."
    ]


def representative(posterior: Posterior) -> tuple[Posterior, list[str]]:
    """With medians for its means, and a note, if the mean lies off the curve along which gamma and weights trade."""
    draws = posterior.pooled
    near = weights_near(draws["weights"], draws["gamma"], float(posterior.mean["gamma"]))
    if len(near) < 10 or np.all(np.abs(posterior.mean["weights"] - near.mean(axis=0)) <= near.std(axis=0)):
        return posterior, []
    medians = {name: np.median(x, axis=0) for name, x in draws.items() if name not in CHANCES}
    return replace(posterior, mean=posterior.mean | medians), [MEDIANS]


def _profile_serves(problem: Problem) -> bool:
    """It is of one agent with no response, whom types need not resemble."""
    return problem.model.is_logit and not problem.types


def rival_gamma(
    problem: Problem, profile: Profile | None, posterior: Posterior, log_density: float
) -> str | None:
    """If the posterior is not where the profile peaks. `log_density` is the profile's at the estimate."""
    if problem.model.present_bias == "infer" or not (profile and _profile_serves(problem)):
        return None
    if any(problem.variation):  # pooled choices can peak elsewhere, so the prior must also rule that peak out
        (mean, sd), top = problem.model.prior.moments(), int(profile.log_densities.argmax())
        wanted = profile.surfaces[top].weights(profile.peaks[top].z)
        if isinstance(problem.model.gamma_prior, Tilted) or np.all(np.abs(wanted - mean) < 3 * sd):
            return None
    low, high = np.quantile(posterior.draws["gamma"], [0.01, 0.99])
    within = profile.log_densities[(low <= KNOTS) & (high >= KNOTS)].max(initial=log_density)
    if profile.log_densities.max() < within + CLEARLY:
        return None
    best = KNOTS[profile.log_densities.argmax()]
    return f"The draws of gamma run from {low:.3g} to {high:.3g}, but the choices fit clearly better near {best:.3g}."


def gamma_doubt(problem: Problem, estimate: Estimate, profile: Profile | None) -> str | None:
    """Why the choices do not identify gamma, if so."""
    if not (problem.model.gamma and estimate.values and estimate.posterior):
        return None
    if all(_absorbed(problem, own) for own in problem.variation.each(estimate.values)):
        what = "tabular rewards can stand in for it"
        if problem.basis.family == "features":
            what = "a change of weights can stand in for it with these features"
        advice = (
            "That takes states that pay alike but lead to different futures. If you know gamma, state it."
        )
        return f"The data do not identify gamma: {what}. {LEANS} {advice}"
    low, high = np.quantile(estimate.posterior.draws["gamma"], [0.05, 0.95])
    if profile and _profile_serves(problem):
        surface = Surface.around(problem, problem.parameters.values(gamma=estimate.values["gamma"]))
        grid = np.r_[estimate.values["gamma"], KNOTS]
        log_densities = np.r_[find_peaks(surface, 1, lambda _: None)[0].log_density, profile.log_densities]
        allowed = grid[log_densities > log_densities.max() - DROP]
        if np.ptp(allowed) >= WIDE and not any(problem.variation):
            return (
                f"The data do not identify gamma: values from {allowed.min():.2f} to {allowed.max():.2f} fit the "
                f"choices within {DROP:g} nats of the best. {LEANS}"
            )
        follows = isinstance(problem.model.gamma_prior, Tilted)  # there, a rival is an objection
        if not follows and (rival := rival_gamma(problem, profile, estimate.posterior, log_densities[0])):
            return (
                f"The prior of the weights conflicts with the data. {rival} Widen the prior, or leave it out."
            )
    if high - low > WIDE:
        return f"The data do not identify gamma: its 90% interval runs from {low:.2g} to {high:.2g}. {LEANS}"
    return None


def _absorbed(problem: Problem, values: Values) -> bool:
    """Whether the other parameters can undo a small change of it. dU/dgamma is U for the reward P V."""
    evidence, gamma, problem = problem.owned, float(values["gamma"]), as_choices(problem, values)
    basis, soft = problem.basis, isinstance(problem.model.agent, SoftBellman)
    if basis.n_weights > MOST_WEIGHTS or basis.n_weights * problem.dynamics.n_pairs > MOST_VALUES:
        return basis.family == "state_action"
    planner, bias = problem.planner, float(values["present_bias"])
    reward = basis.reward(values["weights"]) * (values["eta"] if soft else 1.0)
    q = planner.optimal_q(reward, soft)
    plan, future = planner.plan_for(reward, q, soft), (q - reward)[None]
    rows = [responses(planner, plan, future, 1.0), responses(planner, plan, basis.columns, bias)]
    for kind in evidence:  # its pairs come last
        scale = values.get(ETA_RATIO, 1.0) * (values["eta"] if soft else 1.0)
        rows[0], gaps = bias * rows[0], kind.at(gamma, by_log_gamma=True).gaps
        rows[0][0, -2 * len(kind.counts) :: 2] = scale * gaps @ values["weights"]
    moves = np.vstack([*rows, *([future] if problem.model.present_bias == "infer" else [])])
    effects = effects_of(problem.dynamics, moves, 10 * ROUNDING * np.abs(moves).max(axis=1))
    return bool(blind(effects.at(visited_pairs(problem))).involved[0])
