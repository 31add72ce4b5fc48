"""Gamma by default, its prior, and the check of one that was stated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize
from scipy.special import expit, log_expit, log_softmax

import irlx
from irlx.compiled.spline import spline_at
from irlx.fitting import prepare
from irlx.model import following_prior
from irlx.model.density import PosteriorDensity
from irlx.model.geometry.profile import KNOTS
from irlx.model.priors.tilted import Tilted
from irlx.model.problem import Problem
from irlx.model.specification import FEATURE_MODEL
from irlx.model.utility import basis_of
from scripts.discounts import DESIGNS, Case, prizes
from scripts.tasks import quiet_fit
from scripts.worlds import World, optimal_q, random_moves
from tests.helpers import DEMOS, FEATURES, QUICK, TRANSITIONS, frame, real_data, slow


def random_case(seed, gamma):
    rng = np.random.default_rng(seed)
    return DESIGNS["random MDP"](rng)._replace(gamma=gamma), rng


def gamma_check(fit):
    return next(check for check in fit.summary["checks"] if check["name"] == "gamma")


def test_the_density_in_units_that_follow_gamma_matches_value_iteration():
    case, rng = random_case(0, 0.8)
    study = irlx.fit(demos=case.demos(False, rng), **case.tables(), method="cloning").study
    log_units, prior = (
        rng.normal(size=(len(KNOTS), 3)),
        Tilted(control=rng.normal(size=len(KNOTS)).tolist(), centre=1, width=0.5),
    )
    model = replace(FEATURE_MODEL, gamma="infer", gamma_prior=prior, log_units=log_units)
    problem = Problem(
        study.mdp.planner(0.5),
        basis_of(study.mdp, 0.5, "features", study.features),
        study.decisions.counts(),
        model,
    )
    density, x = PosteriorDensity(problem), np.array([0.1, -0.05, 0.08, 0.4])
    evaluate, out = density.evaluator(), np.zeros(4 + density.layout.size + 1)
    slopes = [(evaluate(x + step, out) - evaluate(x - step, out)) / 2e-6 for step in 1e-6 * np.eye(4)]
    evaluate(x, out)
    assert out[:4] == pytest.approx(slopes, rel=1e-5)
    values = density.layout.named(out[4:])
    reward = case.world.x @ (values["weights"] * np.exp(spline_at(log_units, values["gamma"])))
    log_policy = log_softmax(optimal_q(case.world.p, reward, values["gamma"], False), axis=1)
    pairs = study.mdp.pair_table(np.arange(len(problem.counts))).astype(int)
    expected = log_policy[pairs["state"], pairs["action"]] @ problem.counts
    assert values["log_likelihood"] == pytest.approx(expected)
    assert problem.log_likelihood(**values) == pytest.approx(expected)


def test_a_tilted_prior_draws_from_its_density_whatever_its_coordinates():
    prior = Tilted(control=(4 * KNOTS).tolist(), centre=1, width=0.5)
    mean = integrate.quad(lambda p: p * np.exp(prior.log_density(np.array(p))), 0, 1)[0]
    assert mean == pytest.approx(1 / (1 - np.exp(-4)) - 1 / 4, abs=0.01)
    assert prior.sample(np.random.default_rng(0), (20_000,)).mean() == pytest.approx(mean, abs=0.005)
    closure, out = prior.coordinates(), np.empty(3)
    mass, p = np.transpose([(np.exp(closure(np.array([x]), out)), out[0]) for x in np.linspace(-8, 8, 800)])
    assert np.average(p, weights=mass) == pytest.approx(mean, abs=0.002)


def distant_prizes(steps):
    """The fit's 5th, 50th and 95th percentiles of gamma less those of the profile likelihood, in its sds."""
    rng = np.random.default_rng(1)
    case = prizes(steps, rng)
    demos = case._replace(starts=case.starts.repeat(4)).demos(False, rng).query("action != ''")
    offer = demos["state"].astype(int).to_numpy() - case.starts.min()
    prize, wait, cash = offer // 6, steps + 2 * (offer // 2 % 3 - 1), 1 + 2 * (offer % 2)
    sign = 2 * demos["action"].astype(int).to_numpy() - 1

    def profile(gamma):
        x = sign[:, None] * np.c_[-cash, np.eye(3)[prize] * gamma ** (wait - steps)[:, None]]
        found = optimize.minimize(
            lambda w: (-log_expit(x @ w).sum(), -expit(-x @ w) @ x), np.zeros(4), jac=True
        )
        return -found.fun

    grid = np.linspace(0.105, 0.995, 90)
    log_densities = np.array([profile(gamma) for gamma in grid])
    mass = np.exp(log_densities - log_densities.max())
    wanted = np.interp([0.05, 0.5, 0.95], (np.cumsum(mass) - mass / 2) / mass.sum(), grid)
    fit = quiet_fit(demos=demos, **case.tables())
    gaps = (np.quantile(fit.draws["gamma"], [0.05, 0.5, 0.95]) - wanted) / (np.ptp(wanted) / 3.3)
    return fit, case, np.abs(gaps).max()


