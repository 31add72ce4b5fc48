"""What is simulated: a world, its true reward and a demonstrator.

Each part has its own random stream of the seed. So the world and its reward do not depend on the
demonstrator, a short demonstration is the start of a longer one, and nothing depends on the method. A subject
does not depend on how many others there are, and the spread only scales how they differ from the mean.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, Literal, Self

import numpy as np

from irlx.arrays import Floats
from irlx.envs import ENVIRONMENTS, Environment, World
from irlx.errors import InputError
from irlx.mdp.dynamics import Size, check_size
from irlx.mdp.planner import Planner, check_gamma
from irlx.model.config import Config, build, dump
from irlx.model.demands import UNDISCOUNTED
from irlx.model.demonstrator import MAX_DECISIONS, Demonstration, Demonstrator, Utility
from irlx.model.learning.run import Run
from irlx.model.outline import Outline
from irlx.model.panel import MOST_PAIRS
from irlx.model.priors import REWARD_PRIORS, Beta, Distribution
from irlx.model.problem import Model
from irlx.model.rewards import Family, RewardBasis, pair_features, state_features, tabular
from irlx.model.utility import basis_of
from irlx.settings import Settings

TabularFamily = Literal["state_action", "state"]
# Left out of a config at these values, so that rows from before these keys keep theirs.
ONE_AGENT, ONE_EPISODE = {"subjects": 1, "spread": 0.0}, {"episodes": 1}
USUAL = (
    ONE_AGENT,
    ONE_EPISODE,
    {"utility": "linear"},
    {"discount": "exponential", "sophisticated": False, "k": 0.5},
    {"rate": 0.3, "update": "q_learning"},
)


class Stream(IntEnum):
    WORLD, REWARD, DEMONSTRATION, METHOD, DEVIATION, QUESTION, ANSWER, TRANSFER = range(8)

    def of(self, seed: int, subject: int = 0) -> np.random.Generator:
        key = (self.value, subject) if subject else (self.value,)
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def basis_in(world: World, gamma: float, family: Family, utility: Utility = "linear") -> RewardBasis:
    if world.mdp and world.table and (totals := world.mdp.totals):
        felt, before = np.log1p if utility == "log" else np.asarray, totals.values[totals.before]
        rise = felt(totals.rule.after(totals.row, before)) - felt(before)
        return pair_features(world.dynamics, totals.mixture @ np.c_[rise, world.table.given[totals.row, 1:]])
    if family == "features" and world.mdp:
        return basis_of(world.mdp, gamma, family, world.table)
    if family == "features":
        return state_features(world.dynamics, gamma, world.features)
    return tabular(world.dynamics, gamma, family)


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
    deviation: Floats  # (k,) of the subject from the population
    env: Environment
    assumed: Utility | None = None  # by `basis`, if that is not the demonstrator's own
    run: Run | None = None  # of a learner, whose `policy` is its last

    def assuming(self, utility: Utility) -> "Truth":
        """With the basis that a method is given, and that its weights are for."""
        if utility == self.demo.utility:
            return self
        return replace(
            self, basis=basis_in(self.world, self.planner.gamma, self.basis.family, utility), assumed=utility
        )

    @cached_property
    def elsewhere(self) -> tuple[Planner, RewardBasis, Floats]:
        """A new world and the true reward (n,) there. It has other features if it can, and else other transitions."""
        rng, family, gamma = Stream.TRANSFER.of(self.seed), self.basis.family, self.planner.gamma
        if family == "features" and self.env.rearranges:
            world = self.env.build(rng)
        else:
            world = replace(self.world, dynamics=self.env.rewired(self.world, rng))
        basis = basis_in(world, gamma, family, self.demo.utility)
        reward = basis.reward(self.deviation if self.weights is None else self.weights)
        basis = basis_in(world, gamma, family, self.assumed) if self.assumed else basis
        total = reward if world.reward is None else reward + world.reward
        return Planner(world.dynamics, gamma), basis, total

    def demonstration(self) -> Demonstration:
        """The decisions, the same on every call."""
        if self.run:
            return Demonstration(self.run.pair, self.run.episode)
        rng = Stream.DEMONSTRATION.of(self.seed, self.subject)
        return self.demo.demonstrate(self.world.dynamics, self.world.start, self.policy, rng)

    def counts(self) -> Floats:
        """(n,) how often `demonstration` chooses each pair."""
        if self.run:
            return np.bincount(self.run.pair, minlength=len(self.reward)).astype(float)
        rng = Stream.DEMONSTRATION.of(self.seed, self.subject)
        return self.demo.counts(self.world.dynamics, self.world.start, self.policy, rng)

    def loss(self, policy: Floats) -> float:
        """The L1 value loss of `policy` (n,), whatever was scored before."""
        return self.planner.fresh().loss(policy, self.reward)


class _ScenarioKeys(Settings):
    reward: Family | None
    gamma: float


def _check_subjects(demo: Demonstrator, size: Size) -> None:
    decisions = demo.per_state * size.states if demo.per_state else demo.length * demo.episodes
    for what, each, limit in (("pairs", size.pairs, MOST_PAIRS), ("decisions", decisions, MAX_DECISIONS)):
        if demo.subjects > 1 and demo.subjects * each > limit:
            total = f"{demo.subjects * each:,} {what} between them"
            raise InputError(f"demo.subjects={demo.subjects}: they have {total}, and the limit is {limit:,}.")


def check_utility(key: str, utility: Utility, env: Environment) -> None:
    if utility != "linear" and not env.has_total:
        raise InputError(f"{key}={utility}: env={env.name} has no total for it to apply to. Try env=coins.")


@lru_cache(maxsize=1)
def _first_planner(env: Environment, gamma: float) -> Planner:
    return Planner(env.build(Stream.WORLD.of(0)).dynamics, gamma)


@dataclass(frozen=True)
class Scenario:
    env: Environment
    reward: Family
    gamma: float
    true_reward: Distribution  # unused where the world has a reward of its own
    demo: Demonstrator

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Validate the keys `env`, `reward`, `gamma`, `true_reward` and `demo`."""
        scalars = _ScenarioKeys.parse({key: config[key] for key in _ScenarioKeys.model_fields})
        env = build(ENVIRONMENTS, config["env"])
        check_size(size := env.size())
        reward = scalars.reward or ("features" if env.has_total else "state_action")
        if env.has_total and reward != "features":
            raise InputError(
                f"reward={reward}: what env={env.name} pays depends on its total. Leave reward out."
            )
        if reward == "features" and not env.feature_names():
            raise InputError(
                f"reward=features: env={env.name} has none. Try env=gridworld or env=objectworld."
            )
        true_reward = build(REWARD_PRIORS, config.get("true_reward"), Beta(), "true_reward")
        if env.pays and true_reward != Beta():
            raise InputError(
                f"true_reward would be ignored: env={env.name} has rewards of its own. Leave it out."
            )
        demo = Demonstrator.parse(config.get("demo") or {}, "demo")
        _check_subjects(demo, size)
        check_utility("demo.utility", demo.utility, env)
        if not (0 <= scalars.gamma < 1 or env.has_total):  # at 1, a drawn reward may have no finite value
            raise InputError(f"gamma={scalars.gamma:g}: a simulation needs a gamma below 1, in [0, 1).")
        return cls(env, reward, check_gamma(scalars.gamma), true_reward, demo)

    def config(self) -> Config:
        """The inverse of `from_config`."""
        demo = dict(self.demo) | ({"eta": "inf"} if self.demo.eta == math.inf else {})  # which JSON lacks
        for usual in (usual for usual in USUAL if usual.items() <= demo.items()):
            demo = {key: value for key, value in demo.items() if key not in usual}
        groups = {"env": dump(self.env), "true_reward": dump(self.true_reward), "demo": demo}
        return groups | {"reward": self.reward, "gamma": self.gamma}

    def outline(self, model: Model) -> Outline:
        size = self.env.size()
        counts = {"state": size.states, "state_action": size.pairs, "features": len(self.env.feature_names())}
        return Outline(
            model, self.reward, size, counts[self.reward], demands=(UNDISCOUNTED,) * (self.gamma == 1)
        )

    def check_discounting(self, model: Model) -> None:
        """On the first seed's world, so that a sweep is refused before any work."""
        for discounting in filter(None, (self.demo.discounting, model.discounting)):
            discounting.planner(_first_planner(self.env, self.gamma))

    def realise(self, seed: int) -> Truth:
        """The first subject."""
        return next(self.subjects(seed))

    def drawn(self, seed: int) -> tuple[World, RewardBasis, Floats, Floats | None]:
        """What the subjects share, which needs no plan: the world, the basis, the mean reward and any weights."""
        world = self.env.build(Stream.WORLD.of(seed))
        basis = basis_in(world, self.gamma, self.reward, self.demo.utility)
        if world.reward is not None:
            return world, basis, world.reward, None
        weights = self.true_reward.sample(Stream.REWARD.of(seed), (basis.n_weights,))
        return world, basis, basis.reward(weights), weights

    def subjects(self, seed: int) -> Iterator[Truth]:
        world, basis, mean, shared = self.drawn(seed)
        planner, spread = Planner(world.dynamics, self.gamma), self.demo.spread
        if shared is not None or spread:
            basis.check_discount(self.demo.present_bias)
        for subject in range(self.demo.subjects):
            z = (
                Stream.DEVIATION.of(seed, subject).normal(size=basis.n_weights)
                if spread
                else np.zeros(basis.n_weights)
            )
            reward, weights = mean + spread * basis.reward(z), None if shared is None else shared + spread * z
            rng = Stream.DEMONSTRATION.of(seed, subject)
            run = self.demo.learn(planner, world.start, reward, rng) if self.demo.learns else None
            policy = run.policy if run else self.demo.policy(planner.fresh(), reward)
            yield Truth(
                seed,
                self.demo,
                world,
                planner,
                basis,
                reward,
                policy,
                subject,
                mean,
                weights,
                spread * z,
                self.env,
                run=run,
            )
