"""A conversation that earlier code began goes on."""

import io
import shutil
from pathlib import Path

from tests.helpers import ROOT, irlx_command, summary_of

RELEASED = ROOT / "tests/released"


def test_it_resumes_with_every_answer_and_path(monkeypatch):
    shutil.copytree(RELEASED / "elicit", "old")
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda *_: None)
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    tables = [f"--{name}={RELEASED / 'inputs' / name}.csv" for name in ("transitions", "features")]
    said = irlx_command("elicit gamma=0.8 --kind comparison --questions 5 --out old", *tables).out
    assert "Question 6." in said and "Question 5." not in said
    for name in ("answers.csv", "paths.csv"):
        assert Path("old", name).read_text().startswith((RELEASED / "elicit" / name).read_text())
    assert len(Path("old/answers.csv").read_text().splitlines()) == 1 + 6
    assert summary_of("old/fit")["decisions"] == 2 and summary_of("old/fit")["comparisons"]["count"] == 3
