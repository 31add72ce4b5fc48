"""What is simulated: a world, its true reward and a demonstrator.

Each part has its own random stream of the seed. So the world and its reward do not depend on the
demonstrator, a short demonstration is the start of a longer one, and nothing depends on the method. A subject
does not depend on how many others there are, and the spread only scales how they differ from the mean.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, Self

import numpy as np

from irlx.arrays import Floats
from irlx.envs import ENVIRONMENTS, Environment, World
from irlx.errors import InputError
from irlx.mdp.dynamics import Size, check_size
from irlx.mdp.planner import Planner, check_gamma
from irlx.model.config import Config, build, dump
from irlx.model.demonstrator import MAX_DECISIONS, Demonstration, Demonstrator
from irlx.model.panel import MOST_PAIRS
from irlx.model.priors import REWARD_PRIORS, Beta, Distribution
from irlx.model.problem import Model, Outline
from irlx.model.rewards import RewardBasis, tabular
from irlx.settings import Settings

TabularFamily = Literal["state_action", "state"]
ONE_AGENT = {
    "subjects": 1,
    "spread": 0.0,
}  # left out of a config, so that rows from before these keys keep theirs


class Stream(IntEnum):
    WORLD, REWARD, DEMONSTRATION, METHOD, DEVIATION, QUESTION, ANSWER = range(7)

    def of(self, seed: int, subject: int = 0) -> np.random.Generator:
        key = (self.value, subject) if subject else (self.value,)
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@dataclass(frozen=True, eq=False)
class Truth:
    """One subject in one seed of a scenario. Methods must not see it."""

    seed: int
    demo: Demonstrator
    world: World
    planner: Planner
    basis: RewardBasis
    reward: Floats  # (n,)
    policy: Floats  # (n,) the demonstrator's
    subject: int
    mean_reward: Floats  # (n,) the population's
    weights: Floats | None  # (k,) None if the world has a reward of its own

    def demonstration(self) -> Demonstration:
        """The decisions, the same on every call."""
        rng = Stream.DEMONSTRATION.of(self.seed, self.subject)
        return self.demo.demonstrate(self.world.dynamics, self.world.start, self.policy, rng)

    def counts(self) -> Floats:
        """(n,) how often `demonstration` chooses each pair."""
        rng = Stream.DEMONSTRATION.of(self.seed, self.subject)
        return self.demo.counts(self.world.dynamics, self.world.start, self.policy, rng)

    def loss(self, policy: Floats) -> float:
        """The L1 value loss of `policy` (n,), whatever was scored before."""
        return self.planner.fresh().loss(policy, self.reward)


class _Scalars(Settings):
    reward: TabularFamily
    gamma: float


def _check_subjects(demo: Demonstrator, size: Size) -> None:
    decisions = demo.per_state * size.states if demo.per_state else demo.length
    for what, each, limit in (("pairs", size.pairs, MOST_PAIRS), ("decisions", decisions, MAX_DECISIONS)):
        if demo.subjects > 1 and demo.subjects * each > limit:
            total = f"{demo.subjects * each:,} {what} between them"
            raise InputError(f"demo.subjects={demo.subjects}: they have {total}, and the limit is {limit:,}.")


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
        check_size(size := env.size())
        true_reward = build(REWARD_PRIORS, config.get("true_reward"), Beta(), "true_reward")
        demo = Demonstrator.parse(config.get("demo") or {}, "demo")
        _check_subjects(demo, size)
        if not 0 <= scalars.gamma < 1:  # at 1, a drawn reward may have no finite value
            raise InputError(f"gamma={scalars.gamma:g}: a simulation needs a gamma below 1, in [0, 1).")
        return cls(env, scalars.reward, check_gamma(scalars.gamma), true_reward, demo)

    def config(self) -> Config:
        """The inverse of `from_config`."""
        demo = dict(self.demo)
        if ONE_AGENT.items() <= demo.items():
            demo = {key: value for key, value in demo.items() if key not in ONE_AGENT}
        groups = {"env": dump(self.env), "true_reward": dump(self.true_reward), "demo": demo}
        return groups | {"reward": self.reward, "gamma": self.gamma}

    def outline(self, model: Model) -> Outline:
        size = self.env.size()
        return Outline(model, self.reward, size, size.states if self.reward == "state" else size.pairs)

    def realise(self, seed: int) -> Truth:
        """The first subject."""
        return next(self.subjects(seed))

    def subjects(self, seed: int) -> Iterator[Truth]:
        world = self.env.build(Stream.WORLD.of(seed))
        planner = Planner(world.dynamics, self.gamma)
        basis = tabular(world.dynamics, self.gamma, self.reward)
        mean, shared, spread = world.reward, None, self.demo.spread
        if mean is None or spread:
            basis.check_discount(self.demo.present_bias)
        if mean is None:
            mean = basis.reward(shared := self.true_reward.sample(Stream.REWARD.of(seed), (basis.n_weights,)))
        for subject in range(self.demo.subjects):
            reward, weights = mean, shared
            if spread:
                z = Stream.DEVIATION.of(seed, subject).normal(size=basis.n_weights)
                reward, weights = (
                    mean + spread * basis.reward(z),
                    None if shared is None else shared + spread * z,
                )
            policy = self.demo.policy(planner.fresh(), reward)
            yield Truth(seed, self.demo, world, planner, basis, reward, policy, subject, mean, weights)
