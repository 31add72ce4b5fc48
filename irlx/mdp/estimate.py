"""Transitions from counts, by empirical Bayes.

A pair's row is Dirichlet, with the prior sum_j strength[action, j] * measure_j. Each measure but the last pools what
was seen of other pairs, so that an unseen pair borrows from those like it:

    the same next state, or the same shift of a numbered state, as the action led to in other states;
    where the state's other actions led;  where the pair led in other tasks;  staying put;  any state.

The strengths maximise the marginal likelihood, under a wide normal prior on their logarithms that actions share. Along
numbered states that of the first also has a slope, as an action may reset low states and shift high ones.

The draws refit the strengths on resampled pairs, and resample the measures. Along numbered states they also allow for
drift, with one more measure: the same shift as in the nearest states. It is too noisy to guide the estimate itself.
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
NEIGHBOURS = 3  # on either side
REFITS = 10  # of the strengths, on resampled pairs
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


def _nearby(menus: Dynamics, seen: sparse.coo_array, places: Places, position: Ints) -> Measure:
    """The shifts of the action's seen pairs that are nearest to each pair."""
    real, task, along = np.flatnonzero(menus.real), places.task[menus.state], position[menus.state]
    rank = np.argsort(np.lexsort((along, group := task * (menus.action.max() + 2) + menus.action)))
    rows = np.unique(seen.row)
    rows = rows[np.argsort(rank[rows])]
    reach = int(np.clip(ENTRIES * len(rows) // seen.nnz // len(real), 1, NEIGHBOURS))
    low, high = (np.searchsorted(group[rows], group[real], side) for side in ("left", "right"))
    here, after = (np.searchsorted(rank[rows], rank[real], side) for side in ("left", "right"))
    at, owner = ranges(np.maximum(here - reach, low), np.minimum(after + reach, high))
    other, pair = rows[at][rows[at] != real[owner]], real[owner][rows[at] != real[owner]]
    cell, owner = ranges(*(np.searchsorted(seen.row, other, side) for side in ("left", "right")))
    pair, mass = pair[owner], seen.data[cell]
    onto = places.nearest(
        task[pair], along[pair] + position[seen.col[cell]] - along[seen.row[cell]], position
    )
    return Measure(pair, onto, mass / np.bincount(pair, mass)[pair], cell, seen.data)


def _measures(menus: Dynamics, seen: sparse.coo_array, places: Places) -> list[Measure]:
    real, state, width = np.flatnonzero(menus.real), menus.state, menus.action.max() + 2
    most, task = max(FEWEST_ENTRIES, ENTRIES // len(real)), places.task[state]
    found = [_pooled(seen, group := task * width + menus.action, seen.col, real, most)]
    if (position := places.position) is not None:
        along = position[state]
        shift = _pooled(seen, group, position[seen.col] - along[seen.row], real, most)
        found.append(
            shift._replace(onto=places.nearest(task[shift.pair], along[shift.pair] + shift.onto, position))
        )
    found.append(_pooled(seen, state, seen.col, real, most))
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


class Strengths:
    """Call it with a weight (n,) for each pair's evidence, for the strengths (n, J)."""

    def __init__(
        self, menus: Dynamics, seen: sparse.coo_array, measures: list[Measure], places: Places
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
            terms.append(
                sparse.diags_array((along - along[self.rows].mean()) / (np.ptp(along) / 2 + 1)) @ action
            )
        self.design = sparse.hstack(terms, format="csr")
        self.x, most = (
            np.zeros(self.design.shape[1] * len(measures)),
            np.full((self.design.shape[1], len(measures)), 8.0),
        )
        most[1 + action.shape[1] :, 1:] = 0
        self.bounds = optimize.Bounds(-most.ravel(), most.ravel())

    def __call__(self, weight: Floats) -> Floats:
        rows, counts = self.rows, self.seen.data
        design, present, totals, weight = (x[rows] for x in (self.design, self.present, self.totals, weight))
        of_cell = sparse.eye_array(len(rows), format="csr")[np.searchsorted(rows, self.seen.row)]

        def cost(flat: Floats) -> tuple[float, Floats]:
            strength = np.exp(design @ flat.reshape(design.shape[1], -1))
            cell, row = np.sum(of_cell @ strength * self.shares, axis=1), np.sum(strength * present, axis=1)
            fit = (gammaln(cell + counts) - gammaln(cell)) @ of_cell - gammaln(row + totals) + gammaln(row)
            slope = of_cell.T @ ((digamma(cell + counts) - digamma(cell))[:, None] * self.shares)
            slope -= (digamma(row + totals) - digamma(row))[:, None] * present
            slope = design.T @ (weight[:, None] * strength * slope)
            return flat @ flat / (2 * WIDE**2) - weight @ fit, flat / WIDE**2 - slope.ravel()

        options = {"bounds": self.bounds, "options": {"ftol": 1e-6}}
        self.x = optimize.minimize(cost, self.x, jac=True, method="L-BFGS-B", **options).x
        return np.exp(self.design @ self.x.reshape(design.shape[1], -1)) * self.present


def estimate(menus: Dynamics, counts: sparse.csr_array, places: Places, rng: np.random.Generator) -> Dynamics:
    """The posterior mean for the pairs of `menus`, given `counts` (n, S). The first draw of its doubt is that mean."""
    seen, totals = counts.tocoo(), counts.sum(axis=1)
    weighted = seen.copy()
    for _ in range(2):
        measures = _measures(menus, weighted, places)
        strength = Strengths(menus, seen, measures, places)(np.ones(len(totals)))
        # A pair's repeats say less of other pairs, the more that pairs differ.
        whole = strength.sum(axis=1)
        weighted.data = seen.data * ((1 + whole) / (totals + whole + 1e-300))[seen.row]
    if places.position is not None:
        measures.insert(-1, _nearby(menus, weighted, places, places.position))
        strength = np.insert(strength, -1, 0, axis=1)
    refit = Strengths(menus, seen, measures, places)
    others = [refit(rng.exponential(size=len(totals))) for _ in range(REFITS)]
    strength += 1e-3 * np.minimum(
        np.mean(others, axis=0), whole[:, None]
    )  # so that the mean allows whatever a draw does
    shares = (
        own / (totals + own.sum(axis=1) + 1e-300)[:, None] for own in (strength, np.mean(others, axis=0))
    )
    strength[np.maximum(*shares) < NEGLIGIBLE] = 0
    measures = [m.where(strength[m.pair, j] > 0) for j, m in enumerate(measures)]
    n_states = menus.n_states
    listed = [m.pair.astype(np.int64) * n_states + m.onto for m in measures]
    keys, entry = np.unique(
        np.concatenate([*listed, seen.row.astype(np.int64) * n_states + seen.col]), return_inverse=True
    )
    pair, onto = np.divmod(keys, n_states)
    starts = np.flatnonzero(np.diff(pair, prepend=-1))
    row = np.repeat(np.arange(len(starts)), np.diff([*starts, len(pair)]))

    def concentration(strength: Floats, resample: bool) -> Floats:
        parts = []
        for j, m in enumerate(measures):
            share = m.share * (rng.gamma(m.weight, 1 / m.weight)[m.cell] + 1e-300 if resample else 1)
            parts.append(strength[m.pair, j] * share / np.bincount(m.pair, share)[m.pair])
        return np.bincount(entry, np.concatenate([*parts, seen.data])).astype(float)

    mean = concentration(strength, False)
    mean /= np.add.reduceat(mean, starts)[row]
    draws = np.empty((1 + np.clip(KEPT_VALUES // len(mean), FEWEST_DRAWS, MOST_DRAWS), len(mean)), np.float32)
    draws[0] = mean
    for m, draw in enumerate(draws[1:]):
        shape = np.maximum(concentration(others[m % REFITS], True), 1e-200)
        log_gamma = (
            np.log(rng.gamma(shape + 1)) - rng.exponential(size=len(shape)) / shape
        )  # which cannot underflow
        chance = np.exp(log_gamma - np.maximum.reduceat(log_gamma, starts)[row])
        draw[:] = np.maximum(chance / np.add.reduceat(chance, starts)[row], 1e-4 * mean)
    going = sparse.csr_array((mean, (pair, onto)), counts.shape)
    doubt = Doubt(draws, np.arange(len(mean)), counts[pair, onto] > 0)
    return Dynamics(menus.state, menus.action, going, sparse.csr_array(counts.shape), doubt)


def as_seen(dynamics: Dynamics) -> Dynamics | None:
    """Estimated transitions without the outcomes that only the prior allows. An unseen pair keeps its likeliest."""
    if not dynamics.doubt or dynamics.doubt.seen is None:
        return None
    steps, seen = dynamics.continuing.tocoo(), dynamics.doubt.seen[dynamics.doubt.entry]
    likely = steps.data > 0.2 * steps.max(axis=1).toarray().ravel()[steps.row]
    kept = np.where(np.bincount(steps.row, seen)[steps.row] > 0, seen, likely)
    row, chance = steps.row[kept], steps.data[kept]
    going = sparse.csr_array((chance / np.bincount(row, chance)[row], (row, steps.col[kept])), steps.shape)
    return Dynamics(dynamics.state, dynamics.action, going, dynamics.ending)
