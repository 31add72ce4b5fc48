"""Transitions from counts, by empirical Bayes.

A pair's row is Dirichlet, with the prior sum_j strength[action, j] * measure_j. Each measure but the last pools what
was seen of other pairs, so that an unseen pair borrows from those like it:

    the same next state, or the same shift of a numbered state, as the action led to in other states;
    where the state's other actions led;  where the pair led in other tasks;  staying put;  any state.

The strengths maximise the marginal likelihood, under a wide normal prior on their logarithms that actions share.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.special import digamma, gammaln

from irlx.arrays import Bools, Floats, Ints
from irlx.mdp.dynamics import Doubt, Dynamics
from irlx.mdp.routes.layout import ranges

ENTRIES, FEWEST_ENTRIES = 400_000, 8  # of one measure, and in each of its rows
KEPT_VALUES, FEWEST_DRAWS, MOST_DRAWS = 8_000_000, 30, 200
WIDE = 3.0  # the sd of a log strength
NEGLIGIBLE = 1e-3  # a measure's share of a row


class Places(NamedTuple):
    """(S,) each. States are in the order of their tasks, and then of their labels."""

    task: Ints
    label: Ints
    position: Ints | None  # if the labels are whole numbers

    def nearest(self, task: Ints, x: Ints, along: Ints) -> Ints:
        """The state of each `task` that is nearest to x, by the figures `along` (S,)."""
        order, span = np.lexsort((along, self.task)), np.ptp(along) + 1.0
        keys = (self.task * 3 * span + along - along.min())[order]
        wanted = task * 3 * span + np.clip(x - along.min(), 0, span - 1)
        return order[np.searchsorted((keys[1:] + keys[:-1]) / 2, wanted)]


class Measure(NamedTuple):
    """Its entries. Those that pool the same observations share a cell."""

    pair: Ints
    onto: Ints
    share: Floats
    cell: Ints
    weight: Floats  # (cells,) in independent observations

    def where(self, kept: Bools) -> "Measure":
        return Measure(self.pair[kept], self.onto[kept], self.share[kept], self.cell[kept], self.weight)


def _pooled(seen: sparse.coo_array, group: Ints, outcome: Ints, real: Ints, most: int) -> Measure:
    """The `most` common outcomes among the other pairs of each pair's `group` (n,). `onto` holds the outcome."""
    (owner, kind), cell = np.unique([group[seen.row], outcome], axis=1, return_inverse=True)
    cell = cell.ravel()
    weight: Any = np.bincount(cell, seen.data)
    order = np.lexsort((-weight, owner))
    first, last = (np.searchsorted(owner[order], group[real], side) for side in ("left", "right"))
    at, row = ranges(first, np.minimum(last, first + most))
    pair, cells = real[row], order[at]
    own = sparse.csr_array((seen.data, (seen.row, cell)), (len(group), len(weight)))
    mass = weight[cells] - (own[pair, cells] if len(pair) else 0)
    found = Measure(pair, kind[cells], mass, cells, weight).where(mass > 1e-9)
    return found._replace(share=found.share / np.bincount(found.pair, found.share)[found.pair])


