"""Fits with no transitions table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import irlx
from irlx.model.parameters import TRANSITIONS
from scripts.discounts import corridor, prizes
from scripts.tasks import covered, logs_of, quiet_fit
from scripts.worlds import World, machine, random_moves, tangle
from tests.helpers import frame, irlx_command, read, real_data, summary_of, write


@pytest.fixture(autouse=True)
def few_draws(monkeypatch, quick_predictions):
    monkeypatch.setattr("irlx.mdp.estimate.TAIL_VALUES", 0)
    monkeypatch.setattr("irlx.mdp.estimate.MOST_DRAWS", 60)


LOG = "episode,state,action\n1,a,go\n1,b,go\n1,a,stay\n1,a,go\n1,b,\n2,a,go\n2,c,go\n2,a,stay\n"
MENUS = "state,action,x\na,go,1\na,stay,0\nb,go,0\nb,stay,1\nc,go,2\n"


def test_the_bus_panel_alone_gives_rusts_estimates():
    folder = real_data("rust_bus")
    files = f"--demos {folder}/panel.csv --features {folder}/features.csv "
    files += "--column state=mileage_bin --column action=decision"
    assert "--column episode=" in irlx_command(f"fit {files} --out fit", expect=2).err
    said = irlx_command(f"fit gamma=0.9999 method=maxent {files} --column episode=bus --out fit").out
    weights = read("fit/weights.csv")
    assert np.all(np.abs(weights["mean"] - [9.7558, 2.6275]) < weights["sd"] / 2)
    assert "64 of the 180 pairs were never seen" in said and "may lead to an action never seen" in said
    unseen = (
        read("fit/transitions.csv")
        .query("observed == 0")
        .set_index(["state", "action", "next_state"])["probability"]
    )
    assert unseen["85", "keep", 86] == pytest.approx(0.64, abs=0.03) and unseen["85", "replace", 0] > 0.97


@pytest.mark.full
def test_intervals_cover_and_would_not_if_the_estimate_were_taken_for_known(monkeypatch):
    monkeypatch.setattr("irlx.fitting.uncertainty.MOST_PLANS", 40)
    monkeypatch.setattr("irlx.mdp.estimate.REFITS", 3)
    monkeypatch.setattr("irlx.fitting.assemble._checks", lambda *_: [])
    ours, naive = [], []
    for seed in range(16):
        world, demos, keys = logs_of("tangle", "maxent", seed)
        fit = irlx.fit(None, demos, **keys)
        ours.append(covered(fit, world.weights))
        sd = np.sqrt(fit.belief.given_transitions().covariance.diagonal())
        naive.append(np.abs(fit.weights["mean"] - world.weights) < 1.645 * sd)
    assert np.mean(ours) > 0.82 > np.mean(naive)


def test_an_action_that_nobody_takes_gives_its_cost_one_bound():
    """It may only lead somewhere bad, so the bound is lower than if its transitions were known."""
    world, demos, keys = logs_of("machine", "maxent", 1)
    fit = quiet_fit(None, demos, **keys)
    ours, known = fit.weights.iloc[2], quiet_fit(fit.transitions, demos, **keys).weights.iloc[2]
    assert "2" not in set(demos["action"]) and not fit.converged
    assert "(never seen there)" in " ".join(fit.text.split())
    assert 0 < ours["q05"] < min(known["q05"], world.weights[2]) and ours["q95"] == known["q95"] == np.inf


def far_prizes(seed):
    rng = np.random.default_rng(seed)
    case = prizes(10, rng)
    demos = case._replace(starts=case.starts.repeat(2), length=14).demos(True, rng)
    return case, case.tables() | {"transitions": None, "demos": demos}


@pytest.mark.parametrize("seed", [5, 6, 13])
def test_a_fit_that_guessed_transitions_decide_is_not_called_converged(seed):
    """Waits that nobody chose are guessed to end near a prize, so that every prize seems to repel."""
    case, tables = far_prizes(seed)
    fit = quiet_fit(**tables, gamma=case.gamma, method="maxent")
    assert fit.weights["mean"].max() < 0 < case.world.weights.min()
    assert fit.converged is False and "Guessed transitions decided" in fit.summary["notes"][0]


def test_an_inferred_gamma_and_its_weights_stay_on_their_ridge():
    rng = np.random.default_rng(1)
    case = corridor(10, rng)
    fit = quiet_fit(**case.tables() | {"transitions": None, "demos": case.demos(False, rng)})
    gamma = fit.summary["inferred"]["gamma"]
    assert 0.1 < gamma["q05"] < case.gamma < gamma["q95"] and covered(fit, case.world.weights) == 1
    assert fit.weights[["q05", "q95"]].abs().max(axis=None) < 1e5


def two_arms(**keys):
    """The agent takes `a` 212 times in 300, though it won only 51% of the time against 47%."""
    rows = [("a", "win", 109), ("a", "lose", 103), ("b", "win", 41), ("b", "lose", 47)]
    demos = pd.DataFrame(rows, columns=["action", "next_state", "count"]).assign(state="start")
    features = pd.DataFrame({"state": ["start", "win", "lose"], "win": [0, 1, 0]})
    return irlx.fit(
        None, demos, features=features, gamma=0.95, terminal=["win", "lose"], independent=True, **keys
    )


@pytest.mark.parametrize(("method", "refitted"), [("hmc", True), ("maxent", True), ("maxent", False)])
def test_a_weight_over_an_uncertain_difference_has_both_signs(method, refitted, monkeypatch):
    """It is the log-odds of `a` over gamma times the difference in the chance of a win."""
    monkeypatch.setattr("irlx.fitting.unseen.REFITTED_UP_TO", 40 * refitted)
    monkeypatch.setattr("irlx.mdp.estimate.TAIL_VALUES", 2400)
    fit, rng, size = two_arms(method=method), np.random.default_rng(0), 100_000
    lead = rng.beta(109, 103, size) - rng.beta(41, 47, size)
    exact = special.logit(rng.beta(212, 88, size)) / (0.95 * lead)
    assert [np.mean(exact < end) for end in fit.weights.loc[0, ["q05", "q95"]]] == pytest.approx(
        [0.05, 0.95], abs=0.03
    )
    assert "long tails" in " ".join(fit.summary["notes"])
    if refitted:  # whatever the transitions, the weight must go on explaining the choices
        share = fit.predict().actions.iloc[0]
        assert [share["q05"], share["q95"]] == pytest.approx(stats.beta(212, 88).ppf([0.05, 0.95]), abs=0.015)


def test_the_two_solvers_agree_and_ratios_share_the_doubt(monkeypatch):
    rng = np.random.default_rng(2)
    world = tangle(rng, 12)
    demos = world.walk(world.policy(0.9, True), range(10), 30, rng)
    keys = {"features": world.features(), "method": "maxent", "gamma": 0.9, "reference": "x0"}
    fit = irlx.fit(None, demos, **keys)
    monkeypatch.setattr("irlx.fitting.unseen.REFITTED_UP_TO", 0)
    ours, other = (one.arrays["shift.weights"] for one in (fit, irlx.fit(None, demos, **keys)))
    assert np.all(np.std(ours - other, axis=0) < 0.3 * ours.std(axis=0))
    draws = fit.belief.draws(20_000)["weights"]
    for table, x in ((fit.weights, draws), (fit.relative, draws / draws[:, :1])):
        assert (
            pytest.approx(np.quantile(x, [0.05, 0.95], axis=0), abs=0.02)
            == table[["q05", "q95"]].to_numpy().T
        )


def test_subjects_and_their_spread_are_rescaled_with_the_mean():
    """With one feature, every subject's weight is divided by the same difference between transitions."""
    rng = np.random.default_rng(0)
    subject = np.arange(240) // 30
    took = rng.logistic(size=240) < np.linspace(-0.5, 2, 8)[subject]
    onto = np.where(rng.random(240) < 0.35 + 0.3 * took, "win", "lose")
    demos = pd.DataFrame({"subject": subject, "state": "start", "action": took * 1, "next_state": onto})
    features = pd.DataFrame({"state": ["start", "win", "lose"], "win": [0, 1, 0]})
    fit = irlx.fit(None, demos, features=features, gamma=0.9, terminal=["win", "lose"], independent=True)
    wide, given = fit.belief.draws(400), fit.belief.given_transitions().draws(400)
    dynamics = fit.study.mdp.dynamics
    win, first = fit.study.mdp.states.number("win"), np.flatnonzero(dynamics.real)
    lead = np.array(
        [np.diff(dynamics.drawn(t).continuing.toarray()[first, win])[0] for t in (0, *wide[TRANSITIONS])]
    )
    assert np.std(lead[0] / lead[1:]) > 0.1
    for name in ("weights", "spread", "subject_weights"):
        assert pytest.approx(given[name] * lead[0], rel=0.1, abs=0.03) == (wide[name].T * lead[1:]).T


