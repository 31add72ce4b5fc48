"""Run a sweep into a folder, computing only the rows that it lacks."""

import json
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from irlx.arrays import Bools
from irlx.errors import InputError
from irlx.experiments.batch import Job, Row, Workers, one_of_each_kind
from irlx.experiments.case import Case, check_labels, flatten, left_out, repeat_command
from irlx.experiments.dispatch import dispatch, rehearse
from irlx.experiments.fingerprint import code_of, is_current, stamps
from irlx.experiments.metrics import METRICS
from irlx.experiments.problems import changed_problems
from irlx.experiments.results import CHANGED, FORMAT_VERSION, Results
from irlx.experiments.store import SUPERSEDED, Store, existing, open_store
from irlx.version import VERSION

LIBRARIES = ("numpy", "scipy", "numba")  # those that a row's numbers pass through

StartWorkers = Callable[[int], AbstractContextManager[Workers]]


def tell(message: str) -> None:
    """To standard error, above the progress bar."""
    tqdm.write(message, file=sys.stderr)


def _listed(*values: Any) -> Any:
    return list(values) if len(values) > 1 else values[0]


def distinct_settings(configs: list[str]) -> dict[str, Any]:
    """Each dotted key's value or list of values, with each method's keys under its name."""
    seen: dict[str, dict[str, dict[str, Any]]] = {"": {}}
    omitted = left_out(configs)
    for config in map(json.loads, configs):
        method = config.pop("method")
        for owner, settings in [("", omitted | flatten(config)), (method.pop("name"), method)]:
            own = seen.setdefault(owner, {})
            for key, value in settings.items():
                own.setdefault(key, {})[repr(value)] = value
    listed = {owner: {key: _listed(*own[key].values()) for key in sorted(own)} for owner, own in seen.items()}
    return listed.pop("") | {"method": listed}


@dataclass(frozen=True)
class Sweep:
    cases: list[Case]  # distinct, with those of one scenario together
    seeds: range
    experiment: str | None = None
    metrics: tuple[str, ...] = ()

    @property
    def configs(self) -> list[str]:
        return [case.config for case in self.cases]

    def pending(self, rows: pd.DataFrame | None) -> Bools:
        """(seed, case) which rows are not among `rows`, or lack one of its metrics there."""
        pending = np.ones((len(self.seeds), len(self.cases)), bool)
        if rows is not None:
            case = pd.Index(self.configs).get_indexer(rows.config.cat.categories)[rows.config.cat.codes]
            seed = rows.seed.to_numpy() - self.seeds.start
            ours = (case >= 0) & (seed >= 0) & (seed < len(self.seeds))
            for stamp in (stamps(self.metrics) or "").split():
                having = [cell for cell in rows.metrics.cat.categories if stamp in cell.split()]
                ours &= rows.metrics.isin(having).to_numpy()
            pending[seed[ours], case[ours]] = False
        return pending

    def jobs(self, pending: Bools) -> Iterator[Job]:
        """Seed by seed, so that an unfinished sweep has all its points, and the time left is easy to judge."""
        for index in np.flatnonzero(pending.any(axis=1)):
            for case in (self.cases[i] for i in np.flatnonzero(pending[index])):
                yield Job(case, self.seeds[index], code_of(case.config), self.metrics)

    def in_folder(self, found: Results | None) -> "Sweep":
        """With the metrics that the folder has too, so that computing a row again loses none."""
        if missing := sorted({*(found.metrics if found else ())} - {*METRICS.targets()}):
            advice = "Install its plugin, or choose another folder with --out."
            raise InputError(f"The rows already there have the metric {missing[0]!r}. {advice}")
        return replace(self, metrics=tuple(sorted({*self.metrics, *(found.metrics if found else ())})))


def _stale(found: Results, recompute: bool) -> pd.Series:
    """Which rows came from other code or another problem. Any such row stops a run that is not to `recompute`."""
    rows = found.rows
    groups = rows.groupby(["config", "code"], observed=True)
    current = np.array([is_current(config, code) for config, code in groups.size().index], bool)
    stale = pd.Series(~current[groups.ngroup().to_numpy(int)], rows.index)
    if stale.any() and not recompute:
        raise InputError(
            f"{stale.sum():,} of the {len(rows):,} rows in {found.folder} were computed by other numerical code "
            f"(method {', '.join(sorted(set(rows.method[stale])))}). Add --recompute to set them aside and "
            "compute them again, or choose another folder with --out."
        )
    changed = changed_problems(rows, ~stale)
    if changed.any() and not recompute:
        raise InputError(_other_problem(found, changed))
    return stale | changed


def _other_problem(found: Results, changed: pd.Series) -> str:
    return (
        f"{changed.sum():,} of the {len(changed):,} rows in {found.folder} are of another problem than their settings "
        f"and seeds give now (env {', '.join(sorted(set(found.rows.env[changed])))}). A file or library that it reads "
        "has changed, or it has randomness besides its `rng`. Restore it, add --recompute to set those rows aside "
        "and compute them again, or choose another folder with --out."
    )


def count_pending(sweep: Sweep, folder: Path, recompute: bool) -> int:
    """How many rows `run_sweep` would compute. It writes nothing."""
    found = existing(folder)
    return int(sweep.in_folder(found).pending(found.rows[~_stale(found, recompute)] if found else None).sum())


