"""Every kind of fit and its uses, on fresh problems, at a usual size and at ten times it.

Each figure is from a process of its own, on one core, with a warm cache. Times are CPU seconds. The command's include
starting, reading, writing and figures. Python's are of the call, on tables in memory. Memory is the command's peak.
IRLX_BENCH_SEED makes other problems, and IRLX_BENCH_ROWS is a pattern for the rows to run.
"""

import os
import pickle
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

import irlx
from scripts.bench import studies
from scripts.bench.measure import figure, table
from scripts.bench.studies import Study, paths, survey, without

Maker = Callable[[np.random.Generator, int], Study]  # of so many times the usual size
FITS: dict[str, Maker] = {
    "Choices: 4,000 occasions": lambda rng, n: survey(rng, 4000 * n, 20),
    "Choices: 10 features": lambda rng, n: survey(rng, 2000, 10 * n),
    "`maxent`: 4,000 occasions": lambda rng, n: survey(rng, 4000 * n, 20) | {"method": "maxent"},
    "A lapse: 2,000 occasions": lambda rng, n: survey(rng, 2000 * n, 5) | {"lapse": "infer"},
    "Features: 100 states": lambda rng, n: paths(rng, 100 * n, 40 * n),
    "Unknown gamma: 100 states": lambda rng, n: without(paths(rng, 100 * n, 40 * n), "gamma"),
    "Present bias: 100 states": lambda rng, n: paths(rng, 100 * n, 40 * n) | {"present_bias": "infer"},
    "`maxent`: 100 states": lambda rng, n: paths(rng, 100 * n, 40 * n) | {"method": "maxent"},
    "Rewards by pair: 100 states": lambda rng, n: without(paths(rng, 100 * n, 40 * n), "features"),
    "Rewards by state: 30 states": lambda rng, n: (
        without(paths(rng, 30 * n, 12 * n), "features") | {"reward": "state"}
    ),
    "Logs: 100 states": lambda rng, n: without(paths(rng, 100 * n, 40 * n), "transitions"),
    "Memory: 30 states": lambda rng, n: studies.remembered(paths(rng, 30 * n, 40 * n)),
    "A horizon of 100": lambda rng, n: studies.with_horizon(rng, 100 * n),
    "Routes: 80 links": lambda rng, n: studies.trips(rng, {1: 5, 10: 15}[n]),
    "Comparisons: 1,000": lambda rng, n: studies.compared(rng, 1000 * n),
    "A population: 100 subjects": lambda rng, n: survey(rng, 2000 * n, 6, 100 * n, spread=0.5),
    "Correlated, 12 features: 100 subjects": lambda rng, n: (
        survey(rng, 2000 * n, 12, 100 * n, spread=0.5) | {"population": "correlated"}
    ),
    "Planners in 25 states: 20 subjects": lambda rng, n: paths(rng, 25, 40 * n, 20 * n, spread=0.5),
    "3 types: 100 subjects": lambda rng, n: survey(rng, 2000 * n, 4, 100 * n, types=3) | {"types": 3},
    "2 goals: 20 episodes": lambda rng, n: studies.goals(rng, 20 * n),
    "A written utility: 50 subjects": lambda rng, n: studies.curved(
        survey(rng, 3000 * n, 3, 50 * n, spread=0.5)
    ),
    "The same, planned: 100 states": lambda rng, n: studies.curved(paths(rng, 100 * n, 40 * n)),
    "A total: 30 states": lambda rng, n: studies.collecting(paths(rng, 30 * n, 40 * n)),
    "Hyperbolic, naive: 30 states": lambda rng, n: (
        paths(rng, 30 * n, 12 * n) | {"discount": "hyperbolic", "gamma": 0.9}
    ),
    "Sophisticated: 30 states": lambda rng, n: studies.brief(
        paths(rng, 30 * n, 40 * n), discount="hyperbolic", sophisticated=True
    ),
    "Epsilon-greedy, by pair: 30 states": lambda rng, n: (
        without(paths(rng, 30 * n, 12 * n), "features") | {"agent": "epsilon_greedy"}
    ),
    "Bandit learners: 30 subjects": lambda rng, n: studies.learning(rng, 30 * n),
    "A learner's hidden rewards: 1,000 steps": lambda rng, n: studies.exploring(rng, 1000 * n),
    "`optimality`: 30 states": lambda rng, n: (
        without(paths(rng, 30 * n, 12 * n), "features") | {"method": "optimality"}
    ),
}
USED = [name for name in FITS if re.match("Choices: 4|Features|A population|3 types|A written", name)]
COMMANDS = {
    "predict": ["predict", "fit", "--set", "x2=1", "--out", "changed"],
    "compare": ["compare", "fit", "rival"],
    "ask": ["ask", "fit"],
}
SEED, ROWS = int(os.environ.get("IRLX_BENCH_SEED", "0")), os.environ.get("IRLX_BENCH_ROWS", "")


