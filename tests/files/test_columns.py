"""No column is dropped in silence."""

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.errors import InputError
from irlx.files import chunks
from irlx.files.features import read_features
from irlx.files.transitions import read_transitions, transitions_table
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, irlx_command, read_demos, summary_of, write

HEADER = "state,action,next_state,probability"
TRIP = f"{HEADER}\ntrip,bus,end,1\ntrip,car,end,1\n"
THREE = TRIP + "trip,walk,end,1\n"
IS_CAR = "state,action,is_car\ntrip,bus,0\ntrip,car,1\n"
COUNTED = "state,action,count\ntrip,bus,10\ntrip,car,90\n"
MENUS = f"{HEADER},available\nA,bus,end,1,1\nA,car,end,1,1\nB,bus,end,1,1\nB,car,end,1,0\n"


def long_form(picks, options=("bus", "car"), name="chosen"):
    rows = [(i, "trip", option, int(option == pick)) for i, pick in enumerate(picks) for option in options]
    return pd.DataFrame(rows, columns=["obs", "state", "action", name])


LONG = long_form(["car", "car", "car", "bus"])


def logit(demos, transitions=TRIP, features=IS_CAR, **more):
    tables = [frame(x) if isinstance(x, str) else x for x in (transitions, demos, features)]
    keys = {"terminal": ["end"], "independent": True, "gamma": 0, "method": "maxent"} | more
    return irlx.fit(*tables[:2], features=tables[2], **keys)


def weight(fit):
    return pytest.approx(fit.weights["mean"].item(), abs=1e-3)


def notes(fit):
    return " ".join(fit.summary["notes"])


def trips(demos, transitions=TRIP, independent=True):
    source = write(demos) if isinstance(demos, str) else demos
    return read_demos(source, read_transitions(frame(transitions), ["end"]), independent)


@pytest.fixture(scope="module")
def mdp():
    return read_transitions(frame(TRANSITIONS))


@pytest.mark.parametrize("independent", [True, False])
def test_a_row_stands_for_its_count(independent):
    fit = logit(COUNTED + "trip,bus,0\nend,car,0\n", independent=independent)
    assert (fit.summary["decisions"], weight(fit)) == (100, np.log(9))


def test_a_count_that_may_be_in_thousands_is_refused():
    assert trips(COUNTED.replace("0\n", ".000\n")).counts().sum() == 10
    with pytest.raises(InputError, match=r"line 2: the count '2\.000' may be in thousands"):
        trips(COUNTED.replace("10", "2.000"))


def test_held_out_rows_are_counted_too():
    fit = logit(COUNTED, holdout=frame(COUNTED))
    assert fit.summary["holdout_log_likelihood"] == pytest.approx(10 * np.log(0.1) + 90 * np.log(0.9))


@pytest.mark.parametrize("count", ["-1", "0.5", "", "NA", "1e13"])
def test_a_count_is_a_whole_number(count):
    with pytest.raises(InputError, match="line 2: count is"):
        trips(COUNTED.replace("10", count))


@pytest.mark.parametrize(
    "name", ["n", "N", "Freq", "weight", "sample_weight", "nObs", "size", "0", "n_people", "travellers"]
)
def test_a_count_under_another_name_is_refused(name):
    demos = COUNTED.replace("count", name)
    with pytest.raises(InputError, match=f"--column count={name}. Otherwise pass --ignore {name}"):
        trips(demos)
    assert weight(logit(demos, columns={"count": name})) == np.log(9)
    assert logit(demos, ignore=[name]).summary["decisions"] == 2


def test_only_chosen_rows_are_decisions():
    fit = logit(LONG)
    assert (fit.summary["decisions"], weight(fit)) == (4, np.log(3))
    assert "Unused columns of demos: obs." in notes(fit)


@pytest.mark.parametrize(
    ("demos", "counts"),
    [
        (LONG.sort_values("action"), [1, 3]),
        (LONG.query("chosen == 1"), [1, 3]),
        (LONG.assign(chosen=LONG["chosen"].map({1: "Yes", 0: ""})), [1, 3]),
        (LONG.assign(chosen=LONG["chosen"].map({1: "1E+00", 0: "0.0e+00"})), [1, 3]),
        (LONG.assign(count=LONG["chosen"].map({1: "5", 0: ""})), [5, 15]),
        (
            pd.concat([LONG.assign(available=1), long_form("x", ["car"]).assign(state="end", available=0)]),
            [1, 3],
        ),
    ],
    ids=["by option", "only the chosen", "words", "exponents", "counted", "unavailable option"],
)
def test_other_forms_of_chosen(demos, counts, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 9)
    assert list(trips(demos).counts()[1:]) == counts


