"""A panel of loss as a matrix: what is true down the side, and each method's assumption along the top."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from irlx.experiments.markup import number
from irlx.experiments.summary import Entry, group, rank, seed_count, show
from irlx.figures.layout import AXIS_NAMES, Page


def _broken(value: str) -> str:
    return show(value).replace("_", "\n").replace(" (", "\n(")


class MatrixPanels:
    """Every panel has the same rows, columns and colour scale."""

    def __init__(self, entries: list[Entry], true: str, assumed: str) -> None:
        self.true, self.assumed = true, assumed
        self.rows = sorted({entry.settings[true] for entry in entries}, key=rank)
        in_order = sorted(entries, key=lambda e: (rank(e.method), e.series, rank(e.settings[assumed])))
        self.columns = list(dict.fromkeys(map(self._column, in_order)))
        # A method with no chain and one assumption is only a reference, and its assumption would mislead.
        by_series = group(entries, lambda entry: entry.series).items()
        chainless = {series: own for series, own in by_series if all(math.isnan(e.converged) for e in own)}
        self.references = {name for name, own in chainless.items() if len(set(map(self._column, own))) == 1}
        self.columns.sort(key=lambda column: column[0] not in self.references)
        costs = [entry.cost for entry in entries if math.isfinite(entry.cost)] or [1.0]
        low, high = min([cost for cost in costs if cost > 0] or [1.0]), max(costs)
        self.norm = Normalize(min(costs), high, clip=True)
        if min(costs) >= 0 < high:
            self.norm = LogNorm(max(low, high / 1000), high * 1.001, clip=True)

    def _column(self, entry: Entry) -> tuple[str, str]:
        return entry.series, entry.settings[self.assumed]

    def size(self, page: Page) -> tuple[float, float]:
        """Of one row of panels, in inches."""
        return max(map(len, page)) * max(5.0, 1.6 + 0.85 * len(self.columns)), 1.6 + 0.65 * len(self.rows)

    def caption(self, entries: list[Entry]) -> Iterator[str]:
        yield f"{entries[0].measure.title}: the mean over {seed_count(entries)}, ± one standard error. Darker is worse."
        yield "Bold: the assumption is right."
        if any(entry.unconverged for entry in entries):
            yield "Marked !: most fits did not converge."

    def draw(self, axes: Axes, entries: list[Entry]) -> None:
        means = np.full((len(self.rows), len(self.columns)), np.nan)
        for entry in entries:
            row, column = self.rows.index(entry.settings[self.true]), self.columns.index(self._column(entry))
            if len(entry.seeds):
                means[row, column] = shade = max(entry.cost, self.norm.vmin or 0)
                words = number(entry.mean) + entry.mark
                words += "" if math.isnan(entry.se) else f"\n± {number(entry.se)}"
                colour = "white" if self.norm(shade) > 0.6 else "black"
                right = self.columns[column][1] == self.rows[row] and entry.series not in self.references
                weight = "bold" if right else None
                axes.text(column, row, words, ha="center", va="center", color=colour, size=9, weight=weight)
        axes.imshow(means, cmap="Blues", norm=self.norm, aspect="auto")
        labels = [
            series if series in self.references else f"{series}\n{_broken(assumed)}"
            for series, assumed in self.columns
        ]
        axes.set_xticks(range(len(labels)), labels, size=8.5)
        axes.set_yticks(range(len(self.rows)), [show(value).replace(" (", "\n(") for value in self.rows])
        for column in range(1, len(self.columns)):
            if self.columns[column][0] != self.columns[column - 1][0]:
                axes.axvline(column - 0.5, color="white", linewidth=4)
        axes.set_xlabel(f"Method and {AXIS_NAMES.get(self.assumed, self.assumed).lower()}")
        axes.set_ylabel(AXIS_NAMES.get(self.true, self.true))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
