"""The priors, and our own exp and log, against SciPy and NumPy."""

import numba
import numpy as np
import pytest
from scipy import stats

from irlx.compiled import vector
from irlx.model.priors import REWARD_PRIORS, Beta, Gamma, Normal, StudentT

CONTINUOUS = [
    (Beta(), stats.beta(1, 1)),
    (Beta(a=2.5, b=0.6), stats.beta(2.5, 0.6)),
    (Normal(loc=1, scale=2), stats.norm(1, 2)),
    (StudentT(df=6, loc=-1, scale=0.5), stats.t(6, -1, 0.5)),
    (Gamma(shape=0.4, scale=3), stats.gamma(0.4, scale=3)),
]
every_prior = pytest.mark.parametrize(("ours", "theirs"), CONTINUOUS, ids=lambda x: getattr(x, "name", ""))


@every_prior
def test_density_moments_and_support(ours, theirs):
    x = theirs.ppf([1e-6, 0.1, 0.5, 0.9, 1 - 1e-4])
    assert ours.log_density(x) == pytest.approx(theirs.logpdf(x))
    assert ours.moments() == pytest.approx((theirs.mean(), theirs.std()))
    assert ours.support == theirs.support()


@every_prior
def test_draws_follow_the_distribution_and_stretched_ones_do_not(ours, theirs):
    draws = ours.sample(np.random.default_rng(0), (200, 200)).ravel()
    assert stats.kstest(draws, theirs.cdf).pvalue > 1e-3 > stats.kstest(1.1 * draws, theirs.cdf).pvalue


@every_prior
def test_coordinates_carry_the_density_with_its_jacobian(ours, theirs):
    def at(x):
        out = np.empty(3)
        return ours.coordinates()(np.array([x]), out), *out

    x = np.linspace(-3, 3, 7)
    (log_density, value, gradient, force), up, down = (
        np.array([at(v + h) for v in x]).T for h in (0, 1e-6, -1e-6)
    )
    assert np.ptp(log_density - theirs.logpdf(value) - np.log(gradient)) < 1e-9
    assert np.array([force, gradient]) == pytest.approx((up - down)[:2] / 2e-6, rel=1e-5, abs=1e-7)


def test_the_sparse_prior_is_bernoulli():
    ours, theirs = REWARD_PRIORS.build("sparse", {"density": 0.3}), stats.bernoulli(0.3)
    assert ours.log_density(np.array([0.0, 1.0])) == pytest.approx(theirs.logpmf([0, 1]))
    assert ours.moments() == pytest.approx((theirs.mean(), theirs.std()))
    assert ours.sample(np.random.default_rng(0), (10_000,)).mean() == pytest.approx(0.3, abs=0.015)


def test_our_exp_and_log_match_numpys():
    exp, log = vector.exp, vector.log
    both = numba.njit(lambda x, y: (exp(x), log(y)))
    x = np.r_[
        np.linspace(-700, 700, 2001), np.random.default_rng(0).normal(0, [[1e-8], [1]], (2, 500)).ravel()
    ]
    powers, logarithms = np.array([both(*pair) for pair in zip(x, np.exp(x), strict=True)]).T
    np.testing.assert_allclose(powers, np.exp(x), rtol=2e-13)
    np.testing.assert_allclose(logarithms, np.log(np.exp(x)), rtol=1e-14)
