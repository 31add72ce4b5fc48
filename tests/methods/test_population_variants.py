"""Populations that are truncated or lie inside types, against importance sampling from a prior written out here."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, Context, run_method
from irlx.methods.hierarchy import chain, truncation
from irlx.methods.hierarchy.marginal import marginal
from irlx.model.agents import SoftBellman, Softmax
from irlx.model.assumptions import Model
from irlx.model.each_subject import Subjects
from irlx.model.population import Population
from irlx.model.priors import Fixed, Gamma, Normal
from irlx.model.problem import Problem
from irlx.model.rewards import pair_features
from irlx.model.types import Types
from scripts.panels import menu_panel

# In each of states 0 and 1 one may stay (pairs 0 and 2) or end. Neither leads to the other, and some see only state 0.
P = np.zeros((3, 2, 3))
P[0, 0, 0] = P[1, 0, 1] = P[:2, 1, 2] = 1
DYNAMICS, STAYING = Dynamics.from_dense(P), np.array([[1, 0.3], [0, 1]])
BASIS = pair_features(DYNAMICS, [STAYING[0], [0, 0], STAYING[1], [0, 0], [0, 0]])
EPISODES = ["0001 23 3", "1 1 3", "001 1", "1 1 1", "01"]  # of each subject
GROUP = np.array([[0.6], [-0.4], [0.6], [-0.4], [-0.4]])


class Case(NamedTuple):
    gamma: int
    per: str | None = None
    kind: str = "normal"
    soft: bool = False  # then eta and the present bias are inferred too
    covariates: bool = False


CASES = {
    "loops": Case(1),
    "types": Case(0, "subject", covariates=True),
    "episodes": Case(0, "episode", "correlated"),
    "steps": Case(0, "step", soft=True, covariates=True),
    "soft loops": Case(1, None, "correlated", soft=True),
    "types in loops": Case(1, "subject", soft=True),
    "episodes in loops": Case(1, "episode"),
}
QUICK = ("loops", "types")


def tiny(case):
    episodes = [(i, one) for i, own in enumerate(EPISODES) for one in own.split()]
    rows = [(int(pair), e, t, i) for e, (i, one) in enumerate(episodes) for t, pair in enumerate(one)]
    decisions = Decisions(5, *np.array(rows).T.copy(), np.ones(len(rows)), tuple("abcde"))
    free = Gamma(shape=4, scale=0.25), SoftBellman(), "infer" if case.gamma else 1.0
    model = Model(Normal(), *(free if case.soft else (Fixed(), Softmax())))
    covariates = (GROUP, np.array([2.0])) if case.covariates else ()
    population = Population(case.kind, *covariates) if covariates else Population.of(case.kind, 5)
    types = Types(2, case.per, *covariates) if case.per else None
    return Problem(
        Planner(DYNAMICS, case.gamma), BASIS, decisions.counts(), model, (), decisions, population, types
    )


def is_finite(case, weights):
    return np.all(weights @ STAYING.T < 0, axis=-1) | (case.gamma == 0)


def from_prior(case, size, rng):
    """With an axis for the types, even if there is one."""
    count = 2 if case.per else 1
    weights = rng.normal(size=(6 * size * count, 2))
    weights = weights[is_finite(case, weights)][: size * count].reshape(size, count, 2)
    draws = {"weights": weights, "spread": np.abs(rng.standard_t(4, (size, 2)))}
    if case.kind == "correlated":
        draws["correlation"] = 2 * rng.beta(2, 2, (size, 1)) - 1
    if case.soft:
        draws |= {"eta": rng.gamma(4, 0.25, size)} | (
            {"present_bias": rng.random(size)} if case.gamma else {}
        )
    if case.per:
        draws["shares"] = rng.dirichlet([1, 1], size)
    if case.per == "step":
        draws["switching"] = np.stack([rng.dirichlet(row, size) for row in ([4, 2], [2, 4])], axis=1)
    if case.covariates:
        draws["effects"] = rng.standard_t(4, (size, 1, 2)) / 2
        draws["share_effects"] = rng.normal(0, 1.5 / 2, (size, 1, 2))
    return draws


def with_subjects(case, draws, rng):
    """Subjects for each draw, by rejection, and their log-likelihoods (draw, subjects)."""
    means, size = draws["weights"], len(draws["weights"])
    tilts = np.exp(GROUP @ draws.get("share_effects", np.zeros((size, 1, 1))))
    first = draws.get("shares", np.ones((size, 1)))[:, None] * tilts
    first /= first.sum(axis=2, keepdims=True)
    then = draws.get("switching", np.eye(first.shape[2])[None])[:, None] * tilts[:, :, None]
    then /= then.sum(axis=3, keepdims=True)
    centres, offsets = (
        means.mean(axis=1, keepdims=True).repeat(5, axis=1),
        means - means.mean(axis=1, keepdims=True),
    )
    if case.per == "subject":
        label = (rng.random((size, 5)) < first[..., 1]) * 1
        centres, offsets, first = (
            np.take_along_axis(means, label[..., None], 1),
            0 * offsets,
            np.eye(2)[label],
        )
        draws = draws | {"subject_type": label}
    centres = centres + GROUP @ draws.get("effects", np.zeros((1, 2)))
    own, left = np.empty((size, 5, 2)), np.ones((size, 5), bool)
    for _ in range(1000):
        z = rng.normal(size=(len(draw := np.nonzero(left)[0]), 2))
        rho = draws["correlation"][draw, 0] if "correlation" in draws else 0
        z[:, 1] = rho * z[:, 0] + np.sqrt(1 - rho**2) * z[:, 1]
        own[left] = drawn = centres[left] + draws["spread"][draw] * z
        left[left] = ~is_finite(case, drawn[:, None] + offsets[draw]).all(axis=1)
        if not left.any():
            break
    own[left] = centres[left]  # a few, in the corners of the prior
    odds = (own[:, :, None] + offsets[:, None]) @ STAYING.T * np.reshape(draws.get("eta", 1), (-1, 1, 1, 1))
    if case.soft and case.gamma:
        odds -= draws["present_bias"][:, None, None, None] * np.log(-np.expm1(odds))
    chances, total = (
        np.stack([expit(odds), expit(-odds)], axis=-1).reshape(size, 5, -1, 4),
        np.zeros((size, 5)),
    )
    for i, episodes in enumerate(EPISODES):
        for episode in episodes.split():
            forward = first[:, i]
            for pair in episode:
                forward = np.einsum("da,dab->db", forward * chances[:, i, :, int(pair)], then[:, i])
            total[:, i] += np.log(forward.sum(axis=1) + 1e-300)
    return draws | {"subject_weights": own}, total


def unlabelled(draws):
    """With the type of the lower first weight first."""
    draws = draws | {"weights": draws["weights"].reshape(len(draws["weights"]), -1, 2)}
    swap = draws["weights"][:, 0, 0] > draws["weights"][:, -1, 0]
    for name, axes in {
        "weights": 1,
        "shares": 1,
        "switching": (1, 2),
        "share_effects": 2,
        "subject_type": 0,
    }.items():
        if (x := draws.get(name)) is not None:
            draws[name] = np.where(swap, (np.flip(x, axes) if axes else 1 - x).T, x.T).T
    return draws


@cache
def importance_sample(case):
    rng = np.random.default_rng(0)
    draws, total = with_subjects(case, from_prior(case, 100_000, rng), rng)
    return unlabelled(draws), softmax(total.sum(axis=1))


def fit(case, samples):
    method = METHODS.build("hmc", {"samples": samples, "chains": 2, "max_samples": 0})
    return run_method(method, tiny(case), np.random.default_rng(0), Context(kept_draws=2 * samples))


def worst_gap(case, estimate):
    """Of the draws' quartiles from the exact ones, and of the subjects' types, in probability."""
    (exact, weight), draws, gaps = importance_sample(case), unlabelled(estimate.posterior.pooled), []
    for name, x in exact.items():
        for level in (0.25, 0.5, 0.75):
            edge = 0.5 if name == "subject_type" else np.quantile(draws[name], level, axis=0)
            gaps.append(
                np.abs(
                    weight @ (x < edge).reshape(len(x), -1) - np.mean(draws[name] < edge, axis=0).ravel()
                ).max()
            )
    return max(gaps)


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_matches_differences(name):
    case = CASES[name]
    start = {"weights": -np.array([[2.0, 1], [1, 2]])[: 1 + bool(case.per)]}
    walker = chain.PopulationChain(Subjects(tiny(case)), np.random.default_rng(0), None, start)
    for _ in range(200):
        walker.advance(3)
        if walker.sliding or not case.gamma:
            break
    x, steps = walker.x, 1e-6 * np.eye(len(walker.x))
    up, down = (np.array([walker._trial(x + way * step).log_density for step in steps]) for way in (1, -1))
    assert bool(walker.sliding) == bool(case.gamma)
    assert walker._trial(x).gradient == pytest.approx((up - down) / 2e-6, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", QUICK)
def test_the_posterior_matches_importance_sampling(name):
    case, estimate = CASES[name], fit(CASES[name], 1150 if CASES[name].gamma else 650)
    draws = estimate.posterior.pooled
    assert is_finite(case, draws["weights"]).all() and is_finite(case, draws["subject_weights"]).all()
    assert worst_gap(case, estimate) < (0.1 if case.gamma else 0.06)
    assert ("is cut off" in "".join(estimate.notes)) == bool(case.gamma)
    assert estimate.policy.shape == ((2, 5) if case.per else (5,)) and bool(estimate.optima) == bool(case.per)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.full
def test_long_chains_match_importance_sampling(name):
    case = CASES[name]
    samples = 12_600 if case.gamma and case.per else 3150  # those have an ESS of 30 in 1,000 draws
    assert worst_gap(case, fit(case, samples)) < (0.08 if case.gamma else 0.04)


def test_a_sampler_that_ignores_the_mass_outside_fails(monkeypatch):
    none = truncation.Drawn(np.empty((0, 2)), np.empty(0, int))
    monkeypatch.setattr(truncation.Truncation, "rejected", lambda *_: (none, True))
    assert worst_gap(CASES["loops"], fit(CASES["loops"], 400)) > 0.14


def test_a_sampler_that_draws_labels_by_the_shares_alone_fails(monkeypatch):
    pick = chain.PopulationChain._pick
    monkeypatch.setattr(
        chain.PopulationChain, "_pick", lambda self, chances: pick(self, 0 * chances + chances.mean(axis=0))
    )
    assert worst_gap(CASES["types"], fit(CASES["types"], 400)) > 0.09


def test_too_much_mass_outside_is_no_convergence(monkeypatch):
    monkeypatch.setattr(truncation, "MOST_EACH", 0)
    monkeypatch.setattr(truncation, "MOST_MORE", 2)
    assert "had infinite values" in fit(CASES["loops"], 200).posterior.diagnostics.objections[-1]


@pytest.mark.parametrize("name", CASES)
def test_a_new_subjects_likelihood_matches_simulation(name):
    case, rng = CASES[name], np.random.default_rng(0)
    values = from_prior(case, 1, rng) | {"spread": np.array([[1.0, 0.6]])}
    many, few = ({name: x.repeat(size, axis=0) for name, x in values.items()} for size in (20_000, 100))
    exact = logsumexp(with_subjects(case, many, rng)[1], axis=0) - np.log(20_000)
    few["weights"] = few["weights"] if case.per else few["weights"][:, 0]
    found = marginal(tiny(case), few, rng, lambda *_: None)
    assert found.averaged == pytest.approx(exact, abs=0.12) and not found.rough


def test_types_are_told_apart_though_they_would_split_another_way_with_no_population():
    """The types differ in the first weight, and the subjects differ far more in the second."""
    problem, rng = menu_panel(0, 60, 30, features=2), np.random.default_rng(0)
    label, seen = np.arange(60) < 20, problem.decisions
    own = np.c_[np.where(label, -0.8, 0.8), rng.normal(0, 2, 60)][seen.subject]
    menus = problem.dynamics.first_pair[problem.dynamics.state[seen.pair], None] + np.arange(3)
    utility = np.einsum("mak,mk->ma", problem.basis.matrix.toarray()[menus], own) + rng.gumbel(
        size=menus.shape
    )
    seen = replace(seen, pair=menus[:, 0] + utility.argmax(axis=1))
    problem = replace(problem, counts=seen.counts(), decisions=seen, types=Types(2, "subject"))
    method = METHODS.build("hmc", {"samples": 300, "chains": 2, "max_samples": 0})
    draws = run_method(method, problem, rng, Context()).posterior.pooled
    assert np.mean(draws["subject_type"] == label) > 0.95
    assert np.all(draws["weights"][:, 0, 0] > draws["weights"][:, 1, 0])
