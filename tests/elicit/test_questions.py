"""What a question is worth, and the draws that follow the answers."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit, log_expit, softmax

import irlx
from irlx.data.paths import state_visits
from irlx.elicit.acquisition import rules
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.particles import Particles
from irlx.elicit.acquisition.questions import Asker, made_up
from irlx.model.priors import Normal
from irlx.model.problem import Model
from scripts.questions import ranks
from tests.helpers import DEMOS, FEATURES, QUICK, TRANSITIONS, frame
from tests.oracles import (
    THREE_STATES,
    episodic_problem,
    make_problem,
    reference_log_likelihood,
    simulated_problem,
)

TINY = make_problem(THREE_STATES, 0.9, np.zeros(6), "state", Model(Normal()))
POLICIES = list(itertools.product((0, 1), repeat=3))


def asker_of(problem, **settings):
    returns = partial(state_visits, dynamics=problem.dynamics, gamma=problem.planner.gamma)
    return Asker(np.flatnonzero(~problem.dynamics.terminal), returns, **settings)


def outlook_of(problem, size, seed=0):
    rng = np.random.default_rng(seed)
    draws = {"weights": rng.normal(0.2, size=(size, problem.basis.n_weights)), "eta": rng.gamma(3, size=size)}
    return Outlook(problem, draws, rng.dirichlet(np.ones(size)))


def enumerated(outlook, chances):
    """The fall in expected loss, from every policy's value under every draw. `chances` is (draw, answer)."""
    inverses = [np.linalg.inv(np.eye(3) - 0.9 * THREE_STATES[np.arange(3), policy]) for policy in POLICIES]
    totals = np.array([outlook.draws["weights"] @ inverse.sum(axis=0) for inverse in inverses])
    losses = totals.max(axis=0) - totals
    return (losses @ outlook.share).min() - (losses @ (outlook.share[:, None] * chances)).min(axis=0).sum()


def test_the_value_of_an_action_matches_enumeration():
    outlook, ones = outlook_of(TINY, 12), np.ones(12)
    singles = (replace(TINY, counts=row) for row in np.eye(6))
    chances = np.exp([reference_log_likelihood(one, *outlook.draws.values(), ones) for one in singles]).T
    exact = [enumerated(outlook, chances[:, 2 * s : 2 * s + 2]) for s in range(3)]
    pool = rules.Pool(outlook.choices, TINY.dynamics.first_pair)
    assert rules.value(outlook, pool) == pytest.approx(exact, abs=1e-9) and min(exact) > 0.01
    (best,) = asker_of(TINY).best(outlook, "action", np.random.default_rng(0))
    assert (best.state, best.score) == (np.argmax(exact), pytest.approx(max(exact)))
    joints = [outlook.share[:, None] * chances[:, 2 * s : 2 * s + 2] for s in range(3)]
    assert rules.entropy(outlook, pool) == pytest.approx(
        [stats.entropy(joint.sum(axis=0)) for joint in joints]
    )
    mutual = [
        stats.entropy(joint.ravel(), np.outer(outlook.share, joint.sum(axis=0)).ravel()) for joint in joints
    ]
    assert rules.information(outlook, pool) == pytest.approx(mutual)


def test_the_value_of_a_comparison_matches_enumeration():
    outlook = outlook_of(TINY, 12)
    questions = asker_of(TINY).best(outlook, "comparison", np.random.default_rng(0), number=3)
    for _, paths, score in questions:
        rewards = outlook.draws["weights"][:, paths.state] * 0.9**paths.step
        first = expit(outlook.draws["eta"] * (rewards @ (1 - 2 * paths.path)))
        assert score == pytest.approx(enumerated(outlook, np.c_[first, 1 - first]), abs=1e-9)
    assert len(questions) == 3 and questions[0].score >= questions[-1].score > 0


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_each_draw_discounts_a_comparison_by_its_own_gamma(monkeypatch):
    fit = irlx.fit(frame(TRANSITIONS), frame(DEMOS), features=frame(FEATURES), gamma="infer", method=QUICK)
    seen, comparisons = [], Asker._comparisons

    def spy(asker, outlook, paths, *rest):
        seen.append((outlook.draws, paths, *comparisons(asker, outlook, paths, *rest)))
        return seen[-1][2:]

    monkeypatch.setattr(Asker, "_comparisons", spy)
    assert list(fit.ask("comparison", 2)) == ["first", "second", "score"]
    ((draws, paths, sides, pool),) = seen
    rewards = draws["weights"] @ fit.study.features.values[paths.pair].T * (paths.pair >= 0)
    returns = (rewards * draws["gamma"][:, None] ** paths.step) @ np.eye(paths.size)[paths.path]
    odds = (draws["eta"] * draws["eta_ratio"])[:, None] * (returns[:, sides[:, 0]] - returns[:, sides[:, 1]])
    assert pool.chances[:, ::2] == pytest.approx(expit(odds), abs=1e-7)
    assert np.ptp(draws["gamma"]) > 0.3 and paths.step.max() > 1


