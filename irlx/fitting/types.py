"""Describe the hidden types that a fit found."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from irlx.analysis.belief import spread_out
from irlx.analysis.checks import check_types
from irlx.analysis.subjects import numbers_among
from irlx.analysis.types import each_draw
from irlx.arrays import Bools, Floats
from irlx.data.decisions import Decisions
from irlx.data.study import Study
from irlx.fitting.describe import Description, describe
from irlx.fitting.influence import Influence, _unbounded, prior_influence
from irlx.fitting.prepare import Setup
from irlx.fitting.relative import Reference
from irlx.fitting.uncertainty import from_draws
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values, one_draw
from irlx.methods import Estimate
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Problem
from irlx.model.transition_uncertainty import narrowed
from irlx.model.types import OWN, SHARES, SWITCHING, Types, of_type
from irlx.model.types.hidden import Groups, Steps, hidden_of
from irlx.model.types.profile import Profile
from irlx.report.answer import merged

WORK, FEWEST_DRAWS, MOST_DRAWS = 2e8, 100, 1000  # decisions and transitions, over the draws of a summary
EMPTY = 0.01  # of the decisions
CONFUSED = 0.6  # the cosine between two types' chances


def _draws(
    problem: Problem, types: Types, draws: Values, progress: Progress, status: str
) -> Iterator[tuple[Values, Floats]]:
    assert problem.decisions
    size = WORK // (len(problem.decisions.pair) + 10 * types.count * problem.planner.cost)
    draws = spread_out(draws, int(np.clip(size, FEWEST_DRAWS, MOST_DRAWS)))
    for i, one in enumerate(each_draw(problem, types, draws)):
        progress(i, len(draws["weights"]), status)
        yield one


def _conflict(setup: Setup, estimate: Estimate, identified: Bools | None, counts: Floats) -> list[str]:
    """As for one agent with the type's expected `counts`. What a fit to those gains, one to the data gains too."""
    assert estimate.posterior
    if setup.survey:  # the prior is the default
        return []
    problem, draws = replace(setup.problem.fresh(), counts=counts), spread_out(estimate.posterior.pooled, 200)
    draws[LOG_LIKELIHOOD] = problem.log_likelihood(**draws)
    own = replace(estimate, posterior=replace(estimate.posterior, draws=one_draw(draws)))
    found = prior_influence(setup._replace(problem=problem), own, identified)
    return found.warnings[:1] if found.conflict else []


def _influence(
    profile: Profile | None,
    j: int,
    counts: Floats,
    setup: Setup,
    estimate: Estimate,
    identified: Bools | None,
) -> Influence:
    """Of the prior on type j."""
    if not setup.problem.counts.any():
        return Influence({}, [])
    conflict, unbounded = _conflict(setup, estimate, identified, counts), {}
    if profile and setup.unknowns.names and identified is not None:
        for i in np.flatnonzero(identified).tolist():
            if ways := profile.endless(j, i, -1) + 2 * profile.endless(j, i, 1):
                unbounded[setup.unknowns.names[i]] = ("below", "above", "both")[ways - 1]
    return Influence(unbounded, conflict + _unbounded(unbounded, estimate), bool(conflict))


def _one_type(estimate: Estimate, j: int) -> Estimate:
    assert estimate.posterior and estimate.values
    posterior, values = estimate.posterior, of_type(estimate.values, j)
    parts: Any = {name: of_type(getattr(posterior, name), j) for name in ("draws", "mean", "sd")}
    return replace(
        estimate,
        policy=estimate.policy[j],
        weights=values["weights"],
        values=values,
        posterior=replace(posterior, **parts),
    )


