"""The simulated agent whose decisions are observed."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from irlx.arrays import Floats, Ints
from irlx.compiled.vector import as_rows
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.rollout import roll_out
from irlx.mdp.planner import Planner
from irlx.model.agents import AGENTS, action_values
from irlx.model.agents.learner import Learner, Update
from irlx.model.assumptions import PresentBias
from irlx.model.choices import draw_choices
from irlx.model.discounting import Discount, Discounting
from irlx.model.learning.rule import NAMES, Rule
from irlx.model.learning.run import Run, Schedule, run_learner
from irlx.settings import Settings

Utility = Literal["linear", "log"]  # of a total
MAX_DECISIONS = 50_000_000
MAX_SUBJECTS, MOST_EPISODES, LARGEST_ETA = 10_000, 1_000_000, 1e9


class Demonstration(NamedTuple):
    """Decisions in time order."""

    pairs: Ints  # (T,)
    episodes: Ints  # (T,) numbered from 0


class Demonstrator(Settings):
    """The `demo` config group."""

    agent: str = "softmax"
    eta: float = Field(4.0, ge=0, allow_inf_nan=True)  # at inf it is optimal
    epsilon: float = Field(0.2, ge=0, le=1)
    rate: float = Field(0.3, ge=0, le=1)
    update: Update = "q_learning"
    present_bias: PresentBias = 1.0
    utility: Utility = "linear"
    discount: Discount = "exponential"
    k: float = Field(0.5, ge=0, le=1e6)
    sophisticated: bool = False
    length: int = Field(500, ge=0, le=MAX_DECISIONS)
    episodes: int = Field(1, ge=1, le=MOST_EPISODES)  # each of that length
    per_state: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    subjects: int = Field(1, ge=1, le=MAX_SUBJECTS)
    spread: float = Field(0.0, ge=0, le=1e6)

    @field_validator("agent")
    @classmethod
    def _known_agent(cls, name: str) -> str:
        AGENTS.load(name)
        return name

    @field_validator("eta")
    @classmethod
    def _in_range(cls, eta: float) -> float:
        if LARGEST_ETA < eta < np.inf:
            raise ValueError(f"short of inf, the limit is {LARGEST_ETA:g}")
        return eta

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.eta == np.inf and self.agent not in ("softmax", "soft_bellman"):
            raise ValueError(
                f"demo.eta=inf is the optimal agent, so it cannot go with demo.agent={self.agent}"
            )
        if self.learns and (self.per_state or self.discounting or self.present_bias != 1):
            raise ValueError(
                "a learner walks in episodes, with one discount: leave out per_state, discount and present_bias"
            )
        if self.episodes > 1 and self.per_state:
            raise ValueError("demo.per_state replaces the episodes. Set only one of it and demo.episodes")
        if self.episodes * self.length > MAX_DECISIONS:
            raise ValueError(f"demo.episodes times demo.length may be at most {MAX_DECISIONS:,}")
        return self

    @property
    def learns(self) -> bool:
        return self.agent == Learner.name

    def learn(self, planner: Planner, start: Floats, reward: Floats, rng: np.random.Generator) -> Run:
        """As a learner whose values begin at 0, and which is paid each pair's true reward (n,)."""
        dynamics, outcomes = planner.dynamics, planner.dynamics.outcomes()
        onto = outcomes.indices % dynamics.n_states
        paid = reward.repeat(np.diff(outcomes.indptr))
        paid += planner.gamma * dynamics.terminal[onto] * reward[dynamics.first_pair[onto]]
        own = {"rate": self.rate, "rate_down": self.rate, "gamma": planner.gamma, "eta": self.eta}
        parameters, each = np.array([[own.get(name, 0.0) for name in NAMES]]), np.arange(self.episodes)
        schedule = Schedule(0 * each - 1, 0 * each + self.length, each == 0, 0 * each)
        rule = Rule.of(dynamics, False, False, False)
        return run_learner(
            dynamics, rule, self.update == "sarsa", parameters, paid[None], schedule, rng, start
        )

    @property
    def discounting(self) -> Discounting | None:
        return Discounting.of(dict(self), self.present_bias)

    def policy(self, planner: Planner, reward: Floats) -> Floats:
        """Its probabilities (n,) under the true reward (n,)."""
        bias = np.array([self.present_bias])
        if discounting := self.discounting:
            planner = discounting.planner(planner).with_numbers(bias, self.k * discounting.hyperbolic)
            bias = np.ones(1)
        if self.eta == np.inf:
            values = action_values(planner, reward, bias)
            return planner.dynamics.normalise(planner.best_pairs(values, reward))
        agent = AGENTS.build(self.agent)
        return np.exp(agent.log_policy(planner, reward, np.array([getattr(self, agent.noise_name)]), bias))

    def counts(self, dynamics: Dynamics, start: Floats, policy: Floats, rng: np.random.Generator) -> Floats:
        """How often each pair (n,) is chosen in one demonstration."""
        if self.per_state is None:
            pairs = self.demonstrate(dynamics, start, policy, rng).pairs
            return np.bincount(pairs, minlength=dynamics.n_pairs).astype(float)
        return draw_choices(dynamics, np.full(dynamics.n_states, self.per_state), policy, rng)

    def demonstrate(
        self, dynamics: Dynamics, start: Floats, policy: Floats, rng: np.random.Generator
    ) -> Demonstration:
        """`episodes` times `length` decisions from `start` (S,), restarting there whenever the MDP ends one sooner.

        With `per_state`, that many decisions in each state instead, each an episode of its own.
        """
        if self.per_state is not None:
            counts = self.counts(dynamics, start, policy, rng).astype(np.int64)
            return Demonstration(np.repeat(np.arange(dynamics.n_pairs), counts), np.arange(counts.sum()))
        start_cdf = np.cumsum(np.where(dynamics.terminal, 0.0, start))
        pairs, episodes = np.empty((2, self.episodes, self.length), np.int64)
        choices = as_rows(dynamics.policy_matrix(policy))
        start_cdf /= start_cdf[-1]
        outcomes, before = as_rows(dynamics.outcomes()), 0
        for own, numbers in zip(pairs, episodes, strict=True):
            roll_out(choices, outcomes, dynamics.terminal, start_cdf, rng, own, numbers)
            numbers += before
            before = numbers.max(initial=-1) + 1
        return Demonstration(pairs.ravel(), episodes.ravel())