def test_an_occasion_with_no_choice_is_counted():
    found = trips(long_form(["car", None, "bus"]))
    assert found.counts().sum() == 2 and "Skipped 1 occasions" in found.notes[-1]


def test_a_path_goes_on_after_an_occasion_with_no_choice(mdp):
    text = "state,action,chosen\nhome,go,1\nhome,stay,0\nroad,go,0\nroad,stay,0\nshop,go,1\n"
    found = read_demos(write(text), mdp)
    assert list(found.counts()) == [1, 0, 0, 0, 1]
    assert found.notes == ("Skipped 1 occasions of table.csv with no chosen option.",)


def test_the_chosen_rows_of_a_path_are_checked(mdp):
    text = "state,action,chosen\nhome,go,1\nhome,stay,0\nroad,go,0\nroad,stay,1\n"
    assert list(read_demos(write(text), mdp).counts()) == [1, 0, 0, 1, 0]
    with pytest.raises(InputError, match="line 6: state 'shop' cannot follow"):
        read_demos(write(text + "shop,go,1\n"), mdp)


@pytest.mark.parametrize(
    ("demos", "transitions", "message"),
    [
        (LONG, THREE, "not its whole menu: action 'walk'"),
        (LONG[1:], TRIP, "not its whole menu: action 'bus'"),
        (
            pd.concat(long_form(m[:1], m) for m in (["bus", "car"], ["car", "walk"], ["walk", "bus"])),
            THREE,
            "whole menus",
        ),
        (LONG.assign(chosen=[0, 0, 1, 1, 0, 1, 1, 0]), TRIP, "row 3: .* choose one"),
        (LONG.assign(chosen=2), TRIP, "row 1: chosen is '2'"),
        (LONG.assign(available=[0] + [1] * 7), TRIP, "row 1: the transitions offer"),
        (LONG.assign(avail=[0] + [1] * 7), TRIP, "--column available=avail"),
    ],
)
def test_rows_that_are_not_whole_menus_with_one_choice_are_refused(demos, transitions, message):
    with pytest.raises(InputError, match=message):
        trips(demos, transitions)


PICKS = np.random.default_rng(0).choice(["bus", "car"], 40)
VARYING = pd.concat(
    long_form([pick], [pick, "walk"], "y").assign(obs=i) for i, pick in enumerate(PICKS)
).reset_index(drop=True)


@pytest.mark.parametrize(
    ("demos", "transitions", "name"),
    [
        (long_form(PICKS, name="y").drop(columns="obs"), TRIP, "y"),
        (long_form(PICKS, name="y").drop(columns="obs").sample(frac=1, random_state=0), TRIP, "y"),
        (long_form([*PICKS, None], name="y").drop(columns="obs"), TRIP, "y"),
        (long_form(["car"], name="mode").astype({"mode": bool}), TRIP, "mode"),
        (long_form(PICKS, name="choice").assign(choice=PICKS.repeat(2)), TRIP, "choice"),
        (VARYING, THREE, "y"),
        (VARYING.rename(columns={"obs": "episode"}), THREE, "y"),
        (long_form(PICKS, name="Selected").drop(columns="obs")[3:], TRIP, "Selected"),
    ],
)
@pytest.mark.parametrize("independent", [True, False])
def test_a_choice_under_another_name_is_refused(demos, transitions, name, independent):
    with pytest.raises(InputError, match=f"--column chosen={name}. Otherwise pass --ignore {name}"):
        trips(demos, transitions, independent)


