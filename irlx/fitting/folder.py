"""A fit as a folder, and back. Opening one runs nothing that it holds.

Format 1 has the tables, the summary, the answer and the draws. Format 2 adds `study.npz`: the MDP, the features, the
decisions, and a checksum of each of the other files that a result depends on. Format 3 adds the whole model to the
summary, as `model`. A fit without its data has `estimates.npz` for the checksums, in place of `study.npz`.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import pandas as pd
from pyarrow import csv

from irlx.analysis.draws import COLUMNS
from irlx.data.labels import as_text
from irlx.data.mdp import PREVIOUS
from irlx.errors import InputError
from irlx.files import archive
from irlx.files.output import FileSet, write_answer, write_csv
from irlx.files.staging import recover
from irlx.fitting.parts import PARTS
from irlx.fitting.result import FORMAT_VERSION, Fit

STUDY, ESTIMATES = "study.npz", "estimates.npz"
PLACES = ("state", "action", "next_state", "task", "destination", "total", *PREVIOUS)
LABELS = (*PLACES, "feature", "subject", "term", "group", "parameter", "episode", "block", "figure", "item")
NUMBERS = (
    *COLUMNS,
    "probability",
    "p_optimal",
    "predicted",
    "utility",
    "value",
    "prediction_error",
    "share",
    "rank_q05",
    "rank_q95",
    "p_best",
)
FIT_FILES = FileSet(
    ".irlx-fit.sha256",
    always=("rewards.csv", "policy.csv", "answer.txt", STUDY, "summary.json"),
    sometimes=(
        *(f"figures/{name}.png" for name in ("intervals", "choices", "states", "traces", "map")),
        *("parameters.csv", "weights.csv", "relative.csv", "centred.csv", "covariance.csv", "draws.npz"),
        ESTIMATES,
        *(name for part in PARTS for name in part.FILES),
    ),
)
SHARED_FILES = FileSet(
    FIT_FILES.receipt,
    always=("answer.txt", ESTIMATES, "summary.json"),
    sometimes=tuple(
        name for name in FIT_FILES.names if name not in ("answer.txt", ESTIMATES, "summary.json")
    ),
)
WHOLE = ("visits", "step", "observed", "type")
OWN_ARRAYS = ("covariance", "holdout", "shift")  # of a Fit, beside its study's
COVARIANCE_UP_TO = 1000  # rows of the CSV file
DAMAGE = OSError, EOFError, ValueError, LookupError, TypeError, NotImplementedError, BadZipFile, zlib.error


def _checksum(path: Path) -> str:
    """Of text, without its spaces and line endings, which version control may change."""
    digest, blanks = hashlib.sha256(), b"" if path.suffix == ".npz" else b" \r\n"
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block.translate(None, blanks))
    return digest.hexdigest()


def write_fit(fit: Fit, folder: Path) -> None:
    file_name, data = (STUDY, archive.pack(fit.study)) if fit.has_data else (ESTIMATES, {})
    arrays: dict[str, Any] = data | dict(sorted(fit.arrays.items()))
    for name, table in fit.tables.items():
        write_csv(table, folder / f"{name}.csv")
    if fit.draws:
        np.savez(folder / "draws.npz", **fit.draws)  # type: ignore[arg-type]
    write_answer(fit.text, fit.summary, folder)
    checksums = {path.name: _checksum(path) for path in sorted(folder.iterdir()) if path.name != "answer.txt"}
    if (covariance := fit.covariance) is not None and len(covariance) <= COVARIANCE_UP_TO:
        write_csv(covariance.reset_index(allow_duplicates=True), folder / "covariance.csv")
    # As `np.savez_compressed` would, but its level takes several times as long.
    with ZipFile(folder / file_name, "w", ZIP_DEFLATED, compresslevel=1) as packed:
        for name, array in ({"checksums": archive.pack_json(checksums)} | arrays).items():
            with packed.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Restore it, or fit again.") from None
    except DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split(". ")[0].rstrip(".")
        raise InputError(f"{path} is damaged: {cause}. Restore it, or fit again.") from None


def _arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _table(path: Path, header: list[str]) -> pd.DataFrame:
    kinds = dict.fromkeys(LABELS, "string") | dict.fromkeys((*NUMBERS, "rests_on_unseen"), "double")
    convert = csv.ConvertOptions(column_types=kinds | dict.fromkeys(WHOLE, "int64") | {"identified": "bool"})
    table = csv.read_csv(path, None, csv.ParseOptions(newlines_in_values=True), convert).to_pandas()
    archive.require(set(header) <= set(table) and (len(table) or not header), "columns")
    if "identified" in table and table["identified"].isna().all() and len(table):
        table["identified"] = np.nan
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        archive.require(file.read() == b"\n", "last lines")
    return table.assign(**{name: as_text(table[name]).to_numpy(object) for name in LABELS if name in table})


def load(folder: str | os.PathLike[str]) -> Fit:
    """The fit that `irlx fit` or `irlx.save` wrote to `folder`."""
    path = Path(folder)
    recover(path)  # an overwrite may have been killed midway
    if not (path / "summary.json").is_file():
        raise InputError(f"{path} is not the folder of a fit: it has no summary.json.")
    with _reading(path / "summary.json") as file:
        summary = json.loads(file.read_bytes())
        version, family, sampled, _ = itemgetter("format_version", "reward", "steps", "converged")(summary)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format {version}, and this irlx reads up to {FORMAT_VERSION}. Upgrade irlx."
        )
    study, arrays, checksums = None, {}, {}
    packed = STUDY if (has_data := summary.get("has_data", True)) else ESTIMATES
    if version > 1:
        with _reading(path / packed) as file:
            arrays = _arrays(file)
            study = archive.unpack(arrays) if has_data else None
            checksums = dict(archive.unpack_json(arrays["checksums"]))
        for name in (name for name in FIT_FILES.names if name in checksums):
            with _reading(path / name) as file:
                if _checksum(file) != checksums[name]:
                    raise ValueError(f"it has changed since the fit wrote it, or {packed} is another fit's")
    written = summary.get("written")
    headers = {
        "rewards": ["state", "action", *COLUMNS],
        "weights": ["feature", *COLUMNS, "identified"] if family == "features" and not written else [],
        "policy": ["state", "action", "probability", "p_optimal", "visits", "predicted"],
        "relative" if summary.get("reference") else "centred": COLUMNS if summary.get("relative_to") else [],
    }
    tables, draws, headers = {}, {}, headers if has_data else {}
    for name in (name.removesuffix(".csv") for name in FIT_FILES.names if name.endswith(".csv")):
        if headers.get(name) or f"{name}.csv" in checksums:  # which vouch for its columns
            with _reading(path / f"{name}.csv") as file:
                tables[name] = _table(file, headers.get(name, []))
    key = "parameters" if written else "weights" if family == "features" else "rewards"
    with _reading(path / "policy.csv"):
        archive.require(not has_data or tables["policy"]["visits"].sum() == summary["decisions"], "visits")
    if sampled:
        with _reading(path / "draws.npz") as file:
            draws = _arrays(file)
            shapes = draws[key].shape[:2], draws[key][0, 0].size
            archive.require(shapes == (draws["log_likelihood"].shape, len(tables[key])), "shapes")
    with _reading(path / "answer.txt") as file:
        text = file.read_text(encoding="utf-8").removesuffix("\n")
    kept = {name: x for name, x in arrays.items() if name.split(".")[0] in OWN_ARRAYS}
    return Fit(tables, summary, draws, text, study, kept, os.fspath(folder))
