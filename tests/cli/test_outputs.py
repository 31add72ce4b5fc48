"""A command replaces or deletes only its own kind of earlier output."""

import json
from pathlib import Path

import pandas as pd
import pytest

import irlx
from irlx.api import FIT_FILES
from irlx.files.output import OutputFolder, write_csv
from tests.helpers import DEMOS, FEATURES, TRANSITIONS, frame, irlx_command, summary_of, write

MINE = "state,action,mean,sd,q05,q95\nmy,own,1,2,3,4\n"


def fit(method="lp", **options):
    return irlx.fit(frame(TRANSITIONS), frame(DEMOS), method=method, **options)


def put(name, text=MINE):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("earlier", ["none", "tabular"])
def test_overwriting_keeps_the_users_files_of_names_that_the_fit_does_not_need(earlier):
    write(TRANSITIONS, "t.csv"), write(DEMOS, "d.csv")
    if earlier != "none":
        irlx.save(fit(), "out", figures=False)
    mine = dict.fromkeys(["draws.npz", "figures/map.png"], MINE)
    mine["weights.csv"] = "feature,mean,sd,q05,q95,identified\n"
    for name, text in mine.items():
        put(f"out/{name}", text)
    for _ in range(2):
        irlx_command("fit method=cloning --transitions t.csv --demos d.csv --out out --overwrite")
        assert {name: Path("out", name).read_text() for name in mine} == mine
    assert summary_of("out")["method"] == "cloning"


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("name", [*FIT_FILES.always, "weights.csv"])
def test_a_fit_is_refused_rather_than_replace_a_users_file(name, earlier):
    found = fit(features=frame(FEATURES), gamma=0.95)
    if earlier:
        irlx.save(found, "out", figures=False)
    put(f"out/{name}", json.dumps({"format_version": 1}) if name == "summary.json" else MINE)
    before = snapshot()
    with pytest.raises(irlx.InputError, match=f"would replace your {name}"):
        OutputFolder("out", FIT_FILES, True).check(also=["weights.csv"])
    with pytest.raises(irlx.InputError, match=f"would replace your {name}"):
        irlx.save(found, "out", overwrite=True, figures=False)
    assert snapshot() == before


def test_a_folder_with_no_receipt_is_not_overwritten():
    irlx.save(fit(), "out", figures=False)
    Path("out", FIT_FILES.receipt).unlink()
    before = snapshot()
    with pytest.raises(irlx.InputError, match=r"no record of writing it.*Move it away"):
        irlx.save(fit("cloning"), "out", overwrite=True, figures=False)
    assert snapshot() == before


@pytest.mark.parametrize("earlier", [False, True])
def test_simulate_replaces_its_own_files_but_not_real_demonstrations(earlier):
    command = "simulate env.n_states=4 --out sim --overwrite"
    if earlier:
        irlx_command(f"{command} demo.length=5")
        irlx_command(f"{command} demo.length=7")
        assert len(Path("sim/demos.csv").read_text().splitlines()) == 8
    put("sim/demos.csv", "episode,state,action\n0,1,2\n")
    before = snapshot()
    assert "would replace your demos.csv" in irlx_command(command, expect=2).err
    assert snapshot() == before


def test_missing_text_is_written_as_an_empty_cell():
    write_csv(pd.DataFrame({"label": ["a", None, "=1"], "n": 1}), Path("t.csv"))
    assert Path("t.csv").read_text() == "label,n\na,1\n,1\n'=1,1\n"
