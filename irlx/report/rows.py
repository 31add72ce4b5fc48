"""Which rows of a fit's tables to show, and under what names, in words and in pictures alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from irlx.data.labels import positions
from irlx.data.mdp import folded
from irlx.text import number, short

Summary = Mapping[str, Any]
Tables = Mapping[str, pd.DataFrame]
MOST_SWITCHES = 5  # of the policy along the states, that are worth listing


def span(row: Mapping[Any, Any], form: str = ".4g") -> str:
    """Its 90% interval, if it has one."""
    if (row["q05"], row["q95"]) == (-np.inf, np.inf):
        return "no bounds"
    return f"{number(row['q05'], form)} to {number(row['q95'], form)}" if number(row["q05"]) else ""


def chance(probability: float | None) -> str:
    """Draws cannot show that anything is certain."""
    return number(probability, ".0%").replace("100%", ">99%")


def row_kind(table: pd.DataFrame) -> str:
    """What the rows of the rewards or the weights stand for."""
    if "action" not in table:
        return "feature" if "feature" in table else ""
    return "state / action" if table["action"].iloc[0] else "state"


def row_names(table: pd.DataFrame) -> list[str]:
    """A name for each row of the rewards or the weights."""
    if "feature" in table:
        return [short(name) for name in table["feature"]]
    pairs = zip(folded(table)["state"], table["action"], strict=True)
    return [f"{short(s)} / {short(a)}" if a else short(s) for s, a in pairs]


def extremes(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, by falling mean: the highest two thirds, and the lowest third."""
    ranked = table.sort_values("mean", ascending=False, kind="stable")
    return ranked if len(ranked) <= count else ranked.iloc[np.r_[: count - count // 3, -(count // 3) : 0]]


def caveats(table: pd.DataFrame, summary: Summary) -> list[str]:
    """A few words for each row of a table of estimates, or none."""
    if "feature" not in table:
        return [""] * len(table)
    sides = {"below": "no lower bound", "above": "no upper bound", "both": "no bounds"}
    rows = zip(map(summary["unbounded"].get, table["feature"]), table["identified"], strict=True)
    return [sides.get(side, "" if identified else "not identified") for side, identified in rows]


def shown_estimates(tables: Tables, summary: Summary, whose: str) -> tuple[pd.DataFrame, str]:
    """The table that says most, and its title."""
    if "weights" in tables:
        return tables["weights"], f"Weights{whose}"
    if summary["relative_to"]:
        name = "relative" if summary["reference"] else "centred"
        return tables[name], f"Rewards{whose}, less {summary['relative_to']}"
    return tables["rewards"], f"Rewards{whose}"


def switches(policy: pd.DataFrame) -> pd.DataFrame | None:
    """Where states are numbers: the `position` and recommended `action` of the first, and of each that differs."""
    if (position := positions(policy["state"])) is None:
        return None
    best = policy.assign(position=position).sort_values(["position", "probability"], ascending=[True, False])
    best = best.drop_duplicates("position")
    return best[best["action"] != best["action"].shift()]


def along_states(policy: pd.DataFrame, which: str = "the states") -> list[str]:
    """A sentence on where the policy switches, if it seldom does."""
    runs = switches(policy)
    if runs is None or not 1 < len(runs) <= min(MOST_SWITCHES, policy["state"].nunique() // 4) + 1:
        return []
    steps = [
        f"{short(row['action'])} from {short(row['state'])}"
        + " (never seen there)" * (row.get("observed") == 0)
        for row in runs.to_dict("records")
    ]
    return [f"Along {which}, it is {', then '.join(steps)}."]
