"""The entry point, and the exit status of each way to fail."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from irlx.cli.ask import ask, elicit
from irlx.cli.completion import step_past_equals
from irlx.cli.fit import fit
from irlx.cli.results import plot, report
from irlx.cli.run import run
from irlx.cli.simulate import simulate
from irlx.cli.use import compare, predict
from irlx.errors import InputError

# Importing and compiling make millions of objects, and little garbage. But it must stay below a chunk's rows, as
# pandas 2 frees a chunk's text only in a collection.
COLLECT_EVERY = 10_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run)
app.command()(plot)
app.command()(report)
app.command()(fit)
app.command()(predict)
app.command()(compare)
app.command()(simulate)
app.command()(ask)
app.command()(elicit)


@app.callback()
def irlx() -> None:
    """Bayesian inverse reinforcement learning in finite MDPs."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 on success, 2 for bad input, 1 for a failed run, and 130 after Ctrl-C (Typer's doing)."""
    gc.set_threshold(COLLECT_EVERY)
    atexit.register(gc.freeze)  # a last collection of the libraries' objects would delay Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a label's letters
    step_past_equals()
    try:
        app(arguments, prog_name="irlx")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    sys.exit(0)