def test_a_fit_with_one_shift_for_each_draw_of_the_transitions_still_predicts(tmp_path):
    """As earlier versions stored them, with no gain."""
    fit = irlx.fit(None, frame(LOG), features=frame(MENUS), method="maxent", gamma=0.5)
    older = replace(fit, arrays={name: x for name, x in fit.arrays.items() if name != "shift.gain"})
    irlx.save(older, tmp_path / "fit", figures=False)
    again = irlx.load(tmp_path / "fit")
    assert set(again.belief.shifts) == {"weights"}
    assert again.predict().actions["mean"].tolist() == pytest.approx(fit.predict().actions["mean"], abs=0.03)


def test_plenty_of_steps_give_the_fit_of_the_true_transitions():
    rng = np.random.default_rng(0)
    world = World(random_moves(5, 2, 3, rng), rng.normal(size=(5, 2, 2)), np.array([0.5, -0.5]))
    demos, keys = (
        world.walk(world.policy(0.95, True), [0], 20_000, rng),
        {"features": world.features(), "method": "maxent", "gamma": 0.95},
    )
    ours, known = irlx.fit(None, demos, **keys), irlx.fit(world.transitions(), demos, **keys)
    assert ours.summary["estimated_transitions"] == {"steps": 19_999, "pairs": 10, "unseen": 0}
    assert np.all(np.abs(ours.weights["mean"] - known.weights["mean"]) < 2 * known.weights["sd"])
    assert np.all((ours.weights["sd"] / known.weights["sd"]).between(1, 1.6))
    steps = demos.assign(next_state=demos["state"].shift(-1)).drop(columns="episode")
    shuffled = irlx.fit(None, steps.sample(frac=1, random_state=0), **keys)
    tallied = irlx.fit(None, steps.value_counts(dropna=False).reset_index(), **keys)
    for other in (shuffled, tallied):
        assert other.study.decisions.independent
        pd.testing.assert_frame_equal(other.weights, ours.weights, rtol=1e-5)


