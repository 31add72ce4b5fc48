"""Each parameter's estimates against its true values."""

import pandas as pd

from irlx.figures.style import BLUE, GREY, Target, drawing
from irlx.text import number, short

MOST_PANELS, MOST_POINTS, COLUMNS = 16, 3000, 4


def draw_recovery(estimates: pd.DataFrame, recovery: pd.DataFrame, target: Target) -> None:
    """Subjects' own come first."""
    shown = recovery.sort_values("level", ascending=False, kind="stable")[:MOST_PANELS]
    columns, several = min(len(shown), COLUMNS), recovery["fit"].nunique() > 1
    rows = -(-len(shown) // columns)
    with drawing(target, max(5, 3.2 * columns), 0.8 + 3.1 * rows) as figure:
        for place, row in enumerate(shown.to_dict("records"), 1):
            own = estimates[(estimates["fit"] == row["fit"]) & (estimates["parameter"] == row["parameter"])]
            own, axes = own[:: 1 + len(own) // MOST_POINTS], figure.add_subplot(rows, columns, place)
            axes.axline((own["truth"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
            if few := len(own) <= 100:
                axes.vlines(own["truth"], own["q05"], own["q95"], BLUE, linewidth=0.6, alpha=0.5)
            axes.scatter(own["truth"], own["mean"], 12 if few else 4, BLUE, alpha=1 if few else 0.4)
            scale = f", {row['scale']} scale" * (row["scale"] != "identity")
            axes.set(xlabel=f"truth{scale}", ylabel="estimate")
            axes.locator_params(nbins=4)
            figures = f"r {number(row['correlation'], '.2f')}, coverage {number(row['coverage'], '.0%')}"
            axes.set_title(
                f"{short(row['fit'])}\n" * several + f"{short(row['parameter'], 40)}\n{figures}", loc="left"
            )
        figure.suptitle(
            "Recovery" + f": the first {len(shown)} of {len(recovery):,}" * (len(shown) < len(recovery))
        )
