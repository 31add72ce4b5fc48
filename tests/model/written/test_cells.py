"""The likelihood of written models and its gradient, where conditions divide an agent."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax

import irlx
from irlx.model.written import layout
from scripts.features import Case
from scripts.tiny_study import TinyStudy
from scripts.written import gamblers, planners

pytestmark = pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
TOKEN = {"chains": 1, "samples": 10, "burn_in": 0, "max_samples": 0}
CHOOSERS = {
    "utility": "p * (gain**rho - aversion * loss**rho)",
    "bias": "side * (action == 'safe')",
    "parameters": {
        "rho": "lognormal(-0.2, 0.3)",
        "aversion": {"prior": "lognormal(0.3, 0.5)", "by": "condition"},
        "side": "normal(0, 1)",
        "eta": {"prior": "lognormal(0, 0.5)", "by": "condition"},
        "lapse": {"prior": "logitnormal(-2, 1)", "range": [0, 0.5], "by": "condition"},
    },
}


def value_and_gradient(problem, weights):
    value = problem.fresh().closure()(np.r_[weights, 1, 1], out := np.zeros(len(weights) + 2))
    return value, out[:-2]


def check_gradient(problem, weights):
    steps = 1e-5 * np.eye(len(weights))
    differences = (problem.log_likelihood(weights + steps) - problem.log_likelihood(weights - steps)) / 2e-5
    np.testing.assert_allclose(value_and_gradient(problem, weights)[1], differences, 1e-4, 1e-4)


def test_one_step_choices_match_a_plain_loop_and_the_general_path(monkeypatch):
    choices = gamblers(np.random.default_rng(0), 2, 200).arguments["choices"].drop(columns="subject")
    fit = irlx.fit(choices=choices, model=CHOOSERS, method=TOKEN)
    w = np.random.default_rng(1).normal(size=8)
    total = 0.0
    for _, menu in choices.groupby("state"):
        hot, rho = menu["condition"].iloc[0] == "hot", np.exp(-0.2 + 0.3 * w[0])
        aversion, eta = np.exp(0.3 + 0.5 * (w[1] + hot * w[2])), np.exp(0.5 * (w[4] + hot * w[5]))
        odds = eta * menu["p"] * (menu["gain"] ** rho - aversion * menu["loss"] ** rho) + w[3] * (
            menu["action"] == "safe"
        )
        lapse = 0.5 * expit(-2 + w[6] + hot * w[7])
        total += np.log((1 - lapse) * np.exp(log_softmax(odds.to_numpy()))[menu["chosen"]][0] + lapse / 2)
    value, gradient = value_and_gradient(fit.belief.problem, w)
    assert value == pytest.approx(total, abs=1e-8)
    check_gradient(fit.belief.problem, w)
    monkeypatch.setattr(layout, "is_one_step", lambda *_: False)
    general = value_and_gradient(fit.belief.problem_of(fit.study), w)
    np.testing.assert_allclose(np.r_[general], np.r_[value, gradient], 1e-8)


def test_a_condition_in_the_demonstrations_gives_each_level_its_own_plan():
    study = planners(np.random.default_rng(0), 2, 60).arguments
    demos = (
        study["demos"]
        .assign(mood=lambda rows: np.where(rows["subject"], "tired", "fresh"))
        .drop(columns="subject")
    )

    def problem(rows, by, gamma="logitnormal(0, 1)"):
        parameters = {
            "rho": {"prior": "lognormal(0, 1)", "by": by},
            "gamma": {"prior": gamma, "by": by},
            "side": "normal(0, 1)",
        }
        model = {"utility": "prize**rho - cost", "bias": "side * (action == 1)", "parameters": parameters}
        return irlx.fit(**study | {"demos": rows, "model": model}, method=TOKEN).belief.problem

    whole, w = problem(demos, "mood"), np.array([-0.3, 0.4, 0.7, 1.2, -2.0])
    apart = [problem(rows.drop(columns="mood"), 1) for _, rows in demos.groupby("mood")]
    expected = apart[0].log_likelihood(w[[0, 2, 3]]) + apart[1].log_likelihood(
        [w[0] + w[1], w[2], w[3] + w[4]]
    )
    assert whole.log_likelihood(w) == pytest.approx(expected, abs=1e-8)
    check_gradient(whole, w)
    values = whole.at({"weights": w}).planner.optimal_q(whole.basis.reward(w))
    own = apart[1].at(tired := {"weights": np.array([w[0] + w[1], w[2], w[3] + w[4]])})
    np.testing.assert_allclose(values[18:], own.planner.optimal_q(own.basis.reward(tired["weights"])), 1e-8)


@pytest.mark.parametrize(
    "names",
    [
        ["unknown gamma", "comparisons", "lapse"],
        ["soft_bellman", "present bias", "free eta"],
        ["gamma 1", "destinations"],
    ],
    ids=" + ".join,
)
def test_the_gradient_goes_back_through_plans_and_comparisons(names):
    fit = irlx.fit(**TinyStudy.of(Case.of([*names, "written model"]), 0).arguments(**TOKEN))
    check_gradient(fit.belief.problem, fit.draws["weights"][0, -1])


def test_a_formula_over_next_states_is_averaged_after_it_is_applied():
    transitions = pd.DataFrame(
        [("s", "bet", "won", 0.5), ("s", "bet", "lost", 0.5), ("s", "keep", "kept", 1)],
        columns=["state", "action", "next_state", "probability"],
    )
    features = transitions.drop(columns="probability").assign(money=[16, 0, 4])
    fit = irlx.fit(
        transitions,
        pd.DataFrame({"state": "s", "action": ["bet", "keep"], "count": [3000, 3000]}),
        features=features,
        terminal=["won", "lost", "kept"],
        model={"utility": "money**rho", "parameters": {"rho": "lognormal(0, 1)"}},
        method="maxent",
    )
    assert fit.parameters["mean"][0] == pytest.approx(0.5, abs=1e-5)  # where 16**rho / 2 = 4**rho
    np.testing.assert_allclose(fit.rewards["mean"], [2, 2], 1e-4)
