"""A comparison of fits in words."""

import pandas as pd

from irlx.text import bullets, grid, listed, number, sections, wrap

SMALL = 4.0  # nats, below which a difference's standard error is itself unreliable (Sivula et al. 2020)
FEW = 30  # units


def compare_text(table: pd.DataFrame) -> str:
    unit, units, best = table["unit"][0], table.attrs["units"], table["fit"][0]
    failed = table.attrs["unconverged"]
    opening = [f"NOT CONVERGED: {listed(failed)}. Do not rely on this comparison."] if failed else []
    how = f"Leaving out one {unit} at a time, of {units:,}"
    if unit == "holdout":
        how, unit = f"Scoring {units:,} held-out decisions", "decision"
    opening.append(f"{how}. A higher elpd predicts better.")
    columns = [name for name in table if name not in ("fit", "unit", "refitted")]
    rows = [[row["fit"], *(number(row[name], ".2f") for name in columns)] for row in table.to_dict("records")]
    margin = (2 * table["difference_se"].fillna(float("inf"))).clip(lower=SMALL)
    close = list(table["fit"][1:][(-table["difference"] < margin)[1:]])
    verdict = f"{best} predicts best, by more than two standard errors."
    if close:
        verdict = (
            f"The data do not separate {best} from {listed(close)}: the difference is under two standard errors, "
            f"or under {SMALL:g} nats."
        )
    few = [f"With only {units} {unit}s, the standard errors are rough."] if units < FEW else []
    figures, notes = grid("", [["fit", *columns], *rows])[1:], bullets("Notes", table.attrs["notes"] + few)
    return sections([wrap(line) for line in opening], figures, [wrap(verdict)], notes)
