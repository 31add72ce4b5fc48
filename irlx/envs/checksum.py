"""A checksum of what a seed of a scenario turned out to be, which shows a change in any data that its code reads."""

import hashlib
from typing import Any

import numpy as np
from scipy import sparse

from irlx.envs.scenario import Scenario, Truth
from irlx.model.agents import AGENTS
from irlx.model.priors import REWARD_PRIORS

GENERATED = (
    "random_mdp",
    "random_maze",
    "gridworld",
    "objectworld",
    "coins",
)  # from their settings and a seed alone


def decided_by(scenario: Scenario) -> tuple[Any, ...] | None:
    """The settings on which the checksum depends. None if no part of the scenario can read data."""
    shared = scenario.env, scenario.true_reward, scenario.reward, scenario.gamma
    if _has_outside_agent(scenario):
        return *shared, scenario.demo
    own = scenario.env.name in GENERATED and scenario.true_reward.name in REWARD_PRIORS.built_in
    return None if own else shared


def _has_outside_agent(scenario: Scenario) -> bool:
    return scenario.demo.agent not in AGENTS.built_in


def checksum_of(scenario: Scenario, seed: int, truth: Truth | None = None) -> str | None:
    """Of the world, the true reward and an outside agent's policy. `truth` is that seed's, if it is at hand."""
    if decided_by(scenario) is None:
        return None
    policy = None
    if _has_outside_agent(scenario):
        policy = (truth := truth or scenario.realise(seed)).policy.round(6)
    if truth:
        world, reward = truth.world, truth.mean_reward
    else:
        world, _, reward, _ = scenario.drawn(seed)
    dynamics, digest = world.dynamics, hashlib.sha256()
    layout = dynamics.state, dynamics.action, dynamics.continuing, dynamics.ending
    for part in (*layout, world.start, world.features, reward, policy):
        if part is not None:
            # Single precision, as a worker's last digits may differ from ours.
            matrix = sparse.csr_array(
                part if sparse.issparse(part) else np.atleast_2d(part), dtype="f4", copy=True
            )
            matrix.sum_duplicates()
            digest.update(np.r_[matrix.shape, matrix.indptr, matrix.indices].astype("<i8").tobytes())
            digest.update(matrix.data.astype("<f4").tobytes())
    return digest.hexdigest()[:12]
