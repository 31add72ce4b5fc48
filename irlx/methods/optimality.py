"""The optimality prior of Dimitrakakis and Rothkopf: no softmax, only that the agent's policy is nearly optimal.

    p(w, policy) ~ p(w) * Dirichlet(policy; 1 + counts) * exp(-strength * loss(policy) / loss(uniform)),

where a loss is the largest V* - V over the states. The uniform policy's makes it free of the reward's scale, level and
shaping, or else a constant reward would win. We sample both together, with each state's policy as the softmax of
log-gamma variables. It weighs rewards, and is no model of choice.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import Rows, add_row, copy, fill, row_dot
from irlx.mcmc.context import Context
from irlx.mcmc.density import Density
from irlx.mcmc.hamiltonian.tuning import Tuner
from irlx.mcmc.posterior import Layout
from irlx.mdp.kernels.layout import FACTOR_READY, Process, Workspace
from irlx.mdp.kernels.linear import solve
from irlx.mdp.kernels.planning import back_up, plan, softmax, solve_greedy
from irlx.methods.base import MAX_STEPS, ConvergingSampler, Estimate, too_large, unserved
from irlx.model.demands import COPIES
from irlx.model.outline import Outline
from irlx.model.priors import Beta, Normal, StudentT
from irlx.model.problem import Problem

FARTHEST = 1e8


class Weighing(NamedTuple):
    process: Process
    best: Workspace
    own: Workspace  # its policy is the agent's
    uniform: Workspace
    basis: Rows
    prior: Ints  # the closure of its coordinates
    shapes: Floats  # (n,) 1 + counts
    strength: float
    mapped: Floats  # the rest are scratch: (3 k,),
    reward: Floats  # (n,),
    by_reward: Floats  # (n,),
    by_state: Floats  # and (2, S)


@inline
def _worst(weighing: Weighing, work: Workspace) -> tuple[float, int]:
    """The loss of its policy, and the state that has it."""
    first, worst = weighing.process.first_pair, 0
    for s in range(work.v.size):
        work.rhs[s] = 0.0
        for pair in range(first[s], first[s + 1]):
            work.rhs[s] += work.policy[pair] * (weighing.best.v[s] - weighing.best.q[pair])
    solve(weighing.process, work, work.rhs, work.v, False)
    for s in range(work.v.size):
        worst = s if work.v[s] > work.v[worst] else worst
    return work.v[worst], worst


@inline
def _add_visits(weighing: Weighing, work: Workspace, start: int, size: float) -> None:
    """Add `size` times the gradient of that state's loss under a policy, and leave its visits in by_state[0]."""
    process, best, visits, best_visits = (
        weighing.process,
        weighing.best,
        weighing.by_state[0],
        weighing.by_state[1],
    )
    fill(work.rhs, 0.0)
    work.rhs[start] = size
    solve(process, work, work.rhs, visits, True)
    solve_greedy(process, best, work.rhs, best_visits, True)
    for s in range(visits.size):
        weighing.by_reward[best.greedy[s]] += best_visits[s]
        for pair in range(process.first_pair[s], process.first_pair[s + 1]):
            weighing.by_reward[pair] -= visits[s] * work.policy[pair]


