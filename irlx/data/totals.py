"""A copy of each state for each running total with which it can be reached."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.features import by_pair, describe_row, needed_rows, rows_for
from irlx.data.labels import Labels
from irlx.data.mdp import MDP, Column, Unrolled
from irlx.data.paths import Paths
from irlx.data.running import SAME, Rule, Totals, place_among
from irlx.errors import InputError
from irlx.mdp.copies import Copy
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.mdp.routes.layout import ranges

MOST_TOTALS, MOST_TRANSITIONS = 10_000, 10_000_000
TOO_MANY = (
    "total: {}, which is the limit. Set a horizon or a shorter one, or round what is collected so that more paths "
    "give the same total."
)


def rows_of(root: MDP, keys: tuple[str, ...], state: Ints, pair: Ints, onto: Ints) -> Ints:
    """The row of each of those steps, or -1."""
    return needed_rows(root, keys)[0].get_indexer(rows_for(root, keys, state, pair, onto))


class _Steps:
    """The outcomes of an MDP's pairs. A place is a state or, from S on, one in which the episode has ended."""

    def __init__(self, mdp: MDP, rule: Rule) -> None:
        self.mdp, self.rule, self.size, dynamics = mdp, rule, mdp.dynamics.n_states, mdp.dynamics
        self.outcomes = outcomes = dynamics.outcomes()
        self.pair = np.repeat(np.arange(dynamics.n_pairs), np.diff(outcomes.indptr))
        state, onto = mdp.copy.state[dynamics.state[self.pair]], mdp.copy.state[outcomes.indices % self.size]
        self.row = rows_of(mdp.root, rule.keys, state, mdp.copy.pair[self.pair], onto)
        self.first = np.r_[outcomes.indptr[dynamics.first_pair], np.full(self.size, outcomes.nnz)]
        # Where nothing more is paid, the total no longer matters.
        self.forgets = np.r_[dynamics.terminal, np.ones(self.size, bool)] & by_pair(rule.keys)

    def after(self, place: Ints, total: Floats) -> tuple[Ints, Ints, Ints, Floats]:
        """For each outcome from those: which it is from, its entry, and the place and total that it leads to."""
        entry, origin = ranges(self.first[place], self.first[place + 1])
        onto, after = self.outcomes.indices[entry], self.rule.after(self.row[entry], total[origin])
        if not np.isfinite(after).all():
            i = np.isfinite(after).argmin()
            where = describe_row(needed_rows(self.mdp.root, self.rule.keys)[0], self.row[entry[i]], self.mdp)
            raise InputError(f"total is not finite for {where}, after a total of {total[origin[i]]:g}.")
        return origin, entry, onto, np.where(self.forgets[onto], self.rule.start, after)


def _reached(steps: _Steps, openings: Ints) -> tuple[Floats, Ints]:
    """The totals, and place * T + the place of its total for all that can be reached, ascending."""
    known, transitions = np.array([steps.rule.start]), 0
    new = np.unique(openings) + 1j * known[0]
    seen = set(new.tolist())
    while len(new):
        place = new.real.astype(np.int64)
        if (
            transitions := transitions + np.sum(steps.first[place + 1] - steps.first[place])
        ) > MOST_TRANSITIONS:
            raise InputError(TOO_MANY.format(f"its values need over {MOST_TRANSITIONS:,} transitions"))
        onto, after = steps.after(place, new.imag)[2:]
        pairs = pd.unique(onto + 1j * after)
        more = np.unique(pairs.imag[place_among(known, pairs.imag) < 0])
        known = np.sort(np.r_[known, more[np.diff(more, prepend=-np.inf) > SAME * np.abs(more)]])
        if len(known) > MOST_TOTALS:
            raise InputError(TOO_MANY.format(f"it can take over {MOST_TOTALS:,} values"))
        found = set((pairs.real + 1j * known[_nearest(known, pairs.imag)]).tolist()) - seen
        seen |= found
        new = np.sort(np.array(list(found), complex))
    every = np.array(list(seen))
    return known, np.sort(every.real.astype(np.int64) * len(known) + np.searchsorted(known, every.imag))


def _nearest(known: Floats, values: Floats) -> Ints:
    return np.searchsorted((known[1:] + known[:-1]) / 2, values)


