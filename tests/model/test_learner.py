"""A learner's likelihood, its gradient and its simulator, against a plain loop."""

import numpy as np
import pytest
from scipy import stats

import irlx
from irlx.model.each_subject import SubjectLikelihood, Subjects
from scripts.learners import tables
from scripts.plain_learner import PlainLearner, Step
from tests.model.test_pairs import SHORT, shrink

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
MOVES = {
    "a": {"x": {"a": 0.3, "b": 0.7}, "y": {"c": 0.6, "b": 0.4}},
    "b": {"x": {"a": 0.5, "c": 0.5}, "y": {"b": 0.6, "end": 0.4}, "z": {"end": 1.0}},
    "c": {"x": {"a": 0.8, "end": 0.2}, "y": {"c": 0.5, "b": 0.5}},
}
SHARES = ("rate", "rate_down", "trace", "planning", "forgetting", "gamma", "lapse")
PRIORS = dict.fromkeys(SHARES, "logitnormal(0, 1)") | dict.fromkeys(
    ("initial", "habit", "bonus"), "normal(0, 1)"
)
PRIORS |= dict.fromkeys(("eta", "aversion"), "lognormal(0, 0.5)")
MODEL = {
    "utility": "where(gain < 0, aversion * gain, gain)",
    "bias": "habit * repeated * (1 + first_step) + bonus / (1 + tries)",
    "parameters": PRIORS,
}


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    shrink(monkeypatch)


def plain(p, sarsa):
    def bias(state, action, repeated, tries, opens):
        return p["habit"] * repeated * (1 + opens) + p["bonus"] / (1 + tries)

    return PlainLearner(MOVES, sarsa, bias, **p)


def chances(p, sarsa, episodes):
    felt = [
        [x._replace(outcome=x.outcome * p["aversion"] ** (x.outcome < 0)) for x in own] for own in episodes
    ]
    return (learner := plain(p, sarsa)).follow(felt), learner


def natural(fit, weights):
    return {name: fit.belief.written.value(name, weights) for name in PRIORS}


@pytest.mark.parametrize("update", ["q_learning", "sarsa"])
def test_every_part_of_the_rule_and_its_gradient_match_a_plain_loop(update):
    rng, sarsa = np.random.default_rng(0), update == "sarsa"
    walker = PlainLearner(MOVES, rate=0.0)
    episodes = [walker.play("abc"[i % 3], 7, lambda *_: rng.normal(), rng) for i in range(25)]
    study = tables(MOVES, episodes)
    study["demos"] = study["demos"].assign(gain=[x.outcome for own in episodes for x in own], subject="s")
    fit = irlx.fit(
        **study,
        terminal=["end"],
        model=MODEL,
        agent={"name": "learner", "update": update},
        method=SHORT | {"name": "hmc"},
    )
    draws = fit.draws["weights"][0]
    found, learner = chances(natural(fit, draws), sarsa, episodes)
    np.testing.assert_allclose(fit.draws["log_likelihood"][0], np.log(found).sum(axis=0))
    np.testing.assert_allclose(fit.trials["probability"], found.mean(axis=1))
    np.testing.assert_allclose(fit.trials["prediction_error"], np.mean(learner.errors, axis=1), atol=1e-9)
    wrong = np.log(chances(natural(fit, draws), not sarsa, episodes)[0]).sum(axis=0)
    assert np.abs(wrong - fit.draws["log_likelihood"][0]).max() > 0.01

    x, steps = rng.normal(size=len(PRIORS)), 1e-6 * np.eye(len(PRIORS))
    up, down = (np.log(chances(natural(fit, x + h), sarsa, episodes)[0]).sum(axis=0) for h in (steps, -steps))
    gradient = SubjectLikelihood(Subjects(fit.belief.problem))(x[None], np.ones(1))[1]
    np.testing.assert_allclose(gradient[0, : len(x)], (up - down) / 2e-6, atol=1e-5)


@pytest.mark.parametrize("update", ["q_learning", "sarsa"])
def test_simulated_learners_choose_as_the_plain_loop_expects(update):
    """Under the right rule, each choice's log-likelihood ratio less its expectation has mean 0."""
    rng, sarsa, pays = (
        np.random.default_rng(1),
        update == "sarsa",
        {"a": -1.0, "b": 0.5, "c": 2.0, "end": 0.0},
    )
    p = dict(zip(SHARES, [0.9, 0.6, 0.7, 0.2, 0.2, 0.9, 0.02], strict=True))
    p |= {"initial": 0.5, "habit": 0.3, "bonus": 1.0, "eta": 2.0, "aversion": 2.0}
    study = tables(MOVES, [PlainLearner(MOVES, rate=0.0).play("a", 8, lambda *_: 0, rng) for _ in range(600)])
    features = (
        study["transitions"].drop(columns="probability").assign(gain=lambda x: x["next_state"].map(pays))
    )
    model = MODEL | {"parameters": p | {"eta": "lognormal(0.6931, 0.0001)"}}
    fit = irlx.fit(
        **study,
        features=features,
        terminal=["end"],
        model=model,
        agent={"name": "learner", "update": update},
        method=SHORT | {"name": "hmc"},
    )
    rows = fit.simulate().dropna(subset="action")

    def z(p, other):
        learners, total, variance = (plain(p, sarsa), plain(other, sarsa)), 0.0, 0.0
        for _, own in rows.groupby("episode", sort=False):
            for t, x in enumerate(own.itertuples(), 1):
                each, rival = (one.chances(x.state) for one in learners)
                log, gain = np.log(each / rival), pays[x.next_state]
                total += log[list(MOVES[x.state]).index(x.action)] - each @ log
                variance += each @ log**2 - (each @ log) ** 2
                for one in learners:
                    one.take(Step(x.state, x.action, gain * 2 ** (gain < 0), x.next_state), t == len(own))
        return abs(total) / np.sqrt(variance)

    wrong = p | {"rate_down": 0.3, "trace": 0.3, "habit": 0.1}
    assert z(p, wrong) < stats.norm.isf(0.001) < z(wrong, p)
