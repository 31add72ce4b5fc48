"""Describe all the agents of a fit: each type, of which one agent is the only one, and any population inside it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.data.study import Study
from irlx.fitting.attribution import Attribution
from irlx.fitting.describe import Description, describe
from irlx.fitting.discount import representative
from irlx.fitting.population_tables import add_population
from irlx.fitting.prepare import Setup
from irlx.fitting.relative import Reference
from irlx.fitting.type_tables import add_types
from irlx.fitting.unseen import with_transition_uncertainty
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.bounds import WeightBounds
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.variation import Variation, shared_draws
from irlx.report.answer import merged

SHARED_TABLES = ("population", "subjects")


def _of_type(estimate: Estimate, variation: Variation, j: int) -> Estimate:
    """Subjects keep their own weights."""
    if not (variation.types and (posterior := estimate.posterior) and estimate.values):
        return estimate

    def own(values: Values) -> Values:
        return variation.of_type(shared_draws(values), j) | {
            name: x for name, x in values.items() if name == SUBJECT_WEIGHTS
        }

    posterior = replace(posterior, draws=own(posterior.draws), mean=own(posterior.mean), sd=own(posterior.sd))
    weights = own({"weights": np.asarray(estimate.weights)})["weights"]
    shifts = estimate.shifts and own(estimate.shifts)
    return replace(
        estimate,
        policy=estimate.policy[j],
        weights=weights,
        values=own(estimate.values),
        posterior=posterior,
        shifts=shifts,
    )


def _widened(
    model: GenerativeModel,
    counts: Floats,
    setup: Setup,
    given: Estimate,
    rng: np.random.Generator,
    progress: Progress,
) -> Estimate:
    estimate = with_transition_uncertainty(model, counts, given, rng, progress, setup.log_units)
    if not (model.problem.model.gamma and estimate.shifts and estimate.posterior):
        return estimate
    posterior, notes = representative(estimate.posterior)  # the draws have moved
    notes = list(dict.fromkeys([*estimate.notes, *notes]))
    return replace(estimate, weights=posterior.mean["weights"], posterior=posterior, notes=tuple(notes))


def describe_agents(
    model: GenerativeModel,
    study: Study,
    setup: Setup,
    given: Estimate,
    reference: Reference | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Description, Floats]:
    """And the policies (2, K, n) that each type is predicted to follow: its subjects together, and its mean."""
    problem, variation, posterior, each, policies = model.problem, model.variation, given.posterior, [], []
    attribution = Attribution.of(model, posterior.pooled, progress) if posterior and any(variation) else None
    counts = attribution.counts if attribution else model.observations.counts()[None]
    estimate, pooled, bounds = _widened(model, counts, setup, given, rng, progress), model.pool(counts), None
    mixed = variation.types or problem.model.responses
    if (
        mixed
        and posterior
        and given.values
        and setup.unknowns.names
        and type(problem.model.agent) in LOGIT_AGENTS
    ):
        bounds = WeightBounds(problem, given.values, posterior.pooled, pooled)
    for j, visits in enumerate(np.diff(np.rint(np.cumsum(pooled, axis=0)), axis=0, prepend=0)):
        own = setup._replace(problem=setup.problem.with_counts(visits))
        endless = partial(bounds.endless, j) if bounds else None
        before, after = _of_type(given, variation, j), _of_type(estimate, variation, j)
        each.append(found := describe(study, own, before, after, endless, reference, rng, progress))
        policy = typical = np.exp(found.averages.log_policy)
        if attribution and variation.population:
            predicted = model.pool(attribution.predicted)[j]
            visited = problem.dynamics.sum_by_state(predicted)[problem.dynamics.state] > 0
            policy = np.where(visited, problem.dynamics.normalise(predicted), typical)
            found.tables["policy"]["predicted"] = policy[problem.dynamics.real]
            add_population(
                found, study, setup._replace(problem=replace(setup.problem, types=None)), reference
            )
        policies.append((policy, typical))
    whole = each[0]
    if attribution and variation.types:
        whole = Description(estimate, whole.averages, _joined(each), _merged([one.said for one in each]))
        whole.said["types"] |= {
            "count": variation.types.count,
            "per": variation.types.per,
            **(given.optima or {}),
        }
        add_types(
            whole, study, variation.types, problem.observations(apart=True), model.hidden.sizes, attribution
        )
    return whole, np.swapaxes(policies, 0, 1)


def _joined(each: list[Description]) -> dict[str, pd.DataFrame]:
    def by_type(name: str) -> pd.DataFrame:
        table = pd.concat({j: one.tables[name] for j, one in enumerate(each, 1)}, names=["type"])
        return table.reset_index("type").reset_index(drop=True)

    return {name: table if name in SHARED_TABLES else by_type(name) for name, table in each[0].tables.items()}


def _merged(each: list[dict[str, Any]]) -> dict[str, Any]:
    said = each[0] | {
        key: merged([one[key] for one in each]) for key in ("not_identified", "warnings", "notes")
    }
    said |= {
        key: max(one[key] for one in each)
        for key in ("regret_bound", "uniform_regret", "shaping", "prior_conflict")
    }
    said["unbounded"] = {
        f"{name} of type {j}": x for j, one in enumerate(each, 1) for name, x in one["unbounded"].items()
    }
    return said | {
        "types": {key: [one[key] for one in each] for key in ("regret_bound", "uniform_regret", "unbounded")}
    }
