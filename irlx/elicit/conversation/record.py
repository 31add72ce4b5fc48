"""The answers of a conversation on disk, where a kill at any moment leaves them whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from irlx.api import save
from irlx.elicit.acquisition.questions import Answer
from irlx.elicit.conversation.topic import Topic
from irlx.errors import InputError
from irlx.files.answer_store import STORE
from irlx.files.answer_table import ANSWERS, PATHS, answer_table, read_answer_table, whole_rows, with_paths
from irlx.files.elicited import TOPIC
from irlx.files.output import OutputFolder, write_csv
from irlx.files.paths import paths_table
from irlx.files.staging import locked, replacing
from irlx.files.table import Table
from irlx.fitting.folder import FIT_FILES
from irlx.fitting.result import Fit

FIT = "fit"
RECEIPT = ".irlx-elicit.sha256"  # the checksum of the topic, and then which of the files are ours


def _write(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as new:
        write_csv(table, new)


class Record:
    """Of one `subject`, beside those of any others."""

    def __init__(self, folder: Path, topic: Topic, subject: str = "") -> None:
        self.folder, self.topic, self.subject = folder, topic, subject
        self.everyone: dict[str, list[Answer]] = {}
        self.known, self.written = with_paths(topic.study, {}), set[str]()

    @contextmanager
    def opened(self, inputs: Sequence[Path] = (), web: bool = False) -> Iterator[list[Answer]]:
        """Lock the folder, and give the answers so far."""
        folder, receipt = self.folder, self.folder / RECEIPT
        with locked(folder, f"Another `irlx elicit` is using {folder}. End it, or change --out."):
            lines = receipt.read_text().split() if receipt.exists() else []
            for name in (ANSWERS, PATHS, FIT, TOPIC, STORE):
                if name in lines and (folder / name).exists():
                    self.written.add(name)
                self._check_free(name)
            coming = ["draws.npz", *(["weights.csv"] if self.topic.study.features else [])]
            self._fit_folder().check(inputs, also=coming)
            if (ANSWERS if web else STORE) in self.written:
                other = "at the terminal" if web else "in the browser"
                raise InputError(f"{folder} holds answers that were given {other}. Choose another --out.")
            if ANSWERS in self.written:
                if lines[0] not in (*self.written, self.topic.checksum):
                    raise InputError(
                        f"The answers in {folder} were given about other tables. Choose another --out. If each "
                        f"label still means the same, delete the first line of {receipt} to keep them."
                    )
                self.everyone, self.known = read_answer_table(folder, self.topic.study)
            if PATHS in self.written:
                whole_rows(Table(folder / PATHS, "paths", ["episode", "state", "action"]))
            if self.everyone:
                self.keep_topic()
            self.subject = next(
                (x for x in self.everyone if x.casefold() == self.subject.casefold()), self.subject
            )
            yield list(self.everyone.get(self.subject, []))

    def keep_topic(self) -> None:
        self.topic.save(self.claim(TOPIC).parent)

    def _check_free(self, name: str) -> None:
        if name not in self.written and os.path.lexists(self.folder / name):
            raise InputError(f"Writing to {self.folder} would replace your {name}. Choose another --out.")

    def claim(self, name: str) -> Path:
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
            save(fit, self.claim(FIT), overwrite=True)
        elif FIT in self.written:
            self._fit_folder().clear()

    def save(self, answers: list[Answer]) -> None:
        """A kill leaves nothing that disagrees: the fit goes first, then paths are added, and the answers come last."""
        study = self.topic.study
        self.save_fit(None)
        if not self.everyone:
            self.keep_topic()
        self.everyone[self.subject], size = answers, self.known[0].size
        self.everyone = {name: own for name, own in self.everyone.items() if own}
        self.known = with_paths(study, self.everyone, self.known)
        if self.known[0].size > size:
            _write(paths_table(*self.known, study.mdp), self.claim(PATHS))
        if self.everyone:
            _write(answer_table(self.everyone, study.mdp, self.known), self.claim(ANSWERS))
        else:
            (self.folder / ANSWERS).unlink(missing_ok=True)
