"""The forest sampler, against exact posteriors, importance sampling and hmc."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from irlx.errors import InputError
from irlx.mcmc.context import THOROUGH, Context
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, check_method, run_method
from irlx.methods.forest import Forest
from irlx.methods.forest import chain as chains
from irlx.methods.forest.setup import as_target
from irlx.model.agents import AGENTS
from irlx.model.priors import REWARD_PRIORS, Beta, Fixed, Gamma, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular
from tests.oracles import (
    EXACT_MEANS,
    EXACT_ROUNDING,
    episodic_problem,
    exact_problem,
    importance_means,
    make_problem,
    simulated_problem,
    z_scores,
)

PAIRS = "state_action"
LONG = Forest(samples=10_000, max_samples=0)
SHORT = Forest(samples=60, burn_in=20, sweeps=4, max_samples=0)


def sample(problem, method=LONG, threads=1):
    return run_method(method, problem, np.random.default_rng(0), Context(threads, **THOROUGH)).posterior


def pair_problem(dynamics, gamma, counts, model):
    return Problem(Planner(dynamics, gamma), tabular(dynamics, gamma, PAIRS), np.array(counts, float), model)


def alter_target(monkeypatch, change):
    monkeypatch.setattr("irlx.methods.forest.as_target", lambda problem: change(as_target(problem)))


def exact_errors():
    return z_scores(sample(exact_problem(PAIRS)), EXACT_MEANS[PAIRS], EXACT_ROUNDING[PAIRS])


def assert_matches_importance_sampling(problem):
    posterior = sample(problem)
    assert posterior.diagnostics.converged
    assert z_scores(posterior, *importance_means(problem)).max() < 4


def test_matches_the_exact_posterior():
    assert exact_errors().max() < 4


def test_misses_the_exact_posterior_without_the_cycle_check(monkeypatch):
    # With every pointer at the root, no move is ever refused for closing a cycle.
    alter_target(monkeypatch, lambda target: target._replace(tail=0 * target.tail))
    assert exact_errors().max() > 15


@pytest.mark.parametrize(
    "model",
    [
        Model(Normal()),
        Model(Beta(a=2, b=3)),
        Model(Beta(a=0.6, b=1), Gamma(shape=3, scale=2)),
        Model(Normal(loc=-3, scale=0.5), Fixed(value=2)),
        Model(Beta(), Gamma(shape=0.1, scale=10)),
    ],
    ids=lambda model: f"{model.prior.describe()}-{model.eta_prior.describe()}",
)
def test_terminal_state_and_unavailable_action(model):
    assert_matches_importance_sampling(episodic_problem(PAIRS, model))


@pytest.mark.parametrize("gamma", [0.0, 0.9, 0.98, 0.9999])
@pytest.mark.parametrize("prior", [Beta(), Normal()], ids=["beta", "normal"])
@pytest.mark.full
def test_transitions_that_end_the_episode_and_a_trap(gamma, prior):
    # State 0 is terminal, so the sampler's states are numbered differently. Nothing leaves state 3.
    rows = [
        (1, 0, 2, 0.8, False), (1, 0, 1, 0.2, False), (1, 1, 3, 0.5, False), (1, 1, 2, 0.5, True),
        (2, 0, 1, 0.9, False), (2, 0, 2, 0.1, False), (2, 1, 0, 0.4, False), (2, 1, 1, 0.6, False),
        (3, 0, 3, 1.0, False), (3, 1, 3, 1.0, False),
    ]  # fmt: skip
    dynamics = Dynamics.from_transitions(4, *zip(*rows, strict=True))
    assert_matches_importance_sampling(pair_problem(dynamics, gamma, [0, 3, 0, 3, 0, 1, 2], Model(prior)))


def test_many_actions_in_one_state():
    counts = [4, 2, 1, 1, 0, 0, 0, 0, 0]
    assert_matches_importance_sampling(make_problem(np.ones((1, 9, 1)), 0.5, counts, PAIRS, Model(Normal())))


@pytest.mark.parametrize("gamma", [0.95, 0.9999])
@pytest.mark.full
def test_without_data_it_gives_back_the_prior(gamma):
    # In value space the prior is far from simple: this needs the pointers of a real maze to be right.
    problem, _ = simulated_problem("random_maze", 25, gamma=gamma, length=0)
    posterior = sample(problem, Forest(samples=8000, sweeps=5, max_samples=0))
    assert z_scores(posterior, np.r_[np.full(100, 0.5), 1], 0).max() < 4.5
    assert posterior.sd["weights"] == pytest.approx(12**-0.5, abs=0.01)


@pytest.mark.parametrize("cycle_check", [True, False])
def test_the_schedule_for_many_states_gives_back_the_prior_given_the_cycle_check(monkeypatch, cycle_check):
    # Without data `transport` takes long strides, so `stretch` is cramped even in a maze this small.
    alter_target(monkeypatch, lambda target: target._replace(large=True, tail=cycle_check * target.tail))
    problem, _ = simulated_problem("random_maze", 25, length=0)
    posterior = sample(problem, Forest(samples=8000, sweeps=5, max_samples=0))
    assert (z_scores(posterior, np.r_[np.full(100, 0.5), 1], 0).max() < 4.5) == cycle_check


def test_the_schedule_for_many_states_matches_the_exact_posterior(monkeypatch):
    alter_target(monkeypatch, lambda target: target._replace(large=True))
    assert exact_errors().max() < 4


@cache
def hmc_at_64_states():
    problem, _ = simulated_problem("random_mdp", 64)
    return problem, sample(problem, METHODS.build("hmc", {"samples": 1200, "max_samples": 0}))


@pytest.mark.parametrize("inflation", [1.0, 1.5])
def test_agrees_with_hmc_at_64_states_unless_the_counts_differ(inflation):
    problem, reference = hmc_at_64_states()
    table = np.dstack([reference.draws["weights"], reference.draws["eta"]])
    batches = np.array([part.mean(axis=0) for part in np.array_split(np.concatenate(table), 40)])
    ours = sample(replace(problem, counts=inflation * problem.counts), Forest(samples=2000))
    z = z_scores(ours, batches.mean(axis=0), batches.std(axis=0, ddof=1) / np.sqrt(40))
    assert (z.max() < 4.5 and np.mean(z**2) < 1.4) == (inflation == 1)


def test_draws_agree_with_the_planner():
    problem = episodic_problem(PAIRS, Model(Normal()))
    posterior = sample(problem, Forest(max_samples=0))
    draws = posterior.draws
    assert draws["log_likelihood"] == pytest.approx(
        problem.log_likelihood(draws["weights"], draws["eta"]), abs=1e-8
    )
    best = problem.planner.greedy_policy(problem.basis.reward(draws["weights"]))
    assert posterior.p_optimal == pytest.approx(best.mean(axis=(0, 1)))


def test_link_cut_trees_decide_as_following_pointers_does(monkeypatch):
    problem, _ = simulated_problem("random_maze", 200, gamma=0.999, per_state=3)
    draws = []
    for credit in (0, 300, 10**9):
        alter_target(monkeypatch, lambda target, credit=credit: target._replace(credit=credit))
        draws.append(sample(problem, SHORT).draws["weights"])
    assert np.array_equal(draws[0], draws[2]) and np.array_equal(draws[1], draws[2])


def test_threads_and_the_length_of_calls_change_nothing(monkeypatch):
    problem, _ = simulated_problem("random_maze", 25)
    alone = sample(problem, SHORT).draws["weights"]
    assert np.array_equal(sample(problem, SHORT, threads=2).draws["weights"], alone)
    monkeypatch.setattr(chains, "WORK_A_CALL", 1)
    brief = Forest(samples=2, burn_in=0, max_samples=0)
    split = sample(problem, brief).draws["weights"]
    monkeypatch.undo()
    assert split == pytest.approx(sample(problem, brief).draws["weights"], abs=1e-6)


def test_defaults_converge_on_a_maze_of_400_states():
    problem, reward = simulated_problem("random_maze", 400, per_state=10)
    posterior = run_method(Forest(), problem, np.random.default_rng(0)).posterior
    assert posterior.diagnostics.converged and posterior.steps == Forest().samples
    assert abs(posterior.mean["eta"] - 4) < 4 * posterior.sd["eta"]
    low, high = np.quantile(posterior.draws["weights"], [0.05, 0.95], axis=(0, 1))
    assert 0.87 < np.mean((low < reward) & (reward < high)) < 0.93


@pytest.mark.parametrize(
    ("family", "model", "named"),
    [
        ("state", Model(), "reward=state"),
        (PAIRS, Model(agent=AGENTS.build("soft_bellman")), "agent=soft_bellman"),
        (PAIRS, Model(agent=AGENTS.build("epsilon_greedy")), "agent=epsilon_greedy"),
        (PAIRS, Model(REWARD_PRIORS.build("sparse")), "prior=sparse"),
        (PAIRS, Model(Beta(a=0.1)), "at least 0.5"),
        (PAIRS, Model(present_bias=0.5), "present_bias=0.5"),
        (PAIRS, Model(present_bias="infer"), "present_bias=infer"),
    ],
)
def test_refuses_by_name(family, model, named):
    with pytest.raises(InputError, match=f"method=forest .*{named}.*Methods that can: .*mh"):
        check_method(Forest(), episodic_problem(family, model).outline)
