"""Figures of a data set that show the ways in which a model can be wrong.

Most are gains in log-likelihood from counting, less the half a nat that each free share gains by chance, so that they
depend little on where an agent happened to go. They are divided by the number of observed decisions.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from irlx.analysis.menus import Menus
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.mdp import MDP
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.model.agents import SoftBellman
from irlx.model.geometry.sensitivity import ROUNDING, contrasts, responses
from irlx.model.problem import Problem
from irlx.model.rewards import Family
from irlx.text import short

MOST_ENDINGS, MOST_ACTIONS, MOST_FEATURES = 8, 20, 50  # that are told apart
MOST_VALUES = 20_000_000  # pairs times columns
BAND_EDGES = np.log([0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99])
Measure = Callable[[Decisions, Floats], float]  # of decisions in order, under the log-policy of one draw


class Statistic(NamedTuple):
    name: str  # of its check
    what: str
    measure: Measure
    grain: float  # the least change that means anything
    two_sided: bool = False
    uses_policy: bool = False
    sure: float = 10  # standard deviations, at which no doubt is left however skewed it is

    @classmethod
    def z_score(
        cls, name: str, of: str, measure: Measure, two_sided: bool = False, uses_policy: bool = False
    ) -> "Statistic":
        """One that is about standard normal under the model."""
        return cls(name, f"z-score of {of}", measure, 0.5, two_sided, uses_policy, 5)


def as_normal(chi_square: Any, df: Any) -> Any:
    """The z-score of about the same tail, by Wilson and Hilferty."""
    variance = 2 / (9 * df)
    return (np.cbrt(chi_square / df) - 1 + variance) / np.sqrt(variance)


def effects(problem: Problem, rewards: Floats, policy: Floats) -> Floats:
    """(n, c) how each of `rewards` (c, n) moves the log of `policy` (n,), up to a common factor."""
    plan = policy if isinstance(problem.model.agent, SoftBellman) else problem.dynamics.greedy(policy)
    values = responses(problem.planner, problem.planner.plan_like(plan), rewards, 1.0)
    moved = contrasts(problem.dynamics, values, policy)
    return moved.T * (np.abs(moved).max(axis=1) > ROUNDING * np.abs(values).max(axis=1))


def whitened(columns: Floats, expected: Floats, known: Floats | None = None) -> Floats:
    """An orthonormal basis, under the weights `expected` (n,), of what `columns` (n, c) add to such a basis `known`."""
    columns = columns / np.maximum(np.sqrt(expected @ columns**2), 1e-100)
    if known is not None:
        columns = columns - known @ (known.T * expected @ columns)
    variance, axes = np.linalg.eigh(columns.T * expected @ columns)
    return columns @ (axes[:, variance > 1e-9] / np.sqrt(variance[variance > 1e-9]))


def scores_of(problem: Problem, observed: Decisions, policy: Floats) -> Floats:
    """(n, d) each pair's score for the first weights of features, in units that give the data unit information."""
    dynamics = problem.dynamics
    if problem.basis.family != "features":
        return np.empty((dynamics.n_pairs, 0))
    columns = problem.basis.table[:, : np.clip(MOST_VALUES // dynamics.n_pairs, 1, MOST_FEATURES)]
    expected = dynamics.sum_by_state(observed.counts())[dynamics.state] * policy
    return whitened(effects(problem, replace(problem.basis, table=columns).columns, policy), expected)


def _counted(tally: Floats | Ints) -> float:
    """Sum n log n, less a half for each cell."""
    tally = tally[tally > 0]
    return float(tally @ np.log(tally) - len(tally) / 2)


def _by_state(dynamics: Dynamics, counts: Floats | Ints) -> float:
    return _counted(counts) - _counted(dynamics.sum_by_state(counts))


def gain(dynamics: Dynamics, context: Ints, pair: Ints, count: Floats | None = None) -> float:
    """Of counting the choices for each context and state, over counting them for each state."""
    keys = context.astype(np.int64) * dynamics.n_pairs + pair
    if count is None:
        keys, tally = np.unique(keys, return_counts=True)
    else:
        keys, row = np.unique(keys, return_inverse=True)
        tally = np.bincount(row, count)
    context, pair = np.divmod(keys, dynamics.n_pairs)
    menu = np.cumsum(np.diff(context * dynamics.n_states + dynamics.state[pair], prepend=-1) != 0)
    overall = _by_state(dynamics, np.bincount(pair, tally, dynamics.n_pairs))
    return _counted(tally) - _counted(np.bincount(menu, tally)) - overall


def of_choices(
    dynamics: Dynamics, origin: Ints, menus: Menus, family: Family, size: float
) -> Iterator[Statistic]:
    """`dynamics` may have a copy of the MDP's pair `origin` (n,) for each subject."""
    label = 1 + dynamics.action if dynamics.action.max() < MOST_ACTIONS else 0
    option, menu = menus.option[origin], menus.menu[origin[dynamics.first_pair[:-1]]]

    def by_state(decisions: Decisions, log_policy: Floats) -> float:
        counts = decisions.counts()
        visits = dynamics.sum_by_state(counts)
        seen = np.bincount(option, counts)
        expected = np.bincount(option, visits[dynamics.state] * np.exp(log_policy))
        free = np.count_nonzero(seen) - np.count_nonzero(np.bincount(menu, visits))
        return (kl_div(seen, np.maximum(expected, 1e-300)).sum() - free / 2) / size

    def by_band(decisions: Decisions, log_policy: Floats) -> float:
        band = label * (len(BAND_EDGES) + 1) + np.searchsorted(BAND_EDGES, log_policy)
        counts = decisions.counts()
        expected = np.bincount(band, dynamics.sum_by_state(counts)[dynamics.state] * np.exp(log_policy))
        return kl_div(np.bincount(band, counts), np.maximum(expected, 1e-300)).sum() / size

    what = f"nats a step gained by counting in each {'menu' if menus.occasions else 'state'}"
    yield Statistic("choices", what, by_state, 1 / size, uses_policy=True)
    if family == "features":  # where each state is met once, only pooling shows anything
        what = "nats a step gained by recalibrating"
        yield Statistic("choices", what, by_band, 1 / size, uses_policy=True)


def of_history(dynamics: Dynamics, size: float) -> Statistic:
    def measure(decisions: Decisions, _: Floats) -> float:
        follows = (np.diff(decisions.step) == 1) & (np.diff(decisions.episode) == 0)
        return gain(dynamics, decisions.pair[:-1][follows], decisions.pair[1:][follows]) / size

    return Statistic("history", "nats a step gained from the previous step", measure, 1 / size)


def of_length(observed: Decisions) -> Statistic:
    def length(decisions: Decisions, _: Floats) -> float:
        return np.mean(decisions.step[decisions.lasts] - decisions.step[decisions.firsts]) + 1

    grain = len(observed.pair) / len(observed.lasts) ** 2
    return Statistic("episode_length", "decisions in an episode", length, grain, True)


def of_episodes(mdp: MDP, observed: Decisions, pilot: Decisions) -> Iterator[Statistic]:
    """An episode counts as ended if its last step can end it. Of many endings, take those of the `pilot`."""
    ends, episodes = endings(mdp.dynamics), len(observed.lasts)
    chance, labels = ends.sum(axis=1), sparse.eye_array(len(mdp.states), format="csr")[mdp.place]
    ends = sparse.csr_array(sparse.diags_array(1 / np.where(chance > 0, chance, 1)) @ ends @ labels)

    def ending(what: str, share: Floats) -> Statistic:
        return Statistic(
            "episode_ending", what, lambda d, _: share[d.pair[d.lasts]].mean(), 1 / episodes, True
        )

    yield of_length(observed)
    possible = np.unique(ends.indices)
    for state in possible[np.argsort(-(pilot.counts() @ ends)[possible], kind="stable")[:MOST_ENDINGS]]:
        what = f"share that end in {short(mdp.states[state])!r}"
        yield ending(what, ends[:, [state]].toarray().ravel())
    if len(possible) > 1:
        yield ending("share that end", (chance > 0) * 1.0)


def of_subjects(dynamics: Dynamics, observed: Decisions, slope: Floats) -> Iterator[Statistic]:
    """`slope` (n, d) is from `scores_of`."""
    size = observed.count.sum()

    def measure(decisions: Decisions, _: Floats) -> float:
        count = decisions.count if decisions.independent else None
        return gain(dynamics, decisions.subject, decisions.pair, count) / size

    yield Statistic("subjects", "nats a step gained from the subject", measure, 1 / size)
    # Subjects may share no state. Then only the score of the weights, summed for each subject, compares them.
    squares, shape = np.sum(slope**2, axis=1), (len(observed.subjects), dynamics.n_pairs)

    def spread(decisions: Decisions, _: Floats) -> float:
        scores = sparse.coo_array((decisions.count, (decisions.subject, decisions.pair)), shape) @ slope
        share = np.bincount(decisions.subject, decisions.count, shape[0]) / decisions.count.sum()
        apart = scores - np.outer(share, scores.sum(axis=0))
        return np.sum(apart**2) / max(decisions.count @ squares[decisions.pair], 1e-300)

    if slope.size:
        yield Statistic("subjects", "variance of tastes, over that by chance", spread, 0.01)
