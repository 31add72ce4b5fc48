"""The compiled likelihood of a learner's records: one pass forward, and one back for the gradient.

As in `written.cells`, a cell is one agent under one design. But values carry over from one cell to another, so all of
an agent's cells are linked first, and its steps then run in the order of time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import dot, fill
from irlx.model.learning.rule import (
    AFRESH,
    AT_ONCE,
    CELL,
    ETA,
    FLAGS,
    FOLLOWS,
    INITIAL,
    LAPSE,
    ONE,
    Rule,
    Trail,
    evaluate,
    evaluate_back,
    start_afresh,
    update,
    update_back,
)
from irlx.model.terms import Terms
from irlx.model.written.cells import Links, link, link_back
from irlx.model.written.logit import logit
from irlx.model.written.tape import Tape, backward, forward

DESIGN, ROWS, BIASES, OPTIONS, MENUS = range(5)  # columns of `Learning.spans`


class Passes(NamedTuple):
    """The steps' own part. Their indices count from the first of their agent's."""

    rule: Rule
    trail: Trail
    by: Trail
    parameters: Floats  # (cells, NAMES) of one agent. The rest are likewise its own
    by_parameters: Floats
    utilities: Floats  # the first is 0
    by_utilities: Floats
    values: Floats  # of the options
    by_values: Floats


class Learning(NamedTuple):
    """The options, the menus and the rows of each tape come one cell after another."""

    links: Links
    places: Ints  # of the rule's NAMES among the parameters
    edges: Ints  # (agents + 1, 2) of their cells and their steps
    spans: Ints  # (cells + 1, 5) each one's design, and where the rest begin
    steps: Ints  # (T, N_COLUMNS)
    utility: Tape
    bias: Tape  # or no code
    bias_row: Ints  # (options,) among those of its agent
    first_option: Ints  # (menus + 1,)
    terms: Terms  # of the options
    passes: Passes
    biases: Floats  # the rest are scratch, for one agent
    by_biases: Floats
    odds: Floats
    masses: Floats


@kernel
def _learn(passes: Passes, steps: Ints) -> int:
    """Under SARSA the next action is chosen before a step is learnt from. It returns the height of `Trail.looked`."""
    rule, trail, looks, t = passes.rule, passes.trail, np.uint64(0), np.uint64(0)
    fill(trail.when, 0)
    while t < len(steps):
        step = steps[t]
        p = passes.parameters[step[CELL]]
        if step[FLAGS] & AFRESH:
            start_afresh(trail, p)
        looks = evaluate(rule, trail, step, p, passes.values, looks)
        if step[FLAGS] & FOLLOWS:
            update(rule, trail, steps[t - ONE], t - ONE, p, passes.utilities)
        if step[FLAGS] & AT_ONCE:
            update(rule, trail, step, t, p, passes.utilities)
        t += ONE
    return np.int64(looks)  # type: ignore[return-value]


@kernel
def _learn_back(passes: Passes, steps: Ints, height: int) -> None:
    rule, trail, by, looks, t = passes.rule, passes.trail, passes.by, np.uint64(height), np.uint64(len(steps))
    utilities, by_utilities = passes.utilities, passes.by_utilities
    while t:
        t -= ONE
        step = steps[t]
        p, by_p = passes.parameters[step[CELL]], passes.by_parameters[step[CELL]]
        if step[FLAGS] & AT_ONCE:
            update_back(rule, trail, by, step, t, p, by_p, utilities, by_utilities)
        if step[FLAGS] & FOLLOWS:
            update_back(rule, trail, by, steps[t - ONE], t - ONE, p, by_p, utilities, by_utilities)
        looks = evaluate_back(rule, trail, by, step, p, by_p, passes.by_values, looks)
        if step[FLAGS] & AFRESH:
            for pair in range(by.q.size - 1):
                by_p[INITIAL] += by.q[pair]
            fill(by.q, 0.0)
            fill(by.own, 0.0)


@inline
def _own(data: Learning, cell: int, first: int, column: int) -> slice:
    """That cell's part of an array that is for the agent whose `first` cell is given."""
    base = data.spans[first, column]
    return slice(data.spans[cell, column] - base, data.spans[cell + 1, column] - base)


