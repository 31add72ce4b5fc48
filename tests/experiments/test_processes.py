"""Real worker processes: local and on Dask, killed and interrupted."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from irlx.errors import InputError
from irlx.experiments import cluster, pool, remote
from irlx.experiments.batch import Batch
from irlx.experiments.results import Results
from irlx.experiments.store import Store
from scripts.check_sweeps import is_alive
from tests.experiments.helpers import rows, wait_until
from tests.experiments.running import InProcess
from tests.helpers import ROOT, slow

SWEEP = "run method=demonstrator,mh,lp demo.eta=1,4 method.samples=500 method.burn_in=100 seeds=40"


@contextmanager
def started(module, arguments, **options):
    with psutil.Popen([sys.executable, "-m", module, *arguments.split()], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


@contextmanager
def dask_scheduler():
    """Its address, and the arguments that start a worker for it."""
    local = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard"
    with started("dask", f"scheduler {local} --port 0 --scheduler-file dask.json"):
        wait_until(lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}"))
        address = json.loads(Path("dask.json").read_text())["address"]
        yield address, f"worker {address} {local} --nthreads 1 --no-nanny --local-directory scratch"


@pytest.mark.full
def test_killing_the_parent_or_a_worker_loses_no_row(irlx):
    check = [sys.executable, ROOT / "scripts/check_sweeps.py", "kills", "--count", "2", "--seeds", "40"]
    assert "all 320 rows equal" in subprocess.check_output(check, text=True)


def test_a_trial_that_kills_its_worker_fails_alone(irlx, plugin, monkeypatch):
    monkeypatch.setenv("FAULT", "die")
    outcome = irlx("run method=faulty,cloning seeds=5 --jobs 1 --out a")
    assert (outcome.status, len(rows("a"))) == (1, 9)
    assert "method=faulty seed 2: The worker process died" in outcome.err


@pytest.mark.parametrize("how", [signal.SIGINT, slow(signal.SIGKILL)])
def test_stopping_the_parent_stops_a_worker_that_is_in_endless_compiled_code(irlx, plugin, monkeypatch, how):
    monkeypatch.setenv("FAULT", "spin")
    options = {"stderr": subprocess.PIPE, "text": True, "process_group": 0}
    # A suite started in a shell's background ignores SIGINT, and would pass that on.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with started("irlx", "run method=faulty seeds=3 --jobs 1 --out a", **options) as parent:
        wait_until(lambda: Path("spinning").exists() and any(Path("a").glob("parts/part-*")))
        children = parent.children()
        assert "Another `irlx run`" in irlx("run method=cloning --out a").err
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if how == signal.SIGINT else os.kill)(parent.pid, how)
        _, said = parent.communicate(timeout=30)
    wait_until(lambda: not any(map(is_alive, children)), 30)
    assert "Traceback" not in said
    assert parent.returncode == (130 if how == signal.SIGINT else -how)
    assert len(Results.read(Path("a")).rows) >= 1


@pytest.mark.full
def test_this_process_two_jobs_and_dask_with_a_killed_worker_give_the_same_rows(irlx, monkeypatch):
    distributed = pytest.importorskip("distributed")
    with monkeypatch.context() as patch:
        patch.setattr(pool, "LocalPool", lambda size: InProcess())
        assert irlx(f"{SWEEP} --out one").status == 0
    assert irlx(f"{SWEEP} --jobs 2 --out two").status == 0
    assert rows("one").equals(rows("two"))

    with ExitStack() as stack:
        address, worker = stack.enter_context(dask_scheduler())
        doomed, _ = (stack.enter_context(started("dask", worker)) for _ in range(2))
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)

        for name, who in [("irlx", "A Dask worker"), ("Python", "The Dask scheduler")]:
            with monkeypatch.context() as patch:
                patch.setitem(remote.VERSIONS, name, "0.0")
                outcome = irlx(f"{SWEEP} --scheduler {address} --out refused")
            assert (outcome.status, f"{who} has {name} {remote.VERSIONS[name]}," in outcome.err) == (2, True)

        add, arrived = Store.add, []

        def add_and_kill(store, new):
            add(store, new)
            arrived.extend(new)
            if len(arrived) > 30 and doomed.poll() is None:
                doomed.kill()
                doomed.wait()

        monkeypatch.setattr(Store, "add", add_and_kill)
        assert irlx(f"{SWEEP} --scheduler {address} --out dask").status == 0
        assert doomed.returncode == -signal.SIGKILL
    assert len(arrived) == 240
    assert rows("dask").equals(rows("one"))


def test_a_worker_on_another_python_that_joins_late_stops_the_run(irlx):
    pytest.importorskip("distributed")
    Path("other.py").write_text("from irlx.experiments.remote import VERSIONS\nVERSIONS['Python'] = '3.0'")
    with dask_scheduler() as (address, worker), cluster.Cluster(address, print) as workers:
        workers.submit(Batch([]))
        with (
            started("dask", f"{worker} --preload other.py"),
            pytest.raises(InputError, match=r"has Python 3\.0,"),
        ):
            workers.collect(120)
    assert b"cloudpickle" not in remote.request(Batch([]))  # which would carry bytecode


def test_a_scheduler_that_does_not_answer_is_named(irlx, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        outcome = irlx(f"run method=cloning --scheduler {address}")
    assert (outcome.status, f"Cannot reach a Dask scheduler at {address}" in outcome.err) == (2, True)
