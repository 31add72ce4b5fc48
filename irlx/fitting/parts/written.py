"""A written model: its parameters for the population, each group and each subject, and what is open in them."""

from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import COLUMNS, draws_around, from_draws, labelled, spread_out
from irlx.arrays import Bools, Floats
from irlx.fitting.describe import Findings, Fitting
from irlx.fitting.discount import LEANS, WIDE
from irlx.fitting.written.doubts import only_noisier, prior_influence
from irlx.fitting.written.identification import Ridges, unidentified
from irlx.fitting.written.tables import Group, Quantities, coefficients, conditions, groups_of
from irlx.mcmc.posterior import Values
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.written.problem import WrittenProblem
from irlx.text import listed, short

FILES: tuple[str, ...] = ("figures/groups.png", "figures/curve.png")
AROUND, POINTS, SUBJECTS_AT_ONCE = (
    20_000,
    3,
    100,
)  # draws round a maximum, and those at which ridges are sought


def _draws(work: Fitting, found: Findings) -> Values:
    estimate = found.estimate
    if estimate.posterior:
        return estimate.posterior.pooled
    assert estimate.weights is not None and estimate.covariance is not None
    covariance, rng = np.nan_to_num(estimate.covariance), np.random.default_rng(work.recipe.seed)
    size = AROUND // (20 if work.model.problem.planner.loops.any() else 1)  # which need a plan each
    return draws_around(
        work.model.problem, estimate.weights, covariance, estimate.df, estimate.shifts, size, rng
    )


class _Tables:
    """`known` says which of the quantities are identified."""

    def __init__(self, quantities: Quantities, known: Bools, best: Floats | None) -> None:
        self.quantities, self.known, self.best = quantities, known, best

    def of(self, weights: Floats, group: Group | None = None, kept: Bools | None = None) -> pd.DataFrame:
        """For `weights` (draw, ..., k). Round a maximum, what is not identified has no interval."""
        design = group.design if group else None
        best = None if self.best is None else self.quantities(self.best, design)
        table = self.quantities.summary(self.quantities(weights, design), best)
        table["identified"] = np.resize(self.known, len(table))
        table.loc[~table["identified"] & (best is not None), COLUMNS[1:]] = np.nan
        return table if kept is None else table[np.resize(kept, len(table))].reset_index(drop=True)

    def of_groups(self, draws: Values, groups: list[Group]) -> pd.DataFrame:
        parts = []
        for group in groups:
            weights = draws["weights"] + (group.covariates @ draws["effects"] if "effects" in draws else 0)
            parts.append(
                self.of(weights, group, self.quantities.moved_by(group.terms)).assign(group=group.name)
            )
        return _first(pd.concat(parts, ignore_index=True), "group")

    def of_subjects(self, weights: Floats, names: tuple[str, ...], groups: list[Group]) -> pd.DataFrame:
        """What depends on a condition has a row for each level, named in `group`."""
        terms, quantities = self.quantities.written.terms, self.quantities
        own = quantities.moved_by(
            np.array([term.by_subject or term.by_type or bool(term.covariates) for term in terms])
        )
        kinds = [(group, own & quantities.moved_by(group.terms)) for group in groups]
        parts, rest = [], own & ~np.any([0 * own, *(kept for _, kept in kinds)], axis=0)
        for begin in range(0, len(names), SUBJECTS_AT_ONCE):
            who = np.arange(len(names))[begin : begin + SUBJECTS_AT_ONCE]
            for group, kept in [(None, rest), *kinds]:
                label = {"group": group.name if group else ""} if groups else {}
                parts.append(
                    self.of(weights[:, who], group, kept).assign(subject=who.repeat(kept.sum()), **label)
                )
        table = pd.concat(parts).sort_values("subject", kind="stable", ignore_index=True)
        table["subject"] = np.array(names, object)[table["subject"].to_numpy(int)]
        return _first(table, "subject", "parameter", *(["group"] if groups else []))


