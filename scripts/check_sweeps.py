"""Check the sweep runner at full size. Each command exits with status 1 if its promise is broken."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import typer
from threadpoolctl import threadpool_limits

from irlx.cli.expand import expand
from irlx.experiments.results import PARTS, RESULTS
from irlx.experiments.trial import Trial

app = typer.Typer(help=__doc__, add_completion=False)
QUICK_SWEEP = [
    "method=demonstrator,mh,lp,cloning",
    "demo.eta=1,4",
    "method.samples=500",
    "method.burn_in=100",
]


@contextmanager
def running(settings: list[str], folder: Path, jobs: int = 2) -> Iterator[psutil.Popen]:
    command = [sys.executable, "-m", "irlx", "run", *settings, "--out", str(folder), "--jobs", str(jobs)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def finish(settings: list[str], folder: Path, jobs: int = 2) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the peak megabytes of the largest process."""
    began = time.monotonic()
    with running(settings, folder, jobs) as process:
        _, status, usage = os.wait4(process.pid, 0)
    require(status == 0, f"irlx run {' '.join(settings)} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, megabytes


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {complaint}")


def rows(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / RESULTS).drop(columns="seconds")


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_first_part(process: psutil.Popen, folder: Path) -> None:
    while process.poll() is None and not any(folder.glob(PARTS)):
        time.sleep(0.01)


def kill_one(process: psutil.Popen, victim: str, chance: random.Random) -> bool:
    """Kill the parent or a worker, and see that no child lives on. False if there was none to kill."""
    try:
        children = process.children()
        workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        if process.poll() is not None or (victim == "worker" and not workers):
            return False
        (process if victim == "parent" else chance.choice(workers)).kill()
    except psutil.NoSuchProcess:
        return False
    status = process.wait()
    require(victim == "parent" or status == 0, "the run did not survive its worker")
    deadline = time.monotonic() + 30  # a worker that is still importing notices when it has finished
    while any(map(is_alive, children)):
        require(time.monotonic() < deadline, "a worker outlived its parent")
        time.sleep(0.05)
    return True


@app.command()
def kills(count: int = 30, seeds: int = 150, seed: int = 0) -> None:
    """SIGKILL the parent or a worker at random moments: each resumed run must equal an undisturbed one."""
    chance, settings = random.Random(seed), [*QUICK_SWEEP, f"seeds={seeds}"]
    with tempfile.TemporaryDirectory() as scratch:
        calm, began = Path(scratch, "undisturbed"), time.monotonic()
        with running(settings, calm) as process:
            wait_for_first_part(process, calm)
            starting = time.monotonic() - began
            require(process.wait() == 0, "the undisturbed run failed")
        working, done = time.monotonic() - began - starting, 0
        while done < count:
            folder, victim = Path(tempfile.mkdtemp(dir=scratch)), ("parent", "worker")[done % 2]
            early = done % 5 == 4  # before any row is saved
            delay = chance.uniform(0, min(starting, 10) if early else working)
            with running(settings, folder) as process:
                if not early:
                    wait_for_first_part(process, folder)
                time.sleep(delay)
                if not kill_one(process, victim, chance):
                    working *= 1 if early else 0.8
                    continue
            finish(settings, folder)
            require(rows(folder).equals(rows(calm)), f"the rows differ after killing the {victim}")
            done += 1
            print(
                f"{done}: killed the {victim} {delay:.2f} s after the {'start' if early else 'first save'}",
                flush=True,
            )
        print(f"After each of {count} kills, all {len(rows(calm)):,} rows equal the undisturbed run's.")


@app.command()
def million(size: int = 1_000_000) -> None:
    """A sweep of cheap rows must stay under 1 GB, take time in proportion, and resume in seconds."""
    cheap, cpu = ["method=cloning", "env.n_states=2", "demo.length=4", "prior.a=range(1,501)"], []
    with tempfile.TemporaryDirectory() as scratch:
        finish([*cheap, "seeds=1"], Path(scratch, "compiles"))
        for n in (size // 10, size):
            settings, folder = [*cheap, f"seeds={n // 500}"], Path(scratch, str(n))
            first, again = finish(settings, folder), finish(settings, folder)
            cpu.append(first[1])
            for what, (wall, used, megabytes) in [("run", first), ("resumed", again)]:
                print(
                    f"{n:,} rows {what}: {wall:.1f} s, {used:.1f} CPU s, at most {megabytes:.0f} MB a process"
                )
                require(megabytes < 1000, "a process took over 1 GB")
            require(
                len(pd.read_parquet(folder / RESULTS, columns=["seed"])) == n, "rows were lost or doubled"
            )
            require(again[1] < 20, "resuming was slow")
    print(f"Ten times the rows took {cpu[1] / cpu[0]:.1f} times the CPU time.")
    require(cpu[1] < 12 * cpu[0], "time grows faster than the rows")


@app.command()
def speedup(seeds: int = 30) -> None:
    """On a quiet machine, two workers must be 1.7 times as fast as one, and the runner must cost under 10%."""
    settings = ["experiment=mdp_eta", f"seeds={seeds}"]
    sweep = expand(settings)

    def bare_loop(chosen: range) -> float:
        began = time.monotonic()
        for seed in chosen:
            trial = None
            for case in sweep.cases:
                trial = trial if trial and trial.scenario == case.scenario else Trial(case.scenario, seed)
                trial.measure(case.model, case.method)
        return time.monotonic() - began

    bare_loop(range(1))  # compiles and loads
    with threadpool_limits(1):
        bare = bare_loop(sweep.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        one, two = (finish(settings, Path(scratch, str(jobs)), jobs)[0] for jobs in (1, 2))
    print(f"The same trials in a bare loop: {bare:.1f} s. One worker: {one:.1f} s. Two: {two:.1f} s.")
    print(
        f"Two workers are {one / two:.2f} times as fast. The runner, start-up included, is {1 - bare / one:.1%}."
    )
    require(one >= 1.7 * two and bare > 0.9 * one, "too slow")


if __name__ == "__main__":
    app()
