"""Compiled likelihoods in combination, against differences and against the same model in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime

from irlx.compiled.closure import VALUE
from irlx.data.decisions import Decisions
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.model.comparisons import OWN_NOISE, Comparisons
from irlx.model.config import build_model
from irlx.model.density import PosteriorDensity
from irlx.model.each_subject import SubjectLikelihood, Subjects
from irlx.model.generative import GenerativeModel
from irlx.model.population import Population
from irlx.model.problem import Problem
from irlx.model.rewards import pair_features
from irlx.model.types import Types
from irlx.model.types.density import TypesDensity

AGES = np.array([[-2.0], [0.5], [1.5]]), np.array([1.5])


def everything(agent="softmax"):
    """Three subjects' choices and comparisons, with gamma, a present bias and a lapse all unknown."""
    rng = np.random.default_rng(0)
    dynamics = Dynamics.from_dense(rng.dirichlet(np.ones(3), (3, 2)))
    episode, step = np.divmod(np.arange(24), 4)
    seen = Decisions(6, rng.integers(6, size=24), episode, step, episode // 2, np.ones(24), ("a", "b", "c"))
    compared = Comparisons(
        sparse.csr_array(rng.normal(size=(12, 2))),
        np.array([1.0, 2, 1, 3]),
        np.array([0, 0, 1, 2]),
        (OWN_NOISE,),
        3,
    )
    model = build_model({"prior": "normal", "agent": agent, "present_bias": "infer", "lapse": "infer"})
    model = replace(model, gamma="infer", log_units=rng.normal(0, 0.3, (7, 2)))
    return Problem(
        Planner(dynamics, 0.5),
        pair_features(dynamics, rng.normal(size=(6, 2))),
        seen.counts(),
        model,
        (compared,),
        seen,
    )


@pytest.mark.parametrize("agent", ["softmax", "soft_bellman"])
@pytest.mark.parametrize("per", [None, "subject", "episode", "step"])
def test_the_density_has_the_models_likelihood_and_its_own_gradient(agent, per):
    problem = replace(everything(agent), types=per and Types(3, per, *AGES))
    density = (TypesDensity if per else PosteriorDensity)(problem)
    evaluate, x = density.evaluator(), np.random.default_rng(1).normal(size=(d := density.dimension))
    log_density = evaluate(x, out := np.zeros(d + density.layout.size + 1))
    values, scratch = density.layout.named(out[d:-1]), out.copy()
    assert out[-1] == pytest.approx(GenerativeModel(problem).log_likelihood(values))
    assert out[:d] == pytest.approx(approx_fprime(x, lambda x: evaluate(x, scratch, VALUE)), abs=1e-4)
    assert density.locate(values)[:2] == pytest.approx(x[:2])
    if per:
        assert evaluate(x[density.places(np.array([1, 2, 0]))], scratch) == pytest.approx(log_density)


def test_the_fast_path_of_menus_is_the_general_one():
    problem = everything()
    problem = replace(problem, planner=Planner(problem.dynamics, 0), other_evidence=(), model=build_model({}))
    subjects = Subjects(replace(problem, population=Population.of("normal", 3)))
    weights, out = np.random.default_rng(2).normal(size=(3, 2)), np.zeros(4)
    for i, (fast, gradient) in enumerate(zip(*SubjectLikelihood(subjects)(weights, np.ones(1)), strict=True)):
        assert subjects.closure(i)(np.r_[weights[i], 1, 1], out) == pytest.approx(fast)
        assert out[:2] == pytest.approx(gradient[:2])


@pytest.mark.parametrize("agent", ["softmax", "soft_bellman"])
def test_a_plugin_gets_the_gradient_of_the_log_likelihood(agent):
    problem = everything(agent)
    layout = problem.parameters
    x = np.random.default_rng(3).uniform(0.2, 0.8, layout.size)
    found = problem.gradient(**layout.named(x))
    exact = layout.named(approx_fprime(x, lambda x: problem.log_likelihood(**layout.named(x))))
    assert list(found) == list(exact)
    for name in exact:
        assert found[name] == pytest.approx(exact[name], abs=1e-4)
    with pytest.raises(ValueError, match="one value"):
        problem.gradient(np.ones((4, 2)))
