"""Independent decisions: which menus are alike, and whether the rows may be in the order of time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.data.decisions import Decisions
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.problem import Problem

ROWS_SEEN = 100_000  # to tell whether a table is sorted


class Menus(NamedTuple):
    """(n,) each: a number for each pair's menu, and one for the pair as an option of that menu."""

    menu: Ints
    option: Ints
    one_step: bool  # whether every choice ends its episode
    occasions: bool  # whether, besides, each state stands for one occasion

    @classmethod
    def of(cls, problem: Problem) -> "Menus":
        """A menu is a state, except that occasions whose options have the same features share one.

        A table of counts has an occasion for each option that was chosen, and only together are they a sample.
        """
        dynamics, rng = problem.dynamics, np.random.default_rng(0)
        one_step = dynamics.is_one_step and not isinstance(problem.planner, RoutePlanner)
        chosen = dynamics.sum_by_state((problem.counts > 0) * 1)
        if not (one_step and problem.basis.family == "features" and chosen.max() == 1):
            return cls(dynamics.state, np.arange(dynamics.n_pairs), one_step, False)
        mixed = problem.basis.reward(rng.normal(size=problem.basis.n_weights) / problem.basis.magnitudes())
        kind = pd.factorize(mixed)[0]
        hashed = rng.integers(2**63, size=kind.max() + 1, dtype=np.uint64)[kind]
        menu = pd.factorize(dynamics.sum_by_state(hashed))[0][dynamics.state]
        return cls(menu, pd.factorize(menu * dynamics.n_pairs + kind)[0], True, True)


def in_time_order(decisions: Decisions, menus: Menus, action: Ints) -> bool:
    """Of independent rows. Counted ones are not, nor are those that were sorted by what was chosen.

    Nor are rows of longer episodes that were declared independent: there the last choice may be why the record ends.
    The stages of a ranking count as such.
    """
    if np.any(decisions.count != 1) or (decisions.step.any() and (menus.occasions or not menus.one_step)):
        return False
    order = np.argsort(decisions.subject[:ROWS_SEEN], kind="stable")
    subject, pair = decisions.subject[order].astype(np.int64), decisions.pair[order]

    def stand_together(label: Ints) -> bool:
        keys = subject * decisions.n_pairs + label[pair]
        return 1 + np.count_nonzero(np.diff(keys)) == len(np.unique(keys))

    def repeats(label: Ints) -> bool:
        return 2 * len(np.unique(subject * decisions.n_pairs + label[pair])) <= len(pair)

    by_menu = stand_together(menus.menu) and stand_together(menus.option) and repeats(menus.menu)
    return not (by_menu or (stand_together(action) and repeats(action)))
