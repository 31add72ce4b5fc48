"""The quick way to a density that is nearly normal, and the cases that it must leave to the full search."""

import numpy as np
import pytest
from scipy import stats

from irlx.mcmc.context import Context
from irlx.mcmc.driver import Driver
from irlx.mcmc.hamiltonian import laplace, tuning
from tests.mcmc.test_densities import Plain, sample, two_modes

SHAPE, UNIT = 4.0, 0.05


def skewed(x):
    """Each coordinate is UNIT times the logarithm of a Gamma(SHAPE) draw."""
    size = np.exp(np.minimum(x / UNIT, 50))
    return np.sum(SHAPE * x / UNIT - size), (SHAPE - size) / UNIT


def shelf(x):
    """A narrow peak with a tenth of the mass, on a standard normal that slopes towards it everywhere."""
    sds = np.array([0.003, 1.0])
    each = np.log([0.1, 0.9]) - x @ x / sds**2 / 2 - len(x) * np.log(sds)
    total = np.logaddexp(*each)
    return total, -x * (np.exp(each - total) @ sds**-2)


def is_quick(function, dimension, seed):
    tuner = tuning.Tuner(Plain(function, dimension), 4, True, np.random.default_rng(seed))
    return tuner._from_peak(Driver(tuner.chains, Context()), 150)


def worst_gap(monkeypatch):
    monkeypatch.setattr(tuning, "temper", lambda *_: pytest.fail("It searched."))
    monkeypatch.setattr("tests.mcmc.test_densities.THOROUGH", {"wanted_ess": 4000, "kept_draws": 20_000})
    x, found = sample(skewed, 3)
    assert found.converged
    levels = np.array([0.01, 0.05, 0.5, 0.95])
    return np.abs(stats.gamma.cdf(np.exp(np.quantile(x, levels, axis=0).T / UNIT), SHAPE) - levels).max()


def test_a_skewed_density_gets_its_exact_quantiles_with_no_search(monkeypatch):
    assert worst_gap(monkeypatch) < 0.025


def test_a_chain_that_takes_every_proposal_fails(monkeypatch):
    advance = laplace.LaplaceChain.advance

    def wrong(chain, steps):
        with monkeypatch.context() as patch:
            patch.setattr(chain.laplace, "log_density", lambda x: np.array([skewed(one)[0] for one in x]))
            return advance(chain, steps)

    monkeypatch.setattr(laplace.LaplaceChain, "advance", wrong)
    assert worst_gap(monkeypatch) > 0.025


def test_the_proposal_draws_from_its_own_density():
    proposal, rng = laplace.Laplace(np.array([1.0]), np.array([[4.0]])), np.random.default_rng(0)
    proposal.reach(np.array([12.0]))
    grid = np.linspace(-300, 300, 60_001)
    mass = np.cumsum(np.exp(proposal.log_density(grid[:, None])))
    found = stats.kstest(proposal.draw(50_000, rng)[:, 0], lambda x: np.interp(x, grid, mass / mass[-1]))
    assert found.pvalue > 0.01


@pytest.mark.parametrize("function", [two_modes, shelf])
def test_mass_away_from_the_peak_is_left_to_the_search(function):
    assert not any(is_quick(function, 2, seed) for seed in range(10))
