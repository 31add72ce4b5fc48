"""One long table of one-step choices."""

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.errors import InputError
from irlx.files import chunks, menus
from irlx.files.archive import pack, unpack
from irlx.files.menus import read_menus
from irlx.files.naming import Naming
from irlx.mdp import dynamics
from tests.helpers import frame, irlx_command, real_data, summary_of, write

CHOICES = """subject,state,action,chosen,price,time
ann,1,bus,1,2,30
ann,1,car,0,5.5,10
ann,2,bus,0,3,40
ann,2,car,1,4,15
ann,2,walk,0,0,90
bob,1,car,0,6,20
bob,1,walk,1,0,25
"""


def read_choices(*tables):
    return menus.read_choices(*tables)[0]


def plus(**columns):
    return frame(CHOICES).assign(**columns)


def assert_same(study, other):
    ours, theirs = pack(study), pack(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def taken(study, decisions):
    return study.mdp.pair_table(decisions.pair).to_numpy().tolist()


def test_each_occasion_is_a_state_with_its_own_menu():
    study = read_choices(write(CHOICES))
    seen = study.decisions
    assert list(study.mdp.states.names) == ["ann: 1", "ann: 2", "bob: 1", "(end)"]
    assert study.mdp.dynamics.terminal.tolist() == [False, False, False, True]
    assert taken(study, seen) == [["ann: 1", "bus"], ["ann: 2", "car"], ["bob: 1", "walk"]]
    assert seen.independent and seen.subjects == ("ann", "bob") and seen.subject.tolist() == [0, 0, 1]
    assert study.features.values[:, 0].tolist() == [2, 5.5, 3, 4, 0, 6, 0, 0]
    assert not study.notes
    np.testing.assert_array_equal(unpack(pack(study)).features.values, study.features.values)


def test_labels_are_kept_where_unique_and_never_collide():
    states = read_choices(plus(state=["(end)"] * 2 + ["s10"] * 3 + ["s2"] * 2)).mdp.states
    assert list(states.names) == ["(end)", "s10", "s2", "((end))"]
    odd = plus(subject=["a"] * 5 + ["a: b"] * 2, state=["b: c"] * 2 + ["c"] * 5)
    assert read_choices(odd).mdp.states.names.is_unique


def test_the_order_of_rows_and_the_form_of_the_file_change_nothing(monkeypatch):
    clean = read_choices(write(CHOICES))
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 10)
    assert_same(clean, read_choices(frame(CHOICES).sample(frac=1, random_state=0)))
    typed = CHOICES.replace(",", ";").replace("5.5", "5,5").replace("chosen", "Chosen")
    assert_same(clean, read_choices(write("Trips in May\n\n" + typed.replace("bob", "\nbob"))))
    with pd.ExcelWriter("book.xlsx") as book:
        frame(CHOICES)[:2].to_excel(book, sheet_name="holdout")
        frame(CHOICES).to_excel(book, sheet_name="Choices")
    assert_same(clean, read_choices("book.xlsx"))
    numbered = read_choices(frame(CHOICES).reset_index())
    assert_same(clean, numbered)
    assert numbered.notes == ("Unused columns of choices: index.",)


def test_an_unavailable_option_needs_no_values():
    table = plus(available=[1, 1, 1, 1, 0, 1, 1], price=[2, 5.5, 3, 4, None, 6, 0])
    assert_same(read_choices(table), read_choices(frame(CHOICES).drop(4)))
    assert "1 rows" in read_choices(table).notes[0]


def test_a_count_stands_for_alike_decisions():
    for count in ([3, 3, 2, 2, 2, 0, 0], [3, None, None, 2, None, None, 0]):
        study = read_choices(plus(count=count))
        assert study.decisions.count.tolist() == [3, 2] and study.decisions.subjects == ("ann",)
        assert "count of 0" in study.notes[0]
    assert "'weight' of choices is fitted as a feature" in read_choices(plus(weight=range(7))).notes[0]


def test_a_holdout_adds_states_and_no_decisions():
    held = frame("subject,state,action,chosen,Time,price\nann,1,bus,0,7,1\nann,1,air,1,8,1\n")
    study = read_choices(frame(CHOICES), held)
    assert taken(study, study.holdout) == [["1", "air"]] and study.decisions.count.sum() == 3
    assert study.features.values[study.holdout.pair].tolist() == [[1, 8]]
    again = read_choices(frame(CHOICES), frame(CHOICES))
    assert taken(again, again.holdout)[0] == ["holdout: ann: 1", "bus"] and "repeats" in again.notes[0]
    with pytest.raises(InputError, match="holdout has no column 'price'"):
        read_choices(frame(CHOICES), held.drop(columns="price"))
    with pytest.raises(InputError, match="'rain' that is no feature"):
        read_choices(frame(CHOICES), held.assign(rain=1))


