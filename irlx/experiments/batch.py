"""What a worker does with a batch of rows, on this machine or on a cluster."""

import json
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits

from irlx.envs import Environment
from irlx.envs.coins import Coins
from irlx.envs.gridworld import GridWorld
from irlx.envs.random_mdp import RandomMDP
from irlx.errors import InputError
from irlx.experiments.case import Case, flatten
from irlx.experiments.fingerprint import code_of, shared_code, stamps
from irlx.experiments.metrics import METRICS, Metric
from irlx.experiments.trial import Trial
from irlx.model.demonstrator import Demonstrator

Row = dict[str, Any]


class Job(NamedTuple):
    """One row to compute."""

    case: Case
    seed: int
    code: str | None  # the fingerprint that the parent expects
    metrics: tuple[str, ...] = ()


class Batch(NamedTuple):
    jobs: list[Job]
    rehearse_only: bool = False


class Workers(Protocol):
    """Processes that run batches."""

    def free(self) -> int:
        """How many more batches they can take now."""

    def submit(self, batch: Batch) -> None:
        """Start a batch."""

    def collect(self, timeout: float) -> list[tuple[Batch, list[Row] | None]]:
        """Wait for batches to end. A batch whose worker died has None for its rows."""


_ONE_AT_A_TIME = threading.Lock()  # `seconds` is the process's CPU time, and a Dask worker may have threads
_rehearsed: set[tuple[Any, ...]] = set()


@cache
def _kind(config: str) -> tuple[Any, ...]:
    """The named choices of a config. Cases that differ only in numbers run the same compiled code."""
    return tuple(item for item in flatten(json.loads(config)).items() if isinstance(item[1], str | bool))


def one_of_each_kind(jobs: Iterable[Job]) -> list[Job]:
    return list({_kind(job.case.config): job for job in jobs}.values())


def _rehearse(case: Case) -> None:
    """Compile or load the case's kernels on a tiny problem, so that no row is charged for it."""
    if _kind(case.config) in _rehearsed:
        return
    _rehearsed.add(_kind(case.config))
    demo = Demonstrator.parse({"length": 20, "subjects": min(case.scenario.demo.subjects, 2)})
    features = case.scenario.reward == "features"
    env: Environment = GridWorld(side=4, block=2, noise=0.3) if features else RandomMDP(n_states=8)
    env = Coins.parse({"n_states": 4, "horizon": 3}) if case.scenario.env.has_total else env
    tiny = replace(case.scenario, env=env, demo=demo)
    asking = case.asking and case.asking.model_copy(update={"questions": 10})
    with suppress(Exception):  # if the fault is real, the row will report it
        Trial(tiny, 0).measure(case.model, case.method and case.method.rehearsal(), case.population, asking)
    threadpool_limits(1)  # after the method has loaded its libraries


@cache
def _built(metrics: tuple[str, ...]) -> list[Metric]:
    return [METRICS.build(name) for name in metrics]


def identity(job: Job) -> Row:
    """The columns that say which row this is."""
    scenario, demo = job.case.scenario, job.case.scenario.demo
    world = {"env": scenario.env.name, "reward": scenario.reward, "gamma": scenario.gamma}
    shown = {"eta": demo.eta, "length": None if demo.per_state else demo.length}
    key = {"method": job.case.method_name, "seed": job.seed, "config": job.case.config, "code": job.code}
    return {**world, **shown, **key}


def run_batch(batch: Batch) -> list[Row]:
    """A row for each job, with `error` in place of the measurements if it raised, and its `elapsed` time."""
    shared_code()  # read now, before an edit can make the files differ from what this process imported
    rows, trial = [], None
    with _ONE_AT_A_TIME:
        for job in batch.jobs:
            case = job.case
            if code_of(case.config) != job.code:
                cause = f"A worker has other code for method={case.method_name} than this command has."
                advice = "Install the same irlx and plugins everywhere, restart the workers"
                raise InputError(f"{cause} {advice}, and run the command again.")
            _rehearse(case)
            if batch.rehearse_only:
                continue
            began = time.perf_counter()
            try:
                if trial is None or (trial.seed, trial.scenario) != (job.seed, case.scenario):
                    trial = Trial(case.scenario, job.seed)
                measured = trial.measure(
                    case.model, case.method, case.population, case.asking, _built(job.metrics), case.utility
                )
                measured |= {"metrics": stamps(job.metrics), "problem": trial.checksum}
            except (Exception, SystemExit):
                measured = {"error": traceback.format_exc()}
            rows.append(identity(job) | measured | {"elapsed": time.perf_counter() - began})
    return rows
