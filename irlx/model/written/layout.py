"""Divide a problem with a written model into its cells."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import Closure, stacked
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.assumptions import LOGIT_AGENTS, Model
from irlx.model.comparisons import Comparisons
from irlx.model.priors import Fixed
from irlx.model.problem import Problem
from irlx.model.responses.lapse import Lapse
from irlx.model.terms import Terms
from irlx.model.written.basis import WrittenBasis
from irlx.model.written.bias import Biased
from irlx.model.written.cells import Cells, Links
from irlx.model.written.model import Written
from irlx.model.written.tape import NO_TAPE

MOST_PLANNED = 20_000  # cells that each need a plan of their own
NONE = np.empty(0, np.int64)


class Division(NamedTuple):
    """What threads can share."""

    keys: Ints  # (cells,) agent * designs + design, ascending
    rows: Ints  # those of each cell in turn
    edges: Ints  # (cells + 1, 3) of their rows, pairs and states
    order: Ints  # the problem's outcome for each of the cells' terms
    pairs: Ints  # the problem's, for each of the cells'
    row: Ints = NONE  # as in `Cells`, with no plans
    first_pair: Ints = NONE
    parts: tuple[
        Problem, ...
    ] = ()  # with plans, each cell as one agent whose weights are its rows' utilities


def row_model(model: Model, written: Written) -> Model:
    """Of an agent whose weights are the utilities of rows. It has each of our parameters that may matter."""
    lapse = () if written.fixed("lapse") == 0 else (Lapse(value="infer"),)
    gamma = "infer" if written.fixed("gamma") is None else None
    bias = 1.0 if written.fixed("present_bias") == 1 else "infer"
    parts: dict[str, Any] = {"present_bias": bias, "gamma": gamma, "discounting": written.discounting}
    return Model(eta_prior=Fixed(), agent=model.agent, responses=lapse, **parts)


def _edges(*sizes: Ints | list[int]) -> Ints:
    return np.cumsum(np.vstack([np.zeros(3, np.int64), np.column_stack(sizes)]), axis=0)


def is_one_step(problem: Problem, basis: WrittenBasis) -> bool:
    """Whether nobody plans, and each option has one row."""
    if problem.planner.gamma or problem.other_evidence or problem.planner.network is not problem.dynamics:
        return False
    if type(problem.model.agent) not in LOGIT_AGENTS:
        return False
    return bool(np.all(np.diff(basis.mixture.matrix.indptr)[basis.design >= 0] == 1))


def one_step(dynamics: Dynamics, basis: WrittenBasis) -> Division:
    """Options that are alike share a row, as a sure sum or a menu often recurs."""
    key = basis.agent * len(basis.designs) + basis.design
    pairs = (real := np.flatnonzero(basis.design >= 0))[np.argsort(key[real], kind="stable")]
    keys, cell = np.unique(key[pairs], return_inverse=True)
    own = basis.mixture.matrix.indices[basis.mixture.matrix.indptr[pairs]]
    _, first, row = np.unique(
        cell * len(basis.kinds) + basis.kinds[own], return_index=True, return_inverse=True
    )
    opens = np.flatnonzero(np.diff(dynamics.state[pairs], prepend=-1))
    edges = _edges(np.bincount(cell[first]), np.bincount(cell), np.bincount(cell[opens]))
    return Division(keys, own[first], edges, pairs, pairs, row - edges[cell, 0], np.r_[opens, len(pairs)])


def _columns(matrix: sparse.csr_array, kept: Ints, joined: Ints | None = None) -> sparse.csr_array:
    """Those ascending ones, which are all that have entries. Indexing would take time for each of the others.

    With `joined`, each is added to the new column of that number.
    """
    joined = np.arange(len(kept)) if joined is None else joined
    column = joined[np.searchsorted(kept, matrix.indices)]
    found = sparse.csr_array(
        (matrix.data, column, matrix.indptr), (matrix.shape[0], joined.max(initial=-1) + 1), copy=True
    )
    found.sum_duplicates()
    return found


def _part(planner: Planner, states: Ints) -> tuple[Planner, Ints]:
    """Those states and the terminal ones that they lead to, with their pairs. An episode ends in place."""
    whole = planner.dynamics

    def pairs_of(states: Ints) -> Ints:
        sizes = whole.first_pair[states + 1] - whole.first_pair[states]
        return np.arange(sizes.sum()) + np.repeat(whole.first_pair[states] - np.cumsum(sizes) + sizes, sizes)

    if planner.gamma:
        states = np.union1d(states, whole.continuing[pairs_of(states)].indices)
    own = np.searchsorted(states, whole.state[pairs := pairs_of(states)])
    going, leak = sparse.csr_array((len(pairs), len(states))), 1.0 * whole.real[pairs]
    if planner.gamma:
        going, leak = _columns(whole.continuing[pairs], states), whole.ending[pairs].sum(axis=1)
    ending = sparse.csr_array((leak[leak > 0], (np.flatnonzero(leak), own[leak > 0])), going.shape)
    return Planner(Dynamics(own, whole.action[pairs], going, ending), planner.gamma), pairs


def _compared_keys(kind: Comparisons, basis: WrittenBasis) -> Ints:
    line, row = kind.gaps.nonzero()
    design = np.zeros(kind.size, np.int64)
    design[line // kind.depth] = basis.row_design[row]
    if np.any(design[line // kind.depth] != basis.row_design[row]):
        raise InputError(
            "by: two paths that are compared must have the same value of each column that it names."
        )
    return kind.subject * (basis.n_agents > 1) * len(basis.designs) + design


def _grouped(key: Ints, keys: Ints) -> list[Ints]:
    order = np.argsort(key, kind="stable")
    return [order[a:b] for a, b in zip(*np.searchsorted(key[order], [keys, keys + 1]), strict=True)]


def planned(problem: Problem, basis: WrittenBasis) -> Division:
    dynamics, first = problem.dynamics, problem.dynamics.first_pair[:-1]
    key = np.where(basis.design < 0, -1, basis.agent * len(basis.designs) + basis.design)[first]
    theirs = [_compared_keys(kind, basis) for kind in problem.owned]
    keys = np.unique(np.concatenate([key[key >= 0], *theirs]))
    if len(keys) > MOST_PLANNED:
        raise InputError(
            f"by: subjects and conditions make {len(keys):,} plans, and the limit is {MOST_PLANNED:,}. Round the "
            "columns that it names, or bin them."
        )
    if discounting := basis.written.discounting:  # whose limits are those of all the cells together
        discounting.planner(problem.planner, basis.written.fixed("gamma") is None)
    model, parts, rows, order, own = row_model(problem.model, basis.written), [], [], [], []
    for states, *answers in zip(_grouped(key, keys), *(_grouped(x, keys) for x in theirs), strict=True):
        pairs: Ints
        planner, pairs, paid = problem.planner, np.arange(dynamics.n_pairs), basis.mixture.matrix
        if len(keys) > 1:
            planner, pairs = _part(planner, states if len(states) else np.zeros(1, int))
            paid, pairs = (
                paid[pairs],
                pairs if len(states) else 0 * pairs - 1,
            )  # -1: a cell with comparisons alone
        evidence = [kind.take(at) for kind, at in zip(problem.owned, answers, strict=True)]
        used = np.unique(np.concatenate([paid.indices, *(kind.gaps.indices for kind in evidence)]))
        _, kept, kind_of = np.unique(basis.kinds[used], return_index=True, return_inverse=True)
        rows.append(used[kept])
        compared = tuple(replace(kind, gaps=_columns(kind.gaps, used, kind_of)) for kind in evidence)
        mixture = replace(basis.mixture, table=_columns(paid, used, kind_of))
        parts.append(Problem(planner, mixture, np.zeros(len(pairs)), model, compared))
        order += [pairs, *(dynamics.n_pairs + at for at in answers)]
        own.append(pairs)
    edges = _edges(list(map(len, rows)), list(map(len, own)), 0 * keys)
    return Division(
        keys, np.concatenate(rows), edges, np.concatenate(order), np.concatenate(own), parts=tuple(parts)
    )


def cells_of(
    division: Division, basis: WrittenBasis, counts: Floats, planner: Planner
) -> tuple[Cells, list[Closure]]:
    """For one thread, with the `counts` of the problem's outcomes, and the closures that must be kept alive."""
    written, (agent, design) = basis.written, np.divmod(division.keys, len(basis.designs))
    terms, closures, done = Terms.of(np.append(counts, 0)[division.order]), list[Closure](), 0
    rows, pairs, states = np.diff(division.edges, axis=0).max(axis=0)
    values, odds, passed = np.zeros((2, rows + 5)), np.zeros((2, pairs)), NONE
    for part in division.parts:
        size = part.dynamics.n_pairs + sum(kind.size for kind in part.owned)
        own, done = Terms(terms.counts[done : done + size], terms.chances[done : done + size]), done + size
        part = part.with_counts(own.counts)
        part = replace(part, planner=planner if len(division.parts) == 1 else part.planner.fresh(far=True))
        if basis.bias:
            part = Biased(
                part.planner, part.basis, part.counts, part.model, part.other_evidence, bias=tuple(odds)
            )
        closures.append(part.closure(own))
        passed = np.array([written.places[name] for name in list(part.parameters.shapes)[1:]])
    utility = basis.utility.tape.take(basis.utility.place[division.rows]).fresh()
    bias = (
        basis.bias.tape.take(basis.bias.place[basis.bias_row[division.pairs]]).fresh()
        if basis.bias
        else NO_TAPE
    )
    first_cell, spans = (
        np.searchsorted(agent, np.arange(basis.n_agents + 1)),
        np.c_[np.r_[design, 0], division.edges],
    )
    menus = division.row.astype(np.uint32), division.first_pair, terms
    scratch = *values, *odds, np.zeros((2, states + 1))
    links, spans = Links.of(written, basis.designs), np.ascontiguousarray(spans)
    return Cells(
        links, first_cell, spans, utility, bias, *menus, stacked(closures), passed, *scratch
    ), closures
