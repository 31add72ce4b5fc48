"""Figures of a data set that show the ways in which a model can be wrong.

Most are gains in log-likelihood from counting, less the half a nat that each free share gains by chance, so that they
depend little on where an agent happened to go. They are divided by the number of observed decisions.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from irlx.arrays import Floats, Ints
from irlx.files.mdp import MDP
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.endings import endings
from irlx.model.decisions import Decisions
from irlx.model.geometry.sensitivity import contrasts, responses
from irlx.model.problem import Problem
from irlx.model.rewards import Family
from irlx.text import short

MOST_ENDINGS, MOST_ACTIONS, MOST_FEATURES = 8, 20, 50  # that are told apart
BAND_EDGES = np.log([0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99])


class Symptom(NamedTuple):
    name: str  # of its check
    what: str
    measure: Callable[[Decisions, Floats], float]  # of decisions in order, under the log-policy of one draw
    grain: float  # the least change that means anything
    two_sided: bool = False
    uses_policy: bool = False


def _counted(tally: Floats | Ints) -> float:
    """Sum n log n, less a half for each cell."""
    tally = tally[tally > 0]
    return float(tally @ np.log(tally) - len(tally) / 2)


def _by_state(dynamics: Dynamics, counts: Floats | Ints) -> float:
    return _counted(counts) - _counted(dynamics.sum_by_state(counts))


def _gain(dynamics: Dynamics, context: Ints, pair: Ints, count: Floats | None = None) -> float:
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


def of_choices(dynamics: Dynamics, origin: Ints, family: Family, size: float) -> Iterator[Symptom]:
    """`dynamics` may have a copy of the MDP's pair `origin` (n,) for each subject."""
    label = 1 + dynamics.action if dynamics.action.max() < MOST_ACTIONS else 0

    def by_state(decisions: Decisions, log_policy: Floats) -> float:
        counts = decisions.counts()
        visits = dynamics.sum_by_state(counts)
        seen, expected = (
            np.bincount(origin, x) for x in (counts, visits[dynamics.state] * np.exp(log_policy))
        )
        free = np.count_nonzero(seen) - np.count_nonzero(
            np.bincount(origin[dynamics.first_pair[:-1]], visits)
        )
        return (kl_div(seen, np.maximum(expected, 1e-300)).sum() - free / 2) / size

    def by_band(decisions: Decisions, log_policy: Floats) -> float:
        band = label * (len(BAND_EDGES) + 1) + np.searchsorted(BAND_EDGES, log_policy)
        counts = decisions.counts()
        expected = np.bincount(band, dynamics.sum_by_state(counts)[dynamics.state] * np.exp(log_policy))
        return kl_div(np.bincount(band, counts), np.maximum(expected, 1e-300)).sum() / size

    what = "nats a step gained by counting in each state"
    yield Symptom("choices", what, by_state, 1 / size, uses_policy=True)
    if family == "features":  # where each state is met once, only pooling shows anything
        what = "nats a step gained by recalibrating"
        yield Symptom("choices", what, by_band, 1 / size, uses_policy=True)


def of_history(dynamics: Dynamics, size: float) -> Symptom:
    def gain(decisions: Decisions, _: Floats) -> float:
        follows = (np.diff(decisions.step) == 1) & (np.diff(decisions.episode) == 0)
        return _gain(dynamics, decisions.pair[:-1][follows], decisions.pair[1:][follows]) / size

    return Symptom("history", "nats a step gained from the previous step", gain, 1 / size)


def of_length(observed: Decisions) -> Symptom:
    def length(decisions: Decisions, _: Floats) -> float:
        return np.mean(decisions.step[decisions.lasts] - decisions.step[decisions.firsts]) + 1

    grain = len(observed.pair) / len(observed.lasts) ** 2
    return Symptom("episode_length", "decisions in an episode", length, grain, True)


def of_episodes(mdp: MDP, observed: Decisions, pilot: Decisions) -> Iterator[Symptom]:
    """An episode counts as ended if its last step can end it. Of many endings, take those of the `pilot`."""
    ends, episodes = endings(mdp.dynamics), len(observed.lasts)
    chance, labels = ends.sum(axis=1), sparse.eye_array(len(mdp.states), format="csr")[mdp.place]
    ends = sparse.csr_array(sparse.diags_array(1 / np.where(chance > 0, chance, 1)) @ ends @ labels)

    def ending(what: str, share: Floats) -> Symptom:
        return Symptom("episode_ending", what, lambda d, _: share[d.pair[d.lasts]].mean(), 1 / episodes, True)

    yield of_length(observed)
    possible = np.unique(ends.indices)
    for state in possible[np.argsort(-(pilot.counts() @ ends)[possible], kind="stable")[:MOST_ENDINGS]]:
        what = f"share that end in {short(mdp.states[state])!r}"
        yield ending(what, ends[:, [state]].toarray().ravel())
    if len(possible) > 1:
        yield ending("share that end", (chance > 0) * 1.0)


def of_subjects(problem: Problem, observed: Decisions, policy: Floats) -> Iterator[Symptom]:
    dynamics, size = problem.dynamics, observed.count.sum()

    def gain(decisions: Decisions, _: Floats) -> float:
        count = decisions.count if decisions.independent else None
        return _gain(dynamics, decisions.subject, decisions.pair, count) / size

    yield Symptom("subjects", "nats a step gained from the subject", gain, 1 / size)
    if problem.basis.family != "features":
        return
    # Subjects may share no state. Then only the score of the weights, summed for each subject, compares them.
    columns = problem.basis.matrix[:, :MOST_FEATURES].T.toarray()
    slope = contrasts(
        dynamics, responses(problem.planner, problem.planner.plan_like(policy), columns, 1.0), policy
    ).T
    expected = dynamics.sum_by_state(observed.counts())[dynamics.state] * policy
    slope = slope / np.maximum(np.sqrt(expected @ slope**2), 1e-300)
    variance, axes = np.linalg.eigh(slope.T * expected @ slope)
    slope = slope @ (axes[:, variance > 1e-9] / np.sqrt(variance[variance > 1e-9]))
    squares, shape = np.sum(slope**2, axis=1), (len(observed.subjects), dynamics.n_pairs)

    def spread(decisions: Decisions, _: Floats) -> float:
        scores = sparse.coo_array((decisions.count, (decisions.subject, decisions.pair)), shape) @ slope
        share = np.bincount(decisions.subject, decisions.count, shape[0]) / decisions.count.sum()
        apart = scores - np.outer(share, scores.sum(axis=0))
        return np.sum(apart**2) / max(decisions.count @ squares[decisions.pair], 1e-300)

    if slope.size:
        yield Symptom("subjects", "variance of tastes, over that by chance", spread, 0.01)
