"""`--model`: posteriors against independent answers, what a fit says, and what it can be used for."""

import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax

import irlx
from scripts.bench import studies
from scripts.city import city
from scripts.combinations import LEVEL, pools
from scripts.features import Case
from scripts.tiny_study import TinyStudy
from scripts.written import GAMBLERS, gamblers, planners, ranked
from tests.helpers import BRIEF, irlx_command, real_data, slow, write

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
PROSPECT = "p * (gain**rho - aversion * loss**rho)"
LOGNORMAL = dict.fromkeys(("rho", "aversion", "eta"), "lognormal(0, 1)")


def terms(fit):
    table = fit.population
    return table.set_index(table["parameter"] + ": " + table["term"])


def survey(seed=0, occasions=400, features=3, **more):
    return studies.survey(np.random.default_rng(seed), occasions, features, **more)["choices"]


def gap(table, mean, sd):
    return np.max(np.abs(table["mean"].to_numpy() - mean) / sd), np.max(
        np.abs(np.log(table["sd"].to_numpy() / sd))
    )


@pytest.mark.parametrize("kind", ["choices", slow("unknown gamma"), "population"])
@pytest.mark.full
def test_a_linear_formula_gives_the_posterior_of_the_same_features(kind):
    study = {"choices": survey(subjects=12, spread=0.5) if kind == "population" else survey()}
    if kind == "unknown gamma":
        study = studies.without(studies.paths(np.random.default_rng(0), 12, 6), "gamma")
    plain, written = irlx.fit(**study), irlx.fit(**study, model={"utility": "linear(x0, x1, x2)"})
    assert list(written.parameters["parameter"]) == list(plain.parameters["parameter"])
    assert max(gap(written.parameters, *plain.parameters[["mean", "sd"]].to_numpy().T)) < 0.2
    if kind == "population":
        assert max(gap(written.subjects, *plain.subjects[["mean", "sd"]].to_numpy().T)) < 0.25
    assert [check["name"] for check in written.summary["checks"]] == [
        check["name"] for check in plain.summary["checks"]
    ]


def test_maxent_gives_the_estimates_and_errors_of_the_same_features():
    study = {"choices": survey(subjects=25, spread=0.5), "method": "maxent"}
    plain = irlx.fit(**study)
    written = irlx.fit(
        **study, model={"utility": "a * x0 + linear(x1, x2)", "parameters": {"a": "normal(0, 1)"}}
    )
    order = ["x0", "x1", "x2"]
    np.testing.assert_allclose(
        written.covariance.loc[["a", *order[1:]], ["a", *order[1:]]], plain.covariance, 1e-3
    )
    np.testing.assert_allclose(written.parameters["mean"][[2, 0, 1]], plain.weights["mean"], 1e-5)
    assert written.summary["aic"] == pytest.approx(plain.summary["aic"])


@pytest.mark.parametrize(("power", "right"), [(1, True), (2, False)])
def test_a_nonlinear_utility_in_an_mdp_matches_importance_sampling(power, right):
    study = planners(np.random.default_rng(3), 1, 40).arguments
    study["demos"] = study["demos"].drop(columns="subject")
    fit, rng = irlx.fit(**study), np.random.default_rng(0)
    p = fit.study.mdp.dynamics.continuing.toarray().reshape(6, 3, 6)
    prize, cost = study["features"][["prize", "cost"]].to_numpy().T.reshape(2, 6, 3)
    x = rng.normal([-0.2, 0, 1], [0.3, 0.5, 0.7], (6000, 3))
    rho, eta, gamma = (draws := np.c_[np.exp(x[:, :2]), expit(x[:, 2])]).T[..., None, None]
    q = reward = prize**rho - cost
    for _ in range(150):
        q = reward + gamma * np.einsum("sat,dt->dsa", p, q.max(axis=2))
    weights = softmax(
        power * log_softmax(eta * q, axis=2)[:, study["demos"]["state"], study["demos"]["action"]].sum(axis=1)
    )
    mean = weights @ draws
    assert (max(gap(fit.parameters, mean, np.sqrt(weights @ (draws - mean) ** 2))) < 0.13) == right


