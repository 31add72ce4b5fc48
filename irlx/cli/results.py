"""`irlx plot` and `irlx report`, which read results folders."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from irlx.cli.options import pairs
from irlx.errors import InputError

if TYPE_CHECKING:
    from irlx.experiments.results import Results


Metric = Annotated[str, Option("--y", metavar="METRIC", help="The loss, or one of the run's `metrics`.")]


def _read(folder: Path) -> "Results":
    from irlx.experiments.results import Results

    results = Results.read(folder)
    for warning in results.warnings():
        print(f"{folder}: {warning}", file=sys.stderr)
    if results.rows.empty:
        raise InputError(f"{folder} has no finished rows, so there is nothing to show.")
    return results


def plot(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder of `irlx run`.")],
    x: Annotated[
        str | None,
        Option("--x", metavar="COLUMN", help="A column or config key, or seconds.  [default: the swept one]"),
    ] = None,
    y: Metric = "loss",
    methods: Annotated[str | None, Option(metavar="a,b", help="Draw only these methods.")] = None,
    log_y: Annotated[
        bool | None,
        Option("--log-y/--linear-y", help="The scale of y.  [default: log if the means are far apart]"),
    ] = None,
    file_format: Annotated[Literal["png", "pdf", "svg"], Option("--format")] = "png",
    size: Annotated[
        str | None, Option(metavar="WxH", help="In inches. The caption is then printed, and not drawn.")
    ] = None,
    title: Annotated[
        str | None, Option(metavar="TEXT", help='In place of the fixed settings. "" is none.')
    ] = None,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Another name for a line, a value or an axis.")
    ] = None,
) -> None:
    """Draw the loss, or another metric, against the swept setting, into DIR/figures."""
    from irlx.figures.finish import Finish
    from irlx.figures.sweep import draw_sweep

    chosen = None if methods is None else [name.strip() for name in methods.split(",")]
    finish = Finish.parse(size, title, pairs("--rename", rename, "OLD=NEW", last=True))
    for path in draw_sweep(_read(folder), x, y, chosen, log_y, file_format, finish):
        print(path)


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Results folders of `irlx run`.")],
    against: Annotated[
        str | None,
        Option(metavar="METHOD", help="Test whether this one beats every other, in place of the claims."),
    ] = None,
    y: Metric = "loss",
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The file.  [default: report.md or report.tex in DIR, or beside several]"
        ),
    ] = None,
    form: Annotated[Literal["markdown", "latex"], Option("--format")] = "markdown",
) -> None:
    """Tabulate the losses, and judge the paper's claims by them."""
    from irlx.experiments.report import Report
    from irlx.experiments.report_file import ReportFile, is_report

    found = {folder.resolve(): folder for folder in folders}
    parents = {path.parent for path in found}
    words = ["report", *([y] if y != "loss" else []), *(["against", against] if against else [])]
    stem = re.sub(r"\W+", "_", "_".join(words))[:200]  # each choice of options has its own file
    if out is None:
        beside = Path(os.path.relpath(min(parents))) if len(parents) == 1 else Path()
        out = (beside if len(found) > 1 else folders[0]) / f"{stem}.{'tex' if form == 'latex' else 'md'}"
    file = ReportFile(out)
    if len(found) > 1:  # `irlx report results/*` also names earlier reports
        found = {k: v for k, v in found.items() if not (k.is_file() and is_report(k))}
    common = os.path.commonpath(list(parents))
    named = {path.relative_to(common).as_posix(): _read(folder) for path, folder in found.items()}
    written = Report(named, y, against)
    print(written.text())
    try:
        kept = file.write(written.written(form))
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Name another file with --out.") from None
    aside = f". The earlier one may hold changes of yours, and is now {kept}" if kept else ""
    print(f"\nWrote {out}{aside}", file=sys.stderr)
