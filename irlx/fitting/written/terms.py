"""Decide what each parameter of a written model varies by."""

from dataclasses import replace
from itertools import product

import numpy as np

from irlx.data.labels import key
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.files.naming import Naming
from irlx.fitting.choose_variation import NO_SUBJECTS, choose_variation
from irlx.fitting.written.parameters import Resolver
from irlx.methods import Method
from irlx.model.assumptions import Model
from irlx.model.population import Kind
from irlx.model.rewards import Family
from irlx.model.specification import variation_of
from irlx.model.types import Per
from irlx.model.variation import Variation
from irlx.model.written.declared import By, ModelFile, Names
from irlx.model.written.model import OF_AGENT, Parameter, Term, Written
from irlx.model.written.total import Total
from irlx.text import listed, short

MOST_TERMS = 2000


class _Terms:
    """Of one parameter, by their columns."""

    def __init__(self, resolver: Resolver, number: int, parameter: Parameter, types: int) -> None:
        self.resolver, self.number, self.types = resolver, number, types
        self.place = f"parameters.{short(parameter.name)}.by"
        self.found: dict[Names, Term] = {(): Term(parameter=number)} if parameter.scale else {}

    def _covariates(self, name: str) -> tuple[int, ...]:
        covariates, name = self.resolver.study.covariates, key(self.resolver.file.aliases.get(name, name))
        terms = enumerate(covariates.terms if covariates else ())
        return tuple(c for c, term in terms if name in (key(term), key(term.partition("=")[0])))

    def _step(self, names: Names) -> float:
        values = np.prod([self.resolver.columns.number(name) for name in names], axis=0)
        if not np.isfinite(values).all() or not np.ptp(values):
            raise self.resolver.error(
                self.place, f"{short(':'.join(names), 60)!r} never varies, so it can have no effect."
            )
        return float(np.ptp(values) if np.isin(values, (values.min(), values.max())).all() else values.std())

    def add(self, names: Names, by_subject: bool = False) -> None:
        resolver, covariates = self.resolver, self.resolver.study.covariates
        between = [name for name in names if name == "type" or self._covariates(name)]
        if len(between) > (not by_subject):
            cause = "is the same for all of a subject's decisions, so it cannot be inside ( | subject)"
            cause = (
                cause if by_subject else f"cannot be crossed with {between[0]!r}. Make one column of the two"
            )
            raise resolver.error(self.place, f"{between[-1]!r} {cause}.")
        if "type" in between and self.types == 1:
            raise resolver.error(self.place, "`type` needs types=2 or more.")
        within = []
        for name in (name for name in names if name not in between):
            if name not in resolver.columns:
                known = [term.partition("=")[0] for term in covariates.terms] if covariates else []
                raise resolver.lacking(
                    name, self.place, "no column of the decisions, and no covariate of --subjects", known
                )
            within.append(
                resolver.expanded(name, resolver.columns) or [name + "=" + resolver.levels[name][0]]
            )
        for columns in product(*within):
            old = self.found.get(columns) or Term(
                parameter=self.number, columns=columns, step=self._step(columns) if columns else 1.0
            )
            more = {c for name in between if name != "type" for c in self._covariates(name)}
            flags = {"by_subject": old.by_subject or by_subject, "by_type": old.by_type or "type" in between}
            self.found[columns] = old.model_copy(
                update=flags | {"covariates": tuple(sorted({*old.covariates, *more}))}
            )


def _usual_by(parameter: Parameter, named: bool, variation: Variation, study: Study) -> By:
    """It follows the population, the covariates and the types. OF_AGENT do only if the file names them."""
    if not parameter.scale:
        return By((), ())
    types: list[Names] = [("type",)] * bool(variation.types)
    if parameter.name in (*OF_AGENT, "epsilon") and not named and variation.kind != "separate":
        return By(tuple(types) if parameter.name == "eta" and not variation.population else (), ())
    shifted = study.covariates and (variation.population or not variation.types)
    names = (
        dict.fromkeys(term.partition("=")[0] for term in study.covariates.terms)
        if shifted and study.covariates
        else {}
    )
    return By((*types, *((name,) for name in names)), ((),) * bool(variation.population))