def as_command(study: Study, folder: Path) -> list[str]:
    """It writes the tables to `folder`."""
    words = []
    for key, value in study.items():
        if isinstance(value, pd.DataFrame):
            value.to_csv(folder / f"{key}.csv", index=False)
            words += [f"--{key}", f"{key}.csv"]
        elif key == "model":
            (folder / "model.yaml").write_text(yaml.safe_dump(value))
            words += ["--model", "model.yaml"]
        else:
            words.append(f"{key}={value}")
    return ["fit", *words]


def _run(folder: Path, *words: str) -> tuple[str, float, float]:
    """What the module prints, its CPU seconds and its peak MB."""
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [sys.executable, "-m", *words],
        cwd=folder,
        env=os.environ | root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        assert child.stdout
        printed = child.stdout.read().decode()
        _, status, used = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), printed
    return printed, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3


def _call(use: str) -> float:
    """The CPU seconds of one use from Python, in this folder."""
    study, fits = pickle.loads(Path("study.pickle").read_bytes()), [irlx.load("fit")]
    fits += [irlx.load("rival")] if use == "compare" else []
    fit, compare, began = irlx.fit, irlx.compare, time.process_time()
    calls = {"fit": lambda: fit(**study), "compare": lambda: compare(fits), "ask": fits[0].ask}
    calls.get(use, lambda: fits[0].predict(set={"x2": 1}))()
    return time.process_time() - began


def _measure(name: str, times: int, folder: Path) -> Iterator[tuple[str, tuple[float, float, float], bool]]:
    """For the fit and then each use: the command's time, Python's, the memory, and whether the fit converged."""
    study = FITS[name](np.random.default_rng([SEED, times]), times)
    (folder / "study.pickle").write_bytes(pickle.dumps(study))
    fit = [*as_command(study, folder), "--overwrite", "--out"]
    for use, words in ({"fit": [*fit, "fit"]} | (COMMANDS if name in USED else {})).items():
        if use == "compare":
            _run(
                folder, "irlx", *fit, "rival", *(["--set", "b=0"] if "model" in study else ["--ignore", "x1"])
            )
        command = "irlx", *words, *["--overwrite"] * (use == "predict")
        printed, seconds, memory = _run(folder, *command)
        if "compiling" in printed or (times == 1 and seconds < 5):  # a short one would not say so
            printed, seconds, memory = _run(folder, *command)
        called = float(_run(folder, __spec__.name, use)[0].split()[-1])
        yield use, (seconds, called, memory), "NOT CONVERGED" not in printed


def report() -> str:
    rows = []
    for name in (name for name in FITS if re.search(ROWS, name)):
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            both = zip(_measure(name, 1, Path(small)), _measure(name, 10, Path(large)), strict=True)
            for (use, usual, first), (_, tenfold, second) in both:
                cells = (
                    f"{figure(a)}, {figure(b)} ({b / a:.1f})" for a, b in zip(usual, tenfold, strict=True)
                )
                failed = "" if first and second else " NOT CONVERGED"
                rows.append([name + failed if use == "fit" else f"then `{use}`", *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    return table(["Usual, tenfold (ratio)", "Command", "Python", "MB"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", irlx.ConvergenceWarning)
    print(_call(sys.argv[1]))
