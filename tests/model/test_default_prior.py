"""The default prior of features against a flat one, by quadrature, and the offsets that it must not see."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from irlx.model.agents import SoftBellman, Softmax
from irlx.model.default_prior import default_scale, surface_of
from irlx.model.geometry.offsets import without_offsets
from irlx.model.geometry.survey import Survey
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model
from irlx.model.rewards import pair_features
from tests.oracles import make_problem, reference_log_likelihood

STATES = 4
CHANGES = [(change, gamma) for change in ("units", "outliers") for gamma in (0, 0.95, 0.9999)]
CHANGES += [("offsets", 0), ("shaping", 0.95), ("shaping", 0.9999)]


def world(rng, gamma, ends, agent=None):
    """Three actions a state. With `ends`, one more state is terminal."""
    p = np.zeros((STATES + ends, 3, STATES + ends))
    p[:STATES] = rng.dirichlet(np.full(STATES + ends, 0.5), (STATES, 3))
    model = Model(Normal(), Fixed(), agent or Softmax())
    return make_problem(p, gamma, np.zeros(3 * STATES + ends), "state_action", model)


def with_features(problem, features):
    return replace(problem, basis=pair_features(problem.dynamics, features))


def shaping(problem, potential):
    """(n, k) from a potential (STATES, k) that is 0 at the end."""
    dynamics = problem.dynamics
    potential = np.pad(potential, [(0, dynamics.n_states - STATES), (0, 0)])
    return potential[dynamics.state] - problem.planner.gamma * dynamics.continuing @ potential


def log_likelihood(problem, weights, bias=1.0):
    return reference_log_likelihood(problem, weights, np.ones(len(weights)), np.full(len(weights), bias))


def moments(points, log_density):
    mass = np.exp(log_density - log_density.max())
    return mass @ points / mass.sum(), np.cov(points.T, aweights=mass, ddof=0)


def shifts(seed, change, gamma):
    """How many sds the new default and a normal(0, 10 / sd) move the means; None without a clear maximum."""
    rng = np.random.default_rng(seed)
    problem, truth = world(rng, gamma, seed % 2), rng.choice([-1, 1], 2) * rng.uniform(0.5, 1.5, 2)
    features = rng.normal(size=(problem.dynamics.n_pairs, 2))
    if change == "outliers":
        shunned = 3 * rng.choice(STATES, rng.integers(1, STATES + 1), replace=False)
        features[shunned, 0] = -np.sign(truth[0]) * 10 ** rng.uniform(3, 7)
    problem = with_features(problem, features)
    policy = np.exp(problem.log_policy(truth, 1.0))[: 3 * STATES].reshape(STATES, 3)
    problem.counts[: 3 * STATES] = rng.multinomial(100, policy / (1 + 1e-12)).ravel()

    mean, covariance = truth, 0.04 * np.eye(2)
    square = np.stack(np.meshgrid(*2 * [np.linspace(-8, 8, 41)]), axis=-1).reshape(-1, 2)
    for _ in range(3):
        points = mean + square @ np.linalg.cholesky(covariance + 1e-5 * np.eye(2)).T
        log_densities = log_likelihood(problem, points)
        mean, covariance = moments(points, log_densities)
    if log_densities[np.abs(square).max(axis=1) == 8].max() > log_densities.max() - 8:
        return None

    units = 10 ** rng.uniform(-8, 8, 2)
    if change in ("offsets", "shaping"):
        features = features + shaping(problem, 10 ** rng.uniform(3, 9) * rng.random((STATES, 2)))
    changed = with_features(problem, features * units)
    scale = default_scale(replace(changed, basis=without_offsets(problem.planner, changed.basis, False)))
    priors = stats.t(4, 0, scale * units), stats.norm(0, 10 / features[: 3 * STATES].std(axis=0))
    moved = [moments(points, log_densities + prior.logpdf(points).sum(axis=1))[0] - mean for prior in priors]
    return np.max(np.abs(moved) / np.sqrt(covariance.diagonal()), axis=1)


@pytest.mark.parametrize(("change", "gamma"), CHANGES)
def test_the_default_prior_leaves_a_clear_maximum_where_it_is(change, gamma):
    new, by_spread = np.array([x for seed in range(10) if (x := shifts(seed, change, gamma)) is not None]).T
    assert len(new) >= 7
    assert new.max() < 0.25
    assert change == "units" or np.median(by_spread) > 1


def test_the_first_scale_alone_is_not_enough(monkeypatch):
    monkeypatch.setattr("irlx.model.default_prior.MARGIN", 0)
    assert max(x[0] for seed in range(10) if (x := shifts(seed, "outliers", 0)) is not None) > 0.25


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_an_outlier_beside_a_null_effect_does_not_narrow_the_prior(outlier):
    problem = world(np.random.default_rng(0), 0, 0)
    problem = with_features(problem, np.r_[0, 1, outlier, np.tile([0, outlier, outlier], 3)][:, None])
    problem.counts[[0, 1, 3, 6, 9]] = [5, 5, 1, 1, 1]
    low = Survey.of(surface_of(problem)).region.low[0]
    fall = np.ptp(log_likelihood(problem, np.array([[low], [-0.01]])))
    assert 1.9 < fall < 2.5
    assert default_scale(problem)[0] >= 4 * abs(low)


@pytest.mark.parametrize("count", [3, 30, 30_000])
def test_a_plateau_widens_the_prior_only_for_its_start(count):
    problem = with_features(world(np.random.default_rng(0), 0, 0), np.eye(12)[:, :1])
    problem.counts[0] = count
    start = np.log(2 / np.expm1(2 / count))  # where the log-likelihood is -2
    assert 1 <= default_scale(problem)[0] / max(5, 4 * start) < 1.35


@pytest.mark.parametrize("agent", [Softmax(), SoftBellman()], ids=["softmax", "soft_bellman"])
@pytest.mark.parametrize("bias", [1.0, 0.6])
@pytest.mark.parametrize("ends", [0, 1])
@pytest.mark.parametrize("gamma", [0, 0.9])
def test_taking_out_offsets_changes_no_likelihood(gamma, ends, bias, agent):
    rng = np.random.default_rng(0)
    problem = world(rng, gamma, ends, agent)
    problem.counts[: 3 * STATES] = rng.integers(5, size=3 * STATES)
    features = rng.normal(size=(problem.dynamics.n_pairs, 3))
    features[:, 0] += 1e4
    features[:, 1:2] += shaping(problem, 1e4 * rng.random((STATES, 1)))
    features[1:, 2] = 0
    problem = with_features(problem, features)
    lean = replace(problem, basis=without_offsets(problem.planner, problem.basis, bias != 1))
    weights = 0.01 * rng.normal(size=(5, 3))
    assert log_likelihood(lean, weights, bias) == pytest.approx(
        log_likelihood(problem, weights, bias), rel=1e-4
    )
    small = np.abs(lean.basis.matrix.toarray()).max(axis=0) < 100
    assert list(small) == [gamma == 0 or not ends, gamma == 0 or bias == 1, True]
    assert lean.basis.matrix[:, [2]].nnz == 1


@pytest.mark.parametrize("gamma", [0, 0.95, 0.9999])
def test_the_scale_follows_a_columns_units(gamma):
    rng, units = np.random.default_rng(0), np.array([1e-7, 3.3, 1e9])
    problem, features = world(rng, gamma, 1), rng.normal(size=(13, 3))
    problem.counts[:12] = rng.integers(9, size=12)
    plain, scaled = (default_scale(with_features(problem, features * c)) for c in (1, units))
    assert scaled * units == pytest.approx(plain, rel=1e-8)


def test_a_ridge_that_bends_where_the_plan_changes_is_followed(monkeypatch):
    rng, p = np.random.default_rng(307), np.zeros((6, 2, 6))
    for row in p.reshape(12, 6):
        row[rng.choice(6, 2, replace=False)] = [0.8, 0.2]
    rng.choice(4)
    problem = make_problem(
        p, 0.95, [100, 0, 75, 25, 0, 0, 0, 0, 0, 100, 0, 0], "state_action", Model(Normal(), Fixed())
    )
    problem = with_features(problem, rng.normal(size=(12, 2)))
    survey, far_out = Survey.of(surface_of(problem)), np.array([[-238.1, -121.3]])
    assert log_likelihood(problem, far_out)[0] > survey.top.log_density - 2
    assert survey.unbounded[:, 0].all()
    monkeypatch.setattr("irlx.model.geometry.separation.PLANS", 0)
    assert not Survey.of(surface_of(problem)).unbounded.any()
