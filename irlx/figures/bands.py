"""A small panel for each line of a figure, with its own percentiles, in front of the others' means."""

import math
import textwrap
from collections.abc import Iterator

from matplotlib.figure import Figure

from irlx.figures.layout import Page
from irlx.figures.losses import LossPanels

COLUMNS, MOST_PANELS = 4, 32
WIDTH, HEIGHT = 2.9, 2.2  # of a panel, in inches


def band_pages(panels: LossPanels, page: Page) -> Iterator[Page]:
    """Each of its panels becomes a block of small ones. Blocks share a page while they fit."""
    blocks = [panel for row in page for panel in row]
    step = max(1, MOST_PANELS // len(panels.styles))
    return ([blocks[first : first + step]] for first in range(0, len(blocks), step))


def _rows(panels: LossPanels, page: Page) -> list[int]:
    return [math.ceil(len(panels.lines(own)) / COLUMNS) for _, own in page[0]]


def bands_size(panels: LossPanels, page: Page) -> tuple[float, float]:
    return WIDTH * COLUMNS, 0.9 + sum(HEIGHT * rows + 0.7 for rows in _rows(panels, page))


def draw_bands(figure: Figure, panels: LossPanels, page: Page) -> None:
    heights = [max(rows, 1) for rows in _rows(panels, page)]
    blocks = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for block, rows, (title, own) in zip(blocks, heights, page[0], strict=True):
        block.suptitle(title.replace("\n", ", "), size=10, weight="bold")
        names = list(panels.lines(own))
        for i, name in enumerate(names):
            axes = block.add_subplot(rows, COLUMNS, i + 1)
            panels.draw(axes, own, only=name)
            axes.set_title(textwrap.fill(name, 32))
            axes.tick_params(labelsize=8, labelleft=i % COLUMNS == 0)
            axes.set_ylabel("" if i % COLUMNS else axes.get_ylabel(), size=8.5)
            axes.set_xlabel(axes.get_xlabel() if i + COLUMNS >= len(names) else "", size=8.5)
