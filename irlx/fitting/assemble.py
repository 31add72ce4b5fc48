"""From a method's estimate to the tables and statements of a Fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from irlx.arrays import Floats
from irlx.files.mdp import MDP
from irlx.fitting import uncertainty
from irlx.fitting.identification import identify
from irlx.fitting.influence import prior_influence
from irlx.fitting.prepare import Setup
from irlx.fitting.result import FORMAT_VERSION, Fit
from irlx.fitting.uncertainty import DRAWS_FOR_QUANTILES, Prediction, score
from irlx.mdp.dynamics import EXIT
from irlx.methods import Estimate, Method
from irlx.model.config import dump, dump_model
from irlx.model.default_prior import STANDARD
from irlx.model.parameters import Block
from irlx.model.problem import Problem
from irlx.version import VERSION

UNMOVED = 0.9  # a posterior sd above this share of the prior's has learnt next to nothing


def assemble(
    mdp: MDP,
    setup: Setup,
    method: Method,
    estimate: Estimate,
    holdout: Floats | None,
    seed: int,
    notes: list[str],
    progress: Callable[[int, int, str], None],
) -> Fit:
    dynamics, model, posterior = mdp.dynamics, estimate.model, estimate.posterior
    problem, unknowns = setup.problem, setup.unknowns
    identified, statements = identify(problem, unknowns, estimate)
    influence = prior_influence(setup, estimate, identified)
    if identified is not None:
        identified = identified & ~np.isin(unknowns.names or [], list(influence.unbounded))
    prior_scale = None
    if setup.survey and unknowns.names and unknowns.scale is not None:
        prior_scale = dict(zip(unknowns.names, 1 / unknowns.scale, strict=True))
    prediction = uncertainty.predict(problem, estimate, np.random.default_rng(seed), progress)
    rewards, weights = uncertainty.weight_summary(estimate, unknowns, identified), None
    if unknowns.features is not None:
        weights = rewards.assign(identified=np.nan if identified is None else identified)
        weights.insert(0, "feature", unknowns.names)
        rewards = uncertainty.feature_reward_summary(
            estimate, unknowns.features, weights["sd"].notna().to_numpy()
        )
    real = np.flatnonzero(dynamics.action != EXIT)
    policy = mdp.pair_table(real).assign(
        probability=estimate.policy[real],
        p_optimal=prediction.p_optimal[real],
        visits=problem.counts[real].astype(np.int64),
        predicted=np.exp(prediction.log_policy[real]),
    )
    blocks = replace(problem, model=model or problem.model).parameters.blocks[1:]
    inferred = uncertainty.scalar_summary(posterior, blocks)
    summary = {
        "format_version": FORMAT_VERSION,
        "irlx_version": VERSION,
        "method": method.name,
        "gamma": problem.planner.gamma,
        "reward": problem.basis.family,
        "seed": seed,
        "eta": None,
        **{b.name: estimate.values and estimate.values[b.name].tolist() for b in blocks},
        "inferred": inferred,
        "log_likelihood": prediction.log_likelihood,
        **_holdout(problem, estimate, prediction, holdout),
        "rhat_max": posterior.diagnostics.rhat_max if posterior else None,
        "ess_min": posterior.diagnostics.ess_min if posterior else None,
        "divergences": posterior.diagnostics.divergences if posterior else None,
        "objections": list(posterior.diagnostics.objections) if posterior else [],
        "converged": estimate.converged,
        "steps": posterior.steps if posterior else None,
        "accept_rate": posterior.accept_rate if posterior else None,
        "decisions": int(problem.counts.sum()),
        "states": dynamics.n_states,
        "actions": len(mdp.actions),
        "unmoved_by_data": _unmoved(estimate),
        "settings": {"method": dump(method), **_used(problem, estimate)},
        "prior_scale": prior_scale,
        "feature_scale": None if unknowns.scale is None else unknowns.scale.tolist(),
        "assumptions": _assumptions(problem, estimate, blocks, prior_scale is not None),
        "not_identified": statements,
        "unbounded": influence.unbounded,
        "prior_conflict": influence.conflict,
        "warnings": influence.warnings,
        "notes": [*estimate.notes, *notes, *_precision(estimate, prediction)],
    }
    draws: dict[str, Any] = {}
    if posterior:
        kept, scale = posterior.draws, 1 if unknowns.scale is None else unknowns.scale
        draws = {"rewards" if weights is None else "weights": kept["weights"] / scale}
        draws |= {name: kept[name] for name in ("log_likelihood", *(b.name for b in blocks if b.free))}
    return Fit(unknowns.rows.join(rewards), weights, policy, _plain(summary), draws, mdp)


def _plain(value: Any) -> Any:
    """Python's own types, with None for the numbers that JSON lacks."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _holdout(
    problem: Problem, estimate: Estimate, prediction: Prediction, counts: Floats | None
) -> dict[str, Any]:
    if counts is None:
        return {"holdout_log_likelihood": None, "holdout": None}
    policy_from = problem.dynamics.normalise
    return {
        "holdout_log_likelihood": score(prediction.log_policy, counts),
        "holdout": {
            "decisions": int(counts.sum()),
            "uniform_log_likelihood": score(np.log(policy_from(np.ones(len(counts)))), counts),
            "cloning_log_likelihood": score(np.log(policy_from(problem.counts + 1)), counts),
            "agreement": estimate.policy @ counts / counts.sum(),
        },
    }


