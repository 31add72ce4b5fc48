"""HMC's gradient, its budget and its calibration."""

from dataclasses import replace

import numpy as np
import pytest

from irlx.methods import METHODS, Context, run_method
from irlx.model.agents import AGENTS
from irlx.model.density import PosteriorDensity
from irlx.model.priors import Beta, Fixed, Gamma, Normal, StudentT
from irlx.model.problem import Model
from irlx.model.rewards import state_features
from scripts.calibrate import Calibration, ranks
from tests.oracles import episodic_problem, simulated_problem


def with_features(problem):
    features = np.random.default_rng(0).normal(size=(problem.dynamics.n_states, 2))
    return replace(problem, basis=state_features(problem.dynamics, 0.9, features))


@pytest.mark.parametrize("agent", ["softmax", "soft_bellman"])
@pytest.mark.parametrize(
    "model",
    [
        Model(Beta(a=2, b=3), Gamma(shape=2), present_bias="infer"),
        Model(Normal(loc=1, scale=2), Fixed(), present_bias=0.7),
        Model(StudentT(loc=-1, scale=0.5), Gamma(shape=3, scale=0.5)),
    ],
)
@pytest.mark.parametrize(
    "build",
    [
        lambda model: episodic_problem("state_action", model),
        lambda model: with_features(episodic_problem("state", model)),
        lambda model: simulated_problem("random_mdp", 16, model=model)[0],
        lambda model: simulated_problem("random_mdp", 170, "state", model=model)[0],
        lambda model: simulated_problem("random_maze", 200, "state", model=model)[0],
    ],
)
def test_gradient_matches_finite_differences_and_the_value_matches_the_agent(build, model, agent):
    problem, rng = build(replace(model, agent=AGENTS.build(agent))), np.random.default_rng(0)
    density = PosteriorDensity(problem)
    evaluate, x = density.evaluator(), density.start(rng)
    out = np.empty(len(x) + density.layout.size + 1)
    evaluate(x, out)
    gradient = out[: len(x)].copy()

    def value(x):
        return evaluate(x, out)

    for direction in (*rng.normal(size=(4, len(x))), *np.eye(len(x))[-2:]):
        slope = (value(x + 1e-6 * direction) - value(x - 1e-6 * direction)) / 2e-6
        assert gradient @ direction == pytest.approx(slope, rel=1e-4, abs=1e-3)
    *weights, eta, bias, log_likelihood = out[len(x) :]
    assert log_likelihood == pytest.approx(problem.log_likelihood(np.array(weights), eta, bias))


def test_it_samples_on_until_converged_within_its_budget():
    problem, _ = simulated_problem("random_mdp", 16, length=10_000)

    def run(budget):
        method = METHODS.build("hmc", {"samples": 60, "burn_in": 30, "max_samples": budget})
        return run_method(method, problem, np.random.default_rng(0))

    short, limited, long = run(0), run(200), run(20_000)
    assert (short.posterior.steps, short.converged) == (60, False)
    assert (limited.posterior.steps, limited.converged) == (200, False)
    assert long.converged
    assert 200 < long.posterior.steps < 20_000


def test_threads_do_not_change_the_draws():
    problem, _ = simulated_problem("random_maze", 9)
    one, two = (
        run_method(METHODS.build("hmc"), problem, np.random.default_rng(0), Context(threads=n))
        for n in (1, 2)
    )
    assert np.array_equal(one.posterior.draws["weights"], two.posterior.draws["weights"])


@pytest.mark.parametrize(
    ("name", "family", "passes"),
    [
        ("hmc", "state_action", True),
        ("hmc", "features", True),
        ("mh", "state_action", False),
        ("mh", "features", False),
    ],
)
@pytest.mark.full
def test_calibration(name, family, passes):
    # Over the first 100 seeds eta's coverage is on the limit, where rounding decides the verdict.
    seeds = range(200 if (name, family) == ("hmc", "state_action") else 100)
    found = Calibration(np.array([ranks(METHODS.build(name), family, seed) for seed in seeds]))
    assert found.passes == passes
