"""The likelihood of comparisons, and the posteriors that it gives, against importance sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_expit, softmax

from irlx.data.decisions import Decisions
from irlx.data.paths import Paths, pair_visits, state_visits
from irlx.methods import METHODS, run_method
from irlx.model.comparisons import OWN_NOISE, Comparisons
from irlx.model.geometry.compared import as_choices
from irlx.model.population import Population
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model
from tests.helpers import slow
from tests.oracles import episodic_problem, reference_log_likelihood

PLAIN = episodic_problem("state", Model(Normal()))
GAPS = np.array([[1.0, -0.9, 0, 0], [0, 1, 0.9, -1.9], [0.1, 0, -1, 0.81], [-1, 0.9, 0, 0]])
COUNTS = np.array([7.0, 4, 3, 1])


def compared(with_choices, gaps=GAPS, subject=(0, 0, 0, 0), base=PLAIN, counts=COUNTS):
    evidence = Comparisons(sparse.csr_array(gaps), counts, np.array(subject), (OWN_NOISE,) * with_choices)
    return replace(base, counts=base.counts * with_choices, other_evidence=(evidence,))


def worst_gap(posterior, log_density, exact):
    share = softmax(log_density)
    means = {name: np.tensordot(share, x, 1) for name, x in exact.items()}
    return max(np.max(np.abs(posterior.mean[name] - x) / posterior.sd[name]) for name, x in means.items())


@pytest.mark.parametrize("with_choices", [False, True])
@pytest.mark.parametrize("name", ["hmc", "mh"])
def test_the_posterior_matches_importance_sampling(name, with_choices):
    rng, size = np.random.default_rng(0), 200_000
    exact = {"weights": rng.normal(size=(size, 4)), "eta": rng.gamma(1, size=size)}
    sharp, log_density = exact["eta"], 0.0
    if with_choices:
        exact["eta_ratio"] = np.abs(rng.standard_t(4, size))
        sharp = sharp * exact["eta_ratio"]
        log_density = reference_log_likelihood(PLAIN, exact["weights"], exact["eta"], np.ones(size))
    log_density = log_density + log_expit(sharp[:, None] * (exact["weights"] @ GAPS.T)) @ COUNTS
    method = METHODS.build(name, {"samples": 150_000 if name == "mh" else 3000})
    right, undiscounted = (
        worst_gap(run_method(method, compared(with_choices, gaps), rng).posterior, log_density, exact)
        for gaps in (GAPS, np.sign(GAPS))
    )
    assert right < 0.12 < 0.2 < undiscounted


@pytest.mark.parametrize("with_choices", [slow(False), True])
def test_a_population_matches_importance_sampling(with_choices):
    """The third subject only compared paths."""
    rng, size, subject = np.random.default_rng(1), 200_000, (0, 0, 1, 2)
    counts = np.array([2.0, 2, 2, 1])  # few, as importance sampling has 18 dimensions to cover
    base = replace(PLAIN, model=Model(Normal(), Fixed()))
    own = np.array([[1, 0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1, 0, 0]]) * with_choices
    rows = np.nonzero(own)
    seen = Decisions.tallied(8, rows[1], own[rows] * 1.0, rows[0], ("a", "b", "c"))
    base = replace(base, counts=own.sum(axis=0) * 1.0, decisions=seen, population=Population.of("normal", 3))
    exact = {"weights": rng.normal(size=(size, 4)), "spread": np.abs(rng.standard_t(4, (size, 1)))}
    weights = exact["weights"][:, None] + exact["spread"][:, None] * rng.normal(size=(size, 3, 4))
    exact["subject_weights"], ratio, ones, log_density = weights, np.ones(size), np.ones(size), 0.0
    if with_choices:
        exact["eta_ratio"] = ratio = np.abs(rng.standard_t(4, size))
        for i, row in enumerate(own):
            log_density = log_density + reference_log_likelihood(
                replace(PLAIN, counts=row), weights[:, i], ones, ones
            )
    log_density = (
        log_density + log_expit(ratio[:, None] * np.sum(weights[:, subject] * GAPS, axis=2)) @ counts
    )
    method = METHODS.build("hmc", {"samples": 1500, "chains": 2, "max_samples": 0})
    problem = compared(with_choices, GAPS, subject, base, counts)
    posterior = run_method(method, problem, rng).posterior
    right = worst_gap(posterior, log_density, exact)
    mistaken = worst_gap(posterior, log_density, exact | {"subject_weights": weights[:, [0, 2, 1]]})
    assert right < 0.2 < 0.35 < mistaken


@pytest.mark.parametrize("with_choices", [False, True])
def test_its_gradient_and_its_form_as_choices(with_choices):
    problem = compared(with_choices)
    flat = np.r_[0.3, -1, 0.5, 2, 1.5, 1, 0.7][: problem.parameters.size]
    closure, gradient, steps = (
        problem.comparisons.closure(problem),
        np.empty(len(flat)),
        1e-6 * np.eye(len(flat)),
    )
    values = problem.parameters.named(flat)
    assert closure(flat, gradient) == pytest.approx(problem.comparisons.log_likelihood(problem, values))
    differences = [(closure(flat + h, 0 * gradient) - closure(flat - h, 0 * gradient)) / 2e-6 for h in steps]
    assert gradient == pytest.approx(differences, abs=1e-6)
    assert as_choices(problem, values).log_likelihood(**values) == pytest.approx(
        problem.log_likelihood(**values)
    )


def test_visits_by_hand():
    """The second path stops after an action that ends the episode with chance 0.8."""
    paths = Paths(np.array([0, 0, 0, 1, 1]), np.array([0, 2, 3, 0, 1]), np.array([1, 6, -1, 0, 4]))
    expected = [[1, 0, 0.5, 0.25], [1, 0.5, 0, 0.25 * 0.8]]
    assert state_visits(paths, PLAIN.dynamics, 0.5).toarray() == pytest.approx(np.array(expected))
    assert pair_visits(paths, PLAIN.dynamics, 0.5).toarray().tolist() == [
        [0, 1, 0, 0, 0, 0, 0.5, 0],
        [1, 0, 0, 0, 0.5, 0, 0, 0],
    ]
