"""Refuse a column that seems to be one of ours under another name, where leaving it out would change the answer."""

import re

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.errors import InputError
from irlx.files.cells import yes_or_no
from irlx.files.labels import as_text
from irlx.files.mdp import MDP
from irlx.files.table import Table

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
PERHAPS_COUNT = (
    r"^(0|w|size|len|times|visits|number)$|^(n|num|number)\b|count|freq|total|share|prop|percent|pct"
)
NO_COUNT = r"time|date|\b(t|rt|id|obs|trial|step|day|row|index|unnamed|reward|cost|price|age)\b"
CHOICE = r"^(is|was)? ?(choices?|chosen?|choose|select(ed|ion)?|pick(ed)?|taken|bought|purchased?)( \w+)?$"
OUTCOME = r"reward|correct|done|termin|truncat"
SUBJECT = r"^(subj|sub|participant|ppt|pid|person|respondent|user|animal|mouse|rat|household|id)( ?id)?$"
MEANING = {
    "terminated": "marks the transitions that end an episode",
    "available": "is true where the action can be taken",
    "count": "says how many decisions each row stands for",
    "chosen": "is true for the option that was taken, and false for the others",
}
MOST = 0.8  # of the menus have one pick: a few occasions may have none


def says(pattern: str, name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return bool(re.search(pattern, " ".join(words)))


def quoted(name: str) -> str:
    """As it is typed after an option."""
    return repr(name) if " " in name else name


def _refusal(table: Table, name: str, ours: str) -> InputError:
    shown = quoted(name)
    advice = f"name it {ours!r} or pass --column {ours}={shown}. Otherwise pass --ignore {shown}."
    return InputError(f"{table.name} has a column {name!r}. If it {MEANING[ours]}, {advice}")


def check_flags(table: Table, *flags: str) -> None:
    """Refuse a column named like one of the `flags` that the table lacks."""
    for ours in flags:
        for name in table.others:
            if ours not in table.written and says(FLAGS[ours], name):
                raise _refusal(table, name, ours)


def subject_hint(table: Table) -> list[str]:
    names = [name for name in table.others if says(SUBJECT, name) and "subject" not in table.written]
    risk = "the subjects were pooled as one agent and the intervals may be too narrow"
    return [f"If {name!r} in {table.name} says who decided, {risk}." for name in names[:1]]


class Suspects:
    """The extra columns of demonstrations that may be counts or choices, judged chunk by chunk."""

    def __init__(self, table: Table, first: pd.DataFrame, mdp: MDP) -> None:
        self.table, self.dynamics = table, mdp.dynamics
        self.listed = np.zeros(mdp.dynamics.n_pairs)
        self.picked: dict[str, np.ndarray] = {}  # by column, the yeses in each state
        self.tallies: list[str] = []
        for name in table.others:
            text = as_text(first[name])
            if says(COUNT, name) and text.str.fullmatch(r"\d[\d.,' eE+%-]*").any():
                raise _refusal(table, name, "count")
            if says(PERHAPS_COUNT, name):
                self.tallies += [name] if text.str.match(r"\d").any() else []
            elif not says(NO_COUNT, name) and text.str.fullmatch(r"\d+(\.0)?").all():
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
        # A table of counts has one row for each pair, or for each subject and pair.
        if len(pair) > dynamics.n_pairs * (int(subject.max()) + 1):
            return
        owned = subject.astype(np.int64) * dynamics.n_pairs + pair
        seen = np.bincount(pair, minlength=dynamics.n_pairs).astype(float)
        if pd.Index(owned).is_unique and dynamics.sum_by_state(np.sign(seen)).max() > 1:
            whole_menus = np.all(seen == dynamics.max_by_state(seen)[dynamics.state])
            for name in sorted(self.tallies, key=lambda name: not says(PERHAPS_COUNT, name)):
                if whole_menus or says(PERHAPS_COUNT, name):
                    raise _refusal(self.table, name, "count")


def _picks(rows: pd.DataFrame, name: str) -> Bools | None:
    """The rows that a column would mark as chosen: by a yes, or by repeating the row's action."""
    yes = yes_or_no(rows[name])
    if yes is None and says(CHOICE, name):
        yes = (as_text(rows[name]) == as_text(rows["action"])).to_numpy(bool)
    return yes
