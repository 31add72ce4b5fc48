"""Figures of the order of each subject's decisions: dependence on earlier ones, and drift.

A fixed policy chooses independently at each visit to a state, so the order of those choices is random. Most figures
are z-scores against the permutations of that order, which makes them nearly the same for any policy and any subject.
They take rows that are sorted by subject, and then in time.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from irlx.analysis.menus import Menus
from irlx.analysis.statistics import Statistic, as_normal, gain
from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.model.geometry.sensitivity import contrasts

TINY = 1e-9  # a variance that is rounding


class Order(NamedTuple):
    """z-scores."""

    repeats: float  # of what was chosen the time before
    trend: float  # that all subjects share
    own_trends: float
    likelier: float = 0.0  # a trend towards the choices that the policy favours


@kernel
def _link(subject: Ints, key: Ints, last: Ints, before: Ints, group: Ints) -> None:
    """Number the (subject, key) of each row in `group`, and leave the previous row of that group in `before`."""
    groups = 0
    for i in range(key.size):
        j = last[key[i]]
        if j >= 0 and subject[j] == subject[i]:
            before[i], group[i] = j, group[j]
        else:
            before[i], group[i] = -1, groups
            groups += 1
        last[key[i]] = i


def _linked(subject: Ints, key: Ints) -> tuple[Ints, Ints]:
    before, group = np.empty((2, len(key)), np.int64)
    _link(subject.astype(np.int64), key.astype(np.int64), np.full(key.max() + 1, -1), before, group)
    return before, group


def _times(subject: Ints) -> tuple[Floats, Ints]:
    """(m,) each row's place in its subject's record, from -1/2 to 1/2, and where those records begin and end."""
    edges = np.r_[0, np.flatnonzero(subject[1:] != subject[:-1]) + 1, len(subject)]
    size = edges[1:] - edges[:-1]
    return (np.arange(len(subject)) - np.repeat(edges[:-1] + (size - 1) / 2, size)) / size.repeat(size), edges


def _together(total: Floats, variance: Floats, df: float) -> float:
    """One z-score for many totals, each of which has a mean of 0 by chance."""
    varies = variance > TINY
    squares = total[varies] ** 2 / variance[varies]
    return as_normal(df * squares.mean(), df) if df > 0 and varies.any() else 0


def by_counting(decisions: Decisions, place: Ints, choice: Ints, favour: Floats) -> Order:
    """Of the `choice` (n,) that a subject makes in each `place` (n,). `favour` (n,) is the policy."""
    pair, time = decisions.pair, _times(decisions.subject)[0]
    (before, group), (earlier, cell) = (_linked(decisions.subject, key[pair]) for key in (place, choice))
    heads = np.flatnonzero(earlier < 0)
    owner, option = group[heads], pair[heads]
    n, times = np.bincount(group) * 1.0, np.bincount(cell) * 1.0
    others = np.maximum(n - 1, 1)
    # The runs test of Barton and David. One is added to the variance, so that a single rare repeat is no alarm.
    twos, threes = (np.bincount(owner, times * (times - 1) * x) for x in (1, times - 2))
    surplus = np.count_nonzero((before >= 0) & (before == earlier)) - np.sum(twos / n)
    repeats = surplus / np.sqrt(1 + np.sum((twos * (n - 3 + twos / n) - 2 * threes) / (n * others)))
    # Rank tests: the mean time of each choice, against that of its place.
    time -= (np.bincount(group, time) / n)[group]
    late, share = np.bincount(cell, time) * 1.0, times / n[owner]
    scatter = (np.bincount(group, time**2) / others)[owner] * times
    variance = scatter * (1 - share)
    shared, spread = (np.bincount(choice[option], x) * 1.0 for x in (late, variance))
    free = np.count_nonzero(spread > TINY) - np.count_nonzero(np.bincount(place[option], variance) > TINY)
    lead = favour[option] - np.bincount(owner, share * favour[option])[owner]
    trends = _together(shared, spread, int(free)), _together(late, variance, len(times) - len(n))
    return Order(repeats, *trends, late @ lead / np.sqrt(scatter @ lead**2 + TINY))


def by_scores(decisions: Decisions, scores: Floats, squares: Floats, lagged: bool) -> Order:
    """Of the weights' whitened `scores` (n, d), whose squared lengths are `squares` (n,). No state need recur."""
    pair, (time, edges), d = decisions.pair, _times(decisions.subject), scores.shape[1]

    def summed(weights: Floats) -> Floats:
        return sparse.csr_array((weights, pair, edges), (len(edges) - 1, len(scores))) @ scores

    late, variance, repeats = summed(time), np.add.reduceat(time**2 * squares[pair], edges[:-1]) / d, 0.0
    if lagged:
        products = np.einsum("ij,ij->i", (own := scores[pair])[1:], own[:-1])
        products[edges[1:-1] - 1] = 0
        all_pairs = np.sum(np.add.reduceat(own, edges[:-1]) ** 2, axis=1)
        all_pairs -= np.add.reduceat(squares[pair], edges[:-1])
        repeats = (products.sum() - all_pairs @ (1 / np.diff(edges))) / np.sqrt(products @ products + TINY)
    trend = _together(late.sum(axis=0), np.full(d, variance.sum()), d)
    own_trends = _together(np.linalg.norm(late, axis=1), d * variance, d * np.count_nonzero(variance > TINY))
    return Order(repeats, trend, own_trends)


