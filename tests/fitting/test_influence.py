"""What a fit makes of awkward features, and what it says of its prior and of the settings that it was given."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import irlx
from irlx.mcmc.diagnostics import Diagnostics
from irlx.methods.hmc import HMC
from tests.helpers import DEMOS, FEATURES, QUICK, TRANSITIONS, frame, irlx_command, summary_of, write

OUTLIER = {"A": [(75, 1), (25, 2)], "B": [(10, 1), (0, 9999)]}
LEVELS = {"A": [(25, 100), (75, 101)], "B": [(25, 5000), (75, 5001)]}
TIMESTAMPS = {"A": [(75, 1_700_000_000), (25, 1_700_000_060)]}
SEPARATED = {"A": [(30, 1, 0), (0, 0, 0)], "B": [(30, 0, 1), (10, 0, 0)]}


def fit_menus(menus, ends=True, tabular=False, **keys):
    """Each menu lists its options as (count, x, perhaps y)."""
    rows = [
        (state, f"option {i}", *option)
        for state, options in menus.items()
        for i, option in enumerate(options)
    ]
    table = pd.DataFrame(rows, columns=["state", "action", "n", "x", "y"][: len(rows[0])])
    pairs = table[["state", "action"]]
    return irlx.fit(
        pairs.assign(next_state="end" if ends else "A", probability=1),
        pairs.loc[pairs.index.repeat(table["n"])],
        features=None if tabular else table.drop(columns="n"),
        terminal=["end"] if ends else [],
        independent=True,
        not_missing=[9999] if any(9999 in row for row in rows) else [],
        **{"gamma": 0} | keys,
    )


def words(fit):
    return " ".join(str(fit).split())


@pytest.mark.parametrize(("menus", "mean", "sd"), [(OUTLIER, -1.10, 0.23), (LEVELS, 1.10, 0.16)])
def test_the_default_prior_crushes_no_weight(menus, mean, sd):
    found = fit_menus(menus)
    assert found.converged and not found.summary["warnings"]
    assert list(found.weights.loc[0, ["mean", "sd"]]) == pytest.approx([mean, sd], abs=0.2 * sd)
    assert found.summary["prior_scale"]["x"] > 5
    assert "prior scale" in words(found)


@pytest.mark.parametrize(("method", "tolerance"), [("maxent", 1e-6), ("hmc", 0.05)])
@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize(("gamma", "bias"), [(0, 1), (0.9999, 1), (0.9, 0.5)])
def test_a_large_offset_hides_no_effect(gamma, bias, ends, method, tolerance):
    found = fit_menus(
        TIMESTAMPS, ends, gamma=gamma, method=method, present_bias=bias if method == "hmc" else 1
    )
    weight = found.weights["mean"][0]
    assert found.converged and found.weights["identified"][0]
    assert weight == pytest.approx(-np.log(3) / 60, rel=tolerance)
    assert list(found.policy["probability"]) == [1, 0] and found.policy["p_optimal"][1] < 0.01
    assert list(found.rewards["mean"]) == pytest.approx(
        [1_700_000_000 * weight, 1_700_000_060 * weight], rel=1e-12
    )


@pytest.mark.parametrize("prior", [None, {"scale": 10}])
@pytest.mark.parametrize("gamma", [0, 0.95])
def test_a_weight_that_only_the_prior_bounds_is_named(gamma, prior):
    found = fit_menus(SEPARATED, gamma=gamma, prior=prior)
    assert found.summary["unbounded"] == {"x": "above"} and not found.summary["prior_conflict"]
    assert list(found.weights["identified"]) == [False, True]
    assert "'x' goes: only the prior bounds it from above" in words(found)
    assert "no upper bound" in words(found)


def test_maxent_names_the_weight_that_diverges_and_warns():
    with pytest.warns(irlx.ConvergenceWarning):
        found = fit_menus(SEPARATED, method="maxent")
    assert "no finite maximum" in words(found) and "'x' goes: nothing bounds it from above" in words(found)
    assert list(found.weights["sd"]) == pytest.approx([np.nan, np.sqrt(1 / 30 + 1 / 10)], nan_ok=True)
    irlx.save(found, "fit")


@pytest.mark.parametrize(
    ("menus", "keys", "conflict"),
    [
        (LEVELS, {"prior": {"scale": 0.01}}, True),
        (LEVELS, {"prior": {"scale": 0.2}}, True),
        (LEVELS, {"prior": {"loc": 3, "scale": 0.3}}, True),
        (LEVELS, {"prior": {"scale": 0.001}, "eta_prior": "gamma"}, True),
        (LEVELS, {"prior": {"scale": 1}}, False),
        (LEVELS, {"prior": {"loc": 1, "scale": 0.01}}, False),
        (OUTLIER, {"prior": {"scale": 0.01}}, True),
        (OUTLIER, {"prior": "beta"}, True),
        (SEPARATED, {"prior": {"scale": 0.1}}, True),
    ],
)
def test_a_prior_that_conflicts_with_the_data_is_said_to(menus, keys, conflict):
    found = fit_menus(menus, **keys)
    assert found.summary["prior_conflict"] == conflict
    assert ("WARNING - The prior conflicts with the data. It holds 'x' at" in words(found)) == conflict


def test_only_the_crushed_weight_is_named():
    found = fit_menus({"A": [(75, 0.001, 0), (25, 0, 0)], "B": [(30, 0, 1), (10, 0, 0)]}, prior={"scale": 10})
    assert "'x'" in found.summary["warnings"][0] and "'y'" not in found.summary["warnings"][0]


@pytest.mark.parametrize("method", ["hmc", "maxent"])
@pytest.mark.parametrize("reward", ["state_action", "state"])
def test_a_tabular_prior_that_conflicts_with_the_data_is_said_to(reward, method):
    demos = pd.DataFrame(
        {"state": ["home", "road"] * 100, "action": ["go", "go"] * 90 + ["stay", "stay"] * 10}
    )
    keys = {"reward": reward, "method": method, "independent": True}
    assert not irlx.fit(frame(TRANSITIONS), demos, prior={"scale": 5}, **keys).summary["warnings"]
    tight = irlx.fit(frame(TRANSITIONS), demos, prior={"scale": 0.01}, eta_prior="fixed", **keys)
    assert "The priors conflict with the data" in words(tight)


def test_the_reward_of_an_action_that_nobody_takes_rests_on_the_prior():
    assert "1 of the actions went unchosen" in words(fit_menus(OUTLIER, tabular=True, method=QUICK))


def test_birl_objects_to_a_grid_that_is_coarser_than_the_posterior():
    with pytest.warns(irlx.ConvergenceWarning):
        assert "grid is too coarse" in words(fit_menus(LEVELS, method="birl"))
    assert fit_menus(LEVELS, method={"name": "birl", "step": 0.01}).converged


MODEL_KEYS = {"agent": "softmax", "prior": {"scale": 2}, "eta_prior": "fixed", "present_bias": 0.5}


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"method": "maxent", "agent": "softmax"}, "assumes agent=soft_bellman"),
        ({"method": "maxent", "prior": {"scale": 0.01}}, "with no prior"),
        ({"method": "maxent", "eta_prior": "gamma"}, "holds eta fixed"),
        ({"method": "birl", "eta_prior": {"value": 4}}, "method.confidence=1"),
        ({"method": "mh", "agent": "epsilon_greedy", "eta_prior": "fixed"}, "epsilon in place of eta"),
        *(
            ({"method": m, k: v}, "no model")
            for m in ("lp", "mwal", "cloning")
            for k, v in MODEL_KEYS.items()
        ),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(keys, reason):
    with pytest.raises(irlx.InputError, match=f"{list(keys)[-1]} would be ignored: .*{reason}"):
        fit_menus(LEVELS, **keys)


def test_the_summary_records_only_the_settings_that_were_used():
    found = fit_menus(LEVELS, method="maxent", agent="soft_bellman", eta_prior={"value": 2})
    assert found.weights["mean"][0] == pytest.approx(np.log(3) / 2)
    assert "prior" not in found.summary["settings"] and found.summary["prior_scale"] is None
    greedy = fit_menus(LEVELS, method="mh", agent="epsilon_greedy")
    assert "eta_prior" not in greedy.summary["settings"]


def test_the_command_line_sets_no_agent_of_its_own():
    files = {"transitions": TRANSITIONS, "demos": DEMOS, "features": FEATURES}
    irlx_command(
        "fit method=lp gamma=0.95 --out fit",
        *(f"--{k}={write(text, f'{k}.csv')}" for k, text in files.items()),
    )
    assert list(summary_of("fit")["settings"]) == ["method"]


def test_an_objection_is_the_reason_given_when_the_chains_mixed(monkeypatch):
    estimate = HMC.estimate

    def objecting(*arguments):
        found, diagnostics = estimate(*arguments), Diagnostics(900, 1.001, 7, ("A mode is missed.",))
        return replace(found, posterior=replace(found.posterior, diagnostics=diagnostics), converged=False)

    monkeypatch.setattr(HMC, "estimate", objecting)
    with pytest.warns(irlx.ConvergenceWarning):
        found = fit_menus(LEVELS)
    assert found.summary["divergences"] == 7
    assert "7 divergent trajectories), but: A mode is missed." in words(found)
    assert "max_samples" not in words(found)


@pytest.mark.parametrize(("truth", "fewest", "most"), [(1, 0, 2), (20, 20, 40)])
@pytest.mark.full
def test_conflicts_are_rare_if_the_weights_come_from_the_prior(truth, fewest, most):
    mdp, alarms = irlx.from_arrays(np.full((6, 3, 6), 1 / 6), axes="state,action,next_state"), 0
    for rng in map(np.random.default_rng, range(40)):
        features = rng.normal(size=(6, 3, 2))
        counts = rng.multinomial(10, softmax(features @ rng.normal(0, 0.3 * truth, 2), axis=1) / (1 + 1e-12))
        found = irlx.fit(mdp, counts=counts, features=features, gamma=0, prior={"scale": 0.3}, method=QUICK)
        alarms += found.summary["prior_conflict"]
    assert fewest <= alarms <= most
