"""The whole model of a study, as a fit stores it: a utility, an agent with its responses, and how agents vary."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irlx.data.study import Study
from irlx.model.assumptions import Model
from irlx.model.config import build_model, dump_model
from irlx.model.population import Kind
from irlx.model.priors import Fixed, Gamma, Normal
from irlx.model.problem import Problem
from irlx.model.rewards import Family, RewardBasis
from irlx.model.types import Per
from irlx.model.utility import basis_of, evidence_of
from irlx.model.variation import Variation

TABULAR_MODEL = Model(Normal(loc=0, scale=1), Gamma())
FEATURE_MODEL = Model(Normal(loc=0, scale=10), Fixed())  # what `prior.scale` or `prior.loc` alone changes


def variation_of(study: Study, population: Kind, count: int, per: Per | None) -> Variation:
    design, steps = np.empty((len(study.decisions.subjects), 0)), np.empty(0)
    if covariates := study.covariates:
        design = covariates.values - covariates.values.mean(axis=0)
        steps = np.where(covariates.is_group, 1, covariates.values.std(axis=0))
    return Variation.of(population, count, per or "subject", design, steps)


@dataclass(frozen=True, eq=False)
class Specification:
    family: Family
    gamma: float  # if it is inferred, any will do for a fit, which then stores its estimate
    model: Model | None  # None for a method with a reward but no model of choice
    variation: Variation

    def problem_of(self, study: Study, basis: RewardBasis | None = None) -> Problem:
        """In the user's units."""
        model, seen = self.model or Model(), study.decisions
        basis = basis or basis_of(study.mdp, self.gamma, self.family, study.features)
        evidence = evidence_of(study, None if model.gamma else self.gamma, self.family)
        planner = study.mdp.planner(self.gamma)
        return Problem(planner, basis, seen.counts(), model, evidence, seen, *self.variation)

    def dump(self, problem: Problem) -> dict[str, Any]:
        """As plain values. `parameters` is for the reader: it follows from the rest."""
        types, model = self.variation.types, self.model
        blocks = problem.variation.parameters(problem.parameters).blocks if model else ()
        return {
            "utility": self.family,
            "gamma": self.gamma,
            "infers_gamma": bool(model and model.gamma),
            "agent": model and dump_model(model),
            "population": self.variation.kind,
            "types": types and {"count": types.count, "per": types.per},
            "parameters": {b.name: {"free": b.free, "by": list(b.by)} for b in blocks},
        }

    @classmethod
    def load(cls, stored: Mapping[str, Any], study: Study) -> "Specification":
        model, types = None, stored["types"] or {"count": 1, "per": None}
        if stored["agent"] is not None:
            model = build_model(stored["agent"], FEATURE_MODEL if study.features else TABULAR_MODEL)
            model = replace(model, gamma="infer" if stored["infers_gamma"] else None)
        variation = variation_of(study, stored["population"], types["count"], types["per"])
        return cls(stored["utility"], stored["gamma"], model, variation)


def from_format_2(summary: Mapping[str, Any]) -> dict[str, Any]:
    """What `Specification.dump` would have stored, from a summary of that format."""
    return {
        "utility": summary["reward"],
        "gamma": summary["gamma"],
        "infers_gamma": "gamma" in summary["inferred"],
        "agent": None if summary["log_likelihood"] is None else summary["settings"],
        "population": summary.get("population", "pooled"),
        "types": summary.get("types"),
    }
