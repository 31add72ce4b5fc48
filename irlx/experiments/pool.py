"""Workers on this machine.

The standard library's pools cannot say which task killed a worker, nor stop one that is busy. So each worker has
its own pipe and one batch at a time.
"""

import gc
import multiprocessing
import signal
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from irlx.cores import die_with_parent
from irlx.errors import InputError
from irlx.experiments.batch import Batch, Row, run_batch


def _serve(parent: Connection) -> None:
    die_with_parent()
    gc.set_threshold(100_000)  # compiling makes millions of objects, and little garbage
    with suppress(EOFError, ConnectionError):
        while True:
            try:
                parent.send(run_batch(parent.recv()))
            except InputError as refusal:
                parent.send(refusal)


class LocalPool(AbstractContextManager["LocalPool"]):
    """Leaving its `with` block kills the workers, whatever they are doing."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._processes: dict[Any, Any] = {}  # by the parent's end of the pipe
        self._busy: dict[Any, Batch] = {}

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
        for pipe in list(self._processes):
            self._bury(pipe)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited: Ctrl-C is for the parent alone
        try:
            process.start()
            self._processes[ours] = process
        finally:
            signal.signal(signal.SIGINT, handler)
            theirs.close()

    def _bury(self, pipe: Any) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()
        pipe.close()

    def free(self) -> int:
        return self.size - len(self._busy)

    def submit(self, batch: Batch) -> None:
        while len(self._processes) < self.size:
            self._start()
        pipe = next(pipe for pipe in self._processes if pipe not in self._busy)
        self._busy[pipe] = batch
        with suppress(ConnectionError):  # `collect` will find the worker dead
            pipe.send(batch)

    def collect(self, timeout: float) -> list[tuple[Batch, list[Row] | None]]:
        ended = []
        ready: list[Any] = wait(list(self._busy), timeout)
        for pipe in ready:
            try:
                rows = pipe.recv()
            except (EOFError, OSError):
                rows = None
                self._bury(pipe)
            if isinstance(rows, InputError):
                raise rows
            ended.append((self._busy.pop(pipe), rows))
        return ended
