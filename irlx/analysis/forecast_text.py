"""A prediction in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.predict import Prediction
from irlx.text import bullets, grid, listed, number, sections, short, wrap

SHOWN = 12  # rows of a table
MEASURES = {"count": "expected count in an episode", "share": "long-run share of steps"}


def _span(row: Mapping[Any, Any]) -> str:
    return f"{number(row['q05'])} to {number(row['q95'])}" if number(row["q05"]) else ""


def beside(new: pd.DataFrame, fitted: pd.DataFrame, most: int, by_change: bool) -> pd.DataFrame:
    """`new` with the columns of `fitted` as `mean_fitted` and so on: the rows that changed most, or the largest."""
    keys = [key for key in ("state", "action") if key in new]
    table = new.merge(fitted, "left", keys, suffixes=("", "_fitted"))
    size = (table["mean"] - table["mean_fitted"].fillna(0)).abs() if by_change else table["mean"].abs()
    return table.loc[size.fillna(np.inf).nlargest(most).index.sort_values()]


def _table(title: str, new: pd.DataFrame, fitted: pd.DataFrame, changed: bool) -> list[str]:
    table, keys = beside(new, fitted, SHOWN, changed), [key for key in ("state", "action") if key in new]
    if len(table) < len(new):
        title += f": the {SHOWN} {'most changed' if changed else 'largest'} of {len(new):,}"
    rows = [
        [
            *(short(r[key]) for key in keys),
            number(r["mean"]),
            _span(r),
            number(r["mean_fitted"]) if changed else "",
        ]
        for r in table.to_dict("records")
    ]
    return grid(title, [[*keys, "mean", "90% interval", "fitted world"], *rows], len(keys))


def _changes(prediction: Prediction) -> list[str]:
    actions, summary = prediction.changes.iloc[:-1], prediction.summary
    shown = actions.loc[actions["mean"].abs().nlargest(SHOWN).index.sort_values()].dropna(subset="mean")
    rows = [(short(row["quantity"]), row) for row in shown.to_dict("records")]
    rows += [(name, summary[name]["change"]) for name in ("value", "surplus") if name in summary]
    lines = [[name, number(row["mean"], "+.4g"), _span(row)] for name, row in rows]
    return grid("Change from the fitted world", [["", "mean", "90% interval"], *lines])


def _values(summary: Mapping[str, Any]) -> list[str]:
    start = "the given start" if summary["start"] == "given" else "where the demonstrations began"
    meanings = {"value": "expected discounted reward", "surplus": "that, with the choice shocks"}
    rows = [
        [name, meaning, number(summary[name]["new"]["mean"]), _span(summary[name]["new"])]
        for name, meaning in meanings.items()
        if name in summary
    ]
    return grid(f"Value, from {start}", [["", "", "mean", "90% interval"], *rows], 2)


def forecast_text(prediction: Prediction) -> str:
    summary, fitted = prediction.summary, prediction.fitted
    changed, measure = bool(summary["changed"]), MEASURES[summary["measure"]]
    comparable = changed and summary["measure"] == summary["fitted_measure"]
    failed = ["NOT CONVERGED: the fit did not converge, so do not rely on this prediction."]
    world = f"with {listed(summary['changed'])}" if changed else "in the fitted world"
    return sections(
        [
            *(failed if summary["converged"] is False else []),
            wrap(f"What the fitted agent would do {world}."),
        ],
        bullets("WARNING", summary["warnings"]),
        bullets("Notes", summary["notes"]),
        _changes(prediction) if changed else [],
        _table(f"Actions, by {measure}", prediction.actions, fitted.actions, comparable),
        _table(f"States, by {measure}", prediction.states, fitted.states, comparable),
        _table("Choice probabilities", prediction.policy, fitted.policy, True) if changed else [],
        _values(summary),
    )
