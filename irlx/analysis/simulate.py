"""Demonstrations from one draw of a fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from irlx.analysis.belief import Belief
from irlx.analysis.draws import labelled
from irlx.analysis.learners import records
from irlx.analysis.trips import Trips
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP
from irlx.data.study import Compared
from irlx.data.unroll import as_given, locate
from irlx.errors import InputError
from irlx.files.features import features_table
from irlx.files.paths import paths_table
from irlx.files.transitions import transitions_table
from irlx.mcmc.posterior import Values
from irlx.mdp.endings import endings
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.demonstrator import MAX_DECISIONS
from irlx.model.generative import GenerativeModel
from irlx.model.learning.basis import LearnerBasis
from irlx.model.learning.simulator import check_outcomes
from irlx.model.parameters import ETA_RATIO, NU
from irlx.model.population import SUBJECT_WEIGHTS
from irlx.model.replicates import Cuts, TypeDraw
from irlx.model.utility import basis_of, weight_rows
from irlx.model.variation import CHANCES, Variation
from irlx.model.written.basis import written_basis
from irlx.settings import Settings

PATIENCE = 100  # times the longest observed episode, after which one that has not ended is cut off
TOO_MANY = f"That would be over {MAX_DECISIONS:,} decisions. Ask for fewer, or shorter, episodes."


class Sampling(Settings):
    seed: int = Field(0, ge=0)
    episodes: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    length: int | None = Field(None, ge=1, le=MAX_DECISIONS)
    subjects: int | None = Field(None, ge=1, le=1_000_000)

    @property
    def resized(self) -> bool:
        return bool(self.episodes or self.length)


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


def _episodes(seen: Decisions, cuts: Cuts, sampling: Sampling, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The observed episode that each new one is like, and its most steps."""
    like, share = np.arange(len(cuts.length)), seen.count / seen.count.sum() if seen.independent else None
    if sampling.episodes or seen.independent:
        like = rng.choice(like, sampling.episodes or min(int(seen.count.sum()), MAX_DECISIONS), p=share)
    return like, np.full(len(like), sampling.length) if sampling.length else cuts.draw(like, rng)


def _decisions(
    model: GenerativeModel,
    mdp: MDP,
    values: Values,
    drawn: TypeDraw,
    sampling: Sampling,
    rng: np.random.Generator,
) -> tuple[Decisions, Ints]:
    """In the MDP as it was given, and the type of each row."""
    seen, planner = model.problem.decisions, model.problem.planner
    assert seen
    longest, walks = PATIENCE * (int(seen.step.max()) + 1), not seen.independent or sampling.resized
    if walks and seen.independent:  # each row is an episode of one step
        seen = seen.tallied(seen.n_pairs, seen.pair, seen.count, seen.subject, seen.subjects)
    if isinstance(planner, RoutePlanner) and walks:
        trips = Trips(model, planner, seen, longest)
        like, steps = _episodes(seen, trips.cuts, sampling, rng)
        if len(like) * min(steps.mean(), trips.cuts.length.mean()) > MAX_DECISIONS:
            raise InputError(TOO_MANY)
        made, kind = trips.run(values, drawn, like, steps, rng)
        return replace(made, pair=planner.routes.copy.pair[made.pair]), kind
    design = model.replicates(seen, MAX_DECISIONS, longest)
    policies = np.exp(model.log_policies(values))
    if walks:
        like, steps = _episodes(seen, design.cuts, sampling, rng)
        if not planner.dynamics.can_end and steps.sum() > MAX_DECISIONS:
            raise InputError(TOO_MANY)
        made, kind = design.paths(policies, drawn, like, steps, rng)
        if made.episode.max(initial=-1) + 1 < len(like):
            raise InputError(TOO_MANY)
        return as_given(mdp, model.pooled(made)), kind
    made, kind = design(policies, drawn, rng)
    if model.types.per == "subject":  # so the order of rows means nothing
        made = model.pooled(made).tally()
        return as_given(mdp, made), drawn.subjects[made.subject]
    return as_given(mdp, model.pooled(made)), kind


