"""What was chosen on each occasion of a table of choices: one option, counts of each, or ranks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.arrays import Bools, Floats, Ints
from irlx.data.labels import as_text
from irlx.files.categories import blanks
from irlx.files.cells import numbers, truths
from irlx.files.demos import read_counts
from irlx.files.table import Table, first_of


class Listing(NamedTuple):
    """A row for each option."""

    table: Table
    rows: pd.DataFrame
    offered: Bools
    occasion: Ints
    name_of: Callable[[int], str]  # a row's occasion

    def refuse(self, bad: Bools, cause: Callable[[int], str]) -> None:
        if (i := first_of(bad)) is not None:
            raise self.table.error(self.rows.index[i], cause(i))

    def shared(self, column: str, read: Callable[[Bools], Floats], advice: str) -> Floats:
        """(rows,) the one value that any rows of each occasion state, or NaN. `read` takes those rows."""
        stated, found = ~blanks(self.table, self.rows[column]), np.full(self.occasion.max() + 1, np.nan)
        given = np.full(len(stated), np.nan)
        if stated.any():
            given[stated] = read(stated)
            found[self.occasion[stated][::-1]] = given[stated][::-1]  # the first stays
        name = self.table.written[column]
        differs = stated & (given != found[self.occasion])
        self.refuse(differs, lambda i: f"{name} differs between the rows of {self.name_of(i)}. {advice}")
        return found[self.occasion]


def occasion_counts(listing: Listing, needed: Bools) -> Floats:
    """(rows,) how many alike occasions each stands for. Those that are `needed` must say."""
    table, rows = listing[:2]
    if "count" not in rows:
        return np.ones(len(rows))
    advice = (
        "It says how many alike decisions the whole occasion stands for. If it tallies each option, leave out the "
        "column of what was chosen, with --ignore. If it is a feature, rename it."
    )
    count = listing.shared("count", lambda stated: read_counts(table, rows, stated)[stated], advice)
    listing.refuse(needed & np.isnan(count), lambda _: f"{table.written['count']} is empty. Give a number.")
    return np.nan_to_num(count)


def chosen_in(table: Table, rows: pd.DataFrame) -> Bools:
    """A missing cell is false."""
    return truths(table, as_text(rows["chosen"]).mask(blanks(table, rows["chosen"]), "").to_frame(), "chosen")


def read_answers(listing: Listing) -> tuple[Floats, Ints]:
    """(rows,) each: how often it was picked, and at which stage of a ranking, from 0. -1 is never."""
    table, rows, offered, occasion, name_of = listing
    stage: Ints
    if "chosen" in rows:
        stage = chosen_in(table, rows) - 1
    elif "rank" in rows:
        stage = _ranks(listing) - 1
    else:
        stated = ~blanks(table, rows["count"])
        count = read_counts(table, rows, stated) * stated
        stage = (count > 0) - 1
    listing.refuse((stage >= 0) & ~offered, lambda i: f"the option chosen in {name_of(i)} is unavailable.")
    if "chosen" not in rows and "rank" not in rows:
        return count, stage

    def twice(i: int) -> str:
        other = table.at(rows.index[np.argmax((stage == stage[i]) & (occasion == occasion[i]))])
        what = "chosen options" if "chosen" in rows else f"options with the rank {stage[i] + 1}"
        return f"{name_of(i)} has two {what}, here and at {other}. An occasion can have only one."

    listing.refuse((stage >= 0) & pd.Index(occasion * (stage.max() + 2) + stage).duplicated(), twice)
    ranked = np.bincount(occasion, stage >= 0)[occasion]
    listing.refuse(
        stage >= ranked,
        lambda i: (
            f"the ranks of {name_of(i)} have a gap: this is {stage[i] + 1}, and {ranked[i]:.0f} are ranked. "
            "Number them 1, 2, 3 from the best."
        ),
    )
    return occasion_counts(listing, stage >= 0) * (stage >= 0), stage


def _ranks(listing: Listing) -> Ints:
    """0 where there is none."""
    table, rows = listing[:2]
    rank, stated = np.zeros(len(rows)), ~blanks(table, rows["rank"])
    rank[stated] = numbers(table, rows[stated], ["rank"], advice=" ")[:, 0] if stated.any() else 0
    listing.refuse(
        stated & ((rank < 1) | (rank != np.rint(rank)) | (rank > len(rows))),
        lambda i: f"{table.written['rank']} is {rank[i]:.15g}. Ranks are 1, 2, 3 from the best, or empty.",
    )
    return rank.astype(np.int64)


def stages(occasion: Ints, stage: Ints) -> tuple[Ints, Ints]:
    """Rankings as choices of the best of the rest (Plackett and Luce): each new row's old one, and its stage.

    The rows come by occasion. A last option that has no rival makes no choice.
    """
    steps = (
        np.minimum(np.bincount(occasion, stage >= 0), np.bincount(occasion) - 1)
        .clip(1)
        .astype(np.int64)[occasion]
    )
    row = np.arange(len(stage)).repeat(np.where(stage < 0, steps, np.minimum(stage + 1, steps)))
    step = np.arange(len(row)) - np.searchsorted(row, row)
    order = np.lexsort((row, step, occasion[row]))
    return row[order], step[order]
