"""Observed choices beside a fit's predictions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import rel_entr

from irlx.data.mdp import PREVIOUS, WORDS, folded
from irlx.figures.style import BLACK, BLUE, GREY, RED, Margins, Target, drawing, entitle, stacked_panels
from irlx.fitting.result import Fit
from irlx.report.rows import MOST_SWITCHES, row_names, switches
from irlx.text import short

MOST_POINTS, MOST_LABELS, MOST_PANELS, MOST_BINS = 4000, 5, 4, 200
SURPRISING = 2.0  # nats: two standard errors


def _with_totals(policy: pd.DataFrame) -> pd.DataFrame:
    return policy.assign(total=policy.groupby("state")["visits"].transform("sum"))


def busiest(policy: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of the task, destination and step with the most decisions, and words for those."""
    if remembers := [name for name in PREVIOUS if name in policy]:  # each state with its commonest memory
        place = [name for name in (*WORDS, "state") if name in policy and name not in PREVIOUS]
        totals = policy.groupby(place + remembers, as_index=False, sort=False)["visits"].sum()
        usual = totals.loc[totals.groupby(place)["visits"].idxmax(), place + remembers]
        policy = policy.merge(usual)
    which = ", with each state's commonest memory" if remembers else ""
    if not (names := [name for name in WORDS if name in policy and name not in PREVIOUS]):
        return policy, which
    totals = policy.groupby(names, as_index=False, sort=False)["visits"].sum()
    top = totals.loc[[totals["visits"].idxmax()], names]
    words = "".join(WORDS[name] + short(str(top[name].iloc[0])) for name in names)
    return policy.merge(top), f"{which},{words}"


def _area(total: pd.Series, largest: float) -> pd.Series:
    return 4 + largest * total / max(total.max(), 30)


def worst_misfits(seen: pd.DataFrame) -> pd.DataFrame:
    """The pairs whose `share` is least likely under `predicted`, one for each state."""
    share, chance = seen["share"], seen["predicted"].clip(1e-15, 1 - 1e-15)
    surprise = seen["total"] * (rel_entr(share, chance) + rel_entr(1 - share, 1 - chance))
    ranked = seen.assign(surprise=surprise.round(6), excess=share - chance)
    ranked = ranked[ranked["surprise"] > SURPRISING].sort_values(["surprise", "excess"], ascending=False)
    return ranked.drop_duplicates("state").head(MOST_LABELS)


def draw_choices(fit: Fit, target: Target) -> None:
    seen = _with_totals(folded(fit.policy))
    seen = seen[seen["total"] > 0].assign(share=lambda rows: rows["visits"] / rows["total"])
    has_agent, shown = seen["predicted"].notna().any(), seen.nlargest(MOST_POINTS, "total")
    worst = worst_misfits(seen) if has_agent else seen[:0]
    margins = Margins.of(fit.summary, 0.55 + 0.2 * len(worst) + 0.4 * bool(len(worst)))
    with drawing(target, 5.6, 5.8 + 0.25 * len(worst), margins) as figure:
        axes = figure.subplots()
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        predicted = shown["predicted" if has_agent else "probability"]
        axes.scatter(predicted, shown["share"], _area(shown["total"], 150), BLUE, alpha=0.45, linewidths=0)
        for name, marker, row in zip(row_names(worst), "osD^v", worst.itertuples(), strict=False):
            label = f" {name}: {row.visits:,} of {row.total:,}, where {row.predicted * row.total:,.1f} were predicted"
            axes.scatter(row.predicted, row.share, 70, "none", marker=marker, edgecolors=RED, label=label)
        if len(worst):
            figure.legend(loc="lower center", title="The worst misfits", fontsize=8)
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), ylabel="observed share of decisions")
        axes.set_xlabel("predicted probability" if has_agent else "probability under the recommended policy")
        axes.set_title("A dot is one action in one state; larger dots have more decisions", color=GREY)
        entitle(figure, fit.summary, "Observed against predicted choices")


def draw_along_states(fit: Fit, target: Target) -> None:
    """If the states are numbers, and not those of occasions."""
    if not fit.summary["gamma"] and fit.policy["visits"].max() == 1:
        return
    policy, which = busiest(fit.policy)
    if (runs := switches(policy)) is None:
        return
    policy = _with_totals(policy).assign(x=pd.to_numeric(policy["state"])).sort_values("x")
    actions = policy.groupby("action")["visits"].sum().nlargest(MOST_PANELS).index
    actions = actions[1:] if len(actions) == 2 else actions  # the rarer says it all
    with drawing(target, 8, 1.6 + 2.2 * len(actions), Margins.of(fit.summary, 0.9, 0.15)) as figure:
        panels = stacked_panels(figure, len(actions))
        for axes, action in zip(panels, actions, strict=True):
            _panel(axes, policy[policy["action"] == action], runs, action)
        panels[-1].set_xlabel("state")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="lower center", ncols=3)
        entitle(figure, fit.summary, f"Choices along the states{which}")


def _panel(axes: Axes, rows: pd.DataFrame, runs: pd.DataFrame, action: str) -> None:
    weight = rows["total"] + 1e-9  # neighbours are pooled if there are many
    parts = rows.assign(weight=weight, expected=weight * rows["predicted"])
    bins = parts.groupby(np.arange(len(rows)) * min(len(rows), MOST_BINS) // len(rows))
    sums = bins[["visits", "total", "weight", "expected"]].sum().join(bins[["x", "probability"]].mean())
    seen, label = sums[sums["total"] > 0], "observed; larger dots have more decisions"
    share, area = seen["visits"] / seen["total"], _area(seen["total"], 80)
    axes.scatter(seen["x"], share, area, BLACK, alpha=0.5, linewidths=0, label=label)
    if rows["predicted"].notna().any():
        axes.plot(sums["x"], sums["expected"] / sums["weight"], color=BLUE, label="predicted")
    x = sums["x"].to_numpy()
    edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
    upright = axes.get_xaxis_transform()  # x is a state, and y a share of the panel's height
    shade: dict[str, Any] = {"fill": True, "color": BLUE, "alpha": 0.1}
    axes.stairs(sums["probability"], edges, label="recommended here", transform=upright, **shade)
    for row in runs[1:].itertuples() if len(runs) <= MOST_SWITCHES + 1 else ():
        words = f"{short(row.action)} from {short(row.state)}"
        axes.annotate(words, (row.position, 1), color=GREY, xycoords=upright, va="bottom", fontsize=8)
    axes.set_ylabel(f"share of {short(action)}")
    axes.use_sticky_edges = False
