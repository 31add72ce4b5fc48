"""Nothing that a user gives is dropped: several files, repeated options, outcomes and codes for missing values."""

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.errors import InputError
from tests.files.test_order import study
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, irlx_command, read, write

MENU = "state,action,chosen,car\n{0},bus,{1},0\n{0},car,{2},1\n"
PATHS = "episode,state,action\nA,home,go\nB,home,stay\n"


def menus(picks, **columns):
    rows = [frame(MENU.format(i, 1 - car, car)) for i, car in enumerate(picks, 1)]
    return pd.concat(rows).assign(**columns)


def compared(answers, **keys):
    return study(None, frame(TRANSITIONS), paths=frame(PATHS), comparisons=answers, **keys).comparisons


@pytest.mark.parametrize("subjects", [[{}, {}], [{"subject": 1}, {"subject": 2}], [{"subject": 1}] * 2])
def test_files_of_choices_are_stacked(subjects, monkeypatch):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda fit, folder: None)
    menus([1, 1, 1], **subjects[0]).to_csv("a.csv", index=False)
    other = (
        menus([1, 0], rt=0.5, **subjects[1]).astype({"car": float}).iloc[:, ::-1].rename(columns=str.title)
    )
    other.to_csv("b.csv", sep=";", decimal=",")
    irlx_command("fit method=maxent --choices a.csv --choices b.csv --ignore rt --out fit")
    assert read("fit/weights.csv")["mean"].item() == pytest.approx(np.log(4), abs=1e-4)
    assert read("fit/policy.csv")["state"].nunique() == 5


def test_an_episode_ends_with_its_file():
    first, second = (
        frame("episode,state,action\n1,a,go\n1,b,go\n"),
        frame("episode,state,action\n1,b,go\n1,a,go\n"),
    )
    second.astype({"episode": float}).to_parquet("b.parquet")
    found = study([first, "b.parquet"], named=True)
    assert (found.observed.sum(), found.decisions.episodes) == (2, ("demos 1: 1", "b.parquet: 1"))
    assert "separate episodes" in found.notes[-1] and "pooled as one agent" in found.notes[-2]
    unnamed = [x.drop(columns="episode").assign(subject="ann") for x in (first, second)]
    assert list(study(unnamed).decisions.episode) == [0, 0, 1, 1]


def test_each_file_has_its_own_decimal_mark_and_row_numbers():
    write("state;action;chosen;x;rowid\n1;a;1;0,5;0\n1;b;0;1;1\n", "a.csv")
    write("state,action,chosen,x,rowid\n2,a,1,1.5,0\n2,b,0,2,1\n", "b.csv")
    assert study(choices=["a.csv", "b.csv"]).features.given.tolist() == [[0.5], [1], [1.5], [2]]


def test_comparisons_are_stacked():
    assert list(compared([frame("better,worse\nA,B\nB,A\n"), frame("Worse,Better\nB,A\n")]).count) == [2, 1]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("A title\n" + DEMOS + "b,road,fly\n", "^b.csv, line 7: the transitions have no action 'fly'"),
        (DEMOS + "a,shop,go\n", r"^b.csv, line 6: .* \(line 2 of b.csv\)"),
        (DEMOS.replace("episode", "trip"), "a.csv has a column 'episode', and b.csv has none"),
        ("episode,state,action,count\na,home,go,5\n", "b.csv has a column 'count', and a.csv has none"),
        ("episode,state,action\n", "b.csv has no rows"),
    ],
)
def test_an_error_names_its_own_file_and_line(second, message):
    with pytest.raises(InputError, match=message):
        study([write(DEMOS, "a.csv"), write(second, "b.csv")], frame(TRANSITIONS))


def test_a_file_counts_once():
    for twice in ([write(DEMOS), "./table.csv"], [frame(DEMOS)] * 2):
        with pytest.raises(InputError, match="given twice"):
            study(twice)
    with pytest.raises(InputError, match="empty list"):
        study([])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --demos d --features a --features b --out o", "--features is given 2 times"),
        ("fit --demos d --holdout=a --holdout b --out o", "--holdout is given 2 times"),
        ("fit --demos d --out a --out b", "--out is given 2 times"),
        ("fit --demos d gamma=0.9 +gamma=0.5 --out o", "gamma is given twice"),
        ("fit --demos d reference=a reference=b --out o", "reference is given twice"),
        ("fit --demos d --column state=a --column State=b --out o", "names 'state' twice"),
        ("fit --demos d --gym Taxi-v3 env.id=FrozenLake-v1 --out o", "two environments"),
        ("predict f --choices a --choices b --out o", "--choices is given 2 times"),
        ("compare a b --unit subject --unit episode", "--unit is given 2 times"),
        ("simulate seed=1 seed=2 --out o", "seed is given twice"),
        ("ask f --number 1 --number 2", "--number is given 2 times"),
        ("elicit --options a --options b --out o", "--options is given 2 times"),
        ("run method=lp method=mh --dry-run", "method is given twice"),
        ("plot a --log-y --linear-y", "--log-y or --linear-y is given 2 times"),
        ("report a --y loss --y evd", "--y is given 2 times"),
    ],
)
def test_no_command_drops_a_repeated_value(line, message):
    assert message in irlx_command(line, expect=2).err


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--subjects subjects.csv", "subjects.csv"),
        ("--holdout population.csv", "population.csv"),
        ("--demos relative.csv reference=fun", "relative.csv"),
        ("method=maxent", "covariance.csv"),
        ("types=2", "types.csv"),
        ("", "subjects.csv"),
        ("", "draws.npz"),
    ],
)
def test_a_file_in_the_way_is_found_before_the_fit(options, name, monkeypatch):
    monkeypatch.setattr("irlx.fitting.infer.fit", lambda *tables, **keys: pytest.fail("It began to fit."))
    write(DEMOS.replace("episode", "subject"), "d.csv"), write(FEATURES, "f.csv"), write("mine", name)
    line = f"fit gamma=0.9 --demos d.csv --features f.csv {options} --out . --overwrite"
    assert f"would replace your {name}" in irlx_command(line, expect=2).err


