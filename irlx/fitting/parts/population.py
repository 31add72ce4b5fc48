"""A population: its tables and those of its groups and subjects, with what the data leave open in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.draws import COLUMNS, from_draws
from irlx.arrays import Bools, Floats
from irlx.data.study import Study
from irlx.fitting.describe import Description, Findings, Fitting
from irlx.fitting.groups import Groups, centres, common_factor
from irlx.fitting.influence import SIDES, open_sides
from irlx.fitting.population_bounds import FEW, Marks, TermBounds, population_bounds
from irlx.fitting.relative import ratio_summary
from irlx.fitting.uncertainty import summary_of
from irlx.model.population import SUBJECT_WEIGHTS, Population, slopes_of
from irlx.model.utility import weight_rows
from irlx.text import listed, short

FILES: tuple[str, ...] = ("population.csv", "subjects.csv", "groups.csv", "figures/subjects.png")
POPULATIONS = {
    "normal": "each subject has their own weights, which are independent and normal round the mean",
    "correlated": "each subject has their own weights, which are jointly normal round the mean, with an LKJ(2) prior",
    "separate": "each subject is fitted alone. The mean and the spread describe these subjects, and no others",
}
NO_NULL = "An interval that holds 0 is then no evidence that there is no difference."


def add(work: Fitting, found: Findings) -> None:
    model, said, dynamics = work.model, found.said, work.model.problem.dynamics
    if not ((population := model.problem.population) and found.attribution):
        return
    written = model.problem.model.written
    said["assumptions"]["population"] = POPULATIONS[population.kind]
    if written and model.variation.draws_subjects:
        joint = (
            "jointly normal, with an LKJ(2) prior,"
            if population.kind == "correlated"
            else "independent and normal"
        )
        own = (
            f"what is by subject is {joint} on its link's scale"
            if any(x.by_subject for x in written.terms)
            else ""
        )
        said["assumptions"]["population"] = own or "subjects differ only by their covariates"
    elif model.variation.draws_subjects:
        said["assumptions"]["prior"] += (
            ", for the mean. Spreads are half-t(4), and effects t(4), on its scale"
        )
    for one, counts in zip(found.each, model.pool(found.attribution.predicted), strict=True):
        if not work.study.learns:
            visited = dynamics.sum_by_state(counts)[dynamics.state] > 0
            one.predicted[visited] = dynamics.normalise(counts)[visited]
            one.tables["policy"]["predicted"] = one.predicted[dynamics.real]
        one.said["warnings"] += _spread_warnings(population)
        if written:
            continue
        _add_tables(work, one)
        for name in ("population", "subjects"):  # any types share these
            found.tables.setdefault(name, one.tables.pop(name))


def _add_tables(work: Fitting, found: Description) -> None:
    """Give `found`, which describes the population's mean, the other tables and what must be said of them."""
    study, setup, reference, posterior = work.study, work.setup, work.reference, found.estimate.posterior
    assert posterior and found.estimate.values
    rows, draws, scale = weight_rows(study, setup.problem.basis.family), posterior.pooled, setup.scale
    k, groups = len(rows), Groups.of(study.covariates)
    terms = study.covariates.terms if study.covariates else []

    def summary(name: str, labels: pd.DataFrame, unit: Any) -> pd.DataFrame:
        table = summary_of(posterior, name)
        table = table.iloc[np.arange(len(labels)) % len(table)]  # one spread may serve all
        return labels.reset_index(drop=True).join(table.reset_index(drop=True).div(unit, axis=0))

    parts = [summary("spread", _each(rows, "term", ["spread"]), scale)]
    parts[0]["q05"] = parts[0]["q05"].clip(lower=0)
    if terms:
        parts.append(summary("effects", _each(rows, "term", terms), np.tile(scale, len(terms))))
    later, earlier = np.tril_indices(k if "correlation" in draws else 0, -1)
    if len(later):
        names = rows.apply(lambda row: ",".join(filter(None, row)), axis=1).to_numpy(object)
        labels = rows.iloc[earlier].assign(term="correlation with " + names[later])
        parts.append(summary("correlation", labels, 1))
    subjects, of_groups = study.decisions.subjects, centres(slopes_of(draws), groups.rows) / scale
    tables = {
        "population": pd.concat(parts, ignore_index=True),
        "subjects": summary(SUBJECT_WEIGHTS, _each(rows, "subject", subjects), np.tile(scale, len(subjects))),
    }
    if groups.names:
        means = centres(slopes_of(posterior.mean), groups.rows) / scale
        tables["groups"] = _each(rows, "group", groups.names).join(from_draws(of_groups, means))
    said = found.said
    said["groups"], said["unbounded_terms"] = groups.names, {}
    if setup.names:
        weights, names = found.tables["weights"], setup.names
        words = np.array([said["unbounded"].get(name, "") for name in names])[:, None]
        sides = (words == SIDES[1:3]) | (words == "both")
        pooled = Marks(~weights["identified"].to_numpy(bool) & ~sides.any(axis=1), sides)
        problem = replace(setup.problem, types=None)
        bounds = population_bounds(problem, found.estimate.values, draws, pooled, groups.rows)
        weights["identified"], spread = bounds.terms.identified[0], bounds.spread.identified
        marks = np.r_[spread, bounds.terms.identified[1:].ravel(), spread[later] & spread[earlier]]
        each = marks, bounds.subjects.identified, bounds.groups.identified
        for name, known in zip(tables, each, strict=False):
            tables[name].insert(1, "parameter", tables[name]["feature"])
            tables[name]["identified"] = known.ravel()
        _say_what_is_open(said, bounds, pooled, names, study)
        known = bounds.terms.identified[1:] & bounds.terms.identified[0]
        ends = [
            centres(slopes_of(draws), rows)[..., own] for rows, own in zip(groups.ends, known, strict=True)
        ]
        said["warnings"] += one_scale(ends, groups, terms)
        if reference and (j := reference.feature) is not None and k > 1:
            if pooled.identified[j] and not bounds.terms.identified[0, j]:
                said["warnings"].append(
                    f"The mean weight of the reference, {short(names[j])!r}, is not identified, so neither are the "
                    "ratios of the means. Choose another reference."
                )
            ratios = _Ratios(names, j, scale)
            more = {"subjects": ratios.table("subject", subjects, draws[SUBJECT_WEIGHTS], bounds.subjects)}
            if groups.names:
                more["groups"] = ratios.table("group", groups.names, of_groups * scale, bounds.groups)
            if terms and len(work.model.agents) == 1:  # or else they would be each type's own
                more["population"] = ratios.effects(slopes_of(draws), groups, terms, bounds.terms)
            tables |= {name: pd.concat([tables[name], x], ignore_index=True) for name, x in more.items()}
            said["notes"] += _ratio_notes(more, names[j])
    elif terms:
        said["not_identified"].append(
            f"Effects and subjects' rewards: whatever is not identified in the mean is not in these either. {NO_NULL}"
        )
    for name, first in {"subjects": "subject", "groups": "group"}.items():
        if name in tables:
            tables[name] = tables[name][[first, *tables[name].columns.drop(first)]]
    found.tables.update(tables)


