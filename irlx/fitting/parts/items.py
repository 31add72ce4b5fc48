"""Plain items: their ranking, and those whose place the comparisons do not fix."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from irlx.analysis.draws import intervals
from irlx.arrays import Floats
from irlx.data.study import Compared
from irlx.fitting.describe import Description, Findings, Fitting
from irlx.mcmc.posterior import Values, one_draw
from irlx.text import listed, short

FILES: tuple[str, ...] = ("ranking.csv", "figures/ranking.png")


def add(work: Fitting, found: Findings) -> None:
    study, said = work.study, found.said
    said["items"] = study.items
    if not (study.items and (compared := study.comparisons) and found.point):
        return
    plain, size = compared.unweighted(), len(compared.labels)
    sides = [
        np.bincount(x, plain.count * (plain.tied == tie), size)
        for tie in (False, True)
        for x in (plain.better, plain.worse)
    ]
    tally = pd.DataFrame({"wins": sides[0], "losses": sides[1], "ties": sides[2] + sides[3]}).astype(np.int64)
    for one in found.each:
        table = pd.DataFrame({"item": compared.labels.names}).join(_ranked(work, one)).join(tally)
        one.tables["ranking"] = table.sort_values("rank", kind="stable", ignore_index=True)
        if not study.features:  # `_doubts` says it in terms of the items
            one.said["not_identified"] = []
    said["warnings"] += [] if study.features else _doubts(compared, bool(found.estimate.posterior))
    for name in ("gamma", "agent", "reward"):
        said["assumptions"].pop(name, None)


def _ranked(work: Fitting, one: Description) -> pd.DataFrame:
    """Utilities in log-odds, less their mean."""
    problem, estimate = work.setup.problem, one.estimate

    def utilities(values: Values) -> Floats:
        linear, own = problem.by_rows(values)
        found = np.reshape(own.get("eta", 1.0), (-1, 1)) * linear.basis.reward(own["weights"])[:, :-1]
        return found - found.mean(axis=1, keepdims=True)

    def ranks(x: Floats) -> Floats:
        """Equal items share the best of their ranks."""
        return pd.DataFrame(x.round(12)).rank(axis=1, method="min", ascending=False).to_numpy()

    assert estimate.values
    mean = utilities(one_draw(estimate.values))[0]
    sd, low, high, first, last, best = np.full((6, len(mean)), np.nan)
    if draws := one.averages.draws:
        each, order = (found := utilities(draws)), ranks(found)
        mean = (
            each.mean(axis=0)
            if estimate.posterior and (problem.model.written or "eta" not in problem.parameters.fixed)
            else mean
        )
        sd, (low, high) = each.std(axis=0, ddof=1), np.quantile(each, [0.05, 0.95], axis=0)
        (first, last), best = (
            np.quantile(order, [0.05, 0.95], axis=0, method="inverted_cdf"),
            np.mean(order == 1, axis=0),
        )
    table = intervals(mean, sd, low, high).assign(rank=ranks(mean[None])[0].astype(np.int64))
    return table.assign(rank_q05=first, rank_q95=last, p_best=best)


def _doubts(compared: Compared, sampled: bool) -> list[str]:
    """The likelihood has one finite maximum only if every item leads to every other by wins and ties (Ford 1957)."""
    size, tie, said = len(compared.labels), compared.tied, []
    winner, loser = np.r_[compared.better, compared.worse[tie]], np.r_[compared.worse, compared.better[tie]]
    graph = sparse.csr_array((np.ones(len(winner), bool), (winner, loser)), (size, size))

    def named(which: np.ndarray) -> str:
        return listed([repr(short(name)) for name in compared.labels.names[which]], most=8)

    count, part = connected_components(graph, connection="weak")
    if count > 1:
        apart = part != np.bincount(part).argmax()
        said.append(
            f"The items fall into {count:,} groups that were never compared with one another, so ranks across them "
            f"are not from the data. Not connected to the largest: {named(apart)}."
        )
    tier = connected_components(graph, connection="strong")[1]
    across, main = tier[winner] != tier[loser], tier == np.bincount(tier).argmax()
    above, below = (np.isin(tier, tier[side[across]]) for side in (winner, loser))
    rests = "Only the prior bounds how far {} they are." if sampled else "Nothing bounds how far {} they are."
    for which, how, way in (
        (above & ~below, "Unbeaten by", "ahead"),
        (below & ~above, "Without a win or a tie against", "behind"),
    ):
        if (which := which & ~(main & (main.sum() > 1))).any():
            said.append(f"{how} the others: {named(which)}. {rests.format(way)}")
    return said