@kernel
def _enter(data: Learning, cell: int, first: int, weights: Floats) -> bool:
    """Work out its parameters, its utilities and its biases. False if those are not finite."""
    natural, here = data.links.natural, data.spans[cell]
    utilities = data.passes.utilities[1:][_own(data, cell, first, ROWS)]
    biases = data.biases[_own(data, cell, first, BIASES)]
    link(data.links, here[DESIGN], weights)
    forward(data.utility, natural, here[ROWS], utilities)
    forward(data.bias, natural, here[BIASES], biases)
    p = data.passes.parameters[cell - first]
    for j in range(p.size):
        p[j] = natural[data.places[j]]
    return p[ETA] > 0.0 and dot(p, p) * (1.0 + dot(utilities, utilities)) + dot(biases, biases) < 1e200


@inline
def _choose(data: Learning, cell: int, first: int, wanted: int) -> float:
    """The log-likelihood of the cell's choices. It leaves the derivatives by their values and biases."""
    passes, here, after = data.passes, data.spans[cell], data.spans[cell + 1]
    p, by_p = passes.parameters[cell - first], passes.by_parameters[cell - first]
    values = passes.values[_own(data, cell, first, OPTIONS)]
    by_values = passes.by_values[_own(data, cell, first, OPTIONS)]
    low, high, odds, eta = here[OPTIONS], after[OPTIONS], data.odds[: values.size], p[ETA]
    row, terms = data.bias_row[low:high], Terms(data.terms.counts[low:high], data.terms.chances[low:high])
    for i in range(odds.size):
        odds[i] = eta * values[i]
    for i in range(row.size):
        odds[i] += data.biases[row[i]]
    if not dot(odds, odds) < 1e250:
        return -math.inf
    fill(by_p, 0.0)
    menus = data.first_option[here[MENUS] : after[MENUS] + 1]
    total, by_p[LAPSE] = logit(menus, odds, terms, p[LAPSE], by_values, data.masses, wanted)
    if wanted & GRADIENT:
        by_p[ETA] = dot(by_values, values)
        fill(data.by_biases[_own(data, cell, first, BIASES)], 0.0)
        fill(passes.by_utilities[1:][_own(data, cell, first, ROWS)], 0.0)
        for i in range(row.size):
            data.by_biases[row[i]] += by_values[i]
        for i in range(by_values.size):
            by_values[i] *= eta
    return total


@kernel
def one_learner(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """It takes what `one_agent` does."""
    data, agent, total = opened(pointer), int(x[x.size - 1]), 0.0
    first, last, links = data.edges[agent, 0], data.edges[agent + 1, 0], data.links
    steps = data.steps[data.edges[agent, 1] : data.edges[agent + 1, 1]]
    fill(out[: x.size - 1], 0.0)
    for cell in range(first, last):
        if not _enter(data, cell, first, x):
            return -math.inf
    height = _learn(data.passes, steps)
    for cell in range(first, last):
        total += _choose(data, cell, first, wanted)
    if not (wanted & GRADIENT and total > -math.inf):
        return total
    _learn_back(data.passes, steps, height)
    for cell in range(last - 1, first - 1, -1):
        if cell < last - 1:  # the tapes hold one cell at a time
            _enter(data, cell, first, x)
        here, by_p = data.spans[cell], data.passes.by_parameters[cell - first]
        for j in range(by_p.size):
            links.gradient[data.places[j]] += by_p[j]
        by_rows = data.passes.by_utilities[1:][_own(data, cell, first, ROWS)]
        backward(data.utility, links.natural, here[ROWS], by_rows, links.gradient)
        backward(
            data.bias,
            links.natural,
            here[BIASES],
            data.by_biases[_own(data, cell, first, BIASES)],
            links.gradient,
        )
        link_back(links, here[DESIGN], out)
    return total
