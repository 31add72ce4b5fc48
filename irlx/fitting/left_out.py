"""The parts of the data that `compare` leaves out, and their scores under one fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from irlx.analysis.draws import batches, spread_out
from irlx.analysis.loo import Scores, leave_one_out, leave_subjects_out
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.fitting.prepare import Recipe, estimate
from irlx.fitting.result import Fit
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values, one_draw
from irlx.methods import METHODS
from irlx.methods.hierarchy.marginal import Marginal, marginal
from irlx.model.config import build
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.variation import Unit, shared_draws

BY_HOLDOUT = "Give each fit the same --holdout, and pass --unit holdout."
SCORED_DRAWS, NEW_SUBJECT_DRAWS = 2000, 800


def how_many(decisions: Decisions, unit: Unit) -> int:
    if unit == "episode":
        return int(decisions.episode.max()) + 1 if decisions.step.any() or decisions.count.max() == 1 else 0
    return len(decisions.subjects) if unit == "subject" else int(decisions.count.sum())


class Units(NamedTuple):
    """m distinct ones."""

    unit: Unit
    counts: sparse.csr_array  # (m, outcomes)
    owner: Ints  # (m,) subjects; it means nothing unless they were told apart
    times: Floats  # (m,) how many there are of each
    number: Ints  # (m,) of one such episode or subject

    @classmethod
    def of(cls, decisions: Decisions, unit: Unit, by_subject: bool, apart: bool = False) -> "Units":
        """Those with the same counts are one, unless they are kept `apart`."""
        if how_many(decisions, unit) < 2:
            raise InputError(f"The data have fewer than two {unit}s, so none can be left out. {BY_HOLDOUT}")
        if unit == "decision":
            rows = decisions.tally() if by_subject else Decisions.from_counts(decisions.counts())
            each = sparse.eye_array(rows.n_pairs, format="csr")[rows.pair]
            return cls(unit, each, rows.subject, rows.count, rows.episode)
        every, rng = decisions.counts(unit), np.random.default_rng(0)
        owner = np.arange(every.shape[0]) if unit == "subject" else decisions.subject[decisions.firsts]
        key = every @ rng.random(decisions.n_pairs) + by_subject * rng.random(owner.max() + 1)[owner]
        key = np.arange(len(key)) if apart else key
        _, first, times = np.unique(key, return_index=True, return_counts=True)
        first, times = np.sort(first), times[np.argsort(first)]
        return cls(unit, every[first], owner[first], times.astype(float), first)

    def take(self, which: Ints) -> "Units":
        return Units(self.unit, self.counts[which], self.owner[which], self.times[which], self.number[which])

    def terms_in(self, model: GenerativeModel) -> sparse.csr_array:
        return model.terms_of(self.counts, self.owner, self.number, self.unit == "subject")

    def renumbered(self, pairs: Ints, n_pairs: int, subjects: Ints | None = None) -> "Units":
        """`pairs` has a new number for each of `counts.indices`."""
        counts = sparse.csr_array((self.counts.data, pairs, self.counts.indptr), (len(self.owner), n_pairs))
        return self._replace(counts=counts, owner=self.owner if subjects is None else subjects[self.owner])


def recipe_of(fit: Fit) -> Recipe:
    """To fit other decisions in the same way."""
    belief, settings = fit.belief, fit.summary["settings"]
    method = build(METHODS, settings["method"])
    if "max_samples" in settings["method"] and not fit.converged:  # nor would its refits
        method = method.model_copy(update={"max_samples": 0})
    own_prior = "prior" in settings and not fit.summary["prior_scale"]
    return Recipe(belief.family, belief.gamma, belief.model, belief.variation, method, own_prior, belief.seed)


class LeftOut:
    """The `units` of one fit, in its own numbers."""

    def __init__(self, fit: Fit, units: Units, progress: Progress) -> None:
        self.fit, self.belief = fit, fit.belief.given_transitions()
        self.units, self.progress = units, progress
        self.strangers = self.belief.variation.draws_subjects and units.unit == "subject"
        self.unconverged = self.rough = 0  # refits, and subjects

    def _as_strangers(self, problem: Problem, draws: Values, units: Units) -> Marginal:
        rng = np.random.default_rng(self.belief.seed)
        shared = shared_draws(spread_out(draws, NEW_SUBJECT_DRAWS))
        found = marginal(problem.of_subjects(units.owner), shared, rng, self.progress)
        self.rough += found.rough
        return found

    def by_reweighting(self) -> Scores:
        belief, units = self.belief, self.units
        if self.strangers:
            draws = belief.draws(NEW_SUBJECT_DRAWS)
            return leave_subjects_out(self._as_strangers(belief.problem, draws, units).log_p)
        model = GenerativeModel(belief.problem)
        return leave_one_out(belief, model, units.terms_in(model), self.progress)

    def _without(self, units: Units) -> Study:
        """Every subject keeps their number, and every comparison its row."""
        study, variation = self.belief.study.by_decision, self.belief.variation
        seen, gone, n = study.decisions, units.counts.tocoo(), study.decisions.n_pairs
        if "decision" not in variation.units(seen):  # so the rest keep their order
            seen = seen.take(np.flatnonzero(~np.isin(getattr(seen, units.unit), units.number)))
        elif (
            variation.tells_subjects_apart
        ):  # rows stay, with a count of 0, so that every subject keeps their states
            seen, shape = seen.tally(), (len(seen.subjects), gone.shape[1])
            taken = sparse.csr_array((gone.data, (units.owner[gone.row], gone.col)), shape)
            if len(seen.pair):
                seen = replace(seen, count=seen.count - taken[seen.subject, seen.pair])
        else:
            seen = Decisions.from_counts(seen.counts() - gone.sum(axis=0)[:n])
        answers = study.comparisons
        compared = answers and answers._replace(count=answers.count - gone.sum(axis=0)[n:])
        return replace(study, decisions=seen, comparisons=compared)

    def by_refitting(self, which: Ints, threads: int | None) -> Floats:
        """The score of each of those units under a fit without them all."""
        belief, units, recipe = self.belief, self.units.take(which), recipe_of(self.fit)
        if getattr(recipe.method, "errors", None):  # what is left may have no clusters
            recipe = replace(recipe, method=recipe.method.model_copy(update={"errors": None}))
        setup, found = estimate(self._without(units), recipe, threads, self.progress)
        assert found.model and found.values
        self.unconverged += found.converged is False
        whole = setup.problem.with_counts(belief.problem.observations().counts())
        whole = replace(whole, model=found.model, decisions=belief.problem.decisions)
        draws = found.posterior.pooled if found.posterior else one_draw(found.values)
        draws = spread_out(draws, SCORED_DRAWS)
        if self.strangers:
            return self._as_strangers(whole, draws, units).averaged
        terms = units.terms_in(model := GenerativeModel(whole))
        parts = batches(draws, len(model.origin), self.progress, "scoring")
        totals = [logsumexp(terms @ model.pointwise(batch).T, axis=1) for batch in parts]
        return logsumexp(totals, axis=0) - np.log(len(draws["weights"]))
