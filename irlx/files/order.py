"""Refuse logs whose unused columns show that their rows are not the paths that we take them for.

With no transitions table any state can follow any other, so nothing else would catch the mistake.
"""

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.errors import InputError
from irlx.files.labels import as_text
from irlx.files.lookalikes import SUBJECT, quoted, says
from irlx.files.table import Table

TIME = (
    r"^(t|time|times?tep|time step|step|period|quarter|month|week|day|year|hour|trial|wave|round|date|date ?time|"
    r"timestamp)$"
)
EPISODE = r"^(episode|ep|trip|run|session|game|trajectory|traj|path|unit|firm|agent)( ?(id|no|nr|number))?$"
LONG_RUNS = 3  # rows
REGULAR = 0.25  # of the steps, the share that take the least time if a clock ticks evenly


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
    gaps = {name: np.where(joined, np.diff(_times(rows[name])[order]), np.nan) for name in clocks}
    rises = np.any([gap > 0 for gap in gaps.values()], axis=0)  # several clocks may be parts of one date
    still = np.all([gap == 0 for gap in gaps.values()], axis=0)
    for name, gap in gaps.items():
        advice = f"If it is not the time of a step, pass --ignore {quoted(name)}."
        cause = f"{name} goes back within an episode. Sort the rows, or name the episodes."
        table.refuse(lines[1:], (gap < 0) & ~rises, f"{cause} {advice}")
        tick = np.min(gap, where=gap > 0, initial=np.inf)
        if np.sum((gap > 0) & (gap < 1.15 * tick)) > REGULAR * joined.sum():  # months differ by a tenth
            cause = f"{name} skips or repeats here, so two rows would be joined that are not one step apart."
            table.refuse(
                lines[1:], (gap > 1.5 * tick) | still, f"{cause} Start a new episode after a gap. {advice}"
            )


def _times(column: pd.Series) -> Floats:
    """Numbers, or ISO dates in seconds, and NaN for the rest."""
    text = as_text(column)
    time = pd.to_numeric(text, errors="coerce")
    if time.isna().all():
        dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
        time = (dates - dates.min()).dt.total_seconds()
    return time.to_numpy(float, na_value=np.nan)


def check_tasks(table: Table, rows: pd.DataFrame, episode: Ints) -> list[str]:
    """A label in two tasks is two episodes, so one that returned to a task would skip the steps between."""
    keys = [as_text(rows[name]) for name in ("subject", "episode") if name in rows]
    label = pd.MultiIndex.from_arrays(keys).factorize()[0] if keys else 0 * episode
    order = np.argsort(label, kind="stable")
    runs = order[np.diff(episode[order], prepend=-1) != 0]
    table.refuse(
        rows.index[runs],
        pd.Index(episode[runs]).duplicated(),
        "the episode comes back to this task after another. An episode has one task, so give each stretch an "
        "`episode` label of its own.",
    )
    if "episode" in rows and len(runs) > label.max() + 1:
        return ["Some episode labels occur in several tasks, and were taken for separate episodes."]
    return []


def check_steps_column(table: Table, rows: pd.DataFrame, step: Ints) -> list[str]:
    """Before a horizon, a record that began late would be given the wrong steps."""
    for name in (name for name in table.others if says(r"^(step|times?tep|time step|t)$", name)):
        lead = _times(rows[name]) - step
        table.refuse(
            rows.index,
            np.isfinite(lead) & ((lead != lead[0]) | ~np.isin(lead, (0, 1))),
            f"{name} is not the row's place in its episode. With a horizon, each episode needs a row for every step "
            f"from its first: leave the action empty where it is unknown. Or pass --ignore {quoted(name)}.",
        )
    return [
        f"Episodes begin at different values of {name!r}. Each one's first row was taken to have the whole horizon "
        "ahead. If a record began late, add a row with no action for each missed step."
        for name in table.others
        if says(TIME, name) and as_text(rows[name][step == 0]).nunique() > 1
    ]
