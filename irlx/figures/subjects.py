"""The subjects round their population."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from irlx.arrays import Floats
from irlx.figures.style import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, SKY, Target, drawing, entitle
from irlx.fitting.result import Fit
from irlx.report.population import term_caveats
from irlx.report.rows import caveats, row_names
from irlx.text import listed, short

MOST_PANELS, MOST_SUBJECTS, NAMED_UP_TO = 9, 1000, 16
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY)


def group_of_each(fit: Fit) -> pd.Series:
    """Each subject's level in the first column of groups, if it has few."""
    names = np.full(len(fit.study.decisions.subjects), "a subject", object)
    if (covariates := fit.study.covariates) and covariates.is_group.any():
        column = covariates.terms[covariates.is_group.argmax()].partition("=")[0]
        levels = [j for j, term in enumerate(covariates.terms) if term.startswith(f"{column}=")]
        if len(levels) < len(COLOURS):
            known = (name for name in fit.summary.get("groups", ()) if name.startswith(f"{column}="))
            names[:] = short(next(known, f"the base {column}"))
            for j in levels:
                names[covariates.values[:, j] == 1] = short(covariates.terms[j])
    return pd.Series(names)


def _title(fit: Fit, means: pd.DataFrame, j: int) -> str:
    """Weight j's name, with whatever the data leave open in the population."""
    name = row_names(means)[j]
    if "identified" not in (terms := fit.tables["population"]):
        return name
    own = terms[(terms["feature"] == means["feature"][j]) & ~terms["term"].str.startswith("correlation with")]
    flags = [caveats(means, fit.summary)[j], *term_caveats(own, fit.summary)]
    found = pd.Series(["mean", *map(short, own["term"])]).groupby(flags).agg(list)
    lines = (textwrap.fill(f"{listed(which, most=3)}: {flag}", 40) for flag, which in found.items() if flag)
    return "\n".join([name, *lines])


def draw_subjects(fit: Fit, target: Target) -> None:
    means, own = fit.tables.get("weights", fit.rewards), fit.tables["subjects"]
    centres = means["mean"].to_numpy().reshape(means["type"].max() if "type" in means else 1, -1)
    groups = group_of_each(fit)
    k, spreads = centres.shape[1], fit.tables["population"]["mean"]
    own = own[: len(groups) * k]  # any ratios come after the weights
    estimates, errors = (own[name].to_numpy().reshape(-1, k) for name in ("mean", "sd"))
    clearest = np.argsort(-estimates.std(axis=0) / (errors.mean(axis=0) + 1e-300), kind="stable")
    shown = np.sort(clearest[:MOST_PANELS])
    columns = min(len(shown), 2 if len(shown) == 4 else 3)
    rows = -(-len(shown) // columns)
    legend: dict[str, Any] = {}
    with drawing(target, max(7, 3.6 * columns), 1.2 + 2.8 * rows) as figure:
        for place, j in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            _panel(axes, own.iloc[j::k].assign(group=groups.to_numpy()), centres[:, j], spreads[j])
            axes.set_title(_title(fit, means.drop(columns="type", errors="ignore"), j), loc="left")
            legend |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3)
        which = f": the {len(shown)} of {k:,} that differ most clearly" if len(shown) < k else ""
        what = "rewards" if fit.weights is None else "weights"
        entitle(figure, fit.summary, f"Subjects' {what}, with 90% intervals{which}")


def _panel(axes: Axes, own: pd.DataFrame, centres: Floats, spread: float) -> None:
    """`centres` has the mean of each type."""
    for mean in centres:
        low, high = mean - 1.645 * spread, mean + 1.645 * spread
        axes.axhspan(low, high, color=GREY, alpha=0.15, label="mean -/+ 1.645 spreads")
        axes.axhline(mean, color=BLACK, linewidth=0.8, label="the population's mean")
    draw_ranked(axes, own)


def draw_ranked(axes: Axes, own: pd.DataFrame) -> None:
    """Each subject's interval, in the colour of their `group`."""
    own = own.sort_values("mean").assign(rank=np.arange(1, len(own) + 1))[:: 1 + len(own) // MOST_SUBJECTS]
    width, alpha, dot, cross = (0.5, 0.35, 3, 8) if len(own) > 60 else (1, 1, 14, 30)
    for (name, part), colour in zip(own.groupby("group"), COLOURS, strict=False):
        axes.vlines(part["rank"], part["q05"], part["q95"], colour, linewidth=width, alpha=alpha)
        axes.scatter(part["rank"], part["mean"], dot, colour, zorder=3, label=f" {name}")
    if "identified" in own and len(lost := own[~own["identified"]]):
        style: dict[str, Any] = {"marker": "x", "lw": 0.7, "zorder": 4, "label": "not identified"}
        axes.scatter(lost["rank"], lost["mean"], cross, BLACK, **style)
    if len(own) <= NAMED_UP_TO:
        axes.set_xticks(own["rank"], [short(name, 18) for name in own["subject"]], rotation=90)
    else:
        axes.set_xlabel("subjects, in order")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
