"""`recover`: many runs, on several cores and kept as they finish, and what they show."""

import hashlib
import json
import multiprocessing
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from irlx.cores import die_with_parent
from irlx.display import Printed
from irlx.errors import InputError
from irlx.files.output import FileSet, OutputFolder, plain, write_answer, write_csv
from irlx.fitting.compare import Given, named_fits
from irlx.fitting.matching import common
from irlx.fitting.progress import progress_bar
from irlx.fitting.result import Fit
from irlx.model.learning.basis import LearnerBasis
from irlx.model.learning.simulator import check_outcomes
from irlx.recovery.run import Record, run
from irlx.report.recovery import recovery_text
from irlx.settings import Settings
from irlx.version import VERSION

FILES = FileSet(
    ".irlx-recover.sha256",
    ("recovery.csv", "estimates.csv", "answer.txt", "summary.json"),
    ("confusion.csv", "figures/recovery.png"),
)
Task = tuple[int, int]  # the fit that makes the data, and the run


class _Options(Settings):
    runs: int = Field(ge=1, le=10_000)
    seed: int = Field(ge=0)
    processes: int = Field(ge=1)
    threads: int | None = Field(ge=1)


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Printed):
    """Printing it gives the answer in words."""

    recovery: pd.DataFrame  # fit, parameter, level, scale, correlation, bias, rmse, coverage
    confusion: pd.DataFrame | None  # with several fits: data, fit, wins, share
    estimates: pd.DataFrame  # fit, run, parameter, level, scale, truth, mean, q05, q95
    summary: dict[str, Any]
    text: str


def _check(named: Mapping[str, Fit]) -> None:
    if not named:
        raise InputError("recover needs a fit.")
    for name, fit in named.items():
        if fit.study and fit.summary["log_likelihood"] is None:
            raise InputError(
                f"{name} cannot simulate: method={fit.summary['method']} has no model of choice."
            )
        if fit.study.learns and isinstance(basis := fit.belief.problem.basis, LearnerBasis):
            check_outcomes(basis)
    if len(named) > 1:
        common(named, next(iter(named)), False, False)


def _seed(options: _Options, task: Task) -> int:
    return int(np.random.SeedSequence([options.seed, *task]).generate_state(1)[0])