@pytest.mark.full
@pytest.mark.parametrize(("copies", "right"), [(1, True), (4, False)])
def test_an_effect_within_subjects_is_calibrated(copies, right):
    found = pools([ranked("gamblers", copies, {"chains": 1, "max_samples": 0}, seed) for seed in range(25)])
    assert (min(pool.p_value for pool in found) > LEVEL) == right


REFERENCE = {  # NumPyro's means and sds, on the log scale
    "attend": {
        "rho": (-0.213, 0.047, 0.233, 0.041),
        "aversion": (0.131, 0.078, 0.421, 0.063),
        "eta": (0.709, 0.111, 0.5, 0.095),
    },
    "both": {
        "rho": (-0.197, 0.043, 0.218, 0.034),
        "aversion": (0.147, 0.078, 0.436, 0.063),
        "eta": (0.679, 0.103, 0.528, 0.085),
    },
    "delays": {"k": (-6.27, 0.29, 2.7, 0.23), "eta": (-3.219, 0.058, 0.492, 0.053)},
}


@pytest.mark.parametrize("name", [slow("attend"), "both", "delays"])
@pytest.mark.full
def test_real_studies_match_numpyro(name):
    expected = {
        f"{own}: {term}": x[j : j + 2]
        for own, x in REFERENCE[name].items()
        for term, j in (("mean", 0), ("spread", 2))
    }
    if name == "delays":
        choices = pd.read_csv(real_data("delays") / "choices.csv.gz").query("subject < 100")
        model = {
            "utility": "amount / (1 + k * delay)",
            "parameters": {"k": "lognormal(-5, 3)", "eta": "lognormal(-2, 2)"},
        }
    else:
        choices, model = (
            pd.read_csv(real_data("gambles") / "choices.csv"),
            {"utility": PROSPECT, "parameters": dict(LOGNORMAL)},
        )
    if name == "attend":
        choices = choices.query("condition == 'attend'")
    if name == "both":
        model["parameters"]["aversion"] = {
            "prior": "lognormal(0, 1)",
            "by": "condition + (1 + condition | subject)",
        }
        expected["aversion: condition=reappraisal"] = -0.168, 0.028
        expected["aversion: spread of condition=reappraisal"] = 0.128, 0.025
    fit = irlx.fit(choices=choices, model=model)
    assert fit.converged and set(terms(fit).index) == set(expected)
    assert gap(terms(fit).loc[list(expected)], *np.transpose(list(expected.values())))[0] < 0.5
    assert name != "delays" or "levels" in fit.failed_checks  # no one curve is the whole story


@pytest.mark.full
@pytest.mark.parametrize("name", ["prospect", "prospect_weighted", "hyperbolic", "exponential"])
def test_the_ready_models_converge_on_real_data(name):
    data = (
        real_data("gambles") / "choices.csv" if "prospect" in name else real_data("delays") / "choices.csv.gz"
    )
    assert irlx.fit(choices=data, model=name).converged


def discounters(rng, size=300):
    rows = pd.DataFrame(
        {
            "state": range(size),
            "delay": rng.choice([7, 30, 90, 365], size),
            "amount": rng.uniform(10, 40, size),
        }
    )
    later = rng.random(size) < expit(0.4 * (rows["amount"] / (1 + 0.02 * rows["delay"]) - 12))
    return pd.concat(
        [
            rows.assign(action="later", chosen=later),
            rows.assign(action="now", chosen=~later, delay=0, amount=12),
        ]
    )


@pytest.mark.parametrize("name", ["prospect", "hyperbolic", "exponential"])
def test_units_change_nothing_in_a_ready_model(name):
    rng = np.random.default_rng(0)
    choices = (
        gamblers(rng, 2, 150).arguments["choices"].drop(columns="subject")
        if name == "prospect"
        else discounters(rng)
    )
    factors = {"gain": 100, "loss": -100, "amount": 100, "delay": 1 / 365}
    scaled = choices.assign(
        **{column: choices[column] * x for column, x in factors.items() if column in choices}
    )
    renamed, columns = (
        scaled.rename(columns={"gain": "Win", "amount": "Win"}),
        {"gain" if name == "prospect" else "amount": "Win"},
    )
    one, other = irlx.fit(choices=choices, model=name), irlx.fit(choices=renamed, model=name, columns=columns)
    unit = np.where(one.parameters["parameter"] == "k", 365, 1)
    assert one.converged and not one.summary["warnings"]
    assert max(gap(other.parameters, unit * one.parameters["mean"], unit * one.parameters["sd"])) < 0.15


