"""Tasks, destinations, horizons, gamma 1 and gamma=infer, from tables to the uses of a fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_softmax, softmax

import irlx
from scripts.city import city
from scripts.gamma import gamma_ranks, patient
from scripts.tasks import quiet_fit
from scripts.worlds import World, optimal_q, random_moves
from tests.helpers import BRIEF, QUICK, frame, irlx_command, read, slow, summary_of, write

pytestmark = pytest.mark.usefixtures("quick_predictions")
ROADS = """state,action,next_state,probability
a,b,b,1
a,c,c,1
a,pit,pit,1
b,a,a,1
b,c,c,1
b,d,d,1
c,d,d,1
c,e,e,1
"""
TRIPS = "episode,destination,state,action\n1,d,a,b\n1,d,b,d\n2,e,a,c\n2,e,c,e\n3,d,a,c\n3,d,c,d\n"
TWO = "task,state,action,next_state,probability\nx,a,go,b,1\nx,a,stay,a,1\nx,b,go,a,1\ny,a,go,a,1\ny,a,stay,a,1\n"


def world_of(seed, states=6, actions=2, ends=False):
    rng = np.random.default_rng(seed)
    p = random_moves(states, actions, 3, rng)
    p[-1] *= not ends
    return World(p, rng.normal(size=(states, actions, 2)), np.array([1.0, -0.7])), rng


def before_horizon(world, horizon, gamma=1.0, soft=True):
    reward = world.x @ world.weights
    return softmax([optimal_q(world.p, reward, gamma, soft, horizon - 1 - t) for t in range(horizon)], axis=2)


def two_tasks(seed=0, per_state=400, **walk):
    (first, rng), other = world_of(seed, actions=3), world_of(seed + 100, actions=3)[0].p
    worlds = {"dry": first, "wet": first._replace(p=other)}
    demos = {
        name: w.walk(w.policy(0.9, True), np.repeat(range(6), per_state), 1, rng)
        for name, w in worlds.items()
    }
    transitions = {name: w.transitions() for name, w in worlds.items()}
    return worlds, *(pd.concat(x, names=["task"]).reset_index("task") for x in (transitions, demos))


@pytest.mark.parametrize(
    ("transitions", "demos", "keys", "message"),
    [
        (ROADS, "state,action\na,b\n", "gamma=1", "state 'pit' can be reached but has no rows"),
        (TWO, "task,state,action\nx,a,go\n", "gamma=1", "no episode can end from state 'a' of task 'x'"),
        (ROADS, TRIPS + "4,a,c,d\n", "", "line 8: the destination 'a' cannot be reached from state 'c'"),
        (
            ROADS,
            TRIPS + "4,d,a,pit\n",
            "",
            "line 8: action 'pit' in state 'a' cannot lead to the destination 'd'",
        ),
        (ROADS, TRIPS + "4,b,a,b\n4,b,b,c\n", "", "line 9: state 'b' is the destination"),
        (
            ROADS,
            TRIPS + "4,d,a,b\n4,e,b,c\n",
            "",
            "line 9: the destination is 'e', but the episode began for 'd'",
        ),
        (ROADS, TRIPS + "4,z,a,b\n", "", "line 8: the transitions have no state 'z'"),
        (ROADS, TRIPS + "4,,a,b\n", "", "line 8: the destination is empty"),
        (ROADS, TRIPS, "horizon=1", "line 3: this is decision 2 of its episode, and horizon=1"),
        (
            ROADS,
            TRIPS + "4,e,a,b\n",
            "horizon=2",
            "line 8: action 'b' in state 'a' cannot lead to the destination 'e' within",
        ),
        (ROADS, TRIPS, "horizon=3 --independent", "horizon=3 cannot go with --independent"),
        (ROADS, TRIPS, "horizon=0", "horizon=0"),
        (ROADS, TRIPS, "horizon=100000000", "copies of the MDP"),
        (ROADS, TRIPS, "method=forest gamma=0.9", "cannot serve a `destination` column"),
        (ROADS, TRIPS, "method=mh", "cannot serve gamma=1 in an MDP with loops"),
        (ROADS, TRIPS, "prior=beta", "prior=beta and gamma=1"),
        (ROADS, TRIPS, "method=maxent gamma=infer", "gamma=infer cannot go with method=maxent"),
        (ROADS, TRIPS, "method=cloning gamma=infer", "gamma=infer cannot go with method=cloning"),
        (TWO, "task,state,action\nx,a,go\nz,a,go\n", "", "line 3: task 'z' has no transitions"),
        (TWO, "task,state,action\ny,b,go\n", "", "line 2: task 'y' has no state 'b'"),
        (TWO, "state,action\na,go\n", "", "no `task` column, but there are 2 tasks"),
        (TWO + "y,a,off,b,1\n", "task,state,action\nx,a,go\n", "", "state 'b' of task 'y' can be reached"),
        (TWO + "X,b,stay,b,1\n", "task,state,action\nx,a,go\n", "", "the task 'X' is also written 'x'"),
        (TWO, "task,step,state,action\ny,2,a,go\n", "horizon=5", "line 2: step is not the row's place"),
    ],
)
def test_bad_input_names_its_cause(transitions, demos, keys, message):
    files = f"--transitions {write(transitions, 't.csv')} --demos {write(demos, 'd.csv')}"
    assert message in irlx_command(f"fit {keys} {files} --out fit", expect=2).err
    assert not Path("fit").exists()


def test_dead_ends_and_other_destinations_are_unavailable():
    irlx_command(f"fit --transitions {write(ROADS, 't.csv')} --demos {write(TRIPS, 'd.csv')} --out fit")
    policy = read("fit/policy.csv")
    assert summary_of("fit")["gamma"] == 1 and list(policy)[:3] == ["destination", "state", "action"]
    menus = policy.groupby(["destination", "state"])["action"].agg("".join)
    assert menus["d"].to_dict() == {"a": "bc", "b": "acd", "c": "d"}
    assert menus["e"].to_dict() == {"a": "bc", "b": "ac", "c": "e"}
    start = write("state,destination,probability\nb,c,1\n", "start.csv")
    irlx_command(f"predict fit --start {start} --out new")
    assert read("new/states.csv").set_index("state")["mean"][["c", "d"]].tolist() == pytest.approx(
        [1, 0], abs=1e-6
    )
    assert "infinite" in irlx_command("predict fit --set a,b=50 --out loop", expect=2).err
    command = irlx_command("simulate --fit fit demo.episodes=30 --out again").out.split("irlx ")[-1]
    irlx_command(command)


def test_a_horizon_gives_the_likelihood_of_backward_induction_and_wins_the_comparison():
    world, rng = world_of(1)
    policy = before_horizon(world._replace(weights=2 * world.weights), 3)
    demos = world.walk(policy, rng.integers(6, size=600), 3, rng)
    keys = {"features": world.features(), "method": "maxent"}
    fit = irlx.fit(world.transitions(), demos, horizon=3, gamma=1, holdout=demos[:90], **keys)
    fitted = before_horizon(world._replace(weights=fit.weights["mean"].to_numpy()), 3)
    at = demos.groupby("episode").cumcount(), demos["state"].astype(int), demos["action"].astype(int)
    assert fit.summary["log_likelihood"] == pytest.approx(np.log(fitted[at]).sum())
    assert np.abs((fit.weights["mean"] - 2 * world.weights) / fit.weights["sd"]).max() < 3
    assert fit.policy["predicted"].to_numpy() == pytest.approx(fitted.ravel())
    assert fit.policy["step"].tolist() == np.repeat(range(3), 12).tolist() and len(fit.rewards) == 12
    assert all(check["passed"] for check in fit.summary["checks"])
    assert fit.predict().actions["mean"].sum() == pytest.approx(3)
    endless = irlx.fit(world.transitions(), demos, gamma=0.99, holdout=demos[:90], **keys)
    table = irlx.compare({"endless": endless, "horizon": fit})
    assert table["fit"][0] == "horizon" and "holdout" in table
    with pytest.raises(irlx.InputError, match="same rows"):
        irlx.compare(fit, irlx.fit(world.transitions(), demos[3:], gamma=0.99, **keys))


def test_a_second_task_rules_out_shaping():
    worlds, transitions, demos = two_tasks()
    keys = {"gamma": 0.9, "agent": "soft_bellman", "eta_prior": "fixed"}
    both = irlx.fit(transitions, demos, **keys)
    one = irlx.fit(
        worlds["dry"].transitions(),
        worlds["dry"].walk(
            worlds["dry"].policy(0.9, True), np.repeat(range(6), 800), 1, np.random.default_rng(1)
        ),
        **keys,
    )
    truth = (worlds["dry"].x @ worlds["dry"].weights).ravel()
    errors = [np.sqrt(np.mean((fit.centred["mean"] - truth + truth.mean()) ** 2)) for fit in (both, one)]
    assert both.centred["sd"].mean() < 0.5 * one.centred["sd"].mean() and errors[0] < 0.6 * errors[1]
    assert any("Potential shaping" in said for said in one.summary["not_identified"])
    assert (
        not any("shaping" in said for said in both.summary["not_identified"])
        and "shaping is ruled out" in both.text
    )
    assert any("Shifts" in said for said in both.summary["not_identified"])
    warned = [
        "shaping" in " ".join(fit.predict(worlds["wet"].transitions()).summary["warnings"])
        for fit in (both, one)
    ]
    assert warned == [False, True]
    same = pd.concat({name: worlds["dry"].transitions() for name in worlds}, names=["task"]).reset_index(
        "task"
    )
    twins = irlx.fit(same, demos, gamma=0.9, method="maxent")
    assert "5 independent changes to the 18 rewards, besides a shift," in " ".join(
        twins.summary["not_identified"]
    )


@pytest.mark.parametrize("varies", ["transitions", "features", "both"])
def test_a_table_without_a_task_serves_every_task(varies, tmp_path):
    worlds, transitions, demos = two_tasks(per_state=30)
    first = worlds["dry"]
    other = first._replace(
        p=first.p if varies == "features" else worlds["wet"].p,
        x=first.x if varies == "transitions" else first.x[::-1],
    )
    features = pd.concat({"dry": first.features(), "wet": other.features()}, names=["task"]).reset_index(
        "task"
    )
    tables = (
        first.transitions() if varies == "features" else transitions,
        demos.sample(frac=1, random_state=0),
    )
    fit = irlx.fit(
        *tables,
        features=first.features() if varies == "transitions" else features,
        gamma=0.9,
        method="maxent",
    )
    log_density = 0
    for name, world in {"dry": first, "wet": other}.items():
        own = demos[demos["task"] == name][["state", "action"]].astype(int)
        log_policy = log_softmax(
            optimal_q(world.p, world.x @ fit.weights["mean"].to_numpy(), 0.9, True), axis=1
        )
        log_density += log_policy[own["state"], own["action"]].sum()
    assert fit.summary["log_likelihood"] == pytest.approx(log_density)
    assert ("task" in fit.rewards) == (varies != "transitions") and "task" in fit.policy
    irlx.save(fit, tmp_path / "fit")
    new = irlx.load(tmp_path / "fit").predict(first.transitions(), features=first.features())
    irlx.save(new, tmp_path / "new")
    dry, wet = (part["mean"].to_numpy() for _, part in new.policy.groupby("task"))
    assert dry == pytest.approx(wet) == fit.policy.query("task == 'dry'")["predicted"].to_numpy()


@pytest.mark.parametrize("reward", ["state", "state_action"])
def test_gamma_1_converges_by_default_in_a_maze(reward):
    side, rng = 4, np.random.default_rng(0)
    row, column = np.divmod(state := np.arange(side * side), side)
    p = np.zeros((len(state), 4, len(state)))
    for way, (down, right) in enumerate(((-1, 0), (0, 1), (1, 0), (0, -1))):
        p[state, way, np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)] = 1
    p[-1] = 0
    world = World(p, np.repeat(-rng.uniform(0.5, 2.5, (len(p), 1, 1)), 4, axis=1), np.ones(1))
    demos = world.walk(world.policy(1, False), rng.integers(15, size=100), 100, rng)
    fit = irlx.fit(world.transitions(), demos, terminal=[15], gamma=1, reward=reward)
    assert fit.converged and all(check["passed"] for check in fit.summary["checks"])
    if reward == "state":
        assert np.corrcoef(fit.rewards["mean"][:-1], world.x[:-1, 0, 0])[0, 1] > 0.7


def test_gamma_is_found_where_the_design_identifies_it(tmp_path):
    fit = patient(0)
    found = fit.summary["inferred"]["gamma"]
    assert fit.converged and fit.summary["gamma_identified"] and not fit.summary["warnings"]
    assert found["q95"] - found["q05"] < 0.15 and abs(found["mean"] - 0.8) < 3 * found["sd"]
    irlx.save(fit, tmp_path / "fit")
    predicted = irlx.load(tmp_path / "fit").predict().policy["mean"]
    assert predicted.to_numpy() == pytest.approx(fit.policy["predicted"].to_numpy(), abs=0.005)


@pytest.mark.full
def test_gamma_is_calibrated_and_a_wrong_one_is_not():
    ranks = np.array([gamma_ranks(seed) for seed in range(24)])
    assert min(stats.kstest((column + 0.5) / 100, "uniform").pvalue for column in ranks.T) > 0.01
    assert (
        stats.kstest(
            (np.array([gamma_ranks(seed, 0.5)[2] for seed in range(10)]) + 0.5) / 100, "uniform"
        ).pvalue
        < 0.01
    )


def test_tabular_rewards_do_not_identify_gamma():
    world, rng = world_of(2)
    fit = quiet_fit(
        world.transitions(), world.walk(world.policy(0.8, False), [0], 300, rng), gamma="infer", method=QUICK
    )
    assert fit.summary["gamma_identified"] is False and "tabular rewards can stand in" in fit.text


@pytest.mark.parametrize(
    "keys",
    [
        {"horizon": 4, "gamma": 1},
        slow({"gamma": "infer"}),
        slow({"transitions": None, "horizon": 4, "gamma": "infer"}),
    ],
    ids=str,
)
@pytest.mark.full
def test_they_combine_with_tasks_and_subjects(keys, tmp_path):
    (worlds, transitions, _), rng, parts = two_tasks(per_state=1), np.random.default_rng(0), {}
    for subject in range(8):
        weights = np.array([1, -0.7]) + 0.3 * rng.normal(size=2)
        for task, world in worlds.items():
            world = world._replace(weights=weights)
            policy = before_horizon(world, 4, 0.9, False) if "horizon" in keys else world.policy(0.9, False)
            parts[subject, task] = world.walk(policy, rng.integers(6, size=8), 4, rng)
    demos = pd.concat(parts, names=["subject", "task"]).reset_index(["subject", "task"])
    keys = {"transitions": transitions, "demos": demos, "features": worlds["dry"].features()} | keys
    fit = irlx.fit(**keys, holdout=demos[:8].assign(subject="new"))
    assert fit.converged and np.abs((fit.weights["mean"] - [1, -0.7]) / fit.weights["sd"]).max() < 3
    irlx.save(fit, tmp_path / "fit", figures=False)
    again = irlx.load(tmp_path / "fit")
    assert again.predict(subject=0).actions["mean"].sum() == pytest.approx(keys.get("horizon", 1))
    assert len(again.simulate(subjects=3)) == 3 * 64
    table = irlx.compare({"each": again, "pooled": irlx.fit(**keys, population="pooled")}, unit="decision")
    assert abs(table["difference"][1]) < 15


def test_destinations_combine_with_subjects_before_a_deadline():
    town = city(3, 3, 60)
    demos = town.demos.assign(subject=town.demos["episode"] % 4)
    fit = quiet_fit(
        town.transitions, demos, features=town.features, horizon=12, agent="soft_bellman", method=BRIEF
    )
    assert list(fit.policy)[:3] == ["destination", "step", "state"] and len(fit.subjects) == 16
    arrived = fit.predict().states.set_index("state")["mean"][["24", "25", "26"]]
    assert arrived.sum() == pytest.approx(1)


def test_choices_refuse_a_horizon():
    with pytest.raises(irlx.InputError, match="cannot go with horizon"):
        irlx.fit(choices=frame("state,action,chosen,x\n1,a,1,0\n1,b,0,1\n"), horizon=2)
