"""Scores of held-out decisions, with standard errors that allow for decisions that go together."""

from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.mdp.dynamics import Dynamics
from irlx.model.decisions import Decisions

ENOUGH = 10  # groups, for a standard error
STRETCHES = 20


class Groups(NamedTuple):
    unit: str
    of_row: Ints | None  # None if each decision stands alone

    @classmethod
    def coarsest(cls, decisions: Decisions) -> "Groups":
        """Of the groupings that have ENOUGH groups. A few long paths are cut into stretches."""
        rows = len(decisions.pair)
        if len(decisions.subjects) >= ENOUGH:
            return cls("subject", decisions.subject)
        if decisions.independent or not decisions.step.any():
            return cls("decision", None)
        if decisions.episode.max() + 1 >= ENOUGH:
            return cls("episode", decisions.episode)
        if rows < STRETCHES * ENOUGH:
            return cls("decision", None)
        stretch = np.empty(rows, np.int8)
        stretch[np.argsort(decisions.episode, kind="stable")] = np.arange(rows) * STRETCHES // rows
        return cls("stretch", stretch)

    def error(self, decisions: Decisions, score: Floats) -> float:
        """The standard error of the decisions' total, when each pair scores `score` (n,)."""
        counts = decisions.counts()
        seen, n = counts > 0, counts.sum()
        if not np.isfinite(score[seen]).all():
            return np.nan
        surplus = np.where(seen, score, 0) - counts[seen] @ score[seen] / n
        if self.of_row is None:
            squares = counts @ surplus**2
        else:
            totals = np.bincount(self.of_row, decisions.count * surplus[decisions.pair])
            squares, n = totals @ totals, len(totals)
        return float(np.sqrt(squares * n / (n - 1))) if n > 1 else np.nan


def total(log_policy: Floats, counts: Floats) -> float:
    """The log-likelihood of the decisions `counts`, in nats."""
    return float(log_policy[counts > 0] @ counts[counts > 0])


def held_out(
    dynamics: Dynamics, seen: Floats, held: Decisions, log_policy: Floats, plan: Floats
) -> dict[str, Any]:
    """The predictions `log_policy` and the recommended `plan`, beside cloning of the counts `seen`."""
    counts, groups = held.counts(), Groups.coarsest(held)
    rivals = {"uniform": np.ones(len(seen)), "cloning": seen + 1}
    found = {"decisions": int(counts.sum()), "unit": groups.unit, "se": groups.error(held, log_policy)}
    for name, mass in rivals.items():
        rival = np.log(dynamics.normalise(mass))
        found[f"{name}_log_likelihood"], found[f"{name}_se"] = total(rival, counts), groups.error(held, rival)
        found[f"{name}_difference_se"] = groups.error(held, rival - log_policy)
    return found | {"agreement": plan @ counts / counts.sum()}