@pytest.mark.full
def test_a_noisier_group_is_told_from_one_with_other_tastes():
    rng, who = np.random.default_rng(2), np.arange(1600) // 40
    x, patient = rng.normal(size=(1600, 2, 2)), np.arange(40) % 2
    first = rng.random(1600) < expit(np.where(patient[who], 0.4, 1) * ((x[:, 0] - x[:, 1]) @ [2, -1.5]))
    rows = {"subject": who.repeat(2), "state": np.arange(1600).repeat(2), "action": ["a", "b"] * 1600}
    choices = pd.DataFrame(
        rows
        | {"chosen": np.c_[first, ~first].ravel(), "sugar": x[..., 0].ravel(), "price": x[..., 1].ravel()}
    )
    study = {
        "choices": choices,
        "subjects": pd.DataFrame({"subject": range(40), "group": np.where(patient, "patient", "control")}),
    }
    same, differ = ({"sugar": {"by": by}, "price": {"by": by}} for by in (1, "group"))
    noise = irlx.fit(**study, model={"parameters": same | {"eta": {"by": "group"}}}, reference="price")
    tastes = irlx.fit(**study, model={"parameters": differ})
    effect = terms(noise).loc["eta: group=patient"]
    assert noise.converged and effect["q05"] < np.log(0.4) < effect["q95"] < 0
    assert noise.parameters.set_index("parameter")["mean"]["sugar/price"] == pytest.approx(-2 / 1.5, abs=0.15)
    assert "One scale explains" in tastes.text and "One scale explains" not in noise.text
    table = irlx.compare({"noise": noise, "tastes": tastes}).set_index("fit")
    assert table["difference"]["noise"] >= -2 * table["difference_se"]["noise"]


def test_a_weight_can_have_its_own_prior_or_be_fixed():
    choices = survey(occasions=30).assign(x0=lambda rows: rows["x0"].abs())
    fit = irlx.fit(choices=choices, model={"parameters": {"X0": "lognormal(-3, 0.1)"}}, set={"x2": 0.25})
    assert list(fit.weights["feature"]) == ["x0", "x1"] and fit.weights["mean"][0] == pytest.approx(
        0.05, rel=0.05
    )
    assert fit.summary["assumptions"]["x2"] == "fixed at 0.25"
    expected = choices[["x0", "x1", "x2"]].to_numpy() @ [*fit.weights["mean"], 0.25]
    np.testing.assert_allclose(fit.rewards["mean"], expected, atol=0.1)


def test_what_is_not_identified_is_named_before_sampling_and_after(caplog):
    model = {
        "utility": "a * b * x0 + c * x1",
        "parameters": dict.fromkeys("abc", "lognormal(0, 1)"),
        "report": {"both": "a * b"},
    }
    choices = survey(seed=1).assign(x0=lambda rows: rows["x0"].abs())
    with caplog.at_level(logging.WARNING, "irlx"):
        fit = irlx.fit(choices=choices, model=model, method=BRIEF)
    assert (
        "cannot identify 'a', 'b':" in caplog.text
        and "cannot identify 'a', 'b':" in fit.summary["not_identified"][0]
    )
    assert list(fit.parameters["identified"]) == [False, False, True, True]
    assert any("Unused columns" in note and "x2" in note for note in fit.summary["notes"])


def test_a_prior_that_decides_the_answer_is_named():
    choices = survey().assign(x0=lambda rows: rows["x0"] / 10)
    narrow, wide = (
        irlx.fit(choices=choices, model={"parameters": {"x0": f"normal(0, {sd})"}}) for sd in (0.5, 50)
    )
    assert "The priors pull the estimates of x0" in narrow.text and not wide.summary["warnings"]


def test_a_maximum_at_infinity_is_no_estimate():
    choices = survey(occasions=40).assign(x0=lambda rows: rows["chosen"])
    fit = irlx.fit(
        choices=choices, model={"utility": "a * x0", "parameters": {"a": "normal(0, 1)"}}, method="maxent"
    )
    assert (
        fit.converged is False and "no finite maximum in a" in fit.text and fit.parameters["sd"].isna().all()
    )


