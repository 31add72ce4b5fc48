"""Standard errors, references, the regret bound, and what the answer says of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import irlx
from irlx.figures.choices import worst_misfits
from irlx.fitting.relative import fieller, ratio_summary
from scripts import uses
from tests.helpers import TRANSITIONS, frame, irlx_command, read, real_data, write

RNG = np.random.default_rng(0)
X, SUBJECT = RNG.normal(size=(300, 2)) * [1, 1000], np.arange(300) // 25
Y = RNG.logistic(size=300) < X @ [1.5, -0.001] * (0.3 + SUBJECT % 2)
DEMOS = pd.DataFrame({"subject": SUBJECT, "state": np.arange(300), "action": Y.astype(int)})
COUNTS = "state,action,count\nhome,go,300\nhome,stay,200\nroad,go,350\nroad,stay,90\n"


def logit(demos=DEMOS, x=X, **keys):
    p, features = np.zeros((301, 2, 301)), np.zeros((301, 2, x.shape[1]))
    p[..., -1], features[:300, 1] = 1, x
    mdp = irlx.from_arrays(p, axes=uses.AXES, terminal=[300])
    return irlx.fit(mdp, demos, features=features, gamma=0, independent=True, population="pooled", **keys)


def words(fit):
    return " ".join(str(fit).split())


def bell_mccaffrey(x, y, p, groups):
    """CR2 and its degrees of freedom for a logit, from the hat matrix of its weighted least squares."""
    x, residual = x * np.sqrt(p * (1 - p))[:, None], (y - p) / np.sqrt(p * (1 - p))
    bread = np.linalg.inv(x.T @ x)
    rest, parts, columns = np.eye(len(x)) - x @ bread @ x.T, [], []
    for own in (groups == g for g in np.unique(groups)):
        adjusted = linalg.fractional_matrix_power(rest[np.ix_(own, own)], -0.5).real @ x[own] @ bread
        parts.append(residual[own] @ adjusted)
        columns.append(rest[:, own] @ adjusted)
    squares = np.linalg.svd(np.transpose(columns), compute_uv=False) ** 2
    return np.transpose(parts) @ parts, squares.sum(axis=1) ** 2 / np.sum(squares**2, axis=1)


@pytest.mark.parametrize("errors", ["hessian", "bhhh", "cluster", None])
def test_covariances_match_the_logit_formulas(errors):
    fit = logit(method={"name": "maxent", "errors": errors})
    p = fit.policy["predicted"].to_numpy()[1::2]
    bread, scores = np.linalg.inv(X.T * (p * (1 - p)) @ X), X * (Y - p)[:, None]
    plain = {"hessian": (bread, np.inf), "bhhh": (np.linalg.inv(scores.T @ scores), np.inf)}
    expected, df = plain.get(errors) or bell_mccaffrey(X, Y, p, SUBJECT)
    assert fit.covariance.to_numpy() == pytest.approx(expected, rel=1e-3)
    assert (fit.weights["q95"] - fit.weights["mean"]).to_numpy() == pytest.approx(
        stats.t.ppf(0.95, df) * np.diag(expected) ** 0.5, rel=2e-3
    )


@pytest.mark.parametrize("exact", [True, False])
def test_a_weight_that_one_subject_informs_keeps_the_hessians_error(exact, monkeypatch, tmp_path):
    monkeypatch.setattr("irlx.methods.clustered.EXACT_UP_TO", 10**7 * exact)
    x = np.c_[X, (SUBJECT == 0) & (np.arange(300) % 2 == 0)]
    fit, plain = (logit(x=x, method={"name": "maxent", "errors": kind}) for kind in ("cluster", "hessian"))
    assert fit.weights["sd"][2] >= 0.9999 * plain.weights["sd"][2] and "rough" in words(fit)
    assert fit.weights["sd"][:2].tolist() == pytest.approx(logit(method="maxent").weights["sd"], rel=0.1)
    df = fit.summary["errors"]["weight_df"]
    assert min(df[:2]) > 8 and df[2] < 1.2
    irlx.save(fit, tmp_path / "fit", figures=False)
    ends = np.quantile(irlx.load(tmp_path / "fit").belief.draws(40_000)["weights"], [0.05, 0.95], axis=0)
    assert np.ptp(ends, axis=0) == pytest.approx(
        (fit.weights["q95"] - fit.weights["q05"]).to_numpy(), rel=0.06
    )


def test_clusters_are_episodes_without_subjects_and_must_exist():
    method = {"name": "maxent", "errors": "cluster"}
    by_episode = logit(DEMOS.rename(columns={"subject": "episode"}), method=method)
    assert by_episode.weights.equals(logit(method=method).weights) and "clustered by episode" in str(
        by_episode
    )
    with pytest.raises(irlx.InputError, match="needs several subjects"):
        logit(DEMOS.drop(columns="subject"), method=method)


def test_ratios_come_from_the_draws_or_the_delta_method():
    fit = logit(reference="feature_1")
    ratio = (fit.draws["weights"][..., 0] / fit.draws["weights"][..., 1]).ravel()
    expected = [ratio.mean(), ratio.std(), *np.quantile(ratio, [0.05, 0.95])]
    assert list(fit.relative.iloc[0, 1:]) == pytest.approx(expected) and not fit.summary["warnings"]
    fit = logit(reference="feature_1", method={"name": "maxent", "errors": "hessian"})
    a, b = fit.weights["mean"]
    slope = np.array([1 / b, -a / b**2])
    assert list(fit.relative.iloc[0, 1:3]) == pytest.approx([a / b, (slope @ fit.covariance @ slope) ** 0.5])
    for end, z in (("q05", -1.645), ("q95", 1.645)):  # Fieller's interval
        line = np.array([1, -fit.relative[end][0]])
        assert line @ [a, b] / (line @ fit.covariance @ line) ** 0.5 == pytest.approx(z, abs=1e-3)


@pytest.mark.parametrize("method", ["maxent", "hmc"])
def test_a_weak_reference_gives_fiellers_interval(method):
    """Quality wins 80 of 100 choices, and price 40. Quantiles of the ratio would be -12.6 to -1.5."""
    rows = [
        (
            f"{name}{won}",
            action,
            (action == "a") == won,
            *(np.array(x) * (action == "a")),
            n if won else 100 - n,
        )
        for name, x, n in (("q", [1, 0], 80), ("p", [0, 1], 40))
        for won in (True, False)
        for action in "ab"
    ]
    choices = pd.DataFrame(rows, columns=["state", "action", "chosen", "quality", "price", "count"])
    settings = {"name": method} | ({"samples": 5000} if method == "hmc" else {})
    found = irlx.fit(choices=choices, method=settings, reference="price").relative.iloc[0]
    slack = 0.002 if method == "maxent" else 0.25
    assert [found["q05"], found["q95"]] == pytest.approx([-20.07, -1.69], rel=slack)


@pytest.mark.parametrize("below", [3, -0.5, 0.2])
def test_intervals_of_ratios_cover_however_weak_the_reference(below):
    rng, covariance = np.random.default_rng(0), np.array([[1, 0.15], [0.15, 0.09]])
    estimates = rng.multivariate_normal([4, below], covariance, 400)
    noise, ratio = rng.multivariate_normal([0, 0], covariance, (2000, 1)), 4 / below
    exact = pd.concat([fieller(one, covariance, 1, None)[:1] for one in estimates], ignore_index=True)
    drawn = ratio_summary(estimates + noise, 1)[::2].reset_index(drop=True)
    bounded = np.abs(estimates[:, 1]) > 1.645 * 0.3
    assert (
        np.array_equal(np.isfinite(exact["q95"]), bounded)
        and np.mean(np.isfinite(drawn["q95"]) == bounded) > 0.95
    )
    for table in (exact, drawn):  # one with no bounds also holds any gap between its two rays
        assert 0.87 < np.mean((table["q05"] <= ratio) & (ratio <= table["q95"])) < 0.93 + 0.07 * (below < 1)


def test_a_reference_that_may_be_zero_is_called_out():
    fit = logit(x=np.c_[X, np.random.default_rng(1).normal(size=300)], reference="feature_2")
    assert fit.relative["sd"][:2].isna().all() and "choose another reference" in words(fit)
    assert fit.relative.loc[0, ["q05", "q95"]].tolist() == [-np.inf, np.inf]
    irlx.save(fit, "fit", figures=False)
    assert irlx.load("fit").relative["q95"].tolist() == [np.inf, np.inf, 1]


@pytest.mark.parametrize("method", ["hmc", "maxent"])
def test_rewards_are_shown_without_the_shift(method):
    keys = {"reward": "state", "method": method, "eta_prior": "fixed"}
    fit, home = (
        irlx.fit(frame(TRANSITIONS), frame(COUNTS), reference=name, **keys) for name in (None, "Home")
    )
    covariance = (
        np.cov(fit.draws["rewards"].reshape(-1, 3).T, ddof=0) if fit.draws else fit.covariance.to_numpy()
    )
    for table, contrast in ((fit.centred, np.eye(3) - 1 / 3), (home.relative, np.eye(3) - [1, 0, 0])):
        assert table["mean"].to_numpy() == pytest.approx(contrast @ fit.rewards["mean"])
        assert table["sd"].to_numpy() == pytest.approx(np.diag(contrast @ covariance @ contrast.T) ** 0.5)
    assert fit.centred["sd"].max() < fit.rewards["sd"].min() / 2 and fit.relative is home.centred is None
    assert "Rewards, less the mean reward" in str(fit) and "less that of 'home'" in str(home)


def test_at_gamma_0_each_state_has_its_own_shift():
    fit = irlx.fit(frame(TRANSITIONS), frame(COUNTS), gamma=0, method="maxent")
    assert fit.centred["mean"].to_numpy()[:2] == pytest.approx(np.log(1.5) / 2 * np.array([1, -1]), abs=0.005)


def test_a_reference_is_a_label_on_the_command_line():
    files = [
        write(text.replace("home", "1.50"), name)
        for text, name in ((TRANSITIONS, "t.csv"), (COUNTS, "d.csv"))
    ]
    line = "fit reward=state --transitions {} --demos {} --out fit".format(*files)
    irlx_command(line, "method=maxent", "reference=1.50")
    assert read("fit/relative.csv").set_index("state")["mean"]["1.50"] == 0
    assert "The nearest is 'road'" in irlx_command(line, "--overwrite", "reference=raod", expect=2).err
    refused = irlx_command(line, "--overwrite", "reference=road", "method=cloning", expect=2)
    assert "reference would be ignored" in refused.err


def test_the_regret_bound_is_a_quantile_of_the_dense_regret():
    case, rng = uses.draw_case(4)
    demos = uses.demonstrate(
        case, lambda *_: np.full(case.reward.shape, 1 / case.reward.shape[1]), [5] * 4, rng
    )
    fit = uses.fit_case(case, demos, method={"name": "hmc", "samples": 300, "max_samples": 0})
    plan = np.zeros(case.reward.shape)
    plan[fit.policy["state"].astype(int), fit.policy["action"].astype(int)] = fit.policy["probability"]
    draws = fit.draws["weights"].reshape(-1, 3)
    regret = [uses.true_regret(case._replace(reward=case.features @ w), plan) for w in draws]
    assert fit.summary["regret_bound"] == pytest.approx(np.quantile(regret, 0.95, method="weibull"))
    assert f"at most {fit.summary['regret_bound']:.3g}" in words(
        fit
    ) and "not the predicted behaviour" in words(fit)


def test_the_worst_misfits_are_the_surprising_ones():
    seen = pd.DataFrame({"state": list("aabc"), "total": [100, 100, 1, 1000], "share": [0.1, 0.9, 0, 0.5]})
    assert list(worst_misfits(seen.assign(predicted=[0.5, 0.5, 0.6, 0.51])).index) == [1]


@pytest.mark.rendered
def test_rusts_standard_errors_and_the_switch():
    folder, method = real_data("rust_bus"), {"name": "maxent", "errors": "bhhh"}
    keys = {"features": folder / "features.csv", "gamma": 0.9999, "method": method}
    fit = irlx.fit(folder / "transitions.csv", folder / "demos.csv", **keys)
    assert list(fit.weights["sd"]) == pytest.approx([1.582, 0.638], abs=1e-3)
    assert "keep from 0, then replace from 74" in words(fit) and "hmc assumes a different agent" in words(fit)
    irlx.save(fit, "fit")
    assert Path("fit/figures/states.png").is_file()
    rows = [
        (state, action, min(origin + step, 89), times / 8156)
        for state in range(90)
        for action, origin in (("keep", state), ("replace", 0))
        for step, times in enumerate([2844, 5217, 95])
    ]
    transitions = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability"])
    panel = pd.read_csv(folder / "panel.csv").query("month > 0")
    fit = irlx.fit(
        transitions, panel, independent=True, columns={"state": "mileage_bin", "action": "decision"}, **keys
    )
    assert list(fit.weights["mean"]) == pytest.approx([9.7558, 2.6275], abs=1e-3)
    assert list(fit.weights["sd"]) == pytest.approx([1.227, 0.618], abs=1e-3)
