"""Demonstrations from one draw of a fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from irlx.analysis.belief import Belief, basis_of, weight_rows
from irlx.analysis.replicates import Cuts, Episodes, Occasions
from irlx.analysis.subjects import Everyone
from irlx.analysis.trips import Trips
from irlx.arrays import Floats, Ints
from irlx.errors import InputError
from irlx.files.features import features_table
from irlx.files.transitions import transitions_table
from irlx.files.unroll import as_given
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.decisions import Decisions
from irlx.model.demonstrator import MAX_DECISIONS
from irlx.model.population import SUBJECT_WEIGHTS, normal_of
from irlx.settings import Settings

PATIENCE = 100  # times the longest observed episode, after which one that has not ended is cut off
TOO_MANY = f"That would be over {MAX_DECISIONS:,} decisions. Ask for fewer, or shorter, episodes."


class Sampling(Settings):
    seed: int = Field(0, ge=0)
    episodes: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    length: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    subjects: int | None = Field(None, ge=1, le=1_000_000)


def _strangers(seen: Decisions, like: Ints) -> Decisions:
    """The records of the subjects `like`, who may repeat, as those of new subjects."""
    sizes, order = np.bincount(seen.subject), np.argsort(seen.subject, kind="stable")
    if sizes[like].sum() > MAX_DECISIONS:
        raise InputError(TOO_MANY)
    subject = np.repeat(np.arange(len(like)), sizes[like])
    rows = order[np.arange(len(subject)) + (np.cumsum(sizes)[like] - np.cumsum(sizes[like]))[subject]]
    episode = np.unique(subject * (int(seen.episode.max()) + 1) + seen.episode[rows], return_inverse=True)[1]
    names = tuple(f"new {i + 1}" for i in range(len(like)))
    return replace(seen.take(rows), episode=episode, subject=subject, subjects=names)


def _as_episodes(seen: Decisions) -> Decisions:
    """Each independent row is an episode of one step."""
    return (
        seen.tallied(seen.n_pairs, seen.pair, seen.count, seen.subject, seen.subjects)
        if seen.independent
        else seen
    )


def _episodes(seen: Decisions, cuts: Cuts, sampling: Sampling, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The observed episode that each new one is like, and its most steps."""
    like, share = np.arange(len(cuts.length)), seen.count / seen.count.sum() if seen.independent else None
    if sampling.episodes or seen.independent:
        like = rng.choice(like, sampling.episodes or min(int(seen.count.sum()), MAX_DECISIONS), p=share)
    return like, np.full(len(like), sampling.length) if sampling.length else cuts.draw(like, rng)


def _replicate(
    seen: Decisions, dynamics: Dynamics, policy: Floats, sampling: Sampling, rng: np.random.Generator
) -> Decisions:
    if seen.independent and not (sampling.episodes or sampling.length):
        made = Occasions(seen, dynamics).replicate(policy, rng)
        return made.take(np.lexsort((made.pair, made.subject)))
    design = Episodes(_as_episodes(seen), dynamics, MAX_DECISIONS, PATIENCE * (int(seen.step.max()) + 1))
    like, steps = _episodes(seen, design.cuts, sampling, rng)
    if not dynamics.can_end and steps.sum() > MAX_DECISIONS:
        raise InputError(TOO_MANY)
    made = design.run(policy, like, steps, rng)
    if made.episode.max(initial=-1) + 1 < len(like):
        raise InputError(TOO_MANY)
    return made


def simulate(belief: Belief, sampling: Sampling) -> dict[str, pd.DataFrame]:
    """`demos` and the truth behind them. Unless told otherwise, they are collected as the data were."""
    belief = belief.given_transitions()  # those that are written
    study, population, rng = belief.study, belief.population, np.random.default_rng(sampling.seed)
    mdp, seen, draws, setting = study.mdp, study.decisions, belief.draws(8000), belief.fitted()
    which = rng.integers(len(draws["weights"]))
    values = {name: x[which] for name, x in draws.items()}
    like: Ints = np.arange(len(seen.subjects))
    if sampling.subjects:
        if not population or population.kind == "separate":
            raise InputError("New subjects need a fit with population=normal or population=correlated.")
        like = rng.integers(population.size, size=sampling.subjects)
        seen = _strangers(seen, like)
        values[SUBJECT_WEIGHTS] = normal_of(values, population.design[like]).sample(rng)
    if population:
        everyone = Everyone.of(
            setting.problem, seen, walks=not seen.independent or bool(sampling.episodes or sampling.length)
        )
        policy = np.exp(everyone.log_policy(values))
        made = everyone.pooled(
            _replicate(everyone.decisions, everyone.problem.dynamics, policy, sampling, rng)
        )
        made = as_given(mdp, made)
    elif isinstance(setting.planner, RoutePlanner) and (
        not seen.independent or sampling.episodes or sampling.length
    ):
        trips = Trips(
            setting.problem, setting.planner, _as_episodes(seen), PATIENCE * (int(seen.step.max()) + 1)
        )
        like, steps = _episodes(seen, trips.cuts, sampling, rng)
        if len(like) * min(steps.mean(), trips.cuts.length.mean()) > MAX_DECISIONS:
            raise InputError(TOO_MANY)
        made = trips.run(values, like, steps, rng)
        made = replace(made, pair=setting.planner.routes.copy.pair[made.pair])
    else:
        made = as_given(
            mdp, _replicate(seen, mdp.dynamics, np.exp(setting.log_policy(values)), sampling, rng)
        )
    mdp = mdp.root
    demos = (
        mdp.pair_table(np.arange(mdp.dynamics.n_pairs))
        .astype("category")
        .iloc[made.pair]
        .reset_index(drop=True)
    )
    if made.destination is not None:
        demos["destination"] = pd.Categorical.from_codes(mdp.place[made.destination], mdp.states.names)
    if made.independent:
        demos["count"] = made.count.astype(np.int64)
    else:
        demos.insert(0, "episode", made.episode)
    if made.subjects:
        demos.insert(0, "subject", pd.Categorical.from_codes(made.subject, pd.Index(made.subjects)))
    reward = basis_of(mdp, belief.gamma, belief.family, study.features).reward(values["weights"])
    paying = np.flatnonzero(mdp.dynamics.real | (reward != 0))
    tables = {"demos": demos, "true_rewards": mdp.pair_table(paying).assign(reward=reward[paying])}
    rows = weight_rows(study, belief.family)
    if study.features:
        tables["true_weights"] = rows.assign(weight=values["weights"])
    if population:
        every = pd.DataFrame({"subject": seen.subjects}).merge(rows, "cross")
        tables["true_subjects"] = every.assign(weight=values[SUBJECT_WEIGHTS].ravel())
    if study.covariates:
        table = pd.DataFrame(study.covariates.values[like], columns=study.covariates.terms)
        tables["covariates"] = pd.concat([pd.DataFrame({"subject": seen.subjects}), table], axis=1)
    return tables


def model_tables(belief: Belief) -> dict[str, pd.DataFrame]:
    """What else it takes to fit those demonstrations."""
    mdp, features = belief.study.mdp.root, belief.study.features
    return {"transitions": transitions_table(mdp)} | (
        {"features": features_table(features, mdp)} if features else {}
    )
