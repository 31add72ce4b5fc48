"""What `irlx report` and the end of `irlx run` say. Every figure in it is computed from the rows."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from irlx.errors import InputError, suggestion
from irlx.experiments import claims
from irlx.experiments.case import LABEL, QUESTIONS, is_labelled
from irlx.experiments.claims import LENGTH, Finding
from irlx.experiments.markup import TITLES, Code, Form, Listing, Part, Text, number
from irlx.experiments.results import FAILURES, Results
from irlx.experiments.summary import (
    Entry,
    KeyValues,
    Measure,
    group,
    rank,
    seed_count,
    shared_settings,
    show,
    summarise,
)

CLOSING_LINES = 40
FAILURES_SHOWN = 10
UNCONVERGED = (
    "! Most of these trials' fits did not converge, so the score may not be that of the answer they aim at."
)
HOW_TO_READ = (
    "Scores: {title}, where {best} is better. A claim compares two scores on the same seeds. It holds "
    "if the 95% Student's t interval of their paired difference is wholly on that side of zero, fails if it is wholly "
    "on the other, and is otherwise undecided. The tables below count the settings with each verdict. The intervals "
    "are not corrected for their number. The claims are the paper's; the sizes, grids and priors are not."
)


def _notes(entries: list[Entry]) -> Iterator[str]:
    for method, own in group(entries, lambda entry: entry.method).items():
        trials = sum(len(entry.seeds) for entry in own)
        said = sum((entry.notes for entry in own), Counter())
        yield from (f"{method}, in {n:,} of {trials:,} trials: {note}" for note, n in said.most_common(3))


def closing_table(results: Results, configs: list[str]) -> str:
    """Mean losses, a line for each point and a column for each method."""
    entries = summarise(results, configs)
    blank = {"variant": ""} if any(entry.variant for entry in entries) else {}
    blank |= dict.fromkeys(sorted({entry.method for entry in entries}, key=rank), "")
    lines = []
    for (point, variant), own in group(entries, lambda entry: (entry.point, entry.variant)).items():
        line = point.columns() | blank | ({"variant": str(variant)} if variant else {})
        for entry in own:
            missing = f" ({entry.missing:,} missing)" if entry.missing else ""
            line[entry.method] = number(entry.mean) + entry.mark + missing
        lines.append(line)
    parts = [f"Mean loss over {seed_count(entries)}:", Listing(lines[:CLOSING_LINES]).text()]
    if len(lines) > CLOSING_LINES:
        parts.append(f"... and {len(lines) - CLOSING_LINES:,} more lines.")
    if any(entry.unconverged for entry in entries):
        parts.append(UNCONVERGED)
    hint = f"Next: `irlx plot {results.folder}`, and for standard errors `irlx report {results.folder}`."
    return "\n".join([*parts, *_notes(entries), hint])


def failure_list(failures: pd.DataFrame, folder: Path) -> str:
    fate = "The means leave them out, and the next run tries them again."
    lines = [f"Failed trials: {len(failures):,}. {fate}"]
    for row in failures.sort_values("seed").head(FAILURES_SHOWN).itertuples():
        lines += [f"method={row.method} seed {row.seed}: {row.error.splitlines()[-1]}", f"  {row.command}"]
    return "\n".join([*lines, f"Every traceback and command is in {folder / FAILURES}."])


def _losses(entries: list[Entry], others: dict[str, list[Entry]]) -> Listing:
    """With the means of the `others`, which are further metrics."""
    means = {name: {entry.config: number(entry.mean) for entry in own} for name, own in others.items()}
    demonstrator, by_method = claims.against_demonstrator(entries), group(entries, lambda entry: entry.method)
    alike = {method: shared_settings(own) for method, own in by_method.items()}
    lines = []
    for entry in entries:
        line = entry.point.columns() | {"method": entry.series, "seeds": f"{len(entry.seeds):,}"}
        line |= {"missing": f"{entry.missing:,}"} if entry.missing else {}
        line |= {"mean": number(entry.mean), "se": number(entry.se)}
        line |= {f"p{q}": number(entry.percentile(q)) for q in (10, 50, 90)}
        line |= {name: own.get(entry.config, "-") for name, own in means.items()}
        line["seconds"] = number(entry.seconds)
        percent = np.floor(100 * entry.converged + 1e-9)
        line["converged"] = "" if np.isnan(percent) else f"{percent:.0f}%"
        if entry in demonstrator:
            line["minus demonstrator [95%]"] = str(demonstrator[entry].difference)
        own = (x for x in entry.settings.items() if x[0] not in alike[entry.method])
        if named := KeyValues(x for x in own if is_labelled(entry.settings, x[0])):
            line["labelled settings"] = str(named)
        lines.append(line)
    return Listing(lines)


def _judged(finding: Finding, verdict: str | None = None) -> str:
    gaps = " (trials missing)" if finding.entry.missing or finding.other.missing else ""
    return f"{verdict or finding.verdict}: {finding.difference}{gaps}"


def _line(entry: Entry, columns: dict[str, str], *hidden: str) -> dict[str, str]:
    """The entry's point, less the `hidden` keys, then its method and the other `columns`."""
    return entry.point.without(*hidden).columns() | {"method": entry.series + entry.mark} | columns


