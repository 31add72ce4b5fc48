"""Posteriors with several modes, against exact ones, and the same checks on samplers that cannot cross."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.mcmc import verdict
from irlx.mcmc.context import THOROUGH, Context
from irlx.mcmc.hamiltonian import tuning
from irlx.methods import METHODS, run_method
from irlx.methods.forest import chain as forest
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model
from scripts import modes
from scripts.polar import exact_posterior, small_problem
from tests.helpers import slow
from tests.oracles import importance_means, make_problem, reference_log_likelihood, z_scores

HARD = [6, 7, 10, 24, 39, 44, 85, 90, 96, 101]  # chains alone stay in different modes


def normal(w):
    return -np.sum(w**2, axis=-1) / 200


@pytest.mark.parametrize("seed", HARD[:3])
def test_the_polar_grid_agrees_with_importance_sampling(seed):
    small = small_problem(seed)
    small = small._replace(counts=np.ceil(small.counts / 30))
    problem, w = modes.as_problem(small, Model()), np.random.default_rng(0).normal(0, 10, (100_000, 2))
    weight = np.exp(reference_log_likelihood(problem, w, *np.ones((2, len(w)))))
    weight /= weight.sum()
    points, mass = exact_posterior(small, normal, 70)
    error = np.sqrt(weight**2 @ (w - weight @ w) ** 2)
    assert (np.abs(mass @ points - weight @ w) < 4 * error).all()


@pytest.mark.parametrize("default_prior", [False, True])
@pytest.mark.full
def test_small_feature_problems_converge_on_the_exact_posterior(default_prior):
    found = [modes.check(seed, default_prior=default_prior) for seed in [*HARD, *range(10_000, 10_015)]]
    assert all(outcome.converged and not outcome.wrong for outcome in found)


@pytest.mark.full
def test_six_features_agree_with_a_long_tempered_run():
    outcome = modes.check(18, n_features=6, moves=12)
    assert outcome.converged and not outcome.wrong


def test_chains_that_do_not_search_miss_the_exact_posterior(monkeypatch):
    monkeypatch.setattr(tuning, "EXPLORE_UP_TO", 0)
    problem = modes.as_problem(small_problem(7), Model(Normal(scale=10), Fixed()))
    points, mass = exact_posterior(small_problem(7), normal, 70)
    found = run_method(METHODS.build("hmc", {"max_samples": 1000}), problem, np.random.default_rng(7))
    assert not found.converged
    assert np.max(np.abs(found.weights - mass @ points) / np.sqrt(mass @ (points - mass @ points) ** 2)) > 0.3


def draws_at(centres, log_likelihood):
    weights = np.random.default_rng(0).normal(size=(4, 200, 2)) + np.reshape(centres, (4, 1, 1))
    return np.column_stack([np.concatenate(weights), np.repeat(log_likelihood, 200)])


def test_dropped_draws_from_another_mode_are_an_objection_unless_they_fit_far_worse():
    final = draws_at([0, 0, 0, 0], [0, 0, 0, 0])
    assert verdict.lost_mode(final, draws_at([0, 0, 0, 9], [0, 0, 0, -2]))
    assert not verdict.lost_mode(final, draws_at([0, 0, 0, 9], [0, 0, 0, -200]))
    assert not verdict.lost_mode(final, draws_at([0, 0.5, 0, 0], [0, 0, 0, 0]))
    assert verdict.disagreement(final, draws_at([1, 1, 1, 1], [0, 0, 0, 0]))


def loop_or_quit(padding, seed):
    """Staying twice says that the loop is better, or not much worse. The other states only make the problem large."""
    rows = [("s", "stay", "s", 1), ("s", "quit", "end", 1)]
    rows += [(f"x{i}", action, "end", 1) for i in range(padding) for action in "ab"]
    transitions = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability"])
    demos = pd.DataFrame({"state": "s", "action": ["stay"] * 2})
    method = {"name": "forest", "sweeps": 4, "max_samples": 0}
    fit = irlx.fit(transitions, demos, terminal=["end"], gamma=0.99999, seed=seed, method=method)
    return fit.policy.set_index(["state", "action"])["p_optimal"]["s", "stay"]


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_forest_weighs_looping_against_quitting_only_if_it_crosses(monkeypatch):
    assert [loop_or_quit(500, seed) for seed in (6, 7)] == pytest.approx([0.873] * 2, abs=0.05)
    monkeypatch.setattr(forest, "CROSS_ABOVE", 1)
    assert max(abs(loop_or_quit(500, seed) - 0.873) for seed in (6, 7)) > 0.1


def nearly_deterministic(seed, family):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 5)
    p = np.zeros((n + 1, 2, n + 1))
    for pair in np.ndindex(n, 2):
        p[pair][rng.choice(n + 1, 2, replace=False)] = (1, 0) if rng.random() < 0.7 else (0.8, 0.2)
    counts = np.r_[rng.poisson(1.5, 2 * n) * (rng.random(2 * n) < 0.5), 0]
    return make_problem(p, rng.choice([0.999, 0.9999, 0.99999]), counts, family, Model(Normal()))


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 6))])
@pytest.mark.parametrize(
    ("name", "family"), [("forest", "state_action"), ("hmc", "state_action"), ("hmc", "state")]
)
def test_tabular_rewards_near_gamma_1_match_importance_sampling(name, family, seed):
    problem = nearly_deterministic(seed, family)
    found = run_method(METHODS.build(name), problem, np.random.default_rng(0), Context(**THOROUGH))
    assert found.converged
    assert z_scores(found.posterior, *importance_means(problem, 60_000)).max() < 4.5


def test_forest_does_not_flip_two_like_actions_in_step_with_its_sweeps():
    problem = make_problem(np.ones((1, 2, 1)), 0.5, [0, 0], "state_action", Model(Normal()))
    method = METHODS.build("forest", {"sweeps": 4, "chains": 1, "max_samples": 0})
    found = run_method(method, problem, np.random.default_rng(0))
    assert found.posterior.p_optimal == pytest.approx([0.5, 0.5], abs=0.12)


@pytest.mark.parametrize(
    ("case", "exact"),  # each weight's mean, 5% and 95% quantiles
    [
        (1, [(-1.80, -14.9, 11.0), (-0.29, -9.1, 11.5)]),
        (2, [(2.63, -14.3, 16.6), (0.57, -1.6, 5.5)]),
        (3, [(4.45, -10.0, 18.6), (5.92, -11.7, 19.8)]),
    ],
)
def test_two_far_modes_are_both_weighed(case, exact):
    files = {
        name: Path(__file__).parent / f"two_modes/{case}/{name}.csv"
        for name in ("transitions", "demos", "features")
    }
    fit = irlx.fit(**files, terminal=[5], gamma=0.99, prior=modes.NORMAL)
    gaps = np.abs(fit.weights[["mean", "q05", "q95"]].to_numpy() - exact) / fit.weights[["sd"]].to_numpy()
    assert fit.converged and (gaps < [0.15, 0.4, 0.4]).all()
