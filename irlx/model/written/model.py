"""A written model, resolved against a study.

Its weights w are standardised. Where the columns have the values x, parameter p is

    link_p^-1(loc_p + sum over its terms j of  unit_j * product(x[columns_j]) * w_j).

An agent has one w, so a population, its covariates and types act on w as on any weights. Each term says which of
them it takes part in.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit

from irlx.arrays import Floats
from irlx.compiled.spline import spline_at
from irlx.data.features import Features
from irlx.data.mdp import MDP
from irlx.data.running import Rule
from irlx.model.discounting import Discounting
from irlx.model.priors.standard import NORMAL, PINNED, Standard
from irlx.model.written.formula import Formula, Step
from irlx.model.written.total import Total
from irlx.settings import Settings

Link = Literal["identity", "log", "logit"]
Role = Literal["formula", "weight", "reward", "agent"]  # a weight is of a column, and a reward of a table
OF_AGENT = ("eta", "present_bias", "gamma", "lapse", "eta_ratio")  # a model's parameters end with these


class Parameter(Settings):
    name: str
    role: Role
    link: Link = "identity"
    loc: float  # with no terms, its value on the link's scale
    scale: float = Field(default=0.0, ge=0)  # of the prior. 0 fixes it or, if it has terms, its mean
    df: float = Field(default=NORMAL, gt=0)
    range: tuple[float, float] = (0.0, 1.0)
    spread: float = Field(default=0.0, ge=0)  # the scale of the priors of its spreads and effects
    tails: float = Field(default=NORMAL, gt=0)  # their degrees of freedom
    default: bool = False  # whether its prior was ours to choose

    def natural(self, x: Floats) -> Floats:
        low, high = self.range
        with np.errstate(over="ignore"):
            return (
                x
                if self.link == "identity"
                else np.exp(x)
                if self.link == "log"
                else low + (high - low) * expit(x)
            )

    def linked(self, value: float) -> float:
        """Not finite outside of its range."""
        low, high = self.range
        with np.errstate(all="ignore"):
            inner = logit((value - low) / (high - low)) if self.link == "logit" else np.log(value)
        return value if self.link == "identity" else float(inner)


class Term(Settings):
    parameter: int = Field(ge=0)
    columns: tuple[str, ...] = ()  # as `delay` or `condition=reappraisal`; none for the mean
    step: float = Field(default=1.0, gt=0)  # a typical change of their product
    by_subject: bool = False
    by_type: bool = False
    covariates: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return ":".join(self.columns) or "mean"


class Written(Settings):
    utility: str | None  # None for a reward that is tabular, or linear in the `weight` parameters
    bias: str | None
    report: dict[str, str]
    parameters: tuple[Parameter, ...]  # weights first
    terms: tuple[Term, ...]  # those by type first
    keys: tuple[str, ...]  # of the rows that have a utility
    aliases: dict[str, str]  # the user's column for a name in the model
    typical: dict[str, float]  # by its arguments
    levels: dict[str, tuple[str, ...]]  # of each text column that has terms or weights, with the base first
    log_units: tuple[
        tuple[float, ...], ...
    ] = ()  # (weights, knots) for those that follow gamma, as in `Model`
    tilt: tuple[float, ...] = ()  # that gamma's prior then has, as in `Tilted`
    total: Total | None = None
    discounting: Discounting | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        """A stored one is not trusted, as compiled code uses its places."""
        names, owners = tuple(one.name for one in self.parameters), {term.parameter for term in self.terms}
        if names[-len(OF_AGENT) :] != OF_AGENT or max(owners, default=len(names)) >= len(names):
            raise ValueError("its parameters do not fit its terms")
        if len(self.log_units) > len(names) or not all(self.log_units):
            raise ValueError("its units do not fit its parameters")
        return self

    @cached_property
    def formula(self) -> Formula:
        biased = Formula.parse(self.bias, "bias").weighted if self.bias else []
        names = (one.name for one in self.parameters if one.role == "weight")
        weights = tuple(name for name in names if name not in biased and name.partition("=")[0] not in biased)
        plain = Formula((Step("linear", value=weights),))  # tabular rewards have none
        return plain if self.utility is None else Formula.parse(self.utility, "utility")

    def expanded(self, names: Iterable[str]) -> list[str]:
        """Each column of numbers, and each level of text but the base."""
        each = (
            [f"{name}={x}" for x in self.levels[name][1:]] if name in self.levels else [name]
            for name in names
        )
        return [name for some in each for name in some]

    @property
    def varied_by(self) -> list[str]:
        """The columns that its terms name."""
        columns = (column for term in self.terms for column in term.columns)
        return list(
            dict.fromkeys(next((x for x in self.levels if one.startswith(f"{x}=")), one) for one in columns)
        )

    @property
    def weighted(self) -> list[str]:
        """The linear weights of the utility."""
        return self.expanded(self.formula.weighted)

    @cached_property
    def places(self) -> dict[str, int]:
        return {one.name: place for place, one in enumerate(self.parameters)}

    @property
    def of_agent(self) -> list[str]:
        """The names of the agent's own parameters: any that its kind brings, and then OF_AGENT."""
        return [one.name for one in self.parameters if one.role == "agent"]

    @property
    def learns(self) -> bool:
        return "rate" in self.of_agent

    def rule(self, root: MDP, features: Features | None) -> Rule | None:
        return self.total.rule(root, features) if self.total else None

    def terms_of(self, name: str) -> list[Term]:
        return self._terms.get(self.places[name], [])

    @cached_property
    def _terms(self) -> dict[int, list[Term]]:
        found: dict[int, list[Term]] = {}
        for term in self.terms:
            found.setdefault(term.parameter, []).append(term)
        return found

    def fixed(self, name: str) -> float | None:
        """Its value, if it has no terms."""
        one = self.parameters[self.places[name]]
        return None if self.terms_of(name) else float(one.natural(np.array(one.loc)))

    @cached_property
    def units(self) -> Floats:
        """(k,) each term's change on the link's scale, for one of its weight."""
        owners = (self.parameters[term.parameter] for term in self.terms)
        each = zip(owners, self.terms, strict=True)
        return np.array(
            [one.spread / term.step if term.columns else one.scale or one.spread for one, term in each]
        )

    @cached_property
    def widths(self) -> Floats:
        """(k,) the scale of the priors of each weight's spread and effects."""
        return (
            np.array([self.parameters[term.parameter].spread / term.step for term in self.terms]) / self.units
        )

    @cached_property
    def prior(self) -> Standard:
        """Of the weights. A mean that is fixed, and only there for subjects to vary round, is pinned."""
        each = [(self.parameters[term.parameter], term) for term in self.terms]
        df = [one.tails if term.columns else one.df for one, term in each]
        scale = [1.0 if term.columns or term.by_type or one.scale else PINNED for one, term in each]
        prior = Standard(df=tuple(df), scale=tuple(scale))
        if not self.tilt:
            return prior
        gamma = next(j for j, (one, _) in enumerate(each) if one.name == "gamma")
        return prior.model_copy(update={"tilt": self.tilt, "tilted": gamma, "unit": self.units[gamma]})

    @cached_property
    def base(self) -> Floats:
        """(k,) the products of the terms' columns, where those are 0 or at their base levels."""
        return np.array([not term.columns for term in self.terms], float)

    def natural(self, weights: Floats, design: Floats | None = None) -> Floats:
        """(..., P) the parameters in their own units, for `weights` (..., k) and a `design` such as `base`."""
        moves = np.moveaxis(weights * (self.base if design is None else design) * self.units, -1, 0)
        found = np.zeros((len(self.parameters), *moves.shape[1:]))
        for term, move in zip(self.terms, moves, strict=True):
            found[term.parameter] += move
        for place, one in enumerate(self.parameters):
            found[place] = one.natural(one.loc + found[place])
        found = np.moveaxis(found, 0, -1)
        if self.log_units:
            found[..., : len(self.log_units)] *= self.following(found[..., self.places["gamma"]])
        return found

    def following(self, gamma: Floats) -> Floats:
        """(..., weights) their units at each gamma."""
        return np.exp(spline_at(np.transpose(self.log_units), gamma))

    def link_units(self, weights: Floats) -> Floats:
        """(..., k) what `following` gives each term, at the typical gamma of `weights` (..., k)."""
        found = np.ones((*weights.shape[:-1], len(self.parameters)))
        if self.log_units:
            found[..., : len(self.log_units)] = self.following(self.value("gamma", weights))
        return found[..., [term.parameter for term in self.terms]]

    def value(self, name: str, weights: Floats, design: Floats | None = None) -> Floats:
        """(...) of one parameter."""
        return self.natural(weights, design)[..., self.places[name]]

    def changed(self, **fields: Any) -> "Written":
        """A copy would keep what was worked out for the old fields."""
        return Written.model_validate(self.model_dump() | fields)

    def with_gamma(self, gamma: float) -> "Written":
        """For one that is fixed."""
        each = (
            Parameter(name="gamma", role="agent", loc=gamma) if x.name == "gamma" else x
            for x in self.parameters
        )
        return self.changed(parameters=tuple(each))

    @property
    def is_plain(self) -> bool:
        """Whether an agent has one softmax plan, at a known gamma."""
        conditions = any(term.columns for term in self.terms)
        if self.total or self.discounting or self.learns or "epsilon" in self.of_agent:
            return False
        return not (self.bias or conditions or self.fixed("lapse") != 0 or self.fixed("gamma") is None)
