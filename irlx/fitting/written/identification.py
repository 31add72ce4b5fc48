"""What the choices cannot tell apart in a written model: the null space of their log-odds' Jacobian.

A formula can be flat at one point by chance, so most of several points must agree.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from irlx.arrays import Bools, Floats
from irlx.model.geometry.surface import visited_pairs
from irlx.model.written.problem import WrittenProblem
from irlx.text import listed, short

STEP, NOISE, FLAT = (
    1e-4,
    1e-7,
    1e-5,
)  # of a difference; of a derivative; and of a singular value, in those units
MOST_VALUES = 5_000_000
INVOLVED = 1e-3


class Ridges(NamedTuple):
    points: Floats  # (p, k)
    jacobians: list[Floats]  # (k, outcomes) at each

    @classmethod
    def at(cls, problem: WrittenProblem, points: Floats) -> "Ridges":
        seen = np.flatnonzero(
            np.concatenate([visited_pairs(problem), *(kind.counts > 0 for kind in problem.owned)])
        )
        if (
            len(seen) * points.shape[1] > MOST_VALUES
        ):  # a sample would miss a rare column, so it is mixed down
            bucket = np.random.default_rng(0).integers(MOST_VALUES // points.shape[1], size=len(seen))
            signs = np.random.default_rng(1).choice([-1.0, 1.0], len(seen))
        else:
            bucket, signs = np.arange(len(seen)), np.ones(len(seen))
        found = [
            np.array(
                [np.bincount(bucket, row[seen] * signs) for row in problem.smooth.derivatives(x, STEP)], float
            )
            for x in points
        ]
        usable = [i for i, one in enumerate(found) if np.isfinite(one).all()]
        return cls(points[usable], [found[i] for i in usable])

    def directions(self, free: Bools) -> list[Floats]:
        """At each point, (r, k) the changes of the `free` weights that no choice responds to."""
        found: list[Floats] = []
        for jacobian in self.jacobians:
            rows = jacobian[free] * (np.abs(jacobian[free]).max(axis=1, keepdims=True, initial=0) > NOISE)
            size = np.where(rows.any(axis=1), np.linalg.norm(rows, axis=1), 1)
            root = np.linalg.qr((rows / size[:, None]).T).R
            axes, singular, _ = np.linalg.svd(root.T)
            null = axes.T[np.count_nonzero(singular > FLAT) :]
            found.append(np.zeros((len(null), len(free))))
            found[-1][:, free] = null * (np.abs(null) > INVOLVED) / size
        return found

    def moved(self, free: Bools, function: Callable[[Floats], Floats] = np.asarray) -> Bools:
        """Which elements of a `function` of the weights change along those directions."""
        votes = np.zeros(len(function(np.zeros(len(free)))))
        for x, null in zip(self.points, self.directions(free), strict=True):
            if len(null):
                steps = STEP * np.eye(len(x))
                slopes = np.nan_to_num(function(x + steps) - function(x - steps))
                votes += np.any(np.abs(null @ slopes) > INVOLVED * (np.abs(null) @ np.abs(slopes)), axis=0)
        return votes > len(self.points) / 2


def unidentified(names: Sequence[str]) -> str:
    rewards = any(name.startswith("reward of ") for name in names)
    shown = ["the tabular rewards"] * rewards + [
        repr(short(x, 48)) for x in names if not x.startswith("reward of ")
    ]
    cause = "alone or combined, they can change without changing any choice"
    return f"These data cannot identify {listed(shown)}: {cause}."
