"""Bayesian IRL by PolicyWalk (Ramachandran and Amir 2007): a random walk on a grid of rewards.

The likelihood is softmax(confidence * Q*), normalised in each state. The original treats the normaliser as a
constant, which favours any rise in reward; `likelihood=printed` does the same.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import betainc

from irlx.arrays import Floats
from irlx.compiled.vector import as_rows
from irlx.mcmc.context import Context
from irlx.mcmc.driver import Chain
from irlx.mdp.kernels.sketch import without_sketch
from irlx.methods.base import Estimate, Sampler, too_large, unserved
from irlx.methods.birl.policy_walk import PolicyWalk, walk_on
from irlx.methods.lp import LinearProgram
from irlx.model.agents import Softmax
from irlx.model.likelihood import as_likelihood
from irlx.model.outline import Outline
from irlx.model.priors import Beta, Distribution, Fixed, Normal, StudentT
from irlx.model.priors.base import Positive
from irlx.model.problem import Problem

COARSE = "The grid is too coarse to show a weight's spread. Lower method.step, or use method=hmc."


def prior_grid(prior: Distribution, step: float) -> tuple[Floats, Floats]:
    """Grid points and their prior probabilities.

    Beta: [0, 1], each point with the mass of one of as many equal cells, so that Beta(1, 1) is uniform.
    Others: five standard deviations each way, with `step` in standard deviations.
    """
    if isinstance(prior, Beta):
        grid = np.linspace(0, 1, round(1 / step) + 1)
        mass = np.diff(betainc(prior.a, prior.b, np.linspace(0, 1, len(grid) + 1)))
    else:
        mean, sd = prior.moments()
        grid = mean + sd * step * np.arange(-round(5 / step), round(5 / step) + 1)
        mass = np.exp(prior.log_density(grid))
    return grid, mass / mass.sum()


class WalkChain(Chain):
    def __init__(
        self, problem: Problem, method: "BIRL", rng: np.random.Generator, start: Floats | None = None
    ) -> None:
        """`start` (k,) is from -1 to 1, which stand for the ends of the grid or one sd from its middle."""
        self.rng, self.choices, self.parameters = rng, as_likelihood(problem.fresh()), problem.parameters
        self.choices = self.choices._replace(process=without_sketch(self.choices.process))
        grid, mass = prior_grid(problem.model.prior, method.step)
        size, k = problem.dynamics.size, problem.basis.n_weights
        log_prior, position = np.log(np.maximum(mass, 1e-300)), rng.choice(len(grid), k, p=mass)
        if start is not None:
            reach = len(grid) // 2 if isinstance(problem.model.prior, Beta) else 1 / method.step
            position = (
                np.rint((len(grid) - 1) / 2 + start * reach).clip(0, len(grid) - 1).astype(position.dtype)
            )
        columns = as_rows(sparse.csr_array(method.confidence * problem.basis.matrix.T))
        printed = method.likelihood == "printed"
        plan = np.zeros(size.pairs), np.zeros(size.states), np.zeros(size.states)
        self.walk = PolicyWalk(grid, log_prior, columns, problem.dynamics.state, printed, position, *plan)
        self.chunk = max(1, min(2**17 // k, 10_000_000 // (size.transitions + size.pairs)))

    def advance(self, steps: int) -> Floats:
        start = self.walk.position.copy()
        moves, log_u = self.rng.integers(2 * len(start), size=steps), -self.rng.standard_exponential(steps)
        moved, values = np.empty(steps, np.int64), np.empty(steps)
        walk_on(self.choices, self.walk, moves, log_u, moved, values)
        self.tried += steps
        self.accepted += int(np.count_nonzero(moved))
        changes = np.zeros((steps, len(start)), np.int16)
        changes[np.arange(steps), moves // 2] = moved
        changes[0] += start
        weights = self.walk.grid[np.cumsum(changes, axis=0, dtype=np.int16)]
        return self.parameters.records(values, weights=weights)


class BIRL(Sampler):
    name = "birl"
    optional = ("start",)
    start: Literal["random", "lp"] = "random"
    step: float = Field(0.1, ge=0.001, le=1)
    confidence: Positive = 1.0
    likelihood: Literal["normalised", "printed"] = "normalised"

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(outline, (Softmax,), (Beta, Normal, StudentT), specialist=True)
        unfit = unfit or (LinearProgram(penalty=0).refusal(outline) if self.start == "lp" else None)
        return unfit or too_large("pairs", outline.size.pairs, 50_000)

    def ignored(self, outline: Outline) -> dict[str, str]:
        if outline.model.eta_prior == Fixed(value=self.confidence):
            return {}
        return {"eta_prior": f"holds eta fixed at method.confidence={self.confidence:g}"}

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        problem = replace(problem, model=replace(problem.model, eta_prior=Fixed(value=self.confidence)))
        start = (
            LinearProgram(penalty=0).estimate(problem, rng, context).weights if self.start == "lp" else None
        )
        chains = [WalkChain(problem, self, own, start) for own in rng.spawn(self.chains)]
        estimate = self.run_chains(problem, chains, rng, context)
        posterior, spacing = estimate.posterior, np.diff(chains[0].walk.grid[:2])
        assert posterior is not None
        if problem.basis.family != "features" or np.all(posterior.sd["weights"] > 0.6 * spacing):
            return estimate
        return replace(estimate, posterior=posterior.objecting(COARSE), converged=False)
