"""`irlx predict` and `irlx compare`, which take saved fits."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.cli.options import Columns, Ignored, Jobs, Missing, NotMissing, pairs


def predict(
    fit: Annotated[Path, Argument(metavar="FIT", help="The folder that irlx fit wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables and the figure.")],
    transitions: Annotated[Path | None, Option(metavar="FILE", help="In place of the fit's.")] = None,
    features: Annotated[
        Path | None, Option(metavar="FILE", help="In place of the fit's; the same columns.")
    ] = None,
    choices: Annotated[
        Path | None, Option(metavar="FILE", help="New menus with their features, in long form.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="One of the fit's. Default: a new subject.")
    ] = None,
    weights: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="FEATURE=VALUE",
            help="Change a weight, a parameter, or a STATE's or STATE,ACTION's reward.",
        ),
    ] = None,
    start: Annotated[
        Path | None,
        Option(metavar="FILE", help="state, probability. Default: where the demonstrations began."),
    ] = None,
    terminal: Annotated[
        list[str] | None,
        Option(metavar="STATE", help="Where the new transitions end. Default: as in the fit."),
    ] = None,
    column: Columns = None,
    ignore: Ignored = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier prediction in DIR.")] = False,
) -> None:
    """Predict what the fitted agent would do if something changed. For example:

    \b
      irlx predict fit --set price=-2 --out cheaper

    If the fit did not converge, the prediction is still written, and exits with status 3.
    """
    from irlx.api import PREDICTION_FILES, save
    from irlx.files.output import OutputFolder
    from irlx.fitting.folder import load
    from irlx.fitting.progress import progress_bar

    with progress_bar("reading"):
        fitted = load(fit)
    inputs = [path for path in (transitions, features, choices, start) if path]
    OutputFolder(out, PREDICTION_FILES, overwrite).check(inputs, PREDICTION_FILES.sometimes)
    changed: Any = pairs("--set", weights, "FEATURE=VALUE, as in --set price=-2", last=True)
    prediction = fitted.predict(
        transitions,
        features=features,
        choices=choices,
        subject=subject,
        set=changed,
        start=start,
        terminal=terminal or (),
        columns=pairs("--column", column),
        ignore=ignore or (),
        missing=missing or (),
        not_missing=not_missing or (),
        progress=True,
    )
    try:
        with progress_bar("writing"):
            save(prediction, out, overwrite=overwrite)
    finally:
        print(prediction)  # after saving, which a closed pipe must not prevent
    print(f"\nThe full tables and the figure are in {out}")
    if fitted.converged is False:
        raise Exit(3)


def compare(
    fits: Annotated[
        list[Path], Argument(metavar="FIT FIT...", help="Folders of fits of the same decisions.")
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    unit: Annotated[
        str | None,
        Option(
            "--unit",
            metavar="UNIT",
            help="decision, episode, subject or holdout. Default: the coarsest that a fit needs.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier comparison in FILE.")] = False,
    jobs: Jobs = None,
) -> None:
    """Rank fits by how well they predict decisions that were left out.

    If a fit did not converge, the table is still given, and the command exits with status 3.
    """
    from irlx.files.output import OutputFile
    from irlx.fitting.compare import compare
    from irlx.report.comparison import compare_text

    if file := out and OutputFile(out, "table", overwrite):
        file.check()
    table = compare(fits, unit=unit, threads=jobs, progress=True)  # type: ignore[arg-type]
    try:
        if file:
            file.write_tables({file.name: table})
    finally:
        print(compare_text(table))
    if table.attrs["unconverged"]:
        raise Exit(3)


def recover(
    fits: Annotated[list[Path], Argument(metavar="FIT...", help="Folders of fits of the same decisions.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables, the figure and each run.")],
    runs: Annotated[int, Option(metavar="N", help="Data sets to simulate from each fit.")] = 20,
    seed: Annotated[int, Option(metavar="N", help="Another gives other data sets.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a recovery of other fits in DIR.")
    ] = False,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Runs at once. Default: all cores.")] = None,
) -> None:
    """Simulate from a fit with your own design, fit again, and show how well each parameter comes back.

    With several fits, it also shows how often `compare` picks the one that made the data. After an interruption, or
    with more --runs, the same command goes on from the runs that DIR holds.
    """
    from irlx.cores import usable_cores
    from irlx.recovery.recover import recover

    found = recover(
        fits,
        runs=runs,
        seed=seed,
        out=out,
        overwrite=overwrite,
        processes=jobs or usable_cores(),
        progress=True,
    )
    print(f"{found}\n\nThe full tables and the figure are in {out}")
    if found.summary["unconverged"]:
        raise Exit(3)
