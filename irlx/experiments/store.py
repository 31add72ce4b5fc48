"""Write a results folder so that a kill, at any moment, damages nothing.

Rows are saved in small parts as they arrive, and merged into results.parquet from time to time. Every file is
written under a temporary name and then renamed. A row left in two files by a kill is read once.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from irlx.errors import InputError
from irlx.experiments import results
from irlx.experiments.results import FAILURES, MANIFEST, PART, PARTS, PLAN, RESULTS, Results
from irlx.files.staging import locked, recover, replacing

SAVE_EVERY = 1.0  # seconds
MERGE_AFTER = 500  # parts
SUPERSEDED = "superseded"


def _write(path: Path, fill: Callable[[IO[bytes]], object]) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as new, new.open("wb") as file:
            fill(file)
    except OSError as error:
        comfort = "The rows saved so far are safe, and the same command resumes."
        raise OSError(f"Cannot write {path}: {error.strerror or error}. {comfort}") from None


def _write_table(path: Path, rows: pd.DataFrame | list[dict[str, Any]], schema: pa.Schema) -> None:
    if isinstance(rows, list):
        table = pa.Table.from_pylist(rows, results.with_metrics(schema, (row.get("metrics") for row in rows)))
    else:
        schema = results.with_metrics(schema, rows["metrics"].unique() if "metrics" in rows else ())
        used = {name: rows[name].cat.remove_unused_categories() for name in rows.select_dtypes("category")}
        table = pa.Table.from_pandas(rows.assign(**used), schema, preserve_index=False)
    _write(path, lambda file: pq.write_table(table, file, compression="zstd", store_schema=False))


def existing(folder: Path) -> Results | None:
    """What the folder holds, or None if a sweep can start there without overwriting anything."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file, not a folder.")
    if (folder / MANIFEST).exists():
        if not {"settings", "versions"} <= results.read_manifest(folder).keys():
            raise InputError(f"{folder / MANIFEST} was not written by `irlx run`. Choose another --out.")
        return Results.read(folder)
    for pattern in (RESULTS, FAILURES, PLAN, PARTS):
        if found := next(folder.glob(pattern), None):
            advice = "Choose another folder with --out."
            raise InputError(f"{found} exists, but its {MANIFEST} does not. {advice}")
    return None


class Store:
    """The one writer of a folder. Get it from `open_store`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._waiting: list[dict[str, Any]] = []
        self._saved_at = 0.0
        self._parts = 0

    def describe(self, manifest: dict[str, Any], plan: pd.DataFrame) -> None:
        text = yaml.safe_dump(manifest, sort_keys=False, default_flow_style=None, allow_unicode=True)
        _write(self.folder / MANIFEST, lambda file: file.write(text.encode()))
        _write_table(self.folder / PLAN, plan, results.PLAN_SCHEMA)

    def add(self, rows: list[dict[str, Any]]) -> None:
        self._waiting += rows
        if time.monotonic() - self._saved_at >= SAVE_EVERY:
            self.save()
            if self._parts >= MERGE_AFTER:
                self.merge()

    def save(self) -> None:
        if self._waiting:
            path = self.folder / PART.format(f"{time.time_ns():020d}")
            _write_table(path, self._waiting, results.ATTEMPT_SCHEMA)
            self._waiting, self._saved_at, self._parts = [], time.monotonic(), self._parts + 1

    def merge(self, found: Results | None = None) -> Results:
        """Move every part into results.parquet and failures.parquet. `found` saves reading the folder again."""
        self.save()
        found, parts = found or Results.read(self.folder), list(self.folder.glob(PARTS))
        if parts:
            _write_table(self.folder / RESULTS, found.rows, results.ROW_SCHEMA)
            self.keep_failures(found.failures)
            for path in parts:
                if path in found.damaged:
                    (self.folder / SUPERSEDED).mkdir(exist_ok=True)
                    path.replace(self.folder / SUPERSEDED / f"{path.name}.damaged")
                else:
                    path.unlink()
            if not any(parts[0].parent.iterdir()):
                parts[0].parent.rmdir()
        self._parts = 0
        return found

    def keep_failures(self, failures: pd.DataFrame) -> None:
        if len(failures):
            _write_table(self.folder / FAILURES, failures, results.ATTEMPT_SCHEMA)
        else:
            (self.folder / FAILURES).unlink(missing_ok=True)

    def set_aside(self, rows: pd.DataFrame, stale: pd.Series) -> Path:
        """Move the `stale` rows of a merged folder to a file of their own, which nothing reads."""
        path = self.folder / SUPERSEDED / f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**9}.parquet"
        _write_table(path, rows[stale], results.ROW_SCHEMA)
        _write_table(self.folder / RESULTS, rows[~stale], results.ROW_SCHEMA)
        return path


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    with locked(folder, f"Another `irlx run` is writing to {folder}. Wait for it, or change --out."):
        recover((folder / PARTS).parent)
        recover(folder / SUPERSEDED)
        yield Store(folder)