def test_and_before_a_simulation(monkeypatch):
    monkeypatch.setattr("irlx.fitting.simulate.simulate", lambda *given: pytest.fail("It began to simulate."))
    write("mine", "demos.csv")
    assert "would replace your demos.csv" in irlx_command("simulate --out . --overwrite", expect=2).err


@pytest.mark.parametrize(
    ("name", "cells"),
    [("tie", "0 1 0 0"), ("winner", "model_b " * 4), ("outcome", "0 1 2 0"), ("margin", "0.3 -1.2 0.7 2.5")],
)
def test_a_column_that_may_say_who_won_is_refused(name, cells):
    answers = frame("better,worse\n" + "A,B\n" * 4).assign(**{name: cells.split()})
    with pytest.raises(InputError, match=f"a column '{name}'.* who won or marks ties.*--ignore {name}"):
        compared(answers)
    assert list(compared(answers, ignore=[name]).count) == [4]


def test_row_numbers_and_dates_cannot_say_who_won():
    answers = frame("better,worse\n" + "A,B\n" * 4)
    assert list(compared(answers.assign(trial=[1, 2, 3, 4], asked="31/01/2024", remark="")).count) == [4]


def ages(values, **keys):
    people = pd.DataFrame({"subject": range(len(values)), "age": values})
    demos = people[["subject"]].assign(state="home", action="go")
    return list(study(demos, frame(TRANSITIONS), subjects=people, **keys).covariates.values[:, 0])


@pytest.mark.parametrize("code", [-99, -999, 999, 9999, -9, -1, 998, 999.9])
def test_a_code_among_covariates_is_refused_until_it_is_declared(code):
    values = [53, code, 21, 60, code, 45]
    with pytest.raises(InputError, match=f"row 2: age is {code}, .*--ignore age.*--not-missing {code}"):
        ages(values)
    with pytest.raises(InputError, match=r"row 2: age is empty.*--drop-incomplete"):
        ages(values, missing=[code])
    assert ages(values, not_missing=[code]) == values


@pytest.mark.parametrize(
    "values",
    [[53, 99, 21, 60], [-1, 0, 1, 1], [-1, 1, 1, -1], [199, 299, 499, 999], [-99, -40, 30, 80], [3, 9, 0, 7]],
)
def test_ordinary_numbers_are_no_codes(values):
    assert ages(values) == values


def test_a_code_among_features_is_refused():
    with pytest.raises(InputError, match="row 5: fun is -999, "):
        study(frame(DEMOS), frame(TRANSITIONS), features=frame(FEATURES.replace(",3", ",-999")))
    with pytest.raises(InputError, match=r"row 4: car is 99, .* --drop-incomplete"):
        study(choices=menus([1, 0], car=[0, 1, 0, 99]))


@pytest.mark.parametrize("label", ["None", "missed", "no_response", "TIMEOUT", "[]", "-99"])
def test_an_action_that_may_be_a_missed_decision_is_asked_about(label):
    log = frame(f"state,action\ncue,left\ncue,{label}\ncue,right\ncue,left\n")
    with pytest.raises(InputError, match=r"row 2: the action is .*--missing .*--not-missing"):
        study(log)
    assert list(study(log, missing=[label]).decisions.counts()) == [2, 1]
    listed = log.drop_duplicates().assign(x=[0, 1, 2])
    for real in ({"not_missing": [label]}, {"features": listed}):
        assert sorted(study(log, **real).decisions.counts()) == [1, 1, 2]


def test_a_code_can_be_limited_to_a_column():
    log = frame("state,key\n0,1\n0,0\n0,2\n0,2\n")
    with pytest.raises(InputError, match=r"the state is empty.*--missing COLUMN=TEXT"):
        study(log, columns={"action": "key"}, missing=["0"])
    for name in ("key", "action"):
        assert list(study(log, columns={"action": "key"}, missing=[f"{name}=0"]).decisions.counts()) == [1, 2]
    with pytest.raises(InputError, match="No table has a column for --missing kye=0"):
        study(log, columns={"action": "key"}, missing=["kye=0"])


def test_a_usual_mark_can_be_real():
    log = frame("state,action\nNA,NA\nEU,go\nNA,NA\nEU,go\n")
    assert study(log, not_missing=["NA"]).decisions.counts().sum() == 4
    with pytest.raises(InputError, match="row 1: the state is 'None'"):
        study(log.replace("NA", "None"))


def test_the_command_and_python_take_the_codes(monkeypatch):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda fit, folder: None)
    log = write("state,action\ncue,left\ncue,None\ncue,miss\ncue,left\n")
    irlx_command(f"fit method=cloning --demos {log} --missing miss --not-missing none --out fit")
    assert list(read("fit/policy.csv")["visits"]) == [1, 2]
    assert irlx.fit(demos=[log], method="cloning", missing=["miss", "None"]).summary["decisions"] == 2
