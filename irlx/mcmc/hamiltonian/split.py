"""Split Hamiltonian steps (Shahbaba et al. 2014) on many independent densities, each near a standard normal.

The normal part turns position and momentum by an exact rotation, and only the rest of the density kicks. So one leap
draws afresh from a density that is normal, and shorter leaps serve any other.

A point is y (d,), the number of its density, the log density, its gradient (d,), and then any record. The closure
takes y with that number, and writes the gradient and the record.
"""

import math
from collections.abc import Callable

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, python_errors
from irlx.compiled.jit import kernel
from irlx.compiled.vector import copy, dot
from irlx.mcmc.hamiltonian.transitions import DIVERGENT

AIM, LONGEST = 0.82, 2.6
SHORT = 0.05  # the share of trajectories with short steps, which can leave a place of high curvature
AT_A_WALL = 0.7  # the chance that tuning credits a trajectory with if it hit one, which no step size avoids
ROUGH = 0.4  # a density that needs shorter steps is far from normal, and gets longer trajectories


@kernel
def _trajectory_each(
    density: Ints,
    points: Floats,
    steps: Floats,
    reach: tuple[float, int, float],
    p: Floats,
    trial: Floats,
    out: Floats,
    rng: np.random.Generator,
) -> None:
    """`out` (2, rows) takes each chance of acceptance, or -1 for a divergence, and whether the point moved."""
    d = p.size
    y, gradient = trial[:d], trial[d + 2 : 2 * d + 2]
    for row in range(len(points)):
        copy(trial, points[row])
        size = steps[row] * (0.7 + 0.6 * rng.random())
        turn = reach[0] * (0.8 + 0.5 * rng.random()) * (1.6 if steps[row] < ROUGH else 1.0)
        leaps = min(math.ceil(turn / size), reach[1])
        size = min(size, turn / leaps) * (0.3 if rng.random() < SHORT else 1.0)
        for j in range(d):
            p[j] = rng.standard_normal()
        before, cos, sin = trial[d + 1] - 0.5 * dot(p, p), math.cos(size), math.sin(size)
        for leap in range(leaps + 1):
            kick = size if 0 < leap < leaps else 0.5 * size
            for j in range(d):
                p[j] += kick * (gradient[j] + y[j])
            if leap < leaps:
                for j in range(d):
                    y[j], p[j] = cos * y[j] + sin * p[j], cos * p[j] - sin * y[j]
                trial[d + 1] = call(density, trial[: d + 1], trial[d + 2 :], VALUE | GRADIENT)
                if not trial[d + 1] > -math.inf:
                    break
        change = trial[d + 1] - 0.5 * dot(p, p) - before
        out[0, row] = math.exp(min(change, 0.0)) if change > -DIVERGENT else -1.0
        out[1, row] = rng.random() < out[0, row]
        if out[1, row]:
            copy(points[row], trial)
        if not trial[d + 1] > -math.inf:
            out[0, row] = reach[2]


class SplitSteps:
    """A step size for each density, which is tuned until `tuned` is None. With `walls`, it may be 0 in places."""

    def __init__(self, rows: int, d: int, max_leaps: int, walls: bool = False) -> None:
        self.step, self.d, self.max_leaps, self.turn = np.full(rows, 0.5), d, max_leaps, np.pi / 2
        self.tuned: int | None = 0  # trajectories so far
        self.aim, self.beyond = AIM, AT_A_WALL if walls else -1.0
        self.chance, self.moved = self._out = np.zeros((2, rows))  # of the last; -1 if it diverged

    def move(self, density: Closure, points: Floats, rng: np.random.Generator) -> None:
        """One trajectory from each of `points`, which it updates."""
        reach = self.turn, self.max_leaps, self.beyond
        scratch = np.empty(self.d), np.empty(points.shape[1])
        with python_errors():
            _trajectory_each(density.handle, points, self.step, reach, *scratch, self._out, rng)
        if self.tuned is not None:
            gain = 1.5 / (1 + self.tuned / 4)
            self.step = np.minimum(
                self.step * np.exp(gain * (np.maximum(self.chance, 0) - self.aim)), LONGEST
            )
            self.tuned += 1


def secant_curvature(
    gradient: Callable[[Floats], Floats], centre: Floats, axes: Floats, least: float, most: float = np.inf
) -> Floats:
    """(..., d, d) minus the Hessian at `centre` (..., d), from gradients at each column of `axes` to either side.

    Steps as wide as the posterior average over its kinks. In units of them, eigenvalues lie from `least` to `most`.
    """
    sides = [gradient(centre - axis) - gradient(centre + axis) for axis in np.moveaxis(axes, -1, 0)]
    bend = np.nan_to_num(axes.mT @ np.stack(sides, axis=-1) / 4, posinf=0, neginf=0)
    size, directions = np.linalg.eigh(bend + bend.mT)
    root = np.linalg.solve(axes.mT, directions * np.sqrt(np.clip(size, least, most))[..., None, :])
    return root @ root.mT
