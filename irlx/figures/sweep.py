"""The figures of `irlx plot`."""

import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from irlx.errors import InputError, suggestion
from irlx.experiments.results import Results
from irlx.experiments.summary import ROUNDING, Entry, is_number, show, summarise
from irlx.figures.bands import band_pages, bands_size, draw_bands
from irlx.figures.finish import Finish
from irlx.figures.layout import (
    AXIS_NAMES,
    COLUMNS,
    SECONDS,
    Page,
    arms,
    choose_axes,
    fixed_settings,
    pages,
    tied,
)
from irlx.figures.losses import LossPanels, squeezes
from irlx.figures.matrix import MatrixPanels
from irlx.figures.style import CREATOR, drawing
from irlx.files.output import OutputFile


def _chosen(results: Results, metric: str, methods: list[str] | None) -> list[Entry]:
    entries = summarise(results, metric=metric)
    if not (known := {entry.method for entry in entries if len(entry.seeds)}):
        raise InputError(f"No method in {results.folder} has a value of {metric}.")
    if methods is None:
        return entries
    for method in methods:
        if method not in known:
            advice, what = suggestion(method, known), "rows" if metric == "loss" else metric
            raise InputError(f"--methods: {results.folder} has no {what} of {method!r}. {advice}")
    return summarise(results, [entry.config for entry in entries if entry.method in methods], metric)


def _names(entries: list[Entry]) -> set[str]:
    """All that a figure may show of them."""
    keys = {key for entry in entries for key, _ in entry.point + entry.variant}
    values = (show(value) for entry in entries for _, value in entry.point if not is_number(value))
    names = {entries[0].measure.title, *values, *(AXIS_NAMES.get(key, key) for key in (*keys, SECONDS))}
    return names | {name for entry in entries for name in (entry.method, entry.series)}


def _stem(metric: str, keys: tuple[str, ...], methods: list[str] | None, log_y: bool | None) -> str:
    """Each choice of options has its own file."""
    x = {key: column for column, key in COLUMNS.items()}.get(keys[0], keys[0])
    scale = [] if log_y is None else ["log" if log_y else "linear"]
    words = (
        [metric, "matrix", *{*keys} & {"utility", "discount"}]
        if len(keys) == 2
        else [metric, "vs", x, *scale]
    )
    return re.sub(r"\W", "_", "_".join([*words, *(methods or [])]))[:200]


def draw_sweep(
    results: Results,
    x: str | None,
    y: str,
    methods: list[str] | None,
    log_y: bool | None,
    suffix: str,
    finish: Finish,
) -> Iterator[Path]:
    """Write each page of each figure into the folder's `figures`, yielding its path."""
    entries = _chosen(results, y, methods)
    if log_y and any(entry.mean < -ROUNDING for entry in entries):
        raise InputError(f"--log-y: {y} has means below 0.")
    finish.check(_names(entries))
    for key, own in arms(entries, x):
        if len(own) < len(entries):  # less varies among them
            own = summarise(results, [entry.config for entry in own], y)
        keys = choose_axes(own, key)
        path = results.folder / "figures" / f"{_stem(y, keys, methods, log_y)}.{suffix}"
        yield from _draw(results, own, keys, squeezes(own) if log_y is None else log_y, path, finish)


def _numbered(path: Path, number: int, kind: str = "") -> Path:
    return path.with_stem(path.stem + kind + (f"_{number}" if number > 1 else ""))


class FigureFile(OutputFile):
    def _earlier(self) -> set[str]:
        """A figure that was copied without its receipt is known by its metadata."""
        file = self.path / self.name
        if file.is_file() and not (self.path / self.files.receipt).is_file():
            return {self.name} if CREATOR.encode() in file.read_bytes() else set()
        return super()._earlier()


@contextmanager
def _saved(path: Path, width: float, height: float) -> Iterator[Figure]:
    """It replaces only a figure of ours that nobody has edited."""
    file = FigureFile(path, "figure", overwrite=True)
    with file.writing() as stage, drawing(stage / path.name, width, height) as figure:
        yield figure


def _draw(
    results: Results, entries: list[Entry], keys: tuple[str, ...], log_y: bool, path: Path, finish: Finish
) -> Iterator[Path]:
    panels = MatrixPanels(entries, *keys) if len(keys) == 2 else LossPanels(entries, keys[0], log_y)
    ties = [f"Along the x axis, {k} is {', '.join(map(show, v))}." for k, v in tied(entries, keys).items()]

    def inscribe(figure: Figure, caption: Iterator[str], usual_width: float) -> None:
        width, words = figure.get_figwidth(), " ".join([*caption, *ties, *results.warnings()])
        title = (
            fixed_settings(entries).replace(" = ", "\N{NBSP}=\N{NBSP}")
            if finish.title is None
            else finish.title
        )
        if title:
            figure.suptitle(
                textwrap.fill(title, int(11 * max(width, usual_width / 2))).replace("\N{NBSP}", " "), size=11
            )
        if finish.size:
            print(words, file=sys.stderr)
        else:
            figure.supxlabel(textwrap.fill(words, int(14 * width)), size=8.5, color="#444444")
        finish.apply(figure, usual_width)

    every = list(pages(entries, keys))
    for number, page in enumerate(every, 1):
        width, height = panels.size(page)
        with _saved(_numbered(path, number), *finish.size or (width, 0.7 + height * len(page))) as figure:
            _overview(figure, panels, page)
            inscribe(figure, panels.caption(entries), width)
        yield _numbered(path, number)
    if isinstance(panels, LossPanels) and panels.crowded and not finish.size:
        for number, page in enumerate((part for whole in every for part in band_pages(panels, whole)), 1):
            with _saved(_numbered(path, number, "_bands"), *bands_size(panels, page)) as figure:
                draw_bands(figure, panels, page)
                inscribe(figure, panels.caption(entries, banded=True), figure.get_figwidth())
            yield _numbered(path, number, "_bands")


def _overview(figure: Figure, panels: LossPanels | MatrixPanels, page: Page) -> None:
    columns = max(map(len, page))
    for row, panels_of_row in enumerate(page):
        for column, (title, own) in enumerate(panels_of_row):
            axes = figure.add_subplot(len(page), columns, row * columns + column + 1)
            axes.set_title("\n".join(textwrap.fill(line, 60) for line in title.splitlines()))
            panels.draw(axes, own)
    if isinstance(panels, LossPanels):
        panels.legend(figure)
