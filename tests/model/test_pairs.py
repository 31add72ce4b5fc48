"""Every pair of `scripts.features` is refused for a listed reason, or matches the oracle and serves every use."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.analysis import loo
from irlx.methods import METHODS
from scripts.combinations import DRAWS, LEVEL, Ranked, combination, pools, ranks_among
from scripts.features import PAIRS, POPULATIONS, REFUSALS, TYPES, Case, refusal
from scripts.oracle import ACTIONS, DESTINATIONS, STATES
from scripts.tiny_study import TinyStudy, draws_of
from tests.helpers import irlx_command

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
SHORT = {"chains": 1, "samples": 16, "burn_in": 4, "max_samples": 0}
SERVED = [pair for pair in PAIRS if not refusal(pair)]
REFITS_DIFFER = {*TYPES, *POPULATIONS, "covariates", "comparisons", "comparisons alone", "choices", "logs"}
REFITS_DIFFER |= {"unknown gamma", "destinations", "lapse", "maxent"}
EXCUSES = "not built|not yet|unsupported|not supported|not implemented|Methods that can[^.]*: none"
BUDGETS = {  # of the work round a fit, none of which bears on the likelihood of a draw
    "analysis.checks": {"FEWEST": 4, "FIRST": 4, "MOST": 4, "PILOTS": 2},
    "analysis.loo": {"FEWEST_DRAWS": 1, "EVEN": np.inf, "MOST_DRAWS": 40},  # plain weights, and so no refits
    "analysis.predict": {"MOST_DRAWS": 40},
    "fitting.uncertainty": {"MOST_PLANS": 40},
    "fitting.unseen": {"MOST_PLANS": 12},
    "mcmc.hamiltonian.tempering": {"FEWEST": 30, "MOST": 30},
    "mdp.estimate": {"FEWEST_DRAWS": 4, "MOST_DRAWS": 4, "REFITS": 2},
    "methods.hierarchy.search": {"MOST_DIMENSIONS": 0},
    "methods.mixture.modes": {"TEMPER_UP_TO": 0},
    "methods.mixture.optima": {"FEWEST_STARTS": 1, "MOST_STARTS": 1, "MOST_HOPS": 0, "MOST_STEPS": 10},
}


def shrink(monkeypatch):
    for module, constants in BUDGETS.items():
        for name, value in constants.items():
            monkeypatch.setattr(f"irlx.{module}.{name}", value)


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    shrink(monkeypatch)


def each(combinations):
    return pytest.mark.parametrize("names", combinations, ids=" + ".join)


def fitted(names):
    study = TinyStudy.of(
        Case.of(names), seed=0, each=8 if "maxent" in names else 3
    )  # a maximum needs more data
    return study, irlx.fit(**study.arguments(**SHORT))


def one(draws, i):
    return {name: x[i] for name, x in draws.items()}


def tolerance(case):
    """In a written model's population, what subjects share has a spread of PINNED."""
    return 1e-3 if case.is_written and case.population else 1e-6


