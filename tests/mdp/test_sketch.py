"""Planning from a sketch, and the rough gradient, in dense MDPs that mix fast."""

import numpy as np
import pytest
from quantecon.markov import DiscreteDP

from irlx.compiled.closure import GRADIENT, ROUGH
from irlx.compiled.tiles import add_combination, as_tiles
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels.sketch import can_sketch, without_sketch
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, run_method
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular
from tests.oracles import simulated_problem


def with_staying(n):
    """(S, 3, S): two actions that mix fast, and one that stays put."""
    p = np.random.default_rng(0).random((n, 3, n))
    p[:, 2] = np.eye(n)
    return p / p.sum(axis=2, keepdims=True)


def misled_planner(p):
    """One that sketches, though some policies mix slowly."""
    planner = Planner(Dynamics.from_dense(p), 0.99)
    dense = planner.process.dense
    planner.process = planner.process._replace(coarse=as_tiles(dense), coarse_transposed=as_tiles(dense.T))
    return planner


def gradient(closure, values, wanted):
    out = np.empty(len(values))
    closure(values, out, wanted)
    return out


@pytest.mark.parametrize("width", [1, 32, 64, 70, 130])
@pytest.mark.parametrize("rows", [[], [4, 0, 4]])
def test_tiles_multiply_as_the_matrix_does_and_write_nothing_beyond(width, rows):
    rng = np.random.default_rng(0)
    matrix, x, target = rng.normal(size=(5, width)), rng.normal(size=len(rows) or 5), np.ones(width + 64)
    add_combination(target[:width], as_tiles(matrix), np.array(rows, np.uint32), x)
    assert target[:width] == pytest.approx(1 + x @ matrix[rows or slice(None)], abs=1e-5)
    assert (target[width:] == 1).all()


@pytest.mark.parametrize("gamma", [0.3, 0.95, 0.999999])
@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_plans_from_a_sketch_are_exact(gamma, scale):
    problem, reward = simulated_problem("random_mdp", 75, gamma=gamma)
    planner, p = problem.planner, problem.dynamics.continuing.toarray()
    assert can_sketch(planner.process)
    best = DiscreteDP(reward.reshape(75, 4), p.reshape(75, 4, 75), gamma).solve("policy_iteration")
    q, expected = planner.optimal_q(scale * reward) / scale, reward + gamma * p @ best.v
    assert q == pytest.approx(expected, rel=1e-13 / (1 - gamma))
    policy, start = np.eye(4)[best.sigma].ravel(), np.full(75, 1 / 75)
    visits = np.linalg.solve(np.eye(75) - gamma * p[policy > 0].T, start)
    assert planner.occupancy(policy, start)[policy > 0] == pytest.approx(visits, rel=1e-11 / (1 - gamma))


def test_slow_mixing_is_not_sketched_and_would_still_be_solved_exactly():
    p, rng = with_staying(64), np.random.default_rng(0)
    assert not can_sketch(Planner(Dynamics.from_dense(p), 0.99).process)
    planner, reward = misled_planner(p), rng.random(192)
    v = DiscreteDP(reward.reshape(64, 3), p, 0.99).solve("policy_iteration").v
    assert planner.optimal_q(reward) == pytest.approx(reward + 0.99 * (p @ v).ravel(), rel=1e-11)
    problem = Problem(planner, tabular(planner.dynamics, 0.99, "state_action"), np.ones(192), Model())
    closure, values = problem.evidence[0].closure(problem), np.r_[reward, 4.0, 1.0]
    assert gradient(closure, values, GRADIENT | ROUGH) == pytest.approx(gradient(closure, values, GRADIENT))


@pytest.mark.parametrize("family", ["state_action", "state"])
@pytest.mark.parametrize("length", [500, 100_000])
def test_the_rough_gradient_is_close_and_depends_on_the_point_alone(family, length):
    """The second is what keeps HMC reversible."""
    problem, rng = simulated_problem("random_mdp", 75, family, length=length)[0], np.random.default_rng(1)
    closure = problem.evidence[0].closure(problem)
    points = [np.r_[rng.random(problem.basis.n_weights), 3.0, 0.8] for _ in range(9)]
    rough = [gradient(closure, x, GRADIENT | ROUGH) for x in points]
    errors = []
    for x, first in zip(points[::-1], rough[::-1], strict=True):
        exact = gradient(closure, x, GRADIENT)
        assert np.array_equal(gradient(closure, x, GRADIENT | ROUGH), first)
        errors.append(np.linalg.norm(first - exact) / np.linalg.norm(exact))
    assert 0 < np.median(errors) < 0.3 / np.sqrt(length)


def test_hmc_finds_the_same_posterior_with_rough_gradients_as_with_exact_ones():
    problem, method = simulated_problem("random_mdp", 64, "state")[0], METHODS.build("hmc", {"samples": 1000})
    assert can_sketch(problem.planner.process)
    rough = run_method(method, problem, np.random.default_rng(0)).posterior
    problem.planner.process = without_sketch(problem.planner.process)
    exact = run_method(method, problem, np.random.default_rng(1)).posterior
    noise = np.hypot(rough.diagnostics.ess_min**-0.5, exact.diagnostics.ess_min**-0.5)
    for name in ("weights", "eta", "log_likelihood"):
        assert np.abs((rough.mean[name] - exact.mean[name]) / exact.sd[name]).max() < 4 * noise
    assert rough.accept_rate > 0.6
