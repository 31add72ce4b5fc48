"""A population's sections of the answer. Like the rest, they read only what is saved."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from irlx.report.rows import Summary, Tables, caveats, row_kind, row_names, span
from irlx.text import grid, number, short

SHOWN = 24  # rows of a table


class Wording(NamedTuple):
    """The pieces of sentences that depend on whether subjects have weights of their own."""

    of_mean: str = ""  # after "Weights"
    for_mean: str = ""  # after "policy"
    size: str = ""
    estimate: str = "the estimate"
    by_pair: str = ", or try method=forest, which is built for rewards by pair"

    @classmethod
    def of(cls, summary: Summary) -> "Wording":
        if summary["population"] == "pooled":
            return cls()
        mean, size = "the population's mean", f", {summary['subjects']:,} subjects"
        return cls(f" of {mean}", f" for {mean}", size, "each subject's estimate", "")


def term_caveats(table: pd.DataFrame, summary: Summary) -> list[str]:
    """A few words, or none, for each row of the table of the population or of its groups."""
    if "identified" not in table:
        return [""] * len(table)
    sides = summary.get("unbounded_terms", {})
    each = enumerate(table.get("term", [""] * len(table)))
    return [caveats(table.iloc[[i]], {"unbounded": sides.get(term, {})})[0] for i, term in each]


def _section(title: str, table: pd.DataFrame, column: str, summary: Summary) -> list[str]:
    """Of many rows, those that lie furthest from 0."""
    if not len(table):
        return []
    clarity = (table["mean"].abs() / (table["q95"] - table["q05"])).fillna(0).to_numpy()
    shown = table.iloc[np.sort(np.argsort(-clarity, kind="stable")[:SHOWN])]
    title += f": the {len(shown)} clearest of {len(table):,}" if len(shown) < len(table) else ""
    names = [short(name, 48) for name in shown["parameter"]] if "parameter" in shown else row_names(shown)
    rows = [[row_kind(table), column, "mean", "sd", "90% interval", ""]]
    for name, row, flag in zip(names, shown.to_dict("records"), term_caveats(shown, summary), strict=True):
        label = "" if row[column] == "spread" else short(row[column], 48)
        rows.append([name, label, number(row["mean"]), number(row["sd"], ".3g"), span(row), flag])
    return grid(title, rows, 2)


def population_sections(tables: Tables, summary: Summary) -> list[list[str]]:
    """The spreads, any other terms, and with a reference the groups' ratios."""
    found = []
    if (table := tables.get("population")) is not None:
        is_spread = table["term"] == "spread"
        spreads = table[is_spread]
        also = ", and correlations" if summary["population"] == "correlated" else ""
        if "feature" not in table and summary["population"] == "normal":
            spreads = spreads[:1].assign(parameter="every reward")
        found.append(_section("Spread: the standard deviation between subjects", spreads, "term", summary))
        found.append(_section(f"Effects of covariates{also}", table[~is_spread], "term", summary))
    if (groups := tables.get("groups")) is not None and "feature" in groups:
        title = f"Each group's weights, over {summary['relative_to']}"
        found.append(_section(title, groups[groups["feature"] == ""], "group", summary))
    return found
