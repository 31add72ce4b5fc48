"""`irlx ask` and `irlx elicit`."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from irlx.cli.options import Columns, Ignored, Jobs, Missing, NotMissing, Terminal, pairs
from irlx.cores import usable_cores
from irlx.errors import InputError

Kind = Literal["action", "comparison"]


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
        file.check(also=[beside.name] if (kind or default_kind(fitted.study)) == "comparison" else [])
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


def elicit(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the answers and the fit.")],
    settings: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    options: Annotated[
        Path | None, Option(metavar="FILE", help="option, then features: things to choose between.")
    ] = None,
    transitions: Annotated[Path | None, Option(metavar="FILE", help="As for irlx fit.")] = None,
    gym: Annotated[str | None, Option(metavar="ID", help="Take the transitions from Gymnasium.")] = None,
    features: Annotated[Path | None, Option(metavar="FILE", help="As for irlx fit.")] = None,
    terminal: Terminal = None,
    kind: Annotated[Kind | None, Option(help="Default: action; with --options, comparison.")] = None,
    questions: Annotated[
        int | None,
        Option(
            min=1, max=10_000, metavar="N", help="Go on to N answers. Default: until more would gain little."
        ),
    ] = None,
    column: Columns = None,
    ignore: Ignored = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
    jobs: Jobs = None,
) -> None:
    """Find out what you want, by asking. Each answer is saved at once, and the same command resumes.

    Keys, as for irlx fit: gamma, reward, agent, prior, eta_prior, reference, seed. For example:

    \b
      irlx elicit --options flats.csv --out flats
      irlx elicit reward=state --transitions transitions.csv --kind comparison --out me
    """
    from irlx.api import from_gym
    from irlx.cli.compose import compose, gym_options
    from irlx.elicit.conversation.conversation import Conversation
    from irlx.elicit.conversation.record import ANSWERS, Record
    from irlx.elicit.conversation.topic import Topic, read_world
    from irlx.files.naming import Naming
    from irlx.files.options import read_options
    from irlx.text import bullets

    config = compose("elicit", settings or [])
    naming = Naming(pairs("--column", column), ignore or (), "", missing or (), not_missing or ())
    gym, env = gym_options(gym, config.pop("env"), "elicit")
    if sum(source is not None for source in (options, transitions, gym)) != 1:
        raise InputError("Give one of --options FILE, --transitions FILE and --gym ID.")
    if options and (features or terminal or kind == "action"):
        raise InputError("--options holds its own features, and its options are compared two at a time.")
    if options:
        study = read_options(options, naming)
    else:
        study = read_world(transitions or from_gym(gym, **env), features, terminal or (), naming)
    naming.check()
    kind = kind or ("comparison" if options else "action")
    topic = Topic.of(study, config, bool(options), kind == "action" or (out / ANSWERS).exists())
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig" if not sys.stdin.isatty() else None, errors="replace")
    inputs = [path for path in (options, transitions, features) if path]
    with (record := Record(out, topic)).opened(inputs) as answers:
        resuming = [f"Resuming after question {len(answers):,}."] if answers else []
        print(*bullets("Notes", study.notes), *resuming, "Getting ready...", sep="\n", flush=True)
        try:
            conversation = Conversation(topic, record, kind, jobs or usable_cores(), sys.stdin)
            print(conversation.hold(answers, questions))
            if all(answer.pick is None for answer in answers):
                record.save_fit(None)
                return print("There is no answer to fit yet.")
            record.save_fit(fitted := topic.fit(answers, record.paths, record.labels, jobs))
        except KeyboardInterrupt:
            resume = "The same command resumes, and writes their fit when you quit."
            print(f"\nYour answers are in {out / ANSWERS}. {resume}", file=sys.stderr)
            raise
    print(f"\n{fitted}\n\nThe answers are in {out / ANSWERS}, and the fit in {out / 'fit'}")
    if fitted.converged is False:
        raise Exit(3)