@pytest.mark.parametrize("steps", [10, 30])
def test_gamma_follows_the_profile_likelihood_however_far_the_prize(steps):
    fit, case, gap = distant_prizes(steps)
    assert fit.converged and gap < 0.35
    assert np.all(
        (fit.weights["q05"] / 3 < case.world.weights) & (case.world.weights < 3 * fit.weights["q95"])
    )
    # The draws are in the user's units, and the estimate lies among them.
    draw = {name: x[0, -1] for name, x in fit.draws.items()}
    problem = fit.belief.problem
    assert problem.log_likelihood(**draw) == pytest.approx(draw["log_likelihood"])
    assert fit.summary["log_likelihood"] > np.median(fit.draws["log_likelihood"])
    with pytest.raises(irlx.InputError, match="what a value of that weight means depends on gamma"):
        fit.predict(set={"x1": 100})


def test_a_prior_scaled_at_one_gamma_fails_that(monkeypatch):
    def fixed(problem, profile):
        model = following_prior.following_gamma(problem, profile).model
        units = np.tile(model.log_units[3], (len(KNOTS), 1))
        return replace(problem, model=replace(model, log_units=units, gamma_prior=problem.model.gamma_prior))

    monkeypatch.setattr(prepare, "following_gamma", fixed)
    assert distant_prizes(10)[2] > 1


def test_choices_without_fail_do_not_pin_gamma_to_the_edge_of_their_plateau():
    rng = np.random.default_rng(3)
    world = World(random_moves(8, 2, 2, rng), rng.normal(size=(8, 2, 2)), np.array([1500, -1000]))
    case = Case(world, 0.8, rng.integers(8, size=20), 15)
    found = quiet_fit(demos=case.demos(False, rng), **case.tables()).summary["inferred"]["gamma"]
    assert found["q05"] < 0.8 < found["q95"]


def test_a_timestamps_offset_changes_no_scale():
    rng = np.random.default_rng(0)
    case = DESIGNS["grid"](rng)._replace(gamma=0.4)
    demos, tables = case.demos(False, rng, 4 * case.world.weights), case.tables()
    stamped = tables["features"].assign(x0=tables["features"]["x0"] * 100 + 1.7e12)
    plain, other = (quiet_fit(demos=demos, **keys) for keys in (tables, tables | {"features": stamped}))
    assert other.draws["gamma"].mean() == pytest.approx(
        plain.draws["gamma"].mean(), abs=0.2 * plain.draws["gamma"].std()
    )


@pytest.mark.parametrize("subjects", [1, slow(4)])
def test_a_narrow_prior_that_drags_gamma_is_named(subjects):
    rng = np.random.default_rng(1)
    case = prizes(10, rng)
    demos = case._replace(starts=case.starts.repeat(2)).demos(False, rng)
    demos = demos.assign(subject=demos["episode"] % subjects) if subjects > 1 else demos
    fit = quiet_fit(demos=demos, **case.tables(), prior={"scale": 10}, method=QUICK)
    assert (
        fit.summary["gamma_identified"] is False
        and "the choices fit clearly better near" in fit.summary["warnings"][-1]
    )


@pytest.mark.full
def test_a_short_sighted_population_is_not_taken_for_patient(tmp_path):
    case, rng = random_case(6, 0.5)
    own = case.world.weights + 0.4 * rng.normal(size=(12, 3))
    few = case._replace(starts=case.starts[:4])
    demos = pd.concat(few.demos(False, rng, weights).assign(subject=i) for i, weights in enumerate(own))
    fit = quiet_fit(demos=demos, **case.tables())
    found = fit.summary["inferred"]["gamma"]
    assert fit.converged and abs(found["mean"] - 0.5) < 3 * found["sd"] < 0.3
    subjects = fit.subjects.astype({"subject": int}).sort_values(["subject", "feature"])
    assert np.abs((subjects["mean"] - own.ravel()) / subjects["sd"]).max() < 3.5
    irlx.save(fit, tmp_path / "fit", figures=False)
    pd.testing.assert_frame_equal(irlx.load(tmp_path / "fit").predict().actions, fit.predict().actions)
    stated = [quiet_fit(demos=demos, **case.tables(), gamma=gamma, method=QUICK) for gamma in (0.5, 0.95)]
    assert [gamma_check(one)["passed"] for one in stated] == [True, False]


