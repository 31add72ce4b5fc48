"""Write a folder of results whole or not at all, and never over a file of the user's."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from irlx.data.labels import FORMULA
from irlx.errors import InputError
from irlx.files.staging import recover, staging, swap, uninterrupted

_NUMBER = r"[+-]?\d+(\.\d+)?"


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


def check_writable(target: Path, shown: str) -> None:
    home = next(folder for folder in target.absolute().parents if os.path.lexists(folder))
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {shown}: {home} is not a folder that you may write in.")


class OutputFolder:
    """A folder in which a command replaces or removes only what it wrote itself, unchanged since."""

    def __init__(self, path: str | os.PathLike[str], files: FileSet, overwrite: bool) -> None:
        self.shown, self.path = os.fspath(path), Path(path).resolve()
        self.files, self.overwrite = files, overwrite
        for home in (self._nearest(), self._nearest().parent):  # a first fit is staged beside its folder
            recover(home)

    def _nearest(self) -> Path:
        return next(folder for folder in (self.path, *self.path.parents) if folder.exists())

    def _not_ours(self, name: str) -> str:
        return (
            f"Writing to {self.shown} would replace your {name}: irlx has no record of writing it, "
            "or it has been changed since. Move it away, or choose another --out."
        )

    def _taken(self, name: str) -> str:
        return f"{self.shown} already holds {name}. Choose another --out, or pass --overwrite."

    def _earlier(self) -> set[str]:
        receipt = self.path / self.files.receipt
        written = receipt.read_bytes().splitlines() if receipt.is_file() else []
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
            check_writable(file, self.shown)
            if name in coming | earlier and any(file.resolve() == path.resolve() for path in inputs):
                raise InputError(f"Writing to {self.shown} would replace your {name}. Choose another --out.")
            if name in present and name in coming and name not in earlier:
                raise InputError(self._not_ours(name))
        if present and not self.overwrite:
            raise InputError(self._taken(present[-1]))
        return earlier

    def _in_leaving_order(self, earlier: set[str]) -> list[str]:
        names = [name for name in reversed(self.files.names) if name in earlier]
        return [*names, self.files.receipt] if (self.path / self.files.receipt).exists() else names

    def clear(self) -> None:
        """Remove the earlier set, and the folders that this leaves empty."""
        names = self._in_leaving_order(self._earlier())
        with uninterrupted():
            for name in names:
                (self.path / name).unlink()
            for folder in sorted({(self.path / name).parent for name in names}, reverse=True):
                with suppress(OSError):
                    folder.rmdir()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A scratch folder whose files replace the earlier set if the block succeeds."""
        self.check()
        home = self._nearest()
        with staging(home) as stage:
            yield stage
            new = _checksums(stage, self.files.names)
            (stage / self.files.receipt).write_bytes(b"".join(line + b"\n" for line in new.values()))
            earlier = self.check(also=new)  # again, as another run may have written meanwhile
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stage.rename(self.path)
                return
            with ExitStack() as stack:
                if home != self.path:  # the folder has appeared since, and `swap` works from within it
                    stage = stage.replace(stack.enter_context(staging(self.path)))
                swap(stage, self._in_leaving_order(earlier), [self.files.receipt, *new])


class OutputFile(OutputFolder):
    """A lone file, and any that go `beside` it, with a hidden receipt of their own."""

    def __init__(self, path: Path, kind: str, overwrite: bool, beside: Sequence[str] = ()) -> None:
        files = FileSet(f".irlx-{path.name}.sha256", (path.name,), tuple(beside))
        self.name, self.kind = path.name, kind
        super().__init__(path.parent, files, overwrite)

    def _not_ours(self, name: str) -> str:
        return (
            f"{Path(self.shown, name)} is not an earlier {self.kind} of this command: irlx has no record of writing "
            "it, or it has been changed since. Move it away, and run the command again."
        )

    def _taken(self, name: str) -> str:
        return f"{Path(self.shown, name)} already exists. Choose another --out, or pass --overwrite."

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """By the names of their files. An earlier one of another name stays, as the user may still need it."""
        with self.writing() as stage:
            for name in self._earlier() - tables.keys():
                shutil.copy2(self.path / name, stage / name)
            for name, table in tables.items():
                write_csv(table, stage / name)


def defuse(text: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.astype("string[pyarrow]")
    return text.mask(text.str.match(FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