def _first(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table[[*columns, *table.columns.drop(list(columns))]]


def add(work: Fitting, found: Findings) -> None:
    problem, study, said = work.model.problem, work.study, found.said
    said["written"] = isinstance(problem, WrittenProblem)
    if not isinstance(problem, WrittenProblem):
        return
    written, variation, draws = problem.basis.written, problem.variation, _draws(work, found)
    sampled, each = found.estimate.posterior is not None, variation.each(draws)
    quantities, best = (
        Quantities(written, work.reference and work.reference.name),
        None if sampled else found.estimate.weights,
    )
    given = work.given.posterior.pooled if work.given.posterior else draws
    ridges = Ridges.at(problem, variation.of_type(spread_out(given, POINTS), 0)["weights"])
    rows, free = list(coefficients(written, variation, study, draws)), problem.scales == 1
    kinds = {-1: free, -2: np.array([term.by_subject for term in written.terms])}
    kinds |= {
        c: np.array([c in term.covariates for term in written.terms])
        for c in range(variation.design.shape[1])
    }
    each = [one | {"weights": one["weights"] * free} for one in each]  # a pinned mean is exactly 0
    lost = {kind: ridges.moved(terms) for kind, terms in kinds.items() if terms.any()}
    if not sampled and found.estimate.covariance is not None:
        lost[-1] |= np.isnan(found.estimate.covariance.diagonal())
    known = np.array([not lost[row.covariate][row.weight] for row in rows])
    blank = lost.get(-1, 0 * free) * (not sampled)
    tables = _Tables(quantities, ~ridges.moved(free, quantities) & ~quantities.moved_by(blank), best)
    found.tables["parameters"] = table = labelled(variation, [tables.of(one["weights"]) for one in each])
    found.draws["parameters"] = np.hstack([quantities(one["weights"]) for one in each])
    names = [one.name for one in written.parameters if one.role == "weight"]
    if len(linear := table[table["parameter"].isin(names)]):
        found.tables["weights"] = linear.rename(columns={"parameter": "feature"}).reset_index(drop=True)
    shown = [i for i, row in enumerate(rows) if not row.parameter.startswith("reward of ")]
    if any(rows[i].term != "mean" for i in shown):
        found.draws["population"] = x = np.column_stack([rows[i].draws for i in shown])
        labels = pd.DataFrame([rows[i][:2] for i in shown], columns=["parameter", "term"])
        found.tables["population"] = labels.join(from_draws(x)).assign(identified=known[shown])
        if best is not None:
            at_best = list(coefficients(written, variation, study, {"weights": best[None]}))
            found.tables["population"]["mean"] = [at_best[i].draws[0] for i in shown]
            found.tables["population"].loc[~known[shown], COLUMNS[1:]] = np.nan
    if groups := groups_of(written, study, problem.basis.designs):
        found.tables["groups"] = labelled(variation, [tables.of_groups(one, groups) for one in each])
    if kinds[-2][[term.parameter in quantities.places for term in written.terms]].any():
        within = list(conditions(written, study, problem.basis.designs))
        found.tables["subjects"] = tables.of_subjects(
            draws[SUBJECT_WEIGHTS], study.decisions.subjects, within
        )
    said["groups"] = [group.name for group in groups]
    if not known.all():
        rests = "Their figures rest on the priors." if sampled else "They have no standard errors."
        open_names = [row.name for row, holds in zip(rows, known, strict=True) if not holds]
        said["not_identified"].append(f"{unidentified(open_names)} {rests}")
    if sampled:
        warnings, silent = prior_influence([row for row, holds in zip(rows, known, strict=True) if holds])
        said["warnings"] += warnings + (
            only_noisier(written, study, each[0], ~lost[-1]) if -1 in lost else []
        )
        said["not_identified"] += silent
    _add_notes(said, table, sampled)


def _add_notes(said: dict[str, Any], table: pd.DataFrame, sampled: bool) -> None:
    if len(lost := table["parameter"][~np.isfinite(table["mean"])].unique()):
        said["warnings"].append(
            f"report: {listed([short(x) for x in lost])} is not finite in some of the draws."
        )
    if sampled and len(wild := table["parameter"][table["sd"].isna() & np.isfinite(table["mean"])].unique()):
        said["notes"].append(
            f"The tails of {listed([short(x) for x in wild])} are too heavy for a mean, so `mean` holds the median."
        )
    gamma = table[table["parameter"] == "gamma"]
    said["gamma_identified"] = (
        bool(np.all(gamma["identified"] & (gamma["q95"] - gamma["q05"] <= WIDE))) if len(gamma) else None
    )
    if said["gamma_identified"] is False:
        said["warnings"].append(f"The data do not identify gamma. {LEANS} If you know gamma, state it.")
