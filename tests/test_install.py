"""irlx installed away from its checkout, and an outside package installed beside it."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from tests.experiments.running import pip_install
from tests.helpers import ROOT


def test_a_wheel_built_from_the_sdist_resumes_and_plots_the_checkouts_sweep(irlx, workers, tmp_path):
    """It is given no row to compute, since it would first compile its own copy of the kernels."""
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    site, sweep = tmp_path / "site", "run experiment=mdp_eta method=demonstrator,lp seeds=2"
    pip_install(next(tmp_path.glob("*.whl")), site)
    irlx(sweep)
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "stderr": subprocess.STDOUT, "text": True}
    assert "48 of 48 rows are done" in subprocess.check_output([site / "bin/irlx", *sweep.split()], **options)
    assert Path(
        subprocess.check_output([site / "bin/irlx", "plot", "results/mdp_eta"], **options).split()[-1]
    ).exists()


def test_an_outside_method_and_environment_are_swept_and_plotted(irlx, workers, plugin):
    outcome = irlx(
        "run env=ring method=demonstrator,smoothed method.count=0,10,1e9 demo.eta=0 seeds=3 --out a"
    )
    assert outcome.status == 0
    table = pd.read_parquet("a/results.parquet")
    uniform = table[table.config.str.contains('"count": 1000000000')].loss.to_numpy()
    assert abs(uniform - table[table.method == "demonstrator"].loss.to_numpy()).max() < 1e-4
    assert Path(irlx("plot a").out.strip()).samefile("a/figures/loss_vs_method_count.png")


def test_an_outside_method_cannot_take_anothers_name(irlx, plugin):
    source = plugin / "smoothed.py"
    source.write_text(source.read_text().replace('name = "smoothed"', 'name = "mh"'))
    outcome = irlx("run method=smoothed --dry-run")
    assert (outcome.status, "must set name = 'smoothed'" in outcome.err) == (2, True)
