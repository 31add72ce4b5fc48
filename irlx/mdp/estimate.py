"""Transitions from counts, by empirical Bayes.

A pair's row is Dirichlet, with the prior sum_j strength[action, j] * measure_j. Each measure but the last pools what
was seen of other pairs, so that an unseen pair borrows from those like it:

    the same next state, or the same shift of a numbered state, as the action led to in other states;
    where the state's other actions led;  where the pair led in other tasks;  staying put;  any state.

The strengths maximise the marginal likelihood, under a wide normal prior on their logarithms that actions share. Along
numbered states that of the first also has a trend, as an action may reset low states and shift high ones. The prior
also has the factor 1 / (1 + a row's strength), which is flat in the variance between pairs. So, as in James and Stein's
estimator, a few pairs are not made alike, which would inflate any weight that only their difference reveals.

The draws vary the strengths, and resample the measures. Along numbered states they also allow for drift: the pooled
shift has a trend, and two more measures are the same next state and the same shift as in the nearest states. These
are too noisy to guide the estimate itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse
from scipy.special import digamma, gammaln

from irlx.arrays import Bools, Floats, Ints
from irlx.mdp.dynamics import Dynamics, TransitionUncertainty
from irlx.mdp.routes.layout import ranges

ENTRIES, FEWEST_ENTRIES = 400_000, 8  # of one measure, and in each of its rows
KEPT_VALUES, FEWEST_DRAWS, MOST_DRAWS = 8_000_000, 30, 200
TAIL_VALUES = 6000  # the tiniest MDPs get up to 1,000 draws, as one chance can give a weight long tails
ALIKE = 10.0  # times the strength, once a draw has said what unseen pairs have in common
# Pooling many pairs, or along numbered states, errs in ways that no draw holds, so draws are stretched from the mean.
STRETCH, STRETCH_NUMBERED, POOLED_FROM = 1.25, 1.5, 10
WIDE = 3.0  # the sd of a log strength
NEIGHBOURS = 3  # on either side
MOST_TILT = 3.0  # of the logarithm of a share
REFITS = 20  # draws of the strengths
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


class Similarity(NamedTuple):
    """Its entries. Those that pool the same observations share a cell."""

    pair: Ints
    onto: Ints
    share: Floats
    cell: Ints
    weight: Floats  # (cells,) in independent observations

    def where(self, kept: Bools) -> "Similarity":
        return Similarity(self.pair[kept], self.onto[kept], self.share[kept], self.cell[kept], self.weight)


def _by_action(menus: Dynamics, key: Ints) -> Ints:
    """(n,) a number that pairs share if they have the same action, and their states the same `key` (S,)."""
    return key[menus.state] * (menus.action.max() + 2) + menus.action


def _pooled(seen: sparse.coo_array, group: Ints, outcome: Ints, real: Ints, most: int) -> Similarity:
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
    found = Similarity(pair, kind[cells], mass, cells, weight).where(mass > 1e-9)
    return found._replace(share=found.share / np.bincount(found.pair, found.share)[found.pair])


def _nearby(menus: Dynamics, seen: sparse.coo_array, places: Places, position: Ints) -> list[Similarity]:
    """The next states, and the shifts, of the action's seen pairs that are nearest to each pair."""
    real, task, along = np.flatnonzero(menus.real), places.task[menus.state], position[menus.state]
    rank = np.argsort(np.lexsort((along, group := _by_action(menus, places.task))))
    rows = np.unique(seen.row)
    rows = rows[np.argsort(rank[rows])]
    reach = int(np.clip(ENTRIES * len(rows) // seen.nnz // len(real), 1, NEIGHBOURS))
    low, high = (np.searchsorted(group[rows], group[real], side) for side in ("left", "right"))
    here, after = (np.searchsorted(rank[rows], rank[real], side) for side in ("left", "right"))
    at, owner = ranges(np.maximum(here - reach, low), np.minimum(after + reach, high))
    other, pair = rows[at][rows[at] != real[owner]], real[owner][rows[at] != real[owner]]
    cell, owner = ranges(*(np.searchsorted(seen.row, other, side) for side in ("left", "right")))
    pair, mass = pair[owner], seen.data[cell]
    shifted = along[pair] + position[seen.col[cell]] - along[seen.row[cell]]
    share, onto = mass / np.bincount(pair, mass)[pair], places.nearest(task[pair], shifted, position)
    return [Similarity(pair, x, share, cell, seen.data) for x in (seen.col[cell], onto)]


def _measures(menus: Dynamics, seen: sparse.coo_array, places: Places) -> list[Similarity]:
    real, state = np.flatnonzero(menus.real), menus.state
    most, task = max(FEWEST_ENTRIES, ENTRIES // len(real)), places.task[state]
    found = [_pooled(seen, group := _by_action(menus, places.task), seen.col, real, most)]
    if (position := places.position) is not None:
        along = position[state]
        shift = _pooled(seen, group, position[seen.col] - along[seen.row], real, most)
        onto = places.nearest(task[shift.pair], along[shift.pair] + shift.onto, position)
        found.append(shift._replace(onto=onto))
    found.append(_pooled(seen, state, seen.col, real, most))
    if task.any():
        twin = _pooled(seen, _by_action(menus, places.label), places.label[seen.col], real, most)
        found.append(twin._replace(onto=places.nearest(task[twin.pair], twin.onto, places.label)))
    sure = np.array([1e12])
    found.append(Similarity(real, state[real], np.ones(len(real)), 0 * real, sure))
    # Of too many states, evenly spaced ones stand for all.
    first, size = np.searchsorted(places.task, task[real]), np.bincount(places.task)[task[real]]
    at, row = ranges(0 * real, kept := np.minimum(size, most))
    onto = first[row] + (at * size[row] // kept[row] + real[row]) % size[row]
    return [*found, Similarity(real[row], onto, 1 / kept[row], 0 * row, sure)]


def _tilts(
    menus: Dynamics, seen: sparse.coo_array, places: Places, position: Ints, shift: Similarity
) -> Callable[[np.random.Generator], Floats]:
    """Draws of a factor for each entry of `shift`, by which each action's mean shift has a trend along the states.

    The trend is that of least squares, with its error. A factor exp(b * shift) adds b times their variance to the mean.
    """
    _, group = np.unique(_by_action(menus, places.task), return_inverse=True)
    along, size = position[menus.state].astype(float), group.max() + 1

    def mean(x: Floats) -> Floats:
        return np.bincount(group[seen.row], seen.data * x, size) / (total + 1e-300)

    total = np.bincount(group[seen.row], seen.data, size)
    x, y = along[seen.row], position[seen.col] - along[seen.row]
    centre, usual = mean(x), mean(y)
    x, y = x - centre[group[seen.row]], y - usual[group[seen.row]]
    variances = mean(x**2) * mean(y**2)
    precision = np.where(variances > 1e-9, variances, np.inf)
    trend, error = mean(x * y) / precision, 1 / np.sqrt(np.maximum(total, 1) * precision)
    own = group[shift.pair]
    far = np.clip(along[shift.pair], along[seen.row].min(), along[seen.row].max()) - centre[own]
    lever = far * (position[shift.onto] - along[shift.pair] - usual[own])
    return lambda rng: np.exp(np.clip(rng.normal(trend, error)[own] * lever, -MOST_TILT, MOST_TILT))


class Strengths:
    """Call it for the likeliest strengths (n, J), or with a generator for a draw of them.

    A draw reweights the pairs and moves the prior's centre, so that it also varies where no step has a say.
    `used` (J,) is 0 for the measures to leave out. The first may change along numbered states and, if the
    measures of `_nearby` are among them (`near`), so may the first of those.
    """

    def __init__(
        self, menus: Dynamics, seen: sparse.coo_array, measures: list[Similarity], places: Places, near: bool
    ) -> None:
        matrices = [sparse.csr_array((m.share, (m.pair, m.onto)), seen.shape) for m in measures]
        anywhere = 1 / np.bincount(places.task)[places.task[seen.col]]
        self.shares = np.column_stack([*(matrix[seen.row, seen.col] for matrix in matrices[:-1]), anywhere])
        self.present = np.column_stack([matrix.sum(axis=1) for matrix in matrices])
        self.seen, self.totals, self.rows = seen, seen.sum(axis=1), np.unique(seen.row)
        action = sparse.eye_array(menus.action.max() + 1, format="csr")[np.maximum(menus.action, 0)]
        terms = [np.ones((menus.n_pairs, 1)), action]
        if places.position is not None:
            along = places.position[menus.state]
            along = np.clip(along, along[self.rows].min(), along[self.rows].max())  # no trend beyond the data
            along = (along - along[self.rows].mean()) / (np.ptp(along) / 2 + 1)
            terms.append(sparse.diags_array(along) @ action)
        self.design = sparse.hstack(terms, format="csr")
        most = np.full((self.design.shape[1], len(measures)), 8.0)
        most[1 + action.shape[1] :, np.delete(np.arange(len(measures)), [0, -3] if near else [0])] = 0
        self.x, self.bounds = np.zeros(most.size), scipy.optimize.Bounds(-most.ravel(), most.ravel())

    def __call__(self, rng: np.random.Generator | None = None, used: Floats | float = 1.0) -> Floats:
        rows, counts = self.rows, self.seen.data
        design, present, totals = (x[rows] for x in (self.design, self.present, self.totals))
        weight = rng.exponential(size=len(rows)) if rng else np.ones(len(rows))
        centre = rng.normal(0, WIDE, len(self.x)) if rng else 0 * self.x
        of_cell = np.searchsorted(rows, self.seen.row)
        by_row, by_term = sparse.eye_array(len(rows), format="csr")[of_cell].T.tocsr(), design.T.tocsr()

        def cost(flat: Floats) -> tuple[float, Floats]:
            strength, off = used * np.exp(design @ flat.reshape(design.shape[1], -1)), flat - centre
            cell, row = np.sum(strength[of_cell] * self.shares, axis=1), np.sum(strength * present, axis=1)
            fit = by_row @ (gammaln(cell + counts) - gammaln(cell)) - gammaln(row + totals) + gammaln(row)
            gradient = by_row @ ((digamma(cell + counts) - digamma(cell))[:, None] * self.shares)
            gradient -= (digamma(row + totals) - digamma(row))[:, None] * present
            gradient = strength * (weight[:, None] * gradient - present / (len(row) * (1 + row))[:, None])
            penalty = off @ off / (2 * WIDE**2) + np.log1p(row).mean()
            return penalty - weight @ fit, off / WIDE**2 - (by_term @ gradient).ravel()

        options = {"bounds": self.bounds, "options": {"ftol": 1e-6}}
        self.x = scipy.optimize.minimize(cost, self.x, jac=True, method="L-BFGS-B", **options).x
        return np.exp(self.design @ self.x.reshape(design.shape[1], -1)) * self.present * used


def estimate(menus: Dynamics, counts: sparse.csr_array, places: Places, rng: np.random.Generator) -> Dynamics:
    """The posterior mean for the pairs of `menus`, given `counts` (n, S). Draw 0 is that mean."""
    seen, totals = counts.tocoo(), counts.sum(axis=1)
    weighted = seen.copy()
    for _ in range(2):
        measures = _measures(menus, weighted, places)
        strength = Strengths(menus, seen, measures, places, near=False)()
        # A pair's repeats say less of other pairs, the more that pairs differ.
        whole = strength.sum(axis=1)
        weighted.data = seen.data * ((1 + whole) / (totals + whole + 1e-300))[seen.row]
    if places.position is not None:
        measures[-1:-1] = _nearby(menus, weighted, places, places.position)
        strength = np.insert(strength, [-1, -1], 0, axis=1)
    refit = Strengths(menus, seen, measures, places, near=places.position is not None)
    used = np.ones((REFITS, len(measures)))
    if places.position is not None:  # how an action goes on beyond the data is unknown, so draws differ in it
        used[:, -3:-1] = np.resize([[0, 0], [0, 1], [1, 1], [0, 1]], (REFITS, 2))
    others = [refit(rng, own) for own in used]
    usual = np.mean(others, axis=0)
    strength += 1e-3 * np.minimum(usual, whole[:, None])  # so that the mean allows whatever a draw does
    shares = (own / (totals + own.sum(axis=1) + 1e-300)[:, None] for own in (strength, usual))
    strength[np.maximum(*shares) < NEGLIGIBLE] = 0
    measures = [m.where(strength[m.pair, j] > 0) for j, m in enumerate(measures)]
    entries = [*((m.pair, m.onto) for m in measures), (seen.row, seen.col)]
    listed = np.concatenate([pair.astype(np.int64) * menus.n_states + onto for pair, onto in entries])
    keys, entry = np.unique(listed, return_inverse=True)
    pair, onto = np.divmod(keys, menus.n_states)
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    row = np.repeat(np.arange(len(starts)), np.diff([*starts, len(pair)]))

    tilt = None if places.position is None else _tilts(menus, weighted, places, places.position, measures[1])

    def coherent(strength: Floats) -> Floats:
        """Along numbered states, an action's unseen pairs lean to the same measures, and then differ less.

        If each were drawn on its own, a planner would always find a short cut among them.
        """
        if places.position is None:
            return strength
        variance = np.log1p(1 / np.maximum(strength, 0.01))
        z = rng.normal(size=(menus.action.max() + 1, len(measures)))[menus.action]
        leaning = strength * np.exp(np.sqrt(variance) * z - variance / 2)
        return np.where(totals[:, None] > 0, strength, np.c_[ALIKE * leaning[:, :-1], strength[:, -1]])

    def concentration(strength: Floats, resample: bool) -> Floats:
        parts = []
        for j, m in enumerate(measures):
            share = m.share * (rng.gamma(m.weight, 1 / m.weight)[m.cell] + 1e-300 if resample else 1)
            share = share * tilt(rng) if tilt and resample and j == 1 else share
            parts.append(strength[m.pair, j] * share / np.bincount(m.pair, share)[m.pair])
        return np.bincount(entry, np.concatenate([*parts, seen.data])).astype(float)

    mean = concentration(strength, False)
    mean /= np.add.reduceat(mean, starts)[row]
    count = max(np.clip(KEPT_VALUES // len(mean), FEWEST_DRAWS, MOST_DRAWS), TAIL_VALUES // max(len(mean), 6))
    draws = np.empty((1 + count, len(mean)), np.float32)
    draws[0], stretch = mean, STRETCH_NUMBERED if tilt else STRETCH if len(starts) >= POOLED_FROM else 1.0
    for m, draw in enumerate(draws[1:]):
        shape = np.maximum(concentration(coherent(others[m % REFITS]), True), 1e-200)
        log_gamma = np.log(rng.gamma(shape + 1)) - rng.exponential(size=len(shape)) / shape  # no underflow
        chance = np.exp(log_gamma - np.maximum.reduceat(log_gamma, starts)[row])
        chance /= np.add.reduceat(chance, starts)[row]
        draw[:] = np.maximum(mean + stretch * (chance - mean), 1e-4 * mean)
    going = sparse.csr_array((mean, (pair, onto)), counts.shape)
    uncertainty = TransitionUncertainty(draws, np.arange(len(mean)), counts[pair, onto] > 0)
    return Dynamics(menus.state, menus.action, going, sparse.csr_array(counts.shape), uncertainty)


def as_seen(dynamics: Dynamics) -> Dynamics | None:
    """Estimated transitions without the outcomes that only the prior allows. An unseen pair keeps its likeliest."""
    if not dynamics.uncertainty or dynamics.uncertainty.seen is None:
        return None
    steps, seen = dynamics.continuing.tocoo(), dynamics.uncertainty.seen[dynamics.uncertainty.entry]
    likely = steps.data > 0.2 * steps.max(axis=1).toarray().ravel()[steps.row]
    kept = np.where(np.bincount(steps.row, seen)[steps.row] > 0, seen, likely)
    row, chance = steps.row[kept], steps.data[kept]
    going = sparse.csr_array((chance / np.bincount(row, chance)[row], (row, steps.col[kept])), steps.shape)
    return Dynamics(dynamics.state, dynamics.action, going, dynamics.ending)
