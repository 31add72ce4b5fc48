"""The `ask` config group: after the demonstration, the demonstrator answers questions that a rule chooses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import expit

from irlx.arrays import Floats
from irlx.compiled.link import running_time
from irlx.data.paths import Paths, pair_visits, state_visits
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.particles import Particles, no_comparisons
from irlx.elicit.acquisition.questions import Asker, Kind, Question
from irlx.envs.scenario import Scenario, Stream, Truth
from irlx.errors import InputError
from irlx.methods import METHODS, Method, refusal_of
from irlx.model.agents import AGENTS
from irlx.model.outline import Outline
from irlx.model.problem import Problem
from irlx.settings import Component, Registry


class Silence(Component):
    name = "none"


class Asking(Component):
    """Its name is that of its rule."""

    questions: int = Field(40, ge=0, le=1000)
    kind: Kind = "action"


class AtRandom(Asking):
    name = "random"


class ByEntropy(Asking):
    name = "entropy"


class ByInformation(Asking):
    name = "information"


class ByValue(Asking):
    name = "value"


ASKING: Registry[Any] = Registry(
    "ask",
    none="irlx.experiments.asking:Silence",
    random="irlx.experiments.asking:AtRandom",
    entropy="irlx.experiments.asking:ByEntropy",
    information="irlx.experiments.asking:ByInformation",
    value="irlx.experiments.asking:ByValue",
)
MOST_PAIRS, MOST_VALUES = 20_000, 200_000


def with_answers(asking: Asking, scenario: Scenario, outline: Outline) -> Outline:
    """What a method will be given. It refuses what the running posterior could not serve."""
    if scenario.demo.subjects > 1:
        raise InputError(f"ask={asking.name} questions one agent, so it cannot go with demo.subjects.")
    if outline.size.pairs > MOST_PAIRS or asking.questions * outline.n_weights > MOST_VALUES:
        limits = f"{MOST_PAIRS:,} pairs, and {MOST_VALUES:,} questions times weights"
        raise InputError(f"ask={asking.name} is limited to {limits}.")
    if asking.kind == "comparison" and AGENTS.load(scenario.demo.agent).noise_name != "eta":
        raise InputError(f"ask.kind=comparison needs an eta, which demo.agent={scenario.demo.agent} lacks.")
    if outline.model.noise.name != "eta":
        raise InputError(f"ask={asking.name} needs a gradient, which agent={outline.model.agent.name} lacks.")
    if reason := refusal_of(METHODS.build("hmc"), outline):
        raise InputError(f"ask={asking.name} chooses by the posterior of hmc, which {reason}.")
    return outline._replace(other_evidence=(no_comparisons(1, True),) if asking.kind == "comparison" else ())


def keeps_draws(method: Method) -> bool:
    """Whether the running posterior stands for a fit by `method`."""
    return method == METHODS.build("hmc")


class Stage(NamedTuple):
    outlook: Outlook  # its problem holds the answers so far
    seconds: float  # CPU time, from the first question


class Interview:
    """The stages of one trial under one rule. Fewer questions are always the first of more."""

    def __init__(self, truth: Truth, problem: Problem, asking: Asking) -> None:
        self.truth, self.uniforms, self.stages = truth, Stream.ANSWER.of(truth.seed), list[Stage]()
        self.asker = Asker(np.flatnonzero(~problem.dynamics.terminal), self._returns)
        self._coming = self._run(problem, asking.name, asking.kind)

    def after(self, questions: int) -> Stage:
        while len(self.stages) <= questions:
            began, outlook = running_time(), next(self._coming)
            before = self.stages[-1].seconds if self.stages else 0.0
            self.stages.append(Stage(outlook, before + running_time() - began))
        return self.stages[questions]

    def _run(self, problem: Problem, rule: Any, kind: Kind) -> Iterator[Outlook]:
        rng, acts = Stream.QUESTION.of(self.truth.seed), kind == "action"
        particles = Particles(problem, not acts, acts or bool(problem.counts.any()), rng)
        particles.absorb(problem.counts)
        while True:
            yield particles.outlook().apart()
            for question in self.asker.best(particles.outlook(acts), kind, rng, rule):
                if question.paths:
                    particles.absorb(gaps=self.asker.gap(question.paths, self._better(question.paths)))
                else:
                    particles.absorb(self._action(question))

    def _returns(self, paths: Paths) -> sparse.csr_array:
        planner, basis = self.truth.planner, self.truth.basis
        if basis.family == "state_action":
            return sparse.csr_array(pair_visits(paths, planner.dynamics, planner.gamma) @ basis.matrix)
        visits = state_visits(paths, planner.dynamics, planner.gamma)
        return sparse.csr_array(visits @ self.truth.world.features if basis.family == "features" else visits)

    def _action(self, question: Question) -> Floats:
        """(n,) 1 for the pair that the demonstrator takes."""
        chances = self.truth.policy * (self.truth.planner.dynamics.state == question.state)
        return self.uniforms.multinomial(1, chances / chances.sum()).astype(float)

    def _better(self, paths: Paths) -> int:
        truth, planner = self.truth, self.truth.planner
        by_state = truth.reward[planner.dynamics.first_pair[:-1]]
        if truth.weights is not None:
            first, second = self._returns(paths) @ truth.weights
        elif truth.basis.family != "state_action" and np.array_equal(
            by_state[planner.dynamics.state], truth.reward
        ):
            first, second = state_visits(paths, planner.dynamics, planner.gamma) @ by_state
        else:
            first, second = pair_visits(paths, planner.dynamics, planner.gamma) @ truth.reward
        return int(
            self.uniforms.random() >= expit(truth.demo.eta * (first - second) if first != second else 0)
        )
