"""The compiled likelihood of a written model.

A cell is the part of the MDP in which one agent has one value of each parameter: a subject under a condition. In each,
the weights give the parameters, those give the rows' utilities, and those the choices. The gradient goes back likewise.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, call, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.spline import spline
from irlx.compiled.vector import copy, dot, fill
from irlx.model.terms import FARTHEST, RECOUNT, Terms
from irlx.model.written.logit import logit
from irlx.model.written.model import OF_AGENT, Written
from irlx.model.written.tape import Tape, backward, forward

LOG, LOGIT = 1, 2
ETA, GAMMA, LAPSE = (
    OF_AGENT.index(name) - len(OF_AGENT) for name in ("eta", "gamma", "lapse")
)  # from the end
DESIGN, ROWS, PAIRS, STATES = range(4)  # columns of `Cells.spans`


class Links(NamedTuple):
    owner: Ints  # (k,) the parameter of each weight
    designs: Floats  # (D, k) times the terms' units
    kind: Ints  # (P,)
    shape: Floats  # (P, 3) loc, and the range
    log_units: Floats  # (weights, knots)
    natural: Floats  # (P,) and the rest are scratch
    stretch: Floats  # (P,) their derivatives on the links' scales
    drift: Floats  # (weights,) by gamma
    gradient: Floats  # (P,)

    @classmethod
    def of(cls, written: Written, designs: Floats) -> "Links":
        each, owner = written.parameters, np.array([term.parameter for term in written.terms])
        kind = np.array([("identity", "log", "logit").index(one.link) for one in each])
        shape = np.array([(one.loc, *one.range) for one in each])
        units = np.array(written.log_units or np.empty((0, 0)))
        return cls(
            owner,
            np.ascontiguousarray(designs * written.units),
            kind,
            shape,
            units,
            *np.zeros((4, len(each))),
        )


class Cells(NamedTuple):
    """Their pairs, their states and their rows of each tape come one cell after another."""

    links: Links
    first_cell: Ints  # (agents + 1,)
    spans: Ints  # (cells + 1, 4) each one's design, and where its rows, pairs and states begin
    utility: Tape
    bias: Tape  # with a row for each pair, or no code
    row: Ints  # with no plans: (pairs,) among those of its cell,
    first_pair: Ints  # (states + 1,) and
    terms: Terms  # of the pairs
    planned: Ints  # with plans: a closure for each cell, of the utilities and then
    passed: Ints  # these parameters
    values: Floats  # the rest are scratch, for one cell's utilities,
    by_values: Floats
    odds: Floats  # its biases,
    by_odds: Floats
    masses: Floats  # and its states (2, ...)


@kernel
def link(links: Links, design: int, weights: Floats) -> None:
    natural, stretch = links.natural, links.stretch
    for p in range(natural.size):
        natural[p] = links.shape[p, 0]
    for j in range(links.owner.size):
        natural[links.owner[j]] += links.designs[design, j] * weights[j]
    for p in range(natural.size):
        stretch[p] = 1.0
        if links.kind[p] == LOG:
            natural[p] = stretch[p] = math.exp(natural[p])
        elif links.kind[p] == LOGIT:
            share, width = 1.0 / (1.0 + math.exp(-natural[p])), links.shape[p, 2] - links.shape[p, 1]
            natural[p], stretch[p] = links.shape[p, 1] + width * share, width * share * (1.0 - share)
    for p in range(len(links.log_units)):
        log_unit, rate = spline(links.log_units[p], natural[natural.size + GAMMA])
        natural[p], stretch[p] = natural[p] * math.exp(log_unit), stretch[p] * math.exp(log_unit)
        links.drift[p] = natural[p] * rate
    fill(links.gradient, 0.0)


@inline
def link_back(links: Links, design: int, out: Floats) -> None:
    gradient = links.gradient
    gradient[gradient.size + GAMMA] += dot(links.drift[: len(links.log_units)], gradient)
    for j in range(links.owner.size):
        out[j] += gradient[links.owner[j]] * links.stretch[links.owner[j]] * links.designs[design, j]


@kernel
def _one_step(cells: Cells, cell: int, wanted: int) -> float:
    """Where nobody plans, the log-odds are eta * utility + bias."""
    here, after = (cells.spans[cell], cells.spans[cell + 1])
    natural = cells.links.natural
    gradient = cells.links.gradient
    low, high, first = here[PAIRS], after[PAIRS], cells.first_pair[here[STATES] : after[STATES] + 1]
    row, counts, chances = cells.row[low:high], cells.terms.counts[low:high], cells.terms.chances[low:high]
    odds = cells.odds[: high - low]
    by_odds = cells.by_odds
    utilities = cells.values[: after[ROWS] - here[ROWS]]
    eta, lapse = natural[natural.size + ETA], natural[natural.size + LAPSE]
    if not len(cells.bias.code):
        fill(odds, 0.0)
    for i in range(odds.size):
        odds[i] += eta * utilities[row[i]]
    terms = Terms(counts, chances)
    total, gradient[gradient.size + LAPSE] = logit(first, odds, terms, lapse, by_odds, cells.masses, wanted)
    if wanted & GRADIENT:
        by_rows = cells.by_values[: utilities.size]
        fill(by_rows, 0.0)
        for i in range(odds.size):
            by_rows[row[i]] += by_odds[i]
        gradient[gradient.size + ETA] = dot(by_rows, utilities)
        for i in range(by_rows.size):
            by_rows[i] *= eta
    return total


@inline
def _planned(cells: Cells, cell: int, size: int, wanted: int) -> float:
    values, by_values = cells.values[: size + cells.passed.size], cells.by_values[: size + cells.passed.size]
    for j in range(cells.passed.size):
        values[size + j] = cells.links.natural[cells.passed[j]]
    fill(by_values, 0.0)
    found = call(cells.planned[cell], values, by_values, wanted)
    for j in range(cells.passed.size):
        cells.links.gradient[cells.passed[j]] = by_values[size + j]
    return found


@kernel
def _agent(cells: Cells, agent: int, weights: Floats, out: Floats, wanted: int) -> float:
    """-inf where a formula is not finite. Beyond the finite-value constraint it passes on NaN and the wall's normal."""
    links, total, natural = cells.links, 0.0, cells.links.natural
    fill(out[: links.owner.size], 0.0)
    for cell in range(cells.first_cell[agent], cells.first_cell[agent + 1]):
        here, after = cells.spans[cell], cells.spans[cell + 1]
        utilities = cells.values[: after[ROWS] - here[ROWS]]
        biases = cells.odds[: after[PAIRS] - here[PAIRS] if len(cells.bias.code) else 0]
        link(links, here[DESIGN], weights)
        forward(cells.utility, natural, here[ROWS], utilities)
        forward(cells.bias, natural, here[PAIRS], biases)
        eta, most = natural[natural.size + ETA], FARTHEST**2 if len(cells.planned) else 1e200
        if not (eta > 0.0 and eta * eta * dot(utilities, utilities) + dot(biases, biases) < most):
            return -math.inf
        found = (
            _planned(cells, cell, utilities.size, wanted)
            if len(cells.planned)
            else _one_step(cells, cell, wanted)
        )
        if found != found:
            fill(out[: links.owner.size], 0.0)
        if wanted & GRADIENT or found != found:
            backward(cells.utility, natural, here[ROWS], cells.by_values[: utilities.size], links.gradient)
            if found == found and biases.size:
                backward(cells.bias, natural, here[PAIRS], cells.by_odds[: biases.size], links.gradient)
            link_back(links, here[DESIGN], out)
        total += found
        if not total > -math.inf:
            break
    return total