def _each(rows: pd.DataFrame, column: str, labels: Sequence[str]) -> pd.DataFrame:
    """All of `rows` for each label in turn."""
    table = rows.iloc[np.tile(np.arange(len(rows)), len(labels))].reset_index(drop=True)
    return table.assign(**{column: np.repeat(np.array(labels, object), len(rows))})


class _Ratios:
    """Rows for each weight over weight j. Their `parameter` is as `sugar/price`, and they have no `feature`."""

    def __init__(self, names: list[str], j: int, scale: Floats) -> None:
        self.j, self.scale = j, scale
        self.rows = pd.DataFrame({"feature": "", "parameter": [f"{name}/{names[j]}" for name in names]})

    def _labelled(
        self, column: str, labels: Sequence[str], table: pd.DataFrame, known: Bools
    ) -> pd.DataFrame:
        known = (known & known[:, [self.j]]).ravel() & np.isfinite(table["q95"])
        table = _each(self.rows, column, labels).join(table).assign(identified=known)
        return table[table.index % len(self.rows) != self.j]

    def table(self, column: str, labels: Sequence[str], draws: Floats, marks: Marks) -> pd.DataFrame:
        return self._labelled(column, labels, ratio_summary(draws, self.j, self.scale), marks.identified)

    def effects(self, slopes: Floats, groups: Groups, terms: list[str], marks: Marks) -> pd.DataFrame:
        """How far the ratios differ between each term's ends, for a unit of the covariate.

        Like the ratios, a difference has no moments if either reference may have the other sign.
        """
        ends = [centres(slopes, groups.ends[:, side]) for side in range(2)]
        base, other = (x / self.scale / (x / self.scale)[..., [self.j]] for x in ends)
        gaps = ((other - base) / groups.sizes[:, None]).reshape(len(slopes), -1)
        table, parts = from_draws(gaps), [ratio_summary(x, self.j) for x in ends]
        flips = parts[0]["sd"].isna() | parts[1]["sd"].isna()
        endless = np.isinf(parts[0]["q95"] + parts[1]["q95"])
        table.loc[flips, "mean"], table.loc[flips, "sd"] = np.median(gaps, axis=0)[flips], np.nan
        table.loc[endless, list(COLUMNS[2:])] = -np.inf, np.inf
        return self._labelled("term", terms, table, marks.identified[1:] & marks.identified[0])


