"""The wait for a first answer, in turns with the commit IRLX_BENCH_COMMIT (by default bc94b9c)."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.bench.commands import COMMIT, ROOT, both_trees, seconds, use_every_core
from scripts.bench.measure import figure, spread, table

INPUTS = (
    "simulate env=random_maze reward=state demo.length=2000 --out {0}/maze",
    "simulate env=random_maze reward=state demo.per_state=20 --out {0}/test",
    "simulate env=random_mdp env.n_states=4 demo.length=50 --out {0}/tiny",
)
TUTORIAL = (
    "fit gamma=0.95 reward=state --transitions {0}/maze/transitions.csv --demos {0}/maze/demos.csv "
    "--holdout {0}/test/demos.csv --out {0}/out"
)
TINY = "fit --transitions {0}/tiny/transitions.csv --demos {0}/tiny/demos.csv --out {0}/out"
LIBRARIES = (
    "import numba, pandas, pydantic.main, pyarrow, scipy.sparse, scipy.special, typer; print(flush=True)"
)
CASES = {  # the command, whether the cache is kept, and the number of turns
    "The tutorial's fit, empty cache": (TUTORIAL, False, 2),
    "`irlx run experiment=mdp_eta seeds=1`, empty cache": (
        "run experiment=mdp_eta seeds=1 --out {0}/out",
        False,
        2,
    ),
    "A fit of 4 states and 50 decisions, warm cache": (TINY, True, 7),
}


def _seconds(command: str, tree: Path, scratch: Path, warm: bool) -> np.ndarray:
    shutil.rmtree(scratch / "out", ignore_errors=True)
    return seconds(command, tree, scratch, warm)


def _to_first_line(*words: str) -> float:
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *words], cwd=ROOT, stdout=subprocess.PIPE, preexec_fn=use_every_core
    ) as child:
        assert child.stdout
        child.stdout.readline()
        seconds = time.perf_counter() - began
        child.stdout.read()
    return seconds


def _answer(scratch: Path) -> str:
    """The wait for a tiny fit's answer, beside that for its libraries alone."""
    fit = "-m", "irlx", *TINY.format(scratch).split(), "--overwrite"
    ours, theirs = np.transpose(
        [[_to_first_line(*fit), _to_first_line("-c", LIBRARIES)] for _ in range(8)][1:]
    )
    return (
        f"It answers in {figure(np.median(ours))} s, and its libraries load in {figure(np.median(theirs))} s: "
        f"a ratio of {spread(ours / theirs)}."
    )


def report() -> str:
    rows = []
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        trees = both_trees(scratch)
        for command in INPUTS:
            _seconds(command, ROOT, scratch, warm=True)
        for name, (command, warm, turns) in CASES.items():
            times = [[_seconds(command, tree, scratch, warm) for tree in trees] for _ in range(warm + turns)]
            cells = []
            for theirs, ours in np.transpose(times[warm:]):  # a warm case's first turn fills the cache
                cells += [figure(np.median(theirs)), figure(np.median(ours)), spread(ours / theirs)]
            rows.append([name, *cells])
        answer = _answer(scratch)
    columns = (f"{clock}, {side}" for clock in ("Wall", "CPU") for side in (COMMIT, "now", "ratio"))
    return f"{table(['Seconds', *columns], rows)}\n\n{answer}"
