"""Behavioural cloning: the most frequent action in each state, and any where none was seen. It infers no reward."""

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Method
from irlx.model.config import dump_model
from irlx.model.demands import DEMANDS
from irlx.model.outline import Outline
from irlx.model.problem import Problem


class ModelFree(Method):
    """A method with no likelihood."""

    def ignored(self, outline: Outline) -> dict[str, str]:
        return dict.fromkeys(dump_model(outline.model), "has no model of choice noise or bias, and no prior")


class Cloning(ModelFree):
    name = "cloning"
    meets = DEMANDS

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        dynamics, counts = problem.dynamics, problem.counts
        return Estimate(dynamics.greedy(counts), predicted=dynamics.normalise(counts + 1))
