"""Statistics and verdicts, on made-up rows whose answers are known."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from irlx.experiments import claims
from irlx.experiments.report import Report
from irlx.experiments.summary import summarise
from scripts.compare_reference import compare
from tests.experiments.helpers import folder_of, made_up
from tests.helpers import ROOT

WORLDS = np.array([10.0, 50, 90, 130, 170])  # so spread out that only pairing can tell methods apart
NOISE = np.array([0.1, -0.1, 0.2, -0.2, 0])


def test_summaries_and_paired_intervals(tmp_path):
    ours, theirs = [1.0, 2, None, 3, 10], [2.0, 2.5, 100, 6, 11]
    results = folder_of(tmp_path, made_up("mh", ours, converged=False), made_up("demonstrator", theirs))
    demonstrator, mh = summarise(results)
    assert (mh.mean, mh.percentile(50), mh.missing, mh.converged) == (4, 2.5, 1, 0)
    assert (mh.se, mh.percentile(90)) == pytest.approx(((50 / 3 / 4) ** 0.5, 7.9))
    assert (mh.unconverged, demonstrator.unconverged) == (True, False)
    gap = mh.minus(demonstrator)
    expected = stats.ttest_rel([1, 2, 3, 10], [2, 2.5, 6, 11]).confidence_interval()
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx(tuple(expected))


def test_each_verdict_follows_the_rows(irlx):
    shifts = {"demonstrator": 1, "lp": -1, "birl": 0.01}
    rivals = [made_up(method, WORLDS + shift + NOISE) for method, shift in shifts.items()]
    results = folder_of(Path("a"), made_up("mh", WORLDS), made_up("mwal", WORLDS[:1] + 99), *rivals)
    verdicts = {finding.against: finding.verdict for finding in claims.samplers_win(summarise(results))}
    assert verdicts == {"demonstrator": "holds", "lp": "fails", "birl": "undecided", "mwal": "undecided"}
    assert "fails: 1.00 [0.804, 1.20]" in irlx("report a").out
    assert "| mh beats lp | fails 1 |" in Path("a/report.md").read_text(encoding="utf-8")


def test_against_judges_the_method_that_is_named(irlx):
    rivals = [made_up("cloning", WORLDS + 23 + NOISE), made_up("lp", WORLDS - 1 + NOISE)]
    folder_of(Path("a"), made_up("mine", WORLDS), *rivals)
    said = " ".join(irlx("report a --against mine").out.split())
    assert "cloning mine wins: -23.0 [" in said and "lp mine loses: 1.00 [" in said
    assert "mine beats cloning holds 1" in said and "mine beats lp fails 1" in said


def test_a_report_with_the_users_notes_is_kept(irlx):
    folder_of(Path("a"), made_up("mh", WORLDS), made_up("lp", WORLDS + NOISE))
    irlx("report a")
    assert "earlier" not in irlx("report a --against lp --out a/report.md").err
    noted = Path("a/report.md").read_text().replace("## Verdicts", "My notes.\n\n## Verdicts")
    for number, text in enumerate([noted, noted.rpartition("<!--")[0]], 1):
        Path("a/report.md").write_text(text)
        assert f"is now a/report_earlier_{number}.md" in irlx("report a").err
        assert Path(f"a/report_earlier_{number}.md").read_text() == text


def test_like_is_compared_with_like(tmp_path):
    groups = [made_up(m, WORLDS + n, {"method.samples": n}) for m in ("mh", "birl") for n in (10, 20)]
    groups += [made_up("demonstrator", WORLDS), made_up("demonstrator", WORLDS + 7, {"reward": "state"})]
    groups.append(made_up("gmh", WORLDS + 5, {"agent": "soft_bellman"}))
    findings = claims.samplers_win(summarise(folder_of(tmp_path, *groups)))
    assert {(f.entry.series, f.against, f.difference.mean) for f in findings} == {
        ("mh (samples=10)", "demonstrator", 10),
        ("mh (samples=20)", "demonstrator", 20),
        ("mh (samples=10)", "birl", 0),
        ("mh (samples=20)", "birl", 0),
        ("gmh", "demonstrator", 5),
    }


def test_the_trend_in_length_and_the_printed_variants(tmp_path):
    shapes = {"mh": (3, 1, 2), "gmh": (1, 1, 1), "lp": (1, 1, 2)}
    groups = [
        made_up(method, WORLDS + shift, {"demo.length": length})
        for method, shifts in shapes.items()
        for length, shift in zip((30, 100, 1000), shifts, strict=True)
    ]
    results = folder_of(tmp_path / "a", *groups)
    assert "| lp | 30 to 1000 | fails: 1.00 [1.00, 1.00] | 100 to 1000 |" in Report({"a": results}).written(
        "markdown"
    )
    found = claims.falls_with_length(summarise(results))
    assert {finding.entry.method: (finding.verdict, rises) for finding, rises in found} == {
        "mh": ("holds", ["100 to 1000"]),
        "gmh": ("undecided", []),
        "lp": ("fails", ["100 to 1000"]),
    }
    groups = [made_up("mh", WORLDS + len(kind), {"method.acceptance": kind}) for kind in ("printed", "fixed")]
    (finding,) = claims.printed_variants(summarise(folder_of(tmp_path / "b", *groups)))
    assert finding.difference.mean == 2


def test_rankings_mark_ties(tmp_path):
    shifts = {
        ("mh", 8): 0,
        ("lp", 8): 2,
        ("hmc", 8): 2.01 + NOISE,
        ("mh", 64): 5,
        ("lp", 64): 3,
        ("hmc", 64): 1,
    }
    groups = [made_up(method, WORLDS + shift, {"env.n_states": n}) for (method, n), shift in shifts.items()]
    results = folder_of(tmp_path, *groups)
    assert "| 8 | mh < lp ~ hmc |" in Report({"a": results}).written("markdown")
    entries = summarise(results)
    assert [ranking for _, ranking in claims.rankings(entries)] == ["mh < lp ~ hmc", "hmc < lp < mh"]
    assert [(f.other.method, f.verdict) for f in claims.hmc_wins(entries)] == [
        ("mh", "fails"),
        ("lp", "holds"),
    ]


def test_several_folders_make_one_report_that_keeps_text_as_text(irlx):
    folder_of(Path("results/a"), made_up("x|*y*", WORLDS, notes="<b>$1</b>"))
    folder_of(Path("results/b"), made_up("mh", WORLDS))
    Path("results/report.md").write_text("My own notes")
    assert irlx("report results/a results/b").status == 2
    Path("results/report.md").unlink()
    assert irlx("report results/a results/b").status == 0
    assert irlx("report results/a results/b results/report.md").status == 0
    written = Path("results/report.md").read_text(encoding="utf-8")
    assert r"x\|\*y\*, in 5 of 5 trials: \<b>\$1\</b>" in written
    assert "## b" in written
    assert str(Path.cwd()) not in written


def test_a_run_is_compared_with_the_reference(tmp_path):
    published = folder_of(tmp_path / "reference/shifted", made_up("mh", WORLDS))
    assert compare(folder_of(tmp_path / "fewer", made_up("mh", WORLDS[:1])), published)
    assert compare(folder_of(tmp_path / "noisy", made_up("mh", WORLDS + NOISE)), published)
    assert not compare(folder_of(tmp_path / "other", made_up("lp", WORLDS)), published)
    folder_of(tmp_path / "shifted", made_up("mh", WORLDS + NOISE + 1))
    command = [sys.executable, "-m", "scripts.compare_reference", tmp_path / "shifted", "--reference"]
    done = subprocess.run([*command, tmp_path / "reference"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "mh at its one point: +1 " in done.stdout) == (1, True)
