"""The samplers for epsilon-greedy agents and for the optimality prior, against importance sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import irlx
from irlx.mcmc.context import Context
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, refraction, run_method
from irlx.methods.optimality import OptimalityDensity
from irlx.model.agents.epsilon_greedy import EpsilonGreedy
from irlx.model.priors import Beta, Normal, StudentT
from irlx.model.problem import Model, Problem
from irlx.model.rewards import tabular
from scripts.bench.studies import survey
from scripts.preferences import in_a_maze
from tests.helpers import slow

P = np.random.default_rng(0).dirichlet(np.full(3, 0.5), (3, 3))
P[0, 2] = P[0, 1]  # with rewards by state, these tie
COUNTS, GAMMA, SIZE = np.array([[1.0, 3, 1], [4, 0, 1], [0, 1, 2]]), 0.8, 60_000
LONG = Context(wanted_ess=3000)


def problem_of(family, prior):
    dynamics = Dynamics.from_dense(P)
    return Problem(
        Planner(dynamics, GAMMA),
        tabular(dynamics, GAMMA, family),
        COUNTS.ravel(),
        Model(prior, agent=EpsilonGreedy()),
    )


def planned(family, prior, rng):
    weights = prior.sample(rng, (SIZE, 3 if family == "state" else 9))
    q = reward = weights.reshape(SIZE, 3, -1) + np.zeros(3)
    for _ in range(60):
        q = reward + GAMMA * (q.max(axis=2) @ P.reshape(9, 3).T).reshape(q.shape)
    return weights, q.max(axis=2, keepdims=True) - q


def gap(posterior, log_weights, exact):
    """The worst of the means and the sds, in sds."""
    share, found = softmax(log_weights), []
    for name, x in exact.items():
        mean, sd = share @ x, np.sqrt(share @ x**2 - (share @ x) ** 2)
        found += [
            np.max(np.abs(posterior.mean[name] - mean) / sd),
            np.max(np.abs(posterior.sd[name] / sd - 1)),
        ]
    return max(found)


def greedy_gap(family, prior):
    rng = np.random.default_rng(1)
    (weights, gaps), epsilon = planned(family, prior, rng), rng.random((SIZE, 1, 1))
    best = (gaps < 1e-9) / np.sum(gaps < 1e-9, axis=2, keepdims=True)
    log_weights = np.sum(COUNTS * np.log((1 - epsilon) * best + epsilon / 3), axis=(1, 2))
    posterior = run_method(METHODS.build("hmc"), problem_of(family, prior), rng, LONG).posterior
    return gap(posterior, log_weights, {"weights": weights, "epsilon": epsilon.ravel()})


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("state", Normal(loc=1)),
        ("state_action", Beta(a=2, b=0.7)),
        slow("state", StudentT(df=9)),
        slow("state", Beta(a=0.6, b=3)),
    ],
    ids=str,
)
@pytest.mark.full
def test_refraction_matches_importance_sampling(family, prior):
    assert greedy_gap(family, prior) < 0.08


def test_so_does_the_general_sampler(monkeypatch):
    monkeypatch.setattr(refraction, "serves", lambda _: False)
    assert greedy_gap("state", Normal()) < 0.08


@pytest.mark.full
def test_refraction_that_pays_half_of_each_step_does_not(monkeypatch):
    fly = refraction.fly
    monkeypatch.setattr(refraction, "fly", lambda *given: fly(*given[:-1], 0.5))
    assert greedy_gap("state", Normal(loc=1)) > 0.12


@pytest.mark.parametrize("family", ["state", slow("state_action")])
def test_optimality_matches_importance_sampling(family):
    rng = np.random.default_rng(2)
    weights, gaps = planned(family, Normal(), rng)

    def loss(policy):
        system = np.eye(3) - GAMMA * np.einsum("dsa,sat->dst", policy, P)
        return np.linalg.solve(system, np.sum(policy * gaps, axis=2, keepdims=True)).max(axis=(1, 2))

    drawn = np.stack([rng.dirichlet(1 + row, SIZE) for row in COUNTS], axis=1)
    log_weights = -6 * loss(drawn) / loss(0 * drawn + 1 / 3)
    right, wrong = (
        gap(
            run_method(
                METHODS.build("optimality", {"strength": x}), problem_of(family, Normal()), rng, LONG
            ).posterior,
            log_weights,
            {"weights": weights},
        )
        for x in (6, 3)
    )
    assert right < 0.08 < wrong


def test_the_gradient_of_optimality_matches_differences():
    density = OptimalityDensity(replace(problem_of("state_action", Beta())), 5.0)
    x, evaluate, out = density.start(np.random.default_rng(0)), density.evaluator(), np.zeros(40)
    up, down = (density.at_each(evaluate, x + side * 1e-6 * np.eye(len(x)))[0] for side in (1, -1))
    evaluate(x, out)
    np.testing.assert_allclose(out[: len(x)], (up - down) / 2e-6, atol=1e-5)


def test_in_a_maze_each_default_fit_converges_and_the_matching_one_passes():
    rows = {row["fit"]: row for row in in_a_maze("state", 1)}
    assert all(rows[name]["converged"] for name in ("epsilon_greedy", "optimality", "softmax"))
    assert (
        rows["epsilon_greedy"]["passed"] and rows["epsilon_greedy"]["loss"] < rows["demonstrator"]["loss"] / 2
    )


def test_optimality_has_intervals_and_predicts_but_is_no_model_of_choice():
    mdp = irlx.from_arrays(P, axes="state,action,next_state")
    irlx.save(irlx.fit(mdp, counts=10 * COUNTS, gamma=GAMMA, reward="state", method="optimality"), "fit")
    fit = irlx.load("fit")
    assert fit.converged and fit.rewards["sd"].gt(0).all() and fit.policy["p_optimal"].notna().all()
    assert fit.summary["log_likelihood"] is None and len(fit.predict().policy) == 9
    with pytest.raises(irlx.InputError, match="no model of choice"):
        irlx.fit(mdp, counts=COUNTS, method="optimality", agent="soft_bellman")


@pytest.mark.parametrize(
    ("lapse", "keys", "flagged"), [(0.15, {}, True), (0, {}, False), (0.15, {"lapse": "infer"}, False)]
)
def test_a_misfit_that_a_lapse_would_mend_says_so(lapse, keys, flagged, quick_fits):
    rng = np.random.default_rng(0)
    table = survey(rng, 1500, 2)["choices"]
    taken = (4 * table["x0"] + rng.gumbel(size=len(table))).to_numpy().reshape(-1, 4).argmax(axis=1)
    taken = np.where(rng.random(1500) < lapse, rng.integers(4, size=1500), taken)
    fit = irlx.fit(choices=table.assign(chosen=table["action"] == taken[table["state"]]), **keys)
    assert ("lapse" in fit.failed_checks) == ("lapse=infer" in fit.text) == flagged
