"""What an estimate says of one agent, and the findings of a whole fit, to which its parts add."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.starts import start_shares
from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.fitting import uncertainty
from irlx.fitting.attribution import Attribution
from irlx.fitting.identification import identify
from irlx.fitting.influence import prior_influence
from irlx.fitting.prepare import Recipe, Setup
from irlx.fitting.relative import Reference, relate
from irlx.fitting.uncertainty import Averages
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.methods import Estimate
from irlx.model.generative import GenerativeModel
from irlx.model.written.problem import WrittenProblem

STATEMENTS = ("not_identified", "warnings", "notes")  # lists of sentences in a summary


class Fitting(NamedTuple):
    """All that a fit is described from."""

    study: Study
    recipe: Recipe
    setup: Setup  # with the model that the method assumed
    model: GenerativeModel
    given: Estimate  # it takes any estimate of the transitions for the truth
    reference: Reference | None
    rng: np.random.Generator
    progress: Progress


class Description(NamedTuple):
    """Of one agent: a type, or the mean of a population."""

    estimate: Estimate  # with any uncertainty of the transitions
    averages: Averages
    predicted: Floats  # (n,) the policy that it, or its subjects together, are predicted to follow
    tables: dict[str, pd.DataFrame]
    said: dict[str, Any]  # its part of the summary


@dataclass(frozen=True)
class Findings:
    """Its own `tables` and `said` are what holds for no one agent."""

    estimate: Estimate  # with any uncertainty of the transitions
    point: Values  # the estimate as one value of all the parameters; empty if there is no likelihood
    attribution: Attribution | None  # if agents vary
    each: list[Description]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    draws: Values = field(default_factory=dict)  # (draw, ...) of the rows of some of those
    said: dict[str, Any] = field(default_factory=lambda: {key: [] for key in (*STATEMENTS, "checks")})


def describe(
    work: Fitting,
    counts: Floats,
    given: Estimate,
    estimate: Estimate,
    endless: Callable[[int, int], bool] | None,
) -> Description:
    """Of the agent who made those `counts`. `endless` is as for `prior_influence`."""
    problem, study = work.setup.problem.with_counts(counts), work.study
    averages = uncertainty.average(problem, estimate, start_shares(study), work.rng, work.progress)
    if isinstance(
        problem := problem.task, WrittenProblem
    ):  # its parameters are for `parts.written` to describe
        tables = {
            "rewards": work.setup.rows.join(
                uncertainty.written_rewards(problem, study, estimate, averages.draws)
            )
        }
        said: dict[str, Any] = {
            "relative_to": None,
            "shaping": False,
            "unbounded": {},
            "prior_conflict": False,
        }
        said |= {key: [] for key in STATEMENTS}
    else:
        tables, said = _of_weights(
            replace(work.setup, problem=problem), work.reference, given, estimate, endless
        )
    predicted = np.exp(averages.log_policy)
    real = np.flatnonzero(problem.dynamics.real)
    regret = averages.regret
    columns = {"probability": estimate.policy, "p_optimal": averages.p_optimal}
    columns |= {"visits": problem.counts.astype(np.int64), "predicted": predicted}
    tables["policy"] = study.mdp.pair_table(real).assign(**{name: x[real] for name, x in columns.items()})
    # This quantile holds even with few draws.
    said["regret_bound"] = None if regret is None else np.quantile(regret[:, 0], 0.95, method="weibull")
    said["uniform_regret"] = None if regret is None else regret[:, 1].mean()
    return Description(estimate, averages, predicted, tables, said)


def _of_weights(
    setup: Setup,
    reference: Reference | None,
    given: Estimate,
    estimate: Estimate,
    endless: Callable[[int, int], bool] | None,
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    found = identify(setup.problem, setup.names, given)
    influence = prior_influence(setup, given, identified := found.weights, endless)
    if identified is not None:
        identified = identified & ~np.isin(setup.names or [], list(influence.unbounded))
    rewards, weights, tables = uncertainty.weight_summary(estimate, setup.scale, identified), None, {}
    if setup.features is not None:
        tables["weights"] = weights = rewards.assign(identified=np.nan if identified is None else identified)
        weights.insert(0, "feature", setup.names)
        known = weights["sd"].notna().to_numpy()
        rewards = uncertainty.feature_reward_summary(estimate, setup.features, setup.scale, known)
    if relative := relate(reference, setup, estimate, weights):
        tables["relative" if reference else "centred"] = relative.table
    said = {
        "relative_to": relative and relative.what,
        "not_identified": found.statements,
        "shaping": found.shaping,
        "unbounded": influence.unbounded,
        "prior_conflict": influence.conflict,
        "warnings": [*influence.warnings, *(relative.warnings if relative else ())],
        "notes": list(found.notes),
    }
    return tables | {"rewards": setup.rows.join(rewards)}, said