def _check_used(
    terms: list[Term], variation: Variation, given: Kind | None, study: Study, name: str
) -> list[str]:
    """That no setting was dropped. It gives notes."""
    if not terms:
        raise InputError(f"{name} leaves nothing to infer: every parameter is fixed.")
    if len(terms) > MOST_TERMS:
        raise InputError(f"{name} has {len(terms):,} means and effects, and the limit is {MOST_TERMS:,}.")
    if variation.types and not any(term.by_type for term in terms):
        raise InputError("types would be ignored: no parameter is by type. Add `type` to a parameter's `by`.")
    if given not in (None, "pooled") and not any(term.by_subject for term in terms):
        raise InputError(f"population={given} would be ignored: no parameter has (1 | subject) in its `by`.")
    used, every = (
        {c for term in terms for c in term.covariates},
        study.covariates.terms if study.covariates else [],
    )
    if every and not (used or variation.types):
        raise InputError("--subjects would be ignored: no parameter's `by` names a covariate.")
    idle = [term for c, term in enumerate(every) if c not in used]
    return [f"No parameter varies by {listed(idle)}."] if idle and not variation.types else []


def resolve(
    file: ModelFile,
    study: Study,
    family: Family,
    model: Model,
    gamma: float,
    own_prior: bool,
    varying: tuple[Kind | None, int, Per | None, Method | None],
    naming: Naming,
) -> tuple[Written, Variation, list[str]]:
    """And notes. `varying` has the arguments of `choose_variation`."""
    file.aliases.update(
        {x: "task" for x in file.columns if key(file.aliases.get(x, x)) == key(naming.condition)}
    )
    (given, count, _, method), resolver = varying, Resolver(file, study, family, naming.unread, model)
    pools = method is not None and not method.any_population
    usual = choose_variation(*varying, study if pools else replace(study, covariates=None))
    parameters, terms = resolver.parameters(model, gamma, own_prior), list[Term]()
    for number, parameter in enumerate(parameters):
        one, own = resolver.declared.get(parameter.name), _Terms(resolver, number, parameter, count)
        by = one.by if one and one.by else _usual_by(parameter, bool(one), usual, study)
        if by.own and len(study.decisions.subjects) < 2:
            raise InputError(
                NO_SUBJECTS.format(f"{file.name}, {own.place}: (1 | subject)") + " It must have two or more."
            )
        if by.own and given == "pooled":
            raise resolver.error(
                own.place, "population=pooled cannot go with ( | subject). Drop one of them."
            )
        for names in by.shared:
            own.add(names)
        for names in by.own:
            own.add(names, by_subject=True)
        varies = any(term.columns or term.by_subject or term.covariates for term in own.found.values())
        if one and one.spread and not varies:
            raise resolver.error(
                own.place, "its `spread` would be ignored, as it has no spread and no effect."
            )
        if usual.kind == "separate" and not all(term.by_subject for term in own.found.values()):
            raise resolver.error(
                own.place,
                "separate subjects share nothing, so each of its terms must be inside ( | subject).",
            )
        terms += own.found.values()
    notes = _check_used(terms, usual, given, study, file.name)
    differ = any(term.by_subject or term.covariates for term in terms)
    kind: Kind = "pooled" if not differ else "normal" if usual.kind == "pooled" else usual.kind
    written = Written(
        utility=file.utility,
        bias=file.bias,
        report=file.report,
        parameters=tuple(parameters),
        terms=tuple(sorted(terms, key=lambda term: not term.by_type)),
        keys=resolver.keys,
        aliases=file.aliases,
        typical=resolver.typical,
        levels=resolver.levels,
        total=Total(formula=file.total, start=file.total_start, keys=resolver.keys, aliases=file.aliases)
        if file.total
        else None,
        discounting=model.discounting,
    )
    return written, variation_of(study, kind, count, usual.classes.per), notes
