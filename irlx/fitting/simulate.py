"""Example tables, ready to fit."""

import numpy as np
import pandas as pd

from irlx.envs.gym import Gym
from irlx.envs.scenario import Scenario
from irlx.files.mdp import MDP
from irlx.files.transitions import transitions_table


def simulate(scenario: Scenario, seed: int) -> dict[str, pd.DataFrame]:
    """`transitions`, `true_rewards` and `demos`: the very trial that `irlx run` has for this seed."""
    truth = scenario.realise(seed)
    world, demonstration = truth.world, truth.demonstration()
    # Gymnasium's own numbers, so that the demonstrations also go with --gym.
    mdp = MDP.numbered(world.dynamics) if isinstance(scenario.env, Gym) else MDP.by_square(world)
    demos = mdp.pair_table(np.arange(world.dynamics.n_pairs)).astype("category").iloc[demonstration.pairs]
    demos.insert(0, "episode", demonstration.episodes)
    paying = np.flatnonzero(world.dynamics.real | (truth.reward != 0))
    true_rewards = mdp.pair_table(paying).assign(reward=truth.reward[paying])
    return {"transitions": transitions_table(mdp), "true_rewards": true_rewards, "demos": demos}
