"""What hidden types add to the answer. One agent is one type, with no label."""

from collections.abc import Iterator

from irlx.report.rows import Summary, Tables, span
from irlx.text import grid, number, short

OWN_KEYS = ("regret_bound", "uniform_regret", "unbounded")  # of the summary, that each type has
MOST_TERMS = 24


def merged(each: list[list[str]]) -> list[str]:
    """The statements on each type. What all have in common is said once."""
    common = [line for line in each[0] if all(line in own for own in each)]
    rest = [f"Type {j}: {line}" for j, own in enumerate(each, 1) for line in own if line not in common]
    return common + rest


def each_type(summary: Summary, tables: Tables) -> Iterator[tuple[Summary, Tables, str]]:
    """Its summary and tables as one agent's, and words to end a title with. The last has the tables that all share."""
    if not (found := summary["types"]):
        yield summary, tables, ""
    for j in range(found["count"] if found else 0):
        own = {name: t[t["type"] == j + 1].drop(columns="type") for name, t in tables.items() if "type" in t}
        own = {**tables, **own} if j + 1 == found["count"] else own
        yield {**summary, **{key: found[key][j] for key in OWN_KEYS}}, own, f" of type {j + 1}"


def several_optima(summary: Summary) -> bool:
    return bool((found := summary["types"]) and (found["reached"] == 1 or found["rivals"]))


def types_sections(summary: Summary, tables: Tables) -> list[list[str]]:
    """The shares, and how any covariates predict the type."""
    if not (found := summary["types"]):
        return []
    shares, whose = tables["shares"], "decisions" if found["per"] == "step" else f"{found['per']}s"
    rows = [["type", f"share of {whose}", "90% interval", "steps it lasts", "90% interval"]]
    for j, own in shares.set_index("term").groupby("type"):
        share, duration = own.reindex(["share", "duration"]).to_dict("records")
        lasts = number(duration["mean"], ".3g"), span(duration, ".3g")
        rows.append([str(j), number(share["mean"], ".1%"), span(share, ".1%"), *lasts])
    search = f"  {found['reached']} of {found['starts']} starts reached the best optimum."
    if found["next_behind"] is not None:
        search += f" The next lies {found['next_behind']:,.1f} nats behind."
    terms = shares[shares["term"].str.match("log-odds of |(share|first) in ")][:MOST_TERMS].to_dict("records")
    more = [[str(x["type"]), short(x["term"], 60), number(x["mean"], ".3g"), span(x)] for x in terms]
    title = "How the covariates predict the type. Log-odds are against type 1, for a unit of each"
    tilts = grid(title, [["type", "term", "mean", "90% interval"], *more], 2) if more else []
    return [[*grid("Types", rows), search], tilts]