@pytest.mark.parametrize("length", [6, 20, 500])
def test_an_ordinary_log_raises_no_alarm(length):
    rng = np.random.default_rng(0)
    for _ in range(10):
        action = rng.permutation(["bus", "car"] * (length // 2))
        extra = {
            "trial": np.arange(length),
            "rewarded": rng.integers(2, size=length),
            "rt": rng.random(length),
            "n_back": rng.integers(3, size=length),
            "step_count": np.arange(length),
            "body_weight": 25,
            "frequency": "daily",
        }
        found = trips(pd.DataFrame({"state": "trip", "action": action, **extra}))
        assert found.counts().sum() == length
    assert found.notes == (f"Unused columns of demos: {', '.join(extra)}.",)


def test_a_yes_or_no_column_that_picks_nothing_is_unused():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"state": "trip", "action": PICKS, "trial": range(40), "day": np.arange(40) // 2})
    found = trips(log.assign(raining=rng.integers(2, size=40), choice=PICKS == "car"))
    assert found.notes == ("Unused columns of demos: trial, day, raining, choice.",)


def test_an_unavailable_pair_is_removed():
    demos = "state,action\n" + "A,car\n" * 3 + "A,bus\n" + "B,bus\n" * 4
    features = "state,action,is_car\nA,bus,0\nA,car,1\nB,bus,0\nB,car,1\n"
    assert weight(logit(demos, MENUS, features)) == np.log(3)
    with pytest.raises(InputError, match="'car' is not available in state 'B'"):
        logit(demos + "B,car\n", MENUS, features)


def test_an_unavailable_row_needs_no_outcome_and_keeps_its_label():
    found = read_transitions(write(MENUS + "A,fly,,NA,FALSE\n"), ["end"])
    assert len(transitions_table(found)) == 3
    features = "state,action,x\nA,bus,0\nA,car,1\nA,fly,NA\nB,bus,2\n"
    assert list(read_features(write(features), found).values[:, 0]) == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MENUS + "A,car,end,0,0\n", "line 6: action 'car' in state 'A' is available in some rows"),
        (MENUS.replace("1,0", "1,"), "line 5: available is ''"),
        (MENUS.replace("B,bus,end,1,1", "B,bus,end,1,0"), "state 'B' has no available action"),
        (MENUS.replace("1,1", "1,0"), "no action is available"),
        *(
            (MENUS.replace("available", name), f"--column available={name}. Otherwise pass --ignore")
            for name in ("avail", "AV", "is_allowed", "isValid", "unavailable", "action_mask")
        ),
    ],
)
def test_unclear_availability_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_transitions(write(text), ["end"])


def test_a_feature_paid_on_arrival_is_fitted():
    steps = ["1,0,1", "1,1,2", "2,0,1", "2,1,3", "3,0,2", "3,1,3"]
    transitions = frame("\n".join([HEADER, *(f"{step},1" for step in steps)]))
    features = transitions.drop(columns="probability").assign(food=[0, 0, 0, 1, 0, 1])
    counts = frame("state,action,count\n1,0,30\n1,1,70\n2,0,10\n2,1,90\n3,0,20\n3,1,80\n")
    fit = irlx.fit(transitions, counts, features=features, gamma=0.5, method="maxent")
    assert (list(fit.weights["feature"]), weight(fit)) == (["food"], 1.523)


@pytest.mark.parametrize("dropped", [[], ["action", "probability"]])
def test_a_pair_gets_the_expectation_over_next_states(dropped, mdp):
    rows = frame(TRANSITIONS + "shop,go,road,0\n").drop(columns=dropped).drop_duplicates()
    rows["pay"] = rows["next_state"].map({"home": 4, "road": 8, "shop": 20})
    found = read_features(rows[::-1], mdp)
    assert (found.names, found.by_pair, list(found.values[:, 0])) == (["pay"], True, [7, 4, 12, 8, 4])
    assert "Left out 1 " in found.notes[-1]
    with pytest.raises(InputError, match=r"no row for state 'road' .* next_state 'shop'"):
        read_features(rows.query("pay < 20"), mdp)


def test_a_feature_is_paid_on_a_transition_that_ends_the_episode():
    rows = frame(f"{HEADER},terminated\na,go,a,0.25,1\na,go,end,0.75,1\n")
    assert list(read_features(rows.assign(pay=[4, 8]), read_transitions(rows)).values[:, 0]) == [7, 0]


@pytest.mark.parametrize("name", ["chosen", "Subject", "episode", "available"])
def test_a_column_of_another_table_is_no_feature(name, mdp):
    found = read_features(frame(FEATURES).assign(**{name: 1}), mdp)
    assert (found.names, found.notes) == (["effort", "fun"], (f"Unused columns of features: {name}.",))


def test_features_cannot_remove_a_pair(mdp):
    with pytest.raises(InputError, match="row 2: the column `available` belongs in the transitions"):
        read_features(frame(FEATURES).assign(available=[1, 0, 1, 1, 1]), mdp)


