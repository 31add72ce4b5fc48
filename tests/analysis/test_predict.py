"""`predict` and `simulate --fit`, against dense linear algebra and the bus data's published figures."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import irlx
from irlx.analysis.changes import Changes
from irlx.analysis.predict import predict
from irlx.files.naming import Naming
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.kernels import setup
from irlx.mdp.planner import Planner
from irlx.mdp.visits import Visits
from irlx.model.types import Types
from irlx.model.variation import Variation
from scripts import uses
from scripts.bench.studies import World
from tests.helpers import (
    DEMOS,
    FEATURES,
    QUICK,
    TRANSITIONS,
    frame,
    irlx_command,
    read,
    real_data,
    summary_of,
    write,
)

COUNTS = frame("state,action,count\nhome,go,30\nhome,stay,20\nroad,go,35\nroad,stay,9\nshop,go,15\n")
FASTER = TRANSITIONS.replace("0.75", "1").replace("home,go,home,0.25\n", "")


@pytest.fixture(scope="module")
def errands():
    return irlx.fit(frame(TRANSITIONS), COUNTS, features=frame(FEATURES), gamma=0.8, method="maxent")


@pytest.fixture(scope="module")
def sampled():
    return irlx.fit(frame(TRANSITIONS), COUNTS, reward="state", gamma=0.8, eta_prior="fixed")


def means(table):
    return table["mean"].to_numpy()


def visits_of(p, policy, start):
    dynamics = Dynamics.from_dense(p)
    chances = np.where(dynamics.action < 0, 1, policy[dynamics.state, dynamics.action])
    return Visits(Planner(dynamics, 0.5), np.array(start, float))(chances)


@pytest.mark.parametrize("factors", [True, False])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6))
def test_visits_match_dense_algebra(factors, seed):
    case, _ = uses.draw_case(seed)
    p = case.p.copy()
    p[case.terminal] = 0
    policy = softmax(case.eta * uses.optimal_q(case, case.p), axis=1)
    with pytest.MonkeyPatch.context() as patch:
        if not factors:
            patch.setattr(setup, "FILL_AT_LEAST", 0)
            patch.setattr(setup, "FILL_UP_TO", 0)
        visits = visits_of(p, policy, np.eye(len(p))[0])
    assert visits[case.terminal] == pytest.approx(1)
    visits[case.terminal] = 0
    assert visits @ policy == pytest.approx(uses.true_actions(case, case.p), rel=1e-5)


def test_cycles_closed_classes_and_traps():
    p = np.zeros((5, 1, 5))
    p[0, 0, [1, 3]], p[1, 0, 2], p[2, 0, 1], p[3, 0, 3], p[4, 0, 4] = [0.4, 0.6], 1, 1, 1, 1
    start, policy = [1, 0, 0, 0, 0], np.ones((5, 1))
    assert visits_of(p, policy, start) == pytest.approx([0, 0.2, 0.2, 0.6, 0], abs=1e-5)
    p[3] = 0
    assert visits_of(p, policy, start) == pytest.approx([1, np.inf, np.inf, 0.6, 0])


def test_a_changed_price_follows_the_logit_formula():
    menu = frame("state,action,next_state,probability\nshop,buy,end,1\nshop,leave,end,1\n")
    features = frame("state,action,price,good\nshop,buy,2,1\nshop,leave,0,0\n")
    demos = frame("state,action,count\nshop,buy,300\nshop,leave,100\n")
    fit = irlx.fit(
        menu, demos, features=features.drop(columns="good"), terminal=["end"], gamma=0, method="maxent"
    )
    dearer = fit.predict(features=frame("State,Action,PRICE\nshop,leave,0\nshop,buy,4\n"))
    odds, error = 2 * np.log(3), 2 * np.sqrt(1 / 300 + 1 / 100)
    buy = dearer.policy.iloc[0]
    assert buy["mean"] == pytest.approx(0.9)
    assert [buy["q05"], buy["q95"]] == pytest.approx(
        expit(odds + np.array([-1.645, 1.645]) * error), abs=0.003
    )
    assert list(dearer.changes["quantity"]) == ["buy", "leave", "value"]
    assert means(dearer.changes) == pytest.approx([0.15, -0.15, 0.9 * odds - 0.75 * odds / 2])
    assert dearer.summary["surplus"]["change"]["mean"] == pytest.approx(np.log(10 / 4))
    sampled = irlx.fit(
        menu, demos, features=features.drop(columns="good"), terminal=["end"], gamma=0, method=QUICK
    )
    surplus = sampled.predict(set={"price": np.log(3)}).summary["surplus"]["new"]["mean"]
    assert surplus == pytest.approx(np.log(10))
    assert means(fit.predict(set={"price": np.log(3)}).policy) == pytest.approx([0.9, 0.1])
    third = pd.concat([menu, frame("state,action,next_state,probability\nshop,borrow,end,1\n")])
    with pytest.raises(irlx.InputError, match="no features for state 'shop' and action 'borrow'"):
        fit.predict(third)
    wider = fit.predict(
        third, features=frame("state,action,price\nshop,buy,2\nshop,leave,0\nshop,borrow,0\n")
    )
    changes = dict(zip(wider.changes["quantity"], wider.changes["mean"], strict=True))
    assert [changes[name] for name in ("borrow", "buy", "leave")] == pytest.approx([0.2, -0.15, -0.05])
    assert means(fit.predict(menu[:1]).changes)[:2] == pytest.approx([0.25, -0.25])


def test_menus_come_up_as_often_as_they_are_counted():
    menus = frame(
        "state,action,chosen,count,cost\ncity,bus,1,90,1\ncity,car,0,90,3\ncity2,bus,0,,1\ncity2,car,1,10,3\n"
        "rural,bus,1,1,3\nrural,car,0,1,1\n"
    )
    fit = irlx.fit(choices=menus, method="maxent")
    for table in (menus, menus.drop(columns="chosen")[::-1]):
        assert np.abs(fit.predict(choices=table).changes.iloc[:, 1:]).max().max() < 1e-9
    cheaper = 90 / 101  # the chance of the cheaper option
    assert means(fit.predict(choices=menus.drop(columns="count")).actions)[0] == pytest.approx(
        (cheaper + 1) / 3
    )


def test_features_of_transitions_follow_the_new_transitions():
    table = "state,action,next_state,probability\ns,bet,win,{}\ns,bet,lose,{}\ns,pass,lose,1\n"
    features = frame("state,action,next_state,prize\ns,bet,win,1\ns,bet,lose,0\ns,pass,lose,0\n")
    demos = frame("state,action,count\ns,bet,200\ns,pass,100\n")
    keys = {"features": features, "terminal": ["win", "lose"], "gamma": 0.95, "method": "maxent"}
    irlx.save(irlx.fit(frame(table.format(0.25, 0.75)), demos, **keys), "fit", figures=False)
    assert means(irlx.load("fit").predict(frame(table.format(0.5, 0.5))).policy) == pytest.approx([0.8, 0.2])


def test_the_same_world_under_other_labels_changes_nothing(sampled):
    shuffled = frame(TRANSITIONS.replace("home", "Home").replace("stay", "STAY"))[::-1]
    assert np.abs(sampled.predict(shuffled).changes.iloc[:, 1:]).max().max() < 1e-6
    assert means(sampled.predict().policy) == pytest.approx(sampled.policy["predicted"].to_numpy())


def test_a_tabular_reward_is_set_against_the_mean(sampled):
    prediction = sampled.predict(set={"home": 30})
    assert means(prediction.states)[0] > 0.999
    assert "a difference from the mean reward" in " ".join(prediction.summary["notes"])
    with pytest.raises(irlx.InputError, match="no reward for state 'park'"):
        sampled.predict(frame(TRANSITIONS + "park,go,home,1\n"))
    by_pair = irlx.fit(frame(TRANSITIONS), COUNTS, gamma=0.8, method="maxent")
    prediction = by_pair.predict(set={("road", "stay"): 30})
    assert means(prediction.states)[1] > 0.999 and "only up to shaping" in str(prediction)


def test_the_start_serves_both_worlds(errands):
    start = frame("state,probability\nshop,1\n")
    there = errands.predict(start=start)
    assert not means(there.changes).any()
    assert there.summary["value"]["new"]["mean"] != errands.predict().summary["value"]["new"]["mean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--features lacking.csv", "lack the column 'fun'"),
        ("--features extra.csv", "no weight for the new feature 'price'"),
        ("--set efort=1", "Did you mean 'effort'"),
        ("--set effort=high", "must be a finite number"),
        ("--set effort=1 --set Effort=2", "names 'Effort' twice"),
        ("--set effort", "write FEATURE=VALUE"),
        ("--start half.csv", "sum to 0.5, not 1"),
        ("--transitions smaller.csv", "began in 'shop'"),
        ("--terminal shop", "goes with --transitions"),
        ("--ignore price", "No table has a column"),
    ],
)
def test_bad_input_is_named(errands, arguments, message):
    irlx.save(errands, "fit", figures=False)
    frame(FEATURES).drop(columns="fun").to_csv("lacking.csv", index=False)
    frame(FEATURES).assign(price=2).to_csv("extra.csv", index=False)
    write("state,probability\nhome,0.5\n", "half.csv")
    write(TRANSITIONS.replace("shop,go,home,1\n", "").replace("shop", "road"), "smaller.csv")
    assert message in irlx_command(f"predict fit {arguments} --out new", expect=2).err
    assert not Path("new").exists()


@pytest.mark.rendered
def test_the_command_writes_its_tables_and_spares_the_fit(errands):
    irlx.save(errands, "fit", figures=False)
    printed = irlx_command(f"predict fit --transitions {write(FASTER)} --set fun=1 --out new").out
    expected = errands.predict(frame(FASTER), set={"fun": 1})
    assert str(expected) in printed and summary_of("new") == expected.summary
    for name in ("policy", "actions", "states", "changes"):
        assert means(read(f"new/{name}.csv")) == pytest.approx(means(getattr(expected, name)))
    assert Path("new/figures/prediction.png").is_file()
    assert "would replace your" in irlx_command("predict fit --out fit --overwrite", expect=2).err


def test_methods_without_an_agent_or_a_reward_and_fits_that_failed():
    for method in ("lp", "cloning", "mh"):
        extra = "method.samples=200 method.burn_in=10" if method == "mh" else ""
        COUNTS.to_csv("demos.csv", index=False)
        line = (
            f"fit method={method} {extra} --transitions {write(TRANSITIONS)} --demos demos.csv --out {method}"
        )
        irlx_command(line, expect=3 if extra else 0)
    assert "optimal policy" in irlx_command("predict lp --out a").out
    assert "estimates no reward" in irlx_command("predict cloning --out b", expect=2).err
    assert irlx_command("predict mh --out c", expect=3).out.startswith("NOT CONVERGED")
    assert irlx_command("simulate --fit mh --out d", expect=3).out.startswith("NOT CONVERGED")


def test_simulated_counts_keep_the_visits_and_refit(errands):
    irlx.save(errands, "fit", figures=False)
    command = irlx_command("simulate --fit fit seed=3 --out again").out.splitlines()[-1]
    demos = read("again/demos.csv")
    assert demos.groupby("state")["count"].sum().to_dict() == {"home": 50, "road": 44, "shop": 15}
    assert (
        list(demos["count"]) == list(errands.simulate(seed=3)["count"]) != list(errands.simulate()["count"])
    )
    irlx_command(command.split(maxsplit=1)[1])
    assert "the keys are seed" in irlx_command("simulate --fit fit gamma=0.5 --out b", expect=2).err


def test_simulated_paths_follow_the_drawn_weights(errands):
    irlx.save(errands, "fit", figures=False)
    irlx_command("simulate --fit fit demo.episodes=200 demo.length=500 --out again")
    again = irlx.fit(
        "again/transitions.csv", "again/demos.csv", features="again/features.csv", gamma=0.8, method="maxent"
    )
    gap = np.abs(means(again.weights) - read("again/true_weights.csv")["weight"]) / again.weights["sd"]
    assert again.summary["decisions"] == 100_000 and gap.max() < 3
    assert np.max(np.abs(means(again.weights) - means(errands.weights)) / again.weights["sd"]) > 5


@pytest.mark.full
def test_bounds_and_intervals_hold_on_problems_from_the_prior():
    found = pd.DataFrame(map(uses.outcome, range(24)))
    assert found["alarm"].sum() <= 1 and found["covered"].sum() >= 18
    assert (
        np.sum(found["regret"] > found["bound"] + 1e-9)
        <= 3
        < np.sum(found["regret"] > found["bound"] / 10 + 1e-9)
    )


def test_the_demand_for_bus_engines():
    folder = real_data("rust_bus")
    tables = [folder / f"{name}.csv" for name in ("transitions", "demos")]
    fit = irlx.fit(*tables, features=folder / "features.csv", gamma=0.9999, method="maxent")
    cheaper = fit.predict(set={"RC": 4})
    assert means(cheaper.actions)[1] == pytest.approx(0.03598, abs=5e-6)
    assert means(cheaper.fitted.actions)[1] == pytest.approx(0.01093, abs=5e-6)


@pytest.mark.parametrize("kind", ["normal", "separate", "groups", "types"])
@pytest.mark.full
def test_set_moves_the_mean_and_keeps_the_differences(kind):
    """Against the logit formula, with a weight of price for each draw and each subject or type."""
    rng, own = np.random.default_rng(0), np.repeat([-2.0, 1.0], [4, 2])
    rows = pd.MultiIndex.from_product([range(6), range(40), ["buy", "skip"]]).to_frame(index=False)
    rows.columns = ["subject", "state", "action"]
    price = rng.choice([0.5, 1.0, 2.0], 240)
    buys = rng.random(240) < expit(own.repeat(40) * price)
    rows = rows.assign(chosen=np.c_[buys, ~buys].ravel(), price=np.c_[price, 0 * price].ravel())
    people = pd.DataFrame({"subject": range(6), "group": np.where(own < 0, "thrifty", "lavish")})
    keys = {"types": {"types": 2}, "groups": {"subjects": people}}.get(kind, {"population": kind})
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        fit = irlx.fit(choices=rows, method=QUICK, threads=1, **keys)
        menu = frame("state,action,price\nshop,buy,2\nshop,skip,0\n")
        draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit.draws.items()}
        if kind == "types":
            each, shares = draws["weights"][..., 0], draws["shares"]
            mean = np.sum(each * shares, axis=1, keepdims=True)
        else:
            each, shares = fit.belief.of_subject(None).sampled["weights"], 1
            mean = draws["weights"]
        for value in (mean.mean(), -3):
            expected = np.sum(shares * expit(2 * (value + each - mean)), axis=1).mean()
            found = fit.predict(choices=menu, set={"price": value})
            assert found.policy["mean"][0] == pytest.approx(expected) or kind == "types"
            assert means(found.actions)[0] == pytest.approx(
                expected, abs=1e-7 if kind == "types" else 0.05
            ) and "the mean of price" in str(found)
            assert expected > 1.3 * expit(2 * value)  # which identical agents would give
        known = fit.predict(choices=menu, set={"price": -3}, subject=5)
        assert means(known.actions)[0] == pytest.approx(expit(-6))


def test_a_tabular_reward_set_to_its_own_mean_changes_nothing(sampled):
    """In a single draw, whose subject differs from the population in level too."""
    mean, own = np.array([[1.0, 2, 6]]), np.array([[5.0, 3, 9]])
    belief = replace(sampled.belief, sampled={"weights": own}, mean=mean)
    found = predict(belief, None, Changes(None, None, {"home": -2}, None, (), Naming()), lambda *_: None)
    assert np.abs(means(found.changes)).max() < 1e-12


def test_types_of_steps_count_in_the_mean_by_their_share_of_all_steps():
    """Every episode begins in the first type, and then stays in the second."""
    belief = irlx.fit(frame(TRANSITIONS), frame(DEMOS), reward="state", method="lp").belief
    draws = {"weights": [[[1.0], [5]]], "shares": [[1.0, 0]], "switching": [[[0, 1.0], [0, 1]]]}
    typed = replace(
        belief,
        variation=Variation(types=Types(2, "step")),
        sampled={name: np.array(x) for name, x in draws.items()},
    )
    assert typed.of_subject(None).mean.tolist() == [[3]]  # two of the four steps are first ones


@pytest.mark.parametrize("terminal", [0, 5])
def test_sweeps_give_the_visits_that_factors_give(terminal, monkeypatch):
    steps = (
        World.of(rng := np.random.default_rng(0), 60).tables()["transitions"].query(f"state >= {terminal}")
    )
    dynamics = Dynamics.from_transitions(60, *steps.to_numpy().T)
    policy, start = dynamics.normalise(rng.random(dynamics.n_pairs)), np.eye(60)[-1]
    swept, exact, impatient = (Visits(Planner(dynamics, 0.9), start) for _ in range(3))
    swept.sweeps[0], exact.sweeps[0], impatient.sweeps[0] = 10_000, 0, 3
    monkeypatch.setattr("irlx.mdp.visits.FEWEST_SWEEPS", 1)
    assert swept(policy) == pytest.approx(exact(policy), abs=1e-7) and swept.sweeps[0]
    assert np.array_equal(impatient(policy), exact(policy)) and not impatient.sweeps[0]
