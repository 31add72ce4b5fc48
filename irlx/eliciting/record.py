"""The answers of a conversation on disk, where a kill at any moment leaves them whole."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from irlx.analysis.ask import labelled
from irlx.api import save
from irlx.asking.questions import Question
from irlx.eliciting.topic import Answer, Topic, sides_of
from irlx.errors import InputError
from irlx.files.chunks import read_chunks
from irlx.files.labels import as_text
from irlx.files.output import OutputFolder, write_csv
from irlx.files.paths import find_paths, paths_table, read_paths
from irlx.files.table import Table
from irlx.fitting.folder import FIT_FILES
from irlx.fitting.result import Fit

ANSWERS, PATHS, FIT = "answers.csv", "paths.csv", "fit"
RECEIPT = ".irlx-elicit.sha256"  # the checksum of the topic, and then which of those are ours
COLUMNS = ["question", "state", "first", "second", "answer"]


def _replace(path: Path, write: Callable[[Path], object]) -> None:
    write(new := path.with_name(f".{path.name}.tmp"))
    with new.open("r+b") as file:
        os.fsync(file.fileno())
    new.replace(path)


class Record:
    def __init__(self, folder: Path, topic: Topic) -> None:
        self.folder, self.topic = folder, topic
        self.paths, self.labels = topic.no_paths_yet()
        self.written: set[str] = set()

    @contextmanager
    def opened(self) -> Iterator[list[Answer]]:
        """Lock the folder, and give the answers so far."""
        folder, receipt = self.folder, self.folder / RECEIPT
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held = FileLock(folder / ".lock", blocking=False).acquire()
        except Timeout:
            raise InputError(f"Another `irlx elicit` is using {folder}. End it, or change --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
        with held:
            lines, answers = receipt.read_text().split() if receipt.exists() else [], []
            self.written = {
                name for name in (ANSWERS, PATHS, FIT) if name in lines and (folder / name).exists()
            }
            for name in (name for name in (ANSWERS, PATHS, FIT) if name not in self.written):
                self._check_free(name)
            OutputFolder(folder / FIT, FIT_FILES, overwrite=True).check()
            if ANSWERS in self.written:
                if lines[0] not in (*self.written, self.topic.checksum):
                    raise InputError(
                        f"The answers in {folder} were given about other tables. Choose another --out. If each "
                        f"label still means the same, delete the first line of {receipt} to keep them."
                    )
                answers = self._read()
            yield answers

    def _check_free(self, name: str) -> None:
        if os.path.lexists(self.folder / name):
            raise InputError(f"Writing to {self.folder} would replace your {name}. Choose another --out.")

    def _claim(self, name: str) -> Path:
        """Enter it in the receipt before it is written."""
        if name not in self.written:
            self._check_free(name)
        self.written.add(name)
        text = "\n".join([self.topic.checksum, *sorted(self.written), ""])
        _replace(self.folder / RECEIPT, lambda new: new.write_text(text))
        return self.folder / name

    def save_fit(self, fit: Fit | None) -> None:
        """With none, that of answers which have been taken back goes."""
        if fit:
            save(fit, self._claim(FIT), overwrite=True)
        elif FIT in self.written:
            OutputFolder(self.folder / FIT, FIT_FILES, overwrite=True).clear()

    def save(self, answers: list[Answer]) -> None:
        """Paths are only ever added, and are written first, so the old answers stay valid throughout."""
        mdp, rows = self.topic.mdp, []
        if answers and (shown := answers[-1].question.paths) and not self.topic.of_options:
            self.paths, self.labels, _ = labelled(self.paths, self.labels, shown)
            _replace(self._claim(PATHS), partial(write_csv, paths_table(self.paths, self.labels, mdp)))
        labels, sides = self.labels, sides_of(answers, self.paths)
        for i, ((question, pick), two) in enumerate(zip(answers, sides, strict=True), 1):
            if two:
                rows.append(
                    (i, "", labels[two[0]], labels[two[1]], "" if pick is None else labels[two[pick]])
                )
            else:
                action = "" if pick is None else mdp.actions[mdp.dynamics.action[pick]]
                rows.append((i, mdp.states[question.state], "", "", action))
        if rows:
            _replace(self._claim(ANSWERS), partial(write_csv, pd.DataFrame(rows, columns=COLUMNS)))
        else:
            (self.folder / ANSWERS).unlink(missing_ok=True)

    def _read(self) -> list[Answer]:
        table, mdp = Table(self.folder / ANSWERS, "answers", COLUMNS), self.topic.mdp
        rows = pd.concat(read_chunks(table)).apply(as_text)
        if table.others:
            raise InputError(
                f"{table.name} has a column {table.others[0]!r}, which saving would lose. Remove it."
            )
        acted, compared, found = rows[rows["state"] != ""], rows[rows["state"] == ""], {}
        state, action = (
            mdp.look_up(table, acted["state"]),
            mdp.look_up(table, acted["answer"].rename("action")),
        )
        pair = mdp.pairs(state, action)
        table.refuse(acted.index, (action >= 0) & (pair < 0), "that action is not available in that state.")
        for line, s, a, p in zip(acted.index, state, action, pair, strict=True):
            found[line] = Answer(Question(int(s)), int(p) if a >= 0 else None)
        if len(compared):
            if not self.topic.of_options:
                self.paths, self.labels, _ = read_paths(self.folder / PATHS, mdp)
            paths, labels = self.paths, self.labels
            sides = np.transpose([find_paths(table, compared[name], labels) for name in ("first", "second")])
            picked, skipped = labels.find(compared["answer"])[:, None] == sides, compared["answer"] == ""
            table.refuse(
                compared.index, (picked.sum(axis=1) != 1) & ~skipped, "the answer must be one of the two."
            )
            for line, two, pick in zip(compared.index, sides, picked, strict=True):
                found[line] = Answer(
                    Question(-1, paths.take(two)), int(pick.argmax()) if pick.any() else None
                )
        return [found[line] for line in rows.index]