def test_a_score_for_a_reader_is_not_flattered_by_many_ties():
    """Each state is a choice between two standard normals, and an answer bears on its own state alone."""
    problem = make_problem(
        np.eye(200)[:, None].repeat(2, axis=1), 0.0, np.zeros(400), "state_action", Model(Normal())
    )
    rng = np.random.default_rng(0)
    outlook = Outlook(
        problem, {"weights": rng.normal(size=(2000, 400)), "eta": np.ones(2000)}, np.full(2000, 5e-4)
    )
    plain, careful = (
        asker_of(problem, held_out=flag).best(outlook, "action", rng, number=8) for flag in (False, True)
    )
    exact = stats.norm(scale=2**0.5).expect(lambda gap: gap * expit(gap))
    assert np.mean([question.score for question in careful]) == pytest.approx(exact, abs=0.15)
    assert plain[0].score > 2 * exact


def test_a_shortlist_loses_little():
    problem = replace(simulated_problem("random_maze", 100, "state")[0], model=Model(Normal()))
    outlook, rng = outlook_of(problem, 300), np.random.default_rng(0)
    whole, brief = (asker_of(problem, work=work).best(outlook, "action", rng)[0].score for work in (1e9, 0))
    assert brief > 0.9 * whole


def test_a_batch_skips_a_twin():
    outlook = outlook_of(TINY, 500)
    first = expit(outlook.draws["weights"] @ np.array([[1, 0, 0], [-1.1, 0, 0], [0, 1, 0], [0, 0, 1]]).T)
    pool = rules.Pool(np.stack([first, 1 - first], axis=2).reshape(500, -1), 2 * np.arange(5))
    assert rules.unlike(outlook, pool, np.array([4.0, 3, 2, 1]), 4).tolist() == [0, 2, 3]


def test_made_up_paths_are_possible():
    problem = episodic_problem("state", Model(Normal()))
    paths, dynamics = (
        made_up(outlook_of(problem, 20), np.arange(3), np.random.default_rng(0)),
        problem.dynamics,
    )
    acts = np.flatnonzero(~paths.last)
    assert (paths.pair[paths.last] == -1).all() and dynamics.real[paths.pair[acts]].all()
    assert (dynamics.state[paths.pair[acts]] == paths.state[acts]).all()
    assert dynamics.continuing[paths.pair[acts], paths.state[acts + 1]].min() > 0


def running_gap():
    """Of the running means and sds from exact ones, in sds, after answers of both kinds."""
    problem, rng, size = episodic_problem("state", Model(Normal())), np.random.default_rng(0), 200_000
    gaps = np.repeat([[1.0, -0.9, 0, 0], [0, 1, 0.9, -1.9]], 5, axis=0)
    particles = Particles(problem, True, True, rng, size=2000)
    for pair, gap in zip(np.repeat(np.arange(8), problem.counts.astype(int)), gaps, strict=True):
        particles.absorb(np.eye(8)[pair])
        particles.absorb(gaps=sparse.csr_array(gap[None]))
    exact = np.c_[rng.normal(size=(size, 4)), rng.gamma(1, size=size), np.abs(rng.standard_t(4, size))]
    log_density = reference_log_likelihood(problem, exact[:, :4], exact[:, 4], np.ones(size))
    log_density += log_expit(exact[:, 4:].prod(axis=1)[:, None] * (exact[:, :4] @ gaps.T)).sum(axis=1)
    ours = np.column_stack([particles.draws[name] for name in ("weights", "eta", "eta_ratio")])
    (mean, sd), (own_mean, own_sd) = (
        (share @ x, np.sqrt(share @ (x - share @ x) ** 2))
        for x, share in ((exact, softmax(log_density)), (ours, particles.outlook().share))
    )
    assert 1 / np.sum(particles.outlook().share ** 2) > 990
    return np.max(np.abs([own_mean - mean, own_sd - sd])[:, :5] / sd[:5])


def forget_the_weights(monkeypatch):
    """A wrong sampler, which drops the weights where it should resample and move."""

    def renew(particles):
        particles.log_weight = 0 * particles.log_weight

    monkeypatch.setattr(Particles, "_renew", renew)


def test_running_draws_match_importance_sampling(monkeypatch):
    assert running_gap() < 0.15
    forget_the_weights(monkeypatch)
    assert running_gap() > 0.5


def test_threads_change_no_draw():
    problem = simulated_problem("random_maze", 25, "state", length=10)[0]
    alone, shared = (Particles(problem, False, True, np.random.default_rng(0), n, 100) for n in (1, 3))
    for particles in (alone, shared):
        particles.absorb(problem.counts)
    assert np.array_equal(alone.x, shared.x)


@pytest.mark.full
def test_calibration_under_adaptive_questions(monkeypatch):
    """By the rank of the truth's log-likelihood, which is the first to show draws that lag behind."""

    def p_values(seeds):
        found = np.array([ranks(("action", "comparison"), seed, 4, 8, 200) for seed in range(seeds)])
        return [stats.kstest((column + 0.5) / 100, "uniform").pvalue for column in found[:, :, -1].T]

    assert min(p_values(30)) > 0.01
    forget_the_weights(monkeypatch)
    assert p_values(30)[0] < 0.01
