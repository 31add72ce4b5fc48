"""What is simulated: a world, its true reward and a demonstrator.

Each part has its own random stream of the seed. So the world and its reward do not depend on the
demonstrator, a short demonstration is the start of a longer one, and nothing depends on the method.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np

from irlx.arrays import Floats
from irlx.envs import ENVIRONMENTS, Environment, World
from irlx.mdp.dynamics import check_size
from irlx.mdp.planner import Planner, check_gamma
from irlx.model.config import Config, build, dump
from irlx.model.demonstrator import Demonstration, Demonstrator
from irlx.model.priors import REWARD_PRIORS, Beta, Distribution
from irlx.model.problem import Model, Outline
from irlx.model.rewards import RewardBasis, tabular
from irlx.settings import Settings

TabularFamily = Literal["state_action", "state"]


class Stream(IntEnum):
    WORLD, REWARD, DEMONSTRATION, METHOD = range(4)

    def of(self, seed: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self.value,)))


@dataclass(frozen=True, eq=False)
class Truth:
    """One seed of a scenario. Methods must not see it."""

    seed: int
    demo: Demonstrator
    world: World
    planner: Planner
    basis: RewardBasis
    reward: Floats  # (n,)
    policy: Floats  # (n,) the demonstrator's

    def demonstration(self) -> Demonstration:
        """The decisions, the same on every call."""
        rng = Stream.DEMONSTRATION.of(self.seed)
        return self.demo.demonstrate(self.world.dynamics, self.world.start, self.policy, rng)

    def counts(self) -> Floats:
        """(n,) how often `demonstration` chooses each pair."""
        rng = Stream.DEMONSTRATION.of(self.seed)
        return self.demo.counts(self.world.dynamics, self.world.start, self.policy, rng)

    def loss(self, policy: Floats) -> float:
        """The L1 value loss of `policy` (n,), whatever was scored before."""
        return self.planner.fresh().loss(policy, self.reward)


class _Scalars(Settings):
    reward: TabularFamily
    gamma: float


@dataclass(frozen=True)
class Scenario:
    env: Environment
    reward: TabularFamily
    gamma: float
    true_reward: Distribution  # unused where the world has a reward of its own
    demo: Demonstrator

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Validate the keys `env`, `reward`, `gamma`, `true_reward` and `demo`."""
        scalars = _Scalars.parse({key: config[key] for key in _Scalars.model_fields})
        env = build(ENVIRONMENTS, config["env"])
        check_size(env.size())
        true_reward = build(REWARD_PRIORS, config.get("true_reward"), Beta(), "true_reward")
        demo = Demonstrator.parse(config.get("demo") or {}, "demo")
        return cls(env, scalars.reward, check_gamma(scalars.gamma), true_reward, demo)

    def config(self) -> Config:
        """The inverse of `from_config`."""
        groups = {"env": dump(self.env), "true_reward": dump(self.true_reward), "demo": dict(self.demo)}
        return groups | {"reward": self.reward, "gamma": self.gamma}

    def outline(self, model: Model) -> Outline:
        size = self.env.size()
        return Outline(model, self.reward, size, size.states if self.reward == "state" else size.pairs)

    def realise(self, seed: int) -> Truth:
        world = self.env.build(Stream.WORLD.of(seed))
        planner = Planner(world.dynamics, self.gamma)
        basis = tabular(world.dynamics, self.gamma, self.reward)
        reward = world.reward
        if reward is None:
            basis.check_bias(self.demo.present_bias)
            reward = basis.reward(self.true_reward.sample(Stream.REWARD.of(seed), (basis.n_weights,)))
        policy = self.demo.policy(planner.fresh(), reward)
        return Truth(seed, self.demo, world, planner, basis, reward, policy)
