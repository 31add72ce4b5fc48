"""The wait for a first answer, in turns with the commit IRLX_BENCH_COMMIT (by default 4cc9c03)."""

import compileall
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.bench.measure import figure, spread, table

ROOT = Path(__file__).parents[2]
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
CASES = {  # the command, whether the cache is kept, and the number of turns
    "The tutorial's fit, empty cache": (TUTORIAL, False, 2),
    "`irlx run experiment=mdp_eta seeds=1`, empty cache": (
        "run experiment=mdp_eta seeds=1 --out {0}/out",
        False,
        2,
    ),
    "A fit of 4 states and 50 decisions, warm cache": (TINY, True, 7),
}


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])


def _use_every_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, range(os.cpu_count() or 1))


def _seconds(command: str, tree: Path, scratch: Path, warm: bool) -> np.ndarray:
    """The wall and CPU time of a command of the irlx in `tree`, on every core."""
    cache = scratch / f"cache-{tree.name}"
    for folder in [scratch / "out"] + [cache] * (not warm):
        shutil.rmtree(folder, ignore_errors=True)
    # The other parts hold the benchmark to one thread, which a user does not.
    env = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    began = _clocks()
    subprocess.run(
        [sys.executable, "-m", "irlx", *(word.format(scratch) for word in command.split())],
        cwd=tree,
        env=env | {"IRLX_CACHE_DIR": str(cache)},
        preexec_fn=_use_every_core,
        capture_output=True,
        check=True,
    )
    return _clocks() - began


def report() -> str:
    commit, rows = os.environ.get("IRLX_BENCH_COMMIT", "4cc9c03"), []
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        trees = (scratch / "other", ROOT)
        subprocess.run(["git", "archive", commit, "-o", scratch / "other.tar"], cwd=ROOT, check=True)
        shutil.unpack_archive(scratch / "other.tar", trees[0])
        for tree in trees:
            compileall.compile_dir(tree / "irlx", quiet=1)  # as an install does
        for command in INPUTS:
            _seconds(command, ROOT, scratch, warm=True)
        for name, (command, warm, turns) in CASES.items():
            times = [[_seconds(command, tree, scratch, warm) for tree in trees] for _ in range(warm + turns)]
            cells = []
            for theirs, ours in np.transpose(times[warm:]):  # a warm case's first turn fills the cache
                cells += [figure(np.median(theirs)), figure(np.median(ours)), spread(ours / theirs)]
            rows.append([name, *cells])
    columns = (f"{clock}, {side}" for clock in ("Wall", "CPU") for side in (commit, "now", "ratio"))
    return table(["Seconds", *columns], rows)
