"""Populations that are truncated or lie inside types, against importance sampling from a prior written out here."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import log_expit, logsumexp, softmax

from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, Context, run_method
from irlx.methods.hierarchy import truncation
from irlx.methods.hierarchy.marginal import marginal
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.population import Population
from irlx.model.priors import Fixed, Gamma, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features

# In each of states 0 and 1 one may stay or end. Neither leads to the other, and the last three subjects see only 0.
P = np.zeros((3, 2, 3))
P[0, 0, 0] = P[1, 0, 1] = P[:2, 1, 2] = 1
DYNAMICS, STAYING = Dynamics.from_dense(P), np.array([[1, 0.3], [0, 1]])
BASIS = pair_features(DYNAMICS, [STAYING[0], [0, 0], STAYING[1], [0, 0], [0, 0]])
COUNTS = np.array([[3, 1, 1, 2], [0, 2, 0, 1], [2, 2, 0, 0], [0, 3, 0, 0], [1, 1, 0, 0]])


class Case(NamedTuple):
    kind: str = "normal"
    soft: bool = False
    eta: bool = False  # whether it is inferred


CASES = {"hard": Case(), "soft and correlated": Case("correlated", True, True)}


def tiny(case):
    subject, pair = np.nonzero(COUNTS)
    decisions = Decisions.tallied(5, pair, COUNTS[subject, pair] * 1.0, subject, tuple("abcde"))
    model = Model(
        Normal(),
        Gamma(shape=4, scale=0.25) if case.eta else Fixed(),
        SoftBellman() if case.soft else Softmax(),
    )
    return Problem(
        Planner(DYNAMICS, 1), BASIS, decisions.counts(), model, (), decisions, Population.of(case.kind, 5)
    )


def is_finite(weights):
    return np.all(weights @ STAYING.T < 0, axis=-1)


def log_likelihoods(case, theta):
    """(..., subjects) of `theta` (..., subjects, 2) with finite values."""
    r = theta @ STAYING.T
    stay, end = (r, np.log(-np.expm1(r))) if case.soft else (log_expit(r), log_expit(-r))
    return np.sum(stay * COUNTS[:, ::2] + end * COUNTS[:, 1::2], axis=-1)


def new_subjects(draws, rng):
    """(draw, subjects, 2) by rejection."""
    own = np.empty((len(draws["spread"]), 5, 2))
    left = np.ones(own.shape[:2], bool)
    while len(draw := np.nonzero(left)[0]):
        z = rng.normal(size=(len(draw), 2))
        rho = draws["correlation"][draw, 0] if "correlation" in draws else 0
        z[:, 1] = rho * z[:, 0] + np.sqrt(1 - rho**2) * z[:, 1]
        own[left] = drawn = draws["weights"][draw] + draws["spread"][draw] * z
        left[left] = ~is_finite(drawn)
    return own


@cache
def importance_sample(case, size=200_000):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(5 * size, 2))
    draws = {"weights": weights[is_finite(weights)][:size], "spread": np.abs(rng.standard_t(4, (size, 2)))}
    if case.kind == "correlated":
        draws["correlation"] = 2 * rng.beta(2, 2, (size, 1)) - 1
    if case.eta:
        draws["eta"] = rng.gamma(4, 0.25, size)
    draws["subject_weights"] = own = new_subjects(draws, rng)
    theta = own * draws["eta"][:, None, None] if case.eta else own
    return draws, softmax(log_likelihoods(case, theta).sum(axis=1))


def fit(case, samples):
    method = METHODS.build("hmc", {"samples": samples, "chains": 2, "max_samples": 0})
    return run_method(method, tiny(case), np.random.default_rng(0), Context(kept_draws=4000))


def worst_gap(case, estimate):
    """Of the draws' quartiles from the exact ones, in probability."""
    (exact, weight), draws, gaps = importance_sample(case), estimate.posterior.pooled, []
    for name, x in exact.items():
        for level in (0.25, 0.5, 0.75):
            below = x.reshape(len(x), -1) < np.quantile(draws[name], level, axis=0).ravel()
            gaps.append(np.abs(weight @ below - level).max())
    return max(gaps)


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_matches_importance_sampling(name):
    estimate = fit(CASES[name], 1150)
    draws = estimate.posterior.pooled
    assert is_finite(draws["weights"]).all() and is_finite(draws["subject_weights"]).all()
    assert worst_gap(CASES[name], estimate) < 0.09 and "is cut off" in estimate.notes[0]


def test_a_sampler_that_ignores_the_mass_outside_fails(monkeypatch):
    none = truncation.Drawn(np.empty((0, 2)), np.empty(0, int))
    monkeypatch.setattr(truncation.Truncation, "rejected", lambda *_: (none, True))
    assert worst_gap(CASES["hard"], fit(CASES["hard"], 500)) > 0.14


def test_too_much_mass_outside_is_no_convergence(monkeypatch):
    monkeypatch.setattr(truncation, "MOST_EACH", 0)
    monkeypatch.setattr(truncation, "MOST_MORE", 2)
    assert "had infinite values" in fit(CASES["hard"], 200).posterior.diagnostics.objections[-1]


@pytest.mark.parametrize("name", CASES)
def test_a_new_subjects_likelihood_matches_simulation(name):
    case, rng = CASES[name], np.random.default_rng(0)
    values = {"weights": [-0.5, -0.3], "spread": [1.0, 0.6], "correlation": [0.5]}
    many, few = ({name: np.repeat([x], size, axis=0) for name, x in values.items()} for size in (20_000, 150))
    exact = logsumexp(log_likelihoods(case, new_subjects(many, rng)), axis=0) - np.log(20_000)
    found = marginal(tiny(case), np.empty((5, 0)), few, rng, lambda *_: None)
    assert found.averaged == pytest.approx(exact, abs=0.1) and not found.rough
