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
    climbs = (objective.climb(x, units, options={"maxfun": 400}) for x in density.guesses(starts, rng))
    _, best = max(climbs, key=lambda climb: climb[0])
    return best, objective.values(best)
