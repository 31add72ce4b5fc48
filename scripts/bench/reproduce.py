"""The commands of `make reproduce`, from an empty cache, in turns with IRLX_BENCH_COMMIT. IRLX_BENCH_SEEDS is 100."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.bench.commands import COMMIT, both_trees, seconds
from scripts.bench.measure import figure, table

EXPERIMENTS = ("mdp_eta", "maze_eta", "mdp_length", "mdp_states")


def report() -> str:
    seeds, times = int(os.environ.get("IRLX_BENCH_SEEDS", 100)), {}
    with TemporaryDirectory() as folder:
        trees = both_trees(scratch := Path(folder))

        def timed(*commands: str) -> np.ndarray:
            """(tree, clock)"""
            each = (
                [seconds(x.replace("OUT", f"{{0}}/out{i}"), tree, scratch, True) for x in commands]
                for i, tree in enumerate(trees)
            )
            return np.array([np.sum(own, axis=0) for own in each])

        for name in EXPERIMENTS:
            times[name] = timed(f"run experiment={name} seeds={seeds} --out OUT/{name}", f"plot OUT/{name}")
        times["The report"] = timed("report " + " ".join(f"OUT/{name}" for name in EXPERIMENTS))
    times["All"] = np.sum(list(times.values()), axis=0)
    rows = (
        [name, *(figure(x) for old, new in own.T for x in (old, new, new / old))]
        for name, own in times.items()
    )
    columns = (f"{clock}, {side}" for clock in ("Wall", "CPU") for side in (COMMIT, "now", "ratio"))
    return table([f"Seconds, {seeds} seeds", *columns], rows)
