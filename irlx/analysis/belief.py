"""What a fit believes, in the user's units, of all its agents or of one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from irlx.analysis.draws import draws_around, spread_out
from irlx.arrays import Floats
from irlx.data.labels import Labels
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.mcmc.posterior import Values, one_draw
from irlx.model.generative import GenerativeModel
from irlx.model.geometry.offsets import for_planning
from irlx.model.parameters import NU
from irlx.model.problem import Problem
from irlx.model.specification import Specification
from irlx.model.transition_uncertainty import added_covariance, narrowed
from irlx.model.types import SHARES, SWITCHING, Types, pick
from irlx.model.variation import Variation, only
from irlx.text import short

MIXED_AFTER = 1000  # steps, by which the chances of the types have settled
ANY_SUBJECT = (
    "Each mean is the average over subjects. Each interval is for one subject, so it includes their differences. "
    "For one of the fit's subjects, pass --subject."
)


@dataclass(frozen=True, eq=False)
class Belief(Specification):
    study: Study
    estimate: Values
    sampled: Values | None  # (draw, ...) from the posterior
    covariance: Floats | None  # of the weights, from a method that does not sample
    df: Floats | None  # of that covariance, or of each weight, if it rests on clusters
    seed: int
    shifts: Values | None = None  # that widened the draws, or the covariance, for estimated transitions
    mean: Floats | None = None  # (draw, k) if the sampled agents differ, their mean weights
    members: str = "subjects"  # who differ from that mean
    who: str = "the fitted agent"
    notes: tuple[str, ...] = ()  # on reading what it predicts

    @cached_property
    def problem(self) -> Problem:
        """With all that was observed."""
        return for_planning(self.problem_of(self.study))

    def of_subject(self, name: str | None) -> "Belief":
        """About one subject, who may have several types: the one of that name, or else a new one like any of ours."""
        variation, rng = self.variation, np.random.default_rng(self.seed)
        subjects = Labels(self.study.decisions.subjects)
        if name is not None and not variation.tells_subjects_apart:
            has = f"types for each {variation.types.per}" if variation.types else "one agent"
            raise InputError(f"--subject {name}: this fit has {has}, and no weights for each subject.")
        if not (self.sampled and any(variation)):
            return self
        if name is None:
            return self.anyone(self.sampled, rng)
        if (number := subjects.number(name)) < 0:
            raise InputError(f"--subject {name}: there is none. The nearest is {subjects.nearest(name)!r}.")
        who, types = np.array([number]), variation.types
        theirs, draws = self.problem.of_subjects(who), only(self.draws(1000) if types else self.sampled, who)
        own = theirs.variation.one_subject(draws, np.zeros(len(draws["weights"]), int))
        if types and types.per == "subject":
            model = GenerativeModel(theirs)
            own[SHARES] = np.array([model.attribute(*one, rng).seen[0] for one in model.each_draw(draws)])
            if variation.population and self.problem.planner.loops.any():
                # They cannot be a type that would give them infinite values, so the likeliest stands in for it.
                likeliest = own["weights"][np.arange(len(own[SHARES])), own[SHARES].argmax(axis=1)]
                own["weights"] = np.where(own[SHARES][..., None] > 1e-100, own["weights"], likeliest[:, None])
        study = replace(self.study, decisions=self.study.decisions.of_subjects(who))
        return replace(self, study=study, who=f"subject {short(name)!r}")._alone(own)

    def anyone(self, draws: Values, rng: np.random.Generator) -> "Belief":
        """A new subject for each of our `draws`. Its `mean` is at the mean of any covariates."""
        variation = self.variation
        mean, members, differ = draws["weights"], "subjects", variation.kind != "pooled"
        if variation.types:
            mean = np.einsum("di,dik->dk", self._shares_of_decisions(draws), mean)
            members = "types" + " and subjects" * differ
        found = replace(self, mean=mean, members=members, who="the types together")
        if differ or self.study.covariates:
            who = "one of the subjects, at random," if variation.kind == "separate" else "a new subject"
            found = replace(found, who=who, notes=(ANY_SUBJECT,))
        return found._alone(variation.any_subject(draws, self.problem.finite, rng))

    def _alone(self, own: Values) -> "Belief":
        """With one subject's draws. Where types switch between occasions, it is of a random one, not the first."""
        types = self.variation.types and Types(*self.variation.types[:2])
        if types and types.per == "step" and self.study.decisions.independent:
            own[SHARES], types = self._shares_of_decisions(own), Types(types.count, "episode")
            del own[SWITCHING]
        return replace(self, variation=Variation(types=types), sampled=own)

    def _shares_of_decisions(self, draws: Values) -> Floats:
        """(draw, K) for one subject. Where types switch, `shares` are those of first steps alone."""
        chances, shares = draws[SHARES], 0 * draws[SHARES]
        seen = self.variation.classes.sequences(self.study.decisions)
        steps = np.bincount(np.minimum(seen.step, MIXED_AFTER))
        if SWITCHING not in draws or not steps.any():
            return chances
        for share in steps / steps.sum():
            shares, chances = shares + share * chances, np.einsum("di,dij->dj", chances, draws[SWITCHING])
        return shares

    def of_one_type(self) -> "Belief":
        """Of one subject's: in each draw, the agent of a type that is drawn by its share of the decisions."""
        if not (self.variation.types and (draws := self.sampled)):
            return self
        which = pick(self._shares_of_decisions(draws), np.random.default_rng(self.seed))
        own = {name: x[np.arange(len(which)), which] for name, x in self.variation.each_type(draws).items()}
        return replace(self, variation=Variation(), sampled=own)

    def state_gamma(self) -> str:
        """The way round what an inferred gamma cannot do."""
        return f"Fit again with a stated gamma; this fit's estimate is gamma={self.estimate['gamma']:.4g}"

    def given_transitions(self) -> "Belief":
        """With their estimate taken for the truth, as the likelihood took it."""
        if not self.shifts:
            return self
        if self.sampled:
            return replace(self, sampled=narrowed(self.problem, self.sampled, self.shifts), shifts=None)
        assert self.covariance is not None
        own = self.covariance - added_covariance(self.shifts["weights"])
        return replace(self, covariance=own, shifts=None)

    @cached_property
    def uncertain(self) -> bool:
        """Whether there are draws."""
        return bool(self.sampled or (self.covariance is not None and np.isfinite(self.covariance).all()))

    def draws(self, most: int) -> Values:
        """(draw, ...) from the posterior or the normal approximation. With neither, the estimate alone."""
        if self.sampled:
            return spread_out(self.sampled, most)
        if self.covariance is None or not self.uncertain:
            return one_draw(self.estimate)
        rng = np.random.default_rng(self.seed)
        problem, mean = self.problem, self.estimate["weights"]
        found = draws_around(problem, mean, self.covariance, self.df, self.shifts, most, rng)
        return found | (
            {NU: np.full(len(found["weights"]), self.estimate[NU])} if NU in self.estimate else {}
        )
