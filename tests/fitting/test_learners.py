"""Whole fits of learners."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import irlx
from scripts.learners import HIDDEN, bandits, ring, tables
from scripts.plain_learner import PlainLearner, Step
from tests.helpers import BRIEF, irlx_command, read, real_data, summary_of

ARMS = {"start": {0: {}, 1: {}}}
SIZE = 40_000
brief = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")


def one_bandit(trials=60, seed=0):
    return bandits(np.random.default_rng(seed), np.array([0.3]), np.array([4.0]), trials).drop(
        columns="subject"
    )


def followed(demos, **p):
    return PlainLearner(ARMS, **p).follow(
        [Step("start", x.action, x.reward, None)] for x in demos.itertuples()
    )


def gap(found, log_weights, draws):
    share = softmax(log_weights)
    mean, sd = share @ draws, np.sqrt(share @ draws**2 - (share @ draws) ** 2)
    return max(np.max(np.abs(found.mean(axis=0) - mean) / sd), np.max(np.abs(np.log(found.std(axis=0) / sd))))


def test_a_bandit_matches_importance_sampling():
    demos, draws = one_bandit(), np.random.default_rng(1).normal([0, 1], [1.5, 1], (SIZE, 2))
    log_weights = np.log(followed(demos, rate=expit(draws[:, 0]), eta=np.exp(draws[:, 1]))).sum(axis=0)

    def found(demos):
        rate, eta = irlx.fit(demos=demos, model="delta").draws["parameters"].reshape(-1, 2).T
        return gap(np.c_[logit(rate), np.log(eta)], log_weights, draws)

    assert found(demos) < 0.12 < 0.25 < found(pd.concat(demos.assign(block=i) for i in range(2)))


def test_hidden_rewards_match_importance_sampling():
    rng, moves = np.random.default_rng(2), ring(3)
    learner, reward = PlainLearner(moves, gamma=0.8, rate=0.4, eta=2.0), [1.0, -1.0, 0.0]
    episodes = [learner.play(i % 3, 8, lambda s, *_: reward[s], rng) for i in range(5)]
    draws = rng.normal([0, 0, 0, 0, 0.5], [1, 1, 1, 1, 0.5], (SIZE, 5))
    each = PlainLearner(moves, gamma=0.8, rate=expit(draws[:, 3]), eta=np.exp(draws[:, 4]))
    log_weights = np.log(
        each.follow([x._replace(outcome=draws[:, x.state]) for x in own] for own in episodes)
    ).sum(axis=0)

    def found(**keys):
        fit = irlx.fit(**HIDDEN | keys, **tables(moves, episodes))
        return gap(fit.draws["weights"].reshape(-1, 5)[:, :3], log_weights, draws[:, :3])

    assert found() < 0.15 < 0.25 < found(gamma=0.0)


@pytest.mark.rendered
def test_a_bandit_needs_one_file_and_gives_each_trials_signals(quick_fits):
    (demos := one_bandit(200)).to_csv("trials.csv", index=False)
    said = irlx_command("fit --model delta --demos trials.csv --set rate=0.3 --out fit").out
    trials = read("fit/trials.csv")
    learner = PlainLearner(ARMS, rate=0.3)
    learner.follow([Step("start", x.action, x.reward, None)] for x in demos.itertuples())
    np.testing.assert_allclose(trials["prediction_error"], learner.errors, atol=1e-5)
    np.testing.assert_allclose(trials["value"] + trials["prediction_error"], demos["reward"], atol=1e-5)
    assert list(trials["trial"]) == list(range(1, 201)) and "MISFIT" not in said
    assert {"learning", "staying"} <= {check["name"] for check in summary_of("fit")["checks"]}
    assert Path("fit/figures/learning.png").stat().st_size > 10_000


def test_the_checks_catch_one_who_leaves_after_a_win_and_repeats_a_side(quick_fits):
    demos = one_bandit(400)
    demos["action"] = np.arange(400) // 8 % 2
    assert irlx.fit(demos=demos, model="delta").failed_checks


@brief
def test_a_missed_trial_is_skipped_and_counted_and_a_block_starts_afresh():
    demos = one_bandit(40).assign(block=np.arange(40) // 20)
    gaps = demos.astype(object)
    gaps.loc[[3, 25], ["action", "reward"]] = None
    fit, kept = irlx.fit(demos=gaps, model="delta", method=BRIEF), demos.drop([3, 25])
    rate, eta = fit.draws["parameters"][0].T
    each = [followed(own, rate=rate, eta=eta) for _, own in kept.groupby("block")]
    np.testing.assert_allclose(fit.draws["log_likelihood"][0], np.log(np.vstack(each)).sum(axis=0))
    assert "Skipped 2 rows" in fit.text and list(fit.trials["trial"]) == list(kept.index % 20 + 1)


@brief
def test_a_named_order_sorts_the_trials_and_an_unnamed_one_is_refused():
    demos = one_bandit(30).assign(trial=range(30))
    plain = irlx.fit(demos=demos.drop(columns="trial"), model="delta", method=BRIEF)
    backwards = irlx.fit(demos=demos[::-1], model="delta", method=BRIEF, columns={"order": "trial"})
    pd.testing.assert_frame_equal(backwards.parameters, plain.parameters)
    with pytest.raises(irlx.InputError, match="trial goes back"):
        irlx.fit(demos=demos[::-1], model="delta")


@pytest.mark.parametrize(
    ("change", "more", "says"),
    [
        (lambda x: x.assign(count=2), "", "'count'.*order of time"),
        (lambda x: x, "--independent", "order of time"),
        (lambda x: x.assign(reward=x["reward"].mask(x.index == 4)), "", "line 6.*reward"),
        (lambda x: x.drop(columns="reward"), "", "reward"),
        (lambda x: x, "gamma=0.9", "gamma would be ignored"),
    ],
)
def test_bad_records_are_refused_by_their_cause(change, more, says):
    change(one_bandit()).to_csv("trials.csv", index=False)
    said = irlx_command(f"fit --model delta --demos trials.csv --out fit {more}", expect=2).err
    assert pd.Series([" ".join(said.split())]).str.contains(says).all(), said


@brief
@pytest.mark.parametrize(
    "command", ["simulate --fit fit --out new", "recover fit --out new", "predict fit --out new"]
)
def test_logged_outcomes_cannot_be_simulated(command):
    irlx.save(irlx.fit(demos=one_bandit(), model="delta", method=BRIEF), "fit", figures=False)
    assert "outcome" in irlx_command(command, expect=2).err and not Path("new").exists()


@pytest.mark.full
def test_groups_of_learners_differ_in_their_rate_and_losses_can_weigh_more(quick_fits):
    rng, slow = np.random.default_rng(3), np.arange(24) % 2 == 0
    demos = bandits(
        rng, expit(np.where(slow, -1.5, 1) + rng.normal(0, 0.3, 24)), rng.lognormal(1.5, 0.2, 24), 150
    )
    people = pd.DataFrame({"subject": range(24), "group": np.where(slow, "slow", "quick")})
    fit = irlx.fit(demos=demos, subjects=people, model="delta")
    rate = fit.groups.query("parameter == 'rate'").set_index("group")
    assert fit.converged and not fit.failed_checks
    assert rate["q95"]["group=slow"] < 0.3 < 0.55 < rate["q05"]["group=quick"]


@pytest.mark.full
def test_recover_serves_a_learner_whose_outcomes_are_features(quick_fits):
    rng = np.random.default_rng(4)
    moves = {"start": {"left": {"win": 0.7, "lose": 0.3}, "right": {"win": 0.3, "lose": 0.7}}}
    learners = [PlainLearner(moves, rate=x, eta=4.0) for x in np.linspace(0.05, 0.9, 12)]
    episodes = [
        one.play("start", 1, lambda *x: 1 * (x[2] == "win"), rng) for one in learners for _ in range(200)
    ]
    study = tables(moves, episodes)
    study["demos"]["subject"] = study["demos"]["episode"] // 200
    study["features"] = study["transitions"].drop(columns="probability").assign(reward=[1, 0] * 2)
    irlx.save(
        irlx.fit(**study, terminal=["win", "lose"], model="delta", population="normal"), "fit", figures=False
    )
    irlx_command("recover fit --runs 3 --jobs 1 --out recovered")
    rate = read("recovered/recovery.csv").set_index("parameter").loc["rate"]
    assert rate["correlation"].max() > 0.6 and rate["coverage"].max() > 0.7


def two_step(**keys):
    folder = real_data("two_step")
    return irlx.fit(folder / "transitions.csv", folder / "demos.csv", terminal=["end"], **keys)


@pytest.mark.full
def test_the_two_step_task_matches_numpyro():
    fit = two_step(model="two_step")
    found = fit.population.set_index(["term", "parameter"])["mean"]
    expected = {  # means and sds, from the folder's README
        "mean": [(2.06, 0.74), (0.80, 0.76), (2.62, 0.67), (1.098, 0.122), (0.450, 0.123)],
        "spread": [(3.33, 0.65), (1.39, 0.80), (2.35, 0.65), (0.520, 0.091), (0.576, 0.105)],
    }
    assert fit.converged
    for term, figures in expected.items():
        for name, (mean, sd) in zip(("rate", "trace", "planning", "eta", "stickiness"), figures, strict=True):
            assert abs(found[term, name] - mean) < sd / 2


@pytest.mark.full
def test_a_learner_beats_a_planner_in_the_two_step_task():
    planner = two_step(gamma=1, ignore=["coin"], reward="state_action", population="normal")
    table = irlx.compare({"learner": two_step(model="two_step"), "planner": planner}).set_index("fit")
    assert table["difference"]["planner"] < -4 * table["difference_se"]["planner"]
