"""What is assumed of one agent: how it chooses, how that is seen, and the priors."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from irlx.arrays import Floats
from irlx.model.agents import Agent, SoftBellman, Softmax
from irlx.model.agents.learner import Learner
from irlx.model.discounting import Discounting
from irlx.model.parameters import Block
from irlx.model.priors import Beta, Distribution, Fixed, Gamma
from irlx.model.responses import Response
from irlx.model.written.model import Written

LOGIT_AGENTS = (Softmax, SoftBellman, Learner)
PresentBias = Annotated[float, Field(ge=1e-12, le=1)]
AssumedBias = PresentBias | Literal["infer"]  # the type of the `present_bias` key
GAMMA_PRIOR = Beta()  # of gamma=infer


@dataclass(frozen=True)
class Model:
    """What inference assumes. The defaults are the reproduction's."""

    prior: Distribution = field(default_factory=Beta)
    eta_prior: Distribution = field(default_factory=Gamma)
    agent: Agent = field(default_factory=Softmax)
    present_bias: AssumedBias = 1.0
    gamma: Literal["infer"] | None = None  # if it is known, the planner has it
    gamma_prior: Distribution = GAMMA_PRIOR
    # (knots, k) a spline in gamma: the logarithm of each weight's unit, if `prior` is to follow gamma.
    log_units: Floats | None = field(default=None, compare=False, repr=False)
    responses: tuple[Response, ...] = ()
    discounting: Discounting | None = None
    written: Written | None = None  # it has every parameter, and `prior` is that of its standardised weights

    @property
    def noise(self) -> Block:
        """Eta, or whatever the agent has in its place. A written model has that among its weights."""
        if self.written:
            return Block("eta", self.eta_prior)
        return Block(self.agent.noise_name, self.agent.noise_prior(self.eta_prior))

    @property
    def behaviour(self) -> tuple[Block, ...]:
        """The numbers that `Agent.log_policy` takes after the reward, any unknown gamma or k, and the responses'."""
        prior = Beta() if self.present_bias == "infer" else Fixed(value=self.present_bias)
        gamma = [Block("gamma", self.gamma_prior)] if self.gamma else []
        rate = self.discounting.blocks if self.discounting else ()
        later = (response.block for response in self.responses)
        return self.noise, Block("present_bias", prior, neutral=1.0), *gamma, *rate, *later

    @property
    def learns(self) -> bool:
        return isinstance(self.agent, Learner)

    @property
    def is_logit(self) -> bool:
        """Whether choices are seen with the chances softmax(U), as `geometry` and the fast paths take them to be."""
        return type(self.agent) in LOGIT_AGENTS and not (self.responses or self.written or self.discounting)