def _table(made: Decisions, mdp: MDP, episodes: bool) -> pd.DataFrame:
    pairs = mdp.pair_table(np.arange(mdp.dynamics.n_pairs)).astype("category")
    demos = pairs.iloc[made.pair].reset_index(drop=True)
    if made.destination is not None:
        demos["destination"] = pd.Categorical.from_codes(mdp.place[made.destination], mdp.states.names)
    if more := made.experience:
        demos["next_state"] = pd.Categorical.from_codes(mdp.place[more.arrival], mdp.states.names)
        demos = demos.assign(terminated=made.ended == 1) if mdp.dynamics.ending.nnz else demos
        demos = demos.assign(block=np.array(more.blocks, object)[more.block]) if more.blocks else demos
        own = pd.DataFrame(more.columns, columns=list(more.names))
        text = own.filter(like="=").astype(int)
        levels = pd.from_dummies(text, "=") if text.size else None
        demos = demos.assign(**pd.concat([own.drop(columns=list(text)), levels], axis=1))
    if made.independent:
        demos["count"] = made.count.astype(np.int64)
    if not made.independent or episodes:
        demos.insert(0, "episode", made.episode)
    if made.subjects:
        demos.insert(0, "subject", pd.Categorical.from_codes(made.subject, pd.Index(made.subjects)))
    return demos


class Simulation(NamedTuple):
    values: Values  # the truth
    variation: Variation
    like: Ints  # the subject whose design each has
    subjects: tuple[str, ...]
    own: Floats | None  # (subjects, k) any weights of theirs
    made: Decisions | None  # in the MDP as it was given
    kind: Ints | None  # the type of each of those
    compared: Compared | None


def simulated(belief: Belief, sampling: Sampling, anew: bool = False) -> Simulation:
    """Unless told otherwise, collected as the data were. With `anew`, the fit's subjects are drawn afresh."""
    belief = belief.given_transitions()  # those that are written
    belief = replace(belief, study=belief.study.unweighted()) if belief.study.is_weighted else belief
    study, variation, rng = belief.study, belief.variation, np.random.default_rng(sampling.seed)
    if isinstance(basis := belief.problem.basis, LearnerBasis):
        check_outcomes(basis)
    mdp, seen, draws = study.mdp, study.decisions, belief.draws(8000)
    if study.comparisons and (sampling.subjects or (not len(seen.pair) and sampling.resized)):
        lacks = (
            "new subjects have no paths to compare" if sampling.subjects else "there is no episode to copy"
        )
        raise InputError(f"This fit has comparisons, which are answered again as they were asked: {lacks}.")
    if sampling.resized and variation.classes.sequences(seen) is not seen:
        raise InputError("This fit's types switch along each subject's occasions, so their number must stay.")
    if mdp.horizon:  # a row's place is its step, so a record that began late is made from the start
        seen = as_given(mdp, seen)
        seen = locate(mdp, replace(seen, step=seen.step - seen.step[seen.firsts][seen.episode]))
    which = rng.integers(len(draws["weights"]))
    values = {name: x[which] for name, x in draws.items()}
    like: Ints = np.arange(len(seen.subjects))
    if sampling.subjects:
        if not variation.draws_subjects:
            raise InputError("New subjects need a fit with population=normal or population=correlated.")
        like = rng.integers(len(variation.design), size=sampling.subjects)
        seen = _strangers(seen, like)
        values = variation.new_subjects(values, variation.design[like], belief.problem.finite, rng)
    elif anew and variation.draws_subjects:
        values = variation.new_subjects(values, variation.design, belief.problem.finite, rng)
    variation, made, kind, own = variation.of_subjects(like), None, None, None
    problem = belief.problem.task.of_others(seen, variation, belief.problem.other_evidence)
    model = GenerativeModel(problem, not seen.independent or sampling.resized)
    drawn = model.draw_types(values, rng)
    if variation.population:
        each = np.array([one[SUBJECT_WEIGHTS] for one in variation.each(values)])
        own = (
            each[drawn.subjects, np.arange(len(like))] if model.types.per == "subject" else each.mean(axis=0)
        )
    if study.learns:
        cuts = Cuts(seen, endings(mdp.dynamics).sum(axis=1), PATIENCE * (int(seen.step.max()) + 1))
        episodes, steps = _episodes(seen, cuts, sampling, rng)
        if len(steps) * (cuts.length.mean() if mdp.dynamics.can_end else steps.mean()) > MAX_DECISIONS / 10:
            raise InputError(TOO_MANY.replace(f"{MAX_DECISIONS:,}", f"{MAX_DECISIONS // 10:,}"))
        weights = np.atleast_2d(values["weights"])[drawn.subjects] if own is None else own
        made = records(belief, seen, episodes, steps, weights, rng)
        kind = drawn.subjects[made.subject]
    elif len(seen.pair):
        made, kind = _decisions(model, mdp, values, drawn, sampling, rng)
    if compared := study.comparisons:
        won, count = model.answering(False).win_chances(values, drawn)[1], compared.count.astype(np.int64)
        wins, ties = rng.binomial(count, won), 0 * count
        if compared.tie is not None:
            level = model.answering(True).win_chances(values, drawn)[1]
            ties = rng.binomial(count - wins, np.minimum(level / (1 - won + 1e-300), 1))
        compared = compared.answered(1.0 * wins, 1.0 * ties)
    return Simulation(values, variation, like, seen.subjects, own, made, kind, compared)


