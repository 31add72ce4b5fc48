"""Behavioural cloning: the most frequent action in each state, and any where none was seen. It infers no reward."""

from dataclasses import fields

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Method
from irlx.model.demands import DEMANDS
from irlx.model.outline import Outline
from irlx.model.problem import Model, Problem


class ModelFree(Method):
    """A method with no likelihood."""

    def ignored(self, outline: Outline) -> dict[str, str]:
        return {key.name: "has no model of choice noise or bias, and no prior" for key in fields(Model)}


class Cloning(ModelFree):
    name = "cloning"
    meets = DEMANDS

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        dynamics, counts = problem.dynamics, problem.counts
        return Estimate(dynamics.greedy(counts), predicted=dynamics.normalise(counts + 1))
