"""The parts of the data that `compare` leaves out, and their scores under one fit."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from irlx.analysis.belief import log_mean, spread_out
from irlx.analysis.loo import Scores, leave_one_out, leave_subjects_out, leave_units_out
from irlx.analysis.subjects import Everyone, shared_draws
from irlx.analysis.types import each_draw
from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.fitting.prepare import Recipe, estimate
from irlx.fitting.result import Fit
from irlx.fitting.unknowns import Unknowns
from irlx.mcmc.context import Progress
from irlx.mcmc.posterior import Values, one_draw
from irlx.methods import METHODS
from irlx.methods.hierarchy.marginal import Marginal, marginal
from irlx.model.config import build
from irlx.model.problem import Problem
from irlx.model.types.hidden import hidden_of

Unit = Literal["decision", "episode", "subject"]
BY_HOLDOUT = "Give each fit the same --holdout, and pass --unit holdout."
SCORED_DRAWS, NEW_SUBJECT_DRAWS = 2000, 800


def how_many(decisions: Decisions, unit: Unit) -> int:
    if unit == "episode":
        return int(decisions.episode.max()) + 1 if decisions.step.any() or not decisions.independent else 0
    return len(decisions.subjects) if unit == "subject" else int(decisions.count.sum())


class Units(NamedTuple):
    """m distinct ones."""

    unit: Unit
    counts: sparse.csr_array  # (m, n)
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
            return cls(
                unit,
                sparse.eye_array(rows.n_pairs, format="csr")[rows.pair],
                rows.subject,
                rows.count,
                rows.episode,
            )
        every, rng = decisions.counts(unit), np.random.default_rng(0)
        owner = np.arange(every.shape[0]) if unit == "subject" else decisions.subject[decisions.firsts]
        signature = every @ rng.random(decisions.n_pairs) + (
            rng.random(owner.max() + 1)[owner] if by_subject else 0
        )
        _, first, times = np.unique(
            np.arange(len(owner)) if apart else signature, return_index=True, return_counts=True
        )
        return cls(
            unit,
            every[np.sort(first)],
            owner[np.sort(first)],
            times[np.argsort(first)].astype(float),
            np.sort(first),
        )

    def take(self, which: Ints) -> "Units":
        return Units(self.unit, self.counts[which], self.owner[which], self.times[which], self.number[which])

    def renumbered(self, pairs: Ints, n_pairs: int, subjects: Ints | None = None) -> "Units":
        """`pairs` has a new number for each of `counts.indices`."""
        counts = sparse.csr_array((self.counts.data, pairs, self.counts.indptr), (len(self.owner), n_pairs))
        return self._replace(counts=counts, owner=self.owner if subjects is None else subjects[self.owner])

    def rows(self, subjects: tuple[str, ...]) -> Decisions:
        owners = np.repeat(self.owner, np.diff(self.counts.indptr))
        return Decisions.tallied(
            self.counts.shape[1], self.counts.indices, self.counts.data, owners, subjects
        )


class LeftOut:
    """The `units` of one fit, in its own numbers."""

    def __init__(self, fit: Fit, units: Units, progress: Progress) -> None:
        self.fit, self.belief, self.units, self.progress = (
            fit,
            fit.belief.given_transitions(),
            units,
            progress,
        )
        self.decisions, self.population = fit.study.decisions, fit.belief.population
        self.unconverged = self.rough = 0  # refits, and subjects

    def _in_panel(self, agent: Problem, units: Units) -> tuple[Everyone, sparse.csr_array]:
        everyone = Everyone.of(agent, self.decisions)
        rows = everyone.panel.locate(units.rows(self.decisions.subjects))
        return everyone, units.renumbered(rows.pair, rows.n_pairs).counts

    def _new_subjects(self, agent: Problem, draws: Values, subjects: Ints) -> Marginal:
        assert self.population
        shared = shared_draws(draws, NEW_SUBJECT_DRAWS)
        theirs = replace(agent, decisions=self.decisions.of_subjects(subjects))
        rng = np.random.default_rng(self.belief.seed)
        found = marginal(theirs, self.population.design[subjects], shared, rng, self.progress)
        self.rough += found.rough
        return found

    def _rows(self, units: Units) -> Bools:
        return np.isin(
            self.decisions.subject if units.unit == "subject" else self.decisions.episode, units.number
        )

    def _with_types(self, agent: Problem, draws: Values, units: Units) -> Floats:
        """(draw, units) log-likelihoods. `units` are in order."""
        types, seen = self.belief.types, self.decisions.take(np.flatnonzero(self._rows(units)))
        assert types
        hidden, owner = hidden_of(types, seen), np.unique(seen.subject[seen.firsts], return_inverse=True)[1]
        log_densities = (
            hidden.log_densities(policies, values) for values, policies in each_draw(agent, types, draws)
        )
        if types.per == "subject":
            return np.array([row[units.number] for row in log_densities])
        return np.array(
            [np.bincount(owner, row) if units.unit == "subject" else row for row in log_densities]
        )

    def by_reweighting(self) -> Scores:
        belief, setting = self.belief, self.belief.fitted()
        if belief.types:
            return leave_units_out(self._with_types(setting.problem, belief.draws(SCORED_DRAWS), self.units))
        if not self.population:
            return leave_one_out(
                belief, setting.log_policy, setting.planner.cost, self.units.counts, self.progress
            )
        if self.units.unit != "subject":
            everyone, counts = self._in_panel(setting.problem, self.units)
            size = everyone.problem.dynamics.size.transitions
            return leave_one_out(belief, everyone.log_policy, size, counts, self.progress)
        return leave_subjects_out(
            self._new_subjects(setting.problem, belief.draws(NEW_SUBJECT_DRAWS), self.units.owner).log_p
        )

    def _without(self, units: Units) -> Decisions:
        if self.belief.types:
            kept = self.decisions.take(np.flatnonzero(~self._rows(units)))
            return kept.of_subjects(np.unique(kept.subject)) if kept.subjects else kept
        if not self.population:
            return Decisions.from_counts(self.decisions.counts() - units.counts.sum(axis=0))
        # Rows stay, with a count of 0, so that every subject keeps their number and their states.
        rows, gone = self.decisions.tally(), units.rows(self.decisions.subjects)
        taken = sparse.csr_array((gone.count, (gone.subject, gone.pair)), (len(rows.subjects), rows.n_pairs))
        return replace(rows, count=rows.count - taken[rows.subject, rows.pair])

    def by_refitting(self, which: Ints, threads: int | None) -> Floats:
        """The score of each of those units under a fit without them all."""
        belief, settings, units = self.belief, self.fit.summary["settings"], self.units.take(which)
        assert belief.model
        study = replace(belief.study, decisions=self._without(units))
        method = build(METHODS, {key: x for key, x in settings["method"].items() if key != "errors"})
        if belief.types and not self.fit.converged:  # nor would its refits, after all their steps
            method = method.model_copy(update={"max_samples": 0})
        own_prior = "prior" in settings and not self.fit.summary["prior_scale"]
        recipe = Recipe(
            belief.gamma,
            belief.family,
            method,
            belief.model,
            own_prior,
            belief.seed,
            self.population,
            belief.types,
        )
        setup, found = estimate(
            study, Unknowns.of(study, belief.gamma, belief.family), recipe, threads, self.progress
        )
        assert found.model and found.values
        self.unconverged += found.converged is False
        agent = replace(setup.problem, model=found.model)
        draws = one_draw(found.values)
        if found.posterior:
            draws = spread_out(found.posterior.pooled, SCORED_DRAWS)
        if belief.types:
            return logsumexp(log_densities := self._with_types(agent, draws, units), axis=0) - np.log(
                len(log_densities)
            )
        if self.population and units.unit == "subject":
            return self._new_subjects(agent, draws, units.owner).averaged
        everyone, counts = self._in_panel(agent, units) if self.population else (None, units.counts)

        def score(batch: Values) -> Floats:
            log_policy = everyone.log_policy(batch) if everyone else agent.log_policy(**batch)
            return (counts @ log_policy.T).T

        return log_mean(score, draws, counts.shape[1], self.progress, "scoring")