def _figures(order: Callable[[Decisions], Order], **words: str | None) -> Iterator[Statistic]:
    """For those fields of `Order` that have words."""
    once = lru_cache(maxsize=1)(order)

    def measure(field: str, decisions: Decisions, _: Floats) -> float:
        return getattr(once(decisions), field)

    for field, what in words.items():
        if what:
            name, signed = "dependence" if field == "repeats" else "drift", field in ("repeats", "likelier")
            yield Statistic.z_score(name, what, partial(measure, field), signed)


def _of_previous_episode(dynamics: Dynamics, episodes: int) -> Statistic:
    def measure(decisions: Decisions, _: Floats) -> float:
        last = np.flatnonzero((np.diff(decisions.episode) != 0) & (np.diff(decisions.subject) == 0))
        return gain(dynamics, decisions.pair[last], decisions.pair[last + 1]) / episodes

    return Statistic("dependence", "nats an episode gained from the one before", measure, 1 / episodes)


def of_noise(dynamics: Dynamics) -> Statistic:
    """The score for a trend in eta, under each subject's own policy. No state need recur."""

    def measure(decisions: Decisions, log_policy: Floats) -> float:
        score = contrasts(dynamics, np.maximum(log_policy, -700), np.exp(log_policy))
        terms = _times(decisions.subject)[0] * score[decisions.pair]
        return terms.sum() / np.sqrt(terms @ terms + TINY)

    return Statistic.z_score("drift", "a trend towards less noise", measure, True, uses_policy=True)


def of_order(
    dynamics: Dynamics,
    observed: Decisions,
    menus: Menus | None = None,
    policy: Floats | None = None,
    scores: Floats | None = None,
) -> Iterator[Statistic]:
    """`policy` (n,) and the weights' `scores` (n, d) add figures, if they are known."""
    several, n = len(observed.subjects) > 1, dynamics.n_pairs
    place, choice = (menus.menu, menus.option) if menus else (dynamics.state, np.arange(n))
    favour, occasions = np.zeros(n) if policy is None else policy, bool(menus and menus.occasions)
    if np.any(_linked(observed.subject, place[observed.pair])[0] >= 0):
        yield from _figures(
            partial(by_counting, place=place, choice=choice, favour=favour),
            repeats=f"repeating the last choice in a {'menu' if occasions else 'state'}",
            trend="a trend in the choices",
            own_trends="subjects' own trends in the choices" if several else None,
            likelier=None if policy is None else "a trend towards the likelier choices",
        )
    if occasions:  # menus need not recur for their labels to
        yield from _figures(
            partial(by_counting, place=np.zeros(n, int), choice=dynamics.action, favour=np.zeros(n)),
            repeats="repeating the last option",
            trend="a trend in the options chosen",
        )
    if scores is not None and scores.size:
        yield from _figures(
            partial(by_scores, scores=scores, squares=np.sum(scores**2, axis=1), lagged=occasions),
            repeats="repeating the last features" if occasions else None,
            trend="a trend in the weights",
            own_trends="subjects' own trends in the weights" if several else None,
        )
    if not observed.independent and (episodes := len(observed.lasts)) > max(len(observed.subjects), 1):
        yield _of_previous_episode(dynamics, episodes)
