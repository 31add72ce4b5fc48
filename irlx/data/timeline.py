"""A learner's decisions in the order of time, each as a state of its own.

A record is one subject's block, and goes on from the decisions that are fitted to any that are held out.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.labels import numbers_among
from irlx.data.mdp import MDP, Column
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.routes.layout import ranges


def _numbered(each: list[tuple[tuple[str, ...], Ints]]) -> Ints:
    """From the labels and the codes of one table or two, numbers that are equal where the labels are."""
    (labels, codes), *others = each
    found = [codes.astype(np.int64)]
    for theirs, own in others:
        known = numbers_among(theirs, labels) if theirs else np.array([-1 if labels else 0])
        found.append(np.where(known < 0, 1 + len(labels) + np.arange(len(known)), known)[own])
    return np.concatenate(found)


def _arrivals(mdp: MDP, pair: Ints, arrival: Ints, said: Ints, is_estimated: bool) -> tuple[Ints, Bools]:
    """Of steps that no decision follows: the state that each led to, or -1, and whether it ended its episode.

    Unless the table says, it did if it could. But an estimate gives any step some chance of that.
    """
    dynamics, outcomes = mdp.dynamics, mdp.dynamics.outcomes()
    entry, at = ranges(outcomes.indptr[pair], outcomes.indptr[pair + 1])
    stops, state = np.divmod(outcomes.indices[entry], dynamics.n_states)
    stops = (stops > 0) | dynamics.terminal[state]
    fits = (arrival[at] < 0) | (mdp.origin.state[state] == arrival[at])
    score = fits * (1 + (stops == (said > 0 if is_estimated else said != 0)[at]))
    top = np.ones(len(pair), int)
    np.maximum.at(top, at, score)
    best, onto = score == top[at], np.full(len(pair), -1)
    onto[at[best]] = state[best]
    onto[np.bincount(at, best, len(pair)) != 1] = -1
    ended = (np.bincount(at, best & stops, len(pair)) > 0) | (said > 0)
    return np.where(onto < 0, arrival, onto) if mdp is mdp.given else onto, ended


class Timeline(NamedTuple):
    """T steps, one record after another. Their options are the pairs of `apart`."""

    mdp: MDP
    apart: MDP  # with a state for each step
    option: Ints  # (options,) the pair of `mdp` that each is
    place: Ints  # (T,) the step of each row: those that are fitted, and then those held out. The rest are by step
    record: Ints
    trial: Ints  # as in `Experience`
    pair: Ints
    follows: Bools  # whether the next step is the next of its episode
    onto: Ints  # the state that it led to, or -1
    ended: Bools
    columns: Floats  # (T, c)
    names: tuple[str, ...]

    @classmethod
    def of(cls, mdp: MDP, seen: Decisions, held: Decisions | None, is_estimated: bool) -> "Timeline":
        parts, dynamics = [seen, held] if held else [seen], mdp.dynamics
        more = [one.experience for one in parts if one.experience]
        subject = _numbered([(one.subjects, one.subject) for one in parts])
        block = _numbered([(one.blocks, one.block) for one in more])
        record = np.unique(subject * (block.max() + 1) + block, return_inverse=True)[1]
        source = np.repeat(np.arange(len(parts)), [len(one.pair) for one in parts])
        order = np.lexsort((np.concatenate([one.trial for one in more]), source, record))

        def joined(*columns: np.ndarray) -> np.ndarray:
            return np.concatenate(columns)[order]

        pair, episode, step = (
            joined(*(getattr(x, name) for x in parts)) for name in ("pair", "episode", "step")
        )
        follows = np.r_[(np.diff(2 * episode + source[order]) == 0) & (np.diff(step) == 1), False]
        state, last = dynamics.state[pair], np.flatnonzero(~follows)
        said = joined(*(np.full(len(one.pair), -1) if one.ended is None else one.ended for one in parts))[
            last
        ]
        onto = np.roll(state, -1)
        ended = np.zeros(len(pair), bool)
        arrival = joined(*(x.arrival for x in more))
        onto[last], ended[last] = _arrivals(mdp, pair[last], arrival[last], said, is_estimated)
        if is_estimated:  # episodes end where none is seen to go on
            ended |= ~np.isin(state, state[follows | (arrival >= 0)])
        names = tuple(dict.fromkeys(name for one in more for name in one.names))
        frames = (pd.DataFrame(one.columns, columns=list(one.names)) for one in more)
        columns = joined(*(one.reindex(columns=list(names), fill_value=0).to_numpy(float) for one in frames))
        option, owner = ranges(dynamics.first_pair[state], dynamics.first_pair[state + 1])
        shape = len(option), len(pair)
        in_place = sparse.csr_array((np.ones(len(option)), owner, np.arange(len(option) + 1)), shape)
        own = Dynamics(owner, dynamics.action[option], sparse.csr_array(shape), in_place)
        context = {name: column.take(state) for name, column in mdp.context.items()}
        context["decision"] = Column(None, order)
        apart = MDP(own, mdp.states, mdp.actions, context=context, labelled=mdp.place[state])
        steps = record[order], joined(*(one.trial for one in more)), pair, follows, onto, ended
        return cls(mdp, apart, option, np.argsort(order), *steps, columns, names)

    @property
    def first_option(self) -> Ints:
        """(T + 1,)"""
        return self.apart.dynamics.first_pair

    @property
    def state(self) -> Ints:
        return self.mdp.dynamics.state[self.pair]

    @property
    def chosen(self) -> Ints:
        """(T,) among the options."""
        return self.first_option[:-1] + self.pair - self.mdp.dynamics.first_pair[self.state]

    @property
    def opens(self) -> Bools:
        """(T,) whether the step is the first of its episode, or follows a missed one."""
        return ~np.roll(self.follows, 1)

    @property
    def closes(self) -> Bools:
        """(T,) whether it is the last of its record, so that no choice depends on its outcome."""
        return np.diff(self.record, append=-1) != 0

    def before(self, key: Ints) -> Ints:
        """(T,) the last earlier step of the record with the same `key` (T,), or -1."""
        order, found = np.lexsort((key, self.record)), np.full(len(key), -1)
        same = (np.diff(key[order]) == 0) & (np.diff(self.record[order]) == 0)
        found[order[1:][same]] = order[:-1][same]
        return found

    def habits(self) -> Floats:
        """(options, 3) whether each was the last taken in its state, how often it has been, and `opens`."""
        step, before = self.apart.dynamics.state, self.before(self.state)
        repeated = self.option == np.where(before < 0, -1, self.pair[before])[step]
        taken = pd.Series(np.bincount(self.chosen, minlength=len(step)))
        tries = taken.groupby(self.record[step] * self.mdp.dynamics.n_pairs + self.option).cumsum() - taken
        return np.column_stack([repeated, tries, self.opens[step]]).astype(float)
