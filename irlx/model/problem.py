"""An inference problem. It has no room for the true reward, policy or noise."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from irlx.arrays import Floats
from irlx.mdp.dynamics import Dynamics, Size
from irlx.mdp.planner import Planner
from irlx.model.agents import Agent, Softmax
from irlx.model.choices import Choices
from irlx.model.decisions import Decisions
from irlx.model.evidence import Evidence
from irlx.model.parameters import Block, Parameters
from irlx.model.population import Population
from irlx.model.priors import Beta, Distribution, Fixed, Gamma
from irlx.model.rewards import Family, RewardBasis

PresentBias = Annotated[float, Field(ge=1e-12, le=1)]
AssumedBias = PresentBias | Literal["infer"]  # the type of the `present_bias` key


@dataclass(frozen=True)
class Model:
    """What inference assumes. The defaults are the reproduction's."""

    prior: Distribution = field(default_factory=Beta)
    eta_prior: Distribution = field(default_factory=Gamma)
    agent: Agent = field(default_factory=Softmax)
    present_bias: AssumedBias = 1.0

    @property
    def noise(self) -> Block:
        """Eta, or whatever the agent has in its place."""
        return Block(self.agent.noise_name, self.agent.noise_prior(self.eta_prior))

    @property
    def behaviour(self) -> tuple[Block, ...]:
        """The numbers that `Agent.log_policy` takes after the reward."""
        prior = Beta() if self.present_bias == "infer" else Fixed(value=self.present_bias)
        return self.noise, Block("present_bias", prior, neutral=1.0)


class Outline(NamedTuple):
    """What is known of a problem before it is built: enough for a method to accept or refuse it."""

    model: Model
    family: Family
    size: Size
    n_weights: int
    other_evidence: tuple[Evidence, ...] = ()
    population: Population | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    planner: Planner  # the dynamics and the discount
    basis: RewardBasis
    counts: Floats  # (n,) how often each pair was chosen
    model: Model
    other_evidence: tuple[Evidence, ...] = ()
    decisions: Decisions | None = None  # behind the counts, where their order and owners are known
    population: Population | None = None  # of the decisions' subjects. The rest describes one agent of it

    def __post_init__(self) -> None:
        self.basis.check_bias(self.model.present_bias)

    @property
    def dynamics(self) -> Dynamics:
        return self.planner.dynamics

    @property
    def outline(self) -> Outline:
        return Outline(
            self.model,
            self.basis.family,
            self.dynamics.size,
            self.basis.n_weights,
            self.other_evidence,
            self.population,
        )

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return Choices(self.counts), *self.other_evidence

    @cached_property
    def parameters(self) -> Parameters:
        weights = Block("weights", self.model.prior, (self.basis.n_weights,))
        return Parameters(
            [weights, *self.model.behaviour, *(b for kind in self.evidence for b in kind.blocks)]
        )

    def fresh(self) -> Self:
        """With a planner of its own: for another thread, or a result that must not depend on earlier ones."""
        return replace(self, planner=self.planner.fresh())

    def log_policy(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """The assumed agent's log-probabilities (..., n), for weights (..., k), eta (...) and so on."""
        values = self.parameters.values(*ordered, **named)
        behaviour = (values[block.name][..., None] for block in self.model.behaviour)
        return self.model.agent.log_policy(self.planner, self.basis.reward(values["weights"]), *behaviour)

    def log_likelihood(self, *ordered: ArrayLike, **named: ArrayLike) -> Floats:
        """(...) of all the evidence, with the arguments of `log_policy`."""
        values = self.parameters.values(*ordered, **named)
        return np.sum([kind.log_likelihood(self, values) for kind in self.evidence], axis=0)