def _measures(menus: Dynamics, seen: sparse.coo_array, places: Places) -> list[Measure]:
    real, state, width = np.flatnonzero(menus.real), menus.state, menus.action.max() + 2
    most, task = max(FEWEST_ENTRIES, ENTRIES // len(real)), places.task[state]
    found = [_pooled(seen, group, seen.col, real, most) for group in (task * width + menus.action, state)]
    if (position := places.position) is not None:
        shift = _pooled(
            seen, task * width + menus.action, position[seen.col] - position[state[seen.row]], real, most
        )
        found.append(
            shift._replace(
                onto=places.nearest(task[shift.pair], position[state[shift.pair]] + shift.onto, position)
            )
        )
    if task.any():
        twin = _pooled(seen, places.label[state] * width + menus.action, places.label[seen.col], real, most)
        found.append(twin._replace(onto=places.nearest(task[twin.pair], twin.onto, places.label)))
    sure = np.array([1e12])
    found.append(Measure(real, state[real], np.ones(len(real)), 0 * real, sure))
    # Of too many states, evenly spaced ones stand for all.
    first, size = np.searchsorted(places.task, task[real]), np.bincount(places.task)[task[real]]
    at, row = ranges(0 * real, kept := np.minimum(size, most))
    onto = first[row] + (at * size[row] // kept[row] + real[row]) % size[row]
    return [*found, Measure(real[row], onto, 1 / kept[row], 0 * row, sure)]


def _strengths(menus: Dynamics, seen: sparse.coo_array, measures: list[Measure], anywhere: Floats) -> Floats:
    """(n, J). `anywhere` is the last measure at each entry of `seen`, over all states."""
    shape, action, n_actions = seen.shape, np.maximum(menus.action, 0), menus.action.max() + 1
    matrices = [sparse.csr_array((m.share, (m.pair, m.onto)), shape) for m in measures]
    shares = np.column_stack([*(matrix[seen.row, seen.col] for matrix in matrices[:-1]), anywhere])
    present = np.column_stack([matrix.sum(axis=1) for matrix in matrices])
    totals = seen.sum(axis=1)
    rows = np.flatnonzero(totals)
    of_cell, of_row = (sparse.eye_array(n_actions, format="csr")[action[at]] for at in (seen.row, rows))

    def cost(flat: Floats) -> tuple[float, Floats]:
        x = flat.reshape(n_actions + 1, -1)  # what actions share, and then how each differs
        strength = np.exp(x[0] + x[1:])
        cell = np.sum(of_cell @ strength * shares, axis=1)
        row = np.sum(of_row @ strength * present[rows], axis=1)
        fit = np.sum(gammaln(cell + seen.data) - gammaln(cell)) - np.sum(
            gammaln(row + totals[rows]) - gammaln(row)
        )
        by_cell, by_row = (
            digamma(cell + seen.data) - digamma(cell),
            digamma(row + totals[rows]) - digamma(row),
        )
        slope = strength * (
            of_cell.T @ (by_cell[:, None] * shares) - of_row.T @ (by_row[:, None] * present[rows])
        )
        return flat @ flat / (2 * WIDE**2) - fit, flat / WIDE**2 - np.vstack(
            [slope.sum(axis=0), slope]
        ).ravel()

    start = np.zeros((n_actions + 1) * len(measures))
    x = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(-9, 9)).x
    x = x.reshape(n_actions + 1, -1)
    return np.exp(x[0] + x[1:])[action] * present


def estimate(menus: Dynamics, counts: sparse.csr_array, places: Places, rng: np.random.Generator) -> Dynamics:
    """The posterior mean for the pairs of `menus`, given `counts` (n, S). The first draw of its doubt is that mean."""
    seen, totals = counts.tocoo(), counts.sum(axis=1)
    anywhere, weighted = 1 / np.bincount(places.task)[places.task[seen.col]], seen.copy()
    for _ in range(2):
        measures = _measures(menus, weighted, places)
        strength = _strengths(menus, seen, measures, anywhere)
        # A pair's repeats say less of other pairs, the more that pairs differ.
        whole = strength.sum(axis=1)
        weighted.data = seen.data * ((1 + whole) / (totals + whole + 1e-300))[seen.row]
    strength[strength < NEGLIGIBLE * (totals + whole)[:, None]] = 0
    measures = [m.where(strength[m.pair, j] > 0) for j, m in enumerate(measures)]
    n_states = menus.n_states
    listed = [m.pair.astype(np.int64) * n_states + m.onto for m in measures]
    keys, entry = np.unique(
        np.concatenate([*listed, seen.row.astype(np.int64) * n_states + seen.col]), return_inverse=True
    )
    pair, onto = np.divmod(keys, n_states)
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    row = np.repeat(np.arange(len(starts)), np.diff([*starts, len(pair)]))

    def concentration(resample: bool) -> Floats:
        parts = []
        for j, m in enumerate(measures):
            share = m.share * (rng.gamma(m.weight, 1 / m.weight)[m.cell] + 1e-300 if resample else 1)
            parts.append(strength[m.pair, j] * share / np.bincount(m.pair, share)[m.pair])
        return np.bincount(entry, np.concatenate([*parts, seen.data])).astype(float)

    mean = concentration(False)
    mean /= np.add.reduceat(mean, starts)[row]
    draws = np.empty((1 + np.clip(KEPT_VALUES // len(mean), FEWEST_DRAWS, MOST_DRAWS), len(mean)), np.float32)
    draws[0] = mean
    for draw in draws[1:]:
        shape = np.maximum(concentration(True), 1e-200)
        log_gamma = (
            np.log(rng.gamma(shape + 1)) - rng.exponential(size=len(shape)) / shape
        )  # which cannot underflow
        chance = np.exp(log_gamma - np.maximum.reduceat(log_gamma, starts)[row])
        draw[:] = np.maximum(chance / np.add.reduceat(chance, starts)[row], 1e-4 * mean)
    going = sparse.csr_array((mean, (pair, onto)), counts.shape)
    return Dynamics(
        menus.state, menus.action, going, sparse.csr_array(counts.shape), Doubt(draws, np.arange(len(mean)))
    )
