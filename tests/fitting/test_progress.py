"""What the progress bar says, on a made-up clock."""

import numba
import pytest
from numba.core import event

from irlx.fitting import progress


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress.tqdm, "update", lambda bar, n: (setattr(bar, "n", bar.n + n), bar.refresh()))
    return now


def last_line(capsys):
    return capsys.readouterr().err.rpartition("\r")[2]


def test_the_bar_says_that_it_is_compiling_and_gives_no_estimate(clock, capsys):
    with progress.progress_bar("fit", True) as show:
        show(1, 1000, "warming up")
        numba.njit(lambda: 1)()
        line = last_line(capsys)
        assert line.startswith("fit: compiling") and "<" not in line and "%" not in line
        show(2, 1000, "warming up")
        assert "%|" in last_line(capsys)


def test_the_estimate_leaves_out_compiling_and_earlier_phases(clock, capsys):
    with progress.progress_bar("fit", True) as show:
        show(0, 100, "first")
        with event.trigger_event("numba:compile"):
            with event.trigger_event("numba:compile"):
                clock[0] += 30
            clock[0] += 30
        clock[0] += 1
        show(10, 100, "first")
        assert "<00:09, first" in last_line(capsys)
        clock[0] += 500
        show(0, 100, "second")
        assert "<?, second" in last_line(capsys)
        clock[0] += 4
        show(50, 100, "second")
        assert "<00:04, second" in last_line(capsys)
