"""Hidden types, against enumeration and importance sampling."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from irlx.methods.mixture.chain import MixtureChain
from irlx.model.decisions import Decisions
from irlx.model.types import SHARES, SWITCHING, Types
from irlx.model.types.hidden import hidden_of
from scripts.tasks import quiet_fit
from scripts.worlds import World, optimal_q, random_moves

PAIRS = 4


def tiny(seed, k):
    """Interleaved episodes of two subjects, with some decisions missed."""
    rng = np.random.default_rng(seed)
    step, episode = np.nonzero((rng.random((4, 3)) < 0.7) | np.eye(4, 3, dtype=bool))
    pair, ones = rng.integers(PAIRS, size=len(step)), np.ones(len(step))
    seen = Decisions(PAIRS, pair, episode, step, episode // 2, ones, ("a", "b"))
    values = {SHARES: rng.dirichlet(np.ones(k)), SWITCHING: rng.dirichlet(np.ones(k), k)}
    return seen, rng.uniform(0.01, 1, (k, PAIRS)), values


def enumerated(seen, policies, values, per):
    """The log-likelihood of each group, and the chances (rows, K) of each decision's type."""
    k, group = len(policies), seen.subject if per == "subject" else seen.episode
    switching = values[SWITCHING] if per == "step" else np.eye(k)
    paths = np.array(list(product(range(k), repeat=4)))
    prior = values[SHARES][paths[:, 0]] * switching[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    heights, chances = [], np.empty((len(group), k))
    for rows in (group == g for g in np.unique(group)):
        mass = prior * policies[paths[:, seen.step[rows]], seen.pair[rows]].prod(axis=1)
        heights.append(np.log(mass.sum()))
        chances[rows] = np.tensordot(mass / mass.sum(), np.eye(k)[paths[:, seen.step[rows]]], 1)
    return np.array(heights), chances


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([2, 3, 8]), st.sampled_from(["subject", "episode", "step"]))
def test_the_likelihood_is_a_sum_over_the_hidden_sequences(seed, k, per):
    seen, policies, values = tiny(seed, k)
    hidden, (heights, chances) = hidden_of(Types(k, per), seen), enumerated(seen, policies, values, per)
    found = hidden.expect(policies, values, chances=True)
    assert hidden.heights(policies, values) == pytest.approx(heights)
    assert found.log_likelihood == pytest.approx(heights.sum())
    assert found.counts == pytest.approx(chances.T @ np.eye(PAIRS)[seen.pair])
    rows = {"subject": seen.subject, "episode": seen.episode, "step": slice(None)}[per]
    assert found.chances[rows] == pytest.approx(chances)


@pytest.mark.parametrize("per", ["episode", "step"])
def test_draws_of_the_types_average_to_what_is_expected(per):
    (seen, policies, values), rng = tiny(1, 3), np.random.default_rng(0)
    hidden = hidden_of(Types(3, per), seen)
    exact, draws = hidden.expect(policies, values), [hidden.draw(policies, values, rng) for _ in range(4000)]
    for name in ("counts", "firsts", "switches"):
        assert np.mean([getattr(one, name) for one in draws], axis=0) == pytest.approx(
            getattr(exact, name), abs=0.06
        )


def test_a_prediction_does_not_see_its_own_step():
    seen, policies, values = tiny(2, 2)
    scores = np.log(hidden_of(Types(2, "step"), seen).predictions(policies, values))
    early = seen.step <= 2
    sofar = enumerated(seen.take(np.flatnonzero(early)), policies, values, "step")[0]
    assert np.bincount(seen.episode[early], scores[early]) == pytest.approx(sofar)


def unlabelled(weights, eta, shares, switching):
    """(draw, m) figures that a swap of the labels leaves alone."""
    size = np.arctan(eta * weights[..., 0])  # whose tails are light
    return np.c_[
        np.sort(size), np.sum(shares * size, axis=1), shares.max(axis=1), np.trace(switching, 0, 1, 2)
    ]


def errors(method, per, tabular):
    """Of the posterior's means and sds against importance sampling from the prior, in posterior sds."""
    rng, draws = np.random.default_rng(3), 60_000
    p = random_moves(2, 2, 2, rng)
    x = np.eye(4).reshape(2, 2, 4) if tabular else rng.normal(size=(2, 2, 1))
    world, halves = (
        World(p, x, np.zeros(x.shape[2])),
        np.repeat([[[0.9, 0.1]] * 2, [[0.2, 0.8]] * 2], 4, axis=0),
    )
    parts = [world.walk(halves if per == "step" else halves[4 * (i % 2)], [0], 8, rng) for i in range(4)]
    demos = pd.concat([part.assign(episode=i) for i, part in enumerate(parts)], ignore_index=True)
    weights, shares = rng.normal(0, 1.5, (draws, 2, x.shape[2])), rng.dirichlet([1, 1], draws)
    stay = rng.beta(4, 2, (draws, 2, 1)) if per == "step" else np.ones((draws, 2, 1))
    switching = np.where(np.eye(2), stay, 1 - stay)
    eta = rng.exponential(size=(draws, 2)) if tabular else np.ones((draws, 2))
    policy = softmax(optimal_q(p, np.einsum("sak,djk,dj->djsa", x, weights, eta), 0.5, False, 20), axis=-1)
    mass = np.ones(draws)
    for part in parts:
        ahead = shares
        for state, action in part[["state", "action"]].astype(int).to_numpy():
            ahead = np.einsum("di,dij->dj", ahead * policy[:, :, state, action], switching)
        mass *= ahead.sum(axis=1)
    exact = unlabelled(weights, eta, shares, switching)
    mean = np.average(exact, 0, mass)
    sd = np.sqrt(np.average((exact - mean) ** 2, 0, mass))
    keys = {"prior": {"name": "normal", "scale": 1.5}, "gamma": 0.5}
    keys |= {} if tabular else {"features": world.features()}
    fit = quiet_fit(world.transitions(), demos, types=2, types_per=per, method=method, **keys)
    ours = {name: np.concatenate(x) for name, x in fit.draws.items()}
    ones = np.ones(ours["shares"].shape)
    switching = ours.get("switching", ones[..., None] * np.eye(2))
    found = unlabelled(
        ours["rewards" if tabular else "weights"], ours.get("eta", ones), ours["shares"], switching
    )
    varies = sd > 1e-9
    return np.abs(np.r_[found.mean(axis=0) - mean, found.std(axis=0) - sd])[np.r_[varies, varies]] / np.tile(
        sd[varies], 2
    )


@pytest.mark.parametrize(
    ("method", "per", "tabular"),
    [("hmc", "step", False), ("hmc", "episode", False), ("hmc", "step", True), ("forest", "step", True)],
)
def test_the_posterior_matches_importance_sampling(method, per, tabular):
    assert errors(method, per, tabular).max() < 0.15


def test_and_a_sampler_that_counts_switches_twice_does_not(monkeypatch):
    right = MixtureChain._dirichlet
    monkeypatch.setattr(MixtureChain, "_dirichlet", lambda self, counts: right(self, 2 * counts))
    assert errors("hmc", "step", False).max() > 0.15
