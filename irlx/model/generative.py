"""The whole model of a problem's observations: its chances, its pointwise terms and its simulation.

However they vary, its agents are K types in one MDP. One agent is one type. Where subjects have weights of their own,
that MDP has a part for each, and its weights are all of theirs.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values, one_draw
from irlx.model.panel import Panel
from irlx.model.parameters import TRANSITIONS
from irlx.model.population import SUBJECT_WEIGHTS, every_subject, known_subject
from irlx.model.problem import Problem
from irlx.model.replicates import Replicates, TypeDraw
from irlx.model.types.hidden import Hidden, Tally, hidden_of

VALUES_AT_ONCE = 200_000


class GenerativeModel:
    """Its own pairs and outcomes are those of `agent`. `origin` gives the problem's for each."""

    def __init__(self, problem: Problem, walks: bool = False) -> None:
        """Only subjects who plan, or whose `walks` are to be simulated, need the states that they did not visit."""
        assert problem.decisions
        self.problem, self.variation, self.types = problem, problem.variation, problem.variation.classes
        self.agent, self.panel, pairs = problem.fresh(), None, np.arange(problem.dynamics.n_pairs)
        if problem.population:
            gamma, seen = problem.planner.gamma, problem.decisions
            closed = walks or (gamma > 0 and len(seen.pair) > 0)
            self.panel = panel = Panel(problem.dynamics, seen, closed=closed)
            self.agent, pairs = problem.side_by_side(panel), panel.pair
        self.n_pairs = len(pairs)
        self.agents = [self.agent, *(self.agent.fresh() for _ in range(self.types.count - 1))]
        answers = sum(len(kind.counts) for kind in problem.owned)
        self.origin = np.r_[pairs, problem.dynamics.n_pairs + np.arange(answers)]
        self.travellers = []  # subjects who share a network, which takes one reward at a time
        if self.panel and problem.planner.network is not problem.dynamics:
            each = (
                self.panel.part(i, problem.planner, problem.basis)[0] for i in range(self.panel.n_subjects)
            )
            self.travellers = [replace(problem, planner=planner) for planner in each]
        plans = sum(one.planner.cost for one in self.travellers or [self.agent])
        self.cost = self.types.count * (plans + answers)  # of a draw, in transitions

    def located(self, decisions: Decisions) -> Decisions:
        """From the problem's outcomes to our own."""
        if not self.panel:
            return decisions
        whole = self.problem.dynamics.n_pairs
        chosen, pair = decisions.pair < whole, decisions.pair + self.n_pairs - whole
        pair[chosen] = self.panel.find(decisions.subject[chosen], decisions.pair[chosen])
        return replace(decisions, n_pairs=decisions.n_pairs + self.n_pairs - whole, pair=pair)

    def pooled(self, decisions: Decisions) -> Decisions:
        """And back, for pairs."""
        if not self.panel:
            return decisions
        return replace(decisions, n_pairs=self.problem.dynamics.n_pairs, pair=self.origin[decisions.pair])

    def pool(self, amounts: Floats) -> Floats:
        """(K, own) to (K, the problem's), for pairs or for outcomes."""
        origin = self.origin[: amounts.shape[1]]
        return np.array([np.bincount(origin, row, self.problem.dynamics.n_pairs) for row in amounts], float)

    @cached_property
    def observations(self) -> Decisions:
        return self.agent.observations(apart=True)

    @cached_property
    def hidden(self) -> Hidden:
        return hidden_of(self.types, self.observations)

    def by_type(self, function: Callable[[Problem, Values], Floats], values: Values) -> Floats:
        """(..., K, m) a `function` of an agent and its values."""
        if self.travellers:
            rows = (
                [function(one, known_subject(own, i)) for i, one in enumerate(self.travellers)]
                for own in self.variation.each(values)
            )
            return np.stack([np.concatenate(row, axis=-1) for row in rows], axis=-2)
        each = zip(self.agents, self.variation.each(values), strict=True)
        return np.stack(
            [self._of_panel(function, *one) if self.panel else function(*one) for one in each], axis=-2
        )

    def _of_panel(
        self, function: Callable[[Problem, Values], Floats], agent: Problem, values: Values
    ) -> Floats:
        """One plan serves all subjects, so one who would have infinite values as this type must be set apart."""
        found = function(agent, every_subject(values))
        if self.types.count == 1 or agent.model.written or not (failed := np.isnan(found).any(axis=-1)).any():
            return found
        assert self.panel
        weights, shared = values[SUBJECT_WEIGHTS], values.keys() & {"eta", TRANSITIONS}
        flat = {name: np.broadcast_to(values[name][..., None], weights.shape[:-1]).ravel() for name in shared}
        finite = self.problem.finite(flat | {"weights": weights.reshape(-1, weights.shape[-1])})
        kept = finite.reshape(weights.shape[:-1]) | ~np.expand_dims(failed, -1)
        stand_in = np.take_along_axis(weights, kept.argmax(axis=-1)[..., None, None], -2)
        found = function(
            agent, every_subject(values | {SUBJECT_WEIGHTS: np.where(kept[..., None], weights, stand_in)})
        )
        found[..., : self.n_pairs][~kept[..., self.panel.subject]] = np.nan
        return found

    def log_policies(self, values: Values) -> Floats:
        """(..., K, pairs). A subject who would have infinite values as some type acts as one that they can be."""
        found = self.by_type(lambda agent, own: agent.log_policy(**own), values)
        if self.types.count == 1 or not (infinite := np.isnan(found)).any():
            return found
        possible = np.take_along_axis(found, infinite.argmin(axis=-2, keepdims=True), -2)
        return np.where(infinite, possible, found)

    def log_chances(self, values: Values) -> Floats:
        """(..., K, outcomes). Where values would be infinite, nothing can happen."""
        return np.fmax(self.by_type(type(self.agent).log_chances, values), -np.inf)

    def each_draw(
        self, draws: Values, function: Callable[[Values], Floats] | None = None
    ) -> Iterator[tuple[Values, Floats]]:
        """Each of `draws` (draw, ...), with its `log_chances` or another such `function`."""
        step = int(np.clip(VALUES_AT_ONCE // len(self.origin), 1, 20))
        for begin in range(0, len(draws["weights"]), step):
            batch = {name: x[begin : begin + step] for name, x in draws.items()}
            for i, found in enumerate((function or self.log_chances)(batch)):
                yield {name: x[i] for name, x in batch.items()}, found

    def attribute(self, values: Values, log_chances: Floats, rng: np.random.Generator | None = None) -> Tally:
        """The log-likelihood, and each type's counts: those expected or, with `rng`, those of a draw of the types."""
        if self.variation.types:
            chances = np.exp(log_chances)
            return self.hidden.draw(chances, values, rng) if rng else self.hidden.expect(chances, values)
        counts = self.observations.counts()
        return Tally(float(log_chances[0, counts > 0] @ counts[counts > 0]), counts[None], np.ones((1, 1)))

    def each_agent(
        self, values: Values, most: int, rng: np.random.Generator
    ) -> Iterator[tuple[Values, Floats, Floats]]:
        """Each type, with one draw of who has it, or at `most` so many of its subjects.

        It gives their values, their counts of the problem's outcomes, and those of their whole type.
        """
        each = self.attribute(values, self.log_chances(values), rng).counts
        for own, counts, whole in zip(self.variation.each(values), each, self.pool(each), strict=True):
            if not self.panel:
                yield own, whole, whole
                continue
            owner = np.concatenate([self.panel.subject, *(kind.subject for kind in self.problem.owned)])
            for i in rng.permutation(np.unique(owner[counts > 0]))[:most]:
                theirs = np.bincount(self.origin[owner == i], counts[owner == i], len(whole)) * 1.0
                yield {name: x[0] for name, x in known_subject(one_draw(own), i).items()}, theirs, whole

    def log_likelihood(self, values: Values) -> float:
        return self.attribute(*next(self.each_draw(one_draw(values)))).log_likelihood

    def pointwise(self, draws: Values) -> Floats:
        """(draw, terms) the log-likelihood of each part that is independent given the parameters.

        Those are the outcomes or, with types, the subjects or episodes.
        """
        if not self.variation.types:
            return self.log_chances(draws)[:, 0]
        return np.array([self.hidden.log_densities(np.exp(x), values) for values, x in self.each_draw(draws)])

    def terms_of(
        self, counts: sparse.csr_array, owner: Ints, number: Ints, by_subject: bool
    ) -> sparse.csr_array:
        """(units, terms) how often each unit holds each term.

        A unit has `counts` (units, the problem's outcomes) and an `owner`, and is the subject or episode `number`.
        """
        if self.variation.types:
            unit = self.hidden.owner if by_subject else np.arange(len(self.hidden.owner))
            shape = max(unit.max(), number.max()) + 1, len(unit)
            return sparse.csr_array((np.ones(len(unit)), (unit, np.arange(len(unit)))), shape)[number]
        whose = owner.repeat(np.diff(counts.indptr))
        own = self.located(Decisions.tallied(counts.shape[1], counts.indices, counts.data, whose)).pair
        return sparse.csr_array((counts.data, own, counts.indptr), (len(owner), len(self.origin)))

    def replicates(self, seen: Decisions, room: int, longest: int | None = None) -> Replicates:
        """Of decisions in the problem's pairs. They come in our own."""
        return Replicates(self.located(seen), self.agent.dynamics, room, longest, self.types)

    def draw_types(self, values: Values, rng: np.random.Generator) -> TypeDraw:
        return TypeDraw.of(self.types, values, len(self.observations.subjects), rng)

    def answering(self, tie: bool) -> "GenerativeModel":
        """As if every comparison had been a tie, or none: its `win_chances` are then of that."""
        if not ((kind := self.problem.comparisons) and kind.has_ties):
            return self
        evidence = (replace(kind, tie=np.full(kind.size, tie)),)
        return GenerativeModel(
            replace(self.problem, other_evidence=evidence), bool(self.panel and self.panel.closed)
        )

    def win_chances(self, values: Values, drawn: TypeDraw) -> tuple[Floats, Floats]:
        """(m,) each: that the better path of each comparison wins, before and after the subjects' types are `drawn`."""
        (kind,) = self.agent.owned
        logs = self.by_type(lambda agent, own: agent.log_wins(own), values)
        each, shares = np.exp(logs), drawn.chances[kind.subject * bool(len(self.types.steps)), 0]
        before = np.sum(shares.T * each, axis=0).clip(0, 1)
        theirs = each[drawn.subjects[kind.subject], np.arange(len(before))]
        return before, theirs if self.types.per == "subject" else before