def test_a_wrong_gamma_fails_its_check():
    study = studies.paths(np.random.default_rng(0), 12, 60) | {
        "model": {"utility": "linear(x0, x1, x2)"},
        "method": BRIEF,
    }
    assert "gamma" in irlx.fit(**study | {"gamma": 0.2}).failed_checks and not irlx.fit(**study).failed_checks


def test_types_share_what_is_not_by_type():
    rng = np.random.default_rng(0)
    x, who = rng.normal(size=(900, 2, 2)), np.arange(900) // 30
    first = rng.random(900) < expit(
        (x[:, 0, 0] - x[:, 1, 0]) * np.where(who % 3, 2, -1) + x[:, 0, 1] - x[:, 1, 1]
    )
    rows = {"subject": who.repeat(2), "state": np.arange(900).repeat(2), "action": ["a", "b"] * 900}
    choices = pd.DataFrame(
        rows | {"chosen": np.c_[first, ~first].ravel(), "u": x[..., 0].ravel(), "v": x[..., 1].ravel()}
    )
    fit = irlx.fit(choices=choices, model={"parameters": {"v": {"by": 1}}}, types=2)
    means = fit.parameters.set_index(["parameter", "type"])["mean"]
    assert fit.converged and means["v", 1] == means["v", 2]
    np.testing.assert_allclose([*means["u"], means["v", 1]], [2, -1, 1], atol=0.35)


@pytest.mark.parametrize("population", ["normal", slow("correlated")])
def test_a_population_inside_types_shares_it_too(population):
    arguments = TinyStudy.of(
        Case.of(["choices", "types per subject", "covariates", f"{population} population"]), 0
    ).arguments(**BRIEF)
    model = {
        "parameters": {
            "time": {"by": "type + (1 | subject)"},
            "prize": {"by": "age"},
            "eta": {"by": "(1 | subject)"},
        }
    }
    fit = irlx.fit(**arguments, model=model)
    names = [
        "time: mean of type 1",
        "time: mean of type 2",
        "time: spread",
        "prize: mean",
        "prize: age",
        "eta: spread",
    ]
    assert [name for name in terms(fit).index if "correlation" not in name] == names
    assert np.array_equal(*np.moveaxis(fit.draws["weights"][..., 1], 2, 0))


@pytest.mark.full
def test_routes_that_share_a_network_match_their_features():
    study = city(9, 30, 200, 0)._asdict() | {"method": "maxent"}
    plain, names = irlx.fit(**study), [name for name in study["features"] if name not in ("state", "action")]
    model = {
        "utility": f"-cost * {names[0]} + linear({', '.join(names[1:])})",
        "parameters": {"cost": "lognormal(0, 2)"},
    }
    written = irlx.fit(**study, model=model)
    assert written.study.mdp.routes and written.summary["log_likelihood"] == pytest.approx(
        plain.summary["log_likelihood"], abs=1e-3
    )
    np.testing.assert_allclose(written.predict().actions["mean"], plain.predict().actions["mean"], 1e-2)


def test_comparisons_alone_match_their_features():
    study = studies.compared(np.random.default_rng(0), 150)
    plain, written = irlx.fit(**study), irlx.fit(**study, model={"utility": "linear(x0, x1, x2)"})
    assert max(gap(written.weights, *plain.weights[["mean", "sd"]].to_numpy().T)) < 0.15
    assert len(written.ask()) == 5


def test_tabular_rewards_can_have_an_eta_for_each_subject():
    study = planners(np.random.default_rng(0), 3, 60).arguments
    fit = irlx.fit(
        **study | {"features": None, "model": {"parameters": {"eta": {"by": "(1 | subject)"}}}},
        reward="state",
        method=BRIEF,
    )
    assert list(fit.subjects["parameter"]) == ["eta"] * 3 and len(fit.rewards) == 6
    assert "the tabular rewards" in fit.text and len(fit.predict().policy) == 18


@pytest.fixture(scope="module")
def gamble_fit():
    return irlx.fit(
        **gamblers(np.random.default_rng(1), 8, 40).arguments
        | {"model": GAMBLERS | {"report": {"even": "aversion ** (1 / rho)"}}},
        method=BRIEF,
    )


