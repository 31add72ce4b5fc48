"""`--comparisons` and `--paths`, and `irlx ask`."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.files.inputs import Tables, read_mdp, read_study
from irlx.files.naming import Naming
from irlx.files.paths import paths_table, read_paths
from irlx.model.utility import evidence_of
from tests.helpers import (
    DEMOS,
    FEATURES,
    QUICK,
    TRANSITIONS,
    frame,
    irlx_command,
    read,
    summary_of,
    write,
)

PATHS = """episode,state,action
idle,home,stay
idle,home,stay
idle,home,
trip,home,go
trip,road,go
trip,shop,
round,road,go
round,shop,go
round,home,
"""
COMPARISONS = "better,worse\ntrip,idle\ntrip,idle\nidle,trip\nround,idle\n"
FIT = "fit --transitions t.csv --paths p.csv --comparisons c.csv --out fit"


@pytest.fixture(autouse=True)
def files(scratch_folder):
    for name, text in dict(t=TRANSITIONS, p=PATHS, c=COMPARISONS, d=DEMOS, f=FEATURES).items():
        write(text, f"{name}.csv")


def fitted(**settings):
    return irlx.fit("t.csv", **{"comparisons": "c.csv", "paths": "p.csv", "method": QUICK} | settings)


def gap(family, features=None, paths=PATHS, memory="none"):
    """Of `trip` over `idle`, at gamma 0.5."""
    tables = Tables("t.csv", None, None, features, None, (), False, None, (), memory=memory)
    tables = tables._replace(paths=frame(paths), comparisons=frame("better,worse\ntrip,idle"))
    return evidence_of(read_study(tables, print), 0.5, family)[0].gaps.toarray()[0].tolist()


def test_returns_by_hand():
    assert gap("state") == [1 - 1.75, 0.5, 0.25]
    assert gap("features", frame(FEATURES)) == [1.5 + 0.625, -0.75]
    arrivals = (
        "episode,state,action,next_state\nidle,home,stay,home\ntrip,home,go,road\nidle,home,stay,home\n"
    )
    assert gap("state", paths=arrivals + "trip,road,go,shop") == gap("state")
    steps = (
        frame(TRANSITIONS)
        .drop(columns="probability")
        .assign(uniforms=lambda t: 1 * (t["next_state"] == "shop"))
    )
    assert gap("features", steps) == [0.5]
    assert gap("features", steps, PATHS.replace("trip,shop,\n", "")) == [0.5 * 0.5]
    states = pd.DataFrame({"state": ["home", "road", "shop"]})
    again = pd.DataFrame({"previous_state": ["", *states["state"]]}).merge(states, "cross")
    again["still"] = 1 * (again["previous_state"] == again["state"])
    assert gap("features", again, memory="state") == [-0.75]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "c.csv",
            "better,worse\ntrip,idle\ntrap,idle",
            "c.csv, line 3: there is no path 'trap'. The nearest is 'trip'",
        ),
        ("c.csv", "better,worse\ntrip,Trip", "c.csv, line 2: path 'trip' is compared with itself"),
        ("c.csv", "better,worse\ntrip,", "c.csv, line 2: the worse is empty"),
        ("p.csv", "episode,step,state,action\nidle,1,home,stay\nidle,0,home,go", "line 3: step goes back"),
        ("c.csv", "better,worse,n\ntrip,idle,3", "--column count=n"),
        (
            "p.csv",
            PATHS.replace("trip,road,go\n", ""),
            "p.csv, line 6: state 'shop' cannot follow action 'go'",
        ),
        (
            "p.csv",
            PATHS.replace("round,shop,go", "round,shop,stay"),
            "line 9: action 'stay' is not available",
        ),
        (
            "p.csv",
            PATHS.replace("trip,road,go", "trip,road,"),
            "line 6: the action is empty, but the path goes on",
        ),
        (
            "p.csv",
            "subject,episode,state,action\nx,idle,home,stay\ny,idle,home,stay",
            "line 3: path 'idle' began",
        ),
    ],
)
def test_bad_tables_exit_with_the_line(name, text, message):
    write(text, name)
    assert message in irlx_command(FIT, expect=2).err
    assert not Path("fit").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paths": None}, "go together"),
        ({"method": "maxent"}, "method=maxent cannot serve comparisons"),
        ({"horizon": 1}, "line 3: the path is longer than horizon=1"),
        ({"agent": "soft_bellman"}, "agent would be ignored"),
        (
            {"demos": frame(DEMOS).assign(subject="x")},
            "`subject` column in the demonstrations, but none in c.csv",
        ),
    ],
)
def test_what_cannot_go_with_them_is_refused(settings, message):
    with pytest.raises(irlx.InputError, match=message):
        fitted(**settings)


def test_alone_through_every_command():
    said = irlx_command(FIT, "reward=state", "gamma=0.9").out
    assert "4 comparisons" in said and "agrees with 75.0%" in said and "Shifts" in said
    assert "eta_ratio" not in summary_of("fit") and not Path("fit/figures/choices.png").exists()
    assert "a random state" in irlx_command("predict fit --out later").out
    irlx_command(irlx_command("simulate --fit fit --out again").out.split("irlx ")[-1])
    assert summary_of("again/fit")["comparisons"]["count"] == 4
    assert "fits of different comparisons" in irlx_command("compare fit again/fit", expect=2).err
    irlx_command("ask fit --number 2 --out next.csv")
    asked = read("next.csv")
    assert list(asked) == ["first", "second", "score"] and asked["score"].is_monotonic_decreasing
    answers = pd.concat([frame(COMPARISONS), asked.iloc[:, :2].set_axis(["better", "worse"], axis=1)])
    assert fitted(paths="next_paths.csv", comparisons=answers).summary["comparisons"]["count"] == 6
    assert "--overwrite" in irlx_command("ask fit --out next.csv", expect=2).err
    asked.assign(answer="mine").to_csv("next.csv", index=False)
    assert "not an earlier table" in irlx_command("ask fit --out next.csv --overwrite", expect=2).err


def test_paths_of_unequal_length_reveal_the_level():
    fit = fitted(paths=frame(PATHS.replace("idle,home,stay\n", "", 1)), reward="state")
    assert fit.centred is None and not any("Shifts" in line for line in fit.summary["not_identified"])


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_it_warns_where_endings_matter_and_they_cannot_tell():
    paths = frame("episode,state,action\nidle,home,stay\nidle,home,\ntrip,home,go\ntrip,road,")
    settings = {
        "paths": paths,
        "comparisons": frame("better,worse,count\nidle,trip,30"),
        "terminal": ["shop"],
    }
    assert "level open" in fitted(reward="state", **settings).summary["warnings"][0]
    home = frame("state,home,step\nhome,1,1\nroad,0,1\nshop,0,1")
    assert not any(
        "loop pays" in line for line in fitted(features=home, gamma=1, **settings).summary["warnings"]
    )
    home = frame("state,stay\nhome,1\nroad,0.1\nshop,0")
    assert any("loop pays" in line for line in fitted(features=home, gamma=1, **settings).summary["warnings"])


def test_they_identify_a_weight_that_no_choice_can():
    """A constant feature is a cost for each step."""
    features = frame(FEATURES).assign(step=1)[["state", "action", "fun", "step"]]
    paths = frame(PATHS + "brief,home,stay\nbrief,home,")
    answers = frame("better,worse,count\nbrief,idle,40\nidle,brief,10")
    demos = frame("state,action,count\nhome,stay,30\nhome,go,20")
    fit = fitted(demos=demos, features=features, paths=paths, comparisons=answers, gamma=0.5)
    assert fit.weights["identified"].all() and fit.weights["q95"][1] < 0
    assert not irlx.fit("t.csv", demos, features=features, method=QUICK, gamma=0.5).weights["identified"][1]


def test_offsets_and_units_change_nothing_else():
    features = frame(FEATURES).astype({"effort": float, "fun": float})
    many = frame("better,worse,count\ntrip,idle,30\nidle,trip,10\nround,idle,12\nidle,round,20")
    plain, moved = (
        fitted(features=table, comparisons=many, demos="d.csv", gamma=0.95).weights
        for table in (features, features.assign(effort=features["effort"] * 1000 + 1.7e9))
    )
    assert moved["mean"].to_numpy() * [1000, 1] == pytest.approx(
        plain["mean"].to_numpy(), abs=plain["sd"].min() / 2
    )


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_swapped_columns_fail_the_check():
    demos = frame("state,action,count\nhome,stay,900\nhome,go,100")
    settings = {"demos": demos, "features": frame(FEATURES)[["state", "action", "effort"]], "gamma": 0.5}
    for order, passed in (("idle,trip", True), ("trip,idle", False)):
        fit = fitted(comparisons=frame(f"better,worse,count\n{order},60"), **settings)
        assert {check["name"]: check["passed"] for check in fit.summary["checks"]}["comparisons"] == passed


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
@pytest.mark.parametrize("population", ["normal", "separate", "with choices"])
def test_subjects_have_weights_of_their_own(population):
    answers = frame(
        "subject,better,worse,count\nx,trip,idle,27\nx,idle,trip,3\ny,idle,trip,27\ny,trip,idle,3"
    )
    settings = {"population": population}
    if population == "with choices":
        settings = {"demos": frame(DEMOS).assign(subject="Y"), "holdout": frame(DEMOS).assign(subject="z")}
    effort = frame(FEATURES)[["state", "action", "effort"]]
    fit = fitted(comparisons=answers, features=effort, gamma=0.95, **settings)
    irlx.save(fit, "fit")
    weights = irlx.load("fit").subjects.rename(columns={"subject": "who"}).eval("who = who.str.lower()")
    assert weights.set_index("who").loc["x", "q05"] > 0 > weights.set_index("who").loc["y", "q95"]
    assert len(irlx.load("fit").ask(number=1, subject="x")) == 1
    irlx_command("simulate --fit fit --out again", expect=0 if fit.converged else 3)
    assert read("again/comparisons.csv")["count"].sum() == 60


@pytest.mark.filterwarnings("ignore::irlx.ConvergenceWarning")
def test_an_inferred_gamma_is_named_where_it_cannot_serve():
    features = frame("state,fun\nhome,0\nroad,-1\nshop,3")
    fit = irlx.fit("t.csv", "d.csv", features=features, method=QUICK, threads=1)
    advice = f"stated gamma; this fit's estimate is gamma={fit.summary['gamma']:.4g}"
    assert len(fit.ask("comparison", 1)) == 1
    with pytest.raises(irlx.InputError, match=advice):
        fit.predict(frame(TRANSITIONS).assign(terminated=[0] * 6 + [1]))


def test_ask_goes_where_the_doubt_is():
    """Two like menus, of which only one was seen."""
    moves = [(state, action, "end", 1) for state in ("seen", "unseen") for action in "ab"]
    transitions = pd.DataFrame(moves, columns=["state", "action", "next_state", "probability"])
    demos = frame("state,action,count\nseen,a,45\nseen,b,5")
    fit = irlx.fit(transitions, demos, terminal=["end"], method=QUICK)
    asked = fit.ask()
    assert (
        asked["state"].tolist() == ["unseen", "seen"] and asked["score"][0] > 0.1 > 0.01 > asked["score"][1]
    )
    assert "Only 2 are shown" in asked.attrs["text"]
    assert "comes from the prior" in fit.ask("comparison").attrs["text"]
    with pytest.raises(irlx.InputError, match="no uncertainty"):
        irlx.fit(transitions, demos, terminal=["end"], method="lp").ask()


@pytest.mark.parametrize("settings", [{"horizon": 3}, {"memory": "action"}, {"method": "maxent"}])
def test_questions_read_back_with_copies_of_the_states(settings):
    table = irlx.fit("t.csv", "d.csv", **{"method": QUICK} | settings).ask("comparison", 2)
    answers = table.iloc[:, :2].set_axis(["better", "worse"], axis=1)
    settings = {key: value for key, value in settings.items() if key != "method"}
    fit = fitted(paths=pd.DataFrame(table.attrs["paths"]), comparisons=answers, **settings)
    irlx.save(fit, "fit", figures=False)
    assert np.isfinite(irlx.load("fit").ask("action", 1)["score"]).all()


@pytest.fixture(scope="module")
def to_ask(tmp_path_factory):
    fit = irlx.fit(frame(TRANSITIONS), frame(DEMOS), reward="state", method="maxent")
    irlx.save(fit, folder := tmp_path_factory.mktemp("ask") / "fit", figures=False)
    return f"ask {folder} --kind comparison"


def test_a_label_names_one_path_in_every_batch(to_ask):
    batches = []
    for seed in (0, 1):
        irlx_command(f"{to_ask} --number 12 --seed {seed} --out {seed}.csv")
        steps = frame(Path(f"{seed}_paths.csv").read_text()).groupby("episode")
        batches.append({label: tuple(rows["state"] + rows["action"]) for label, rows in steps})
    first, second = batches
    assert first.keys() & second.keys() and first.keys() - second.keys()
    for (one, path), (other, same) in itertools.product(first.items(), second.items()):
        assert (one == other) == (path == same)
    answers = read("0.csv").iloc[:, :2].set_axis(["better", "worse"], axis=1)
    with pytest.raises(irlx.InputError, match="Give the paths that `irlx ask` wrote with that question"):
        fitted(paths="1_paths.csv", comparisons=answers)
    files, mdp = ["0_paths.csv", "1_paths.csv"], read_mdp("t.csv", (), Naming())
    for both in (files, pd.concat(map(read, files))):
        steps = paths_table(*read_paths(both, mdp)[:2], mdp).groupby("episode")
        assert {label: tuple(rows["state"] + rows["action"]) for label, rows in steps} == first | second
    with pytest.raises(irlx.InputError, match=r"'idle' is one path in p\.csv and another in paths 2"):
        read_paths(["p.csv", frame(PATHS).replace({"idle": "trip", "trip": "idle"})], mdp)


@pytest.mark.parametrize(
    ("rows", "steps"),
    [
        ("a,home,stay\n", 2),  # a loop, and no repeat
        ("path 0123456789ab,home,stay\n", 1),
        ("a,shop,go\n", 1),
        ("a,shop,go\na,end,\n", 2),
    ],
)
def test_a_path_that_is_listed_twice_is_read_once(rows, steps):
    mdp = read_mdp(frame(TRANSITIONS.replace("shop,go,home", "shop,go,end")), ["end"], Naming())
    assert len(read_paths(frame("episode,state,action\n" + 2 * rows), mdp)[0].pair) == steps


def test_ask_replaces_only_what_it_wrote(to_ask, monkeypatch):
    command = f"{to_ask} --out study.csv --overwrite"
    write(PATHS, "study_paths.csv")
    with monkeypatch.context() as patch:
        patch.delattr(irlx.Fit, "ask")  # it is refused before any work
        assert "study_paths.csv is not an earlier table" in irlx_command(command, expect=2).err
    irlx_command(command.replace("comparison", "action"))
    assert Path("study_paths.csv").read_text() == PATHS
    Path("study_paths.csv").unlink()
    irlx_command(command)
    paths = Path("study_paths.csv").read_text()
    irlx_command(command.replace("comparison", "action"))
    assert Path("study_paths.csv").read_text() == paths
    irlx_command(f"{command} --seed 1")
    answered = frame(Path("study.csv").read_text())
    answered.loc[0, ["first", "second"]] = answered.loc[0, ["second", "first"]].to_numpy()
    answered.to_csv("study.csv", index=False)
    assert "study.csv is not an earlier table" in irlx_command(command, expect=2).err