def _finished(named: dict[str, Fit], tasks: list[Task], options: _Options) -> Iterator[tuple[Task, Record]]:
    names = list(named)
    if min(options.processes, len(tasks)) < 2:
        yield from (
            (task, run(named, names[task[0]], _seed(options, task), options.threads)) for task in tasks
        )
        return
    others, bare = set(multiprocessing.active_children()), {name: replace(fit) for name, fit in named.items()}
    pool = ProcessPoolExecutor(
        min(options.processes, len(tasks)), multiprocessing.get_context("spawn"), die_with_parent
    )
    try:
        futures = {pool.submit(run, bare, names[task[0]], _seed(options, task), 1): task for task in tasks}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:  # after Ctrl-C or an error, a run that is under way may take minutes
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _read(path: Path) -> Record | None:
    """None unless it is there, and whole."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def _correlation(rows: pd.DataFrame) -> float:
    """Within each run, if that has several values to rank, and otherwise over the runs."""
    each = [own for _, own in rows.groupby("run")] if len(rows) > rows["run"].nunique() else [rows]
    each = [own for own in each if len(own) > 2 and own["truth"].std() > 0 and own["mean"].std() > 0]
    return float(np.mean([own["truth"].corr(own["mean"]) for own in each])) if each else np.nan


def _summed_up(named: dict[str, Fit], records: dict[Task, Record], key: str, options: _Options) -> Recovery:
    names, tasks, rows = list(named), sorted(records), []
    parts = (
        pd.DataFrame(records[task]["estimates"]).assign(fit=names[task[0]], run=task[1] + 1) for task in tasks
    )
    labels, figures = ["fit", "parameter", "level", "scale"], ["truth", "mean", "q05", "q95"]
    estimates = pd.concat(parts, ignore_index=True)[["fit", "run", *labels[1:], *figures]].astype(
        dict.fromkeys(figures, float)
    )
    for label, own in estimates.groupby(labels, sort=False):
        error = own["mean"] - own["truth"]
        covered = own["truth"].between(own["q05"], own["q95"])[own["q05"].notna()]
        rows.append((*label, _correlation(own), error.mean(), np.sqrt(np.mean(error**2)), covered.mean()))
    recovery = pd.DataFrame(rows, columns=[*labels, "correlation", "bias", "rmse", "coverage"])
    confusion = None
    if len(names) > 1:
        wins = [
            sum(records[i, r]["winner"] == j for r in range(options.runs))
            for i, j in product(range(len(names)), repeat=2)
        ]
        confusion = pd.DataFrame(product(names, names), columns=["data", "fit"]).assign(
            wins=wins, share=np.divide(wins, options.runs)
        )
    summary = {"irlx_version": VERSION, "key": key, "fits": names, "runs": options.runs, "seed": options.seed}
    summary |= {
        "refits": len(tasks) * len(names),
        "refits_unconverged": sum(x["unconverged"] for x in records.values()),
    }
    summary["unconverged"] = [name for name, fit in named.items() if fit.converged is False]
    return Recovery(recovery, confusion, estimates, summary, recovery_text(recovery, confusion, summary))


def _write(found: Recovery, folder: Path) -> None:
    from irlx.figures.recovery import draw_recovery  # matplotlib is slow to import

    for name in ("recovery", "confusion", "estimates"):
        if (table := getattr(found, name)) is not None:
            write_csv(table, folder / f"{name}.csv")
    write_answer(found.text, found.summary, folder)
    draw_recovery(found.estimates, found.recovery, folder / "figures/recovery.png")


def recover(
    *fits: Given | Iterable[Given] | Mapping[str, Given],
    runs: int = 20,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    processes: int = 1,
    threads: int | None = None,
    progress: bool = False,
) -> Recovery:
    """Simulate from each fit with its own design, fit again, and see what comes back.

    A run takes one draw of the posterior for the truth, with fresh subjects from any population. With several fits,
    every model is fitted to those data, and `compare` picks one.

    Args:
        fits: as for `irlx.compare`, but one will do.
        runs: for each fit.
        out: a folder for the tables and the figure. It keeps each run as it ends, and a later call goes on from those.
        overwrite: replace a recovery of other fits there.
        processes: runs at once. With more than one, a script needs `if __name__ == "__main__":`.
        threads, progress: as for `irlx.fit`. Neither these nor `processes` change a result.
    """
    options = _Options.parse({"runs": runs, "seed": seed, "processes": processes, "threads": threads})
    with progress_bar("recover", progress) as show:
        _check(named := named_fits(fits))
        key = hashlib.sha256(
            json.dumps([VERSION, seed, *(fit.summary for fit in named.values())]).encode()
        ).hexdigest()[:16]
        tasks = [(i, r) for r in range(runs) for i in range(len(named))]
        records = dict[Task, Record]()
        folder = None
        if out is not None:
            same = (_read(Path(out, "summary.json")) or {}).get("key") == key if Path(out).is_dir() else False
            (folder := OutputFolder(out, FILES, overwrite or same)).check(
                also=FILES.sometimes[len(named) == 1 :]
            )
            (kept := Path(out, "runs", key)).mkdir(parents=True, exist_ok=True)
            records = {task: old for task in tasks if (old := _read(kept / "{}-{}.json".format(*task)))}
        show(len(records), len(tasks), "runs")
        for task, record in _finished(named, [task for task in tasks if task not in records], options):
            records[task] = plain(record)
            if folder:
                (kept / "{}-{}.json".format(*task)).write_text(json.dumps(records[task]))
            show(len(records), len(tasks), "runs")
        found = _summed_up(named, records, key, options)
        if folder:
            with folder.writing() as stage:
                _write(found, stage)
    for fit in named.values():
        fit.warn_if_unconverged()
    return found
