"""The subjects table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from irlx.errors import InputError
from irlx.files import covariates
from irlx.files.archive import pack, unpack
from irlx.files.inputs import Tables, read_study
from irlx.files.naming import Naming
from tests.helpers import DEMOS, TRANSITIONS, frame, irlx_command, write

SUBJECTS = """subject,group,age
a,sated,31.5
b,hungry,40
c,sated,22
d,hungry,57
e,thirsty,36
f,thirsty,19
g,sated,64
"""
FITTED = list("fedcba")


def read_covariates(source, fitted, held=(), naming=None):
    return covariates.read_covariates(*covariates.open_subjects(source, naming), fitted, held)


def plus(**columns):
    return frame(SUBJECTS).assign(**columns)


def study_of(demos, subjects, holdout=None, columns=None, ignore=()):
    tables = Tables(frame(TRANSITIONS), demos, None, None, holdout, (), True, columns, ignore, None, subjects)
    return read_study(tables, lambda _: None)


def demos_of(subjects, column="subject"):
    return pd.DataFrame({column: list(subjects), "state": "home", "action": "go"})


def test_text_makes_groups_and_numbers_make_slopes():
    found = read_covariates(write(SUBJECTS), FITTED, ["g", "b"], Naming())
    assert found.terms == ["group=sated", "group=thirsty", "age"]
    assert found.is_group.tolist() == [True, True, False]
    assert found.values.T.tolist() == [[0, 0, 0, 1, 0, 1], [1, 1, 0, 0, 0, 0], [19, 36, 57, 22, 40, 31.5]]
    assert found.held_out.tolist() == [[1, 0, 64], [0, 0, 40]]
    assert found.notes == ("The groups of 'group' are compared with 'hungry'.",)


def test_the_form_of_the_file_changes_nothing():
    clean = read_covariates(frame(SUBJECTS), FITTED)
    typed = "Our rats\n\n" + SUBJECTS.replace(",", ";").replace(".", ",").replace("subject", "Subject")
    with pd.ExcelWriter("book.xlsx") as book:
        demos_of("ab").to_excel(book, sheet_name="demos")
        frame(SUBJECTS).to_excel(book, sheet_name="subjects")
    repeated = frame(SUBJECTS + "b,hungry,40.0\nh,NA,\n").sample(frac=1, random_state=0)
    for source in (write(typed), "book.xlsx", repeated, plus(subject=list("ABCDEFG")), plus().reset_index()):
        found = read_covariates(source, FITTED)
        assert found.terms == clean.terms and found.held_out.shape == (0, 3)
        np.testing.assert_array_equal(found.values, clean.values)


def test_yes_or_no_makes_groups_and_codes_are_noted():
    table = plus(group=[True, False] * 3 + [True], age=[1, 2, 3, 1, 2, 3, 1], name=list("tuvwxyz"))
    found = read_covariates(table, FITTED, (), Naming(ignore=["name"]))
    assert found.terms == ["group=True", "age"] and found.is_group.tolist() == [True, False]
    for said in ("subjects: name.", "no decision to fit: g.", "with 'False'", "only 3 whole numbers"):
        assert said in " ".join(found.notes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (plus(subject=[*"abcde", "ff", "g"]), "no row for subject 'f'. The nearest is 'ff'"),
        (frame(SUBJECTS + "b,hungry,41\n"), "line 9: subject 'b' is listed twice.* line 3"),
        (plus(age=[1, 2, None, 4, 5, 6, 7]), "line 4: age is empty"),
        (plus(group=["x", "NA", *"xyxyx"]), "line 3: group is 'NA'"),
        (plus(site=[*"xxxxxx", "y"]), "'site' .* never varies"),
        (plus(born=[1968.5, 1960, 1978, 1943, 1964, 1981, 0]), "'born' is collinear with 'age' and"),
        (plus(fed=[1, 0, 1, 0, 0, 0, 1]), "'fed' is collinear with 'group=sated' and"),
        (plus(group=list("tuvwxyt")).drop(columns="age"), "6 terms, .* 6 subjects.*--ignore group"),
        (plus(group=list("xyxyxyz")), "line 8: the held-out subject 'g' has group 'z'"),
        (plus(age=[1, 2, "old", 4, 5, 6, 7]), "line 4: age mixes numbers and text"),
        (plus(group=["Sated", "sated", *"xxxxx"]), "line 3: .*'sated' is also written 'Sated'"),
        (plus(group=["sated", "sated.", *"xxxxx"]), "line 3: .*'sated.' is also written 'sated'"),
        (plus(group=["Y", "yes", *["no"] * 5]), "'yes' is also written 'Y'"),
        (plus().rename(columns={"age": "spread"}), "Rename"),
        (plus()[["subject"]], "no covariates"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        read_covariates(write(table.to_csv(index=False)), FITTED, ["g"])


def test_fifty_terms_at_most():
    table = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(60, 51))).add_prefix("x").rename_axis("subject")
    )
    fitted = [str(i) for i in range(60)]
    assert len(read_covariates(table.iloc[:, :50], fitted).terms) == 50
    with pytest.raises(InputError, match="51 terms, and the limit is 50"):
        read_covariates(table, fitted)


def test_a_study_keeps_its_covariates():
    table = plus(name="x").rename(columns={"subject": "rat"})
    study = study_of(demos_of(FITTED, "rat"), table, demos_of("g"), {"subject": "rat"}, ["name"])
    assert study.covariates.values[0].tolist() == [0, 1, 19] and set(study.covariates.notes) <= set(
        study.notes
    )
    arrays = pack(study)
    for ours, theirs in zip(study.covariates[:4], unpack(arrays).covariates[:4], strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert unpack(pack(replace(study, covariates=None))).covariates is None
    for name, damaged in {
        "values": np.ones((2, 3)),
        "held_out": [[1, 0, np.nan]],
        "is_group": [True] * 3,
    }.items():
        with pytest.raises(ValueError, match="covariates"):
            unpack(arrays | {f"covariates.{name}": np.array(damaged)})


def test_mistakes_in_the_options_are_refused():
    with pytest.raises(InputError, match="No table has a column for --ignore nome"):
        study_of(demos_of(FITTED), plus(), ignore=["nome"])
    with pytest.raises(InputError, match="in the holdout too"):
        study_of(demos_of(FITTED), plus(), frame(DEMOS))
    files = f"--transitions {write(TRANSITIONS, 't.csv')} --demos {write(DEMOS, 'd.csv')}"
    line = f"fit {files} --subjects {write(SUBJECTS, 'policy.csv')} --overwrite --out"
    assert "needs a `subject` column in the demonstrations" in irlx_command(line, "o", expect=2).err
    assert "replace your" in irlx_command(line, ".", expect=2).err
