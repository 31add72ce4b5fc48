"""What the transitions, demonstrations and features mean."""

import numpy as np
import pandas as pd
import pytest

from irlx.errors import InputError
from irlx.files import steps
from irlx.files.features import read_features
from irlx.files.transitions import read_transitions
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, read_demos, write

HEADER = "state,action,next_state,probability\n"
ENDING = HEADER.replace("\n", ",terminated\n") + "a,go,a,0.5,no\na,go,end,0.5,TRUE\na,quit,a,1,1\n"


@pytest.fixture(scope="module")
def mdp():
    return read_transitions(frame(TRANSITIONS))


def fan(*chances):
    """State 0 leads to states 0, 1, ... with these chances."""
    rows = [f"0,go,{i},{p}\n" for i, p in enumerate(chances)] + [
        f"{i},go,0,1\n" for i in range(1, len(chances))
    ]
    return read_transitions(write(HEADER + "".join(rows)))


@pytest.mark.parametrize("chances", [[0.333] * 3, [0.33] * 3, [0.167] * 6, [0.17] * 6])
def test_a_rounded_row_is_renormalised(chances):
    found = fan(*chances)
    np.testing.assert_allclose(found.dynamics.continuing.toarray()[0], 1 / len(chances))
    assert "rescaled" in found.notes[0]


@pytest.mark.parametrize(
    ("chances", "total"),
    [((0.8, 0.15, 0.1), "1.05"), ((0.99,), "0.99"), ((0.495, 0.495), "0.99"), ((0, 0), "0")],
)
def test_a_wrong_row_is_refused(chances, total):
    with pytest.raises(InputError, match=f"table.csv, line 2: .* state '0' and action 'go' sum to {total},"):
        fan(*chances)


def test_a_negative_probability_is_refused():
    with pytest.raises(InputError, match=r"line 3: the probability -0\.2"):
        fan(0.6, -0.2, 0.6)


def test_a_split_row_is_summed():
    found = read_transitions(write(HEADER + "a,go,a,0.5\na,go,a,0.5\na,go,nowhere,0\n"))
    assert found.dynamics.continuing.toarray().tolist() == [[1.0]]


def test_a_dead_end_must_be_declared_terminal():
    name = write(HEADER + "a,go,a,0.5\na,go,end,0.5\n")
    with pytest.raises(InputError, match=r"line 3: state 'end' .* --terminal"):
        read_transitions(name)
    with pytest.raises(InputError, match="nearest is 'end'"):
        read_transitions(name, ["edn"])
    assert list(read_transitions(name, "end").dynamics.terminal) == [False, True]


def test_a_state_entered_only_by_terminated_transitions_is_terminal():
    dynamics = read_transitions(write(ENDING)).dynamics
    assert list(dynamics.terminal) == [False, True]
    assert dynamics.ending.toarray().tolist() == [[0, 0], [1, 0], [0, 0]]
    assert dynamics.continuing[0, 1] == 0.5


def test_a_terminal_states_own_rows_are_dropped_with_a_note():
    found = read_transitions(frame(TRANSITIONS), ["shop"])
    assert list(found.dynamics.terminal) == [False, False, True]
    assert "terminal state" in found.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("terminated", "done", "name it 'terminated'"), ("TRUE", "maybe", "line 3: terminated is 'maybe'")],
)
def test_an_unclear_terminated_column_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        read_transitions(write(ENDING.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("road,stay", "Road,stay", "state 'road' is also written 'Road'"),
        ("go,home,0.25", "GO,home,0.25", "'GO'"),
    ],
)
def test_a_label_typed_two_ways_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        read_transitions(write(TRANSITIONS.replace(old, new)))


def test_labels_may_differ_in_case_alone_but_not_in_how_an_accent_is_stored():
    found = read_transitions(write(HEADER + "\u00e9,go,\u00c9,1\nE\u0301,go,e\u0301,1\n"))
    assert list(found.states.names) == ["\u00c9", "\u00e9"]


def test_labels_sort_naturally_and_stay_distinct():
    labels = ["007", "7", "10", "NA", "null", "s2", "s10"]
    found = read_transitions(write(HEADER + "".join(f"{s},go,{s},1\n" for s in labels[::-1])))
    assert list(found.states.names) == labels