def test_without_features_every_action_is_available_and_guesses_are_marked():
    irlx_command(f"fit --demos {write(LOG)} --out fit")
    policy = read("fit/policy.csv").set_index(["state", "action"])
    assert policy["observed"].tolist() == [3, 1, 1, 0, 1, 0]
    assert policy["rests_on_unseen"][policy["observed"] == 0].tolist() == [1, 1]
    assert summary_of("fit")["estimated_transitions"]["unseen"] == 2
    with_menus = irlx.fit(None, frame(LOG), features=frame(MENUS), method="maxent", gamma=0.5)
    assert len(with_menus.policy) == 5 and "NEVER SEEN" in with_menus.text
    irlx_command("fit --demos table.csv --transitions fit/transitions.csv method=cloning --out known")
    assert (
        "replace your"
        in irlx_command(
            "fit --demos table.csv --transitions fit/transitions.csv --out fit --overwrite", expect=2
        ).err
    )


@pytest.mark.parametrize("method", ["hmc", "maxent"])
def test_the_doubt_reaches_predictions_and_survives_saving(method, tmp_path):
    rng = np.random.default_rng(1)
    world = tangle(rng, 15)
    demos, keys = (
        world.walk(world.policy(0.95, True), range(10), 12, rng),
        {"features": world.features(), "method": method, "gamma": 0.95},
    )
    fit = irlx.fit(None, demos, **keys)
    naive = irlx.fit(fit.transitions, demos, **keys)
    assert np.all(fit.weights["sd"] > naive.weights["sd"])
    irlx.save(fit, tmp_path / "fit", figures=False)
    again = irlx.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(again.transitions, fit.transitions, check_dtype=False)
    pd.testing.assert_frame_equal((ours := again.predict()).states, fit.predict().states)
    assert ours.states["sd"].mean() > 2 * naive.predict().states["sd"].mean()
    assert TRANSITIONS not in (plain := again.belief.given_transitions().draws(2000))
    assert plain["weights"].std(axis=0) == pytest.approx(naive.weights["sd"].to_numpy(), rel=0.15)
    assert abs(irlx.compare(again, naive)["difference"][1]) < 0.5
    assert again.predict(world.transitions()).summary["changed"] and len(again.simulate()) == 120


