"""The answers to `irlx elicit` as a table, and back."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from irlx.data.labels import Labels, as_text
from irlx.data.mdp import MDP
from irlx.data.path_labels import labelled
from irlx.data.paths import Paths
from irlx.data.study import Study
from irlx.elicit.acquisition.questions import Answer, Question
from irlx.errors import InputError
from irlx.files.chunks import read_chunks
from irlx.files.items import as_paths
from irlx.files.lookup import look_up
from irlx.files.paths import find_paths, read_paths
from irlx.files.table import Table

ANSWERS, PATHS = "answers.csv", "paths.csv"
COLUMNS = ["question", "state", "first", "second", "answer"]
Everyone = Mapping[str, list[Answer]]  # by subject. One with no name has ""
Known = tuple[Paths, Labels]


def with_paths(study: Study, everyone: Everyone, known: Known | None = None) -> Known:
    """Those that are `known`, and any others that were shown. An option is a path of one step."""
    if study.items:
        return as_paths(study.mdp.actions)
    paths, labels = known or (Paths.none(), Labels(()))
    keys = set(paths.keys())
    for shown in (question.paths for answers in everyone.values() for question, _ in answers):
        if shown and not keys.issuperset(shown.keys()):
            paths, labels, _ = labelled(paths, labels, shown, study.mdp)
            keys.update(shown.keys())
    return paths, labels


def sides_of(answers: list[Answer], known: Paths) -> list[list[int]]:
    """For each answer, the numbers of its two paths, or none."""
    places = {key: i for i, key in enumerate(known.keys())}
    return [list(map(places.__getitem__, paths.keys())) if paths else [] for (_, paths, _), _ in answers]


def _tie(labels: Labels) -> str:
    return "tie" if labels.number("tie") < 0 else "tie (about the same)"


def answer_table(everyone: Everyone, mdp: MDP, known: Known) -> pd.DataFrame:
    (paths, labels), rows, tie = known, [], _tie(known[1])
    every = [(name, i, answer) for name, answers in everyone.items() for i, answer in enumerate(answers, 1)]
    for (name, i, (question, pick)), two in zip(every, sides_of([x for *_, x in every], paths), strict=True):
        if two:
            first, second = labels[two[0]], labels[two[1]]
            rows.append((name, i, "", first, second, "" if pick is None else (first, second, tie)[pick]))
        else:
            action = "" if pick is None else mdp.actions[mdp.dynamics.action[pick]]
            rows.append((name, i, mdp.states[question.state], "", "", action))
    table = pd.DataFrame(rows, columns=["subject", *COLUMNS])
    return table[COLUMNS] if list(everyone) == [""] else table


def whole_rows(table: Table) -> pd.DataFrame:
    rows = pd.concat(read_chunks(table)).apply(as_text)
    if table.others:
        raise InputError(
            f"{table.name} has a column {table.others[0]!r}, which saving would lose. Remove it."
        )
    return rows


def read_answer_table(folder: Path, study: Study) -> tuple[dict[str, list[Answer]], Known]:
    table, mdp, known = (
        Table(folder / ANSWERS, "answers", COLUMNS, ["subject"]),
        study.mdp,
        with_paths(study, {}),
    )
    rows = whole_rows(table)
    acted, compared, found = rows[rows["state"] != ""], rows[rows["state"] == ""], {}
    state = look_up(mdp, table, acted["state"])
    action = look_up(mdp, table, acted["answer"].rename("action"))
    pair = mdp.pairs(state, action)
    table.refuse(acted.index, (action >= 0) & (pair < 0), "that action is not available in that state.")
    for line, s, a, p in zip(acted.index, state, action, pair, strict=True):
        found[line] = Answer(Question(int(s)), int(p) if a >= 0 else None)
    if len(compared):
        paths, labels = known = known if study.items else read_paths(folder / PATHS, mdp)[:2]
        sides = np.transpose([find_paths(table, compared[name], labels) for name in ("first", "second")])
        picked = np.c_[labels.find(compared["answer"])[:, None] == sides, compared["answer"] == _tie(labels)]
        neither = (picked.sum(axis=1) != 1) & (compared["answer"] != "")
        table.refuse(compared.index, neither, f"the answer must be one of the two, or {_tie(labels)}.")
        for line, two, pick in zip(compared.index, sides, picked, strict=True):
            found[line] = Answer(Question(-1, paths.take(two)), int(pick.argmax()) if pick.any() else None)
    everyone: dict[str, list[Answer]] = {}
    for line, name in zip(rows.index, rows.get("subject", [""] * len(rows)), strict=True):
        everyone.setdefault(name, []).append(found[line])
    return everyone, known
