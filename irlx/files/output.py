"""Write a folder of results whole or not at all, and never over a file of the user's."""

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.errors import InputError
from irlx.files.labels import defuse
from irlx.files.marks import first_line


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """UTF-8, with a byte-order mark if a spreadsheet would need one, and no cell that it would run."""
    header = defuse(pd.Series(table.columns))  # features head columns, under any name
    table = table.set_axis([str(i) for i in range(len(header))], axis=1)
    text = {name: defuse(column) for name, column in table.items() if column.dtype.kind not in "biuf"}
    is_ascii = all("".join(column.dropna().unique()).isascii() for column in (header, *text.values()))
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    table.assign(**text).to_csv(
        path, header=list(header), index=False, encoding=encoding, lineterminator="\n"
    )


def plain(value: Any) -> Any:
    """Python's own types, with None for the numbers that JSON lacks."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_answer(text: str, summary: Mapping[str, Any], folder: Path) -> None:
    (folder / "answer.txt").write_text(f"{text}\n", encoding="utf-8")
    (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")


class FileSet(NamedTuple):
    """The files of one command. The last of `always` marks a whole set: it goes first and arrives last."""

    receipt: str  # a hidden file with the checksum of each file as it was written
    always: tuple[str, ...]
    sometimes: tuple[str, ...] = ()
    recognise: Callable[[Path], Iterable[str]] = lambda folder: ()  # those of a set that has no receipt

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.sometimes, *self.always)


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, bytes]:
    """A line, as `sha256sum` prints it, for each file that exists."""
    lines = {}
    for name in names:
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                lines[name] = f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}".encode()
    return lines


def _check_writable(target: Path, shown: str) -> None:
    home = next(folder for folder in target.absolute().parents if os.path.lexists(folder))
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {shown}: {home} is not a folder that you may write in.")


class OutputFolder:
    """A folder in which a command replaces or removes only what it wrote itself, unchanged since."""

    def __init__(self, path: str | os.PathLike[str], files: FileSet, overwrite: bool) -> None:
        self.shown, self.path = os.fspath(path), Path(path).resolve()
        self.files, self.overwrite = files, overwrite

    def _earlier(self) -> set[str]:
        receipt = self.path / self.files.receipt
        if not receipt.is_file():
            return set(self.files.recognise(self.path))
        written = receipt.read_bytes().splitlines()
        return {name for name, line in _checksums(self.path, self.files.names).items() if line in written}

    def check(self, inputs: Sequence[Path] = (), also: Iterable[str] = ()) -> set[str]:
        """Refuse what would fail or lose data, and return the names of the earlier set.

        `also` names those of `files.sometimes` that are known to be coming.
        """
        earlier, coming = self._earlier(), {*self.files.always, *also}
        touched = (name for name in self.files.names if name in coming | earlier)
        present = [name for name in touched if os.path.lexists(self.path / name)]
        for name in self.files.names:
            file = self.path / name
            _check_writable(file, self.shown)
            if name in coming | earlier and any(file.resolve() == path.resolve() for path in inputs):
                raise InputError(f"Writing to {self.shown} would replace your {name}. Choose another --out.")
            if name in present and name in coming and name not in earlier:
                raise InputError(
                    f"Writing to {self.shown} would replace your {name}: irlx has no record of writing it, "
                    "or it has been changed since. Move it away, or choose another --out."
                )
        if present and not self.overwrite:
            raise InputError(
                f"{self.shown} already holds {present[-1]}. Choose another --out, or pass --overwrite."
            )
        return earlier

    def clear(self) -> None:
        """Remove the earlier set."""
        earlier = self._earlier()
        for name in (*(name for name in reversed(self.files.names) if name in earlier), self.files.receipt):
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A scratch folder whose files replace the earlier set if the block succeeds."""
        self.check()
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".irlx-", dir=nearest) as scratch:
            stage = Path(scratch, "new")
            stage.mkdir()
            yield stage
            new = _checksums(stage, self.files.names)
            (stage / self.files.receipt).write_bytes(b"".join(line + b"\n" for line in new.values()))
            earlier = self.check(also=new)  # again, as another run may have written meanwhile
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stage.rename(self.path)
                return
            for name in reversed(self.files.names):
                if name in earlier:
                    (self.path / name).unlink()
            for name in (self.files.receipt, *new):
                (self.path / name).parent.mkdir(exist_ok=True)
                (stage / name).replace(self.path / name)


class OutputTable:
    """A lone CSV file, which replaces only an earlier one of its kind: one whose header starts with `header`."""

    def __init__(self, path: Path, header: str, overwrite: bool, whole: bool = False) -> None:
        """If that is the `whole` header, any further column is the user's own."""
        self.path, self.overwrite = path, overwrite
        self.header = header.encode() + b"\n" * whole
        self._check()

    def _check(self) -> None:
        if not os.path.lexists(self.path):
            return _check_writable(self.path, str(self.path))
        if not self.path.is_file() or not (first_line(self.path) + b"\n").startswith(self.header):
            raise InputError(f"{self.path} is not an earlier table of this command. Choose another --out.")
        if not self.overwrite:
            raise InputError(f"{self.path} already exists. Choose another --out, or pass --overwrite.")

    def write(self, table: pd.DataFrame) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".irlx-", dir=self.path.parent) as scratch:
            write_csv(table, new := Path(scratch, "new"))
            self._check()
            new.replace(self.path)
