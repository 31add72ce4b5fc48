"""A problem whose agent is a learner. Its states are the decisions, and its chances are given what came before each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import VALUE, Closure
from irlx.mcmc.posterior import Values
from irlx.mdp.planner import Planner
from irlx.model.agents import Softmax
from irlx.model.agents.learner import Learner
from irlx.model.assumptions import Model
from irlx.model.learning import rule
from irlx.model.learning.basis import LearnerBasis
from irlx.model.learning.layout import Layout, lay_out, learning_of
from irlx.model.learning.likelihood import OPTIONS, one_learner
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Problem
from irlx.model.rewards import RewardBasis, as_table
from irlx.model.terms import Terms
from irlx.model.written.problem import WrittenProblem


@dataclass(frozen=True, eq=False)
class LearnerProblem(WrittenProblem):
    basis: LearnerBasis

    @property
    def _layout(self) -> Layout:
        """The basis keeps it, for all copies of the problem."""
        if "layout" not in vars(self.basis):
            vars(self.basis)["layout"] = lay_out(self.basis, self.model.agent == Learner(update="sarsa"))
        return vars(self.basis)["layout"]

    def _by_agent(self, counts: Floats) -> tuple[Closure, Terms, Ints]:
        learning = learning_of(self._layout, self.basis, counts)
        return Closure(one_learner, learning), learning.terms, self._layout.order

    def in_task(self, amounts: Floats) -> Floats:
        """(n,) summed for each pair of the task."""
        timeline = self.basis.timeline
        return np.bincount(timeline.option[self.basis.option], amounts, timeline.mdp.dynamics.n_pairs) * 1.0

    @property
    def task(self) -> WrittenProblem:
        model = replace(self.model, agent=Softmax())
        return WrittenProblem(
            self.basis.planner.fresh(), self.basis.rewards, self.in_task(self.counts), model
        )

    def greedy_policy(self, values: Values) -> Floats:
        """Over the pairs of the task."""
        return self.task.greedy_policy(values)

    def discounts(self, values: Values) -> None:
        return None

    def at(self, values: Values, planner: Planner | None = None) -> Self:
        return self

    def tangent(self, values: Values) -> tuple[Problem, Values]:
        """Its features are the derivatives of the log-chances, and then those themselves."""
        weights = values["weights"].reshape(-1, k := self.basis.n_weights).mean(axis=0)
        columns = np.array([*self.derivatives(weights), self.log_chances({"weights": weights})])
        basis, model = RewardBasis("features", as_table(columns.T)), Model(Normal(loc=0), Fixed())
        plain = Problem(self.planner, basis, self.counts, model, (), self.decisions)
        return plain, plain.parameters.values(np.eye(k + 1)[-1])

    @cached_property
    def _watched(self) -> Closure:
        return self.closure_by_agent()

    def signals(self, values: Values) -> Floats:
        """(..., 4 n) each pair's log-chance, then its value, and then its step's outcome and prediction error."""
        closure, layout, k = self._watched, self._layout, len(self.basis.written.terms)
        weights, passes = values["weights"].reshape(-1, self.basis.n_agents, k), closure.data.passes
        found = np.empty((len(weights), 4, len(layout.order)))
        edges = layout.spans[layout.edges[:, 0], OPTIONS]
        steps, x, out = layout.steps[layout.step].T, np.ones(k + 3), np.empty(k + 3)
        for each, signals in zip(weights, found, strict=True):
            for agent, at in enumerate(map(slice, edges[:-1], edges[1:])):
                x[:k], x[-1] = each[agent], agent
                closure(x, out, VALUE)
                gamma = passes.parameters[steps[rule.CELL, at], rule.GAMMA]
                signals[1, at] = passes.values[: at.stop - at.start]
                signals[2, at] = (
                    passes.utilities[steps[rule.PAID, at]] + gamma * passes.utilities[steps[rule.LAST, at]]
                )
                signals[3, at] = passes.trail.reals[layout.step[at] - layout.edges[agent, 1], rule.ERROR]
            signals[0] = np.log(closure.data.terms.chances + 1e-300)
        ours = np.argsort(layout.order)[-len(self.basis.option) :]
        return found[..., ours].reshape(*values["weights"].shape[:-1], -1)
