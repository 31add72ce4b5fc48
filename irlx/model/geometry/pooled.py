"""The peak of the posterior when all decisions are one agent's."""

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.objective import Objective
from irlx.mcmc.posterior import Values
from irlx.model.density import PosteriorDensity
from irlx.model.problem import Problem


def pooled_peak(problem: Problem, starts: int, rng: np.random.Generator) -> tuple[Floats, Values]:
    """The best of several climbs, in the coordinates of `PosteriorDensity` and by name."""
    density = PosteriorDensity(problem)
    objective, units = Objective(density), np.ones(density.dimension)

    least = 0 if problem.planner.loops.any() else -2  # a shrunken start may have infinite values
    guesses = (density.start(rng) * 10 ** rng.uniform(least, 0) for _ in range(starts))
    climbs = (objective.climb(x, units, options={"maxfun": 400}) for x in guesses)
    _, best = max(climbs, key=lambda climb: climb[0])
    return best, objective.values(best)
