"""An inference problem. It has no room for the true reward, policy or noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.model.assumptions import Model
from irlx.model.behaviour import Behaviour
from irlx.model.choices import Choices
from irlx.model.comparisons import Comparisons
from irlx.model.demands import demands_of
from irlx.model.evidence import Evidence, Picks
from irlx.model.outline import Outline
from irlx.model.panel import Panel
from irlx.model.parameters import Block, Parameters
from irlx.model.population import Population
from irlx.model.terms import Terms, in_units, summed
from irlx.model.types import Types
from irlx.model.variation import Variation


@dataclass(frozen=True, eq=False)
class Problem(Behaviour):
    """Its parameters and its likelihood are one agent's. `generative.GenerativeModel` joins those of all."""

    model: Model
    other_evidence: tuple[Evidence, ...] = ()
    decisions: Decisions | None = None  # behind the counts, where their order and owners are known
    population: Population | None = None  # of the decisions' subjects
    types: Types | None = None

    @property
    def variation(self) -> Variation:
        return Variation(self.population, self.types)

    @property
    def outline(self) -> Outline:
        task = self.basis.family, self.dynamics.size, self.basis.n_weights
        demands = demands_of(self.planner)
        plans = self.planner.gamma > 0
        return Outline(self.model, *task, self.other_evidence, self.population, demands, self.types, plans)

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return (Choices(self.counts), *self.other_evidence) if self.needs_plans else self.other_evidence

    @property
    def needs_plans(self) -> bool:
        """Comparisons alone need none, except to rule out infinite values."""
        return bool(not self.comparisons or self.counts.any() or self.planner.loops.any())

    @property
    def comparisons(self) -> Comparisons | None:
        return next((kind for kind in self.other_evidence if isinstance(kind, Comparisons)), None)

    @property
    def owned(self) -> list[Comparisons]:
        """The other evidence that says whose it is."""
        return [kind for kind in self.other_evidence if isinstance(kind, Comparisons)]

    @cached_property
    def parameters(self) -> Parameters:
        others = (block for kind in self.other_evidence for block in kind.blocks)
        weights = Block("weights", self.model.prior, (self.basis.n_weights,))
        return Parameters([weights, *self.model.behaviour, *others])

    def times(self, factors: Floats) -> Self:
        evidence = tuple(kind.times(factors) for kind in self.other_evidence)
        return replace(super().times(factors), other_evidence=evidence)

    def at(self, values: Values, planner: Planner | None = None) -> Self:
        known = super().at(values, planner)
        if not self.model.gamma:
            return known
        evidence = tuple(kind.at(known.planner.gamma) for kind in known.other_evidence)
        return replace(known, other_evidence=evidence)

    @property
    def task(self) -> "Problem":
        """The one whose plans are recommended. A learner's own states are its decisions."""
        return self

    def by_rows(self, values: Values) -> tuple["Problem", Values]:
        """The same agent with rewards that are linear in its weights, and its `values` (...) as that one's."""
        return self, values

    def tangent(self, values: Values) -> tuple["Problem", Values]:
        """Likewise near one value of the parameters, with a weight for each of ours."""
        return self, values

    def side_by_side(self, panel: Panel) -> "Problem":
        """Its subjects as one agent in the `panel`, whose weights are all of theirs."""
        assert self.decisions
        own, planner = panel.locate(self.decisions), Planner(panel.dynamics, self.planner.gamma)
        evidence = tuple(kind.by_subject(panel.n_subjects) for kind in self.owned)
        return Problem(
            planner, panel.basis(self.paid_basis), own.counts(), self.model, evidence, own, types=self.types
        )

    def observations(self, apart: bool = False) -> Decisions:
        """The decisions, and then the other evidence, as rows whose `pair` is an outcome.

        The outcomes are the pairs, and then each kind's. Each answer is an episode, and if `apart` has a row of its
        own wherever it has a type of its own.
        """
        assert self.decisions
        seen = self.variation.classes.sequences(self.decisions)
        for kind in self.owned:
            seen = seen.then(kind.subject, kind.counts, apart and self.variation.classes.per != "subject")
        return seen

    def with_counts(self, counts: Floats) -> Self:
        """With these `counts` (..., outcomes)."""
        choices, *others = np.split(counts, self._edges[:-1], axis=-1)
        evidence = tuple(replace(kind, counts=own) for kind, own in zip(self.owned, others, strict=True))
        return replace(self, counts=choices, other_evidence=evidence)

    def of_subjects(self, subjects: Ints) -> Self:
        """With their evidence alone, numbered in that order."""
        assert self.decisions
        evidence = tuple(kind.of_subjects(subjects) for kind in self.owned)
        seen = self.decisions.of_subjects(subjects)
        return self.of_others(seen, self.variation.of_subjects(subjects), evidence)

    def of_others(self, seen: Decisions, variation: Variation, evidence: tuple[Evidence, ...] = ()) -> Self:
        """The same task and model, for other subjects and their evidence."""
        return type(self)(self.planner, self.basis, seen.counts(), self.model, evidence, seen, *variation)

    @property
    def _edges(self) -> Ints:
        return np.cumsum([self.dynamics.n_pairs, *(len(kind.counts) for kind in self.owned)])

    def closure(self, terms: Terms | None = None) -> Closure:
        """From the flat parameters to the log-likelihood, by our own planner. Any `terms` replace the counts."""
        size, parts, ends = self.parameters.size, [], iter(self._edges[not self.needs_plans :])
        for kind in self.evidence:
            if isinstance(kind, Picks):
                at = slice((end := next(ends)) - len(kind.counts), end)
                parts.append(kind.bound(self, Terms(terms.counts[at], terms.chances[at]) if terms else None))
            else:
                parts.append(kind.closure(self))
        whole = summed(parts, size) if self.other_evidence else parts[0]
        if self.model.log_units is None:
            return whole
        return in_units(whole, self.model.log_units, self.parameters.place("gamma"), size)

    def log_chances(self, values: Values) -> Floats:
        """(..., outcomes) the log-probability of each."""
        choices, values = self.log_policy(**values), self.parameters.values(**values)
        others = [kind.pointwise(self, values) for kind in self.owned]
        return np.concatenate([choices, *others], axis=-1) if others else choices

    def log_wins(self, values: Values) -> Floats:
        """(..., m) those of the comparisons alone."""
        return self.owned[0].pointwise(self, self.parameters.values(**values))

    def log_likelihood(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """(...) of all the evidence, with the arguments of `log_policy`."""
        values = self.parameters.values(*ordered, **named)
        return np.sum([kind.log_likelihood(self, values) for kind in self.evidence], axis=0)

    @cached_property
    def _compiled(self) -> Closure:
        return self.fresh().closure()

    def gradient(self, *ordered: ArrayLike, **named: ArrayLike) -> Values:
        """Of `log_likelihood` at one value, by each parameter that is not fixed. It is NaN where that is not finite.

        Each thread needs a `fresh` problem.
        """
        layout, values = self.parameters, self.parameters.values(*ordered, **named)
        if any(values[name].shape != shape for name, shape in layout.shapes.items()):
            raise ValueError(f"gradient takes one value of each parameter, with the shapes {layout.shapes}.")
        finite = np.isfinite(self._compiled(layout.flat(values), gradient := np.zeros(layout.size)))
        found = layout.named(gradient if finite else np.full(layout.size, np.nan))
        return {name: x for name, x in found.items() if name not in layout.fixed}
