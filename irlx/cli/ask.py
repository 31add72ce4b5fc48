"""`irlx ask`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from irlx.cli.options import Kind


def ask(
    fit: Annotated[Path, Argument(metavar="FIT", help="The folder that irlx fit wrote.")],
    kind: Annotated[Kind | None, Option(help="Default: action, unless the fit has only comparisons.")] = None,
    number: Annotated[int, Option(min=1, max=100, metavar="N", help="Of questions, at most.")] = 5,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Whom to ask. Default: a new subject.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another seed makes up other paths.")] = 0,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write them as CSV, with any paths in a file beside it."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier questions in FILE.")] = False,
) -> None:
    """List the questions whose answers would most improve a fit's policy.

    If the fit did not converge, they are still given, and the command exits with status 3.
    """
    import pandas as pd

    from irlx.elicit.ask import default_kind
    from irlx.files.output import OutputFile
    from irlx.fitting.folder import load
    from irlx.fitting.progress import progress_bar

    with progress_bar("reading"):
        fitted = load(fit)
    if out:
        beside = out.parent / f"{out.stem}_paths.csv"
        file = OutputFile(out, "table", overwrite, [beside.name])
        has_paths = (kind or default_kind(fitted.study)) == "comparison" and not fitted.study.items
        file.check(also=[beside.name] if has_paths else [])
    with progress_bar("ask"):
        table = fitted.ask(kind, number, subject=subject, seed=seed)
    try:
        if out:
            paths = {beside.name: pd.DataFrame(table.attrs["paths"])} if "paths" in table.attrs else {}
            file.write_tables({out.name: table} | paths)
            table.attrs["text"] += f"\n\nWrote {out}" + (f" and {beside}" if paths else "")
    finally:
        print(table.attrs["text"])
    if fitted.converged is False:
        raise Exit(3)