def test_episodes_of_different_lengths_give_one_term_a_decision(mdp):
    assert list(read_demos(write(DEMOS), mdp).counts()) == [
        2,
        1,
        1,
        0,
        0,
    ]  # go and stay at home, on the road; go
    assert not mdp.dynamics.terminal.any()


@pytest.mark.parametrize(
    "text",
    [
        DEMOS + "b,shop,\n",
        DEMOS + "b,shop\n",
        DEMOS.replace("road,go", "Road,GO"),
        "episode,state,action\nb,home,stay\na,home,go\nb,home,go\na,road,\nb,road,go\n",
    ],
    ids=["last observation", "short last row", "letter case", "interleaved"],
)
def test_the_same_decisions_in_another_form(text, mdp):
    assert list(read_demos(write(text), mdp).counts()) == [2, 1, 1, 0, 0]


def test_integers_that_pandas_made_floats_are_found():
    loop = read_transitions(frame(HEADER + "0,0,0,1\n0,1,0,1\n"))
    table = pd.DataFrame({"state": [0, 0, 0], "action": [1, 1, None]})
    assert (
        list(read_demos(table, loop).counts())
        == list(read_demos(write(table.to_csv()), loop).counts())
        == [0, 2]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DEMOS + "b,road,go\n", r"line 6: state 'road' cannot follow .*line 5.* swapped.* --independent"),
        ("state,action\nhome,stay\nshop,go\n", r"line 3: .*`episode` column may be missing.* --independent"),
        (
            DEMOS.replace("road", "raod"),
            "line 5: the transitions have no state 'raod'. The nearest is 'road'",
        ),
        (
            DEMOS.replace("stay", "stya"),
            "line 3: the transitions have no action 'stya'. The nearest is 'stay'",
        ),
        (DEMOS.replace("state,action", "action,state"), "line 2: .* swapped"),
        (DEMOS + "b,shop,stay\n", "line 6: action 'stay' is not available in state 'shop'"),
        (DEMOS.replace("stay", "") + "b,road,go\n", "line 6: state 'road' cannot follow"),
        (DEMOS.replace("b,road", ",road"), "line 5: the episode is empty"),
        ("state,action\nhome,\n", "no decisions"),
    ],
)
@pytest.mark.parametrize("steps_at_once", [1, 1000])
def test_wrong_demonstrations_are_refused(text, message, mdp, steps_at_once, monkeypatch):
    monkeypatch.setattr(steps, "STEPS_AT_ONCE", steps_at_once)
    with pytest.raises(InputError, match=message):
        read_demos(write(text), mdp)


def test_independent_decisions_need_no_path(mdp):
    assert list(read_demos(frame("state,action\nhome,stay\nshop,go\n"), mdp, independent=True).counts()) == [
        0,
        1,
        0,
        0,
        1,
    ]


def test_an_episode_stops_at_a_terminated_transition():
    ending = read_transitions(write(ENDING))
    assert read_demos(frame("state,action\na,go\na,go\nend,\n"), ending).counts().sum() == 2
    with pytest.raises(InputError, match="demos, row 2: the episode goes on, though action 'quit'"):
        read_demos(frame("state,action\na,quit\na,go\n"), ending)
    with pytest.raises(InputError, match="row 2: state 'end' is terminal"):
        read_demos(frame("state,action\na,go\nend,go\n"), ending)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FEATURES.replace("road,stay,0,-0.25\n", ""), "no row for state 'road' and action 'stay'"),
        (FEATURES + "home,go,1,1\n", "line 7: state 'home' and action 'go' came before, at line 3"),
        (FEATURES.replace("action", "act"), "line 3: .* need a column named 'action'"),
        (FEATURES.replace("1.25", ""), "line 4: effort is empty"),
        (FEATURES.replace("shop", "shpo"), "line 6: .* nearest is 'shop'"),
        ("state,action\nhome,go\n", "has 0 feature columns"),
    ],
)
def test_wrong_features_are_refused(text, message, mdp):
    with pytest.raises(InputError, match=message):
        read_features(write(text), mdp)


def test_features_of_an_unavailable_action_are_left_out(mdp):
    found = read_features(write(FEATURES + "shop,stay,9,9\n"), mdp)
    assert found.values.tolist() == [[1.5, 0], [0, 0.5], [1.25, 0], [0, -0.25], [1, 3]]
    assert "Left out 1 " in found.notes[0]
