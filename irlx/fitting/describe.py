"""What an estimate says of one agent: its tables, and what is identified."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.starts import start_shares
from irlx.arrays import Bools, Floats
from irlx.data.study import Study
from irlx.fitting import uncertainty
from irlx.fitting.discount import gamma_doubt, representative
from irlx.fitting.identification import identify
from irlx.fitting.influence import Influence
from irlx.fitting.prepare import Setup
from irlx.fitting.relative import Reference, relate
from irlx.fitting.uncertainty import Averages
from irlx.fitting.unseen import unseen_columns, with_transition_uncertainty
from irlx.mcmc.context import Progress
from irlx.methods import Estimate


@dataclass
class Description:
    estimate: Estimate  # with any doubt about the transitions
    averages: Averages
    tables: dict[str, pd.DataFrame]
    said: dict[str, Any]  # its part of the summary
    checks: list[dict[str, Any]] = field(default_factory=list)
    holdout: Floats | None = None  # the score of one decision of each row
    joint: bool = False  # whether those are a subject's or an episode's, spread evenly


def describe(
    study: Study,
    setup: Setup,
    estimate: Estimate,
    influence_of: Callable[[Setup, Estimate, Bools | None], Influence],
    reference: Reference | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Description:
    problem, unknowns = setup.problem, setup.unknowns
    found = identify(problem, unknowns, estimate)
    influence = influence_of(setup, estimate, identified := found.weights)
    estimate = with_transition_uncertainty(problem, estimate, rng, progress, setup.log_units)
    if identified is not None:
        identified = identified & ~np.isin(unknowns.names or [], list(influence.unbounded))
    if problem.model.gamma and estimate.shifts and estimate.posterior:  # the draws have moved
        posterior, notes = representative(estimate.posterior)
        notes = list(dict.fromkeys([*estimate.notes, *notes]))
        estimate = replace(
            estimate, weights=posterior.mean["weights"], posterior=posterior, notes=tuple(notes)
        )
    unsure = gamma_doubt(problem, estimate, setup.profile)
    averages = uncertainty.average(problem, estimate, start_shares(study), rng, progress)
    rewards, weights, tables = uncertainty.weight_summary(estimate, unknowns, identified), None, {}
    if unknowns.features is not None:
        tables["weights"] = weights = rewards.assign(identified=np.nan if identified is None else identified)
        weights.insert(0, "feature", unknowns.names)
        rewards = uncertainty.feature_reward_summary(
            estimate, unknowns.features, weights["sd"].notna().to_numpy()
        )
    if relative := relate(reference, problem, unknowns, estimate, weights, rng):
        tables["relative" if reference else "centred"] = relative.table
    columns = {"probability": estimate.policy, "p_optimal": averages.p_optimal}
    columns |= {"visits": problem.counts.astype(np.int64), "predicted": np.exp(averages.log_policy)}
    if study.observed is not None:
        columns |= unseen_columns(problem.at(estimate.values or {}), study, estimate.policy)
    real = np.flatnonzero(problem.dynamics.real)
    tables["policy"] = study.mdp.pair_table(real).assign(**{name: x[real] for name, x in columns.items()})
    blocks = replace(problem, model=estimate.model or problem.model).parameters.blocks[1:]
    said = {
        "gamma_identified": not unsure if problem.model.gamma else None,
        "relative_to": relative and relative.what,
        "inferred": uncertainty.scalar_summary(estimate.posterior, blocks),
        **_regret(averages),
        "not_identified": [*found.statements, *(["Gamma: see the warning above."] if unsure else [])],
        "shaping": found.shaping,
        "unbounded": influence.unbounded,
        "prior_conflict": influence.conflict,
        "warnings": [*influence.warnings, *filter(None, [unsure]), *(relative.warnings if relative else ())],
        "notes": list(found.notes),
    }
    return Description(estimate, averages, tables | {"rewards": unknowns.rows.join(rewards)}, said)


def _regret(averages: Averages) -> dict[str, Any]:
    if averages.regret is None:
        return {"regret_bound": None, "uniform_regret": None}
    bound = np.quantile(averages.regret[:, 0], 0.95, method="weibull")  # which holds even with few draws
    return {"regret_bound": bound, "uniform_regret": averages.regret[:, 1].mean()}
