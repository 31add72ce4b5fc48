"""What a process pays before its first result: compiling with an empty cache, and loading from a full one."""

import os
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory

from scripts.bench.measure import figure, table


def _cpu_seconds(code: str, cache: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began = spent()
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"IRLX_CACHE_DIR": cache}, check=True)
    return spent() - began


def report() -> str:
    rows = []
    for name in ("mh", "hmc", "forest"):
        code = f"from scripts.bench.measure import *; run_warm({name!r}, problem_of('random_mdp', 16))"
        with TemporaryDirectory() as cache:
            rows.append([f"`{name}`", *(figure(_cpu_seconds(code, cache)) for _ in range(2))])
    return table(["A process that solves one problem, CPU seconds", "Cold compile", "Warm start"], rows)
