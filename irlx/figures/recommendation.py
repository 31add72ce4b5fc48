"""The picture of a recommendation."""

import numpy as np

from irlx.analysis.draws import LEVELS
from irlx.analysis.policies import RECOMMENDED
from irlx.analysis.recommend import Recommendation
from irlx.figures.style import BLUE, GREY, Target, drawing, entitle
from irlx.text import listed, short


def draw_recommendation(found: Recommendation, target: Target) -> None:
    table, summary = found.policies, found.summary
    y, colours = np.arange(len(table)), np.where(table["policy"] == RECOMMENDED, BLUE, GREY)
    with drawing(target, 7, min(1.7 + 0.3 * len(table), 40)) as figure:
        axes = figure.subplots()
        axes.axvline(0, color=GREY, linewidth=0.8)
        low, high = np.quantile(found.regrets, LEVELS, axis=0)
        axes.hlines(y, low, high, list(colours))
        axes.scatter(table["regret"], y, 24, colours, zorder=3, label="mean")
        if summary["caution"] is not None:
            label = f"mean of the worst {100 * (1 - summary['caution']):.3g}%"
            axes.scatter(table["tail_regret"], y, 30, colours, marker="x", zorder=3, label=label)
            figure.legend(loc="outside lower center", ncols=2)
        axes.set_yticks(y, list(map(short, table["policy"])))
        axes.set(xlabel="regret: the value lost against the best policy", ylim=(len(y) - 0.5, -0.5))
        axes.grid(axis="x")
        world = (
            f"With {short(listed(summary['changed']), 50)}" if summary["changed"] else "In the fitted world"
        )
        entitle(figure, summary, f"{world}, and 90% intervals" if summary["draws"] else world)
