"""The picture of a prediction."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from irlx.analysis.predict import Prediction
from irlx.data.labels import positions
from irlx.figures.style import BLUE, GREY, Target, drawing, entitle
from irlx.report.prediction import MEASURES, beside, choices_met, visits_stand_still
from irlx.text import listed, short

MOST_ROWS, MOST_CURVES, MOST_POINTS = 15, 3, 5000
FITTED, NEW = "fitted world", "predicted"


def draw_prediction(prediction: Prediction, target: Target) -> None:
    prediction = prediction.folded()
    summary, fitted = prediction.summary, prediction.fitted
    changed, measure = bool(summary["changed"]), MEASURES[summary["measure"]]
    comparable = changed and summary["measure"] == summary["fitted_measure"]
    numbered = all(positions(table["state"]) is not None for table in (prediction.policy, prediction.states))
    numbered = numbered and positions(fitted.states["state"]) is not None
    # With two actions, one curve says it all.
    actions = prediction.actions.sort_values("mean")["action"]
    curves = list(actions[: 1 if len(actions) == 2 else MOST_CURVES]) if numbered else []
    with_states = not visits_stand_still(prediction)
    panels = 1 + with_states + max(len(curves), 1)
    with drawing(target, 8, 3 * panels) as figure:
        first, *rest = figure.subplots(panels)
        if comparable:
            change = prediction.changes[:-1].rename(columns={"quantity": "action"})
            _rows(first, change, change.assign(mean=0.0), False, f"change in the {measure}", "Actions")
            first.axvline(0, color=GREY, linewidth=0.8)
        else:
            _rows(first, prediction.actions, fitted.actions, False, measure, "Actions")
        if with_states and numbered:
            _curve(rest.pop(0), prediction.states, fitted.states if comparable else None, measure)
        elif with_states:
            _rows(rest.pop(0), prediction.states, fitted.states, comparable, measure, "States")
        if numbered:
            for axes, action in zip(rest, curves, strict=True):
                new, old = (table[table["action"] == action] for table in (prediction.policy, fitted.policy))
                _curve(axes, new, old if changed else None, f"chance of {short(action)}")
        else:
            met = choices_met(prediction)
            _rows(rest[0], met, fitted.policy, changed, "chance of being chosen", "Choices")
        if changed:
            figure.legend(*rest[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        world = f"With {short(listed(summary['changed']), 70)}" if changed else "In the fitted world"
        entitle(figure, summary, f"{world}, and 90% intervals" if summary["draws"] else world)


def _rows(axes: Axes, new: pd.DataFrame, old: pd.DataFrame, changed: bool, label: str, title: str) -> None:
    table = beside(new, old, MOST_ROWS, changed).replace(np.inf, np.nan)
    y = np.arange(len(table))
    worlds = ("_fitted", GREY, FITTED, -0.15), ("", BLUE, NEW, 0.15)
    for suffix, colour, name, shift in worlds[not changed :]:
        axes.hlines(y + shift * changed, table[f"q05{suffix}"], table[f"q95{suffix}"], colour)
        axes.scatter(table[f"mean{suffix}"], y + shift * changed, 18, colour, label=name, zorder=3)
    names = table[[key for key in ("state", "action") if key in table]].map(short).agg(" / ".join, axis=1)
    axes.set_yticks(y, list(names))
    axes.set(xlabel=label, ylim=(len(y) - 0.5, -0.5))
    part = f": the {len(table)} {'most changed' if changed else 'largest'} of {len(new):,}"
    axes.set_title(title + part if len(table) < len(new) else title, loc="left")
    axes.grid(axis="x")


def _curve(axes: Axes, new: pd.DataFrame, old: pd.DataFrame | None, label: str) -> None:
    for table, colour, name in ((old, GREY, FITTED), (new, BLUE, NEW)):
        if table is not None:
            table = table.assign(x=pd.to_numeric(table["state"])).sort_values("x").replace(np.inf, np.nan)
            table = table.iloc[:: 1 + len(table) // MOST_POINTS]
            axes.fill_between(table["x"], table["q05"], table["q95"], color=colour, alpha=0.2, linewidth=0)
            marker = "." if len(table) < 40 else ""
            axes.plot(table["x"], table["mean"], color=colour, label=name, marker=marker)
    axes.set(xlabel="state", ylabel=label)
    axes.grid(axis="y")
