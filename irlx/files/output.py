"""Write a folder of results whole or not at all."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from irlx.errors import InputError
from irlx.files.labels import defuse


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """UTF-8, with a byte-order mark if a spreadsheet would need one, and no cell that it would run."""
    text = {name: defuse(column) for name, column in table.items() if column.dtype.kind not in "biuf"}
    plain = all("".join(column.unique()).isascii() for column in text.values())
    table.assign(**text).to_csv(
        path, index=False, encoding="utf-8" if plain else "utf-8-sig", lineterminator="\n"
    )


class OutputFolder:
    """A folder in which a command owns the files `names`, and touches no others.

    The last name marks a complete set: it is the first to be removed and the last to arrive.
    """

    def __init__(self, path: str | os.PathLike[str], names: Sequence[str], overwrite: bool) -> None:
        self.shown, self.path = os.fspath(path), Path(path).resolve()
        self.names, self.overwrite = names, overwrite

    def check(self, inputs: Sequence[Path] = ()) -> Path:
        """Refuse what would fail or lose data. Returns the nearest folder that exists, from `path` up."""
        for name in self.names:
            target = self.path / name
            home = next(folder for folder in target.parents if os.path.lexists(folder))
            if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
                raise InputError(
                    f"Cannot write to {self.shown}: {home} is not a folder that you may write in."
                )
            if target.is_dir() or any(target.resolve() == path.resolve() for path in inputs):
                raise InputError(f"Writing to {self.shown} would replace your {name}. Choose another --out.")
            if os.path.lexists(target) and not self.overwrite:
                raise InputError(
                    f"{self.shown} already holds {name}. Choose another --out, or pass --overwrite."
                )
        return next(folder for folder in (self.path, *self.path.parents) if folder.exists())

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A scratch folder whose files replace the earlier set if the block succeeds."""
        with tempfile.TemporaryDirectory(prefix=".irlx-", dir=self.check()) as scratch:
            stage = Path(scratch, "new")
            stage.mkdir()
            yield stage
            if self.check() != self.path:  # checked again, in case another run has written meanwhile
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stage.rename(self.path)
                return
            for name in reversed(self.names):
                (self.path / name).unlink(missing_ok=True)
            for name in self.names:
                if (stage / name).exists():
                    (self.path / name).parent.mkdir(exist_ok=True)
                    (stage / name).replace(self.path / name)