def _versions(found: Results | None) -> list[dict[str, str]]:
    """Each set of library versions that has run in the folder, ending with ours."""
    ours = {"irlx": VERSION, "python": platform.python_version()}
    ours |= {name: version(name) for name in LIBRARIES}
    earlier = found.manifest.get("versions", []) if found and len(found.rows) else []
    if earlier and (changed := [name for name in LIBRARIES if earlier[-1].get(name) != ours[name]]):
        moves = ", ".join(f"{name} {earlier[-1].get(name)} (now {ours[name]})" for name in changed)
        tell(f"Warning: the rows already here were computed with {moves}.")
    return [*(versions for versions in earlier if versions != ours), ours]


def _prepare(sweep: Sweep, store: Store, recompute: bool) -> tuple[Sweep, Bools]:
    """Record what is asked for. Returns the sweep with all its metrics, and the rows still to compute."""
    plan = pd.DataFrame({"config": sweep.configs, "first_seed": sweep.seeds.start, "seeds": len(sweep.seeds)})
    found, rows, experiment = existing(store.folder), None, sweep.experiment
    sweep = sweep.in_folder(found)
    if found:
        stale = _stale(found, recompute)
        rows = found.rows.loc[~stale, ["config", "seed", "metrics"]]
        check_labels([*sweep.configs, *rows.config.unique()])
        experiment = experiment or found.manifest.get("experiment")
        store.merge(found)
        for path in found.damaged:
            tell(f"{path} is damaged. Moved it to {SUPERSEDED}/; its rows will be computed again.")
        if stale.any():
            tell(f"Moved {stale.sum():,} outdated rows to {store.set_aside(found.rows, stale)}.")
        elif recompute:
            tell(
                "Every row here came from the present code and problem, so --recompute has nothing to replace."
            )
        # An earlier case stays in the plan as long as it has a mean that its gaps could distort.
        earlier = found.plan[found.plan.config.isin(rows.config.unique())]
        plan = pd.concat([plan, earlier]).drop_duplicates("config")
        store.keep_failures(found.failures[found.failures.config.isin(plan.config)])
    settings = distinct_settings(list(plan.config))
    settings |= {"first_seed": sweep.seeds.start, "seeds": len(sweep.seeds)}
    manifest: dict[str, Any] = {"format_version": FORMAT_VERSION, "experiment": experiment}
    for kind in map(METRICS.load, sweep.metrics):  # a reader may lack their plugins
        said = {"title": kind.title, "higher_is_better": kind.higher_is_better}
        manifest.setdefault("metrics", {})[kind.name] = said
    store.describe(manifest | {"settings": settings, "versions": _versions(found)}, plan)
    return sweep, sweep.pending(rows)


def _compute(sweep: Sweep, pending: Bools, store: Store, workers: Workers) -> Row | None:
    """Returns the last row that failed."""
    needed = (sweep.cases[index] for index in np.flatnonzero(pending.any(axis=0)))
    tell("Loading the compiled code. The first run after an install or an edit compiles it, which is slow.")
    rehearse(one_of_each_kind(Job(case, 0, code_of(case.config)) for case in needed), workers)
    last = None
    failed, pause = 0, 0.2 if sys.stderr.isatty() else 30  # a log file wants few lines
    with tqdm(total=int(pending.sum()), unit="row", smoothing=0, mininterval=pause, miniters=0) as bar:
        for rows in dispatch(sweep.jobs(pending), workers):
            for row in rows:
                if "error" in row:
                    failed, last = failed + 1, row
                    row["command"] = repeat_command(row["config"], row["seed"], sweep.metrics)
                    bar.set_postfix(failed=failed, refresh=False)
            store.add(rows)
            bar.update(len(rows))
    return last


def run_sweep(sweep: Sweep, folder: Path, start_workers: StartWorkers, recompute: bool = False) -> Results:
    """`start_workers` gets the number of rows to compute, and is not called if there are none."""
    if not (folder / ".lock").exists():
        existing(folder)  # refuse a stranger's folder before leaving a lock file in it
    with open_store(folder) as store:
        sweep, pending = _prepare(sweep, store, recompute)
        todo = int(pending.sum())
        tell(f"{folder}: {pending.size - todo:,} of {pending.size:,} rows are done, {todo:,} to compute.")
        failure = None
        if todo:
            try:
                with start_workers(todo) as workers:
                    failure = _compute(sweep, pending, store, workers)
            except KeyboardInterrupt:
                store.save()
                tell("Interrupted. The finished rows are saved, and the same command resumes.")
                raise
            finally:
                store.save()
        results = store.merge()
        if todo and (changed := changed_problems(results.rows)).any():  # during the run, or on a worker
            store.describe(results.manifest | {CHANGED: True}, results.plan)
            raise ChildProcessError(_other_problem(results, changed))
    # A row that failed only when it was to gain a metric stands as it was, and so is among no failures.
    if failure and (results.rows.seed[results.rows.config == failure["config"]] == failure["seed"]).any():
        raise ChildProcessError(
            f"Some rows could not be given their metrics.\n{failure['error']}{failure['command']}"
        )
    return results
