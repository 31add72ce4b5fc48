"""`irlx fit`."""

import gc
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.cli.options import Columns, Ignored, Jobs, Missing, NotMissing, Terminal, pairs
from irlx.errors import ConvergenceWarning, InputError

COLLECT_EVERY = 400_000  # objects. One fit leaves little garbage, and looking for it slows a small one


def fit(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the tables and figures.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    demos: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="state, action; perhaps episode, subject, task, destination, count, chosen. Repeat to stack files.",
        ),
    ] = None,
    transitions: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="state, action, next_state, probability; perhaps terminated, available, task. "
            "Default: estimated from the demos.",
        ),
    ] = None,
    gym: Annotated[str | None, Option(metavar="ID", help="Take the transitions from Gymnasium.")] = None,
    features: Annotated[
        Path | None,
        Option(metavar="FILE", help="state, perhaps task, action and next_state, then the features."),
    ] = None,
    terminal: Terminal = None,
    choices: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="One-step choices, long or wide, in place of the files above: state, action, and chosen, rank or "
            "count; perhaps subject, available; then the features. Repeat to stack files.",
        ),
    ] = None,
    comparisons: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="better, worse; or first, second, winner. Of plain items, or of --paths. Repeat to stack files.",
        ),
    ] = None,
    paths: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="episode, state, action: the paths that were compared. Repeat for more."),
    ] = None,
    options: Annotated[
        Path | None, Option(metavar="FILE", help="option, then the features of the items that were compared.")
    ] = None,
    answers: Annotated[
        Path | None, Option(metavar="DIR", help="A folder of irlx elicit, in place of the files above.")
    ] = None,
    subjects: Annotated[
        Path | None,
        Option(metavar="FILE", help="subject, then covariates: text for groups, numbers for slopes."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="FILE|NAME",
            help="A utility and its parameters: a YAML file, or a ready model such as prospect or hyperbolic.",
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None, Option("--set", metavar="PARAMETER=VALUE", help="Fix a parameter. Repeat for more.")
    ] = None,
    holdout: Annotated[
        Path | None, Option(metavar="FILE", help="Further demonstrations or choices to score.")
    ] = None,
    column: Columns = None,
    ignore: Ignored = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    constants: Annotated[
        bool, Option("--constants", help="Give each option of the choices a constant.")
    ] = False,
    category: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Its numbers are codes. Repeat for more.")
    ] = None,
    base: Annotated[
        list[str] | None, Option(metavar="COLUMN=LEVEL", help="The level to compare the others with.")
    ] = None,
    covariate: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column of the choices that describes the person.")
    ] = None,
    opt_out: Annotated[str | None, Option(metavar="LABEL", help="The option of choosing none.")] = None,
    drop_incomplete: Annotated[
        bool, Option("--drop-incomplete", help="Leave out subjects or occasions that lack a value.")
    ] = False,
    independent: Annotated[
        bool, Option("--independent", help="The rows are separate decisions, not paths.")
    ] = False,
    no_data: Annotated[bool, Option("--no-data", help="Save the estimates alone, for sharing.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier fit in DIR.")] = False,
    jobs: Jobs = None,
) -> None:
    """Infer what an agent wants from your own CSV, Excel, Parquet, Stata or SPSS files.

    Keys: gamma (inferred with --features, else 0.95), horizon, method (hmc), reward (state_action or state),
    agent (softmax), prior, eta_prior, present_bias, discount, sophisticated, lapse, memory, types, types_per,
    population, reference, seed, and fields such as method.chains or prior.scale. For example:

    \b
      irlx fit gamma=0.9 --transitions transitions.csv --demos demos.csv --out fit
      irlx fit --choices choices.csv --out fit
      irlx fit --comparisons votes.csv --out fit
      irlx fit --choices gambles.csv --model prospect --out fit

    A fit that did not converge is still written, and exits with status 3.
    """
    gc.set_threshold(COLLECT_EVERY)
    from irlx.api import from_gym, save
    from irlx.cli.coming import files_of_fit
    from irlx.cli.compose import compose, gym_options
    from irlx.files.inputs import refuse_beside_choices
    from irlx.files.naming import Naming
    from irlx.files.output import OutputFolder
    from irlx.fitting.folder import FIT_FILES
    from irlx.fitting.infer import fit
    from irlx.fitting.progress import progress_bar
    from irlx.fitting.written.keys import with_model_file

    config = compose("fit", settings or [])
    gym, env = gym_options(gym, config.pop("env"), "fit")
    if choices:
        refuse_beside_choices({"--gym": gym})
    elif not (demos or comparisons or paths or answers):
        raise InputError(
            "Give either --demos FILE or --choices FILE, or --comparisons FILE, or --answers DIR."
        )
    elif transitions and gym is not None:
        raise InputError("Give --transitions FILE or --gym ID, not both.")
    single: dict[str, Any] = {
        "features": features,
        "subjects": subjects,
        "holdout": holdout,
        "options": options,
    }
    stacks: dict[str, Any] = {"demos": demos, "choices": choices, "comparisons": comparisons, "paths": paths}
    given = {name: [path] if path else [] for name, path in (single | {"transitions": transitions}).items()}
    given |= {name: each or [] for name, each in stacks.items()}
    columns = pairs("--column", column)
    config |= {
        "model": model,
        "set": pairs("--set", fixed, "PARAMETER=VALUE, as in --set rho=1", last=True),
        "columns": columns,
    }
    whole, file = with_model_file(config)
    coming = files_of_fit(
        out,
        whole,
        given,
        gym is not None,
        Naming(whole["columns"], ignore or ()),
        bool(file or whole["discount"] or whole["sophisticated"] or whole["agent"]),
    )
    OutputFolder(out, FIT_FILES, overwrite).check(
        [path for each in given.values() for path in each],
        FIT_FILES.sometimes if answers or no_data else coming,
    )
    lists = {
        "terminal": terminal,
        "ignore": ignore,
        "missing": missing,
        "not_missing": not_missing,
        "category": category,
        "covariate": covariate,
    }
    config |= {
        "constants": constants,
        "opt_out": opt_out,
        "drop_incomplete": drop_incomplete,
        "answers": answers,
    }
    config["base"] = pairs("--base", base, "COLUMN=LEVEL, as in --base brand=dannon")
    config |= single | {name: each or None for name, each in stacks.items()}
    config |= {name: each or () for name, each in lists.items()}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the answer opens with it
        mdp = transitions if gym is None else from_gym(gym, **env)
        result = fit(mdp, independent=independent, threads=jobs, progress=True, **config)
    try:
        print(result, flush=True)  # before the figures, which take a while
    finally:  # a closed pipe must not prevent this
        with progress_bar("writing"):
            save(result, out, overwrite=overwrite, data=not no_data)
    print(f"\nThe {'estimates' if no_data else 'full tables'} and the figures are in {out}")
    if result.subjects is not None and not no_data:
        print(f"Each subject's own estimates are in {out / 'subjects.csv'}")
    if result.converged is False:
        raise Exit(3)