def test_count_is_a_feature_unless_the_table_is_also_the_demos():
    both = frame(COUNTED).assign(is_car=[0, 1])
    assert weight(logit(both, features=both)) == np.log(9)
    assert "'count' of features is fitted as a feature" in notes(logit(COUNTED, features=COUNTED))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda rows: rows.reset_index(), "index"),
        (lambda rows: rows[::-1].reset_index().reset_index(), "level_0, index"),
        (lambda rows: rows.set_axis([0, 1, 0, 1, 2]).reset_index(), "index"),
        (lambda rows: rows.assign(**{"Unnamed: 0.1": range(5)}), "Unnamed: 0.1"),
        (lambda rows: rows.rename_axis("line"), "line"),
    ],
)
def test_row_numbers_are_no_feature(change, name, mdp):
    found = read_features(change(frame(FEATURES)), mdp)
    assert (found.names, found.notes) == (["effort", "fun"], (f"Unused columns of features: {name}.",))


def test_a_price_index_is_a_feature(mdp):
    assert read_features(frame(FEATURES.replace("fun", "index")), mdp).names == ["effort", "index"]


def test_subjects_are_said_to_be_pooled():
    demos = "subject,state,action\nann,trip,bus\nbo,trip,car\ncy,trip,car\n"
    assert "3 subjects were pooled as one agent" in notes(logit(demos, independent=False))
    assert "pooled" in notes(logit(demos.replace("subject", "participant")))
    assert "Took 'ann' and 'Ann' for two" in notes(logit(demos.replace("bo", "Ann")))
    assert "pooled" not in notes(logit(demos.replace("bo", "ann").replace("cy", "ann")))


@pytest.mark.parametrize("cells", [5, 1000])
def test_decisions_keep_their_owner_and_order(cells, mdp, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", cells)
    rows = ["dee,1,home,", "bo,1,home,stay", "ann,1,shop,go", "bo,1,home,", "bo,2,road,go", "bo,1,home,go"]
    found = read_demos(write("\n".join(["subject,episode,state,action", *rows])), mdp)
    assert found.subjects == ("bo", "ann")
    columns = [list(x) for x in (found.pair, found.subject, found.episode, found.step, found.count)]
    assert columns == [[1, 4, 2, 0], [0, 1, 0, 0], [0, 1, 2, 0], [0, 0, 0, 2], [1, 1, 1, 1]]
    assert found.counts(by="subject").toarray().tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert list(found.counts(by="episode").sum(axis=1)) == [2, 1, 1]


def test_a_subject_with_no_episodes_is_one_path(mdp):
    text = "subject,state,action\nann,home,stay\nbo,shop,go\nann,home,go\n"
    assert list(read_demos(write(text), mdp).episode) == [0, 1, 0]
    with pytest.raises(InputError, match=r"line 5: state 'road' cannot follow .*line 3"):
        read_demos(write(text + "bo,road,go\n"), mdp)


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda fit, folder: None)
    write("A title\n" + TRANSITIONS.replace("state,", "From,", 1).replace(",", ";"), "t.csv")
    write(DEMOS.replace("episode,state", "who,from"), "d.csv")
    write(FEATURES, "f.csv")
    return "fit gamma=0.95 --transitions t.csv --demos d.csv --features f.csv --out fit --column state=from"


def test_the_options_name_and_ignore_columns(command):
    irlx_command(f"{command} method=lp --column episode=who --column subject=who --ignore Fun")
    assert list(pd.read_csv("fit/weights.csv")["feature"]) == ["effort"]
    said = " ".join(summary_of("fit")["notes"])
    assert "Ignored on request in features (f.csv): fun." in said and "2 subjects" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--column episode=woh", "No table has a column for --column episode=woh."),
        ("--ignore fnu", "No table has a column for --ignore fnu."),
        ("--column count=effort", "No table has a column for --column count=effort."),
        ("--column who=episode", "Our name comes first: --column episode=who"),
        ("--column episdoe=who", "Did you mean 'episode'"),
        ("--column episode", "OURS=YOURS"),
        ("--column state=who", "names 'state' twice"),
        ("--ignore from", "both --column and --ignore"),
    ],
)
def test_a_wrong_option_is_refused(options, message, command):
    assert message in irlx_command(f"{command} method=lp {options}", expect=2).err


def test_a_named_column_displaces_one_with_our_name():
    fit = logit(frame(COUNTED).assign(menu="trip", state="Ohio"), columns={"state": "menu"})
    assert weight(fit) == np.log(9) and "Unused columns of demos: state." in notes(fit)
