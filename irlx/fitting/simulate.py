"""Example tables, ready to fit."""

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats
from irlx.data.mdp import MDP
from irlx.envs.gym import Gym
from irlx.envs.scenario import Scenario
from irlx.files.features import features_table
from irlx.files.transitions import transitions_table


def simulate(scenario: Scenario, seed: int) -> dict[str, pd.DataFrame]:
    """`transitions`, `true_rewards`, `demos` and any `features`: the very trial that `irlx run` has for this seed.

    With several subjects `true_rewards` is their population's mean, and `true_subjects` has each one's own.
    """
    subjects = list(scenario.subjects(seed))
    world, shown = subjects[0].world, [truth.demonstration() for truth in subjects]
    # Gymnasium's own numbers, so that the demonstrations also go with --gym.
    mdp = world.mdp or MDP.by_square(world.dynamics, None if isinstance(scenario.env, Gym) else world.grid)
    pairs, episodes = shown[0] if len(shown) == 1 else map(np.concatenate, zip(*shown, strict=True))
    demos = mdp.given.pair_table(mdp.origin.pair).astype("category").iloc[pairs]
    demos.insert(0, "episode", episodes)
    if steps := [truth.run.arrivals(world.dynamics) for truth in subjects if truth.run]:
        onto, ended = map(np.concatenate, zip(*steps, strict=True))
        demos["next_state"] = mdp.states.take(mdp.place[onto])
        demos = demos.assign(terminated=ended) if mdp.given.dynamics.ending.nnz else demos

    def rewards(reward: Floats) -> pd.DataFrame:
        paying = np.flatnonzero(world.dynamics.real | (reward != 0))
        return mdp.pair_table(paying).assign(reward=reward[paying])

    mean = subjects[0].reward if len(subjects) == 1 else subjects[0].mean_reward
    tables = {"transitions": transitions_table(mdp.given), "true_rewards": rewards(mean), "demos": demos}
    if mdp.totals and subjects[0].weights is not None:
        tables["true_weights"] = pd.DataFrame(
            {"feature": scenario.env.feature_names(), "weight": subjects[0].weights}
        )
    if scenario.reward == "features" and world.table:
        tables["features"] = features_table(world.table, mdp.root)
    elif scenario.reward == "features":
        values, names = sparse.csr_array(world.features).toarray(), scenario.env.feature_names()
        tables["features"] = mdp.state_table(np.arange(len(values))).join(pd.DataFrame(values, columns=names))
    if len(subjects) > 1:
        demos.insert(0, "subject", np.repeat(np.arange(len(shown)), [len(own.pairs) for own in shown]))
        each = pd.concat({truth.subject: rewards(truth.reward) for truth in subjects}, names=["subject"])
        tables["true_subjects"] = each.reset_index("subject")
    return tables
