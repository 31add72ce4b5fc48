"""What a fit believes, in the user's units, and the agent that this implies in any MDP."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irlx.analysis.draws import draws_around, spread_out
from irlx.arrays import Floats
from irlx.data.labels import Labels
from irlx.data.mdp import MDP
from irlx.data.study import Study
from irlx.data.unroll import check_endings
from irlx.errors import InputError
from irlx.mcmc.posterior import Values, one_draw
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.offsets import for_planning
from irlx.model.parameters import TRANSITIONS
from irlx.model.problem import Model, Problem
from irlx.model.rewards import Family, RewardBasis
from irlx.model.specification import Specification
from irlx.model.transition_uncertainty import added_covariance, narrowed
from irlx.model.types import SHARES, SWITCHING, Types, pick
from irlx.model.variation import Variation, only

MIXED_AFTER = 1000  # steps, by which the chances of the types have settled


class Setting:
    """An agent in an MDP, for any values of the parameters. With no `model`, it follows the optimal policy."""

    def __init__(self, mdp: MDP, gamma: float, basis: RewardBasis, model: Model | None) -> None:
        check_endings(mdp, gamma)
        self.mdp, self.basis, self.model, self.planner = mdp, basis, model, mdp.planner(gamma)
        self.problem = for_planning(
            Problem(self.planner, basis, np.zeros(mdp.dynamics.n_pairs), model or Model())
        )

    def own(self, values: Values) -> Values:
        """Without a draw of the transitions, if these are known."""
        return {name: x for name, x in values.items() if name != TRANSITIONS or self.mdp.dynamics.uncertainty}

    def log_policy(self, known: Problem, values: Values) -> Floats:
        """(..., n) for our problem, as `at` gives it."""
        if self.model:
            return known.log_policy(**values)
        with np.errstate(divide="ignore"):
            return np.log(self.planner.greedy_policy(self.problem.basis.reward(values["weights"])))


@dataclass(frozen=True, eq=False)
class Belief:
    study: Study
    specification: Specification
    estimate: Values
    sampled: Values | None  # (draw, ...) from the posterior
    covariance: Floats | None  # of the weights, from a method that does not sample
    df: Floats | None  # of that covariance, or of each weight, if it rests on clusters
    seed: int
    shifts: Values | None = None  # that widened the draws, or the covariance, for estimated transitions
    mean: Floats | None = None  # (draw, k) if the sampled agents differ, their mean weights

    @property
    def gamma(self) -> float:
        return self.specification.gamma

    @property
    def family(self) -> Family:
        return self.specification.family

    @property
    def model(self) -> Model | None:
        return self.specification.model

    @property
    def variation(self) -> Variation:
        return self.specification.variation

    @cached_property
    def problem(self) -> Problem:
        """With all that was observed."""
        return for_planning(self.specification.problem(self.study))

    def of_subject(self, name: str | None) -> "Belief":
        """About one subject, who may have several types: the one of that name, or else a new one like any of ours."""
        variation, rng = self.variation, np.random.default_rng(self.seed)
        subjects = Labels(self.study.decisions.subjects)
        if name is not None and not variation.tells_subjects_apart:
            has = f"types for each {variation.types.per}" if variation.types else "one agent"
            raise InputError(f"--subject {name}: this fit has {has}, and no weights for each subject.")
        if not (self.sampled and any(variation)):
            return self
        study, draws, mean = self.study, self.sampled, None
        if name is None:
            own, mean = variation.any_subject(draws, self.problem.finite, rng), self._mean_weights()
        elif (number := subjects.number(name)) < 0:
            raise InputError(f"--subject {name}: there is none. The nearest is {subjects.nearest(name)!r}.")
        else:
            who, draws = np.array([number]), self.draws(1000) if variation.types else draws
            theirs, draws = self.problem.of_subjects(who), only(draws, who)
            own = theirs.variation.one_subject(draws, np.zeros(len(draws["weights"]), int))
            if variation.types and variation.types.per == "subject":
                model = GenerativeModel(theirs)
                own[SHARES] = np.array([model.attribute(*one, rng).seen[0] for one in model.each_draw(draws)])
            study = replace(study, decisions=study.decisions.of_subjects(who))
        alone = self.specification._replace(
            variation=Variation(types=variation.types and Types(*variation.types[:2]))
        )
        return replace(self, study=study, specification=alone, sampled=own, mean=mean)

    def _shares_of_decisions(self, draws: Values) -> Floats:
        """(draw, K) for one subject. Where types switch, `shares` are those of first steps alone."""
        chances, shares = draws[SHARES], 0 * draws[SHARES]
        steps = np.bincount(
            np.minimum(self.variation.classes.sequences(self.study.decisions).step, MIXED_AFTER)
        )
        if SWITCHING not in draws or not steps.any():
            return chances
        for share in steps / steps.sum():
            shares, chances = shares + share * chances, np.einsum("di,dij->dj", chances, draws[SWITCHING])
        return shares

    def _mean_weights(self) -> Floats:
        """(draw, k) at the mean of any covariates."""
        assert self.sampled
        if not self.variation.types:
            return self.sampled["weights"]
        return np.einsum("di,dik->dk", self._shares_of_decisions(self.sampled), self.sampled["weights"])

    def of_one_type(self) -> "Belief":
        """Of one subject's: in each draw, the agent of a type that is drawn by its share of the decisions."""
        if not (self.variation.types and (draws := self.sampled)):
            return self
        which = pick(self._shares_of_decisions(draws), np.random.default_rng(self.seed))
        own = {name: x[np.arange(len(which)), which] for name, x in self.variation.each_type(draws).items()}
        return replace(self, specification=self.specification._replace(variation=Variation()), sampled=own)

    def state_gamma(self) -> str:
        """The way round what an inferred gamma cannot do."""
        return f"Fit again with a stated gamma; this fit's estimate is gamma={self.estimate['gamma']:.4g}"

    def given_transitions(self) -> "Belief":
        """With their estimate taken for the truth, as the likelihood took it."""
        if not self.shifts:
            return self
        if self.sampled or self.covariance is None:
            assert self.sampled
            return replace(self, sampled=narrowed(self.problem, self.sampled, self.shifts), shifts=None)
        return replace(
            self, covariance=self.covariance - added_covariance(self.shifts["weights"]), shifts=None
        )

    @cached_property
    def uncertain(self) -> bool:
        """Whether there are draws."""
        return bool(self.sampled) or (
            self.covariance is not None and bool(np.isfinite(self.covariance).all())
        )

    def draws(self, most: int) -> Values:
        """(draw, ...) from the posterior or the normal approximation. With neither, the estimate alone."""
        if self.sampled:
            return spread_out(self.sampled, most)
        if self.covariance is None or not self.uncertain:
            return one_draw(self.estimate)
        rng = np.random.default_rng(self.seed)
        problem, mean = self.problem, self.estimate["weights"]
        return draws_around(problem, mean, self.covariance, self.df, self.shifts, most, rng)