def _all_types(estimate: Estimate, each: list[Estimate]) -> Estimate:
    """With what the doubt about transitions has done to each."""
    if not each[0].shifts:
        return estimate

    def joined(whole: Values, parts: list[Any]) -> Values:
        own = {
            name: np.stack([part[name] for part in parts], axis)
            for name, axis in OWN.items()
            if name in parts[0]
        }
        return whole | {name: x for name, x in parts[0].items() if name == TRANSITIONS} | own

    assert estimate.posterior and estimate.values
    parts: Any = {
        name: joined(getattr(estimate.posterior, name), [getattr(one.posterior, name) for one in each])
        for name in ("draws", "mean", "sd")
    }
    values, shifts = (
        joined(estimate.values, [one.values for one in each]),
        joined({}, [one.shifts for one in each]),
    )
    objections = (said for one in each if one.posterior for said in one.posterior.diagnostics.objections)
    diagnostics = estimate.posterior.diagnostics._replace(objections=tuple(dict.fromkeys(objections)))
    return replace(
        estimate,
        weights=values["weights"],
        values=values,
        posterior=replace(estimate.posterior, **parts, diagnostics=diagnostics),
        shifts=shifts,
        converged=diagnostics.converged,
        notes=tuple(dict.fromkeys(note for one in each for note in one.notes)),
    )


