"""An inference problem. It has no room for the true reward, policy or noise."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from irlx.arrays import Floats
from irlx.mdp.dynamics import Dynamics, Size
from irlx.mdp.planner import Planner
from irlx.model.agents import Agent, Softmax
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
    def noise_prior(self) -> Distribution:
        """The prior of eta, or of whatever the agent has in its place."""
        return self.agent.noise_prior(self.eta_prior)

    @property
    def bias_prior(self) -> Distribution:
        return Beta() if self.present_bias == "infer" else Fixed(value=self.present_bias)


class Outline(NamedTuple):
    """What is known of a problem before it is built: enough for a method to accept or refuse it."""

    model: Model
    family: Family
    size: Size
    n_weights: int


@dataclass(frozen=True, eq=False)
class Problem:
    planner: Planner  # the dynamics and the discount
    basis: RewardBasis
    counts: Floats  # (n,) how often each pair was chosen
    model: Model

    def __post_init__(self) -> None:
        self.basis.check_bias(self.model.present_bias)

    @property
    def dynamics(self) -> Dynamics:
        return self.planner.dynamics

    @property
    def outline(self) -> Outline:
        return Outline(self.model, self.basis.family, self.dynamics.size, self.basis.n_weights)

    def log_policy(self, weights: Floats, noise: ArrayLike, present_bias: ArrayLike = 1.0) -> Floats:
        """The assumed agent's log-probabilities (..., n), for weights (..., k) and the other two (...)."""
        noise, bias = (np.asarray(x, dtype=float)[..., None] for x in (noise, present_bias))
        return self.model.agent.log_policy(self.planner, self.basis.reward(weights), noise, bias)

    def log_likelihood(self, weights: Floats, noise: ArrayLike, present_bias: ArrayLike = 1.0) -> Floats:
        """sum N log pi, shaped (...)."""
        seen = self.counts > 0
        return self.log_policy(weights, noise, present_bias)[..., seen] @ self.counts[seen]
