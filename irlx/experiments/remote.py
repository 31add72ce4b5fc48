"""A batch on its way to a Dask worker, whose Python and irlx may differ from ours.

Another Python can crash on our bytecode, so none travels. The worker is asked to call `pickle.loads` on a request,
which names a function of its own irlx. The scheduler sees only bytes, and needs no irlx.
"""

import pickle
import sys
from typing import Any

from irlx.errors import InputError
from irlx.version import VERSION

VERSIONS = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}", "irlx": VERSION}


def compare(who: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name, version in theirs.items():
        if version != ours[name]:
            advice = "Install the same everywhere, restart Dask, and run the command again."
            raise InputError(
                f"{who} has {name} {version}, and this command has {name} {ours[name]}. {advice}"
            )


def _serve(versions: dict[str, str], batch: bytes) -> Any:
    compare("A Dask worker", VERSIONS, versions)
    from irlx.experiments.batch import run_batch

    return run_batch(pickle.loads(batch))


class _Request:
    def __init__(self, batch: object) -> None:
        self.batch = batch

    def __reduce__(self) -> tuple[Any, ...]:
        return _serve, (VERSIONS, pickle.dumps(self.batch))


def request(batch: object) -> bytes:
    """Unpickling this compares the versions, and then runs the batch and gives its rows."""
    return pickle.dumps(_Request(batch))