@kernel
def one_agent(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """As `each_subject` has it: x is the weights, eta and beta, which are not used, and the agent's number."""
    cells, k = opened(pointer), x.size - 3
    out[k] = out[k + 1] = 0.0
    return _agent(cells, int(x[k + 2]), x, out, wanted)


@kernel
def all_agents(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """x begins with each one's weights, for a closure like `one_agent` that has the terms `inner`.

    Any `order` has, for each of those terms, that of `outer` or -1. `failed` marks the agents who have no likelihood.
    Unless it `goes_on`, the first of them ends the work.
    """
    one, own, by_own, inner, outer, order, failed, goes_on = opened(pointer)
    k, total = own.size - 3, 0.0
    for i in range(order.size if wanted & RECOUNT else 0):
        inner.counts[i] = outer.counts[order[i]] if order[i] >= 0 else 0.0
    for agent in range(failed.size):
        copy(own, x[agent * k : (agent + 1) * k])
        own[k + 2] = agent
        found = call(one, own, by_own, wanted)
        copy(out[agent * k :], by_own[:k])
        total, failed[agent] = total + found, not found > -math.inf
        if failed[agent] and not goes_on:
            return found
    for i in range(0 if wanted & RECOUNT else order.size):
        if order[i] >= 0:
            outer.chances[order[i]] = inner.chances[i]
    return total
