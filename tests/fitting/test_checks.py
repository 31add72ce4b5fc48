"""Each check finds the misfit that it is for, and passes data from the model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import irlx
from irlx.analysis import checks
from irlx.analysis.replicates import Episodes
from irlx.mdp.dynamics import Dynamics
from irlx.model.decisions import Decisions
from scripts import uses
from tests.fitting.helpers import frame, real_data


def failed(fit):
    return {check["name"] for check in fit.summary["checks"] if not check["passed"]}


def fitted(seed, behave, cuts=(30,) * 200, keep=lambda demos: demos):
    """`behave` turns the true Q (S, A), the episode and the previous action into scores."""
    case, rng = uses.draw_case(seed)
    q = uses.optimal_q(case, case.p, soft=True)
    demos = uses.demonstrate(case, lambda *context: softmax(behave(q, *context), axis=1), cuts, rng)
    return uses.fit_case(case._replace(keys={"features": case.features}), keep(demos), method="maxent")


def test_data_from_the_model_pass():
    assert sum(uses.outcome(seed, "maxent").alarm for seed in range(24)) <= 1
    fit = fitted(0, lambda q, *_: q)
    names = ["choices", "episode_length", "episode_ending", "history", "dependence", "drift", "subjects"]
    assert [check["name"] for check in fit.summary["checks"]] == names and "MISFIT" not in str(fit)


def test_a_missing_feature():
    fit = fitted(2, lambda q, *_: q + np.eye(q.shape[1])[0] * (np.arange(len(q)) % 2)[:, None])
    assert failed(fit) == {"choices"}
    assert str(fit).splitlines()[2].startswith("MISFIT")


def test_repeating_the_last_action():
    assert "history" in failed(fitted(2, lambda q, _, last: q + np.eye(q.shape[1])[last]))


def test_unlike_subjects():
    assert "subjects" in failed(fitted(2, lambda q, episode, _: q * (0.5 + episode % 2)))


def test_subjects_who_share_no_state():
    rng = np.random.default_rng(0)
    x, subject = rng.normal(size=(1200, 2, 1)), np.arange(1200) // 12
    p = np.zeros((1201, 2, 1201))
    p[:, :, -1] = 1
    mdp = irlx.from_arrays(p, axes=uses.AXES, terminal=[1200])
    for spread, expected in ((0, set()), (1, {"subjects"})):
        taste = 0.5 + spread * rng.normal(size=100)[subject]
        action = np.argmax(x[..., 0] * taste[:, None] + rng.gumbel(size=(1200, 2)), axis=1)
        demos = pd.DataFrame({"subject": subject, "state": np.arange(1200), "action": action})
        features = np.concatenate([x, 0 * x[:1]])
        fit = irlx.fit(mdp, demos, features=features, independent=True, gamma=0, method="maxent")
        assert failed(fit) == expected


def test_only_long_episodes_were_kept():
    def long(demos):
        return demos[demos.groupby("episode")["state"].transform("size") > 60]

    assert "episode_length" in failed(fitted(0, lambda q, *_: q, (300,) * 400, long))


def test_an_ending_that_the_model_misses():
    """The transitions make the water a matter of luck, but every mouse gets there."""
    table = "state,action,next_state,probability\n" + "".join(
        f"hall,{action},{onto},{p}\n" for action in "ab" for onto, p in (("wet", 0.15), ("dry", 0.85))
    )
    table += "wet,drink,water,1\ndry,leave,home,1\n"
    demos = pd.DataFrame(
        [
            (i, *row)
            for i in range(80)
            for row in (("hall", np.random.default_rng(i).choice(["a", "b"])), ("wet", "drink"))
        ]
    )
    demos.columns = ["episode", "state", "action"]
    fit = irlx.fit(frame(table), demos, terminal=["water", "home"], method="maxent")
    (check,) = (check for check in fit.summary["checks"] if not check["passed"])
    assert check["name"] == "episode_ending" and check["observed"] in (0, 1)
    assert sorted([abs(check["observed"] - check[end]) for end in ("q05", "q95")])[0] > 0.7


def test_cut_offs_follow_the_kaplan_meier_estimate():
    p = np.zeros((2, 2, 2))
    p[0, 0, 0] = p[0, 1, 1] = 1
    lengths, quits = np.array([1, 2, 3, 4, 5]), np.array([True, False, True, False, True])
    episode, step = np.repeat(np.arange(5), lengths), np.concatenate([np.arange(n) for n in lengths])
    pair = (quits[episode] & (step == lengths[episode] - 1)).astype(int)
    seen = Decisions(3, pair, episode, step, 0 * step, np.ones(15))
    design, rng = Episodes(seen, Dynamics.from_dense(p), 100, longest=9), np.random.default_rng(0)
    cuts = design.cuts.draw(np.repeat(np.arange(5), 20_000), rng).reshape(5, -1)
    shares = np.array([[np.mean(row == cut) for cut in (2, 4, 9)] for row in cuts])
    expected = [[1 / 4, 3 / 8, 3 / 8], [1, 0, 0], [0, 1 / 2, 1 / 2], [0, 1, 0], [0, 0, 1]]
    assert shares == pytest.approx(np.array(expected), abs=0.01)


@pytest.mark.parametrize("cuts", [(30,) * 200, (6000,)])
def test_a_sample_of_long_data_gives_the_same_verdicts(cuts, monkeypatch):
    monkeypatch.setattr(checks, "MOST_ROWS", 2000)
    monkeypatch.setattr(checks, "LONGEST", 50)
    assert not failed(fitted(2, lambda q, *_: q, cuts))
    assert "history" in failed(fitted(2, lambda q, _, last: q + np.eye(q.shape[1])[last], cuts))


def test_real_mice_remember():
    folder = real_data("labyrinth")
    fit = irlx.fit(folder / "transitions.csv", folder / "train.parquet", reward="state", method="maxent")
    assert failed(fit) == {"choices", "history", "dependence", "drift"}
    assert "Choices depend on history" in "\n".join(str(fit).splitlines()[:8])
