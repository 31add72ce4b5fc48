"""A fit in words. It reads only what is saved, so the text and the files cannot disagree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from irlx.mcmc.diagnostics import ESS_AT_LEAST, RHAT_AT_MOST
from irlx.text import bullets, grid, listed, number, short, wrap

SHOWN = 12  # rows of a table


def row_kind(table: pd.DataFrame) -> str:
    """What the rows of the rewards or the weights stand for."""
    if "action" not in table:
        return "feature" if "feature" in table else ""
    return "state / action" if table["action"].iloc[0] else "state"


def row_names(table: pd.DataFrame) -> list[str]:
    """A name for each row of the rewards or the weights."""
    if "feature" in table:
        return [short(name) for name in table["feature"]]
    pairs = zip(table["state"], table["action"], strict=True)
    return [f"{short(s)} / {short(a)}" if a else short(s) for s, a in pairs]


def extremes(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, by falling mean: the highest two thirds, and the lowest third."""
    ranked = table.sort_values("mean", ascending=False, kind="stable")
    return ranked if len(ranked) <= count else ranked.iloc[np.r_[: count - count // 3, -(count // 3) : 0]]


def caveats(table: pd.DataFrame, summary: Mapping[str, Any]) -> list[str]:
    """A few words for each row of a table of estimates, or none."""
    if "feature" not in table:
        return [""] * len(table)
    sides = {"below": "no lower bound", "above": "no upper bound", "both": "no bounds"}
    return [
        sides.get(summary["unbounded"].get(name), "" if identified else "not identified")
        for name, identified in zip(table["feature"], table["identified"], strict=True)
    ]


def _failure(summary: Mapping[str, Any], figures: str) -> list[str]:
    """Why a fit did not converge, and what to do."""
    method, heading = summary["method"], "NOT CONVERGED: do not rely on this answer."
    if summary["steps"] is None:
        reason = "found no finite maximum" if summary["unbounded"] else "did not settle"
        return [f"{heading} {method} {reason}."]
    if (summary["rhat_max"] or np.inf) <= RHAT_AT_MOST and (summary["ess_min"] or 0) >= ESS_AT_LEAST:
        return [
            f"{heading} The draws of {method} pass the usual checks ({figures}), but:",
            *summary["objections"],
        ]
    can_go_on = "max_samples" in summary["settings"]["method"]
    remedy = "method.max_samples" if can_go_on else "method.samples, or use method=hmc"
    if method != "forest" and summary["reward"] == "state_action":
        remedy += ", or try method=forest, which is built for rewards by pair"
    return [
        f"{heading} {method} did not settle.",
        *summary["objections"],
        f"{figures} after {summary['steps']:,} steps a chain; it needs R-hat at most {RHAT_AT_MOST} "
        f"and ESS at least {ESS_AT_LEAST}. Raise {remedy}.",
    ]


def _status(summary: Mapping[str, Any]) -> list[str]:
    method, rhat, sampled = summary["method"], summary["rhat_max"], summary["steps"] is not None
    figures = f"R-hat {number(rhat, '.3f') or 'undefined'}, least ESS {number(summary['ess_min'], '.0f')}"
    if count := summary["divergences"]:
        figures += f", {count:,} divergent {'trajectory' if count == 1 else 'trajectories'}"
    lines = _failure(summary, figures) if summary["converged"] is False else []
    size = ", ".join(
        f"{summary[k]:,} {k[: -1 if summary[k] == 1 else None]}" for k in ("decisions", "states", "actions")
    )
    lines.append(f"Fitted with {method}: {size}.")
    if summary["converged"]:
        lines[-1] += f" Converged ({figures})." if sampled else " Converged."
    if summary["log_likelihood"] is not None:
        lines.append(f"Log-likelihood at the estimate: {summary['log_likelihood']:.3f}")
    return [wrap(line) for line in lines]


def _estimates(
    title: str, names: Sequence[str], table: pd.DataFrame, summary: Mapping[str, Any]
) -> list[str]:
    sampled, scales = summary["steps"] is not None, summary["prior_scale"] or {}
    header, form = (["mean", "sd"], ".4g") if sampled else (["estimate", "std. error"], ".5g")
    rows = [[row_kind(table), *header, "90% interval", "prior scale", ""]]
    for name, row, flag in zip(names, table.to_dict("records"), caveats(table, summary), strict=True):
        sd, scale = number(row["sd"], ".3g"), number(scales.get(row.get("feature")), ".3g")
        interval = f"{number(row['q05'])} to {number(row['q95'])}" if sd else ""
        rows.append([name, number(row["mean"], form), sd, interval, scale, flag])
    return grid(title, rows)


def _rewards(rewards: pd.DataFrame, weights: pd.DataFrame | None, summary: Mapping[str, Any]) -> list[str]:
    table, what = (rewards, "Rewards") if weights is None else (weights, "Weights")
    if table["mean"].isna().all():
        return ["This method estimates no reward."]
    shown = table if weights is not None and len(table) <= 2 * SHOWN else extremes(table, SHOWN)
    if len(shown) < len(table):
        what += f": the {SHOWN - SHOWN // 3} highest and {SHOWN // 3} lowest of {len(table):,}"
    return _estimates(what, row_names(shown), shown, summary)


def _policy(policy: pd.DataFrame, visits: pd.Series) -> list[str]:
    states = visits.index[visits.index.isin(visits.nlargest(SHOWN).index)]
    which = f": the {SHOWN} most visited of {len(visits):,} states" if len(visits) > SHOWN else ""
    rows = [["state", "action", "chance it is best", "chosen there"]]
    for state, options in policy[policy["state"].isin(states)].groupby("state", sort=False):
        top = options.loc[options["probability"].idxmax()]
        share = f" ({top['probability']:.0%} of the time)" if top["probability"] < 0.995 else ""
        chance = number(top["p_optimal"], ".0%").replace("100%", ">99%") if len(options) > 1 else "only one"
        rows.append(
            [short(state), short(top["action"]) + share, chance, f"{top['visits']:,} of {visits[state]:,}"]
        )
    return grid(f"Recommended policy{which}", rows, text_columns=2)


def _silence(summary: Mapping[str, Any], policy: pd.DataFrame, visits: pd.Series, unknowns: int) -> list[str]:
    said, unvisited = [], visits.index[visits == 0]
    if len(unvisited):
        names = listed([short(state) for state in unvisited], most=8)
        said.append(
            f"No decision was seen in {len(unvisited):,} of {len(visits):,} states ({names}). "
            "What is recommended there comes from the assumptions, not from observed choices."
        )
    shunned = np.sum((policy["visits"] == 0) & (policy["state"].map(visits) > 0))
    if shunned and summary["reward"] == "state_action" and "prior" in summary["settings"]:
        said.append(
            f"In the visited states, {shunned:,} of the actions went unchosen. "
            "Only the prior bounds their rewards from below."
        )
    if (unmoved := summary["unmoved_by_data"]) and not summary["prior_conflict"]:
        what = "weights" if summary["reward"] == "features" else "rewards"
        said.append(
            f"For {unmoved:,} of {unknowns:,} {what}, the posterior is still about the same as the prior."
        )
    return bullets("Where the data say nothing", said)


def _holdout(summary: Mapping[str, Any]) -> list[str]:
    if not (held := summary["holdout"]):
        return []
    scores = {
        "this fit": summary["holdout_log_likelihood"],
        "smoothed cloning": held["cloning_log_likelihood"],
        "uniform policy": held["uniform_log_likelihood"],
    }
    rows = [[name, f"{x:.2f}", f"{x / held['decisions']:.4f}"] for name, x in scores.items() if x is not None]
    title = f"Held-out decisions: {held['decisions']:,} (higher is better)"
    agreement = f"  The recommended policy agrees with {held['agreement']:.1%} of them."
    return [*grid(title, [["", "log-likelihood", "a decision"], *rows]), agreement]


def answer(
    summary: Mapping[str, Any], rewards: pd.DataFrame, weights: pd.DataFrame | None, policy: pd.DataFrame
) -> str:
    visits = policy.groupby("state", sort=False)["visits"].sum()
    inferred = pd.DataFrame.from_dict(summary["inferred"], orient="index")
    sections = [
        _status(summary),
        bullets("WARNING", summary["warnings"]),
        bullets("Notes", summary["notes"]),
        ["Assumptions", *(f"  {key:<13} {text}" for key, text in summary["assumptions"].items())],
        _rewards(rewards, weights, summary),
        _estimates("Behaviour", list(inferred.index), inferred, summary) if len(inferred) else [],
        _policy(policy, visits),
        _holdout(summary),
        _silence(summary, policy, visits, len(rewards if weights is None else weights)),
        bullets("Not identified", summary["not_identified"]),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)
