"""A progress bar on standard error, which short fits never show."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from numba.core.event import Listener, install_listener
from tqdm import tqdm

from irlx.mcmc.context import Progress

DELAY = 2.0  # seconds
RUNNING = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<?{postfix}"  # the estimate replaces the "?"
COMPILING = "{desc}: compiling, which later runs will skip | {elapsed}"


class _Display(Listener):
    """It estimates the time left from the present phase alone, on a clock that stops while Numba compiles."""

    def __init__(self, bar: Any) -> None:
        self.bar, self.left = bar, "?"
        self.compiling = 0  # compilations under way, one inside another
        self.paused_at = self.paused_for = 0.0
        self.phase: tuple[float, int] | None = None  # the clock and the work done when it was first reported

    def on_start(self, _: Any) -> None:
        if not self.compiling:
            self.paused_at = monotonic()
        self.compiling += 1
        self._draw(self.bar.n)

    def on_end(self, _: Any) -> None:
        self.compiling -= 1
        if not self.compiling:
            self.paused_for += monotonic() - self.paused_at

    def show(self, done: int, total: int, status: str) -> None:
        now, total = (self.paused_at if self.compiling else monotonic()) - self.paused_for, max(total, done)
        if self.phase is None or done < self.bar.n or total != self.bar.total:
            self.phase = now, done
        seconds, gained = now - self.phase[0], done - self.phase[1]
        self.left = tqdm.format_interval(seconds * (total - done) / gained) if gained > 0 else "?"
        self.bar.total = total
        self.bar.set_postfix_str(status, refresh=False)
        self._draw(done)

    def _draw(self, done: int) -> None:
        self.bar.bar_format = COMPILING if self.compiling else RUNNING.replace("?", self.left)
        self.bar.update(done - self.bar.n)


@contextmanager
def progress_bar(name: str, shown: bool) -> Iterator[Progress]:
    """Gives `show(done, total, status)`. A fall in `done`, or a new `total`, begins a new phase."""
    if not shown:
        yield lambda done, total, status: None
        return
    interval = 0.2 if sys.stderr.isatty() else 10.0  # a log file keeps every update
    pace: dict[str, Any] = {"delay": DELAY, "mininterval": interval, "maxinterval": interval, "miniters": 0}
    with tqdm(desc=name, total=1, leave=False, bar_format=RUNNING, **pace) as bar:
        display = _Display(bar)
        # The passes within a long compilation keep the elapsed time moving.
        with install_listener("numba:compile", display), install_listener("numba:run_pass", display):
            yield display.show
