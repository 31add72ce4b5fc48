"""The participants of a study in the browser, and their answers, in SQLite. Each change is on disk when it returns."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irlx.data.paths import Paths
from irlx.elicit.acquisition.questions import Answer, Question
from irlx.errors import InputError

STORE, VERSION = "answers.sqlite", 1
SCHEMA = f"""
CREATE TABLE study (checksum TEXT NOT NULL, secret TEXT NOT NULL);
CREATE TABLE participants (
    token TEXT PRIMARY KEY, id TEXT NOT NULL, subject TEXT NOT NULL UNIQUE, code TEXT NOT NULL,
    began TEXT NOT NULL, finished TEXT, question TEXT, key TEXT
);
CREATE TABLE answers (
    token TEXT NOT NULL REFERENCES participants, number INTEGER NOT NULL, question TEXT NOT NULL, pick INTEGER,
    time TEXT NOT NULL, PRIMARY KEY (token, number)
);
PRAGMA user_version = {VERSION};
"""


class Participant(NamedTuple):
    token: str  # which only they know
    id: str  # as their link gave it
    subject: str  # that, with a number if it came before
    code: str
    began: str
    finished: str | None
    question: Question | None  # that waits for an answer
    key: str | None  # which an answer to it must quote. It is new each time that a question is put


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _packed(question: Question) -> str:
    return json.dumps([question.state, question.paths and [x.tolist() for x in question.paths]])


def _unpacked(text: str) -> Question:
    state, paths = json.loads(text)
    return Question(state, paths and Paths(*np.array(paths, np.int64)))


def _participant(row: tuple[Any, ...]) -> Participant:
    return Participant(*row)._replace(question=row[6] and _unpacked(row[6]))


class Store:
    def __init__(self, folder: Path, checksum: str | None = None) -> None:
        """With the `checksum` of the topic, it is made if it is not there."""
        self.path, self.lock = folder / STORE, threading.Lock()
        if checksum:
            self.path.touch(0o600)
        try:
            self.connection = sqlite3.connect(self.path, check_same_thread=False)
            self.connection.execute("PRAGMA synchronous = FULL")
            version = self.connection.execute("PRAGMA user_version").fetchone()[0]
            if (
                checksum
                and not version
                and not self.connection.execute("SELECT * FROM sqlite_master").fetchall()
            ):
                self.connection.execute("PRAGMA journal_mode = WAL")
                with self.connection:
                    self.connection.executescript(f"BEGIN; {SCHEMA}")
                    self.connection.execute(
                        "INSERT INTO study VALUES (?, ?)", (checksum, secrets.token_urlsafe(24))
                    )
            elif version != VERSION:
                raise InputError(f"{self.path} is not a store of answers that this irlx reads. Upgrade irlx.")
            self.checksum, self.secret = self.connection.execute("SELECT * FROM study").fetchone()
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot read {self.path}: {error}.") from None

    def close(self) -> None:
        with self.lock:
            self.connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Cursor]:
        with self.lock, self.connection, closing(self.connection.cursor()) as cursor:
            yield cursor

    def admit(self, name: str, code: str | None, most: int) -> Participant | None:
        """None if there are `most` already. An ID that came before begins afresh, and learns nothing of that."""
        with self._transaction() as db:
            if (count := db.execute("SELECT count(*) FROM participants").fetchone()[0]) >= most:
                return None
            subject = name = name or f"participant {count + 1}"
            taken, attempt = {x.casefold() for (x,) in db.execute("SELECT subject FROM participants")}, 1
            while subject.casefold() in taken:
                subject = f"{name} ({(attempt := attempt + 1)})"
            row = (
                secrets.token_urlsafe(18),
                name,
                subject,
                code or f"C{secrets.token_hex(4).upper()}",  # which no spreadsheet takes for a number
                _now(),
                None,
                None,
                None,
            )
            db.execute("INSERT INTO participants VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        return _participant(row)

    def find(self, token: str) -> Participant | None:
        with self._transaction() as db:
            row = db.execute("SELECT * FROM participants WHERE token = ?", (token,)).fetchone()
        return row and _participant(row)

    def answers(self, token: str) -> list[Answer]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT question, pick FROM answers WHERE token = ? ORDER BY number", (token,)
            ).fetchall()
        return [Answer(_unpacked(question), pick) for question, pick in rows]

    def put(self, token: str, question: Question | None) -> None:
        """The next one, or with none the end."""
        values = (_packed(question), secrets.token_urlsafe(9), None) if question else (None, None, _now())
        with self._transaction() as db:
            db.execute(
                "UPDATE participants SET question = ?, key = ?, finished = ? WHERE token = ?",
                (*values, token),
            )

    def answer(self, token: str, key: str, pick: int | None) -> None:
        """To the question that has that key, if it still waits."""
        with self._transaction() as db:
            db.execute(
                "INSERT INTO answers SELECT token, 1 + (SELECT count(*) FROM answers WHERE token = :token), question, "
                ":pick, :time FROM participants WHERE token = :token AND key = :key",
                {"token": token, "key": key, "pick": pick, "time": _now()},
            )
            db.execute(
                "UPDATE participants SET question = NULL, key = NULL WHERE token = ? AND key = ?",
                (token, key),
            )

    def take_back(self, token: str) -> None:
        """Put the last question again."""
        with self._transaction() as db:
            last = "SELECT number, question FROM answers WHERE token = ? ORDER BY number DESC LIMIT 1"
            for number, question in db.execute(last, (token,)).fetchall():
                db.execute("DELETE FROM answers WHERE token = ? AND number = ?", (token, number))
                values = question, secrets.token_urlsafe(9), token
                db.execute("UPDATE participants SET question = ?, key = ? WHERE token = ?", values)

    def progress(self) -> list[tuple[Participant, int]]:
        """Everyone, as they came, with the number of their answers."""
        count = "SELECT count(*) FROM answers WHERE answers.token = participants.token"
        with self._transaction() as db:
            rows = db.execute(f"SELECT *, ({count}) FROM participants ORDER BY rowid").fetchall()
        return [(_participant(row[:-1]), row[-1]) for row in rows]

    def everyone(self) -> dict[str, list[Answer]]:
        return {one.subject: self.answers(one.token) for one, count in self.progress() if count}
