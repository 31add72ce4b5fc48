"""The figures of `irlx plot`."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from irlx.errors import InputError, suggestion
from irlx.experiments.case import SPREAD, SUBJECTS
from irlx.experiments.results import Results
from irlx.experiments.summary import Entry, show, summarise
from irlx.figures.layout import COLUMNS, arms, choose_axes, fixed_settings, pages, tied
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
            advice = suggestion(method, known)
            raise InputError(f"--methods: {results.folder} has no rows of {method!r}. {advice}")
    return summarise(results, [entry.config for entry in entries if entry.method in methods])


def _stem(keys: tuple[str, ...], methods: list[str] | None, log_y: bool) -> str:
    """Each choice of options has its own file."""
    x = {key: column for column, key in COLUMNS.items()}.get(keys[0], keys[0])
    words = ["loss_matrix"] if len(keys) == 2 else ["loss_vs", x, *(["log"] if log_y else [])]
    return re.sub(r"\W", "_", "_".join([*words, *(methods or [])]))[:200]


def draw_sweep(
    results: Results, x: str | None, methods: list[str] | None, log_y: bool | None, suffix: str
) -> Iterator[Path]:
    """Write each page of each figure into the folder's `figures`, yielding its path."""
    entries = _chosen(results, methods)
    for key, own in arms(entries, x):
        if len(own) < len(entries):  # less varies among them
            own = summarise(results, [entry.config for entry in own])
        yield from _draw(results, own, key, methods, log_y, suffix)


def _draw(
    results: Results,
    entries: list[Entry],
    x: str | None,
    methods: list[str] | None,
    log_y: bool | None,
    suffix: str,
) -> Iterator[Path]:
    keys = choose_axes(entries, x)
    if log_y is None:  # pooling unlike subjects costs so much that it would flatten the other curves
        log_y = keys[0] in (SUBJECTS, SPREAD)
    panels = MatrixPanels(entries, *keys) if len(keys) == 2 else LossPanels(entries, keys[0], log_y)
    stem = _stem(keys, methods, log_y)
    heading = f"{results.name}: {fixed_settings(entries)}"
    ties = [f"Along the x axis, {k} is {', '.join(map(show, v))}." for k, v in tied(entries, keys).items()]
    caption = " ".join([*panels.caption(entries), *ties, *results.warnings()])
    for number, page in enumerate(pages(entries, keys), 1):
        name = f"{stem}_{number}" if number > 1 else stem
        path = results.folder / "figures" / f"{name}.{suffix}"
        columns, (width, height) = max(map(len, page)), panels.size(page)
        with drawing(path, width, 0.7 + height * len(page)) as figure:
            for row, panels_of_row in enumerate(page):
                for column, (title, own) in enumerate(panels_of_row):
                    axes = figure.add_subplot(len(page), columns, row * columns + column + 1)
                    axes.set_title("\n".join(textwrap.fill(line, 60) for line in title.splitlines()))
                    panels.draw(axes, own)
            if isinstance(panels, LossPanels):
                panels.legend(figure)
            figure.suptitle(textwrap.fill(heading, int(11 * width)), size=11)
            figure.supxlabel(textwrap.fill(caption, int(14 * width)), size=8.5, color="#444444")
        yield path