def test_the_buses_admit_their_doubt_by_default():
    folder = real_data("rust_bus")
    fit = irlx.fit(folder / "transitions.csv", folder / "demos.csv", features=folder / "features.csv")
    found = fit.summary["inferred"]["gamma"]
    assert fit.converged and "The data do not identify gamma" in fit.text
    assert found["q05"] < 0.3 and found["q95"] > 0.95
    assert fit.weights.set_index("feature")["identified"].to_dict() == {"RC": True, "theta_11": False}


@pytest.mark.parametrize(
    ("keys", "obstacle"),
    [
        ({"method": "maxent"}, "method=maxent. State it, as in gamma=0.95. Or use method=hmc"),
        ({"method": "birl"}, "method=birl"),
        ({"present_bias": "infer"}, "present_bias=infer"),
        ({"population": "separate", "columns": {"subject": "episode"}}, "population=separate"),
    ],
)
def test_what_cannot_infer_gamma_asks_for_it(keys, obstacle):
    with pytest.raises(irlx.InputError, match=f"discount, which cannot be inferred with {obstacle}"):
        irlx.fit(frame(TRANSITIONS), frame(DEMOS), features=frame(FEATURES), **keys)


def test_gamma_is_not_asked_for_where_it_cannot_matter():
    transitions = frame("state,action,next_state,probability\na,x,a,1\na,y,a,1\n")
    demos, features = frame("state,action\na,x\na,x\na,y\n"), frame("state,action,f\na,x,1\na,y,0\n")
    fit = irlx.fit(transitions, demos, features=features, method="maxent")
    assert fit.summary["gamma"] == 0 and fit.weights["mean"][0] == pytest.approx(np.log(2))
    with pytest.raises(irlx.InputError, match="needed no gamma, but other transitions may"):
        fit.predict(transitions)
    assert irlx.fit(frame(TRANSITIONS), frame(DEMOS), method="maxent").summary["gamma"] == 0.95


@pytest.mark.parametrize(
    ("true", "wrong", "way"), [(0.5, 0.95, "lower"), (0.9, 0, "higher"), (0.9, 0.6, "higher")]
)
def test_a_stated_gamma_fails_by_the_likelihood_ratio(true, wrong, way):
    case, rng = random_case(6, true)
    demos = case._replace(length=60).demos(True, rng)
    right, other = (
        irlx.fit(demos=demos, **case.tables(), gamma=one, method="maxent") for one in (true, wrong)
    )
    gain = right.summary["log_likelihood"] - other.summary["log_likelihood"]
    assert gamma_check(right)["passed"] and not gamma_check(other)["passed"]
    assert gamma_check(other)["observed"] > gain - 1e-3 and f"A {way} gamma" in other.text


@pytest.mark.parametrize("kind", [slow("types"), "logs"])
def test_other_kinds_of_fit_check_their_gamma(kind):
    case, rng = random_case(6, 0.3)
    keys = case.tables() | {"method": "maxent"}
    demos = case._replace(length=300).demos(kind != "types", rng)
    if kind == "types":
        others = case.demos(False, rng, -case.world.weights)
        demos = pd.concat([demos, others.assign(episode=others["episode"] + 100)])
        keys |= {"types": 2, "method": QUICK}
    keys |= {"transitions": None} if kind == "logs" else {}
    assert [gamma_check(quiet_fit(demos=demos, **keys, gamma=one))["passed"] for one in (0.3, 0.95)] == [
        True,
        False,
    ]


def test_comparisons_check_their_gamma():
    case, rng = random_case(6, 0.5)
    paths = case.world.walk(np.full((15, 3), 1 / 3), rng.integers(15, size=400), 4, rng)
    steps = case.world.x[paths["state"].astype(int), paths["action"].astype(int)] @ case.world.weights
    first, second = (steps.reshape(-1, 4) @ 0.5 ** np.arange(4)).reshape(-1, 2).T
    better = 2 * np.arange(200) + (rng.logistic(size=200) > first - second)
    keys = {
        "paths": paths,
        "comparisons": pd.DataFrame({"better": better, "worse": better ^ 1}),
        "method": QUICK,
    }
    assert [gamma_check(quiet_fit(**case.tables(), **keys, gamma=one))["passed"] for one in (0.5, 0.95)] == [
        True,
        False,
    ]
