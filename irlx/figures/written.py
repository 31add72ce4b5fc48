"""The pictures of a written model: its parameters in each group and subject, and its curve against binned choices."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from irlx.data.features import needed_rows
from irlx.figures.style import BLACK, BLUE, GREY, Target, drawing, entitle
from irlx.figures.subjects import COLOURS, MOST_PANELS, draw_ranked, group_of_each
from irlx.fitting.result import Fit
from irlx.model.written.basis import WrittenBasis
from irlx.model.written.columns import Columns
from irlx.text import short

MOST_ROWS, MOST_CURVES, BINS = 24, 6, 8
WIDE_RANGE = 30  # the ratio beyond which an axis is logarithmic


def _panels(figure: Figure, count: int) -> list[Axes]:
    return [figure.add_subplot(*_shape(count), place + 1) for place in range(count)]


def _shape(count: int) -> tuple[int, int]:
    columns = min(count, 2 if count == 4 else 3)
    return -(-count // columns), columns


def _size(count: int, height: float = 2.8) -> tuple[float, float]:
    rows, columns = _shape(count)
    return max(6.5, 3.6 * columns), 1.1 + height * rows


def _scale(axes: Axes, which: str, values: pd.Series) -> None:
    if len(values := values.dropna()) and 0 < WIDE_RANGE * values.min() < values.max() < np.inf:
        getattr(axes, f"set_{which}scale")("log")
        getattr(axes, f"{which}axis").set(
            major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter()
        )


def _by_parameter(fit: Fit, table: pd.DataFrame, labels: pd.Series, title: str, target: Target) -> None:
    """A panel for each, as their units differ."""
    if "type" in table:
        labels = ("type " + table["type"].astype(str) + ", " + labels).str.removesuffix(", ")
    parts = list(table.assign(label=labels).groupby("parameter", sort=False))[:MOST_PANELS]
    height = 0.8 + 0.3 * min(MOST_ROWS, max(len(own) for _, own in parts))
    with drawing(
        target,
        _size(len(parts))[0] + 0.1 * labels.str.len().clip(upper=40).max(),
        _size(len(parts), height)[1],
    ) as figure:
        for axes, (name, own) in zip(_panels(figure, len(parts)), parts, strict=True):
            own = own[:MOST_ROWS]
            y, colours = np.arange(len(own)), [BLUE if known else GREY for known in own["identified"]]
            axes.hlines(y, own["q05"], own["q95"], colours)
            axes.scatter(own["mean"], y, 20, colours, zorder=3)
            axes.set_yticks(y, [short(label, 40) for label in own["label"]])
            axes.set_ylim(len(y) - 0.4, -0.6)
            axes.locator_params("x", nbins=4)
            axes.grid(axis="x")
            axes.set_title(short(str(name)) + " (not identified)" * (not own["identified"].all()), loc="left")
        more = f": the first {MOST_PANELS}" * (table["parameter"].nunique() > MOST_PANELS)
        entitle(figure, fit.summary, f"{title}, with 90% intervals{more}")


def draw_parameters(fit: Fit, target: Target) -> None:
    table = fit.tables["parameters"]
    _by_parameter(fit, table, table["parameter"].str[:0], "Parameters", target)


def draw_groups(fit: Fit, target: Target) -> None:
    _by_parameter(
        fit, fit.tables["groups"], fit.tables["groups"]["group"], "Parameters in each group", target
    )


def draw_subjects(fit: Fit, target: Target) -> None:
    table, typical = fit.tables["subjects"], fit.tables["parameters"]
    names = (
        table["parameter"] + (", " + table["group"]).replace(", ", "")
        if "group" in table
        else table["parameter"]
    )
    parts, legend = list(table.groupby(names, sort=False))[:MOST_PANELS], dict[str, Any]()
    with drawing(target, *_size(len(parts))) as figure:
        for axes, (name, own) in zip(_panels(figure, len(parts)), parts, strict=True):
            draw_ranked(axes, own.assign(group=group_of_each(fit).to_numpy()))
            for mean in typical["mean"][typical["parameter"] == name]:
                axes.axhline(mean, color=BLACK, linewidth=0.8, label="the typical subject")
            _scale(axes, "y", pd.concat([own["q05"], own["q95"]]))
            axes.set_title(short(str(name), 44), loc="left")
            legend |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3)
        entitle(figure, fit.summary, "Subjects' parameters, with 90% intervals")


def _lines(fit: Fit, basis: WrittenBasis) -> pd.Series:
    """For each pair, its condition or else its subject's group, where those are few and tell states apart."""
    written, dynamics, seen = basis.written, fit.study.mdp.dynamics, fit.study.decisions
    names = np.full(dynamics.n_states, "", object)
    whose = pd.Series(
        group_of_each(fit).to_numpy()[seen.subject] if seen.subjects else "", dynamics.state[seen.pair]
    )
    if whose.nunique() > 1 and whose.groupby(level=0).nunique().max() == 1:
        names[whose.index] = whose.to_numpy()
    found = pd.Series(names[dynamics.state])
    for name, levels in written.levels.items():
        own = [
            [j for j, term in enumerate(written.terms) if term.columns == (f"{name}={x}",)]
            for x in levels[1:]
        ]
        if all(own) and len(levels) <= len(COLOURS):
            level = basis.designs[basis.design][:, [places[0] for places in own]] @ np.arange(1, len(levels))
            return (
                pd.Series([short(f"{name}={x}") for x in levels])
                .take(level.astype(int))
                .reset_index(drop=True)
            )
    return found


