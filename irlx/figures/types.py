"""The types' rewards side by side, and the types along some episodes."""

import numpy as np
import pandas as pd

from irlx.figures.style import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, Target, drawing, entitle
from irlx.fitting.result import Fit
from irlx.report.population import Wording
from irlx.report.rows import row_kind, row_names, shown_estimates
from irlx.text import short

COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY, BLACK)
MOST_ROWS, MOST_EPISODES, MOST_STEPS, MOST_UNITS = 25, 5, 300, 200


def draw_rewards(fit: Fit, target: Target) -> None:
    table, title = shown_estimates(fit.tables, fit.summary, Wording.of(fit.summary).of_mean)
    parts = [part.drop(columns="type").reset_index(drop=True) for _, part in table.groupby("type")]
    means, sds = (np.array([part[name] for part in parts]) for name in ("mean", "sd"))
    clearest = np.argsort(-means.std(axis=0) / (sds.mean(axis=0) + 1e-300), kind="stable")
    shown = np.sort(clearest[:MOST_ROWS])
    names, y, columns = row_names(parts[0].iloc[shown]), np.arange(len(shown)), min(len(parts), 5)
    rows, width = -(-len(parts) // columns), 1.5 + 0.07 * max(map(len, names)) + 2.4 * columns
    with drawing(target, width, 1 + rows * (1 + 0.22 * len(shown))) as figure:
        panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        for j, (axes, part) in enumerate(zip(panels, parts, strict=False)):
            own, colour = part.iloc[shown], COLOURS[j % len(COLOURS)]
            axes.axvline(0, color=GREY, linewidth=0.8)
            axes.hlines(y, own["q05"], own["q95"], colour)
            axes.scatter(own["mean"], y, 18, colour, zorder=3)
            axes.set_title(f"type {j + 1}", loc="left")
            axes.grid(axis="both")
        for axes in panels[len(parts) :]:
            axes.set_visible(False)
        panels[0].set(ylabel=row_kind(table), ylim=(len(y) - 0.4, -0.6))
        panels[0].set_yticks(y, names)
        which = f"\nthe {len(shown)} of {len(parts[0]):,} that differ most clearly"
        entitle(figure, fit.summary, f"{title}, with 90% intervals{which * (len(shown) < len(parts[0]))}")


def draw_labels(fit: Fit, target: Target) -> None:
    table, k, per = fit.tables["types"], fit.summary["types"]["count"], fit.summary["types"]["per"]
    chances, units = table["probability"].to_numpy().reshape(-1, k), table.iloc[::k].reset_index(drop=True)
    panels: list[tuple[str, pd.Index]] = []
    stride = 1 + len(units) // MOST_UNITS
    if per == "step":
        keys = [name for name in ("subject", "episode") if name in units]
        episodes = units.groupby(keys, sort=False).ngroup()
        for episode in episodes.value_counts(sort=False).nlargest(MOST_EPISODES).index.sort_values():
            rows = units.index[episodes == episode][:MOST_STEPS]
            panels.append((", ".join(f"{key} {short(units[key][rows[0]])}" for key in keys), rows))
    else:
        order = pd.Index(np.lexsort((-chances.max(axis=1), chances.argmax(axis=1))))
        panels.append(("", order[::stride]))
    with drawing(target, 9, 1.4 + (1.2 if per == "step" else 2.5) * len(panels)) as figure:
        for axes, (name, rows) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            x = units["step"][rows].to_numpy() if per == "step" else np.arange(len(rows)) * stride
            end = x[-1] + 1 if per == "step" else len(units)
            labels, heights = [f"type {j + 1}" for j in range(k)], chances[np.r_[rows, rows[-1]]].T
            axes.stackplot(np.r_[x, end], heights, labels=labels, colors=COLOURS, step="post", linewidth=0)
            axes.set(xlim=(x[0], end), ylim=(0, 1), ylabel="chance")
            axes.set_title(name, loc="left")
        axes.set_xlabel("step" if per == "step" else f"{per}s, by their likeliest type")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=min(k, 8))
        title = "The types along the longest episodes" if per == "step" else f"The type of each {per}"
        entitle(figure, fit.summary, title)
