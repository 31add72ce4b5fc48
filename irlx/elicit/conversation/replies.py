"""The lines that a person types, or that are piped in.

A key such as `1` fits any question, so a script that is piped in again would answer new ones. The lines of each run
that had no terminal are therefore kept, as checksums, and a script that begins with those of an earlier run is refused.
"""

import hashlib
import re
import select
from collections import deque
from pathlib import Path
from typing import TextIO

from irlx.errors import InputError
from irlx.files.staging import replacing

PIPED = ".irlx-piped.sha256"  # a line for each run: the checksum of its first reply, its first two, and so on
NUMBERED = re.compile(r"\s*([0-9]{1,9})\s*:(.*)", re.DOTALL)  # a reply that names its question


def _chained(earlier: list[str], line: str) -> str:
    return hashlib.sha256("".join([*earlier[-1:], line.strip().casefold()]).encode()).hexdigest()[:12]


def _is_waiting(source: TextIO, seconds: float = 0) -> bool:
    try:
        return bool(select.select([source], [], [], seconds)[0])
    except (OSError, ValueError):  # it is in memory, or is no socket on Windows
        return True


class Replies:
    def __init__(self, source: TextIO, folder: Path, resuming: bool, subject: str = "") -> None:
        own = PIPED.replace("piped", f"piped-{_chained([], subject)}") if subject else PIPED
        self.source, self.file, self.typed = source, folder / own, source.isatty()
        if not resuming:
            self.file.unlink(missing_ok=True)
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        self._runs = [line.split() for line in lines if line]
        self._read: list[str] = []
        self._ahead: deque[str] = deque()

    def refuse_repeat(self, number: int) -> None:
        """Call it before showing the first question, of that `number`: lines that are there by then did not see it."""
        if self.typed or not _is_waiting(self.source):
            return
        sums: list[str] = []
        runs = self._runs
        while runs and (line := self.source.readline()):
            self._ahead.append(line)
            sums.append(_chained(sums, line))
            runs = [run for run in runs if run[len(sums) - 1] == sums[-1]]
            if sums in runs:
                raise InputError(
                    f"The input begins with the lines that an earlier run into {self.file.parent} already took, and "
                    f"they would now answer other questions, from number {number} on. Nothing was saved. Pipe only new "
                    "answers, or choose another --out. If these are new, put the number before the first, as in "
                    f"'{number}: 1'."
                )

    def readline(self) -> str:
        while self.typed and not _is_waiting(self.source, 0.2):
            pass  # a Ctrl-C that comes just before a blocking read would wait for that to end
        line = self._ahead.popleft() if self._ahead else self.source.readline()
        self._read.append(_chained(self._read, line))
        return line

    def save(self) -> None:
        """Call it before saving what the lines so far have done."""
        if not self.typed:
            with replacing(self.file) as new:
                new.write_text("".join(" ".join(run) + "\n" for run in (*self._runs, self._read)))
