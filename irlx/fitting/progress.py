"""A line of progress on standard error, which short work never shows.

How much work remains is unknown until the chains have converged. So it gives no share of the whole: only what is being
done, and how far that has come.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic
from typing import Any

from numba.core.event import Listener, install_listener
from tqdm import tqdm

from irlx.mcmc.context import Progress

DELAY, ON_A_TERMINAL, IN_A_LOG = 2.0, 0.25, 3.0  # seconds: before the first line, and between two


class Display(Listener):
    """It estimates the time left from the present phase alone, on a clock that stops while Numba compiles."""

    def __init__(self, name: str) -> None:
        self.name, self.began, self.doing = name, monotonic(), ""
        self.compiling = 0  # compilations under way, one inside another
        self.paused_at = self.paused_for = 0.0
        self.last = 0, 0
        self.phase = 0.0, 0  # the clock and the work done when it was first reported

    def on_start(self, _: Any) -> None:
        if not self.compiling:
            self.paused_at = monotonic()
        self.compiling += 1

    def on_end(self, _: Any) -> None:
        self.compiling -= 1
        if not self.compiling:
            self.paused_for += monotonic() - self.paused_at

    def show(self, done: int, total: int, status: str) -> None:
        """A fall in `done`, or a new `total`, begins a new phase. A `total` of 1 stands for an unknown one."""
        now = (self.paused_at if self.compiling else monotonic()) - self.paused_for
        if done < self.last[0] or total != self.last[1]:
            self.phase = now, done
        seconds, gained, self.last = now - self.phase[0], done - self.phase[1], (done, total)
        if done < total > 1:
            left = f", {tqdm.format_interval(seconds * (total - done) / gained)} left" if gained > 0 else ""
            status = f"{status}: {done:,} of {total:,}{left}"
        self.doing = status

    def line(self) -> str:
        doing = "compiling, which later runs will skip" if self.compiling else self.doing
        return f"{self.name} {tqdm.format_interval(monotonic() - self.began)}" + f" | {doing}" * bool(doing)


def _draw(display: Display, ended: Event) -> None:
    """On a clock of its own, so that no long step falls silent."""
    if ended.wait(DELAY):
        return
    with tqdm(desc=display.line(), bar_format="{desc}", leave=False) as bar:
        while not ended.wait(ON_A_TERMINAL if sys.stderr.isatty() else IN_A_LOG):
            bar.set_description_str(display.line())


@contextmanager
def progress_bar(name: str, shown: bool = True) -> Iterator[Progress]:
    """Gives `show(done, total, status)`."""
    if not shown:
        yield lambda done, total, status: None
        return
    display, ended = Display(name), Event()
    (drawer := Thread(target=_draw, args=(display, ended), daemon=True)).start()
    try:
        with install_listener("numba:compile", display):
            yield display.show
    finally:
        ended.set()
        drawer.join()
