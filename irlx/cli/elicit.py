"""`irlx elicit`."""

import io
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from irlx.cli.options import Columns, Ignored, Jobs, Kind, Missing, NotMissing, Terminal, pairs
from irlx.cores import usable_cores
from irlx.errors import InputError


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
    model: Annotated[
        str | None, Option(metavar="FILE|NAME", help="Measure its parameters, by choices from --menus.")
    ] = None,
    menus: Annotated[
        Path | None, Option(metavar="FILE", help="As the choices of irlx fit, with nothing chosen.")
    ] = None,
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Display it, though it is no feature. Repeat for more."),
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Who answers. A folder can hold several.")
    ] = None,
    web: Annotated[bool, Option("--web", help="Serve a whole study in the browser.")] = False,
    host: Annotated[str | None, Option(metavar="HOST", help="With --web. Default: 127.0.0.1.")] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="PORT", help="With --web. Default: 8000.")
    ] = None,
    participants: Annotated[
        int | None, Option(min=1, max=100_000, metavar="N", help="With --web, the most. Default: 1,000.")
    ] = None,
    code: Annotated[
        str | None, Option(metavar="TEXT", help="With --web, everyone's completion code. Default: one each.")
    ] = None,
    introduction: Annotated[
        Path | None, Option(metavar="FILE", help="With --web, the text of the first page.")
    ] = None,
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

    Keys, as for irlx fit: gamma, reward, agent, prior, eta_prior, reference, seed; and bend. For example:

    \b
      irlx elicit --options flats.csv --out flats
      irlx elicit --model hyperbolic --menus delays.csv --web --out study
      irlx elicit reward=state --transitions transitions.csv --kind comparison --out me
    """
    from irlx.api import from_gym
    from irlx.cli.compose import compose, gym_options
    from irlx.elicit.acquisition.questions import answered
    from irlx.elicit.conversation.conversation import Conversation
    from irlx.elicit.conversation.menus import topic_of_menus
    from irlx.elicit.conversation.record import Record
    from irlx.elicit.conversation.topic import Topic, read_world
    from irlx.files.answer_table import ANSWERS
    from irlx.files.naming import Naming
    from irlx.files.options import read_options
    from irlx.text import bullets

    config = compose("elicit", settings or [])
    reading: dict[str, Any] = {"columns": pairs("--column", column), "ignore": ignore or ()}
    reading |= {"missing": missing or (), "not_missing": not_missing or ()}
    gym, env = gym_options(gym, config.pop("env"), "elicit")
    if sum(source is not None for source in (options, menus, transitions, gym)) != 1:
        raise InputError("Give one of --options FILE, --menus FILE, --transitions FILE and --gym ID.")
    if options and (features or terminal or kind == "action"):
        raise InputError("--options holds its own features, and its options are compared two at a time.")
    if (model is None) != (menus is None) or (menus and (features or terminal or kind == "comparison")):
        raise InputError(
            "--model and --menus go together, and with no --features, --terminal or comparisons."
        )
    served: dict[str, Any] = {
        "host": host,
        "port": port,
        "participants": participants,
        "code": code,
        "introduction": introduction,
    }
    idle: dict[str, Any] = {"subject": subject, "jobs": jobs} if web else served
    idle |= {} if options or menus else {"show": show}
    for name in (name for name, value in idle.items() if value is not None):
        where = "--options or --menus" if name == "show" else "the terminal" if web else "--web"
        raise InputError(f"--{name} would be ignored: it is for {where}. Leave it out.")
    kind = kind or ("comparison" if options else "action")
    if menus:
        topic = topic_of_menus(menus, model, config, reading, show or ())
    else:
        naming, shown = Naming(**reading), None
        if options:
            study, shown = read_options(options, naming, show or ())
        else:
            study = read_world(transitions or from_gym(gym, **env), features, terminal or (), naming)
        naming.check()
        topic = Topic.of(study, config, kind == "action" or (out / ANSWERS).exists(), shown)
    inputs = [path for path in (options, menus, transitions, features) if path]
    record, notes = Record(out, topic, (subject or "").strip()), bullets("Notes", topic.study.notes)
    if web:
        try:
            from irlx.elicit.web.server import serve
            from irlx.elicit.web.study import Plan
        except ModuleNotFoundError as error:
            raise InputError(
                f'--web needs {error.name}. In the irlx folder, run: pip install ".[web]"'
            ) from None
        try:
            text = introduction.read_text(encoding="utf-8-sig") if introduction else ""
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read {introduction} as UTF-8 text: {error}") from None
        with record.opened(inputs, web=True):
            print(*notes, "Getting ready...", sep="\n", flush=True)
            plan = Plan(kind, questions, participants or Plan(kind).participants, code, text)
            return serve(record, plan, host or "127.0.0.1", 8000 if port is None else port)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig" if not sys.stdin.isatty() else None, errors="replace")
    with record.opened(inputs) as answers:
        resuming = [f"Resuming after question {len(answers):,}."] if answers else []
        print(*notes, *resuming, "Getting ready...", sep="\n", flush=True)
        try:
            conversation = Conversation(topic, record, kind, jobs or usable_cores(), sys.stdin)
            print(conversation.hold(answers, questions))
            if not answered(answers):
                record.save_fit(None)
                return print("There is no answer to fit yet.")
            record.save_fit(fitted := topic.fit(answers, jobs))
        except KeyboardInterrupt:
            resume = "The same command resumes, and writes their fit when you quit."
            print(f"\nYour answers are in {out / ANSWERS}. {resume}", file=sys.stderr)
            raise
    print(f"\n{fitted}\n\nThe answers are in {out / ANSWERS}, and the fit in {out / 'fit'}")
    if fitted.converged is False:
        raise Exit(3)
