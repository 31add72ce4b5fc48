"""A recovery in words."""

import pandas as pd

from irlx.report.rows import Summary
from irlx.text import bullets, grid, listed, number, sections, short

SHOWN, FEW_RUNS = 40, 20
WEAK, NARROW = 0.7, 0.75  # a correlation over subjects, and a coverage


def _table(title: str, own: pd.DataFrame) -> list[str]:
    rows = [["parameter", "of", "scale", "correlation", "bias", "rmse", "coverage"]]
    for x in own[:SHOWN].to_dict("records"):
        labels = (
            short(x["parameter"], 48),
            "subjects" * (x["level"] == "subject"),
            x["scale"].replace("identity", ""),
        )
        rows.append(
            [
                *labels,
                number(x["correlation"], ".2f"),
                number(x["bias"], ".2g"),
                number(x["rmse"], ".2g"),
                number(x["coverage"], ".0%"),
            ]
        )
    return grid(title + f": the first {SHOWN} of {len(own):,}" * (len(own) > SHOWN), rows, 3)


def recovery_text(recovery: pd.DataFrame, confusion: pd.DataFrame | None, summary: Summary) -> str:
    runs, names, warnings = summary["runs"], summary["fits"], []
    parts = [
        _table(f"Recovery of {short(name, 48)}, over {runs:,} runs", recovery[recovery["fit"] == name])
        for name in names
    ]
    if confusion is not None:
        shares = confusion["share"].to_numpy().reshape(len(names), -1)
        rows = [[short(name), *(f"{x:.0%}" for x in row)] for name, row in zip(names, shares, strict=True)]
        parts.append(
            grid("How often `compare` picked each fit", [["on data from", *map(short, names)], *rows])
        )
    labels = recovery["parameter"].map(short) + (" of " + recovery["fit"].map(short) if names[1:] else "")
    if weak := list(labels[(recovery["level"] == "subject") & (recovery["correlation"] < WEAK)]):
        warnings.append(
            f"This design ranks subjects poorly by {listed(weak)}: the correlation is under {WEAK}."
        )
    if narrow := list(
        labels[(recovery["coverage"] < NARROW - 0.1 * (recovery["level"] != "subject")) & (runs >= FEW_RUNS)]
    ):
        warnings.append(f"The 90% intervals of {listed(narrow)} often miss the truth.")
    if failed := summary["refits_unconverged"]:
        warnings.append(
            f"{failed:,} of the {summary['refits']:,} refits did not converge. They count like the others."
        )
    notes = [
        "Coverage is that of the 90% intervals. Each truth is one draw from the fit, so what subjects share varies "
        "little between runs. Judge it by its bias and coverage, as its correlation is low even when all is well."
    ]
    notes += [f"With {runs} runs these figures are rough."] * (runs < FEW_RUNS)
    heading = [f"NOT CONVERGED: do not rely on {listed(summary['unconverged'])}."] * bool(
        summary["unconverged"]
    )
    return sections(heading, bullets("WARNING", warnings), *parts, bullets("Notes", notes))
