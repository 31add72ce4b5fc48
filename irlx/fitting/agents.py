"""Describe all the agents of a fit: each type, of which one agent is the only one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import labelled
from irlx.fitting.attribution import Attribution
from irlx.fitting.describe import STATEMENTS, Findings, Fitting, describe
from irlx.fitting.unseen import with_transition_uncertainty
from irlx.mcmc.posterior import Values
from irlx.methods import Estimate
from irlx.model.assumptions import LOGIT_AGENTS
from irlx.model.geometry.bounds import WeightBounds
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.variation import Variation, shared_draws
from irlx.report.types import merged


def _of_type(estimate: Estimate, variation: Variation, j: int) -> Estimate:
    """Subjects keep their own weights."""
    if not (variation.by_type and (posterior := estimate.posterior) and estimate.values):
        return estimate

    def own(values: Values) -> Values:
        kept = {name: x for name, x in values.items() if name == SUBJECT_WEIGHTS}
        return variation.of_type(shared_draws(values), j) | kept

    posterior = replace(posterior, draws=own(posterior.draws), mean=own(posterior.mean), sd=own(posterior.sd))
    estimate = replace(estimate, values=own(estimate.values), shifts=estimate.shifts and own(estimate.shifts))
    estimate = replace(estimate, policy=estimate.policy[j], weights=posterior.mean["weights"])
    return replace(estimate, posterior=posterior)


def describe_agents(work: Fitting) -> Findings:
    model, given, attribution, bounds = work.model, work.given, None, None
    problem, variation, posterior, point = model.problem, model.variation, given.posterior, given.values or {}
    if posterior and any(variation):
        attribution = Attribution.of(model, posterior.pooled, work.progress)
        point = variation.at_mean(posterior.pooled, posterior.mean)
    counts = attribution.counts if attribution else model.observations.counts()[None]
    estimate, pooled, each = with_transition_uncertainty(work, counts), model.pool(counts), []
    mixture = (len(counts) > 1 or problem.model.responses) and type(problem.model.agent) in LOGIT_AGENTS
    if mixture and posterior and given.values and work.setup.names:
        bounds = WeightBounds(problem, given.values, posterior.pooled, pooled)
    for j, visits in enumerate(np.diff(np.rint(np.cumsum(pooled, axis=0)), axis=0, prepend=0)):
        before, after = _of_type(given, variation, j), _of_type(estimate, variation, j)
        each.append(describe(work, visits, before, after, partial(bounds.endless, j) if bounds else None))
    return Findings(estimate, point, attribution, each)


def joined(found: Findings, variation: Variation) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables and the statements of all the agents, and then those of the whole."""
    each, names = [one.said for one in found.each], found.each[0].tables
    tables = {name: labelled(variation, [one.tables[name] for one in found.each]) for name in names}
    said = each[0] | found.said
    said |= {key: merged([one[key] for one in each]) + found.said[key] for key in STATEMENTS}
    for key in ("regret_bound", "uniform_regret", "shaping", "prior_conflict"):
        said[key] = max(one[key] for one in each)
    said["unbounded"] = {}
    for label, one in zip(variation.labels, each, strict=True):
        whose = "".join(f" of {key} {x}" for key, x in label.items())
        said["unbounded"] |= {name + whose: x for name, x in one["unbounded"].items()}
    return tables | found.tables, said
