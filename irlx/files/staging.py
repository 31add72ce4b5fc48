"""Files are written in a hidden scratch folder beside their place, and then moved there all together or not at all.

Ctrl-C, SIGTERM and SIGHUP remove the scratch folder, and wait while files are moving. SIGKILL cannot be caught, so
the next writer there finds the folder by its free lock, undoes any half-made move, and removes it.
"""

import json
import os
import platform
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from irlx.errors import InputError

PREFIX = ".irlx-"
NEW, OLD, MOVES, LOCK, HOST = "new", "old", "moves.json", "lock", "host"  # in a scratch folder
FOREIGN_SECONDS = 24 * 3600  # the age at which another machine's is taken for dead: its lock may not reach us
_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


@contextmanager
def _postponed(signals: Iterable[int], unwind: bool) -> Iterator[None]:
    """They take their usual effect after the block. With `unwind`, the first also ends the block."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if unwind and len(caught) == 1:
            raise SystemExit(128 + number)

    handled = signals if threading.current_thread() is threading.main_thread() else ()
    usual = {n: signal.signal(n, catch) for n in handled if signal.getsignal(n) not in (None, signal.SIG_IGN)}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(caught):
            signal.raise_signal(number)


def uninterrupted() -> AbstractContextManager[None]:
    return _postponed([*_FATAL, signal.SIGINT], unwind=False)


@contextmanager
def staging(home: Path) -> Iterator[Path]:
    """An empty folder, within a scratch folder in `home` that goes when the block ends."""
    recover(home)
    fatal = [number for number in _FATAL if signal.getsignal(number) == signal.SIG_DFL]
    with _postponed(fatal, unwind=True), ExitStack() as stack:
        with uninterrupted():
            scratch = Path(tempfile.mkdtemp(prefix=PREFIX, dir=home))
            stack.callback(_discard, scratch, lock := FileLock(scratch / LOCK, blocking=False))
        with suppress(OSError):  # on a disk that refuses locks, `recover` gets none either
            lock.acquire()
        (scratch / HOST).write_bytes(platform.node().encode())
        (scratch / NEW).mkdir()
        yield scratch / NEW


def swap(stage: Path, leaving: Sequence[str], coming: Sequence[str]) -> None:
    """In the home of `stage`, remove the files `leaving` and then bring in those `coming`, each in that order."""
    scratch, home = stage.parent, stage.parent.parent
    moves = {"leaving": leaving, "coming": {name: _stamp(stage / name) for name in coming}}
    (scratch / MOVES).write_text(json.dumps(moves))
    for path in (scratch / MOVES, *(stage / name for name in coming)) if leaving else ():
        _flush(path)
    (scratch / OLD).mkdir()  # which says that MOVES is whole
    with uninterrupted():
        for name in leaving:
            _move(home / name, scratch / OLD / name)
        for name in coming:
            _move(stage / name, home / name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block succeeds, and then survives a power cut."""
    with staging(path.parent) as stage:
        yield (new := stage / path.name)
        _flush(new)
        new.replace(path)
        if os.name == "posix":
            _flush(path.parent, os.O_RDONLY)


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Create the folder for one writer, and tell any other that it is `busy`. The system frees a killed one's lock."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError("the folder is read-only")
        held = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise InputError(busy) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
    with held:
        recover(folder)
        yield


def recover(home: Path) -> None:
    """Clear up after the writers that were killed in `home`."""
    for scratch in home.glob(PREFIX + "[a-z0-9_]" * 8):
        with suppress(OSError, ValueError, LookupError, TypeError):  # it is in use, or is not ours
            if _may_be_abandoned(scratch):
                (lock := FileLock(scratch / LOCK, blocking=False)).acquire()
                _discard(scratch, lock)


def _may_be_abandoned(scratch: Path) -> bool:
    """A writer takes its lock before it makes NEW."""
    held = {path.name for path in scratch.iterdir()}
    if scratch.is_symlink() or not held & {NEW, OLD} or held - {NEW, OLD, MOVES, LOCK, HOST}:
        return False
    foreign = HOST in held and (scratch / HOST).read_bytes() != platform.node().encode()
    return not foreign or time.time() - (scratch / HOST).stat().st_mtime > FOREIGN_SECONDS


def _discard(scratch: Path, lock: FileLock) -> None:
    """If the earlier files cannot be put back, it stays, and they with it."""
    with uninterrupted():
        try:
            if (scratch / OLD).exists() and (scratch / MOVES).exists():
                _undo(scratch)
                (scratch / MOVES).unlink()
        finally:
            lock.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _undo(scratch: Path) -> None:
    """Reverse a `swap`, unless it was finished. It can be repeated, and spares any file made since."""
    moves, home = json.loads((scratch / MOVES).read_bytes()), scratch.parent
    leaving, coming = moves["leaving"], moves["coming"]
    if any(Path(name).anchor or ".." in Path(name).parts for name in (*leaving, *coming)):
        raise ValueError(f"{scratch / MOVES} names a file outside its folder.")
    arrived = [name for name in coming if not (scratch / NEW / name).exists()]
    if len(arrived) == len(coming):
        return
    for name in reversed(arrived):
        if (home / name).exists() and _stamp(home / name) == coming[name]:
            _move(home / name, scratch / NEW / name)
    for name in reversed(leaving):
        if os.path.lexists(scratch / OLD / name) and not os.path.lexists(home / name):
            _move(scratch / OLD / name, home / name)


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _flush(path: Path, mode: int = os.O_RDWR) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
