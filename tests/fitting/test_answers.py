"""The numbers of a fit against independent ones, and what it says is not identified."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit

import irlx
from irlx.methods import METHODS
from tests.helpers import DEMOS, FEATURES, QUICK, TRANSITIONS, frame

SPREAD = ["mean", "sd", "q05", "q95"]
MANY = pd.DataFrame(
    [("home", "go")] * 12 + [("home", "stay")] * 8 + [("road", "go")] * 5 + [("road", "stay")] * 9,
    columns=["state", "action"],
)


def fit_features(change=lambda table: table, demos=MANY, **keys):
    features = change(frame(FEATURES).astype({"effort": float, "fun": float}))
    return irlx.fit(
        frame(TRANSITIONS),
        demos,
        features=features,
        independent=True,
        **{"method": QUICK, "gamma": 0.95} | keys,
    )


def one_choice(yes, no, **keys):
    """The chance of `yes` is expit(3 * weight)."""
    transitions = frame("state,action,next_state,probability\ns,yes,s,1\ns,no,s,1\n")
    demos, held = (
        pd.DataFrame({"state": "s", "action": ["yes"] * a + ["no"] * b}) for a, b in ((yes, no), (1, 4))
    )
    features = frame("state,action,x\ns,yes,3\ns,no,0\n")
    return irlx.fit(transitions, demos, features=features, holdout=held, gamma=0, **keys)


@pytest.mark.parametrize("prior", [None, {"scale": 0.3}])
def test_a_posterior_matches_quadrature_in_the_users_units(prior):
    found = one_choice(6, 2, prior=prior, method={"samples": 3000, "burn_in": 500})
    w = np.linspace(-5, 5, 20_001)
    before = stats.norm(0, 0.3) if prior else stats.t(4, 0, found.summary["prior_scale"]["x"])
    density = before.pdf(w) * expit(3 * w) ** 6 * expit(-3 * w) ** 2
    density /= density.sum()
    mean, yes = density @ w, density @ expit(3 * w)
    exact = [mean, np.sqrt(density @ (w - mean) ** 2), *np.interp([0.05, 0.95], density.cumsum(), w)]
    np.testing.assert_allclose(found.weights.loc[0, SPREAD].astype(float), exact, atol=0.12 * exact[1])
    np.testing.assert_allclose(
        found.rewards.loc[1, SPREAD].astype(float), 3 * np.array(exact), atol=0.4 * exact[1]
    )
    assert found.policy["p_optimal"][1] == pytest.approx(density[w > 0].sum(), abs=0.03)
    summary, estimate = found.summary, 3 * found.weights["mean"][0]
    assert summary["log_likelihood"] == pytest.approx(6 * log_expit(estimate) + 2 * log_expit(-estimate))
    assert summary["holdout_log_likelihood"] == pytest.approx(np.log(yes) + 4 * np.log(1 - yes), abs=0.15)
    assert summary["holdout"]["uniform_log_likelihood"] == pytest.approx(5 * np.log(0.5))
    assert summary["holdout"]["cloning_log_likelihood"] == pytest.approx(np.log(0.7) + 4 * np.log(0.3))


def test_maxent_gives_the_logit_estimate_and_its_standard_error():
    found = one_choice(6, 2, method="maxent")
    mean, sd = np.log(3) / 3, np.sqrt(1 / 6 + 1 / 2) / 3
    exact = [mean, sd, *stats.norm.ppf([0.05, 0.95], mean, sd)]
    np.testing.assert_allclose(found.weights.loc[0, SPREAD].astype(float), exact, rtol=1e-4)
    assert found.rewards["sd"][1] == pytest.approx(3 * sd, rel=1e-4)
    assert found.summary["holdout_log_likelihood"] == pytest.approx(np.log(0.75) + 4 * np.log(0.25), rel=1e-4)


@pytest.mark.parametrize("name", METHODS.built_in)
@pytest.mark.parametrize("reward", ["state_action", "state", "features"])
def test_every_method_serves_or_names_those_that_can(name, reward):
    fields = METHODS.load(name).model_fields
    keys = {
        "method": {"name": name} | {key: QUICK[key] for key in QUICK if key in fields},
        "features": frame(FEATURES) if reward == "features" else None,
    }
    keys |= {"reward": reward, "terminal": ["shop"], "independent": True, "gamma": 0.95}
    if (name, reward) in [("forest", "state"), ("forest", "features"), ("gmh", "features")]:
        with pytest.raises(irlx.InputError, match=r"Methods that can: .*hmc"):
            irlx.fit(frame(TRANSITIONS), MANY, **keys)
        return
    found = irlx.fit(frame(TRANSITIONS), MANY, **keys)
    np.testing.assert_allclose(found.policy.groupby("state")["probability"].sum(), 1)
    assert len(found.rewards) == (3 if reward == "state" else 4)
    assert found.rewards["mean"].notna().all() == (name not in ("cloning", "mwal"))
    assert f"Fitted with {name}" in str(found)
    irlx.save(found, "fit", figures=False)


# A chain amplifies the last digit, so it repeats itself only under a factor that rounds nothing.
@pytest.mark.parametrize(("method", "factor"), [("maxent", 1000), (QUICK, 1024)])
def test_a_features_units_change_only_its_weight(method, factor, tolerance=1e-6):
    plain, scaled = (
        fit_features(lambda t, c=c: t.assign(fun=t["fun"] * c), method=method) for c in (1, factor)
    )
    np.testing.assert_allclose(
        scaled.weights[SPREAD].mul([1, factor], axis=0), plain.weights[SPREAD], rtol=tolerance
    )
    np.testing.assert_allclose(scaled.rewards[SPREAD], plain.rewards[SPREAD], rtol=tolerance)
    pd.testing.assert_frame_equal(scaled.policy, plain.policy, rtol=tolerance)


@pytest.mark.parametrize("gamma", [0.9, 0.9999])
@pytest.mark.parametrize(
    ("column", "free"),
    [
        (lambda t: t["fun"], ["fun", "x"]),
        (7.0, ["x"]),
        (0.0, ["x"]),
        (lambda t: 2020 - t["fun"] / 9, ["fun", "x"]),
    ],
    ids=["equal", "constant", "zero", "affine"],
)
def test_redundant_features_are_named_and_get_no_standard_error(column, free, gamma):
    found = fit_features(lambda table: table.assign(x=column), method="maxent", gamma=gamma)
    weights = found.weights.set_index("feature")
    assert list(weights.index[~weights["identified"]]) == list(weights.index[weights["sd"].isna()]) == free
    assert ", ".join(map(repr, free)) in found.summary["not_identified"][0]
    without = fit_features(method="maxent", gamma=gamma).weights
    np.testing.assert_allclose(
        weights.loc["effort", SPREAD].astype(float), without.loc[0, SPREAD].astype(float), rtol=1e-3
    )


def test_a_sampler_names_redundant_features_too():
    found = fit_features(lambda table: table.assign(x=table["fun"]))
    assert list(found.weights["identified"]) == [True, False, False]
    assert str(found).count("not identified") == 2


def test_a_constant_feature_is_identified_once_episodes_can_end():
    found = fit_features(lambda table: table.assign(fun=1.0), method="maxent", terminal=["shop"])
    assert found.weights["identified"].all() and found.weights["sd"].notna().all()


def test_weights_that_the_visited_states_cannot_tell_apart_are_named():
    found = fit_features(demos=MANY[MANY["state"] == "home"])
    assert "visited" in found.summary["not_identified"][0]
    assert not found.weights["identified"].any()


@pytest.mark.parametrize(
    ("keys", "shift"),
    [
        ({}, "one number"),
        ({"terminal": ["shop"]}, None),
        ({"terminal": ["shop"], "reward": "state"}, "terminal"),
    ],
)
def test_a_shift_is_called_free_only_where_it_is(keys, shift):
    said = irlx.fit(frame(TRANSITIONS), frame(DEMOS), method="lp", **keys).summary["not_identified"]
    shifts = [sentence for sentence in said if sentence.startswith("Shifts")]
    assert shift in shifts[0] if shift else not shifts


def test_the_last_observation_changes_nothing():
    first, second = (
        irlx.fit(frame(TRANSITIONS), frame(d), method=QUICK) for d in (DEMOS, DEMOS + "b,shop,\n")
    )
    assert first.summary == second.summary and first.summary["decisions"] == 4
    pd.testing.assert_frame_equal(first.rewards, second.rewards)


def test_an_action_that_is_expected_often_and_never_chosen_may_be_impossible():
    counts = "state,action,count\nhome,go,300\nhome,stay,{}\nroad,go,300\nroad,stay,300\n"
    same = frame("state,action,moves\nhome,go,1\nhome,stay,0\nroad,go,1\nroad,stay,0\nshop,go,1\n")
    for stays in (0, 100):
        fit = irlx.fit(
            frame(TRANSITIONS), frame(counts.format(stays)), features=same, gamma=0, method="maxent"
        )
        warned = any("'stay' was never chosen in state 'home'" in line for line in fit.summary["warnings"])
        assert warned == (not stays)
