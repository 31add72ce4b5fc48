"""`irlx fit`."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from irlx.errors import ConvergenceWarning, InputError


def fit(
    demos: Annotated[
        Path, Option(metavar="FILE", help="state, action; perhaps episode, subject, count, chosen.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables and figures.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    transitions: Annotated[
        Path | None,
        Option(metavar="FILE", help="state, action, next_state, probability; perhaps terminated, available."),
    ] = None,
    gym: Annotated[str | None, Option(metavar="ID", help="Take the transitions from Gymnasium.")] = None,
    features: Annotated[
        Path | None, Option(metavar="FILE", help="state, perhaps action and next_state, then the features.")
    ] = None,
    terminal: Annotated[
        list[str] | None, Option(metavar="STATE", help="A state where episodes end. Repeat for more.")
    ] = None,
    holdout: Annotated[Path | None, Option(metavar="FILE", help="Further demonstrations to score.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="OURS=YOURS", help="Your name for a column, as in state=bin. Repeat for more."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out of every table. Repeat for more.")
    ] = None,
    independent: Annotated[
        bool, Option("--independent", help="The rows are separate decisions, not paths.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier fit in DIR.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Chains at once. Default: all cores.")
    ] = None,
) -> None:
    """Infer what an agent wants from your own CSV, Excel or Parquet files.

    Keys: gamma (0.95), method (hmc), reward (state_action or state), agent (softmax), prior, eta_prior,
    present_bias, seed, and fields such as method.chains or prior.scale. For example:

    \b
      irlx fit gamma=0.9 --transitions transitions.csv --demos demos.csv --out fit

    A fit that did not converge is still written, and exits with status 3.
    """
    from irlx.api import FIT_FILES, from_gym, save
    from irlx.cli.compose import compose
    from irlx.files.output import OutputFolder
    from irlx.fitting.infer import fit

    config = compose("fit", settings or [])
    env = config.pop("env") or {}
    if env.pop("name", "gym") != "gym":
        raise InputError(
            "fit takes only env=gym. For another environment, write its files with irlx simulate."
        )
    if gym is None:
        gym = env.get("id")
    env.pop("id", None)
    if (transitions is None) == (gym is None):
        raise InputError("Give either --transitions FILE or --gym ID.")
    if env and gym is None:
        raise InputError(f"env.{next(iter(env))} goes with --gym.")
    inputs = [path for path in (transitions, demos, features, holdout) if path]
    OutputFolder(out, FIT_FILES, overwrite).check(inputs, also=["weights.csv"] if features else [])
    columns = _columns(column or [])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the answer opens with it
        result = fit(
            transitions or from_gym(str(gym), **env),
            demos,
            features=features,
            holdout=holdout,
            terminal=terminal or (),
            independent=independent,
            columns=columns,
            ignore=ignore or (),
            threads=jobs,
            progress=True,
            **config,
        )
    try:
        save(result, out, overwrite=overwrite)
    finally:
        print(result)  # after saving, which a closed pipe must not prevent
    print(f"\nThe full tables and the figures are in {out}")
    if result.converged is False:
        raise Exit(3)


def _columns(options: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for option in options:
        ours, _, yours = option.partition("=")
        if not ours or not yours:
            raise InputError(f"--column {option}: write OURS=YOURS, as in --column state=bin.")
        if columns.setdefault(ours, yours) != yours:
            raise InputError(f"--column names {ours!r} twice.")
    return columns