def _against_each(findings: list[Finding]) -> Listing:
    by_entry = group(findings, lambda finding: finding.entry).items()
    return Listing([_line(e, {f"minus {f.against}": _judged(f) for f in own}) for e, own in by_entry])


def _claims(entries: list[Entry], findings: list[tuple[str, Finding]]) -> Iterator[Part]:
    """A table for each claim that the entries bear on. Each claim and its finding is added to `findings`."""
    name, _, sense = entries[0].measure
    improves, worsens = ("falls", "rises")[::sense]
    if wins := list(claims.samplers_win(entries)):
        findings += [(f"{f.entry.series} beats {f.against}", f) for f in wins]
        yield Text("Claim: MH and G-MH beat the demonstrator, LP, BIRL and MWAL", 3)
        yield _against_each(wins)
    if falls := list(claims.falls_with_length(entries)):
        lines = []
        for f, rises in falls:
            findings.append((f"the {name} of {f.entry.series} {improves} with T", f))
            span = f"{f.other.settings[LENGTH]} to {f.entry.settings[LENGTH]}"
            columns = {"T": span, f"change in {name}": _judged(f), f"{worsens} from": ", ".join(rises)}
            lines.append(_line(f.entry, columns, LENGTH))
        yield Text(f"Claim: the {name} {improves} with the demonstration's length T", 3)
        yield Listing(lines)
    if ranked := list(claims.rankings(entries)):
        yield Text("The ranking as the number of states grows", 3)
        yield Text(f"By mean {name}, best first. Neighbours joined by ~ do not differ at the 95% level.")
        yield Listing([point.columns() | {"ranking": ranking} for point, ranking in ranked])
    if printed := list(claims.printed_variants(entries)):
        yield Text("The printed variants against the defaults", 3)
        yield Listing([_line(f.entry, {"printed minus default": str(f.difference)}) for f in printed])
    if best := list(claims.hmc_wins(entries)):
        for f in best:
            which = f.other.settings.get(LABEL, "other")
            findings.append((f"beyond the paper: {f.entry.series} beats the best {which} method", f))
        yield Text("Beyond the paper: hmc against the best other inference method", 3)
        yield Listing([_line(f.entry, {"best other": f.against, "difference": _judged(f)}) for f in best])
    if shared := list(claims.hierarchy_wins(entries)):
        findings += [(f"beyond the paper: {f.entry.series} beats {f.against} fits", f) for f in shared]
        yield Text("Beyond the paper: the hierarchy against pooling and separate fits", 3)
        yield _against_each(shared)
    if curves := list(claims.curves(entries)):
        behind = [curve.behind for curve in curves if curve.behind]
        findings += [(f"beyond the paper: asking by value beats {f.against}", f) for f in behind]
        yield Text("Beyond the paper: which questions to ask", 3)
        yield Listing([_line(curve.last, _of_curve(curve), QUESTIONS) for curve in curves])


