"""Workers of a Dask scheduler. Rows come back through it, so the workers need no shared disk."""

import logging
import pickle
import queue
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Self

from irlx.errors import InputError
from irlx.experiments.batch import Batch, Row
from irlx.version import VERSION

CONNECT_SECONDS = 10
LOST = "Lost the Dask scheduler, or it cancelled our work. The same command resumes."
QUEUED = 2  # batches a worker, to hide the network's delay


def _remote() -> Callable[[str, bytes], Any]:
    """A nested function travels by value, so it runs whichever irlx the worker has, or none.

    It returns the rows, or as text the reason to refuse the worker.
    """

    def irlx_batch(version: str, batch: bytes) -> Any:
        import pickle

        try:
            from irlx.version import VERSION

            if version != VERSION:
                return f"A Dask worker has irlx {VERSION}, and this command is irlx {version}."
            from irlx.experiments.batch import run_batch

            return run_batch(pickle.loads(batch))
        except (ImportError, AttributeError) as error:
            return f"A Dask worker lacks irlx {version} or a plugin: {error}."
        except ValueError as refusal:
            return str(refusal)

    return irlx_batch


def _accepted(answer: Any) -> Any:
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


class Cluster:
    """Workers may join and leave at any time. Each batch checks the worker that it lands on."""

    def __init__(self, address: str, tell: Callable[[str], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError('--scheduler needs the cluster extra: pip install ".[cluster]"') from None
        logging.getLogger("distributed.client").setLevel(
            logging.CRITICAL
        )  # we name a lost scheduler ourselves
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._died, self._tell = distributed.KilledWorker, tell
        self._lost = (distributed.comm.CommClosedError, distributed.client.ClosedClientError, CancelledError)
        self._busy: dict[Any, Batch] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._workers, self._counted = 0, 0.0

    def __enter__(self) -> Self:
        try:
            answers = self._client.run(_remote(), VERSION, pickle.dumps(Batch([])), on_error="ignore")
            for answer in answers.values():
                _accepted(answer)
            threads = self._client.nthreads().values()
        except BaseException:
            self.__exit__()
            raise
        if not threads:
            self._tell("The scheduler has no workers yet. Waiting for them.")
        elif max(threads) > 1:
            self._tell("A worker runs one trial at a time. Start them with --nworkers N --nthreads 1.")
        return self

    def __exit__(self, kind: object = None, error: BaseException | None = None, _: object = None) -> None:
        with suppress(TimeoutError):
            self._client.close(timeout=1)  # the scheduler then drops our waiting batches
        if isinstance(error, self._lost):
            raise ConnectionError(LOST) from None

    def free(self) -> int:
        if time.monotonic() - self._counted > 2:
            self._workers, self._counted = len(self._client.nthreads()), time.monotonic()
        return max(0, QUEUED * max(1, self._workers) - len(self._busy))

    def submit(self, batch: Batch) -> None:
        future = self._client.submit(_remote(), VERSION, pickle.dumps(batch), pure=False)
        self._busy[future] = batch
        future.add_done_callback(self._ended.put)

    def collect(self, timeout: float) -> list[tuple[Batch, list[Row] | None]]:
        if self._client.status != "running":
            raise ConnectionError(LOST)
        try:
            future = self._ended.get(timeout=timeout)
        except queue.Empty:
            return []
        try:
            rows = _accepted(future.result())
        except self._died:
            rows = None
        return [(self._busy.pop(future), rows)]
