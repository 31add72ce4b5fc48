"""The options table (option, then features) as an MDP: one choice, after which all is over."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.data.decisions import Decisions
from irlx.data.labels import as_text, key
from irlx.data.mdp import END
from irlx.data.study import Study
from irlx.errors import InputError, suggestion
from irlx.files.attributes import NOT_NUMBERS
from irlx.files.chunks import read_chunks
from irlx.files.features import feature_names, feature_values
from irlx.files.menus import one_step
from irlx.files.misnamed import says
from irlx.files.naming import Naming, quoted
from irlx.files.table import Source, Table, first_of

CHOICE = "choice"  # the one state
IDENTIFIER, SUMMARY = r"^(no|nr|number|key|ref|code)$|\bid$", r"((grand )?totals?|sum|mean|average):?"
ADVICE = f"{NOT_NUMBERS} irlx elicit can display one, with --show."
MOST_OPTIONS, MOST_FEATURES = 10_000, 200


def read_options(source: Source, naming: Naming, show: Sequence[str] = ()) -> tuple[Study, pd.DataFrame]:
    """It has no decisions yet. With it comes the text of each option's features, and of the columns to `show`."""
    table = Table(source, "options", ["option"], (), naming)
    rows = pd.concat(read_chunks(table))
    options, names = table.distinct(rows, "option"), feature_names(table, rows)
    for typed in (name for name in show if key(name) not in map(key, table.others)):
        raise InputError(
            f"--show {typed}: {table.name} has no such column. {suggestion(typed, table.others)}"
        )
    shown = [name for name in table.others if name in names or key(name) in map(key, show)]
    names = [name for name in names if key(name) not in map(key, show)]
    action = options.find(text := as_text(rows["option"]))
    if (i := first_of(text.duplicated())) is not None:
        raise table.error(rows.index[i], f"option {text.iloc[i]!r} is listed twice.")
    if not (1 < len(options) <= MOST_OPTIONS and 0 < len(names) <= MOST_FEATURES):
        raise InputError(
            f"{table.name} has {len(options):,} options and {len(names):,} features. It needs from 2 to "
            f"{MOST_OPTIONS:,} options, and from 1 to {MOST_FEATURES} columns of numbers."
        )
    summed = "this looks like a summary of the other rows. Remove it, or rename the option."
    table.refuse(rows.index, text.str.fullmatch(SUMMARY, case=False), summed)
    if name := next((name for name in names if says(IDENTIFIER, name)), None):
        raise InputError(
            f"{table.name} has a column {name!r}, which looks like a name. Pass --ignore {quoted(name)} or, if more of "
            "it can be better or worse, rename it."
        )
    values, order = feature_values(table, rows, names, ADVICE), np.argsort(action)
    if (j := first_of(np.ptp(values, axis=0) == 0)) is not None:
        raise InputError(
            f"The column {names[j]!r} of {table.name} is the same for every option, so no answer can weigh it. "
            f"Pass --ignore {quoted(names[j])}."
        )
    mdp, features = one_step([CHOICE, END], 0 * action, text.iloc[order], names, values[order], ())
    notes = table.notes([name for name in table.others if name not in shown])
    study = Study(
        mdp, features, Decisions.from_counts(np.zeros(len(options) + 1)), None, (END,), tuple(notes)
    )
    return replace(study, items=True), rows[shown].iloc[order].apply(as_text).reset_index(drop=True)
