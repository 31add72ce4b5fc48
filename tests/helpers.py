"""A small problem as files, and the command line in-process."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from irlx.cli.main import main
from irlx.files.demos import open_demos, read_decisions

ROOT = Path(__file__).parents[1]
DATA = (named := os.environ.get("IRLX_TEST_DATA")) and Path(named).resolve()
TRANSITIONS = """state,action,next_state,probability
home,stay,home,1
home,go,road,0.75
home,go,home,0.25
road,go,shop,0.5
road,go,home,0.5
road,stay,road,1
shop,go,home,1
"""
DEMOS = """episode,state,action
a,home,go
b,home,stay
b,home,go
b,road,go
"""
FEATURES = """state,action,effort,fun
home,stay,0,0.5
home,go,1.5,0
road,go,1.25,0
road,stay,0,-0.25
shop,go,1,3
"""
QUICK = {"name": "hmc", "chains": 2, "samples": 400, "burn_in": 200, "max_samples": 0}
BRIEF = QUICK | {"samples": 80, "burn_in": 40}  # for tests that ask nothing of the posterior


def real_data(name):
    """The folder of a data set that we do not ship. Once IRLX_TEST_DATA is set, nothing skips for want of one."""
    if not DATA:
        pytest.skip(f"it needs real data: set IRLX_TEST_DATA to the folder that holds {name}/")
    if not (folder := DATA / name).is_dir():
        pytest.fail(f"IRLX_TEST_DATA names {DATA}, which does not hold {name}/")
    return folder


def slow(*values):
    """A case of `parametrize` that only make test-full runs."""
    return pytest.param(*values, marks=pytest.mark.full)


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def write(text, name="table.csv"):
    """A file in the working folder, which is a fresh one in each test."""
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def read(path):
    return pd.read_csv(path, dtype={"state": str, "action": str}, keep_default_na=False, na_values=[""])


def summary_of(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=refuse)


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def irlx_command(line, *more, expect=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([*line.split(), *more])
    assert stop.value.code == expect, err.getvalue()
    return Ran(stop.value.code, out.getvalue(), err.getvalue())


def read_demos(source, mdp, independent=False, report=None, naming=None):
    return read_decisions(open_demos(source, "demos", naming), mdp, independent, None, report)[0]
