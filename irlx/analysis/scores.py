"""Scores of held-out decisions, with standard errors that allow for decisions that go together."""

from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics

ENOUGH = 10  # groups, for a standard error
STRETCHES = 20


class Clusters(NamedTuple):
    unit: str
    of_row: Ints | None  # None if each decision stands alone

    @classmethod
    def coarsest(cls, decisions: Decisions, joint: str | None = None) -> "Clusters":
        """Of the groupings that have ENOUGH groups. A few long paths are cut into stretches.

        Scores that are `joint` over a subject, or an episode, cannot be split.
        """
        rows = len(decisions.pair)
        if joint == "subject" or len(decisions.subjects) >= ENOUGH:
            return cls("subject", decisions.subject)
        if joint:
            return cls("episode", decisions.episode)
        if decisions.independent or not decisions.step.any():
            return cls("decision", None)
        if decisions.episode.max() + 1 >= ENOUGH:
            return cls("episode", decisions.episode)
        if rows < STRETCHES * ENOUGH:
            return cls("decision", None)
        stretch = np.empty(rows, np.int8)
        stretch[np.argsort(decisions.episode, kind="stable")] = np.arange(rows) * STRETCHES // rows
        return cls("stretch", stretch)

    def error(self, decisions: Decisions, scores: Floats) -> float:
        """The standard error of the total, when each decision of a row has its score in `scores` (rows,)."""
        if not np.isfinite(scores).all():
            return np.nan
        n = decisions.count.sum()
        surplus = scores - decisions.count @ scores / n
        if self.of_row is None:
            squares = decisions.count @ (surplus**2 * (1 if decisions.weight is None else decisions.weight))
        else:
            totals = np.bincount(self.of_row, decisions.count * surplus)
            squares, n = totals @ totals, len(totals)
        return float(np.sqrt(squares * n / (n - 1))) if n > 1 else np.nan


def held_out(
    dynamics: Dynamics, seen: Floats, held: Decisions, scores: Floats, plan: Floats | None, joint: str | None
) -> dict[str, Any]:
    """The `scores` of the rows and the recommended `plan`, beside cloning of the counts `seen`."""
    count, groups = held.count, Clusters.coarsest(held, joint)
    found = {"decisions": round(count.sum()), "unit": groups.unit, "se": groups.error(held, scores)}
    for name, mass in {"uniform": np.ones(len(seen)), "cloning": seen + 1}.items():
        rival = np.log(dynamics.normalise(mass))[held.pair]
        found[f"{name}_log_likelihood"], found[f"{name}_se"] = count @ rival, groups.error(held, rival)
        found[f"{name}_difference_se"] = groups.error(held, rival - scores)
    return found | {"agreement": None if plan is None else plan[held.pair] @ count / count.sum()}
