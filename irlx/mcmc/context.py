"""How a method is run, as opposed to what it computes."""

from collections.abc import Callable
from dataclasses import dataclass


def _quiet(done: int, total: int, status: str) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Context:
    """The defaults suit one trial of a sweep. Results do not depend on `threads` or `progress`."""

    threads: int = 1  # chains run at once
    check_all_up_to: int = 64  # weights; with more, diagnostics cover a random subset
    check_subset: int = 64  # the size of that subset
    kept_draws: int = 1000  # at most, over all chains
    progress: Callable[[int, int, str], None] = _quiet  # steps done, steps now planned, a short status


THOROUGH = {"check_all_up_to": 4000, "check_subset": 400, "kept_draws": 8000}
