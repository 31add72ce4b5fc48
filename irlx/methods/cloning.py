"""Behavioural cloning: the most frequent action in each state. It infers no reward."""

from dataclasses import fields

import numpy as np

from irlx.arrays import Floats
from irlx.mcmc.context import Context
from irlx.methods.base import Estimate, Method
from irlx.model.problem import Model, Outline, Problem


def modal_policy(problem: Problem) -> Floats:
    """(n,) uniform over each state's most frequent actions, and so over all of them where unvisited."""
    dynamics = problem.dynamics
    return dynamics.normalise(problem.counts == dynamics.max_by_state(problem.counts)[dynamics.state])


class ModelFree(Method):
    """A method with no likelihood."""

    def ignored(self, outline: Outline) -> dict[str, str]:
        return {key.name: "has no model of choice noise or bias, and no prior" for key in fields(Model)}


class Cloning(ModelFree):
    name = "cloning"

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        return Estimate(modal_policy(problem))