def simulate(belief: Belief, sampling: Sampling) -> dict[str, pd.DataFrame]:
    """`demos`, any `comparisons`, and the truth behind them."""
    study, tables = belief.study, {}
    values, variation, like, subjects, own, made, kind, compared = simulated(belief, sampling)
    if made and kind is not None:
        episodes = variation.classes.per == "episode" or bool(made.step.any())
        tables["demos"] = _table(made, study.mdp.given, episodes)
        tables |= {"true_types": tables["demos"].assign(type=kind + 1)} if variation.types else {}
    if compared:
        tables["comparisons"] = compared.table(subjects)
        tables["paths"] = paths_table(compared.paths, compared.labels, study.mdp.given)
    tables |= _truth(
        replace(belief, variation=variation), values, who := pd.DataFrame({"subject": subjects}), own
    )
    if study.covariates:
        table = pd.DataFrame(study.covariates.values[like], columns=study.covariates.terms)
        tables["covariates"] = pd.concat([who, table], axis=1)
    return tables


def _truth(belief: Belief, values: Values, who: pd.DataFrame, own: Floats | None) -> dict[str, pd.DataFrame]:
    """`own` (subjects, k) are any weights of the subjects'."""
    study, variation, written = belief.study, belief.variation, belief.written
    root = study.mdp if study.mdp.totals else study.mdp.root
    basis = (
        written_basis(written, root, belief.gamma, study.features, at=values["weights"])
        if written
        else basis_of(root, belief.gamma, belief.family, study.features)
    )
    reward, tables = basis.reward(values["weights"]), {}
    paying = np.flatnonzero(root.dynamics.real | np.atleast_2d(reward).any(axis=0))
    tables["true_rewards"] = labelled(variation, root.pair_table(paying)).assign(
        reward=reward[..., paying].ravel()
    )
    free = [block.name for block in belief.model.behaviour if block.free] if belief.model else []
    named: dict[str, Any] = {name: values.get(name, []) for name in (*free, ETA_RATIO, NU, *CHANCES)}
    if written:
        names = [
            one.name for one in written.parameters if one.role != "reward" and written.terms_of(one.name)
        ]
        named = {name: written.value(name, values["weights"]) for name in names} | named
        rows, column = pd.DataFrame({"parameter": names}), "value"
        own = None if own is None else written.natural(own)[:, [written.places[name] for name in names]]
    else:
        rows, column = weight_rows(study, belief.family), "weight"
        tables |= (
            {"true_weights": labelled(variation, rows).assign(weight=values["weights"].ravel())}
            if study.features
            else {}
        )
    if own is not None:
        tables["true_subjects"] = who.merge(rows, "cross").assign(**{column: own.ravel()})
    # Any types are counted from 1, as in `switching 1 2`.
    each = [
        (" ".join([name, *(str(j + 1) for j in at)]), float(x))
        for name in named
        for at, x in np.ndenumerate(named[name])
    ]
    return tables | ({"true_parameters": pd.DataFrame(each, columns=["parameter", "value"])} if each else {})


def model_tables(belief: Belief) -> dict[str, pd.DataFrame]:
    """What else it takes to fit those demonstrations."""
    mdp, features = belief.study.mdp.root, belief.study.features
    tables = {"transitions": transitions_table(mdp.given)}
    return tables | ({"features": features_table(features, mdp)} if features else {})
