"""The compiled likelihood of any one agent's evidence, made that of a mixture of types."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, Closure, call, opened, stacked
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, as_rows, fill, row_dot
from irlx.model.problem import Problem
from irlx.model.terms import RECOUNT, Terms
from irlx.model.types.hidden import hidden_of


class _Mixed(NamedTuple):
    agents: Ints  # a closure for each type
    hidden: Ints
    spread: Rows  # (K * P, size) gives each type's parameters
    first: int  # the place of the shares, which any switching and effects follow
    design: Floats  # (cells, c)
    own: Floats  # (K, P) each type's parameters in the last call. The rest are scratch
    gradient: Floats  # (P,)
    chances: Floats  # (cells * rows * K,)
    seen: Floats  # likewise


@inline
def _pass_back(data: _Mixed, j: int, out: Floats) -> None:
    for p in range(data.gradient.size):
        add_row(out, data.gradient[p], data.spread, j * data.gradient.size + p)


@inline
def _set_chances(data: _Mixed, x: Floats) -> None:
    (cells, c), k = data.design.shape, len(data.agents)
    rows = data.chances.size // (cells * k)
    for line in range(cells * rows):
        chances, mass = data.chances[line * k : (line + 1) * k], 0.0
        for j in range(k):
            tilt = 0.0
            for t in range(c):
                tilt += data.design[line // rows, t] * x[(rows + t) * k + j]
            chances[j] = x[line % rows * k + j] * math.exp(min(max(tilt, -50.0), 50.0))
            mass += chances[j]
        for j in range(k):
            chances[j] /= mass


@inline
def _by_chances(data: _Mixed, x: Floats, out: Floats) -> None:
    (cells, c), k = data.design.shape, len(data.agents)
    rows = data.chances.size // (cells * k)
    for line in range(cells * rows):
        mass = 0.0
        for j in range(k):
            mass += data.seen[line * k + j]
        for j in range(k):
            surplus = data.seen[line * k + j] - mass * data.chances[line * k + j]
            out[line % rows * k + j] += surplus / x[line % rows * k + j]
            for t in range(c):
                out[(rows + t) * k + j] += surplus * data.design[line // rows, t]


@kernel
def _evaluate(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    data = opened(pointer)
    k, size = data.own.shape
    fill(out[: data.first + data.chances.size // len(data.design) + data.design.shape[1] * k], 0.0)
    for j in range(k):
        changed = False  # a jump of one type leaves the others' plans as they are
        for p in range(size):
            value = row_dot(data.spread, j * size + p, x)
            changed, data.own[j, p] = changed | (value != data.own[j, p]), value
        found = call(data.agents[j], data.own[j], data.gradient, 0) if changed else 0.0
        if not found > -math.inf:
            data.own[j, 0] = math.nan
            _pass_back(data, j, out)
            return found
    _set_chances(data, x[data.first :])
    total = call(data.hidden, data.chances, data.seen, wanted)
    if wanted & GRADIENT:
        for j in range(k):
            call(data.agents[j], data.own[j], data.gradient, GRADIENT | RECOUNT)
            _pass_back(data, j, out)
        _by_chances(data, x[data.first :], out[data.first :])
    return total


def mixture_closure(problem: Problem, spread: sparse.csr_array) -> Closure:
    """It takes the parameters that `spread` (K * P, size) maps to each type's, and then those of `Types.blocks`."""
    assert problem.types
    hidden, (k, _, design, _) = hidden_of(problem.types, problem.observations(apart=True)), problem.types
    agents = [problem.fresh().closure(terms) for terms in map(Terms, hidden.counts, hidden.policies)]
    size, scratch = problem.parameters.size, np.zeros((2, len(design) * problem.types.chances_prior.size))
    given = stacked(agents), hidden.closure.handle, as_rows(spread), spread.shape[1]
    data = _Mixed(*given, np.array(design, order="C"), np.full((k, size), np.nan), np.zeros(size), *scratch)
    return Closure(_evaluate, data, keep=[*agents, hidden])
