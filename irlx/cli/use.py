"""`irlx predict`, `recommend`, `compare` and `recover`, which take saved fits."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.cli.options import Columns, Ignored, Jobs, Missing, NotMissing, pairs

Fitted = Annotated[Path, Argument(metavar="FIT", help="The folder that irlx fit wrote.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the tables and the figure.")]
Transitions = Annotated[Path | None, Option(metavar="FILE", help="In place of the fit's.")]
Features = Annotated[Path | None, Option(metavar="FILE", help="In place of the fit's; the same columns.")]
Choices = Annotated[Path | None, Option(metavar="FILE", help="New menus with their features, in long form.")]
Subject = Annotated[str | None, Option(metavar="NAME", help="One of the fit's. Default: a new subject.")]
Weights = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="FEATURE=VALUE",
        help="Change a weight, a parameter, or a STATE's or STATE,ACTION's reward.",
    ),
]
Start = Annotated[
    Path | None, Option(metavar="FILE", help="state, probability. Default: where the demonstrations began.")
]
Terminal = Annotated[
    list[str] | None, Option(metavar="STATE", help="Where the new transitions end. Default: as in the fit.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace this command's earlier answer in DIR.")]


def _answer(question: str, fit: Path, out: Path, overwrite: bool, given: dict[str, Any]) -> None:
    """Put the `question` to the fit, with the options `given`."""
    from irlx.api import PREDICTION_FILES, RECOMMENDATION_FILES, save
    from irlx.files.output import OutputFolder
    from irlx.fitting.folder import load
    from irlx.fitting.progress import progress_bar

    with progress_bar("reading"):
        fitted = load(fit)
    files = PREDICTION_FILES if question == "predict" else RECOMMENDATION_FILES
    inputs = [path for path in (*given.values(), *(given.get("policy") or ())) if isinstance(path, Path)]
    OutputFolder(out, files, overwrite).check(inputs, files.sometimes)
    given["set"] = pairs("--set", given["set"], "FEATURE=VALUE, as in --set price=-2", last=True)
    given["columns"] = pairs("--column", given["columns"])
    found = getattr(fitted, question)(
        **{name: x for name, x in given.items() if x is not None}, progress=True
    )
    try:
        with progress_bar("writing"):
            save(found, out, overwrite=overwrite)
    finally:
        print(found)  # after saving, which a closed pipe must not prevent
    print(f"\nThe full tables and the figure are in {out}")
    if fitted.converged is False:
        raise Exit(3)


def predict(
    fit: Fitted,
    out: Out,
    transitions: Transitions = None,
    features: Features = None,
    choices: Choices = None,
    subject: Subject = None,
    weights: Weights = None,
    start: Start = None,
    terminal: Terminal = None,
    column: Columns = None,
    ignore: Ignored = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict what the fitted agent would do if something changed. For example:

    \b
      irlx predict fit --set price=-2 --out cheaper

    If the fit did not converge, the prediction is still written, and exits with status 3.
    """
    world = dict(transitions=transitions, features=features, choices=choices, start=start, terminal=terminal)
    reading = dict(columns=column, ignore=ignore, missing=missing, not_missing=not_missing)
    _answer("predict", fit, out, overwrite, {**world, **reading, "subject": subject, "set": weights})


def recommend(
    fit: Fitted,
    out: Out,
    policy: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A policy to score: state, action, perhaps probability. Repeat for more."
        ),
    ] = None,
    caution: Annotated[
        float | None, Option(metavar="LEVEL", help="Guard against the worst draws: at 0.95, the worst 5%.")
    ] = None,
    transitions: Transitions = None,
    features: Features = None,
    choices: Choices = None,
    subject: Subject = None,
    weights: Weights = None,
    start: Start = None,
    terminal: Terminal = None,
    column: Columns = None,
    ignore: Ignored = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the best policy for what the agent wants, and score it beside the demonstrated one and yours.

    \b
      irlx recommend fit --policy current.csv --caution 0.95 --out advice

    If the fit did not converge, the answer is still written, and exits with status 3.
    """
    world = dict(transitions=transitions, features=features, choices=choices, start=start, terminal=terminal)
    reading = dict(columns=column, ignore=ignore, missing=missing, not_missing=not_missing)
    asked = dict(subject=subject, set=weights, policy=policy, caution=caution)
    _answer("recommend", fit, out, overwrite, {**world, **reading, **asked})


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
