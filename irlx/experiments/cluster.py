"""Workers of a Dask scheduler. Rows come back through it, so the workers need no shared disk."""

import logging
import pickle
import queue
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, Self

from irlx.errors import InputError
from irlx.experiments.batch import Batch, Row
from irlx.experiments.remote import VERSIONS, compare, request

CONNECT_SECONDS = 10
LOST = "Lost the Dask scheduler, or it cancelled our work. The same command resumes."
QUEUED = 2  # batches a worker, to hide the network's delay


def _refuse_if_unfit(outcome: object) -> None:
    """Raise what a worker's answer says against the worker."""
    if isinstance(outcome, ImportError | AttributeError):
        raise InputError(f"A Dask worker lacks irlx {VERSIONS['irlx']} or a plugin: {outcome}.") from None
    if isinstance(outcome, ValueError):
        raise InputError(str(outcome)) from None


class Cluster:
    """Workers may join and leave at any time. Each batch checks the worker that it lands on."""

    def __init__(self, address: str, tell: Callable[[str], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError('--scheduler needs the cluster extra: pip install ".[cluster]"') from None
        # We name a lost scheduler ourselves.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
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
            found: Any = self._client.get_versions()
            peers = {f"The Dask worker at {address}": own for address, own in found["workers"].items()}
            for who, own in ({"The Dask scheduler": found["scheduler"]} | peers).items():
                compare(who, {"Python": ".".join(own["host"]["python"].split(".")[:2])}, VERSIONS)
            for outcome in self._client.run(pickle.loads, request(Batch([])), on_error="return").values():
                _refuse_if_unfit(outcome)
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
        future = self._client.submit(pickle.loads, request(batch), key=f"irlx-{uuid.uuid4().hex}")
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
            rows = future.result()
        except self._died:
            rows = None
        except Exception as error:
            _refuse_if_unfit(error)
            raise
        return [(self._busy.pop(future), rows)]
