"""`compare`, against leaving out by quadrature and by refitting."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_expit, logsumexp, softmax

import irlx
from irlx.analysis import loo
from scripts import uses
from tests.helpers import irlx_command, read, write

X = np.array([-1.5, -0.5, 0.3, 1.0, 2.0, 3.0])
COUNTS = np.array([[1, 4], [2, 2], [3, 2], [3, 1], [4, 0], [1, 1], [0, 0]])
P = np.zeros((7, 2, 7))
P[..., -1] = 1
MDP = irlx.from_arrays(P, axes=uses.AXES, terminal=[6])
ROWS = np.random.default_rng(0).permutation(np.repeat(np.arange(14), COUNTS.ravel()))
DEMOS = pd.DataFrame({"subject": np.arange(24) // 4, "state": ROWS // 2, "action": ROWS % 2})


def logit(x=X, demos=DEMOS, **keys):
    features = np.zeros((7, 2, 1))
    features[:6, 0, 0] = x
    return irlx.fit(MDP, demos, features=features, gamma=0, independent=True, population="pooled", **keys)


def exact(x, groups, scale):
    """Each group's score under the posterior of the others, on a grid."""
    w = np.linspace(-12, 12, 4801)[:, None]
    each = log_expit(w * x[DEMOS["state"]] * (1 - 2 * DEMOS["action"].to_numpy()))
    each = each @ (groups[:, None] == np.unique(groups))
    joint = each.sum(axis=1, keepdims=True) - (w / scale) ** 2 / 2
    return logsumexp(joint, axis=0) - logsumexp(joint - each, axis=0)


@pytest.fixture(scope="module")
def fits():
    keys = {"prior": {"name": "normal", "scale": 2}, "method": {"name": "hmc", "samples": 1200}}
    return {"linear": logit(**keys), "sign": logit(np.sign(X), **keys)}


@pytest.mark.parametrize("unit", ["decision", "subject"])
def test_scores_and_errors_match_quadrature(fits, unit):
    groups = np.arange(24) if unit == "decision" else DEMOS["subject"].to_numpy()
    scores = {"linear": exact(X, groups, 2), "sign": exact(np.sign(X), groups, 2)}
    table = irlx.compare(fits, unit=None if unit == "decision" else unit)
    order = sorted(scores, key=lambda name: -scores[name].sum())
    assert list(table["fit"]) == order and set(table["unit"]) == {unit}
    for row in table.itertuples():
        own, gap = scores[row.fit], scores[row.fit] - scores[order[0]]
        expected = [f(x) for x in (own, gap) for f in (np.sum, lambda x: np.std(x, ddof=1) * len(x) ** 0.5)]
        assert [row.elpd, row.se, row.difference, row.difference_se] == pytest.approx(expected, abs=0.15)
        assert fits[row.fit].summary["log_likelihood"] > row.elpd + 0.5  # what not leaving out would give


def test_where_the_pareto_check_fails_it_refits(fits, monkeypatch):
    monkeypatch.setattr(
        loo, "_smoothed", lambda log_weights: (np.zeros_like(log_weights), np.ones(len(log_weights)))
    )
    table = irlx.compare(fits, unit="subject").set_index("fit")
    assert table["elpd"]["linear"] == pytest.approx(exact(X, DEMOS["subject"].to_numpy(), 2).sum(), abs=0.15)
    assert table["refitted"]["linear"] == 6 and "Pareto check failed for 6" in table.attrs["notes"][0]


def test_a_decision_with_great_leverage_is_refitted():
    x = np.r_[X[:5], -30]
    demos = DEMOS[(DEMOS["state"] < 5) | (DEMOS["action"] == 0)]
    prior = {"name": "normal", "scale": 2}
    table = irlx.compare({"far": logit(x, demos, prior=prior), "near": logit(X, demos, prior=prior)})
    assert table["refitted"][0] >= 1 and list(table["fit"]) == ["near", "far"] and table["difference"][1] < -2


