"""A written model's sections of the answer. Like the rest, they read only what is saved."""

import pandas as pd

from irlx.report.rows import Summary, Tables, span
from irlx.text import grid, number, short

SHOWN = 40  # rows of a table


def _section(title: str, table: pd.DataFrame | None, summary: Summary, *labels: str) -> list[str]:
    if table is None or not len(table):
        return []
    figures = ["mean", "sd"] if summary["steps"] is not None else ["estimate", "std. error"]
    rows = [[*labels, *figures, "90% interval", ""]]
    for row in table[:SHOWN].to_dict("records"):
        flag = "" if row["identified"] else "not identified"
        rows.append(
            [
                *(short(row[name], 48) for name in labels),
                number(row["mean"]),
                number(row["sd"], ".3g"),
                span(row),
                flag,
            ]
        )
    return grid(title + f": the first {SHOWN} of {len(table):,}" * (len(table) > SHOWN), rows, len(labels))


def written_sections(tables: Tables, summary: Summary, whose: str) -> list[list[str]]:
    """Of one agent or type."""
    typical = {"pooled": "", "separate": " of the subjects' mean"}.get(
        summary["population"], " of the typical subject"
    )
    groups, population = tables.get("groups"), tables.get("population")
    bases = ", with each condition at its base" * summary["has_conditions"]
    if groups is not None:
        groups = groups.iloc[pd.factorize(groups["parameter"])[0].argsort(kind="stable")]
    if population is not None:
        population = population[~population["term"].str.fullmatch(r"mean( of type \d+)?")]
    return [
        _section(f"Parameters{typical}{whose}{bases}", tables["parameters"], summary, "parameter"),
        _section(f"In each group{whose}", groups, summary, "parameter", "group"),
        _section(
            "Effects and spreads, on each link's scale: log, logit or plain",
            population,
            summary,
            "parameter",
            "term",
        ),
    ]
