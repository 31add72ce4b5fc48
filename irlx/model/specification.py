"""The whole model of a study, as a fit stores it: a utility, an agent with its responses, and how agents vary."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irlx.data.study import Study
from irlx.model.agents import Agent
from irlx.model.assumptions import Model
from irlx.model.comparisons import Comparisons
from irlx.model.config import build_model, dump, dump_model
from irlx.model.learning.basis import LearnerBasis, learner_basis
from irlx.model.learning.problem import LearnerProblem
from irlx.model.population import Kind
from irlx.model.priors import Fixed, Gamma, Normal, StudentT
from irlx.model.problem import Problem
from irlx.model.rewards import Family, RewardBasis
from irlx.model.types import Per
from irlx.model.utility import basis_of, evidence_of
from irlx.model.variation import Variation
from irlx.model.written.basis import WrittenBasis, row_features, written_basis
from irlx.model.written.model import Written
from irlx.model.written.problem import WrittenProblem

TABULAR_MODEL = Model(Normal(loc=0, scale=1), Gamma())
FEATURE_MODEL = Model(Normal(loc=0, scale=10), Fixed())  # what `prior.scale` or `prior.loc` alone changes
ITEM_MODEL = Model(StudentT(df=4, loc=0, scale=1), Gamma())  # so eta is the spread of the utilities


def variation_of(study: Study, population: Kind, count: int, per: Per | None) -> Variation:
    design, steps = np.empty((len(study.decisions.subjects), 0)), np.empty(0)
    if covariates := study.covariates:
        design = covariates.values - covariates.values.mean(axis=0)
        steps = np.where(covariates.is_group, 1, covariates.values.std(axis=0))
    return Variation.of(population, count, per or "subject", design, steps)


def as_model(written: Written, agent: Agent) -> Model:
    return Model(written.prior, Fixed(), agent, written=written)


def problem_class(basis: RewardBasis) -> type[Problem]:
    if isinstance(basis, LearnerBasis):
        return LearnerProblem
    return WrittenProblem if isinstance(basis, WrittenBasis) else Problem


def by_rows(study: Study, written: Written) -> Study:
    """With features whose weights are the utilities of the model's rows."""
    return replace(study, features=row_features(study.mdp, written.keys))


@dataclass(frozen=True, eq=False)
class Specification:
    family: Family
    gamma: float  # if it is inferred, any will do for a fit, which then stores its estimate
    model: Model | None  # None for a method with a reward but no model of choice
    variation: Variation

    @property
    def written(self) -> Written | None:
        return self.model.written if self.model else None

    def parts_of(
        self, study: Study, basis: RewardBasis | None = None
    ) -> tuple[RewardBasis, tuple[Comparisons, ...]]:
        """Its basis, unless that is given, and any other evidence."""
        model = self.model or Model()
        if not (written := model.written):
            basis = basis or basis_of(study.mdp, self.gamma, self.family, study.features)
            return basis, evidence_of(study, None if model.gamma else self.gamma, self.family)
        if written.learns:
            return basis or learner_basis(written, study.original or study, self.gamma), ()
        basis = basis or written_basis(written, study.mdp, self.gamma, study.features)
        gamma = written.fixed("gamma")
        basis.check_discount(written.fixed("present_bias"), "infer" if gamma is None else None)
        return basis, evidence_of(by_rows(study, written), gamma, "features") if study.comparisons else ()

    def problem_of(self, study: Study, basis: RewardBasis | None = None) -> Problem:
        """In the user's units."""
        (basis, evidence), own = self.parts_of(study, basis), study.by_decision
        seen, planner = own.decisions, own.mdp.planner(0.0 if own.original else self.gamma)
        parts = planner, basis, seen.counts(), self.model or Model(), evidence, seen
        return problem_class(basis)(*parts, *self.variation)

    def dump(self, problem: Problem) -> dict[str, Any]:
        """As plain values. `parameters` is for the reader: it follows from the rest."""
        types, model = self.variation.types, self.model
        blocks = problem.variation.parameters(problem.parameters).blocks if model else ()
        return {
            "utility": self.family,
            "gamma": self.gamma,
            "infers_gamma": bool(model and model.gamma),
            "agent": model and ({"agent": dump(model.agent)} if model.written else dump_model(model)),
            "written": model and model.written and model.written.model_dump(mode="json"),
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
            model = (
                as_model(Written.parse(stored["written"], "model"), model.agent)
                if stored.get("written")
                else model
            )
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
