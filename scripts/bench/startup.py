"""The wait for a first answer, in turns with the commit IRLX_BENCH_COMMIT (by default 4cc9c03)."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.bench.commands import COMMIT, ROOT, both_trees, seconds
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
    columns = (f"{clock}, {side}" for clock in ("Wall", "CPU") for side in (COMMIT, "now", "ratio"))
    return table(["Seconds", *columns], rows)