def test_maxent_is_scored_under_a_flat_prior_with_aic_and_bic(fits):
    fit = logit(method="maxent")
    row = irlx.compare(fits | {"maxent": fit}).set_index("fit").loc["maxent"]
    assert row["elpd"] == pytest.approx(exact(X, np.arange(24), np.inf).sum(), abs=0.1)
    deviance = -2 * fit.summary["log_likelihood"]
    assert [row["aic"], row["bic"]] == pytest.approx([deviance + 2, deviance + np.log(24)])


@pytest.mark.full
def test_it_picks_the_true_agent():
    assert sum(map(uses.picks_true_agent, range(4))) == 4


def test_a_failed_check_of_history_makes_episodes_the_unit():
    case, rng = uses.draw_case(2)
    q = uses.optimal_q(case, case.p)
    demos = uses.demonstrate(
        case, lambda _, last: softmax(q + 2 * np.eye(q.shape[1])[last], axis=1), [30] * 40, rng
    )
    keys = {"method": "maxent", "prior": None}
    two = [
        uses.fit_case(case, demos.drop(columns="subject"), features=case.features[..., :k], **keys)
        for k in (2, 3)
    ]
    table = irlx.compare(two)
    assert table["unit"][0] == "episode" and table.attrs["units"] == 40


def test_held_out_scores_have_standard_errors():
    two = [logit(x, method="maxent", holdout=DEMOS[:20]) for x in (X, np.sign(X))]
    scores = [np.log(fit.policy["predicted"].to_numpy()[ROWS[:20]]) for fit in two]
    assert two[0].summary["holdout"]["se"] == pytest.approx(scores[0].std(ddof=1) * 20**0.5)
    gap = (scores[0] - scores[1]).std(ddof=1) * 20**0.5
    assert list(irlx.compare(*two)["holdout_difference_se"]) == pytest.approx([0, gap])


def test_held_out_errors_are_clustered_by_subject():
    held = pd.DataFrame({"subject": np.arange(120) // 10, "state": 4, "action": np.arange(120) // 10 % 2})
    fit = logit(method="maxent", holdout=held)
    totals = 10 * np.log(fit.policy["predicted"].to_numpy()[8 + np.arange(12) % 2])
    assert fit.summary["holdout"]["se"] == pytest.approx(totals.std(ddof=1) * 12**0.5)
    assert "standard errors by subject" in str(fit)


def test_the_command(fits):
    others = {
        "=shuffled": logit(demos=DEMOS[::-1], method="maxent"),
        "fewer": logit(demos=DEMOS[1:], method="maxent"),
        "flipped": logit(demos=DEMOS.assign(action=1 - DEMOS["action"]), method="maxent"),
        "cloning": logit(method="cloning"),
    }
    for name, fit in (fits | others).items():
        irlx.save(fit, name, figures=False)
    printed = irlx_command("compare linear sign =shuffled --out table.csv").out
    assert "Leaving out one decision at a time, of 24" in printed and "do not separate" in printed
    table = read("table.csv")
    assert list(table)[:5] == ["fit", "elpd", "se", "difference", "difference_se"]
    assert "'=shuffled" in set(table["fit"]) and table["elpd"].is_monotonic_decreasing
    irlx_command("compare linear sign --out table.csv --overwrite")
    for arguments, message in {
        "linear fewer": "different data, so their scores cannot be compared: one has 24 decisions",
        "linear flipped": "one has 1 choices of '0' in state '0', and the other 4",
        "linear cloning": "has no likelihood",
        "linear": "at least two",
        "linear nowhere": "not the folder of a fit",
        "linear sign --unit day": "choose from decision, episode, subject",
        "linear sign --out table.csv": "already exists",
        f"linear sign --overwrite --out {write('mine', 'mine.csv')}": "not an earlier table",
    }.items():
        assert message in irlx_command(f"compare {arguments}", expect=2).err
    assert Path("mine.csv").read_text() == "mine"
