"""Refuse logs whose unused columns show that their rows are not the paths that we take them for.

With no transitions table any state can follow any other, so nothing else would catch the mistake.
"""

import numpy as np
import pandas as pd

from irlx.arrays import Ints
from irlx.errors import InputError
from irlx.files.labels import as_text
from irlx.files.lookalikes import SUBJECT, quoted, says
from irlx.files.table import Table

TIME = r"^(t|time|times?tep|time step|step|period|month|week|day|year|trial|wave|round|date|timestamp)$"
EPISODE = r"^(episode|ep|trip|run|session|game|trajectory|traj|path|unit|firm|agent)( ?(id|no|nr|number))?$"
LONG_RUNS = 3  # rows


def check_order(table: Table, rows: pd.DataFrame, episode: Ints) -> None:
    """`episode` numbers the `rows` as they were read."""
    order = np.argsort(episode, kind="stable")
    joined, lines = np.diff(episode[order]) == 0, rows.index[order]
    clocks = [name for name in table.others if says(TIME, name)]
    for name in table.others if "episode" not in table.written else ():
        codes = pd.factorize(as_text(rows[name]))[0][order]
        changes = np.sum(joined & (np.diff(codes) != 0))
        in_runs = changes < min(codes.max() + 1, joined.sum() / LONG_RUNS) and name not in clocks
        if changes and (in_runs or says(SUBJECT, name) or says(EPISODE, name)):
            shown = quoted(name)
            raise InputError(
                f"{table.name} has no `episode` column, so its rows would be read as one path, though {name!r} "
                f"changes along it. Name the column that tells paths apart, as in --column episode={shown}. If they "
                f"are one path, pass --ignore {shown}."
            )
    for name in clocks if len(clocks) == 1 else ():  # several may be parts of one date
        time = pd.to_numeric(as_text(rows[name]), errors="coerce").to_numpy(float, na_value=np.nan)[order]
        gaps = np.where(joined, np.diff(time), np.nan)
        advice = f"If it is not the time of a step, pass --ignore {quoted(name)}."
        table.refuse(
            lines[1:],
            gaps < 0,
            f"{name} goes back within an episode. Sort the rows, or name the episodes. {advice}",
        )
        if np.sum(gaps == 1) > 0.5 * joined.sum():
            cause = (
                f"{name} does not rise by 1 here, so two rows would be joined that are not one step apart."
            )
            table.refuse(
                lines[1:], (gaps > 1) | (gaps == 0), f"{cause} Start a new episode after a gap. {advice}"
            )


def check_steps_column(table: Table, rows: pd.DataFrame, step: Ints) -> None:
    """Before a horizon, a record that began late would be given the wrong steps."""
    for name in (name for name in table.others if says(r"^(step|times?tep|time step|t)$", name)):
        lead = pd.to_numeric(as_text(rows[name]), errors="coerce").to_numpy(float, na_value=np.nan) - step
        table.refuse(
            rows.index,
            np.isfinite(lead) & ((lead != lead[0]) | ~np.isin(lead, (0, 1))),
            f"{name} is not the row's place in its episode. With a horizon, each episode needs a row for every step "
            f"from its first: leave the action empty where it is unknown. Or pass --ignore {quoted(name)}.",
        )
