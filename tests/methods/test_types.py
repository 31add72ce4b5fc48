"""Hidden types, against enumeration, importance sampling and grids."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import multivariate_t

from irlx.compiled.closure import VALUE
from irlx.data.decisions import Decisions
from irlx.mcmc.hamiltonian.fit_proposal import fit_proposal
from irlx.mcmc.hamiltonian.proposal import locate
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import mixture
from irlx.methods.mixture.modes import joined
from irlx.model.priors import Gamma, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features
from irlx.model.types import SHARES, SWITCHING, Types
from irlx.model.types.density import TypesDensity
from irlx.model.types.hidden import Switching, hidden_of
from scripts.tasks import quiet_fit
from scripts.types_modes import with_modes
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
    log_densities, chances = [], np.empty((len(group), k))
    for rows in (group == g for g in np.unique(group)):
        mass = prior * policies[paths[:, seen.step[rows]], seen.pair[rows]].prod(axis=1)
        log_densities.append(np.log(mass.sum()))
        chances[rows] = np.tensordot(mass / mass.sum(), np.eye(k)[paths[:, seen.step[rows]]], 1)
    return np.array(log_densities), chances


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([2, 3, 8]), st.sampled_from(["subject", "episode", "step"]))
def test_the_likelihood_is_a_sum_over_the_hidden_sequences(seed, k, per):
    seen, policies, values = tiny(seed, k)
    hidden, (log_densities, chances) = hidden_of(Types(k, per), seen), enumerated(seen, policies, values, per)
    found = hidden.expect(policies, values)
    assert hidden.log_densities(policies, values) == pytest.approx(log_densities)
    assert found.log_likelihood == pytest.approx(log_densities.sum())
    assert found.counts == pytest.approx(chances.T @ np.eye(PAIRS)[seen.pair])
    rows = {"subject": seen.subject, "episode": seen.episode, "step": slice(None)}[per]
    assert found.chances[rows] == pytest.approx(chances)


@pytest.mark.parametrize("per", ["episode", "step"])
def test_draws_of_the_types_average_to_what_is_expected(per):
    (seen, policies, values), rng = tiny(1, 3), np.random.default_rng(0)
    hidden = hidden_of(Types(3, per), seen)
    exact, draws = hidden.expect(policies, values), [hidden.draw(policies, values, rng) for _ in range(4000)]
    for name in ("counts", "seen"):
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
    ("method", "per", "tabular", "summed"),
    [
        ("hmc", "step", False, True),
        ("hmc", "episode", True, True),
        ("hmc", "step", True, False),
        ("forest", "step", True, False),
    ],
)
def test_the_posterior_matches_importance_sampling(method, per, tabular, summed, monkeypatch):
    if not summed:
        monkeypatch.setattr(mixture, "TABULAR_UP_TO", 0)
    assert errors(method, per, tabular).max() < 0.15


def test_and_a_sampler_that_counts_switches_twice_does_not(monkeypatch):
    right = Switching.draw
    monkeypatch.setattr(Switching, "draw", lambda *given: (t := right(*given))._replace(seen=2 * t.seen + 2))
    assert errors("forest", "step", True).max() > 0.15


@pytest.mark.parametrize("per", ["subject", "step"])
def test_the_density_is_that_sum_with_its_gradient_in_any_order(per):
    (seen, _, _), rng = tiny(3, 3), np.random.default_rng(0)
    dynamics = Dynamics.from_dense(random_moves(2, 2, 2, rng))
    basis, model = pair_features(dynamics, rng.normal(size=(PAIRS, 2))), Model(Normal(), Gamma())
    problem = Problem(Planner(dynamics, 0.9), basis, seen.counts(), model, (), seen, types=Types(3, per))
    density = TypesDensity(problem)
    evaluate, x = density.evaluator(), rng.normal(size=(d := density.dimension))
    log_density = evaluate(x, out := np.zeros(d + density.layout.size + 1))
    values, scratch = density.layout.named(out[d:]), out.copy()
    policies = np.exp(problem.log_policy(values["weights"], values["eta"]))
    assert values["log_likelihood"] == pytest.approx(enumerated(seen, policies, values, per)[0].sum())
    assert out[:d] == pytest.approx(approx_fprime(x, lambda x: evaluate(x, scratch, VALUE)), abs=1e-4)
    assert evaluate(x[density.places(np.array([1, 2, 0]))], scratch) == pytest.approx(log_density)


def test_joined_proposals_have_the_density_of_their_mixture():
    rng = np.random.default_rng(0)
    proposal = joined(
        [fit_proposal(x := rng.normal(1, sd, (30, 2)), -x / sd**2, rng) for sd in (0.5, 3)], [1, 3]
    )
    roots = proposal.directions * np.sqrt(proposal.stretch)[..., None] * proposal.scale[:, None]
    components = [
        multivariate_t(*own, proposal.degrees) for own in zip(proposal.centre, roots.mT @ roots, strict=True)
    ]
    points = rng.normal(0, 2, (5, 2))
    exact = np.log([0.25, 0.75] @ np.array([component.pdf(points) for component in components]))
    assert np.ptp([locate(proposal, x, np.empty(2), np.empty(4)) for x in points] - exact) < 1e-9


def doors(**keys):
    """Eager and mild subjects enter a room whose better action pays |heat|. Three choices favour heat above 0."""
    moves = [("door", "enter", "room", 0), ("door", "leave", "end", 0), ("room", "hot", "end", 1)]
    moves += [("room", "cold", "end", -1), ("tap", "warm", "end", 0.1), ("tap", "neutral", "end", 0)]
    table = pd.DataFrame(moves, columns=["state", "action", "next_state", "heat"])
    rows = [(i, "door", "enter", 54 if i < 12 else 36) for i in range(20)] + [(0, "tap", "warm", 3)]
    rows += [(i, "door", "leave", 6 if i < 12 else 24) for i in range(20)]
    demos = pd.DataFrame(rows, columns=["subject", "state", "action", "count"])
    keys |= {"features": table.drop(columns="next_state"), "gamma": 0.95, "terminal": ["end"], "types": 2}
    fit = quiet_fit(table.drop(columns="heat").assign(probability=1), demos, **keys)
    return fit, np.mean(fit.draws["weights"][..., 0] < 0, axis=(0, 1))


def test_optima_that_label_alike_are_weighed():
    fit, negative = doors()
    odds = np.exp(3 * 0.1 * np.log(9) / 0.95)  # of the tap's choices, between the eager type's two modes
    assert fit.converged and negative == pytest.approx([1 / (1 + odds), 0.5], abs=0.06)


def test_chains_that_cannot_jump_between_them_do_not_converge(monkeypatch):
    monkeypatch.setattr(mixture, "EXPLORE_UP_TO", 0)
    fit, _ = doors(method={"name": "hmc", "samples": 200, "burn_in": 100, "max_samples": 0})
    assert not fit.converged and fit.summary["rhat_max"] > 1.3


def test_two_ways_to_group_the_subjects_are_weighed(monkeypatch):
    (found,) = with_modes(4)
    assert found.converged and found.gap < 0.2

    def misweighed(*given):
        proposal = joined(*given)
        return proposal._replace(log_peak=proposal.log_peak + 20 * proposal.centre[:, :2].sum(axis=1))

    monkeypatch.setattr("irlx.methods.mixture.modes.joined", misweighed)
    monkeypatch.setattr(mixture, "WORK", 0)
    assert with_modes(4)[0].gap > 0.3
