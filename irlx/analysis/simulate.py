"""Demonstrations from one draw of a fit."""

import numpy as np
import pandas as pd
from pydantic import Field

from irlx.analysis.belief import Belief
from irlx.analysis.replicates import Episodes, Occasions
from irlx.errors import InputError
from irlx.files.features import features_table
from irlx.files.transitions import transitions_table
from irlx.model.demonstrator import MAX_DECISIONS
from irlx.settings import Settings

PATIENCE = 100  # times the longest observed episode, after which one that has not ended is cut off


class Sampling(Settings):
    seed: int = Field(0, ge=0)
    episodes: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    length: int | None = Field(None, ge=1, le=MAX_DECISIONS)


def simulate(belief: Belief, sampling: Sampling) -> dict[str, pd.DataFrame]:
    """`demos` and the `true_rewards` behind them. Unless told otherwise, they are collected as the data were."""
    mdp, seen, rng = belief.study.mdp, belief.study.decisions, np.random.default_rng(sampling.seed)
    dynamics, draws, setting = mdp.dynamics, belief.draws(8000), belief.fitted()
    which = rng.integers(len(draws["weights"]))
    values = {name: x[which] for name, x in draws.items()}
    policy = np.exp(setting.log_policy(values))
    if seen.independent and not (sampling.episodes or sampling.length):
        made = Occasions(seen, dynamics).replicate(policy, rng)
        made = made.take(np.lexsort((made.pair, made.subject)))
    else:
        share = seen.count / seen.count.sum() if seen.independent else None
        if seen.independent:  # each is an episode of one step
            seen = seen.tallied(seen.n_pairs, seen.pair, seen.count, seen.subject, seen.subjects)
        design = Episodes(seen, dynamics, MAX_DECISIONS, PATIENCE * (int(seen.step.max()) + 1))
        like = np.arange(len(design.length))
        if sampling.episodes or seen.independent:
            like = rng.choice(like, sampling.episodes or min(int(seen.count.sum()), MAX_DECISIONS), p=share)
        steps = np.full(len(like), sampling.length) if sampling.length else design.cut_offs(like, rng)
        too_many = InputError(
            f"That would be over {MAX_DECISIONS:,} decisions. Lower demo.episodes or demo.length."
        )
        if not dynamics.can_end and steps.sum() > MAX_DECISIONS:
            raise too_many
        made = design.run(policy, like, steps, rng)
        if made.episode.max(initial=-1) + 1 < len(like):
            raise too_many
    demos = (
        mdp.pair_table(np.arange(dynamics.n_pairs)).astype("category").iloc[made.pair].reset_index(drop=True)
    )
    if made.independent:
        demos["count"] = made.count.astype(np.int64)
    else:
        demos.insert(0, "episode", made.episode)
    if made.subjects:
        demos.insert(0, "subject", pd.Categorical.from_codes(made.subject, pd.Index(made.subjects)))
    reward = setting.basis.reward(values["weights"])
    paying = np.flatnonzero((dynamics.real) | (reward != 0))
    return {"demos": demos, "true_rewards": mdp.pair_table(paying).assign(reward=reward[paying])} | (
        {"true_weights": pd.DataFrame({"feature": features.names, "weight": values["weights"]})}
        if (features := belief.study.features)
        else {}
    )


def model_tables(belief: Belief) -> dict[str, pd.DataFrame]:
    """What else it takes to fit those demonstrations."""
    mdp, features = belief.study.mdp, belief.study.features
    return {"transitions": transitions_table(mdp)} | (
        {"features": features_table(features, mdp)} if features else {}
    )
