"""A prediction in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.predict import Prediction
from irlx.report.rows import span
from irlx.text import bullets, grid, listed, number, sections, short, wrap

SHOWN = 12  # rows of a table
MEASURES = {"count": "expected count in an episode", "share": "long-run share of steps"}
STARTS = {
    "given": "the given start",
    "menus": "a random menu",
    "anywhere": "a random state",
    "demonstrations": "where the demonstrations began",
}


def beside(new: pd.DataFrame, fitted: pd.DataFrame, most: int, by_change: bool) -> pd.DataFrame:
    """`new` with the columns of `fitted` as `mean_fitted` and so on: the rows that changed most, or the largest."""
    keys = [key for key in ("state", "action") if key in new]
    table = new.merge(fitted, "left", keys, suffixes=("", "_fitted"))
    size = (table["mean"] - table["mean_fitted"].fillna(0)).abs() if by_change else table["mean"].abs()
    return table.loc[size.fillna(np.inf).nlargest(most).index.sort_values()]


def visits_stand_still(prediction: Prediction) -> bool:
    """Whether a change moved no state's visits, as with one-step choices."""
    new, old = prediction.states, prediction.fitted.states
    same = new["state"].equals(old["state"]) and np.allclose(new["mean"], old["mean"], rtol=1e-9, atol=0)
    return same and bool(prediction.summary["changed"])


def choices_met(prediction: Prediction) -> pd.DataFrame:
    """The policy where the agent goes in either world, unless all of it can be shown."""
    policy, visits = prediction.policy, pd.concat([prediction.states, prediction.fitted.states])
    met = policy[policy["state"].isin(visits["state"][visits["mean"] > 0])]
    return met if len(policy) > SHOWN and len(met) else policy


def _table(title: str, new: pd.DataFrame, fitted: pd.DataFrame, changed: bool) -> list[str]:
    table, keys = beside(new, fitted, SHOWN, changed), [key for key in ("state", "action") if key in new]
    if len(table) < len(new):
        title += f": the {SHOWN} {'most changed' if changed else 'largest'} of {len(new):,}"
    rows = [[*keys, "mean", "90% interval", "fitted world"]]
    for r in table.to_dict("records"):
        before = number(r["mean_fitted"]) if changed else ""
        rows.append([*(short(r[key]) for key in keys), number(r["mean"]), span(r), before])
    return grid(title, rows, len(keys))


def _changes(prediction: Prediction) -> list[str]:
    actions, summary = prediction.changes.iloc[:-1], prediction.summary
    shown = actions.loc[actions["mean"].abs().nlargest(SHOWN).index.sort_values()].dropna(subset="mean")
    rows = [(short(row["quantity"]), row) for row in shown.to_dict("records")]
    rows += [(name, summary[name]["change"]) for name in ("value", "surplus") if name in summary]
    lines = [[name, number(row["mean"], "+.4g"), span(row)] for name, row in rows]
    return grid("Change from the fitted world", [["", "mean", "90% interval"], *lines])


def _values(summary: Mapping[str, Any]) -> list[str]:
    meanings = {"value": "expected reward, with any discount", "surplus": "that, with the choice shocks"}
    rows = [
        [name, meaning, number(summary[name]["new"]["mean"]), span(summary[name]["new"])]
        for name, meaning in meanings.items()
        if name in summary
    ]
    return grid(f"Value, from {STARTS[summary['start']]}", [["", "", "mean", "90% interval"], *rows], 2)


def opening(summary: Mapping[str, Any], question: str, kind: str) -> list[list[str]]:
    """The first sections of an answer from a fit: the `question` and its world, and any caveats."""
    world = f"with {listed(summary['changed'])}" if summary["changed"] else "in the fitted world"
    lines = [wrap(f"{question} {world}.")]
    if summary["converged"] is False:
        lines.insert(0, f"NOT CONVERGED: the fit did not converge, so do not rely on this {kind}.")
    return [lines, bullets("WARNING", summary["warnings"]), bullets("Notes", summary["notes"])]


def forecast_text(prediction: Prediction) -> str:
    prediction = prediction.folded()
    summary, fitted = prediction.summary, prediction.fitted
    changed, measure = bool(summary["changed"]), MEASURES[summary["measure"]]
    comparable = changed and summary["measure"] == summary["fitted_measure"]
    states = _table(f"States, by {measure}", prediction.states, fitted.states, comparable)
    return sections(
        *opening(summary, f"What {summary['agent']} would do", "prediction"),
        _changes(prediction) if changed else [],
        _table(f"Actions, by {measure}", prediction.actions, fitted.actions, comparable),
        [] if visits_stand_still(prediction) else states,
        _table("Choice probabilities", choices_met(prediction), fitted.policy, True) if changed else [],
        _values(summary),
    )
