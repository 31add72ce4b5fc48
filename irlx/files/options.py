"""The options table (option, then features) as an MDP: one choice, after which all is over."""

import numpy as np
import pandas as pd

from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.labels import Labels, as_text
from irlx.data.mdp import END, MDP
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.files.cells import numbers
from irlx.files.chunks import read_chunks
from irlx.files.features import LARGEST, is_feature
from irlx.files.misnamed import says
from irlx.files.missing import check_codes
from irlx.files.naming import Naming, quoted
from irlx.files.occasions import NOT_NUMBERS
from irlx.files.table import Source, Table
from irlx.mdp.dynamics import Dynamics

CHOICE = "choice"  # the one state
IDENTIFIER, SUMMARY = r"^(no|nr|number|key|ref|code)$|\bid$", r"((grand )?totals?|sum|mean|average):?"
MOST_OPTIONS, MOST_FEATURES = 10_000, 200


def read_options(source: Source, naming: Naming) -> Study:
    """It has no decisions yet."""
    table = Table(source, "options", ["option"], (), naming)
    rows = pd.concat(read_chunks(table))
    options, names = (
        table.distinct(rows, "option"),
        [name for name in table.others if is_feature(rows, name, [])],
    )
    action = options.find(as_text(rows["option"]))
    table.refuse(
        rows.index, pd.Index(action).duplicated(), lambda i: f"option {options[action[i]]!r} is listed twice."
    )
    if not (1 < len(options) <= MOST_OPTIONS and 0 < len(names) <= MOST_FEATURES):
        raise InputError(
            f"{table.name} has {len(options):,} options and {len(names):,} features. It needs from 2 to "
            f"{MOST_OPTIONS:,} options, and from 1 to {MOST_FEATURES} columns of numbers."
        )
    summed = as_text(rows["option"]).str.fullmatch(SUMMARY, case=False)
    table.refuse(
        rows.index, summed, "this looks like a summary of the other rows. Remove it, or rename the option."
    )
    for name in (name for name in names if says(IDENTIFIER, name)):
        raise InputError(
            f"{table.name} has a column {name!r}, which looks like a name. Pass --ignore {quoted(name)} or, if more of "
            "it can be better or worse, rename it."
        )
    values = numbers(table, rows, names, advice=NOT_NUMBERS)
    table.refuse(rows.index, (np.abs(values) > LARGEST).any(axis=1), f"a value is beyond {LARGEST:g}.")
    check_codes(table, rows.index, names, values)
    for j in np.flatnonzero(np.ptp(values, axis=0) == 0)[:1]:
        raise InputError(
            f"The column {names[j]!r} of {table.name} is the same for every option, so no answer can weigh it. "
            f"Pass --ignore {quoted(names[j])}."
        )
    values, ones = np.vstack([values[np.argsort(action)], np.zeros(len(names))]), np.ones(len(action), int)
    mdp = MDP(Dynamics.from_transitions(2, 0 * ones, action, ones, ones), Labels([CHOICE, END]), options)
    features = Features(names, ("state", "action"), values[:-1], values)
    notes = table.notes([name for name in table.others if name not in names])
    return Study(mdp, features, Decisions.from_counts(np.zeros(len(values))), None, (END,), tuple(notes))