def _curves(fit: Fit) -> dict[str, pd.DataFrame]:
    """By their x axes: for the pairs of one action, `x`, `line`, `visits`, `total` and `predicted`."""
    mdp, basis, policy = fit.study.mdp, fit.belief.problem.basis, fit.policy
    assert isinstance(basis, WrittenBasis)
    written, dynamics, found = basis.written, mdp.dynamics, {}
    columns, mixture = (
        Columns(mdp.root, fit.study.features, written.keys, written.aliases),
        needed_rows(mdp.root, written.keys)[1],
    )
    pairs = pd.DataFrame({"line": _lines(fit, basis), "action": dynamics.action})[dynamics.real].reset_index(
        drop=True
    )
    pairs["state"], visits = (
        dynamics.state[dynamics.real],
        policy["visits"].to_numpy().reshape(-1, len(pairs)),
    )
    totals = np.array([np.bincount(pairs["state"], row)[pairs["state"]] for row in visits])
    pairs["visits"], pairs["total"] = visits.sum(axis=0), totals.sum(axis=0)
    pairs["predicted"] = np.sum(totals * policy["predicted"].to_numpy().reshape(visits.shape), axis=0)
    for name in [name for name in written.formula.names if name in columns and not columns.levels(name)][
        :MOST_CURVES
    ]:
        x = (mixture @ columns.number(name))[
            mdp.copy.pair if written.keys[-1] != "state" else mdp.copy.state[dynamics.state]
        ]
        own = pairs.assign(x=x[dynamics.real]).query("total > 0")
        menus, varied = own.groupby("state")["x"], own.groupby("action")["x"].std().fillna(0)
        focal, label = own["action"] == varied.idxmax(), short(written.aliases.get(name, name))
        others = (menus.transform("sum") - own["x"]) / (menus.transform("size") - 1)
        if (
            others[focal].std() > varied.max() / 2
            and (others - own["x"])[focal].abs().max() > 1e-9 * varied.max()
        ):
            own, label = own.assign(x=own["x"] - others), f"{label}, less the other options'"
        if varied.max() > 0:
            found[f"{label}\n{short(mdp.actions[varied.idxmax()])}"] = own[focal].dropna()
    return found


def draw_curve(fit: Fit, target: Target) -> None:
    if not (curves := _curves(fit)):
        return
    with drawing(target, *_size(len(curves))) as figure:
        for axes, (label, own) in zip(_panels(figure, len(curves)), curves.items(), strict=True):
            bins = (
                own["x"] if own["x"].nunique() <= 1.5 * BINS else pd.qcut(own["x"], BINS, duplicates="drop")
            )
            sums = own.assign(x=own["x"] * own["total"]).groupby(
                [own["line"], bins.rename("bin")], observed=True
            )
            sums = sums[["x", "visits", "total", "predicted"]].sum()
            shares = sums.div(sums["total"], axis=0).assign(total=sums["total"])
            for (name, part), colour in zip(shares.groupby("line"), COLOURS, strict=False):
                error = 1.645 * np.sqrt(
                    part["predicted"] * (1 - part["predicted"]).clip(lower=0) / part["total"]
                )
                axes.plot(part["x"], part["predicted"], color=colour, label=f" {name or 'fitted'}")
                axes.errorbar(
                    part["x"], part["visits"], error, fmt="o", color=colour, markersize=4, linewidth=0.8
                )
            x, action = label.split("\n")
            axes.set(xlabel=x, ylabel=f"share choosing {action}", ylim=(-0.03, 1.03))
            _scale(axes, "x", shares["x"])
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        entitle(figure, fit.summary, "Binned choices, with 90% of their chance error, and the fitted lines")
