"""The parameters of a written model, from draws of its weights: in their own units, and on their links' scales."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.analysis.draws import from_draws
from irlx.arrays import Bools, Floats
from irlx.data.features import position
from irlx.data.study import Study
from irlx.fitting.groups import Groups
from irlx.mcmc.posterior import Values
from irlx.model.variation import Variation
from irlx.model.written.formula import Formula, Step
from irlx.model.written.model import Written

MOST_CROSSED = 24  # groups


class Quantities:
    """What is reported: each parameter that is inferred, unless it is a tabular reward, and then each formula."""

    def __init__(self, written: Written, reference: str | None = None) -> None:
        self.written, owners = written, {term.parameter for term in written.terms}
        self.places = [p for p, one in enumerate(written.parameters) if p in owners and one.role != "reward"]
        self.formulas = {name: Formula.parse(text, name) for name, text in written.report.items()}
        for one in written.parameters if reference else ():
            if one.role in ("weight", "formula") and one.name != reference:
                steps = Step("name", value=one.name), Step("name", value=reference), Step("divide", (0, 1))
                self.formulas[f"{one.name}/{reference}"] = Formula(steps)
        self.names = [*(written.parameters[p].name for p in self.places), *self.formulas]

    def __call__(self, weights: Floats, design: Floats | None = None) -> Floats:
        """(..., quantities)"""
        natural, written = self.written.natural(weights, design), self.written

        def leaf(step: Step, *_: Floats) -> Floats:
            if step.operation == "typical":
                return np.array(written.typical[step.value])
            if step.operation == "same":
                return 1.0 * np.equal(*(leaf(Step("name", value=name)) for name in step.value))
            place = position(step.value, list(written.places))
            return natural[..., place] if place >= 0 else np.array(np.nan)  # a column, inside `typical`

        more = [
            np.broadcast_to(one.evaluate(leaf), weights.shape[:-1])[..., None]
            for one in self.formulas.values()
        ]
        return np.concatenate([natural[..., self.places], *more], axis=-1)

    def moved_by(self, terms: Bools) -> Bools:
        """Which depend on any of those terms."""
        names, each = list(self.written.places), zip(self.written.terms, terms, strict=True)
        owners = {term.parameter for term, moves in each if moves}
        used = ({position(name, names) for name in one.names} for one in self.formulas.values())
        return np.array([*(p in owners for p in self.places), *(bool(own & owners) for own in used)], bool)

    def summary(self, draws: Floats, best: Floats | None = None) -> pd.DataFrame:
        """For `draws` (draw, ..., quantities). A formula with tails too heavy for a mean has its median, and no sd."""
        with np.errstate(all="ignore"):
            table = from_draws(draws, best)
            formula = np.resize(np.arange(len(self.names)) >= len(self.places), len(table))
            wild = formula & ~(table["sd"] <= table["q95"] - table["q05"] + 1e-9 * table["mean"].abs())
            if best is None and wild.any():
                table.loc[wild, "mean"] = np.median(draws.reshape(len(draws), -1)[:, wild], axis=0)
        table.loc[wild, "sd"] = np.nan
        return table.assign(parameter=np.resize(self.names, len(table)))[["parameter", *table]]


class Group(NamedTuple):
    name: str
    covariates: Floats  # (c,) centred
    design: Floats  # (k,)
    terms: Bools  # (k,) those that tell it from the others of its kind


def conditions(written: Written, study: Study, designs: Floats) -> Iterator[Group]:
    """Each level of a column of text or of two numbers, with the other columns at their bases."""
    none = np.zeros(len(study.covariates.terms) if study.covariates else 0)
    for name in written.varied_by:
        levels = {f"{name}={level}": {f"{name}={level}": 1.0} for level in written.levels.get(name, ())}
        alone = [j for j, term in enumerate(written.terms) if term.columns == (name,)]
        if alone and len(values := np.unique(designs[:, alone[0]])) == 2:
            levels = {f"{name}={x:g}": {name: x} for x in values}
        own = {column for values in levels.values() for column in values}
        terms = np.array([bool(own & set(term.columns)) for term in written.terms])
        for label, at in levels.items():
            yield Group(
                label,
                none,
                np.array([np.prod([at.get(x, 0.0) for x in term.columns]) for term in written.terms]),
                terms,
            )


def groups_of(written: Written, study: Study, designs: Floats) -> list[Group]:
    """Those of covariates, those of conditions and, where the two interact, each pair of them."""
    found, between, within = (
        Groups.of(study.covariates),
        list[Group](),
        list(conditions(written, study, designs)),
    )
    for name, row in zip(found.names, found.rows, strict=True):
        terms = np.array([row[list(term.covariates)].any() for term in written.terms])
        between += [Group(name, row, written.base, terms)] * bool(terms.any())
    crossed = [
        Group(f"{one.name}, {other.name}", one.covariates, other.design, one.terms & other.terms)
        for one, other in product(between, within)
        if np.any(one.terms & other.terms)
    ]
    return [*between, *within, *crossed * (len(crossed) <= MOST_CROSSED)]


class Coefficient(NamedTuple):
    """A row of population.csv."""

    parameter: str
    term: str
    draws: Floats  # (draw,) on the link's scale
    standard: Floats | None  # (draw,) in the scale of its prior
    df: float
    weight: int
    covariate: int = -1  # or else its kind: -1 for a mean, and -2 for a spread or a correlation

    @property
    def name(self) -> str:
        return self.parameter if self.term == "mean" else f"{self.parameter}: {self.term}"


def coefficients(
    written: Written, variation: Variation, study: Study, draws: Values
) -> Iterator[Coefficient]:
    """Of each parameter in turn. A weight that follows gamma has its unit at each draw's typical gamma."""
    each = [one["weights"] for one in variation.each(draws)]
    units = written.units * written.link_units(np.mean(each, axis=0))
    order = np.argsort([term.parameter for term in written.terms], kind="stable")
    later, earlier = np.tril_indices(len(written.terms) * ("correlation" in draws), -1)
    for j in order.tolist():
        term, one, width = written.terms[j], written.parameters[written.terms[j].parameter], written.widths[j]
        unit = units[:, j]
        for t, weights in enumerate(each if term.by_type else each[:1] * (written.prior.scale[j] == 1), 1):
            name, loc = term.name + f" of type {t}" * term.by_type, 0 if term.columns else one.loc
            yield Coefficient(
                one.name, name, loc + unit * weights[:, j], weights[:, j], written.prior.df[j], j
            )
        for c in term.covariates:
            assert study.covariates and variation.population
            effect, name = draws["effects"][:, c, j], ":".join([*term.columns, study.covariates.terms[c]])
            yield Coefficient(
                one.name, name, unit * effect, effect * variation.population.steps[c] / width, one.tails, j, c
            )
        if term.by_subject:
            name, spread = "spread" + f" of {term.name}" * bool(term.columns), draws["spread"][:, j]
            yield Coefficient(
                one.name,
                name,
                unit * spread,
                spread / width if variation.draws_subjects else None,
                one.tails,
                j,
                -2,
            )
        for place in np.flatnonzero((earlier == j) & (term.by_subject and "correlation" in draws)):
            if (other := written.terms[later[place]]).by_subject:
                theirs = ": ".join([written.parameters[other.parameter].name, *other.columns])
                name = "correlation" + f" of {term.name}" * bool(term.columns) + f" with {theirs}"
                yield Coefficient(one.name, name, draws["correlation"][:, place], None, 0, j, -2)
