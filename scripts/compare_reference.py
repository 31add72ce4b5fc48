"""Compare results folders with the published run: python scripts/compare_reference.py results/mdp_eta ...

Rows are matched by configuration and seed. On the publishing machine they are equal. Elsewhere the last digits may
differ and send a chain another way, so a configuration counts as different only if its mean paired difference in
loss is significant at the 1% level, corrected for the number of configurations. Exit status: 0 if all agree, 1 if
any differs or a folder shares no row with its reference, 2 for bad input.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from irlx.errors import InputError
from irlx.experiments.results import Results
from irlx.experiments.summary import summarise

REFERENCE = Path(__file__).resolve().parents[1] / "results" / "reference"
FALSE_ALARMS = 0.01


def compare(ours: Results, published: Results) -> bool:
    """Print the comparison, and return whether they agree."""
    theirs = {entry.config: entry for entry in summarise(published)}
    pairs = [(entry, theirs[entry.config]) for entry in summarise(ours) if entry.config in theirs]
    rows = ours.rows.merge(published.rows, on=["config", "seed"])
    equal = np.isclose(rows.loss_x, rows.loss_y, rtol=1e-6, atol=1e-9).sum()
    print(
        f"{ours.folder}: {len(rows):,} of its {len(ours.rows):,} rows are in the reference; {equal:,} are equal."
    )
    for warning in ours.warnings():
        print(f"  {warning}")
    if other_code := (rows.code_x.astype(str) != rows.code_y.astype(str)).sum():
        print(f"  {other_code:,} were computed by other numerical code than the reference's.")
    different = undecided = 0
    for entry, reference in pairs:
        gap = entry.minus(reference, level=1 - FALSE_ALARMS / len(pairs))
        noticeable = abs(gap.mean) > 1e-9 + 1e-6 * reference.mean
        undecided += noticeable and gap.pairs == 1
        if noticeable and gap.sign:
            different += 1
            print(f"  {entry.series} at {entry.point or 'its one point'}: {gap.mean:+.3g} ± {gap.margin:.3g}")
    if undecided:
        print(f"  {undecided:,} configurations differ on their only seed. Run more seeds to judge them.")
    agree = len(rows) > 0 and not different and not undecided
    print("  No significant difference." if agree else "  It does not match the reference.")
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument(
        "--reference", type=Path, default=REFERENCE, help="holds a folder for each experiment"
    )
    arguments = parser.parse_args()
    verdicts = []
    try:
        for ours in map(Results.read, arguments.folders):
            published = Results.read(arguments.reference / (ours.manifest.get("experiment") or ours.name))
            verdicts.append(compare(ours, published))
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