def _versus(entries: list[Entry], name: str, findings: list[tuple[str, Finding]]) -> Iterator[Part]:
    """Like `_claims`, for the claim that one method beats every other."""
    known = {word for entry in entries if len(entry.seeds) for word in (entry.method, entry.series)}
    if name not in known:
        raise InputError(f"--against {name}: a folder has no scores of it. {suggestion(name, known)}")
    if found := list(claims.against(entries, name)):
        findings += [(f"{f.against} beats {f.entry.series}", f.reversed()) for f in found]
        by_entry = group(found, lambda finding: finding.entry).items()
        yield Text(f"{name} against every other method", 3)
        yield Listing([_line(e, {f"{f.against} minus this": _winner(f) for f in own}) for e, own in by_entry])


def _winner(finding: Finding) -> str:
    """It names the subject of its verdict, which is not the method of its row."""
    ours, name = finding.reversed(), finding.other.method + finding.other.mark
    return _judged(ours, {"holds": f"{name} wins", "fails": f"{name} loses"}.get(ours.verdict))


def _of_curve(curve: claims.Curve) -> dict[str, str]:
    most, name = curve.last.settings[QUESTIONS], curve.last.measure.name
    return {
        f"{name} after {most}": number(curve.last.mean),
        f"questions to match {most} random ones": "" if curve.catches_up is None else str(curve.catches_up),
        f"average {name}": number(curve.average.mean),
        "value minus this": _judged(curve.behind) if curve.behind else "",
    }


def _tally(findings: list[tuple[str, Finding]]) -> Listing:
    """For each claim and reward family, how many settings gave each verdict."""
    lines = []
    for claim, own in group(findings, lambda pair: pair[0]).items():
        line = {"claim": claim}
        for family, judged in group((f for _, f in own), lambda f: f.entry.settings["reward"]).items():
            counts = Counter(finding.verdict for finding in judged)
            verdicts = (f"{word} {counts[word]}" for word in ("holds", "fails", "undecided") if counts[word])
            line[f"reward={family}"] = ", ".join(verdicts)
        lines.append(line)
    return Listing(lines)


class Report:
    def __init__(self, folders: dict[str, Results], metric: str = "loss", against: str | None = None) -> None:
        """With a method to compare `against`, that takes the place of the paper's claims."""
        self.metric, self.against = metric, against
        measure = [Measure.find(results, metric) for results in folders.values()][-1]
        how = HOW_TO_READ.format(title=measure.title, best="lower" if measure.sense > 0 else "higher")
        self._verdicts: list[Part] = [Text("Verdicts", 2), Text(how)]
        self._details = [part for name, results in folders.items() for part in self._section(name, results)]

    def _section(self, name: str, results: Results) -> Iterator[Part]:
        entries, warnings = summarise(results, metric=self.metric), list(map(Text, results.warnings()))
        if not any(len(entry.seeds) for entry in entries):
            raise InputError(f"No method in {results.folder} has a value of {self.metric}.")
        yield Text(name, 2)
        fixed = shared_settings(entries)
        yield Text("Fixed: " + ", ".join(f"{k}={show(v)}" for k, v in fixed.items() if v is not None) + ".")
        yield from warnings
        if len(results.failures):
            yield Code(failure_list(results.failures, Path(name)))
        yield Text("Losses" if self.metric == "loss" else self.metric, 3)
        others = [other for other in ("loss", *results.metrics) if other != self.metric]
        yield _losses(entries, {other: summarise(results, metric=other) for other in others})
        yield from map(Text, _notes(entries))
        if "elpd" in results.metrics and (shares := list(claims.picked(summarise(results, metric="elpd")))):
            yield Text("How often each fit to the same data has the highest elpd", 3)
            yield Listing([_line(entry, {"picked": f"{share:.0%}"}) for entry, share in shares])
        findings: list[tuple[str, Finding]] = []
        yield from _versus(entries, self.against, findings) if self.against else _claims(entries, findings)
        if any(f.entry.unconverged or (self.against and f.other.unconverged) for _, f in findings):
            yield Text(UNCONVERGED)
        tally = _tally(findings) if findings else Text("These rows bear on none of the claims.")
        self._verdicts += [Text(f"{name}, {seed_count(entries)}", 3), *warnings, tally]

    def text(self) -> str:
        """The verdicts come last, where a terminal leaves them in view."""
        return "\n\n".join(part.text() for part in [*self._details, *self._verdicts])

    def written(self, form: Form) -> str:
        return (
            "\n\n".join([TITLES[form], *(getattr(x, form)() for x in [*self._verdicts, *self._details])])
            + "\n"
        )
