"""What an estimate says of one agent: its tables, and what is identified."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.starts import start_shares
from irlx.data.study import Study
from irlx.fitting import uncertainty
from irlx.fitting.identification import identify
from irlx.fitting.influence import prior_influence
from irlx.fitting.prepare import Setup
from irlx.fitting.relative import Reference, relate
from irlx.fitting.uncertainty import Averages
from irlx.fitting.unseen import unseen_columns
from irlx.mcmc.context import Progress
from irlx.methods import Estimate


@dataclass
class Description:
    estimate: Estimate  # with any uncertainty of the transitions
    averages: Averages
    tables: dict[str, pd.DataFrame]
    said: dict[str, Any]  # its part of the summary


def describe(
    study: Study,
    setup: Setup,
    given: Estimate,
    estimate: Estimate,
    endless: Callable[[int, int], bool] | None,
    reference: Reference | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Description:
    """`given` takes any estimate of the transitions for the truth, and `estimate` does not."""
    problem, unknowns = setup.problem, setup.unknowns
    found = identify(problem, unknowns, given)
    influence = prior_influence(setup, given, identified := found.weights, endless)
    if identified is not None:
        identified = identified & ~np.isin(unknowns.names or [], list(influence.unbounded))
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
    said = {
        "relative_to": relative and relative.what,
        **_regret(averages),
        "not_identified": found.statements,
        "shaping": found.shaping,
        "unbounded": influence.unbounded,
        "prior_conflict": influence.conflict,
        "warnings": [*influence.warnings, *(relative.warnings if relative else ())],
        "notes": list(found.notes),
    }
    return Description(estimate, averages, tables | {"rewards": unknowns.rows.join(rewards)}, said)


def _regret(averages: Averages) -> dict[str, Any]:
    if averages.regret is None:
        return {"regret_bound": None, "uniform_regret": None}
    bound = np.quantile(averages.regret[:, 0], 0.95, method="weibull")  # which holds even with few draws
    return {"regret_bound": bound, "uniform_regret": averages.regret[:, 1].mean()}
