"""The figures of `irlx plot`."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from irlx.errors import InputError, suggestion
from irlx.experiments.results import Results
from irlx.experiments.summary import ROUNDING, Entry, seed_count, summarise
from irlx.figures.layout import COLUMNS, choose_axes, fixed_settings, pages
from irlx.figures.losses import LossPanels
from irlx.figures.matrix import MatrixPanels
from irlx.figures.style import drawing


def _chosen(results: Results, methods: list[str] | None) -> list[Entry]:
    entries = summarise(results)
    if methods is None:
        return entries
    known = {entry.method for entry in entries if len(entry.seeds)}
    for method in methods:
        if method not in known:
            raise InputError(
                f"--methods: {results.folder} has no rows of {method!r}. {suggestion(method, known)}"
            )
    return summarise(results, [entry.config for entry in entries if entry.method in methods])


def _caption(entries: list[Entry], panels: LossPanels | MatrixPanels) -> str:
    if isinstance(panels, MatrixPanels):
        caption = f"Mean L1 value loss over {seed_count(entries)}, ± one standard error. Darker is worse."
        caption, mark = caption + " Bold: the assumption is right.", "Marked !"
    else:
        caption = (
            f"Mean over {seed_count(entries)}. Bars: one standard error. Shading: 10th to 90th percentile."
        )
        mark = "Hollow markers"
        if any(len(entry.seeds) and not panels.has_x(entry) for entry in entries):
            caption += " Level lines have no value on the x axis."
        if panels.log_y and any(entry.mean <= ROUNDING for entry in entries):
            caption += " Means of zero are off the log scale."
    return caption + f" {mark}: most chains did not converge." * any(entry.unconverged for entry in entries)


def _stem(keys: tuple[str, ...], methods: list[str] | None, log_y: bool) -> str:
    """Each choice of options has its own file."""
    x = {key: column for column, key in COLUMNS.items()}.get(keys[0], keys[0])
    words = ["loss_matrix"] if len(keys) == 2 else ["loss_vs", x, *["log"] * log_y]
    return re.sub(r"\W", "_", "_".join([*words, *(methods or [])]))[:200]


def draw_sweep(
    results: Results, x: str | None, methods: list[str] | None, log_y: bool, suffix: str
) -> Iterator[Path]:
    """Write each page of the figure into the folder's `figures`, yielding its path."""
    entries = _chosen(results, methods)
    keys = choose_axes(entries, x)
    panels = MatrixPanels(entries, *keys) if len(keys) == 2 else LossPanels(entries, keys[0], log_y)
    stem = _stem(keys, methods, log_y)
    for index, page in enumerate(pages(entries, keys)):
        path = results.folder / "figures" / f"{stem}{f'_{index + 1}' * (index > 0)}.{suffix}"
        columns = max(map(len, page))
        if isinstance(panels, MatrixPanels):
            width, height = (
                columns * max(5.0, 1.6 + 0.85 * len(panels.columns)),
                1.6 + 0.65 * len(panels.rows),
            )
        else:
            longest = max(map(len, panels.styles))
            width, height = (
                4.8 * columns + 0.9 + 0.075 * longest,
                max(4.1, 0.22 * len(panels.styles) / len(page)),
            )
        with drawing(path, width, 0.7 + height * len(page)) as figure:
            for row, panels_of_row in enumerate(page):
                for column, (title, own) in enumerate(panels_of_row):
                    axes = figure.add_subplot(len(page), columns, row * columns + column + 1)
                    axes.set_title("\n".join(textwrap.fill(line, 60) for line in title.splitlines()))
                    panels.draw(axes, own)
            if isinstance(panels, LossPanels):
                legend = panels.legend()
                figure.legend(list(legend.values()), list(legend), loc="outside right center", handlelength=3)
            figure.suptitle(
                textwrap.fill(f"{results.name}: {fixed_settings(entries)}", int(11 * width)), size=11
            )
            caption = " ".join([_caption(entries, panels), *results.warnings()])
            figure.supxlabel(textwrap.fill(caption, int(14 * width)), size=8.5, color="#444444")
        yield path
