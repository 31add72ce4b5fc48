"""Results folders that earlier code wrote still serve."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from irlx.experiments.results import Results
from irlx.experiments.summary import summarise
from tests.helpers import ROOT

RELEASED = ROOT / "tests" / "released" / "results"
RUN = "run env.n_states=4 demo.eta=1,4 demo.length=30 method=demonstrator,cloning seeds=2 --out old"


@pytest.fixture
def old(irlx):
    return shutil.copytree(RELEASED, Path("old"))


@pytest.mark.rendered
def test_it_opens_with_the_means_that_the_release_printed(irlx, old):
    found = Results.read(old)
    assert (len(found.rows), found.warnings()) == (12, [])
    means = [entry.mean for entry in summarise(found)]
    assert means == pytest.approx([26.3, 12.5, 13.4, 8.28, 0.0477, 2.45], rel=5e-3)
    assert irlx("plot old").status == irlx("report old").status == 0
    assert Path("old/figures/loss_vs_eta.png").is_file()
    assert "| 1 | demonstrator | 2 | 26.3 |" in Path("old/report.md").read_text(encoding="utf-8")


def test_its_rows_are_never_mixed_with_new_ones_or_lost(irlx, old, workers):
    refused = irlx(RUN)
    assert (refused.status, "Add --recompute" in refused.err) == (2, True)
    assert all(path.read_bytes() == (old / path.name).read_bytes() for path in RELEASED.iterdir())
    assert (irlx(RUN, "--recompute").status, workers.computed) == (0, 8)
    (aside,) = old.glob("superseded/*.parquet")
    before = pd.read_parquet(RELEASED / "results.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(aside)[before.columns], before)
    again = pd.read_parquet(old / "results.parquet")
    assert list(again.loss) == pytest.approx(list(before.loss[before.method != "mh"]))


def test_one_with_metrics_opens_with_them(irlx):
    found = Results.read(shutil.copytree(RELEASED.with_name("results_with_metrics"), Path("old")))
    assert (len(found.rows), found.warnings()) == (8, [])
    assert [entry.mean for entry in summarise(found)] == pytest.approx([26.3, 13.4, 8.28, 2.45], rel=5e-3)
    assert irlx("report old").status == irlx("plot old --y evd").status == 0
    assert found.manifest["metrics"]["evd"]["title"] == "Expected value difference"
    assert Path("old/figures/evd_vs_eta.png").is_file()
