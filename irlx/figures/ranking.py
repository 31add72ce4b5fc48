"""The ranking of plain items: their utilities, and their ranks."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from irlx.figures.style import BLUE, GREY, Target, drawing, entitle
from irlx.fitting.result import Fit
from irlx.report.rows import extremes
from irlx.text import short

MOST_ITEMS = 60


def draw_ranking(fit: Fit, target: Target) -> None:
    table = fit.ranking.query("type == 1") if "type" in fit.ranking else fit.ranking
    shown = table if len(table) <= MOST_ITEMS else extremes(table, MOST_ITEMS)
    names, y = [short(name) for name in shown["item"]], np.arange(len(shown))
    with drawing(target, 8 + 0.07 * max(map(len, names)), 1.6 + 0.2 * len(y)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        for axes, columns in ((left, ["mean", "q05", "q95"]), (right, ["rank", "rank_q05", "rank_q95"])):
            middle, low, high = shown[columns].to_numpy(float).T
            axes.hlines(y, low, high, BLUE)
            axes.scatter(middle, y, 16, BLUE, zorder=3)
            axes.grid(axis="both")
            if len(shown) < len(table):
                axes.axhline(len(y) - len(y) // 3 - 0.5, color=GREY, linestyle=":")
        left.set(xlabel="utility in log-odds, less the mean", ylim=(len(y) - 0.4, -0.6))
        left.set_yticks(y, names)
        right.set_xlabel("rank")
        right.xaxis.set_major_locator(MaxNLocator(integer=True))
        text = (
            "Ranking"
            + " by type 1" * ("type" in table)
            + ", with 90% intervals" * bool(shown["sd"].notna().any())
        )
        entitle(
            figure, fit.summary, text + f"\nthe first and last of {len(table):,}" * (len(shown) < len(table))
        )
