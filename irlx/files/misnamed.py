"""Refuse a column that seems to be one of ours under another name, where leaving it out would change the answer."""

import re

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import as_text, key
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.files.cells import yes_or_no
from irlx.files.naming import quoted
from irlx.files.table import Table
from irlx.files.times import times_of

# Each pattern is searched for in a name's lower-case words.
FLAGS = {
    "terminated": r"termin|done|^(is.?)?(end|final|absorb)",
    "available": (
        r"avail|feasib|admissib|eligib|\b(is|dis|in|il|im|un|not)?(av|avl|allow(ed)?|legal|valid|possible|enabled|"
        r"disabled|offered|permitted|forbidden|blocked|closed|open|mask(ed)?|(choice ?set))$"
    ),
}
COUNT = (
    r"^(n|nn|num|cnt|counts?|freqs?|frequency|frequencies|tally|occurrences|multiplicity|repeats|repetitions|"
    r"(f|p|a|i|sampl(e|ing)|survey|case|freq(uency)?|obs|row)? ?(weights?|wts?|wgt)|"
    r"(n|no|num|number|count)( of)? ?(obs|observations|choices|chosen|decisions|times|cases|rows)|"
    r"(obs|choice|decision|action|row) ?(counts?|freq|frequency))( [xy\d])?$"
)
PERHAPS_COUNT = r"^(0|w|size|len|times|visits)$|^(n|num|number)\b|count|freq|total|share|prop|percent|pct"
CHOICE = r"^(is|was)? ?(choices?|chosen?|choose|select(ed|ion)?|pick(ed)?|taken|bought|purchased?)( \w+)?$"
OUTCOME = r"reward|correct|done|termin|truncat"
SUBJECT = r"^(subj|sub|participant|ppt|pid|person|respondent|user|animal|mouse|rat|household|id)( ?id)?$"
MEANING = {
    "terminated": "marks the transitions that end an episode",
    "available": "is true where the action can be taken",
    "count": "says how many decisions each row stands for",
    "chosen": "is true for the option that was taken, and false for the others",
}
OUTCOMES = 3  # of a comparison: either side, or a tie
MOST = 0.8  # of the menus have one pick: a few occasions may have none