@pytest.mark.parametrize("form", ["terminal", "terminated", "unnamed"])
def test_episodes_end_as_the_log_says(form):
    rng = np.random.default_rng(0)
    world = machine(rng, 8)
    world.p[-1] = 0
    demos = world.walk(np.full((8, 3), [0.8, 0.1, 0.1]), [0] * 40, 500, rng)
    steps = demos.assign(next_state=demos["state"].shift(-1)).query("action != ''")
    steps["terminated"] = steps["next_state"] == "7"
    if form == "terminal":
        with pytest.raises(irlx.InputError, match=r"often reach '7'.*--terminal"):
            irlx.fit(None, demos)
    given = {"terminal": demos, "terminated": steps, "unnamed": steps.drop(columns="next_state")}[form]
    fit = irlx.fit(None, given, terminal=[7] * (form == "terminal"), gamma=1, reward="state", method="maxent")
    assert fit.summary["estimated_transitions"]["steps"] == len(steps) and fit.converged
    assert fit.transitions.query("state == '6' and action == '0' and terminated")["probability"].sum() > 0.6


def test_each_task_keeps_to_its_own_states():
    small = frame("episode,state,action\n1,a,go\n1,b,go\n1,a,stay\n1,a,go\n")
    demos = pd.concat([frame(LOG).assign(task="x"), small.assign(task="y")], ignore_index=True)
    menus = pd.concat([frame(MENUS).assign(task="x"), frame(MENUS)[:4].assign(task="y")], ignore_index=True)
    fit = irlx.fit(None, demos, features=menus, method="maxent", gamma=0.5)
    assert set(fit.transitions.query("task == 'y'")["next_state"]) == {"a", "b"}
    assert fit.predict().summary["measure"] == "share" and "separate episodes" in " ".join(
        fit.summary["notes"]
    )
    with pytest.raises(irlx.InputError, match="the new tables have other tasks"):
        fit.predict(frame("task,state,action,next_state,probability\nz,a,go,a,1\nw,a,go,a,1\n"))


def test_a_horizon_asks_for_the_episodes_of_separate_steps():
    with pytest.raises(irlx.InputError, match=r"row 2: the episode goes on .* Name the episodes"):
        irlx.fit(None, frame("state,action,next_state\na,go,b\na,go,b\n"), horizon=3)


def test_numbered_states_may_be_written_with_a_point():
    rng = np.random.default_rng(0)
    demos = machine(rng, 8).walk(np.full((8, 3), [0.8, 0.1, 0.1]), [0], 40, rng)
    plain, pointed = (
        irlx.fit(None, x, method="cloning") for x in (demos, demos.assign(state=demos["state"] + ".0"))
    )
    assert pointed.transitions["probability"].tolist() == plain.transitions["probability"].tolist()


def test_a_holdout_adds_no_action_and_no_state_in_silence():
    with pytest.raises(irlx.InputError, match="no action 'goo'"):
        irlx.fit(None, frame(LOG), holdout=frame("state,action\na,goo\n"), method="maxent")
    fit = irlx.fit(None, frame(LOG), holdout=frame("state,action\nd,go\n"), method="maxent")
    assert any("Only the holdout has the states 'd'" in note for note in fit.summary["notes"])


