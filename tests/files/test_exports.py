"""Files as R, Stata, NumPy, pandas and Excel write them."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from irlx.errors import InputError
from irlx.files import chunks
from irlx.files.features import read_features
from irlx.files.transitions import read_transitions
from tests.files.test_tables import contents
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, read_demos, write

HEADER = "state,action,next_state,probability\n"
CHAIN = HEADER + "a,go,b,1\na,stay,a,1\nb,go,end,1\nb,stay,b,1\n"
TEXTS = {"transitions": TRANSITIONS, "demos": DEMOS, "features": FEATURES}


@pytest.fixture(scope="module")
def mdp():
    return read_transitions(frame(TRANSITIONS))


def chain(text, transitions=CHAIN):
    return read_demos(write(text), read_transitions(frame(transitions), ["end"]))


@pytest.mark.parametrize("mark", ["NA", "NaN", "nan", ".", ".a", "#N/A", "NULL"])
def test_a_mark_for_missing_is_an_empty_action(mark):
    found = chain(f'"","episode","state","action"\n"1",1,"a","go"\n"2",1,"b","go"\n"3",1,"end",{mark}\n')
    assert (list(found.counts()), found.notes) == ([1, 0, 1, 0, 0], ())
    assert chain(f"state,action\na,{mark}\n", CHAIN.replace("stay", mark)).counts().sum() == 1


def test_a_label_that_pandas_took_for_missing_is_refused():
    mdp = read_transitions(frame(CHAIN.replace("stay", "None")), ["end"])
    with pytest.raises(InputError, match=r"row 1: .* keep_default_na"):
        read_demos(pd.read_csv(io.StringIO("state,action\na,None\na,go\n")), mdp)


def test_a_missed_trial_is_skipped_and_counted():
    found = chain("episode,state,action\n1,a,stay\n1,a,\n1,a,go\n1,b,go\n1,end,\n2,a,\n")
    assert (found.counts().sum(), found.notes) == (3, ("Skipped 1 rows of table.csv with no action.",))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,stay\nb,\nb,go\n", "line 3: state 'b' cannot follow"),
        ("a,\na,go\na,go\n", "line 4: state 'a' cannot follow"),
        ("b,go\nend,\na,go\n", "line 4: .* ended in the terminal state 'end'"),
    ],
)
def test_the_steps_round_a_missed_trial_are_checked(rows, message):
    with pytest.raises(InputError, match=message):
        chain("state,action\n" + rows)


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize("names", [['"1"', '"2"', '"3"'], ['"x"', '"9"', '"4"'], ["1", "2", "3"]])
def test_row_names_have_no_header(separator, names):
    rows = zip(names, ["a", "a", "b"], ["stay", "go", "go"], strict=True)
    found = chain("".join(separator.join(row) + "\n" for row in [('"state"', '"action"'), *rows]))
    assert list(found.counts()) == [1, 1, 1, 0, 0] and "row name" in found.notes[0]


def test_two_spaces_enclose_an_empty_cell():
    assert list(chain("state action next\na  go\na stay go\n").counts()) == [0, 1, 0, 0, 0]


def test_bare_decimal_commas_are_not_taken_for_row_names():
    loop = read_transitions(frame(HEADER + "0,go,1,1\n1,go,0,1\n"))
    with pytest.raises(InputError, match="line 2: column 3 has a value but no header"):
        read_features(write("state,x\n0,1,5\n1,0,5\n"), loop)


def test_a_number_is_found_however_it_is_written():
    found = read_transitions(write(HEADER + "100000,1,1e+05,1\n0.1,1,100000.0,1\n"))
    assert list(found.states.names) == ["0.1", "100000"]
    np.savetxt("d.csv", [[0.1, 1], [1e5, 1]], delimiter=",", header="state,action", comments="")
    assert list(read_demos("d.csv", found).counts()) == [1, 1]
    assert list(read_demos(write("state,action\n1E+05,1\n"), found).counts()) == [0, 1]


@pytest.mark.parametrize("label", ["1e+00", "1.1e+00", "1e+999"])
def test_a_number_must_fit_exactly_one_label(label):
    found = read_transitions(write(HEADER + "1,go,1,1\n1.0,go,1.0,1\n1.10,go,1.10,1\n"))
    with pytest.raises(InputError, match="have no state"):
        read_demos(write(f"state,action\n{label},go\n"), found)


@pytest.mark.parametrize("suffix", [".csv.gz", ".csv.bz2", ".csv.xz", ".xlsx"])
def test_packed_files_read_like_plain_ones(suffix):
    for role, text in TEXTS.items():
        rows = pd.read_csv(io.StringIO(text))
        rows.to_excel(role + suffix, startrow=2) if suffix == ".xlsx" else rows.to_csv(role + suffix)
    assert contents(*(role + suffix for role in TEXTS)) == contents(*map(frame, TEXTS.values()))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.xz", "t.csv.bz2", "t.xlsx"])
def test_a_damaged_file_is_named(name):
    rows = frame(TRANSITIONS)
    rows.to_excel(name) if name == "t.xlsx" else rows.to_csv(name)
    for content in (Path(name).read_bytes()[:-20], TRANSITIONS):
        with pytest.raises(InputError, match=f"Cannot read {name}"):
            read_transitions(write(content, name))


def test_a_compressed_file_past_the_limit_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_ROWS", 500)
    with pytest.raises(InputError, match="more than 500 rows"):
        read_transitions(write(gzip.compress(b"x\n" * 600), "t.csv.gz"))


def workbook(**sheets):
    book = Workbook()
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for line in text.splitlines():
            sheet.append(line.split(","))
    book.save("book.xlsx")
    return "book.xlsx"


def test_one_workbook_serves_every_table_by_its_sheets_names():
    name = workbook(**TEXTS)
    assert contents(name, name, name) == contents(*map(frame, TEXTS.values()))


def test_no_sheet_is_lost_in_silence(mdp):
    found = read_demos(workbook(About="A study", Log="Spring\n\n" + DEMOS), mdp)
    assert found.notes == ("Read the demos from sheet 'Log' of book.xlsx, and not from: About.",)
    with pytest.raises(InputError, match="several sheets that could be the demos: Ann, Bo"):
        read_demos(workbook(Ann=DEMOS, Bo=DEMOS), mdp)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n" + DEMOS.replace("road", "raod"), "book.xlsx, row 6: .* no state 'raod'"),
        (DEMOS.replace("stay", "=C2"), "cell C3: the formula has no saved value"),
        (DEMOS.replace("stay", "stay,7"), "row 3: column 4 has a value but no header"),
        ("state,action", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_wrong_sheet_is_refused(text, message, mdp):
    with pytest.raises(InputError, match=message):
        read_demos(workbook(Log=text), mdp)


@pytest.mark.parametrize("states", [range(3), range(2, -1, -1)])
def test_a_parquet_index_that_is_a_range_is_a_column(states, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1)
    ring = read_transitions(frame(HEADER + "0,go,1,1\n1,go,2,1\n2,go,0,1\n"))
    pd.DataFrame({"x": 10 * np.array(states)}, pd.RangeIndex.from_range(states, "state")).to_parquet("f.pq")
    assert list(read_features("f.pq", ring).values[:, 0]) == [0, 10, 20]