def says(pattern: str, name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return bool(re.search(pattern, " ".join(words)))


def _refusal(table: Table, name: str, ours: str) -> InputError:
    advice = (
        f"name it {ours!r} or pass --column {ours}={quoted(name)}. Otherwise pass {table.ignoring(name)}."
    )
    advice += f" If it is a sampling weight, pass --column weight={quoted(name)}." * (ours == "count")
    return InputError(f"{table.name} has a column {name!r}. If it {MEANING[ours]}, {advice}")


def check_flags(table: Table, *flags: str) -> None:
    """Refuse a column named like one of the `flags` that the table lacks."""
    for ours in flags:
        for name in table.others:
            if ours not in table.written and says(FLAGS[ours], name):
                raise _refusal(table, name, ours)


def _counts_rows(column: pd.Series, least: int) -> bool:
    """Whether it holds dates, or counts to more than `least` from 0 or 1, however often it starts again."""
    times = times_of(column)
    if times.dated or not times.readings:
        return times.dated
    number = times.values(times.readings[0])
    rises = (np.diff(number) == 1) | (number[1:] == number[0])
    return bool(number[0] in (0, 1) and len(times.text) > least and rises.all())


def check_outcomes(table: Table, rows: pd.DataFrame) -> None:
    """Any other column of comparisons may say who won, or how often, so it must be named or ignored."""
    placed = {key(table.naming.columns.get(ours, ours)) for ours in ("order", "episode", "task")} - {"order"}
    filled = [name for name in table.others if key(name) not in placed and (as_text(rows[name]) != "").any()]
    names = [name for name in filled if not _counts_rows(rows[name], OUTCOMES)]
    if names:
        shown = quoted(names[0]) if len(names) == 1 else "NAME"
        uses = "".join(
            f"If it says {what}, pass --column {ours}={shown}. "
            for ours, what in (("count", "how often each answer was given"), ("subject", "who answered"))
            if ours not in table.written
        )
        sides = (
            f"Each row is read as a win for {table.written['better']!r}. If a column says who won or marks ties, name "
            "three columns first, second and winner, with --column, where a winner may be `tie`. "
            if "better" in table.written
            else ""
        )
        raise InputError(
            f"{table.name} has {'a column' if len(names) == 1 else 'the columns'} {', '.join(map(repr, names))}, "
            f"which could change the answer. {sides}{uses}"
            f"If it changes nothing, pass {' '.join(map(table.ignoring, names))}."
        )


def subject_hint(table: Table) -> list[str]:
    names = [name for name in table.others if says(SUBJECT, name) and "subject" not in table.written]
    risk = "the subjects were pooled as one agent and the intervals may be too narrow"
    return [f"If {name!r} in {table.name} says who decided, {risk}." for name in names[:1]]


class Suspects:
    """The extra columns of demonstrations that may be counts or choices, judged chunk by chunk."""

    def __init__(self, table: Table, first: pd.DataFrame, mdp: MDP, others: list[str]) -> None:
        self.table, self.dynamics = table, mdp.dynamics
        self.listed = np.zeros(mdp.dynamics.n_pairs)
        self.picked: dict[str, np.ndarray] = {}  # by column, the yeses in each state
        self.tallies: list[str] = []
        for name in others:
            text = as_text(first[name])
            amounts = text.str.fullmatch(r"\d[\d.,' ]*([eE][+-]?\d+|%)?")
            if says(COUNT, name) and amounts.any():
                raise _refusal(table, name, "count")
            whole = text.str.fullmatch(r"\d+(\.0)?").all()
            if amounts.any() if says(PERHAPS_COUNT, name) else whole and not _counts_rows(text, 1):
                self.tallies.append(name)
        if "chosen" in first:
            check_flags(table, "available")
        else:
            self._check_occasions(first)

    def _check_occasions(self, rows: pd.DataFrame) -> None:
        """Menus may vary within a state, and then only a name or a column of occasions gives them away."""
        table = self.table
        picks = {name: _picks(rows, name) for name in table.others if not says(OUTCOME, name)}
        yeses = {name: yes for name, yes in picks.items() if yes is not None}
        self.picked = {name: np.zeros(self.dynamics.n_states) for name in yeses}
        if not yeses:
            return
        codes = rows.apply(lambda column: pd.factorize(as_text(column))[0])
        for name, yes in yeses.items():
            recodes_action = len(np.unique(2 * codes["action"] + yes)) == codes["action"].nunique()
            if says(CHOICE, name) and not recodes_action:
                raise _refusal(table, name, "chosen")
        owners = [name for name in ("subject", "episode", "state", "count") if name in rows]
        for extra in ([], *([name] for name in table.others if name not in yeses)):
            occasion = codes.groupby(owners + extra).ngroup().to_numpy()
            if not codes.duplicated([*owners, *extra, "action"]).any():
                for name, yes in yeses.items():
                    if np.mean((np.bincount(occasion, yes) == 1) & (np.bincount(occasion) > 1)) >= MOST:
                        raise _refusal(table, name, "chosen")

    def add(self, rows: pd.DataFrame, pair: Ints, count: Floats) -> None:
        if not self.picked:
            return
        acted = pair >= 0
        np.add.at(self.listed, pair[acted], count[acted])
        for name in list(self.picked):
            if (yes := _picks(rows, name)) is None:
                del self.picked[name]
            else:
                np.add.at(self.picked[name], self.dynamics.state[pair[acted & yes]], count[acted & yes])

    def check(self, pair: Ints, subject: Ints) -> None:
        """Judge the whole table, given each of its decisions."""
        dynamics = self.dynamics
        times = dynamics.max_by_state(self.listed)
        options = dynamics.sum_by_state(self.listed) / np.maximum(times, 1)
        # Rows of whole menus, in any order, list a state's options equally often.
        if np.all((self.listed == 0) | (self.listed == times[dynamics.state])) and options.max() > 1:
            for name, picked in self.picked.items():
                if np.all(picked <= times) and picked[options > 1].sum() >= MOST * times[options > 1].sum():
                    raise _refusal(self.table, name, "chosen")
        if not self.tallies or {"count", "chosen"} & set(self.table.written):
            return
        # A table of counts lists no pair twice for one subject, and mostly several actions of a state.
        if len(pair) <= dynamics.n_pairs * (int(subject.max()) + 1):
            owner = subject.astype(np.int64) * dynamics.n_pairs
            shared = pd.Index(owner + dynamics.state[pair]).duplicated(keep=False).mean()
            tallied = pd.Index(owner + pair).is_unique and len(set(dynamics.state[pair])) < len(set(pair))
            for name in self.tallies:
                if tallied and (shared >= 0.5 or says(PERHAPS_COUNT, name)):
                    raise _refusal(self.table, name, "count")


def _picks(rows: pd.DataFrame, name: str) -> Bools | None:
    """The rows that a column would mark as chosen: by a yes, or by repeating the row's action."""
    yes = yes_or_no(rows[name])
    if yes is None and says(CHOICE, name):
        yes = (as_text(rows[name]) == as_text(rows["action"])).to_numpy(bool)
    return yes
