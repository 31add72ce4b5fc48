"""What `irlx report` and the end of `irlx run` say. Every figure in it is computed from the rows."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from irlx.experiments import claims
from irlx.experiments.claims import LENGTH, Finding
from irlx.experiments.results import FAILURES, Results
from irlx.experiments.summary import (
    Difference,
    Entry,
    Labels,
    describe,
    group,
    rank,
    seed_count,
    show,
    summarise,
    without,
)
from irlx.experiments.tables import Code, Part, Table, Text, number

TITLE = "# irlx report"
CLOSING_LINES = 40
FAILURES_SHOWN = 10
UNCONVERGED = (
    "! Most of these trials' chains did not converge, so the loss may not be that of the posterior mean."
)
HOW_TO_READ = (
    "The loss is the L1 value loss, and lower is better. A claim compares two losses on the same seeds. It holds "
    "if the 95% Student's t interval of their paired difference is below zero, fails if it is above zero, and is "
    "otherwise undecided. The tables below count the settings with each verdict. The intervals are not corrected "
    "for their number. The claims are the paper's; the sizes, grids and priors are not."
)


def _columns(labels: Labels) -> dict[str, str]:
    return {key: show(value) for key, value in labels}


def _interval(difference: Difference) -> str:
    mean, margin, _ = difference
    return number(mean) + (
        "" if math.isnan(margin) else f" [{number(mean - margin)}, {number(mean + margin)}]"
    )


def _marks(entry: Entry) -> str:
    return "!" * entry.unconverged + (f" ({entry.missing:,} missing)" if entry.missing else "")


def _notes(entries: list[Entry]) -> Iterator[str]:
    for method, own in group(entries, lambda entry: entry.method).items():
        trials = sum(len(entry.seeds) for entry in own)
        said: Counter[str] = Counter()
        for entry in own:
            said.update(entry.notes)
        yield from (f"{method}, in {n:,} of {trials:,} trials: {note}" for note, n in said.most_common(3))


def closing_table(results: Results, configs: list[str]) -> str:
    """Mean losses, a line for each point and a column for each method."""
    entries = summarise(results, configs)
    blank = {"variant": ""} if any(entry.variant for entry in entries) else {}
    blank |= dict.fromkeys(sorted({entry.method for entry in entries}, key=rank), "")
    lines = []
    for (point, variant), own in group(entries, lambda entry: (entry.point, entry.variant)).items():
        line = _columns(point) | blank | ({"variant": describe(variant)} if variant else {})
        lines.append(line | {entry.method: number(entry.mean) + _marks(entry) for entry in own})
    more = f"... and {len(lines) - CLOSING_LINES:,} more lines." * (len(lines) > CLOSING_LINES)
    parts = [f"Mean loss over {seed_count(entries)}:", Table(lines[:CLOSING_LINES]).text(), more]
    parts += [UNCONVERGED * any(entry.unconverged for entry in entries), *_notes(entries)]
    parts.append(
        f"Next: `irlx plot {results.folder}`, and for standard errors `irlx report {results.folder}`."
    )
    return "\n".join(filter(None, parts))


def failure_list(failures: pd.DataFrame, folder: Path) -> str:
    lines = [
        f"Failed trials: {len(failures):,}. The means leave them out, and the next run tries them again."
    ]
    for row in failures.sort_values("seed").head(FAILURES_SHOWN).itertuples():
        lines += [f"method={row.method} seed {row.seed}: {row.error.splitlines()[-1]}", f"  {row.command}"]
    return "\n".join([*lines, f"Every traceback and command is in {folder / FAILURES}."])


def _losses(entries: list[Entry]) -> Table:
    demonstrator = claims.against_demonstrator(entries)
    lines = []
    for entry in entries:
        line = _columns(entry.point) | {"method": entry.series, "seeds": f"{len(entry.seeds):,}"}
        line |= {"missing": f"{entry.missing:,}"} if entry.missing else {}
        line |= {"mean": number(entry.mean), "se": number(entry.se)}
        line |= {f"p{q}": number(entry.percentile(q)) for q in (10, 50, 90)}
        line["seconds"] = number(entry.seconds)
        line["converged"] = (
            "" if math.isnan(entry.converged) else f"{math.floor(100 * entry.converged + 1e-9)}%"
        )
        if entry in demonstrator:
            line["minus demonstrator [95%]"] = _interval(demonstrator[entry].difference)
        lines.append(line)
    return Table(lines)


def _judged(finding: Finding) -> str:
    gaps = " (trials missing)" * bool(finding.entry.missing or finding.other.missing)
    return f"{finding.verdict}: {_interval(finding.difference)}{gaps}"


def _method(entry: Entry) -> dict[str, str]:
    return {"method": entry.series + "!" * entry.unconverged}


def _claims(entries: list[Entry], findings: list[tuple[str, Finding]]) -> Iterator[Part]:
    """A table for each claim that the entries bear on. Each claim and its finding is added to `findings`."""
    if wins := list(claims.samplers_win(entries)):
        findings += [(f"{f.entry.series} beats {f.against}", f) for f in wins]
        yield Text("Claim: MH and G-MH beat the demonstrator, LP, BIRL and MWAL", 3)
        yield Table(
            [
                _columns(entry.point) | _method(entry) | {f"minus {f.against}": _judged(f) for f in own}
                for entry, own in group(wins, lambda finding: finding.entry).items()
            ]
        )
    if falls := list(claims.falls_with_length(entries)):
        lines = []
        for finding, rises in falls:
            long, short = finding.entry, finding.other
            findings.append((f"the loss of {long.series} falls with T", finding))
            line = _columns(without(long.point, LENGTH)) | _method(long)
            line["T"] = f"{short.settings[LENGTH]} to {long.settings[LENGTH]}"
            lines.append(line | {"change in loss": _judged(finding), "rises from": ", ".join(rises)})
        yield from (Text("Claim: the loss falls with the demonstration's length T", 3), Table(lines))
    if ranked := list(claims.rankings(entries)):
        yield Text("The ranking as the number of states grows", 3)
        yield Text("By mean loss, best first. Neighbours joined by ~ do not differ at the 95% level.")
        yield Table([_columns(point) | {"ranking": ranking} for point, ranking in ranked])
    if printed := list(claims.printed_variants(entries)):
        yield Text("The printed variants against the defaults", 3)
        yield Table(
            [
                _columns(f.entry.point)
                | _method(f.entry)
                | {"printed minus default": _interval(f.difference)}
                for f in printed
            ]
        )
    if best := list(claims.hmc_wins(entries)):
        findings += [(f"beyond the paper: {f.entry.series} beats the best other method", f) for f in best]
        yield Text("Beyond the paper: hmc against the best other inference method", 3)
        yield Table(
            [
                _columns(f.entry.point)
                | _method(f.entry)
                | {"best other": f.against, "difference": _judged(f)}
                for f in best
            ]
        )


def _tally(findings: list[tuple[str, Finding]]) -> Table:
    """For each claim and reward family, how many settings gave each verdict."""
    lines = []
    for claim, own in group(findings, lambda pair: pair[0]).items():
        line = {"claim": claim}
        for family, judged in group((f for _, f in own), lambda f: f.entry.settings["reward"]).items():
            counts = Counter(finding.verdict for finding in judged)
            verdicts = (f"{word} {counts[word]}" for word in ("holds", "fails", "undecided") if counts[word])
            line[f"reward={family}"] = ", ".join(verdicts)
        lines.append(line)
    return Table(lines)


class Report:
    def __init__(self, folders: dict[str, Results]) -> None:
        self._verdicts: list[Part] = [Text("Verdicts", 2), Text(HOW_TO_READ)]
        self._details = [part for name, results in folders.items() for part in self._section(name, results)]

    def _section(self, name: str, results: Results) -> Iterator[Part]:
        entries = summarise(results)
        yield Text(name, 2)
        first = entries[0].settings
        fixed = {k: v for k, v in first.items() if all(entry.settings.get(k) == v for entry in entries)}
        yield Text("Fixed: " + ", ".join(f"{k}={show(v)}" for k, v in fixed.items() if v is not None) + ".")
        yield from map(Text, results.warnings())
        if len(results.failures):
            yield Code(failure_list(results.failures, Path(name)))
        yield Text("Losses", 3)
        yield _losses(entries)
        yield from map(Text, _notes(entries))
        findings: list[tuple[str, Finding]] = []
        yield from _claims(entries, findings)
        if any(finding.entry.unconverged for _, finding in findings):
            yield Text(UNCONVERGED)
        self._verdicts += [Text(f"{name}, {seed_count(entries)}", 3), *map(Text, results.warnings())]
        self._verdicts.append(
            _tally(findings) if findings else Text("These rows bear on none of the claims.")
        )

    def text(self) -> str:
        """The verdicts come last, where a terminal leaves them in view."""
        return "\n\n".join(part.text() for part in [*self._details, *self._verdicts])

    def markdown(self) -> str:
        return "\n\n".join([TITLE, *(part.markdown() for part in [*self._verdicts, *self._details])]) + "\n"
