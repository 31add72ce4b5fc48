"""Samplers against exact posteriors and importance sampling, and the same checks on wrong samplers."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

from irlx.errors import InputError
from irlx.methods import METHODS, Context, run_method
from irlx.methods.gmh import reward_sequence
from irlx.model.agents import AGENTS
from irlx.model.priors import REWARD_PRIORS, Beta, Fixed, Gamma, Normal, StudentT
from irlx.model.problem import Model
from tests.oracles import (
    EXACT_MEANS,
    EXACT_ROUNDING,
    episodic_problem,
    exact_problem,
    importance_means,
    reference_log_likelihood,
    z_scores,
)

STEPS = {"mh": 60_000, "gmh": 30_000, "hmc": 3_000, "birl": 400_000}
LIMIT = 4.5  # standard errors

MODELS = {
    "normal": Model(Normal(loc=0.2, scale=0.8)),
    "beta": Model(Beta(a=2, b=3), Gamma(shape=2, scale=1.5)),
    "fixed eta": Model(Beta(a=0.7, b=0.7), Fixed(value=2)),
    "soft": Model(Normal(), agent=AGENTS.build("soft_bellman")),
    "greedy": Model(Normal(), agent=AGENTS.build("epsilon_greedy", {"a": 2, "b": 3})),
    "biased": Model(Normal(), present_bias=0.4),
    "bias inferred": Model(Normal(), present_bias="infer"),
    "soft, bias inferred": Model(Normal(), agent=AGENTS.build("soft_bellman"), present_bias="infer"),
    "greedy, bias inferred": Model(Normal(), agent=AGENTS.build("epsilon_greedy"), present_bias="infer"),
    "vague eta": Model(Normal(), Gamma(shape=0.1, scale=10)),
    "heavy tails": Model(StudentT(loc=0.2, scale=0.8)),
    "sparse": Model(REWARD_PRIORS.build("sparse", {"density": 0.3})),
}
REFUSED = {("gmh", "sparse"), ("gmh", "heavy tails"), ("hmc", "sparse")}
CASES = [
    (name, model, family)
    for model, family in [
        *itertools.product(MODELS, ["state_action"]),
        ("normal", "state"),
        ("beta", "state"),
    ]
    for name in ("mh", "gmh", "hmc")
    if (name, model) not in REFUSED
]


def sample(name, problem, **settings):
    method = METHODS.build(name, {"samples": STEPS[name]} | settings)
    return run_method(method, problem, np.random.default_rng(0), Context(kept_draws=40_000, check_worst=1))


def worst_gap(name, family, **settings):
    posterior = sample(name, exact_problem(family), **settings).posterior
    return z_scores(posterior, EXACT_MEANS[family], EXACT_ROUNDING[family]).max()


@cache
def expected(model, family):
    return importance_means(episodic_problem(family, MODELS[model]), 100_000)


@pytest.mark.parametrize("family", EXACT_MEANS)
@pytest.mark.parametrize("name", ["mh", "gmh", "hmc"])
def test_exact_posterior(name, family):
    assert worst_gap(name, family) < LIMIT


@pytest.mark.parametrize("name", ["mh", "gmh"])
def test_the_printed_acceptance_ratio_misses_the_exact_posterior(name):
    assert worst_gap(name, "state_action", acceptance="printed") > LIMIT


def test_hmc_without_the_jacobian_of_eta_misses_the_exact_posterior(monkeypatch):
    right = Gamma.coordinates  # one less in the shape is the prior without the Jacobian
    monkeypatch.setattr(
        Gamma, "coordinates", lambda prior: right(Gamma(shape=prior.shape - 1, scale=prior.scale))
    )
    assert worst_gap("hmc", "state_action") > LIMIT


@pytest.mark.parametrize(("name", "model", "family"), CASES)
def test_importance_sampling_with_a_terminal_state_and_an_unavailable_action(name, model, family):
    posterior = sample(name, episodic_problem(family, MODELS[model])).posterior
    assert z_scores(posterior, *expected(model, family)).max() < LIMIT


@pytest.mark.parametrize(("name", "model"), sorted(REFUSED))
def test_what_a_sampler_cannot_serve_is_refused(name, model):
    with pytest.raises(InputError, match=f"method={name} .*(prior|agent)="):
        sample(name, episodic_problem("state_action", MODELS[model]))


@pytest.mark.parametrize("model", ["soft", "greedy", "biased"])
def test_importance_sampling_tells_the_agents_apart(model):
    posterior = sample("mh", episodic_problem("state_action", Model(Normal()))).posterior
    means, errors = expected(model, "state_action")
    assert z_scores(posterior, means[:-2], errors[:-2]).max() > LIMIT


@pytest.mark.parametrize(("family", "step"), [("state", 0.1), ("state_action", 0.25)])
@pytest.mark.parametrize("likelihood", ["normalised", "printed"])
def test_birl_matches_enumeration_of_its_grid_unless_printed(family, step, likelihood):
    problem = exact_problem(family)
    axis = np.arange(0, 1 + step / 2, step)
    grid = np.array(list(itertools.product(axis, repeat=problem.basis.n_weights)))
    ones = np.ones(len(grid))
    means = softmax(reference_log_likelihood(problem, grid, 2 * ones, ones)) @ grid
    posterior = sample("birl", problem, step=step, confidence=2, likelihood=likelihood).posterior
    assert (z_scores(posterior, means, 0).max() < LIMIT) == (likelihood == "normalised")


def test_the_reward_sequence_has_the_posterior_means():
    problem = exact_problem("state_action")
    pairs = np.repeat(np.arange(6), problem.counts.astype(int))
    sequence = reward_sequence(problem, sample("gmh", problem), pairs, np.random.default_rng(0))
    assert set(np.unique(sequence)) == {0, 1}
    assert sequence.mean(axis=(0, 1)) == pytest.approx(EXACT_MEANS["state_action"][pairs], abs=0.025)