def check_likelihood(oracle, draws, items):
    for i in {0, len(draws["weights"]) // 2, -1}:
        assert oracle.log_likelihood(one(draws, i), items) == pytest.approx(
            draws["log_likelihood"][i], abs=tolerance(oracle.case)
        )


def check_prediction(study, fit, loaded, draws):
    case, predicted = study.oracle.case, fit.predict()
    again = loaded.predict()
    for name in ("policy", "actions", "states"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(predicted, name))
    table = loaded.predict(subject="s1").policy if case.population else predicted.policy
    states = [name for name in table.columns[: table.columns.get_loc("action")]]
    np.testing.assert_allclose(table.groupby(states, dropna=False)["mean"].sum(), 1)
    if case.decisions == "logs":  # each draw then has transitions of its own
        return
    policies = np.mean(
        [study.oracle.policies(one(draws, i))[1] for i in range(len(draws["weights"]))], axis=0
    )
    rows = [row for row in table.to_dict("records") if not row["state"].startswith("holdout")]
    expected = [policies[row.get("type", 1) - 1, *place_of(study, row)] for row in rows]
    np.testing.assert_allclose([row["mean"] for row in rows], expected, atol=tolerance(case))


def place_of(study, row):
    """Of a table's row, in the oracle's policy."""
    if study.oracle.case.decisions == "choices":
        return 0, 0, 0, study.items[int(row["state"][1:])].states[0], ACTIONS.index(row["action"])
    previous = ACTIONS.index(row["previous_action"]) if row.get("previous_action") in ACTIONS else -1
    return (
        int(row.get("task", "t0")[1:]),
        DESTINATIONS.index(STATES.index(row.get("destination", "a"))),
        row.get("step", 0),
        study.oracle.node(STATES.index(row["state"]), previous, int(row.get("total", 0))),
        ACTIONS.index(row["action"]),
    )


def check_simulation(study, oracle, loaded):
    case, given = oracle.case, study.arguments()
    if case.comparisons:
        irlx_command("simulate --fit saved --out again", expect=0 if loaded.converged else 3)
        answers = pd.read_csv("again/comparisons.csv")
        assert set(answers) - {"count"} == set(given["comparisons"])
        assert answers.get("count", pd.Series(1, answers.index)).sum() == len(given["comparisons"])
    if case.decisions == "choices":
        picks = loaded.simulate()
        assert len(picks.merge(given["choices"])) == len(picks) == given["choices"]["chosen"].sum()
    elif case.decisions:
        demos = loaded.simulate()
        assert set(demos) >= set(given["demos"])
        episodes = demos.dropna(subset="action").groupby([x for x in ("subject", "episode") if x in demos])
        assert len(episodes) == given["demos"]["episode"].nunique()
        for _, rows in episodes:
            task, destination, _, state, action = np.transpose(
                [place_of(study, row) for row in rows.to_dict("records")]
            )
            step = np.arange(len(rows)) * ("horizon" in case.keys)
            assert oracle.available[task, destination, step, state, action].all()
            assert oracle.p[task[1:], state[:-1], action[:-1], state[1:]].all()


def check_comparison(study, oracle, fit, loaded, draws):
    """Without a population, a unit's score is the harmonic mean of its likelihood."""
    table = irlx.compare({"fit": fit, "loaded": loaded}, threads=1)
    assert np.isfinite(table["se"]).all() and (table["elpd"] < 0).all()
    np.testing.assert_allclose(table["difference"], 0, atol=1e-9)
    if fit.draws and not oracle.case.population:
        scores = unit_scores(oracle, draws, study.items, table["unit"][0])
        assert table["elpd"][0] == pytest.approx(-np.log(np.exp(-scores).mean(axis=0)).sum())


def unit_scores(oracle, draws, items, unit):
    """(draw, units) log-likelihoods."""
    terms = pd.DataFrame([oracle.terms(one(draws, i), items) for i in range(len(draws["weights"]))]).T
    item = np.array([i for i, x in enumerate(items) for _ in getattr(x, "actions", [0])])
    labels = {"decision": terms.index, "episode": item, "subject": np.array([items[i].subject for i in item])}
    return terms.groupby(labels[unit]).sum().to_numpy().T


def check_holdout(study, fit, draws):
    """Without types, each decision is scored by its subject's mean policy."""
    case, score = study.oracle.case, fit.summary["holdout_log_likelihood"]
    assert -np.inf < score < 0
    if case.types == 1 and case.decisions != "logs":
        chances = np.exp(unit_scores(study.oracle, draws, study.held, "decision"))
        assert score == pytest.approx(np.log(chances.mean(axis=0)).sum(), tolerance(case))


@each([pair for pair in PAIRS if refusal(pair)])
def test_a_pair_with_no_meaning_is_refused_before_any_work(names, monkeypatch):
    for name in ("hmc", "maxent"):
        monkeypatch.setattr(
            type(METHODS.build(name)), "estimate", lambda *_: pytest.fail("it was not refused")
        )
    with pytest.raises(irlx.InputError, match=refusal(names).says) as raised:
        fitted(names)
    assert not re.search(EXCUSES, str(raised.value), re.IGNORECASE)


@pytest.mark.parametrize(
    "names",
    [pytest.param(names, marks=[pytest.mark.full] * bool(i % 4)) for i, names in enumerate(SERVED)],
    ids=" + ".join,
)
def test_any_other_pair_matches_the_oracle_and_serves_every_use(names):
    study, fit = fitted(names)
    oracle = study.oracle_of(fit)
    draws = draws_of(fit, oracle)
    assert study.truth.keys() <= draws.keys() or not fit.draws
    check_likelihood(oracle, draws, study.items)
    if study.held:
        check_holdout(study, fit, draws)
    irlx.save(fit, "saved", figures=False)
    loaded = irlx.load("saved")
    assert loaded.summary == fit.summary
    check_prediction(study, fit, loaded, draws)
    check_simulation(study, oracle, loaded)
    check_comparison(study, oracle, fit, loaded, draws)


WRONG = {  # a fit's features, and how the oracle mistakes them
    "agent": (["soft_bellman", "tasks"], {"keys": {"gamma": 0.9}}, {}),
    "discount": (["memory"], {}, {"gamma": 0.899}),
    "horizon": (["horizon"], {"keys": {"gamma": 0.9, "horizon": 5}}, {}),
    "bias": (["present bias"], {}, {"present_bias": 1.0}),
    "lapse": (["lapse", "comparisons alone"], {}, {"lapse": 0.0}),
    "noise": (["comparisons", "normal population"], {}, {"eta_ratio": 1.0}),
    "switching": (["types per step"], {}, {"switching": np.eye(2)}),
    "tilt": (["types per episode", "covariates"], {"covariates": False}, {}),
}


@pytest.mark.parametrize("mistake", WRONG)
def test_a_wrong_oracle_fails(mistake):
    names, fields, values = WRONG[mistake]
    study, fit = fitted(names)
    draws = draws_of(fit, study.oracle)
    check_likelihood(study.oracle, draws, study.items)
    draws |= {name: np.array([x] * len(draws["weights"])) for name, x in values.items()}
    with pytest.raises(AssertionError):
        check_likelihood(replace(study.oracle, case=replace(study.oracle.case, **fields)), draws, study.items)


def test_the_table_of_refusals_names_real_pairs():
    assert {frozenset((x.feature, other)) for x in REFUSALS for other in x.others} <= set(
        map(frozenset, PAIRS)
    )


@pytest.mark.full
@each([pair for pair in SERVED if REFITS_DIFFER.issuperset(pair)])
def test_compare_can_refit(names, monkeypatch):
    """The first unit is made to fail the Pareto check."""
    _, fit = fitted(names)
    smoothed, worse = loo._smoothed, iter([np.inf])
    monkeypatch.setattr(
        loo,
        "_smoothed",
        lambda x: ((found := smoothed(x))[0], found[1] + np.r_[next(worse, 0), 0 * found[1][1:]]),
    )
    table = irlx.compare({"fit": fit, "again": fit}, threads=1)
    assert (table["refitted"] > 0).all() and np.isfinite(table["elpd"]).all()


@pytest.mark.parametrize(("width", "caught"), [(1.0, False), (0.7, True)])
def test_the_calibration_passes_right_draws_and_catches_narrow_ones(width, caught):
    rng, found = np.random.default_rng(0), []
    for seed in range(60):
        members = rng.normal(size=(1 + DRAWS, 4)) * np.r_[1, [width] * DRAWS][:, None]
        found.append(Ranked(seed, combination(seed), "", 0.0, {"weights": ranks_among(members, rng)}))
    assert (min(pool.p_value for pool in pools(found)) <= LEVEL) == caught
