"""What the line of progress says, on a made-up clock."""

import re
from threading import Event

import numpy as np
import pytest
from numba.core import event

import irlx
from irlx.fitting import progress
from scripts.bench.studies import survey


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    return now


def test_the_estimate_leaves_out_compiling_and_earlier_phases(clock):
    display = progress.Display("fit")
    display.show(0, 100, "first")
    with event.install_listener("numba:compile", display), event.trigger_event("numba:compile"):
        with event.trigger_event("numba:compile"):
            clock[0] += 30
        clock[0] += 30
        assert display.line() == "fit 01:00 | compiling, which later runs will skip"
    clock[0] += 1
    display.show(10, 100, "first")
    assert display.line() == "fit 01:01 | first: 10 of 100, 00:09 left"
    clock[0] += 500
    display.show(0, 100, "second")
    assert display.line().endswith("second: 0 of 100")
    clock[0] += 4
    display.show(50, 100, "second")
    assert display.line().endswith("second: 50 of 100, 00:04 left")


def test_a_step_that_reports_nothing_is_still_shown(monkeypatch, capsys):
    assert max(progress.DELAY, progress.IN_A_LOG) < 5
    lines, thrice = [], Event()

    def line(_):
        lines.append(f"line {len(lines)}")
        if len(lines) == 3:
            thrice.set()
        return lines[-1]

    monkeypatch.setattr(progress.Display, "line", line)
    monkeypatch.setattr(progress, "DELAY", 0.0)
    monkeypatch.setattr(progress, "IN_A_LOG", 0.01)
    with progress.progress_bar("fit"):
        assert thrice.wait(60)
    assert "line 2" in capsys.readouterr().err


def test_short_work_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 1e3)
    with progress.progress_bar("fit") as show:
        show(1, 2, "sampling")
    assert not capsys.readouterr().err


def test_no_line_of_a_fit_claims_that_it_is_done(monkeypatch):
    said, show = [], progress.Display.show
    monkeypatch.setattr(
        progress.Display, "show", lambda self, *what: (show(self, *what), said.append(self.line()))
    )
    irlx.fit(**survey(np.random.default_rng(0), 200, 2), progress=True)
    counts = [re.search(r": (\S+) of ([\d,]*\d)", line) for line in said]
    assert any(counts) and all(one[1] != one[2] for one in counts if one) and "%" not in "".join(said)
