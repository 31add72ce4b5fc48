"""Lay a learner's steps out for `likelihood.one_learner`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.routes.layout import ranges
from irlx.model.learning import rule
from irlx.model.learning.basis import LearnerBasis
from irlx.model.learning.likelihood import BIASES, MENUS, OPTIONS, ROWS, Learning, Passes
from irlx.model.learning.rule import Rule, Trail
from irlx.model.terms import Terms
from irlx.model.written.cells import Links
from irlx.model.written.model import Written
from irlx.model.written.rows import Rows
from irlx.model.written.tape import NO_TAPE, Tape


class Layout(NamedTuple):
    """What threads can share. Most of it is as in `Learning`."""

    rule: Rule
    edges: Ints
    spans: Ints
    steps: Ints
    utility: Tape
    bias: Tape
    bias_row: Ints
    first_option: Ints
    order: Ints  # the problem's pair for each option, or -1
    step: Ints  # the row of `steps` for each option
    looks: int  # the most that one agent's steps look ahead to


def places_of(written: Written) -> Ints:
    """Of the rule's NAMES among the parameters."""
    return np.array([written.places.get(name, written.places["rate"]) for name in rule.NAMES])


def rule_of(written: Written, dynamics: Dynamics) -> Rule:
    return Rule.of(dynamics, *(written.fixed(name) != 0 for name in ("planning", "trace", "forgetting")))


def _edges(owner: Ints, count: int) -> Ints:
    return np.r_[0, np.cumsum(np.bincount(owner, minlength=count))]


def _distinct(rows: Rows, row: Ints, cell: Ints, count: int) -> tuple[Tape, Ints, Ints]:
    """A tape with each cell's distinct rows, the edges of those, and the place of each given one."""
    kinds = rows.kinds()
    _, first, place = np.unique(cell * len(kinds) + kinds[row], return_index=True, return_inverse=True)
    return rows.tape.take(rows.place[row[first]]), _edges(cell[first], count), place


def lay_out(basis: LearnerBasis, sarsa: bool) -> Layout:
    """An agent goes through each record that it has options in, up to the last of those."""
    timeline, dynamics = basis.timeline, basis.timeline.mdp.dynamics
    needed, size = timeline.apart.dynamics.state[basis.option], len(timeline.pair)
    ends = pd.Series(needed).groupby(basis.agent * size + timeline.record[needed]).max()
    starts = np.searchsorted(timeline.record, ends.index % size)
    step, which = ranges(starts, ends.to_numpy() + 1)
    agent, every = ends.index.to_numpy()[which] // size, np.arange(len(step))
    keys, cell = np.unique(agent * len(basis.designs) + basis.row_design[step], return_inverse=True)
    edges = np.c_[_edges(keys // len(basis.designs), basis.n_agents), _edges(agent, basis.n_agents)]
    by_cell, (first_cell, first_step) = np.argsort(cell, kind="stable"), edges[agent].T
    option, menu = ranges(*(timeline.first_option[step[by_cell] + side] for side in (0, 1)))
    first_option = _edges(menu, len(step))
    owner = by_cell[menu]
    ending = np.flatnonzero(basis.last[step] >= 0)
    rows = np.r_[step, basis.last[step[ending]]], np.r_[cell, cell[ending]]
    utility, row_edges, row = _distinct(basis.utility, *rows, len(keys))
    bias, bias_edges, bias_row = NO_TAPE, 0 * row_edges, option[:0]
    if basis.bias:
        bias, bias_edges, bias_row = _distinct(basis.bias, option, cell[owner], len(keys))
        bias_row = bias_row - bias_edges[first_cell[owner]]
    menus = _edges(cell, len(keys))
    spans = np.c_[np.r_[keys % len(basis.designs), 0], row_edges, bias_edges, first_option[menus], menus]
    table, first = np.zeros((len(step), rule.N_COLUMNS), np.uint32), dynamics.first_pair
    state, onto, waits = timeline.state[step], timeline.onto[step], timeline.follows[step] & sarsa
    table[:, [rule.LOW, rule.HIGH, rule.PAIR]] = np.c_[first[state], first[state + 1], timeline.pair[step]]
    stops = (timeline.ended[step] | (onto < 0))[:, None]
    ahead = np.where(stops, dynamics.n_pairs + np.arange(2), np.c_[first[onto], first[onto + 1]])
    taken = np.roll(timeline.pair, -1)[step, None] + np.arange(2)
    table[:, [rule.NEXT, rule.NEXT_END]] = np.where(waits[:, None], taken, ahead)
    table[by_cell, rule.OPTION] = first_option[:-1] - spans[first_cell[by_cell], OPTIONS]
    table[:, rule.PAID] = 1 + row[: len(step)] - row_edges[first_cell]
    table[ending, rule.LAST] = 1 + row[len(step) :] - row_edges[first_cell[ending]]
    table[:, rule.START] = np.maximum.accumulate(every * timeline.opens[step]) - first_step
    table[:, rule.CELL] = cell - first_cell
    flags = rule.AFRESH * (step == starts[which]) + rule.AT_ONCE * (basis.learnt[step] & ~waits)
    table[:, rule.FLAGS] = flags + rule.FOLLOWS * (~timeline.opens[step] & sarsa)
    width, own = len(timeline.option), rule_of(basis.written, dynamics)
    order = pd.Index(basis.agent * width + basis.option).get_indexer(agent[owner] * width + option)
    looks = np.bincount(agent[owner], np.diff(own.ahead.start)[timeline.option[option]]).max()
    return Layout(
        own,
        np.ascontiguousarray(edges),
        np.ascontiguousarray(spans),
        table,
        utility,
        bias,
        bias_row.astype(np.uint32),
        first_option,
        order,
        owner,
        int(looks),
    )


def learning_of(layout: Layout, basis: LearnerBasis, counts: Floats) -> Learning:
    """For one thread, with the `counts` of the problem's pairs."""
    cells, steps = np.diff(layout.edges, axis=0).max(axis=0)
    most = np.diff(layout.spans[layout.edges[:, 0]], axis=0).max(axis=0)
    n = basis.timeline.mdp.dynamics.n_pairs
    passes = Passes(
        layout.rule,
        Trail.of(n, steps, most[OPTIONS], layout.looks),
        Trail.of(n, 0, 0, 0),
        *np.zeros((2, cells, len(rule.NAMES))),
        *np.zeros((2, 1 + most[ROWS])),
        *np.zeros((2, most[OPTIONS])),
    )
    return Learning(
        Links.of(basis.written, basis.designs),
        places_of(basis.written),
        layout.edges,
        layout.spans,
        layout.steps,
        layout.utility.fresh(),
        layout.bias.fresh(),
        layout.bias_row,
        layout.first_option,
        Terms.of(np.append(counts, 0)[layout.order]),
        passes,
        np.zeros(most[BIASES]),
        np.zeros(most[BIASES]),
        np.zeros(most[OPTIONS]),
        np.zeros((2, most[MENUS] + 1)),
    )
