"""Whole commands of this irlx, and of the commit IRLX_BENCH_COMMIT (by default bc94b9c)."""

import compileall
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
COMMIT = os.environ.get("IRLX_BENCH_COMMIT", "bc94b9c")


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])


def use_every_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, range(os.cpu_count() or 1))


def seconds(command: str, tree: Path, scratch: Path, warm: bool) -> np.ndarray:
    """The wall and CPU time of a command of the irlx in `tree`, on every core."""
    cache = scratch / f"cache-{tree.name}"
    if not warm:
        shutil.rmtree(cache, ignore_errors=True)
    # The other parts hold the benchmark to one thread, which a user does not.
    env = {
        key: value for key, value in os.environ.items() if not key.endswith(("_NUM_THREADS", "PYTHONPATH"))
    }
    began = _clocks()
    subprocess.run(
        [sys.executable, "-m", "irlx", *(word.format(scratch) for word in command.split())],
        cwd=tree,
        env=env | {"IRLX_CACHE_DIR": str(cache)},
        preexec_fn=use_every_core,
        capture_output=True,
        check=True,
    )
    return _clocks() - began


def both_trees(scratch: Path) -> tuple[Path, Path]:
    """The commit's, and ours."""
    trees = (scratch / "other", ROOT)
    subprocess.run(["git", "archive", COMMIT, "-o", scratch / "other.tar"], cwd=ROOT, check=True)
    shutil.unpack_archive(scratch / "other.tar", trees[0])
    for tree in trees:
        compileall.compile_dir(tree / "irlx", quiet=1)  # as an install does
    return trees