def _ratio_notes(tables: dict[str, pd.DataFrame], reference: str) -> list[str]:
    said = []
    for name, column in ("groups", "group"), ("subjects", "subject"):
        if name in tables and len(flipped := tables[name][column][tables[name]["sd"].isna()].unique()):
            endless = tables[name][column][np.isinf(tables[name]["q95"])].nunique()
            said.append(
                f"For {len(flipped):,} of the {name}, the weight of {short(reference)!r} may have either sign. Their "
                "ratios have no mean or sd, so `mean` holds the median."
                + (f" For {endless:,} of them, the 90% intervals have no bounds." if endless else "")
            )
    return said


def _spread_warnings(population: Population) -> list[str]:
    left = population.size - len(population.steps)
    if population.kind == "separate" or left > 3:
        return []
    terms = f" and {len(population.steps)} covariate terms" if len(population.steps) else ""
    return [
        f"With {population.size} subjects{terms}, the spread rests on its prior, and so do the intervals of the "
        "population's mean. Each subject's own weights are less affected."
    ]


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]])) if len(items) < 7 else listed(items)


def _say_what_is_open(
    said: dict[str, Any], bounds: TermBounds, pooled: Marks, names: list[str], study: Study
) -> None:
    """Add to the summary whatever the pooled choices did not show."""
    terms, subjects = study.covariates.terms if study.covariates else [], study.decisions.subjects
    labels = ["the mean", "the spread", *(f"the effect of {short(term, 48)}" for term in terms)]
    blind, sides = (np.insert(a, 1, b, axis=0) for a, b in zip(bounds.terms, bounds.spread, strict=True))
    words = SIDES[sides @ [1, 2]]
    said["unbounded"], *others = (open_sides(names, row) for row in sides)
    said["unbounded_terms"] = {term: own for term, own in zip(["spread", *terms], others, strict=True) if own}
    words[0, np.all(sides[0] == pooled.sides, axis=1)] = ""
    for j, name in enumerate(repr(short(name)) for name in names):
        if loose := [label for label, word in zip(labels, words[:, j], strict=True) if word]:
            cause = "each subject keeps" if bounds.pinned_by[j] == 0 else "some subjects keep"
            said["warnings"].append(
                f"Only the prior bounds {_joined(loose)} for {name}. The choices can be fitted about as well however "
                f"large {'they grow' if len(loose) > 1 else 'it grows'}, as when {cause} to one option without fail. "
                "The figures and intervals depend on that prior, and so do those subjects' own weights."
            )
        elif 0 < (few := bounds.pinned_by[j]) <= FEW:
            said["warnings"].append(
                f"For {name}, all but {few} of the subjects keep to one option without fail. So the sizes of its mean "
                "and spread rest largely on the prior, and a wider one would raise them."
            )
        if lost := [labels[i] for i in np.flatnonzero(blind[:, j] & ~pooled.blind[j])]:
            said["not_identified"].append(
                f"For {name}, {_joined(lost)}: too few subjects, or those of too few groups, had choices that reveal "
                f"it.{f' {NO_NULL}' * bool(blind[2:, j].any())}"
            )
    if lost := [repr(short(names[j])) for j in np.flatnonzero(pooled.blind)]:
        said["not_identified"].append(
            f"The {'spreads, effects' if terms else 'spreads'} and subjects' own weights of {listed(lost)}, for the "
            f"same reason as their means.{f' {NO_NULL}' * bool(terms)}"
        )
    if len(whose := np.flatnonzero(np.any(~bounds.subjects.identified & ~pooled.blind, axis=1))):
        said["not_identified"].append(
            f"One or more own weights of {len(whose):,} of the {len(subjects):,} subjects. "
            "See `identified` in subjects.csv."
        )


def one_scale(ends: list[Floats], groups: Groups, terms: list[str]) -> list[str]:
    """`ends` has for each term the identified weights (draw, 2, k) at its two ends."""
    said = []
    for term, both, (base, other) in zip(terms, ends, groups.said, strict=True):
        if both.size and (factor := common_factor(both[:, 0], both[:, 1])):
            rest = (
                "With one identified weight, there is no ratio to tell the two apart."
                if np.isnan(factor.p)
                else f"The ratios between weights show no clear difference (p = {factor.p:.2f}); reference=FEATURE "
                "gives them, with their intervals."
            )
            said.append(
                f"One scale explains the effects of {short(term, 48)}: the weights for {short(other, 48)} are "
                f"{factor.median:.2g} ({factor.low:.2g} to {factor.high:.2g}) times those for {short(base, 48)}. "
                f"Those subjects may only be {'noisier' if factor.median < 1 else 'less noisy'}, and have the same "
                f"tastes. {rest}"
            )
    return said