def test_new_menus_need_no_choice_and_no_variation():
    mdp, features, _ = read_menus(frame("state,action,price\nx,car,1\nx,bus,1\n"), Naming())
    assert list(mdp.states.names) == ["x", "(end)"] and features.values.tolist() == [[1], [1], [0]]
    mdp, features, _ = read_menus(plus(chosen="?"), Naming())
    assert len(mdp.states) == 4 and features.names == ["price", "time"] and "chosen" in features.notes[0]
    with pytest.raises(InputError, match="no available option"):
        read_menus(plus(available=[0, 0, 1, 1, 1, 1, 1]), Naming())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (plus(chosen=[1, 0, 0, 1, 1, 0, 1]), "line 6: .* two chosen options, here and at line 5"),
        (plus(available=[1, 1, 1, 0, 1, 1, 1]), "line 5: .* is unavailable"),
        (frame(CHOICES.replace("bob,1,car", "Bob,1,car")), "line 7: .*'Bob' has only this row"),
        (plus(action=["bus"] * 7), "line 3: .* 'bus' twice, first at line 2"),
        (plus().rename(columns={"subject": "id"}), "twice.*--column subject=NAME"),
        (plus(price=[1, 2, None, 4, 5, 6, 7]), "line 4: price is empty.*--ignore"),
        (plus()[:5].rename(columns={"subject": "id"}), "never varies.*--column subject=id.*--ignore id"),
        (plus(age=["30", "30.0", 30, 30, 30, 4, 4]), "'age' .* never varies.*--covariate"),
        (plus(weight=[2, 2, 1, 1, 1, 3, 3]), "--column count=weight"),
        (plus(count=range(1, 8)), "line 3: count differs"),
        (plus(count=0.5), "line 2: .*sampling weights"),
        (plus(count=0), "no decisions"),
        (plus(avail=[1, 1, 1, 1, 0, 1, 1]), "--column available=avail"),
        (plus().drop(columns=["price", "time"]), "no feature columns"),
        (plus().query("chosen == '1'"), "has one option"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        read_choices(write(table.to_csv(index=False)))


def test_limits(monkeypatch):
    monkeypatch.setattr(dynamics, "LIMITS", dynamics.Size(5, 100, 100))
    with pytest.raises(InputError, match="7 states"):
        read_choices(frame(CHOICES), frame(CHOICES))
    monkeypatch.setattr("irlx.files.attributes.MAX_VALUES", 6)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 10)
    with pytest.raises(InputError, match="with 4 options or more the limit is 1"):
        read_choices(frame(CHOICES))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((f"--{name} c.csv", f"with --{name}") for name in ("transitions", "demos", "features", "terminal")),
        ("--gym FrozenLake-v1", "with --gym"),
        ("gamma=0.95", "with gamma=0.95"),
        ("present_bias=infer", "with present_bias"),
        ("--ignore prize", "No table has a column for --ignore prize"),
        ("--column episode=subject", "No table has a column for --column episode"),
    ],
)
def test_options_that_cannot_apply_are_refused(arguments, message):
    assert (
        message in irlx_command(f"fit --choices {write(CHOICES, 'c.csv')} {arguments} --out o", expect=2).err
    )


def test_the_choices_are_required_and_never_replaced():
    assert "--choices FILE" in irlx_command("fit --out o", expect=2).err
    line = f"fit --choices {write(CHOICES, 'weights.csv')} --out . --overwrite"
    assert "replace your" in irlx_command(line, expect=2).err
    with pytest.raises(InputError, match="with counts"):
        irlx.fit(choices="weights.csv", counts=np.ones((2, 2)))
    with pytest.raises(InputError, match="Give either demos"):
        irlx.fit()


def test_a_fit_has_the_closed_form_and_loads_again():
    table = frame("state,action,chosen,count,car\n1,bus,1,10,0\n1,car,0,10,1\n2,bus,0,90,0\n2,car,1,90,1\n")
    fit = irlx.fit(choices=table, holdout=table[:2], gamma=0, method="maxent")
    assert fit.weights["mean"][0] == pytest.approx(np.log(9), abs=1e-5)
    assert fit.summary["holdout"]["decisions"] == 10
    irlx.save(fit, "fit", figures=False)
    assert_same(fit.study, irlx.load("fit").study)


def test_electricity():
    names = "--column state=chid --column action=alt --column chosen=choice --column subject=id"
    irlx_command(
        f"fit method=maxent {names} --out fit --choices", str(real_data("electricity") / "choices.csv")
    )
    summary = summary_of("fit")
    assert summary["log_likelihood"] == pytest.approx(-4958.649, abs=1e-3) and summary["gamma"] == 0