def test_the_tables_are_in_the_users_terms(gamble_fit):
    groups, draws = (
        gamble_fit.groups.set_index(["parameter", "group"])["mean"],
        gamble_fit.draws["population"],
    )
    rows = dict(zip(terms(gamble_fit).index, np.moveaxis(draws, -1, 0), strict=True))
    assert groups["aversion", "condition=hot"] == pytest.approx(
        np.exp(rows["aversion: mean"] + rows["aversion: condition=hot"]).mean()
    )
    assert groups["aversion", "group=y"] == pytest.approx(
        np.exp(rows["aversion: mean"] + rows["aversion: group=y"] / 2).mean()
    )
    assert set(groups.index.get_level_values(0)) == {"aversion", "even"}
    first = gamble_fit.subjects.query("subject == '0'")
    assert list(first["parameter"] + " " + first["group"]) == [
        "rho ",
        *(f"{x} condition={y}" for y in ("cold", "hot") for x in ("aversion", "even")),
    ]


def test_predict_takes_new_menus_and_new_values(gamble_fit):
    menus = pd.DataFrame(
        {
            "state": 1,
            "action": ["gamble", "safe"],
            "condition": "hot",
            "p": [0.5, 1],
            "gain": [10, 0],
            "loss": [5, 0],
            "rt": "x",
        }
    )
    low, high = (gamble_fit.predict(choices=menus, set={"aversion": x}).policy["mean"][0] for x in (0.2, 20))
    assert low > 0.7 and high < 0.1
    for wrong, says in {
        "condition": "has not seen the condition '-1.5x'",
        "gain": "not finite for state '1'",
    }.items():
        with pytest.raises(irlx.InputError, match=says):
            gamble_fit.predict(choices=menus.assign(**{wrong: -1.5 if wrong == "gain" else "-1.5x"}))
    with pytest.raises(irlx.InputError, match="inside the range"):
        gamble_fit.predict(set={"rho": -1})
    assert len(gamble_fit.ask(number=2)) == 2


@pytest.mark.rendered
def test_the_command_writes_its_figures_and_its_simulation_fits_again(gamble_fit):
    irlx.save(gamble_fit, "fit")
    assert {path.stem for path in Path("fit/figures").iterdir()} >= {
        "groups",
        "curve",
        "subjects",
        "intervals",
        "traces",
    }
    status = 0 if gamble_fit.converged else 3
    irlx_command("simulate --fit fit --out again", expect=status)
    assert set(pd.read_csv("again/true_subjects.csv")["parameter"]) == {"rho", "aversion", "eta"}
    tables = {name: f"again/{name}.csv" for name in ("transitions", "demos", "features")}
    again = irlx.fit(
        **tables, subjects="again/covariates.csv", terminal=["(end)"], model=GAMBLERS, method=BRIEF
    )
    assert list(terms(again).index) == list(terms(gamble_fit).index)


def test_a_stored_formula_is_parsed_and_never_run(gamble_fit):
    summary = json.loads(json.dumps(gamble_fit.summary))
    summary["model"]["written"]["utility"] = "open('made', 'w')"
    forged = irlx.Fit(gamble_fit.tables, summary, gamble_fit.draws, "", gamble_fit.study, {})
    with pytest.raises(irlx.InputError, match="no function 'open'"):
        forged.predict()
    assert not Path("made").exists()


def test_the_command_line_wins_over_the_file():
    planners(np.random.default_rng(0), 1, 30).arguments["demos"].drop(columns="subject").to_csv(
        "d.csv", index=False
    )
    transitions = "".join(f"{s},{a},{(s + a) % 6},1\n" for s in range(6) for a in range(3))
    write("state,action,next_state,probability\n" + transitions, "t.csv")
    write(
        "utility: state**rho - cost * action\nparameters:\n  rho: lognormal(0, 1)\n  cost: normal(0, 1)\n"
        "  gamma: logitnormal(0, 1)\nlapse: 0.1\nmethod: maxent\n",
        "m.yaml",
    )
    irlx_command(
        "fit --transitions t.csv --demos d.csv --independent --model m.yaml --set rho=0.5 gamma=0.3 lapse=0 --out fit"
    )
    fit = irlx.load("fit")
    assert list(fit.parameters["parameter"]) == ["cost"] and fit.summary["method"] == "maxent"
    assert (fit.summary["gamma"], fit.summary["lapse"], fit.summary["assumptions"]["rho"]) == (
        0.3,
        0,
        "fixed at 0.5",
    )
