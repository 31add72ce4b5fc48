"""The general sampler on densities that have nothing to do with MDPs, written in plain NumPy."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from irlx.compiled.closure import PythonClosure
from irlx.mcmc.context import THOROUGH, Context
from irlx.mcmc.density import Density
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian import tuning
from irlx.mcmc.posterior import Layout
from irlx.mcmc.recorder import Recorder


class Plain(Density):
    cost = 10_000

    def __init__(self, function, dimension):
        self.function, self.dimension, self.layout = function, dimension, Layout({"x": (dimension,)})

    def evaluator(self):
        def evaluate(x):
            with np.errstate(all="ignore"):
                value, gradient = self.function(x)
            return value, np.concatenate([gradient, x, [value]])

        return PythonClosure(evaluate, self.dimension, 2 * self.dimension + 1)


def sample(function, dimension, seed=0, explore=True, budget=6000):
    density, rng, context = Plain(function, dimension), np.random.default_rng(seed), Context(**THOROUGH)
    tuner, recorder = (
        tuning.Tuner(density, 4, explore, rng),
        partial(Recorder, density.layout, 4, rng, context),
    )
    posterior = Driver(tuner.chains, context).converge(tuner.warm_up, recorder, 150, 400, budget)
    return posterior.pooled["x"], posterior.diagnostics


SD = np.array([0.01, 0.1, 1, 3, 10])
COVARIANCE = np.outer(SD, SD) * 0.98 ** np.abs(np.subtract.outer(range(5), range(5)))
PRECISION = np.linalg.inv(COVARIANCE)


def correlated(x):
    pull = PRECISION @ (1 - x)
    return pull @ (x - 1) / 2, pull


def funnel(x, steepness=3):
    """x[0] is standard normal, and the others have the variance exp(steepness * x[0])."""
    precision, squares, m = np.exp(-steepness * x[0]), x[1:] @ x[1:], len(x) - 1
    gradient = -precision * x
    gradient[0] = steepness * (precision * squares - m) / 2 - x[0]
    return -(x[0] ** 2 + precision * squares + m * steepness * x[0]) / 2, gradient


def two_modes(x):
    """A fifth of the mass is in a narrow mode at 1.5, and the rest in a wide one at -1.5."""
    centres, sds = np.array([[1.5], [-1.5]]), np.array([[0.05], [0.2]])
    log_densities = np.log([0.2, 0.8]) - np.sum((x - centres) ** 2 / sds**2 / 2 + np.log(sds), axis=1)
    total = np.logaddexp(*log_densities)
    return total, np.exp(log_densities - total) @ ((centres - x) / sds**2)


@pytest.mark.parametrize("explore", [False, True])
def test_a_correlated_normal(explore):
    x, found = sample(correlated, 5, explore=explore)
    white = (x - 1) @ np.linalg.cholesky(PRECISION)
    assert found.converged and not found.divergences
    assert np.abs(white.mean(axis=0)).max() < 0.2 and np.abs(np.cov(white.T) - np.eye(5)).max() < 0.25


def test_a_wrong_gradient_costs_only_speed_but_a_wrong_value_is_caught():
    x, _ = sample(lambda x: (2 * correlated(x)[0], correlated(x)[1]), 5)
    assert np.abs(np.cov(((x - 1) @ np.linalg.cholesky(PRECISION)).T) - np.eye(5)).max() > 0.25


def test_a_funnel_down_to_its_neck():
    x, found = sample(funnel, 5)
    assert found.converged
    assert np.quantile(x[:, 0], [0.05, 0.5, 0.95]) == pytest.approx(
        stats.norm.ppf([0.05, 0.5, 0.95]), abs=0.35
    )


@pytest.mark.full
def test_a_funnel_too_steep_to_sample_is_not_converged():
    runs = [sample(partial(funnel, steepness=9), 10, seed, budget=3000) for seed in range(3)]
    assert all(x[:, 0].std() < 0.85 and not found.converged for x, found in runs)
    assert any("diverged" in objection for _, found in runs for objection in found.objections)


@pytest.mark.parametrize("seed", range(3))
def test_two_modes_get_their_weights(seed):
    x, found = sample(two_modes, 2, seed)
    assert found.converged and np.mean(x[:, 0] > 0) == pytest.approx(0.2, abs=0.05)


def test_two_modes_that_the_chains_cannot_cross_are_not_converged(monkeypatch):
    monkeypatch.setattr(tuning, "LANDS", 1)
    assert not sample(two_modes, 2, budget=1000)[1].converged


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_the_density_reaches_the_caller(error):
    calls = iter(range(100))

    def failing(x):
        if next(calls, None) is None:
            raise error
        return correlated(x)

    with pytest.raises(error):
        sample(failing, 5)
