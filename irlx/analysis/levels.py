"""A score test of each feature with few values: would a weight for each value beat its one slope?

The score of a value's indicator is the sum, over the decisions, of its effect on the chosen action less its expected
effect. What the fitted weights and a constant could explain is projected out, so the test needs no second fit, and an
error in the weights moves it only to second order (Neyman's C(alpha) test).
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri_exp

from irlx.analysis.statistics import MOST_VALUES, Statistic, as_normal, effects, whitened
from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.data.features import Features, needed_rows
from irlx.data.study import Study
from irlx.model.generative import GenerativeModel
from irlx.model.problem import Problem
from irlx.model.utility import basis_from
from irlx.text import listed, short

MOST_LEVELS, MOST_COLUMNS = 12, 300  # of a feature, and of all that are tested
CLEAR = 0.001  # the p-value at which a feature besides the worst is named


def indicators(features: Features, rows: int) -> tuple[Floats, Ints]:
    """Columns (m, c) to test, and the feature (c,) of each, or -1 for one that is only to be projected out.

    Beside a slope and a constant, a feature's least and largest values need none. `rows` limits their number.
    """
    given = features.given
    columns, owner = [np.ones(len(given))], [-1]
    room = np.clip(MOST_VALUES // rows, MOST_LEVELS, MOST_COLUMNS)
    most = min(MOST_LEVELS, len(given) // 2)  # values that never recur are no codes
    for j, column in enumerate(given.T):
        if len(pd.unique(column[:1000])) > most:
            continue
        values = np.sort(pd.unique(column))
        if 2 < len(values) <= most and len(owner) + len(values) - 1 <= room:
            columns += [(column - values[0]) / np.ptp(values), *(column == x for x in values[1:-1])]
            owner += [-1] + [j] * (len(values) - 2)
    return np.column_stack(columns), np.array(owner)


class Levels:
    """From the effects (m, c) of `indicators` and (m, k) of the weights, on outcomes that are `expected` (m,) times."""

    def __init__(self, names: list[str], own: Floats, owner: Ints, fitted: Floats, expected: Floats) -> None:
        known = whitened(np.c_[fitted, own[:, owner < 0]], expected)
        tested = np.unique(owner[owner >= 0])
        parts = {names[j]: whitened(own[:, owner == j], expected, known) for j in tested}
        parts = {name: part for name, part in parts.items() if part.size}
        self.names, self.df = list(parts), np.array([part.shape[1] for part in parts.values()], int)
        self.scores = np.hstack([np.empty((len(own), 0)), *parts.values()])
        self.squares = self.scores**2

    def each(self, counts: Floats, expected: Floats) -> Floats:
        """A z-score for each of `names`. Half of the variance is the observed one, so one rare choice is no alarm."""
        variance = (counts + expected) @ self.squares / 2
        terms = ((counts - expected) @ self.scores) ** 2 / np.maximum(variance, 1e-300)
        return as_normal(np.add.reduceat(terms, np.cumsum(self.df) - self.df), self.df)

    def worst(self, counts: Floats, expected: Floats) -> float:
        """The largest of them, corrected for their number as by Sidak."""
        z = self.each(counts, expected).max()
        return z if z > 30 else ndtri_exp(len(self.names) * log_ndtr(z))

    def what(self, counts: Floats, expected: Floats) -> str:
        z = self.each(counts, expected)
        order = np.argsort(-z)[: max(1, np.sum(len(z) * ndtr(-z) < CLEAR))]
        return f"levels for {listed([repr(short(self.names[j])) for j in order])}"


def of_levels(
    model: GenerativeModel,
    problem: Problem,
    study: Study,
    observed: Decisions,
    policy: Floats,
    scores: Floats,
) -> Iterator[Statistic]:
    """`problem` is the model's at a known gamma, and `scores` (n, d) are the weights'."""
    mdp, dynamics, origin = study.mdp, model.agent.dynamics, model.origin[: model.n_pairs]
    if not (features := study.features):
        return
    columns, owner = indicators(features, max(len(policy), len(features.given)))
    if owner.max() < 0:
        return
    values = needed_rows(mdp.root, features.keys)[1] @ columns
    basis = basis_from(mdp, problem.planner.gamma, "features", features.by_pair, values)
    counts = observed.counts()
    expected = problem.dynamics.sum_by_state(counts)[problem.dynamics.state] * policy
    moves = effects(problem, basis.columns, policy)
    levels = Levels(features.names, moves, owner, scores, expected)

    def measure(decisions: Decisions, log_policy: Floats) -> float:
        own = decisions.counts()
        due = dynamics.sum_by_state(own)[dynamics.state] * np.exp(log_policy)
        return levels.worst(*(np.bincount(origin, x, len(policy)) * 1.0 for x in (own, due)))

    if levels.names:
        yield Statistic.z_score("levels", levels.what(counts, expected), measure, uses_policy=True)
