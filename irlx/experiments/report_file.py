"""The file of `irlx report`. Its last line is a checksum, which shows whether someone has edited it."""

import hashlib
import os
from codecs import BOM_UTF8
from itertools import count
from pathlib import Path

from irlx.errors import InputError
from irlx.experiments.markup import TITLES
from irlx.files.output import check_writable
from irlx.files.staging import replacing


def _sealed(text: bytes) -> bytes:
    seal = f"sha256 {hashlib.sha256(text).hexdigest()}"
    return text + (f"\n% {seal}\n" if text.startswith(b"%") else f"\n<!-- {seal} -->\n").encode()


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(1000).removeprefix(BOM_UTF8).rstrip() in map(str.encode, TITLES.values())


class ReportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        taken = path.is_file() and path.stat().st_size and not is_report(path)
        if taken or path.is_dir() or path.suffix in (".parquet", ".yaml"):  # a sweep may be about to write it
            raise InputError(f"{path} is not a report of ours. Name another file with --out.")
        self.is_stream = path.exists() and not path.is_file()  # such as /dev/null
        if not self.is_stream:
            check_writable(path.resolve(), str(path))

    def write(self, report: str) -> Path | None:
        """An earlier report that may have been edited is kept under another name, which is returned."""
        text, kept = report.encode(), None
        if self.is_stream:
            self.path.write_bytes(text)
            return None
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as new:
            new.write_bytes(_sealed(text))
            earlier = target.read_bytes().replace(b"\r\n", b"\n") if target.exists() else b""
            if earlier not in (b"", _sealed(earlier[:-1].rpartition(b"\n")[0])):
                names = (self.path.with_stem(f"{self.path.stem}_earlier_{i}") for i in count(1))
                target.replace(kept := next(name for name in names if not os.path.lexists(name)))
        return kept
