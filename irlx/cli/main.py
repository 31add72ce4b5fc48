"""The entry point, and the exit status of each way to fail."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from irlx.cli.ask import ask
from irlx.cli.completion import step_past_equals
from irlx.cli.elicit import elicit
from irlx.cli.fit import fit
from irlx.cli.results import plot, report
from irlx.cli.run import run
from irlx.cli.simulate import simulate
from irlx.cli.use import compare, predict, recommend, recover
from irlx.errors import ConvergenceWarning, InputError

# Importing and compiling make millions of objects, and little garbage.
COLLECT_EVERY = 10_000


class Command(TyperCommand):
    """Refuses a repeated option that takes one value, where the parser would keep the last alone."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: Any = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            if times == 1 or option.multiple or ctx.resilient_parsing:
                continue
            if not option.is_flag or option.secondary_opts:  # a plain flag has no value to lose
                name = " or ".join([*option.opts, *option.secondary_opts])
                raise InputError(f"{name} is given {times} times, but takes one value. Give it once.")
        return super().parse_args(ctx, args)


app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (run, plot, report, fit, predict, recommend, compare, recover, simulate, ask, elicit):
    app.command(cls=Command)(command)


@app.callback()
def irlx() -> None:
    """Bayesian inverse reinforcement learning in finite MDPs."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 on success, 2 for bad input, 1 for a failed run, and 130 after Ctrl-C (Typer's doing)."""
    gc.set_threshold(COLLECT_EVERY)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin, and the cores are for our chains
    atexit.register(gc.freeze)  # a last collection of the libraries' objects would delay Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a label's letters
    step_past_equals()
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # each answer says so
            app(arguments, prog_name="irlx")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    sys.exit(0)
