"""What a fitted learner does, in the fit's own design or in another world."""

from dataclasses import replace

import numpy as np

from irlx.analysis.belief import Belief
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.study import Study
from irlx.data.unroll import as_given
from irlx.mdp.dynamics import Dynamics
from irlx.model.learning.basis import learner_basis
from irlx.model.learning.run import Schedule
from irlx.model.learning.simulator import Simulator, check_outcomes


def usual_length(study: Study) -> int:
    """Of a record, in decisions."""
    return int(np.median(np.bincount(study.timeline.record)))


def last_policies(
    learner: Simulator,
    dynamics: Dynamics,
    start: Floats,
    length: int,
    weights: Floats,
    rng: np.random.Generator,
) -> Floats:
    """(..., n) of a new learner with each of `weights` (..., k), after so many decisions from `start` (S,)."""
    design = learner.rewards.design[dynamics.first_pair[start.argmax()]]
    schedule = Schedule(*(np.array([x]) for x in (-1, length, True, design)))
    flat = weights.reshape(-1, weights.shape[-1])
    each = zip(flat, rng.spawn(len(flat)), strict=True)
    found = [learner(x, learner.rewards.designs, schedule, own, start, dynamics).policy for x, own in each]
    return np.reshape(found, (*weights.shape[:-1], -1))


def relived(seen: Decisions, made: Decisions, like: Ints, arrival: Ints) -> Decisions:
    """`made` with the blocks and the conditions of the episodes of `seen` that its own are `like`, in their order."""
    assert seen.experience
    own = seen.experience.take(seen.firsts[like][made.episode])
    record = made.subject.astype(np.int64) * (1 + own.block.max()) + own.block
    order, trial = np.lexsort((made.step, made.episode, own.trial, record)), np.empty(len(record), np.int64)
    trial[order] = np.arange(len(order)) - np.searchsorted(record[order], record[order])
    return replace(made, experience=own._replace(trial=trial, arrival=arrival))


def records(
    belief: Belief, seen: Decisions, like: Ints, steps: Ints, weights: Floats, rng: np.random.Generator
) -> Decisions:
    """Episodes of at most `steps` that are `like` those of `seen`, in the MDP as it was given.

    `weights` are (subjects or 1, k).
    """
    study, model = replace(belief.study, decisions=seen, holdout=None), belief.model
    assert model and model.written
    check_outcomes(basis := learner_basis(model.written, study, belief.gamma))
    mdp = study.mdp
    timeline = basis.timeline
    learner = Simulator(model, study.mdp, study.features, basis.rewards)
    first, subject, runs = timeline.place[seen.firsts[like]], seen.subject[seen.firsts[like]], []
    order = np.argsort(first, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(timeline.record[first[order]])) + 1):
        schedule = Schedule(
            timeline.state[first[own]], 1 * steps[own], own == own[0], basis.row_design[first[own]]
        )
        run = learner(weights[subject[own[0]] % len(weights)], basis.designs, schedule, rng)
        runs.append((run.pair, run.entry, own[run.episode]))
    pair, entry, episode = np.concatenate(runs, axis=1)
    onto, ended = run._replace(entry=entry).arrivals(mdp.dynamics)
    opens = np.flatnonzero(np.diff(episode, prepend=-1))
    step = np.arange(len(pair)) - opens.repeat(np.diff(opens, append=len(pair)))
    made = Decisions(seen.n_pairs, pair, episode, step, subject[episode], np.ones(len(pair)), seen.subjects)
    onto, given = mdp.origin.state[onto], as_given(mdp, made)
    # A horizon's end is no ending of the MDP as it was given.
    ended &= mdp.given.dynamics.terminal[onto] | (mdp.given.dynamics.ending[given.pair, onto] > 0)
    return relived(seen, replace(given, ended=ended.astype(np.int8)), like, onto)
