"""The subjects round their population."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from irlx.figures.style import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, SKY, drawing, entitle
from irlx.files.study import Study
from irlx.fitting.result import Fit
from irlx.fitting.rows import row_names
from irlx.text import short

MOST_PANELS, MOST_SUBJECTS, NAMED_UP_TO = 9, 1000, 16
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY)


def _groups(study: Study) -> pd.Series:
    """Each subject's level in the first column of groups, if it has few."""
    names = np.full(len(study.decisions.subjects), "a subject", object)
    if (covariates := study.covariates) and covariates.is_group.any():
        column = covariates.terms[covariates.is_group.argmax()].partition("=")[0]
        levels = [j for j, term in enumerate(covariates.terms) if term.startswith(f"{column}=")]
        if len(levels) < len(COLOURS):
            names[:] = f"the base {short(column)}"
            for j in levels:
                names[covariates.values[:, j] == 1] = short(covariates.terms[j])
    return pd.Series(names)


def draw_subjects(fit: Fit, path: Path) -> None:
    means, own = fit.tables.get("weights", fit.rewards), fit.tables["subjects"]
    k, groups = len(means), _groups(fit.study)
    estimates, errors = (own[name].to_numpy().reshape(-1, k) for name in ("mean", "sd"))
    clearest = np.argsort(-estimates.std(axis=0) / (errors.mean(axis=0) + 1e-300), kind="stable")
    shown, names = np.sort(clearest[:MOST_PANELS]), row_names(means)
    columns = min(len(shown), 2 if len(shown) == 4 else 3)
    rows = -(-len(shown) // columns)
    with drawing(path, max(7, 3.6 * columns), 1.2 + 2.8 * rows) as figure:
        for place, j in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            _panel(
                axes,
                own.iloc[j::k].assign(group=groups.to_numpy()),
                means["mean"][j],
                fit.tables["population"]["mean"][j],
            )
            axes.set_title(names[j], loc="left")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        which = f": the {len(shown)} of {k:,} that differ most clearly" if len(shown) < k else ""
        what = "rewards" if fit.weights is None else "weights"
        entitle(figure, fit.summary, f"Subjects' {what}, with 90% intervals{which}")


def _panel(axes: Axes, own: pd.DataFrame, mean: float, spread: float) -> None:
    own = (
        own.sort_values("mean").assign(rank=np.arange(1, len(own) + 1)).iloc[:: 1 + len(own) // MOST_SUBJECTS]
    )
    many = len(own) > 60
    axes.axhspan(
        mean - 1.645 * spread, mean + 1.645 * spread, color=GREY, alpha=0.15, label="mean -/+ 1.645 spreads"
    )
    axes.axhline(mean, color=BLACK, linewidth=0.8, label="the population's mean")
    for (name, part), colour in zip(own.groupby("group"), COLOURS, strict=False):
        axes.vlines(
            part["rank"],
            part["q05"],
            part["q95"],
            colour,
            linewidth=0.5 if many else 1,
            alpha=0.35 if many else 1,
        )
        axes.scatter(part["rank"], part["mean"], 3 if many else 14, colour, zorder=3, label=f" {name}")
    if len(own) <= NAMED_UP_TO:
        axes.set_xticks(own["rank"], [short(name, 18) for name in own["subject"]], rotation=90)
    else:
        axes.set_xlabel("subjects, in order")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
