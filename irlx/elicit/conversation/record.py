"""The answers of a conversation on disk, where a kill at any moment leaves them whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from irlx.api import save
from irlx.data.labels import as_text
from irlx.data.path_labels import labelled
from irlx.elicit.acquisition.questions import Question
from irlx.elicit.conversation.topic import Answer, Topic, sides_of
from irlx.errors import InputError
from irlx.files.chunks import read_chunks
from irlx.files.lookup import look_up
from irlx.files.output import OutputFolder, write_csv
from irlx.files.paths import find_paths, paths_table, read_paths
from irlx.files.staging import locked, replacing
from irlx.files.table import Table
from irlx.fitting.folder import FIT_FILES
from irlx.fitting.result import Fit

ANSWERS, PATHS, FIT = "answers.csv", "paths.csv", "fit"
RECEIPT = ".irlx-elicit.sha256"  # the checksum of the topic, and then which of those are ours
COLUMNS = ["question", "state", "first", "second", "answer"]


def _write(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as new:
        write_csv(table, new)


def _rows(table: Table) -> pd.DataFrame:
    rows = pd.concat(read_chunks(table)).apply(as_text)
    if table.others:
        raise InputError(
            f"{table.name} has a column {table.others[0]!r}, which saving would lose. Remove it."
        )
    return rows


class Record:
    def __init__(self, folder: Path, topic: Topic) -> None:
        self.folder, self.topic = folder, topic
        self.paths, self.labels = topic.no_paths_yet()
        self.written: set[str] = set()

    @contextmanager
    def opened(self, inputs: Sequence[Path] = ()) -> Iterator[list[Answer]]:
        """Lock the folder, and give the answers so far."""
        folder, receipt = self.folder, self.folder / RECEIPT
        with locked(folder, f"Another `irlx elicit` is using {folder}. End it, or change --out."):
            lines, answers = receipt.read_text().split() if receipt.exists() else [], []
            for name in (ANSWERS, PATHS, FIT):
                if name in lines and (folder / name).exists():
                    self.written.add(name)
                self._check_free(name)
            coming = ["draws.npz", *(["weights.csv"] if self.topic.study.features else [])]
            self._fit_folder().check(inputs, also=coming)
            if ANSWERS in self.written:
                if lines[0] not in (*self.written, self.topic.checksum):
                    raise InputError(
                        f"The answers in {folder} were given about other tables. Choose another --out. If each "
                        f"label still means the same, delete the first line of {receipt} to keep them."
                    )
                answers = self._read()
            if PATHS in self.written:
                _rows(Table(folder / PATHS, "paths", ["episode", "state", "action"]))
            yield answers

    def _check_free(self, name: str) -> None:
        if name not in self.written and os.path.lexists(self.folder / name):
            raise InputError(f"Writing to {self.folder} would replace your {name}. Choose another --out.")

    def _claim(self, name: str) -> Path:
        """Enter it in the receipt before it is written."""
        self._check_free(name)
        self.written.add(name)
        text = "\n".join([self.topic.checksum, *sorted(self.written), ""])
        with replacing(self.folder / RECEIPT) as new:
            new.write_text(text)
        return self.folder / name

    def _fit_folder(self) -> OutputFolder:
        return OutputFolder(self.folder / FIT, FIT_FILES, overwrite=True)

    def save_fit(self, fit: Fit | None) -> None:
        """With none, that of other answers goes."""
        if fit:
            save(fit, self._claim(FIT), overwrite=True)
        elif FIT in self.written:
            self._fit_folder().clear()

    def save(self, answers: list[Answer]) -> None:
        """A kill leaves nothing that disagrees: the fit goes first, then paths are added, and the answers come last."""
        mdp, rows = self.topic.mdp, []
        self.save_fit(None)
        if answers and (shown := answers[-1].question.paths) and not self.topic.of_options:
            self.paths, self.labels, _ = labelled(self.paths, self.labels, shown, mdp)
            _write(paths_table(self.paths, self.labels, mdp), self._claim(PATHS))
        labels, sides = self.labels, sides_of(answers, self.paths)
        for i, ((question, pick), two) in enumerate(zip(answers, sides, strict=True), 1):
            if two:
                first, second = labels.take(np.array(two))
                rows.append((i, "", first, second, "" if pick is None else (first, second)[pick]))
            else:
                action = "" if pick is None else mdp.actions[mdp.dynamics.action[pick]]
                rows.append((i, mdp.states[question.state], "", "", action))
        if rows:
            _write(pd.DataFrame(rows, columns=COLUMNS), self._claim(ANSWERS))
        else:
            (self.folder / ANSWERS).unlink(missing_ok=True)

    def _read(self) -> list[Answer]:
        table, mdp = Table(self.folder / ANSWERS, "answers", COLUMNS), self.topic.mdp
        rows = _rows(table)
        acted, compared, found = rows[rows["state"] != ""], rows[rows["state"] == ""], {}
        state = look_up(mdp, table, acted["state"])
        action = look_up(mdp, table, acted["answer"].rename("action"))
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
            neither = (picked.sum(axis=1) != 1) & ~skipped
            table.refuse(compared.index, neither, "the answer must be one of the two.")
            for line, two, pick in zip(compared.index, sides, picked, strict=True):
                question = Question(-1, paths.take(two))
                found[line] = Answer(question, int(pick.argmax()) if pick.any() else None)
        return [found[line] for line in rows.index]
