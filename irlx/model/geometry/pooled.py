"""The peak of the posterior when all decisions are one agent's."""

import numpy as np
from scipy import optimize

from irlx.arrays import Floats
from irlx.mcmc.posterior import Values
from irlx.model.density import PosteriorDensity
from irlx.model.problem import Problem


def pooled_peak(problem: Problem, starts: int, rng: np.random.Generator) -> tuple[Floats, Values]:
    """The best of several climbs, in the coordinates of `PosteriorDensity` and by name."""
    density = PosteriorDensity(problem)
    evaluate, d = density.evaluator(), density.dimension
    out = np.zeros(d + density.layout.size + 1)

    def cost(x: Floats) -> tuple[float, Floats]:
        return float(np.fmin(-evaluate(x, out), 1e300)), -out[:d]

    least = 0 if problem.planner.loops.any() else -2  # a shrunken start may have infinite values
    guesses = (density.start(rng) * 10 ** rng.uniform(least, 0) for _ in range(starts))
    climbs = (
        optimize.minimize(cost, x, jac=True, method="L-BFGS-B", options={"maxfun": 400}) for x in guesses
    )
    best = min(climbs, key=lambda climb: climb.fun).x
    cost(best)
    return best, density.layout.named(out[d:])
