"""Files as people save them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from irlx.data.labels import as_text
from irlx.errors import InputError
from irlx.files import chunks
from irlx.files.features import read_features
from irlx.files.output import defuse
from irlx.files.transitions import read_transitions, transitions_table
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, read_demos, write


def contents(transitions, demos, features):
    mdp = read_transitions(transitions)
    found = read_features(features, mdp)
    return (
        transitions_table(mdp).values.tolist(),
        list(read_demos(demos, mdp).counts()),
        found.names,
        found.values.tolist(),
    )


def by_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def european(text):
    return text.replace(",", ";").replace(".", ",")


def spreadsheet(text):
    text = european(text).replace("state;", "State ;", 1).replace("\nroad", "\n;;;\n\nroad")
    return ("\ufeffSurvey; spring\n\n" + text + ";;\n").replace("\n", "\r\n")


def reversed_rows(text):
    header, *rows = text.splitlines()
    return text if "episode" in header else "\n".join([header, *rows[::-1]])


SAVED = {
    "spreadsheet": spreadsheet,
    "tabs": lambda text: text.replace(",", "\t"),
    "separator line": lambda text: "sep=;\n" + european(text),
    "semicolons and points": lambda text: text.replace(",", ";"),
    "old line ends": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", " , "),
    "trailing separators": by_line(lambda line: line + ",,"),
    "quoted decimal commas": by_line(lambda line: ",".join(f'"{c}"' for c in european(line).split(";"))),
    "headers": lambda text: text.replace("next_state", "Next State").replace("action", "ACTION"),
    "percent": lambda text: text.replace("0.75", "75%").replace("0.25", "25 %"),
    "row index": lambda text: frame(text).to_csv(),
    "column order": lambda text: frame(text).set_index("action").to_csv(),
    "row order": reversed_rows,
}


@pytest.fixture(scope="module")
def clean():
    return contents(*map(frame, (TRANSITIONS, DEMOS, FEATURES)))


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(way, clean):
    texts = (TRANSITIONS, DEMOS, FEATURES)
    assert contents(*(write(SAVED[way](text), f"{i}.csv") for i, text in enumerate(texts))) == clean


def test_parquet_and_small_chunks_read_like_the_clean_file(clean, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 4)
    names = [write(text, f"{i}.csv") for i, text in enumerate((TRANSITIONS, DEMOS, FEATURES))]
    for name in names:
        pd.read_csv(name).astype({"state": "category"}).to_parquet(f"{name}.parquet")
    assert contents(*names) == contents(*(f"{name}.parquet" for name in names)) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv has no column 'state'"),
        ("state,action,next_state,probability\n\n", "table.csv has no rows"),
        (
            TRANSITIONS.replace("probability", "p"),
            "no column 'probability'.*has: state, action, next_state, p",
        ),
        (TRANSITIONS.replace("probability", "probability,State"), "two columns named 'state'"),
        (TRANSITIONS.encode("utf-16"), "not UTF-8"),
        (TRANSITIONS.replace("0.75", "0,75"), "line 3: column 5 has a value but no header"),
        (TRANSITIONS.replace("0.75", "inf"), "line 3: probability is 'inf'"),
        (TRANSITIONS.replace(",0.75", ""), "line 3: probability is empty"),
        (TRANSITIONS.replace("road,stay", '"road,stay'), "line 7: a quote opens here"),
        (
            "Title\n\n" + TRANSITIONS.replace("road,stay", '"two\nlines",x,home,1\n\n,stay'),
            "line 12: the state is",
        ),
    ],
)
def test_a_broken_file_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read_transitions(write(content))


@pytest.mark.parametrize("name", ["missing.csv", "missing.parquet", ".", "text.parquet"])
def test_an_unreadable_file_is_named(name):
    write(TRANSITIONS, "text.parquet")
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        read_transitions(name)


def test_a_file_past_the_limit_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_ROWS", 5)
    for source in (write("not even a header\n" * 7), frame(TRANSITIONS)):
        with pytest.raises(InputError, match="more than 5 rows"):
            read_transitions(source)


def state_feature(separator, *cells):
    rows = [
        f'{state}{separator}"{cell}"' for state, cell in zip(("home", "road", "shop"), cells, strict=True)
    ]
    name = write("\n".join([f"state{separator}x", *rows]))
    return list(read_features(name, read_transitions(frame(TRANSITIONS))).values[:, 0])


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ("1.234", "1e-3", "\u22122"), [1.234, 0.001, -2]),
        (",", ("1,234.5", "2,000", "+.5"), [1234.5, 2000, 0.5]),
        (";", ("1,234", "2", "1,5E+2"), [1.234, 2, 150]),
        (";", ("1.234,5", "2.000", "1\u00a0000"), [1234.5, 2000, 1000]),
        (",", ("TRUE", "False", "1"), [1, 0, 1]),
    ],
)
def test_numbers_as_people_write_them(separator, cells, values):
    assert state_feature(separator, *cells) == values


@pytest.mark.parametrize(
    ("separator", "cells", "message"),
    [
        (",", ("1", "1,234", "3"), "line 3: x is '1,234', where ',' may mark decimals or thousands"),
        (";", ("1", "2", "1.234"), "line 4: x is '1.234', where '.' may mark decimals or thousands"),
        (";", ("0.5", "0,5", "0.25"), "line 3: x is '0,5', but other numbers have another decimal mark"),
        (",", ("1", "NA", "3"), "line 3: x is 'NA', which is not a finite number"),
        (",", ("1", "\uff12", "3"), "line 3: x is .*, which is not a finite number"),
        (",", ("1", "1e999", "3"), "line 3: x is '1e999', which is not a finite number"),
    ],
)
def test_doubtful_numbers_are_refused(separator, cells, message):
    with pytest.raises(InputError, match=message):
        state_feature(separator, *cells)


def test_every_digit_of_a_number_is_read():
    values = list(np.random.default_rng(0).normal(size=3))
    assert state_feature(",", *map(str, values)) == values


@settings(derandomize=True, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("'=+-@1.a", min_size=1, max_size=4), min_size=1, max_size=8))
def test_defused_labels_read_back(labels):
    written = defuse(pd.Series(labels))
    assert list(as_text(written)) == labels
    for cell in written[written.str.match(r"[=+\-@]")]:
        float(cell)  # only a plain number may start like a formula
