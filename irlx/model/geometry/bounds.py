"""Whether the data bound a weight, by its profile likelihood, where the chances are a mixture.

A type's expected counts cannot say. They hold a little of every odd choice, which another type or a response could
take over wholly. So the weight is pushed ever farther out, and all else is fitted again each time.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.objective import Objective
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Values, one_draw
from irlx.model.density import PosteriorDensity
from irlx.model.gamma_draws import weights_near
from irlx.model.geometry.surface import Surface
from irlx.model.geometry.survey import DROP
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Problem
from irlx.model.types.density import TypesDensity
from irlx.model.types.labels import Relabeller

FAR = 100  # times the posterior's reach, and typical log-odds
SETTLED, MOST_STEPS = 0.01, 150  # nats that each of three steps in a row may gain


class WeightBounds:
    """Of eta times the weights, at the gamma of `estimate`. Any population is pooled in its types.

    `draws` (draw, ...) are the posterior's, and `counts` (K, outcomes) name the types.
    """

    def __init__(self, problem: Problem, estimate: Values, draws: Values, counts: Floats) -> None:
        if problem.model.gamma:
            near = weights_near(np.arange(len(draws["gamma"])), draws["gamma"], float(estimate["gamma"]))
            draws = {name: x[near] for name, x in draws.items()}
        each = problem.variation.each_type(draws)
        problem = replace(problem.fresh().at(estimate), population=None)
        theta = (each["weights"] * each["eta"][..., None]).reshape(len(each["eta"]), -1)
        unit = Surface.around(problem, estimate | {"eta": np.ones(())}).unit
        flat = 1e8 * max(unit.max(), np.abs(theta).max())  # the scale of a prior that does nothing
        model = replace(problem.model, prior=Normal.model_construct(loc=0.0, scale=flat), eta_prior=Fixed())
        density = (TypesDensity if problem.types else PosteriorDensity)(replace(problem, model=model))
        self.objective = Objective(density)
        rest = density.locate({name: x for name, x in draws.items() if name != "eta"})[:, theta.shape[1] :]
        self.x, self.unit = np.hstack([theta / flat, rest]), unit / flat
        self.labels = Relabeller(density.problem, counts) if problem.types else None
        self.spread = np.subtract(*np.quantile(self.x, [0.75, 0.25], axis=0)) + 1e-300
        self.best = self.x[np.argmax(draws[LOG_LIKELIHOOD])]

    def _climb(self, start: Floats, units: Floats) -> tuple[float, Floats]:
        """Coordinates whose unit is 0 stay."""
        return self.objective.climb(
            start, units, lambda gains: gains[-3:].sum() < 3 * SETTLED, options={"maxfun": MOST_STEPS}
        )

    @cached_property
    def top(self) -> float:
        return self._climb(self.best, self.spread)[0]

    def endless(self, which: int, weight: int, sign: int) -> bool:
        """Whether the likelihood stays within DROP of its top, however far that type's weight goes that way."""
        width, d = len(self.unit), len(self.best)
        at, own, floor = which * width + weight, slice(which * width, (which + 1) * width), self.top - DROP
        x = self.x[np.argmax(sign * self.x[:, at])]
        log_density, stride = self.objective(x), np.zeros(d)
        least = 1e-6 * max(abs(x[at]), self.unit[weight])  # chains that stood still have no spread
        stride[at] = sign * max(abs(x[at] - np.median(self.x[:, at])), self.spread[at], least)
        end = x[at] + sign * FAR * max(abs(stride[at]), self.unit[weight])
        while sign * x[at] < sign * end:
            # Other weights may have to grow with this one: as in the last stride, or in proportion.
            guesses = np.tile(x, (3, 1))
            guesses[:2, at] += stride[at]
            guesses[1, own] = x[own] + stride[own]
            guesses[2, own] *= 1 + stride[at] / x[at] if sign * x[at] > 0 else 1
            guesses[2, at] = guesses[0, at]
            guess = max(guesses, key=self.objective)
            units = np.where(np.arange(d) == at, 0, self.spread)
            before, (log_density, reached) = log_density, self._climb(guess, units)
            values = one_draw(self.objective.values(reached))
            swapped = self.labels and self.labels.order(values)[0, which] != which
            if swapped or log_density < min(floor, before):
                return False
            x, stride = reached, 2 * (reached - x)
        return bool(log_density >= floor)
