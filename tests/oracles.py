"""Small problems, and answers to them that share no numerics with irlx."""

import itertools

import numpy as np
from scipy.special import logsumexp

from irlx.envs import ENVIRONMENTS
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.demonstrator import Demonstrator
from irlx.model.priors import Gamma
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular

THREE_STATES = np.array(
    [[[0.9, 0.1, 0], [0, 0.2, 0.8]], [[0, 1, 0], [0.5, 0, 0.5]], [[0, 0, 1], [1, 0, 0]]], dtype=float
)
# Posterior means of the weights and then eta, from 10^7 importance samples.
EXACT_MEANS = {
    "state_action": np.array([0.671, 0.498, 0.335, 0.528, 0.484, 0.514, 2.30]),
    "state": np.array([0.685, 0.337, 0.491, 2.83]),
}
EXACT_ROUNDING = {family: np.r_[np.full(len(m) - 1, 0.001), 0.008] for family, m in EXACT_MEANS.items()}


def make_problem(p, gamma, counts, family, model):
    dynamics = Dynamics.from_dense(p)
    return Problem(Planner(dynamics, gamma), tabular(dynamics, gamma, family), np.array(counts, float), model)


def exact_problem(family):
    """The problem whose posterior means are EXACT_MEANS."""
    model = Model(eta_prior=Gamma(shape=2, scale=1.5))
    return make_problem(THREE_STATES, 0.9, [3, 1, 0, 2, 1, 1], family, model)


def episodic_problem(family, model):
    """State 1 lacks an action, and state 3 is terminal."""
    p = np.zeros((4, 3, 4))
    p[0] = [[0.2, 0.8, 0, 0], [0, 0, 0.7, 0.3], [0.9, 0, 0, 0.1]]
    p[1, [0, 2]] = [[0.5, 0, 0.5, 0], [0, 0.2, 0, 0.8]]
    p[2, :2] = [[0, 0, 1, 0], [0.3, 0.3, 0, 0.4]]
    return make_problem(p, 0.9, [3, 1, 0, 0, 3, 2, 1, 0], family, model)


def simulated_problem(env, n_states, family="state_action", seed=0, model=None, gamma=0.95, **demo):
    """A problem from the reproduction's protocol, and its true reward."""
    rng = np.random.default_rng(seed)
    world = ENVIRONMENTS.build(env, {"n_states": n_states}).build(rng)
    planner, basis = Planner(world.dynamics, gamma), tabular(world.dynamics, gamma, family)
    reward = basis.reward(rng.random(basis.n_weights))
    demonstrator = Demonstrator(**demo)
    counts = demonstrator.counts(world.dynamics, world.start, demonstrator.policy(planner, reward), rng)
    return Problem(planner, basis, counts, model or Model()), reward


def reference_log_likelihood(problem, weights, noise, bias):
    """(draws,) by enumerating policies or, for the soft agent, by value iteration."""
    dynamics, gamma, agent = problem.dynamics, problem.planner.gamma, problem.model.agent.name
    p, r = dynamics.continuing.toarray(), weights @ problem.basis.matrix.toarray().T
    groups = [np.flatnonzero(dynamics.state == s) for s in range(dynamics.n_states)]
    noise, bias = noise[:, None], bias[:, None]
    if agent == "soft_bellman":
        r, v = noise * r, np.zeros((len(r), len(groups)))
        for _ in range(int(np.log(1e-6) / np.log(max(gamma, 0.1)))):
            q = r + gamma * v @ p.T
            v = np.stack([np.logaddexp.reduce(q[:, group], axis=1) for group in groups], axis=1)
    else:
        v = -np.inf
        for policy in map(list, itertools.product(*groups)):
            v = np.maximum(v, r[:, policy] @ np.linalg.inv(np.eye(len(groups)) - gamma * p[policy]).T)
    values = r + bias * gamma * v @ p.T
    total = 0.0
    for group in groups:
        x = values[:, group]
        if agent == "epsilon_greedy":
            best = x >= x.max(axis=1, keepdims=True) - 1e-9
            log_policy = np.log((1 - noise) * best / best.sum(axis=1, keepdims=True) + noise / len(group))
        else:
            x = x * noise if agent == "softmax" else x
            log_policy = x - logsumexp(x, axis=1, keepdims=True)
        total = total + log_policy @ problem.counts[group]
    return total


def importance_means(problem, draws=200_000, seed=0):
    """Posterior means of (weights..., noise, present bias) and their standard errors, from prior draws."""
    rng, model = np.random.default_rng(seed), problem.model
    weights = model.prior.sample(rng, (draws, problem.basis.n_weights))
    noise, bias = (block.prior.sample(rng, (draws,)) for block in model.behaviour)
    log_weight = reference_log_likelihood(problem, weights, noise, bias)
    weight = np.exp(log_weight - logsumexp(log_weight))
    values = np.column_stack([weights, noise, bias])
    mean = weight @ values
    return mean, np.sqrt(weight**2 @ (values - mean) ** 2)


def z_scores(posterior, expected, error):
    """Gaps between sampled and `expected` means (weights..., noise, present bias), in standard errors.

    The Monte Carlo error comes from the means of 40 batches of the kept draws.
    """
    names, draws = list(posterior.mean)[:-1], posterior.pooled
    table = np.column_stack([draws[name] for name in names])
    batches = np.array([part.mean(axis=0) for part in np.array_split(table, 40)])
    monte_carlo = (batches.std(axis=0, ddof=1) / np.sqrt(40))[: len(expected)]
    found = np.hstack([posterior.mean[name] for name in names])[: len(expected)]
    return np.abs(found - expected) / np.sqrt(monte_carlo**2 + error**2 + 1e-18)