def with_totals(mdp: MDP, rule: Rule, openings: Ints) -> MDP:
    """From one that has any copies for destinations and steps. Episodes begin in its states `openings`."""
    steps, old = _Steps(mdp, rule), mdp.dynamics
    values, nodes = _reached(steps, openings)
    place, code = np.divmod(nodes, len(values))
    origin, entry, onto, after = steps.after(place, values[code])
    arrival = pd.Index(nodes).get_indexer(onto.astype(np.int64) * len(values) + _nearest(values, after))
    chance, pair, inner = steps.outcomes.data[entry], steps.pair[entry], place % steps.size
    new = Dynamics.from_transitions(len(nodes), origin, old.action[pair], arrival, chance)
    own = new.first_pair[origin] + pair - old.first_pair[inner[origin]]
    inner_pair = np.zeros(new.n_pairs, np.int64)
    inner_pair[own] = pair
    new = replace(new, uncertainty=old.uncertainty_for(new.continuing, inner_pair, inner))
    row, before, state = steps.row[entry], code[origin], mdp.copy.state[inner]
    if not by_pair(rule.keys):  # the state where an episode ends pays too
        last = np.flatnonzero(new.terminal)
        row = np.r_[row, rows_of(mdp.root, rule.keys, state[last], 0 * last, state[last])]
        own, before, chance = (
            np.r_[own, new.first_pair[last]],
            np.r_[before, code[last]],
            np.r_[chance, 1 + 0 * last],
        )
    step, distinct = pd.factorize(row * len(values) + before, sort=True)
    mixture = sparse.csr_array((chance, (own, step)), (new.n_pairs, len(distinct)))
    totals = Totals(rule, values, code, distinct // len(values), distinct % len(values), mixture)
    layers = mdp.unrolled or Unrolled(mdp, mdp.copy, np.arange(steps.size), None, None, None)
    copy = Copy(new, state, mdp.copy.pair[inner_pair])
    context = {name: column.take(inner) for name, column in mdp.context.items()}
    context["total"] = Column(Labels(f"{x:.10g}" for x in values), code)
    unrolled = layers._replace(copy=copy, keys=layers.keys[inner], totals=totals)
    return replace(mdp, dynamics=new, labelled=mdp.place[inner], context=context, unrolled=unrolled)


def totals_before(root: MDP, rule: Rule, decisions: Decisions) -> Floats:
    """Of each decision, in the pairs of `root`."""
    order = np.lexsort((decisions.step, decisions.episode))
    pair, episode, step = (x[order] for x in (decisions.pair, decisions.episode, decisions.step))
    if decisions.independent and len(pair):
        raise InputError(
            "total cannot go with --independent, a `count` column or counts: it needs paths, to know what was "
            "collected before each decision."
        )
    if len(late := np.flatnonzero(step != np.arange(len(step)) - np.searchsorted(episode, episode))):
        raise InputError(
            f"total: the decision in state {root.name(root.dynamics.state[pair[late[0]]])} at step {step[late[0]]} of "
            "an episode follows a missed one, so what was collected before it is unknown. Cut such episodes short."
        )
    state, follows = root.dynamics.state[pair], np.diff(episode, append=-1) == 0
    row = rows_of(root, rule.keys, state, pair, np.roll(state, -1))
    if len(lost := np.flatnonzero(follows & (row < 0))):
        here, there = (root.name(state[lost[0] + i]) for i in (0, 1))
        raise InputError(
            f"total: the transitions have no step from {here} to {there}, so its gain is unknown."
        )
    before = np.empty(len(pair))
    before[order] = rule.along(np.maximum(row, 0), episode, step)
    return before


def step_visits(mdp: MDP, paths: Paths, gamma: float | None) -> sparse.csr_array:
    """(paths, m) as in `data.paths`, to the steps of its totals. The `paths` are in the pairs of its root."""
    root, totals, last = mdp.root, mdp.totals, paths.last
    assert totals
    rule, by_state = totals.rule, not by_pair(totals.rule.keys)
    row = rows_of(root, rule.keys, paths.state, paths.pair, np.roll(paths.state, -1))
    before, shown = rule.along(np.maximum(row, 0), paths.path, paths.step), ~last | by_state
    # A last action with no arrival is paid for all that it may lead to.
    unseen = last & (paths.pair >= 0)
    outcomes = (endings(root.dynamics) if by_state else root.dynamics.outcomes())[paths.pair[unseen]].tocoo()
    at, onto = np.flatnonzero(unseen)[outcomes.row], outcomes.col % root.dynamics.n_states
    later = rows_of(root, rule.keys, onto if by_state else paths.state[at], paths.pair[at], onto)
    then = rule.after(row[at], before[at]) if by_state else before[at]
    seen, expected = totals.steps(row[shown], before[shown]), totals.steps(later, then)
    if min(seen.min(initial=0), expected.min(initial=0)) < 0:
        raise InputError("total: a path that is compared takes a step that no episode can take.")
    size, count = len(totals.row), int(unseen.sum())
    chances = sparse.csr_array((outcomes.data, (outcomes.row, expected)), (count, size))
    ahead = paths.tally(unseen, np.arange(count), count, gamma, int(by_state)) @ chances
    return sparse.csr_array(paths.tally(shown, seen, size, gamma) + ahead)