@kernel
def _log_density(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    """x has the weights' coordinates, and then each pair's log-gamma variable, centred and scaled."""
    weighing = opened(pointer)
    process, own, shapes, k = weighing.process, weighing.own, weighing.shapes, weighing.mapped.size // 3
    total = call(weighing.prior, x[:k], weighing.mapped, wanted)
    for pair in range(shapes.size):
        root = math.sqrt(shapes[pair])
        y = x[k + pair] / root
        total += shapes[pair] * (y - math.exp(y))
        out[k + pair], own.q[pair] = root * (1.0 - math.exp(y)), y + 2.0 * math.log(root)
        weighing.reward[pair] = row_dot(weighing.basis, pair, weighing.mapped)
    if not total > -FARTHEST:
        return -math.inf
    softmax(process, own.q, own.policy, own.v, own.rhs)
    own.flags[FACTOR_READY] = 0
    plan(process, weighing.best, weighing.reward)
    (loss, state), (unit, other) = _worst(weighing, own), _worst(weighing, weighing.uniform)
    scale = weighing.strength / max(unit, 1e-300)
    if wanted & GRADIENT:
        fill(weighing.by_reward, 0.0)
        _add_visits(weighing, weighing.uniform, other, scale * loss / max(unit, 1e-300))
        _add_visits(weighing, own, state, -scale)
        for s in range(own.v.size):
            own.rhs[s] = weighing.best.v[s] - own.v[s]
        back_up(process, weighing.reward, own.rhs, own.q)
        fill(out[:k], 0.0)
        for s in range(own.v.size):
            for pair in range(process.first_pair[s], process.first_pair[s + 1]):
                advantage = own.policy[pair] * (own.q[pair] - own.rhs[s])
                out[k + pair] -= weighing.by_state[0, s] * advantage / math.sqrt(shapes[pair])
                add_row(out, weighing.by_reward[pair], weighing.basis, pair)
        for j in range(k):
            out[j] = out[j] * weighing.mapped[k + j] + weighing.mapped[2 * k + j]
    if wanted & VALUE:
        copy(out[x.size :], weighing.mapped[:k])
        out[x.size + k] = -scale * loss
    return total - scale * loss


class OptimalityDensity(Density):
    """Its record is the weights, and the log of their weight."""

    def __init__(self, problem: Problem, strength: float) -> None:
        self.problem, self.strength, self.k = problem, strength, problem.basis.n_weights
        self.dimension, self.layout = self.k + len(problem.counts), Layout({"weights": (self.k,)})
        self.cost = 6 * problem.planner.cost + problem.basis.cost

    def evaluator(self) -> Closure:
        problem, (n_states, n, _) = self.problem, self.problem.dynamics.size
        best, own, uniform = (problem.planner.fresh().work for _ in range(3))
        uniform.policy[:], prior = problem.uniform, problem.model.prior.coordinates()
        fixed = problem.basis.rows, prior.handle, 1.0 + problem.counts, self.strength
        scratch = np.zeros(3 * self.k), *np.zeros((2, n)), np.zeros((2, n_states))
        return Closure(
            _log_density, Weighing(problem.planner.process, best, own, uniform, *fixed, *scratch), keep=prior
        )

    def start(self, rng: np.random.Generator) -> Floats:
        shapes = 1.0 + self.problem.counts
        return np.r_[
            self.problem.model.prior.start(rng, self.k), np.log(rng.gamma(shapes) / shapes) * shapes**0.5
        ]


class Optimality(ConvergingSampler):
    name = "optimality"
    meets = COPIES
    strength: float = Field(30.0, gt=0, le=1e6)
    samples: int = Field(400, ge=1, le=MAX_STEPS)
    burn_in: int = Field(150, ge=0)

    def refusal(self, outline: Outline) -> str | None:
        unfit = unserved(outline, (type(outline.model.agent),), (Beta, Normal, StudentT), specialist=False)
        return unfit or too_large("pairs", outline.size.pairs, 50_000)

    def ignored(self, outline: Outline) -> dict[str, str]:
        return dict.fromkeys(("agent", "eta_prior", "present_bias", "lapse"), "has no model of choice")

    def estimate(self, problem: Problem, rng: np.random.Generator, context: Context) -> Estimate:
        density = OptimalityDensity(problem, self.strength)
        tuner = Tuner(density, self.chains, problem.basis.family == "features", rng)
        posterior = self.converge(density.layout, tuner.chains, tuner.warm_up, rng, context)
        weights = posterior.mean["weights"]
        policy = problem.planner.greedy_policy(problem.basis.reward(weights))
        return Estimate(policy, weights, posterior=posterior, converged=posterior.diagnostics.converged)