def _unmoved(estimate: Estimate) -> int | None:
    if not (estimate.posterior and estimate.model):
        return None
    (mean, sd), found = estimate.model.prior.moments(), estimate.posterior
    return int(np.sum((found.sd["weights"] > UNMOVED * sd) & (np.abs(found.mean["weights"] - mean) < sd / 2)))


def _used(problem: Problem, estimate: Estimate) -> dict[str, Any]:
    """The model's settings that bear on the estimate."""
    if (model := estimate.model) is None:
        return {}
    settings = dump_model(model)
    if not _has_prior(problem, estimate):
        del settings["prior"]
    if model.noise.prior is not model.eta_prior:
        del settings["eta_prior"]
    return settings


def _has_prior(problem: Problem, estimate: Estimate) -> bool:
    return estimate.posterior is not None or problem.basis.family != "features"


def _assumptions(
    problem: Problem, estimate: Estimate, blocks: Sequence[Block], default_prior: bool
) -> dict[str, str]:
    model, family = estimate.model, problem.basis.family
    said = {"gamma": f"{problem.planner.gamma:.15g} (assumed, not estimated)"}
    if estimate.weights is not None:
        forms = {"state_action": "one for each state and action", "state": "one for each state"}
        said["reward"] = forms.get(family, "linear in the features")
    if model is None:
        return said | {"agent": "this method uses no model of choice noise or bias, and no prior"}
    prior = model.prior.describe()
    if not _has_prior(problem, estimate):
        prior = "none (maximum likelihood)"
    elif estimate.posterior is None:
        mean, sd = model.prior.moments()
        prior = f"normal(loc={mean:g}, scale={sd:g}), as a penalty"
    elif default_prior:
        prior = f"student_t(df={STANDARD.df:g}, loc=0) on each weight, with a scale set from the data"
    elif family == "features":
        prior += " on each weight"
    said |= {"agent": model.agent.describe(), "prior": prior}
    for block in blocks:
        if block.free:
            said[block.name] = f"inferred, with prior {block.prior.describe()}"
        elif not block.absent:
            said[block.name] = f"fixed at {block.prior.moments()[0]:g}"
    return said


def _precision(estimate: Estimate, prediction: Prediction) -> list[str]:
    """Say where few draws, or none, stand behind a figure."""
    said, posterior = [], estimate.posterior
    if posterior and (kept := posterior.draws["log_likelihood"].size) < DRAWS_FOR_QUANTILES:
        said.append(f"Only {kept} draws were kept, so q05 and q95 are approximate: the mean -/+ 1.645 sd.")
    if 0 < prediction.n_draws < DRAWS_FOR_QUANTILES:
        what = "Predictions" if posterior and posterior.p_optimal is not None else "p_optimal and predictions"
        said.append(f"{what} are rough: they rest on {prediction.n_draws} draws.")
    if prediction.n_draws and not posterior:
        said.append("Intervals and p_optimal come from the normal approximation at the maximum.")
    return said
