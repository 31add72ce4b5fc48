"""The utility of a running total, against known answers and the enumeration of paths."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irlx
from irlx.data.features import Features, needed_rows
from irlx.data.mdp import MDP
from irlx.data.totals import with_totals
from irlx.data.unroll import Spots, unroll
from irlx.mdp.dynamics import Dynamics
from irlx.model.written.columns import BEFORE
from irlx.model.written.formula import Formula
from irlx.model.written.total import Total, rise
from scripts.preferences import BETS, bets

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
ETA = {"parameters": {"eta": "lognormal(0, 2)"}}
STUDY = bets(np.random.default_rng(0), np.log, 8, 30)


def bettor(utility, **changes):
    return irlx.fit(**STUDY | {"model": BETS | ETA | {"utility": utility}, "method": "maxent"} | changes)


@pytest.mark.parametrize(
    ("utility", "values"),
    [("log(total)", [0.2616, 0.3571, 0.3924, 0.3348]), ("total", [14.25, 18.031, 21.812, 25.594])],
)
def test_the_bettors_values(utility, values):
    """Under the logarithm the best stake is Kelly's half."""
    fit = bettor(utility)
    problem, table = fit.belief.problem, fit.study.mdp.pair_table(np.arange(fit.study.mdp.dynamics.n_pairs))
    q = problem.planner.optimal_q(problem.basis.reward(np.zeros(1)))
    np.testing.assert_allclose(
        q[table["step"] == 0][np.argsort(table.query("step == 0")["action"])], values, rtol=3e-4
    )
    assert set(fit.policy.query("step == 1")["total"]) == {"4", "8", "12", "16", "20", "24", "28"}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 3), st.sampled_from([0.8, 1.0]))
def test_values_match_the_enumeration_of_paths(seed, horizon, depth, gamma):
    """Gains go by the state, the pair or the transition, and some steps end the episode in a state that has actions."""
    rng, keys = np.random.default_rng(seed), ("state", "action", "next_state")[:depth]
    p, gain = (
        rng.dirichlet(np.ones(4), (4, 2)) * [[[1]], [[1]], [[1]], [[0]]],
        rng.integers(4, size=(4, 2, 4)) / 10,
    )
    gain, ends = gain[:, : 1 + (depth > 1), : 1 + 3 * (depth > 2)] + 0 * p, rng.random(p.shape) < 0.2
    root = MDP.numbered(Dynamics.from_transitions(4, *np.nonzero(p), p[p > 0], ends[p > 0]))
    needed, mixture = needed_rows(root, keys)
    given = np.array([[gain[(*row, 0, 0)[:3]]] for row in needed])
    rule = Total(formula="x", start=1, keys=keys, aliases={}).rule(
        root, Features(["x"], keys, given, mixture @ given)
    )
    mdp = with_totals(unroll(root, horizon, Spots(np.empty(0, int), None), False), rule, np.array([0]))
    totals = mdp.totals
    before = totals.values[totals.before]
    q = mdp.planner(gamma).optimal_q(totals.mixture @ np.log(rule.after(totals.row, before) / before))

    @cache
    def value(s, total, left):
        if s == 3 or not left:
            return np.log(1 + gain[s, 0, 0] / total) * (depth == 1)
        return max(action_value(s, a, total, left) for a in range(2))

    def action_value(s, a, total, left):
        after = total + gain[s, a]
        later = [value(t, after[t], 0 if ends[s, a, t] else left - 1) for t in range(4)]
        return p[s, a] @ (np.log(after / total) + gamma * np.array(later))

    start = mdp.unrolled.find(np.array([0]), None, 0)[0]
    np.testing.assert_allclose(
        q[mdp.dynamics.state == start], [action_value(0, a, 1, horizon) for a in range(2)], atol=1e-9
    )
    assert np.diff(totals.values).min(initial=1) > 0.09  # 0.1 + 0.2 is 0.3


@pytest.mark.parametrize(
    ("text", "paid"),
    [
        ("log(total)", np.log(5 / 3)),
        ("2 * (total**2 - cost) / 4 + cost", 8 + 3.5),
        ("where(cost > 1, total - cost, 0)", 2 - 7),
        ("total * total * cost", 16 * 7),
    ],
)
def test_terms_without_the_total_are_paid_each_step(text, paid):
    named = {"total": 5.0, BEFORE: 3.0, "cost": 7.0}
    assert rise(Formula.parse(text, "")).evaluate(lambda step: named[step.value]) == pytest.approx(paid)


def test_a_saved_fit_predicts_for_other_odds():
    irlx.save(bettor("log(total)"), "fit")
    fair = STUDY["transitions"].assign(probability=0.5)
    first = irlx.load("fit").predict(fair).policy.query("step == 0")
    assert first["action"][first["mean"].idxmax()] == "0"


DEMOS, MISSED = STUDY["demos"], STUDY["demos"].astype({"action": object})
MISSED.loc[0, "action"] = None
BAD = {
    "utility is not finite for .* as the total goes from": ("log(total - 2)", {}),
    "over 10,000 values": ("total", {"horizon": None, "gamma": 0.9}),
    "follows a missed one": ("total", {"demos": MISSED}),
    "--independent": (
        "total",
        {
            "independent": True,
            "horizon": None,
            "gamma": 0.9,
            "model": ETA | {"total": "0 * change", "utility": "total"},
        },
    ),
    "does not name `total`": ("change", {}),
    "columns alone": ("", {"model": {"total": "a * change", "utility": "total", "parameters": {"a": 1}}}),
    "total is not finite": ("", {"model": ETA | {"total": "1 / change", "utility": "total"}}),
    "goes with `total`": ("", {"model": ETA | {"total_start": 3, "utility": "change"}}),
    "'coins' is neither": ("", {"model": "log_total"}),
}


@pytest.mark.parametrize("says", BAD)
def test_bad_input_is_refused_before_any_work(says, monkeypatch):
    monkeypatch.setattr("irlx.fitting.infer.estimate", lambda *_: pytest.fail("it was not refused"))
    with pytest.raises(irlx.InputError, match=says):
        bettor(BAD[says][0], **BAD[says][1])


def test_a_column_called_total_is_no_condition():
    fit = bettor("log(total)", demos=DEMOS.assign(total=16))
    pd.testing.assert_frame_equal(fit.parameters, bettor("log(total)").parameters)
    assert "total" in " ".join(fit.summary["notes"])
