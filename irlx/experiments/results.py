"""The format of a results folder, and how to read one. Reading takes no lock and writes nothing."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from irlx.errors import InputError

FORMAT_VERSION = 1
MANIFEST, RESULTS, FAILURES, PLAN = "config.yaml", "results.parquet", "failures.parquet", "plan.parquet"
CHANGED = "problem_changed"  # a key of the manifest, until a later run finds every row current
PART = "parts/part-{}.parquet"
PARTS = PART.format("[0-9]" * 20)  # other tools write part-0.parquet

# Plain strings on disk. In memory each distinct one is held once, or a million configs would fill a gigabyte.
TEXT = pa.dictionary(pa.int32(), pa.string())
ROW_SCHEMA = pa.schema(
    {"env": TEXT, "n_states": pa.int64(), "reward": TEXT, "gamma": pa.float64(), "eta": pa.float64()}
    | {"length": pa.int64(), "method": TEXT, "seed": pa.int64(), "config": TEXT}
    | dict.fromkeys(["loss", "seconds", "accept_rate", "ess_min", "rhat_max"], pa.float64())
    | {"converged": pa.bool_(), "steps": pa.int64(), "notes": TEXT, "code": TEXT, "metrics": TEXT}
    | {"problem": TEXT}
)
ATTEMPT_SCHEMA = ROW_SCHEMA.append(pa.field("error", TEXT)).append(pa.field("command", TEXT))
PLAN_SCHEMA = pa.schema({"config": pa.string(), "first_seed": pa.int64(), "seeds": pa.int64()})


def metrics_in(stamps: Iterable[Any]) -> list[str]:
    """The names in cells of the `metrics` column. Each is a column too."""
    cells = (cell for cell in dict.fromkeys(stamps) if isinstance(cell, str))
    return list(dict.fromkeys(stamp.partition("@")[0] for cell in cells for stamp in cell.split()))


def with_metrics(schema: pa.Schema, stamps: Iterable[Any]) -> pa.Schema:
    return pa.schema([*schema, *(pa.field(name, pa.float64()) for name in metrics_in(stamps))])


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        reason = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{PLAN}"))
        hint = f" These are: {', '.join(inside)}." if inside else ""
        raise InputError(f"{folder} is not a results folder of `irlx run`: {reason}.{hint}")
    try:
        manifest = yaml.safe_load(path.read_bytes())
        newer = (version := manifest["format_version"]) > FORMAT_VERSION
    except (yaml.YAMLError, KeyError, TypeError):
        raise InputError(f"{path} was not written by `irlx run`: it has no format_version.") from None
    if newer:
        limit = f"this irlx reads up to version {FORMAT_VERSION}"
        raise InputError(f"{folder} has format version {version}, and {limit}. Upgrade irlx.")
    return manifest


def _read_file(path: Path, schema: pa.Schema) -> pa.Table:
    text = {field.name for field in schema if field.type == TEXT}
    with path.open("rb") as file:
        stored = pq.read_schema(file).names
        if "metrics" in stored:
            schema = with_metrics(schema, pq.ParquetFile(file).read(["metrics"])[0].unique().to_pylist())
        names = [name for name in stored if name in schema.names]
        if "config" not in names:
            raise pa.ArrowInvalid("It has no column 'config', so `irlx run` did not write it.")
        table = pq.ParquetFile(file, read_dictionary=text.intersection(names)).read(names, use_threads=False)
    return table.cast(pa.schema(map(schema.field, names)))


def _read(paths: list[Path], schema: pa.Schema, damaged: list[Path]) -> pd.DataFrame:
    """The files that exist, as one table. Columns that a file lacks are null. Bad parts join `damaged`."""
    tables = [schema.empty_table()]
    for path in paths:
        try:
            with suppress(FileNotFoundError):
                tables.append(_read_file(path, schema))
        except (pa.ArrowException, OSError) as error:
            if not path.match(PARTS):
                advice = "Restore it from a copy, or move it away and repeat `irlx run`, which makes it again"
                raise InputError(f"Cannot read {path}: {str(error).strip()} {advice}.") from None
            damaged.append(path)
    table = pa.concat_tables(tables, promote_options="default")
    tables.clear()  # so that `self_destruct` can free each column once it is converted
    flags = {pa.bool_(): pd.BooleanDtype()}.get
    return table.to_pandas(types_mapper=flags, split_blocks=True, self_destruct=True, use_threads=False)


def _read_attempts(folder: Path, damaged: list[Path]) -> pd.DataFrame:
    """One attempt for each config and seed, in that order: its success, or else its latest failure."""
    # A running sweep deletes a part only after merging it, so reading the parts first misses nothing.
    parts = sorted(folder.glob(PARTS), reverse=True)
    rows = _read([*parts, folder / RESULTS, folder / FAILURES], ATTEMPT_SCHEMA, damaged)
    rows["config"] = rows.config.cat.reorder_categories(sorted(rows.config.cat.categories))
    keys = rows[["config", "seed"]].assign(failed=rows.error.notna())
    kept = keys.sort_values(["config", "seed", "failed"]).drop_duplicates(["config", "seed"])
    return rows if kept.index.equals(rows.index) else rows.take(kept.index).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Results:
    folder: Path
    manifest: dict[str, Any]
    rows: pd.DataFrame  # finished trials
    failures: pd.DataFrame  # trials that raised and have not succeeded since
    plan: pd.DataFrame  # the seeds last asked of each config
    damaged: list[Path]  # parts that cannot be read

    @classmethod
    def read(cls, folder: Path) -> Self:
        damaged: list[Path] = []
        manifest, attempts = read_manifest(folder), _read_attempts(folder, damaged)
        failed = attempts.error.notna()
        plan = _read([folder / PLAN], PLAN_SCHEMA, damaged)
        rows = (attempts[~failed] if failed.any() else attempts).drop(columns=["error", "command"])
        return cls(folder, manifest, rows, attempts[failed], plan, damaged)

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def metrics(self) -> list[str]:
        """Those beside the loss that some row has."""
        return metrics_in(self.rows.metrics.unique())

    @cached_property
    def missing(self) -> pd.Series:
        """For each config, how many trials were asked for or failed, and have no row."""
        plan = self.plan.set_index("config")

        def count(rows: pd.DataFrame, planned: bool) -> pd.Series:
            asked = plan.reindex(rows.config.cat.categories).to_numpy(float)[rows.config.cat.codes]
            inside = (rows.seed >= asked[:, 0]) & (rows.seed < asked.sum(axis=1))
            return rows.config[inside == planned].value_counts().rename(index=str)

        unfinished = plan.seeds.sub(count(self.rows, True), fill_value=0)
        return unfinished.add(count(self.failures, False), fill_value=0).astype(int)

    def warnings(self) -> list[str]:
        """What a reader of its means must know."""
        found = [f"{path.name} is damaged, so its rows are left out." for path in self.damaged]
        if missing := int(self.missing.sum()):
            failed = f" ({len(self.failures):,} failed)" if len(self.failures) else ""
            found.append(f"Unfinished: {missing:,} of {missing + len(self.rows):,} rows are missing{failed}.")
        codes = self.rows[["config", "code"]].drop_duplicates()
        if codes.config.duplicated().any() or len({code.partition("-")[0] for code in codes.code}) > 1:
            found.append("These rows were computed by different versions of the numerical code.")
        if self.manifest.get(CHANGED):
            found.append("The problem changed while these rows were computed, so a mean may mix two.")
        return found