def describe_types(
    study: Study,
    setup: Setup,
    estimate: Estimate,
    reference: Reference | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Description:
    problem, types, posterior = setup.problem, setup.problem.types, estimate.posterior
    assert types and posterior
    hidden, chances, counts, sizes = hidden_of(types, study.decisions), np.zeros(1), np.zeros(1), []
    for values, policies in _draws(problem, types, posterior.pooled, progress, "labelling"):
        tally = hidden.expect(policies, values, chances=True)
        assert tally.chances is not None
        chances, counts = chances + tally.chances, counts + tally.counts
        sizes.append(tally.counts.sum(axis=1) / problem.counts.sum())
    chances, counts = chances / len(sizes), counts / len(sizes)
    visits, seed = np.diff(np.rint(np.cumsum(counts, axis=0)), axis=0, prepend=0), rng.integers(2**63)
    profile = Profile(problem, posterior.pooled, counts) if setup.unknowns.names else None
    each = [  # with one seed, so that a draw has the same transitions for every type
        describe(
            study,
            setup._replace(problem=replace(problem, counts=own, types=None)),
            _one_type(estimate, j),
            partial(_influence, profile, j, counts[j]),
            reference,
            np.random.default_rng(seed),
            progress,
        )
        for j, own in enumerate(visits)
    ]
    tables = {
        name: pd.concat({j + 1: one.tables[name] for j, one in enumerate(each)}, names=["type"])
        .reset_index("type")
        .reset_index(drop=True)
        for name in each[0].tables
    }
    tables |= {
        "types": _unit_table(study, types, chances),
        "shares": _shares(posterior.pooled, np.array(sizes)),
    }
    said = _merged([one.said for one in each])
    said["warnings"] += _doubts(chances, hidden.sizes)
    said["types"] = {"count": types.count, "per": types.per, **(estimate.optima or {})}
    said["types"] |= {
        key: [one.said[key] for one in each] for key in ("regret_bound", "uniform_regret", "unbounded")
    }
    whole = _all_types(estimate, [one.estimate for one in each])
    assert whole.posterior
    progress(0, 1, "checking")
    predicted = np.exp([one.averages.log_policy for one in each])
    checks, mixed = check_types(
        problem, types, study.mdp, study.decisions, whole.posterior.pooled, predicted, rng, study.features
    )
    ((values, policies),) = each_draw(problem, types, one_draw(posterior.mean))
    averages = each[0].averages._replace(
        log_policy=np.log(mixed + 1e-300), log_likelihood=float(hidden.log_densities(policies, values).sum())
    )
    found = Description(whole, averages, tables, said, checks)
    if study.holdout:
        if types.per == "subject":
            new = np.sum(numbers_among(study.holdout.subjects, study.decisions.subjects) < 0)
            known = len(study.holdout.subjects) - new
            said["notes"].append(f"The holdout has {known:,} known subjects and {new:,} new ones.")
        draws = narrowed(problem, whole.posterior.pooled, whole.shifts or {})
        found.holdout, found.joint = (
            _held_out(problem, types, study.holdout, draws, progress),
            types.per != "step",
        )
    return found


def _merged(each: list[dict[str, Any]]) -> dict[str, Any]:
    said = dict(each[0])
    said |= {key: merged([one[key] for one in each]) for key in ("not_identified", "warnings", "notes")}
    said["inferred"] = {
        f"{name} of type {j}": x for j, one in enumerate(each, 1) for name, x in one["inferred"].items()
    }
    said["unbounded"] = {
        f"{name} of type {j}": x for j, one in enumerate(each, 1) for name, x in one["unbounded"].items()
    }
    return said | {
        key: max(one[key] for one in each)
        for key in ("regret_bound", "uniform_regret", "shaping", "prior_conflict")
    }


def _doubts(chances: Floats, sizes: Floats) -> list[str]:
    share, overlap = sizes @ chances / sizes.sum(), chances.T * sizes @ chances
    used, length = np.flatnonzero(share >= EMPTY), np.sqrt(overlap.diagonal())
    said = [
        f"Type {j + 1} is all but empty: it makes {share[j]:.1%} of the decisions, so its reward is mostly the "
        "prior's. Try fewer types."
        for j in np.flatnonzero(share < EMPTY)
    ]
    return said + [
        f"Types {a + 1} and {b + 1} cannot be told apart: what may be one may as well be the other. Any difference "
        "between them may come only from how the draws were sorted. Try fewer types."
        for a, b in combinations(used, 2)
        if overlap[a, b] > CONFUSED * length[a] * length[b]
    ]


def _shares(draws: Values, sizes: Floats) -> pd.DataFrame:
    """type, term and COLUMNS. `sizes` (draw, K) are the shares of the decisions."""
    terms, k = {"share": draws[SHARES]}, sizes.shape[1]
    if (switching := draws.get(SWITCHING)) is not None:
        terms = {
            "share": sizes,
            "duration": 1 / (1 - switching.diagonal(axis1=1, axis2=2)),
            "first": draws[SHARES],
        }
        terms |= {f"to {j + 1}": switching[..., j] for j in range(k)}
    parts = {
        term: from_draws(x.mean(axis=0), x.std(axis=0), x).clip(0).assign(type=np.arange(k) + 1)
        for term, x in terms.items()
    }
    table = (
        pd.concat(parts, names=["term"])
        .reset_index("term")
        .sort_values("type", kind="stable", ignore_index=True)
    )
    return table[["type", *table.columns.drop("type")]]


def _unit_table(study: Study, types: Types, chances: Floats) -> pd.DataFrame:
    seen, (m, k) = study.decisions, chances.shape
    rows: Any = slice(None) if types.per == "step" else seen.firsts
    columns: dict[str, Any] = {"subject": np.array(seen.subjects, object)}
    if types.per != "subject":
        columns = {"subject": columns["subject"][seen.subject[rows]]} if seen.subjects else {}
        columns["episode"] = (
            np.array(seen.episodes, object) if seen.episodes else np.arange(len(seen.firsts)).astype(str)
        )[seen.episode[rows]]
    if types.per == "episode" and len(seen.pair) == m:  # each is one decision, as in a table of choices
        columns["state"] = study.mdp.pair_table(seen.pair[rows])["state"]
    if types.per == "step":
        columns |= {
            "step": seen.step.astype(np.int64),
            **study.mdp.pair_table(seen.pair)[["state", "action"]],
        }
    table = pd.DataFrame(columns).iloc[np.repeat(np.arange(m), k)].reset_index(drop=True)
    return table.assign(type=np.tile(np.arange(k) + 1, m), probability=chances.ravel())


def _held_out(problem: Problem, types: Types, held: Decisions, draws: Values, progress: Progress) -> Floats:
    """A step is predicted from those before it. A subject or an episode is scored jointly, and spread evenly."""
    assert problem.decisions
    each = _draws(problem, types, draws, progress, "scoring")
    if types.per == "step":
        steps, total, count = Steps(types, held), np.zeros(len(held.pair)), 0
        for values, policies in each:
            total, count = total + steps.predictions(policies, values), count + 1
        return np.log(total / count)
    theirs, ours, log_densities = Groups(types, held), Groups(types, problem.decisions), []
    known = np.full(len(theirs.sizes), -1)
    if types.per == "subject":
        known = numbers_among(held.subjects, problem.decisions.subjects)
    for values, policies in each:
        before = np.vstack([ours.expect(policies, values).chances, values[SHARES]])[known]  # type: ignore[list-item]
        log_densities.append(logsumexp(theirs.scores(policies), axis=1, b=before))
    scores = (logsumexp(log_densities, axis=0) - np.log(len(log_densities))) / theirs.sizes
    return scores[held.subject if types.per == "subject" else held.episode]
