"""The error for a mistake in what the user gave us, and the warning of an answer not to rely on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


class ConvergenceWarning(UserWarning):
    """A fit did not converge. The command line exits with status 3 instead."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them when none is near."""
    options = sorted(known)
    if nearest := get_close_matches(word, options, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(options)}." if options else "It takes none."
