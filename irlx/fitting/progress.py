"""A progress bar on standard error, which short fits never show."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

DELAY = 2.0  # seconds


@contextmanager
def progress_bar(name: str, shown: bool) -> Iterator[Callable[[int, int, str], None]]:
    interval = 0.2 if sys.stderr.isatty() else 10.0  # a log file keeps every update
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(
        desc=name,
        total=1,
        disable=not shown,
        delay=DELAY,
        mininterval=interval,
        maxinterval=interval,
        miniters=0,
        leave=False,
        bar_format=layout,
    ) as bar:

        def show(done: int, total: int, status: str) -> None:
            if shown:
                bar.total = max(total, done)
                bar.set_postfix_str(status, refresh=False)
                bar.update(done - bar.n)

        yield show