def test_a_weight_that_only_unseen_transitions_could_show_is_not_identified():
    """Every episode stops once, so at gamma 1 nothing tells what stopping costs."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(60):
        last = min(rng.geometric(0.4), 4) - 1
        rows += [
            (episode, state, "stop" if state == last else "on", state == last) for state in range(last + 1)
        ]
    demos = pd.DataFrame(rows, columns=["episode", "state", "action", "terminated"])
    menus = demos[["state", "action"]].drop_duplicates().eval("stop = action == 'stop'").eval("wait = ~stop")
    fit = irlx.fit(None, demos, features=menus, gamma=1, method="maxent")
    assert fit.weights["identified"].tolist() == [False, True]


def test_records_that_begin_late_keep_their_steps_before_a_horizon():
    rng = np.random.default_rng(0)
    world = World(random_moves(4, 2, 2, rng), rng.normal(size=(4, 2, 1)), np.ones(1))
    demos = world.walk(world.policy(0.9, True), rng.integers(4, size=40), 5, rng)
    demos.loc[demos.index % 5 < 2, "action"] = ""
    keys = {"features": world.features(), "method": "maxent", "horizon": 5, "gamma": 0.95}
    fit = irlx.fit(world.transitions(), demos.assign(month=demos.index), **keys)
    assert fit.predict().actions["mean"].sum() == pytest.approx(3)
    assert any("begin at different values of 'month'" in note for note in fit.summary["notes"])
    assert set(fit.simulate().groupby("episode").size()) <= {3, 5}


@pytest.mark.parametrize(
    ("demos", "features", "message"),
    [
        (LOG.replace("episode", "bus"), "", "--column episode=bus"),
        ("episode,t,state,action\n1,1,a,go\n1,0,b,go\n", "", "line 3: t goes back"),
        (
            "episode,t,state,action\n1,1,a,go\n1,2,b,go\n1,3,a,go\n1,7,a,go\n",
            "",
            "line 5: t skips or repeats",
        ),
        ("date,state,action\n2020-02-01,a,go\n2020-01-01,b,go\n", "", "line 3: date goes back"),
        ("date,state,action\n2020-01-01,a,go\n2020-02-01,b,go\n2020-04-01,b,go\n", "", "line 4: date skips"),
        ("year,month,state,action\n1,12,a,go\n2,1,b,go\n2,3,b,go\n2,2,b,go\n", "", "line 5: month goes back"),
        ("t,state,action,next_state\n1,a,go,\n2,a,go,\n2,a,go,\n", "", "line 4: t skips or repeats"),
        ("task,state,action\nx,a,go\nx,a,go\ny,a,go\ny,a,go\nx,a,go\n", "", "line 6: the episode comes back"),
        ("state,action,terminated\na,go,0\na,go,1\n", "state,x\na,1\n", "(end) is where `terminated` steps"),
        ("state,action,count\na,go,3\n", "", "No row shows where a step led"),
        (LOG + "2,A,go\n", "", "the state 'A' is also written 'a'"),
        (LOG + "2,a,go.\n", "", "action 'go' is also written 'go.'"),
        (LOG + "2,NA,go\n", "", "line 10: the state is missing"),
        (LOG + "2,c,stay\n", MENUS, "line 10: action 'stay' is not available in state 'c': the features"),
        (LOG + "2,c,jump\n", MENUS, "line 10: the features have no action 'jump'"),
        (LOG + "2,d,\n", MENUS, "line 10: the features list no action in state 'd'"),
        (LOG, "state,action,next_state,x\na,go,b,1\n", "Features by `next_state` need --transitions"),
        (LOG, "state,x\na,1\nb,2\n", "no row for state 'c'"),
        ("destination,state,action\nb,a,go\n", "", "`destination` column needs --transitions"),
        (
            "episode,state,action,next_state\n1,a,go,b\n1,a,go,b\n",
            "",
            "line 3: the episode goes on from 'a', though it led to 'b'",
        ),
        ("state,action,next_state,done\na,go,b,1\n", "", "--column terminated=done"),
        ("task,state,action\nx,a,go\nx,a,go\ny,a,go\n", "", "in task 'y', so it has no transitions"),
    ],
)
def test_bad_logs_name_their_cause(demos, features, message):
    more = f"--features {write(features, 'f.csv')}" if features else ""
    assert message in irlx_command(f"fit --demos {write(demos)} {more} --out fit", expect=2).err
    assert not Path("fit").exists()


def test_a_label_that_begins_or_ends_like_a_missing_value_is_an_action():
    actions = ["nap", "banana", "file.a", "NA"]
    demos = pd.DataFrame({"episode": 1, "state": "a", "action": actions * 3})
    assert set(irlx.fit(demos=demos, method="cloning").policy["action"]) == set(actions[:3])


@pytest.mark.parametrize(
    ("label", "features"),
    [("{:.4f}".format, True), ("[{:.3f}, 0.5]".format, False), (lambda x: int(1e6 * x), False)],
)
def test_continuous_states_are_refused_and_their_bins_are_fitted(label, features):
    rng = np.random.default_rng(0)
    x = np.sin(np.cumsum(rng.normal(0, 0.5, 1500))) * 5
    log = pd.DataFrame({"state": list(map(label, x)), "action": rng.choice(["a", "b"], 1500)})
    table = log[["state"]].assign(x=x).drop_duplicates("state") if features else None
    with pytest.raises(
        irlx.InputError, match=r"look continuous: 1,\d+ of the demonstrations' 1,499 steps.*bins"
    ):
        irlx.fit(None, log, features=table, method="cloning")
    assert (
        irlx.fit(None, log.assign(state=pd.cut(x, 10, labels=False)), method="cloning").summary["states"]
        == 10
    )


def test_names_with_a_point_are_no_measurements():
    log = pd.DataFrame({"state": [f"room {i}.25" for i in range(80)], "action": ["a", "b"] * 40})
    assert irlx.fit(None, log, method="cloning").summary["states"] == 80
