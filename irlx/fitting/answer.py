"""A fit in words. It reads only what is saved, so the text and the files cannot disagree."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from irlx.mcmc.diagnostics import ESS_AT_LEAST, RHAT_AT_MOST

WIDTH = 100
SHOWN = 12  # rows of a table
LONGEST_LABEL = 32


def short(label: str) -> str:
    """A label on one line, with no control characters, and cut in the middle if it is long."""
    if len(label) > LONGEST_LABEL:
        label = f"{label[: LONGEST_LABEL - 15]}...{label[-12:]}"
    return "".join(c if c.isprintable() else " " for c in label)


def row_kind(table: pd.DataFrame) -> str:
    """What the rows of the rewards or the weights stand for."""
    if "action" not in table:
        return "feature" if "feature" in table else ""
    return "state / action" if table["action"].iloc[0] else "state"


def row_names(table: pd.DataFrame) -> list[str]:
    """A name for each row of the rewards or the weights."""
    if "feature" in table:
        return [short(name) for name in table["feature"]]
    return [
        short(s) + f" / {short(a)}" * bool(a) for s, a in zip(table["state"], table["action"], strict=True)
    ]


def extremes(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, by falling mean: the highest two thirds, and the lowest third."""
    ranked = table.sort_values("mean", ascending=False, kind="stable")
    return ranked if len(ranked) <= count else ranked.iloc[np.r_[: count - count // 3, -(count // 3) : 0]]


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _bullets(title: str, items: Iterable[str]) -> list[str]:
    lines = [_wrap(item, "  - ", "    ") for item in items]
    return [title, *lines] if lines else []


def _grid(title: str, rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """Aligned columns, without those that hold nothing below their header."""
    columns = [(j, max(map(len, cells))) for j, cells in enumerate(zip(*rows, strict=True)) if any(cells[1:])]
    lines = (
        "  ".join(row[j].ljust(w) if j < text_columns else row[j].rjust(w) for j, w in columns)
        for row in rows
    )
    return [title, *(f"  {line}".rstrip() for line in lines)]


def _number(value: float | None, form: str = ".4g") -> str:
    return "" if value is None or np.isnan(value) else format(value + 0.0, form)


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
    figures = f"R-hat {_number(rhat, '.3f') or 'undefined'}, least ESS {_number(summary['ess_min'], '.0f')}"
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
    return [_wrap(line) for line in lines]


def _estimates(
    title: str, names: Sequence[str], table: pd.DataFrame, summary: Mapping[str, Any]
) -> list[str]:
    sampled, scales = summary["steps"] is not None, summary["prior_scale"] or {}
    rows = [
        [
            row_kind(table),
            *(("mean", "sd") if sampled else ("estimate", "std. error")),
            "90% interval",
            "prior scale",
            "",
        ]
    ]
    for name, row, flag in zip(names, table.to_dict("records"), caveats(table, summary), strict=True):
        interval = f"{_number(row['q05'])} to {_number(row['q95'])}" * bool(_number(row["sd"]))
        rows.append(
            [
                name,
                _number(row["mean"], ".4g" if sampled else ".5g"),
                _number(row["sd"], ".3g"),
                interval,
                _number(scales.get(row.get("feature")), ".3g"),
                flag,
            ]
        )
    return _grid(title, rows)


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
    title = "Recommended policy" + f": the {SHOWN} most visited of {len(visits):,} states" * (
        len(visits) > SHOWN
    )
    rows = [["state", "action", "chance it is best", "chosen there"]]
    for state, options in policy[policy["state"].isin(states)].groupby("state", sort=False):
        top = options.loc[options["probability"].idxmax()]
        action = short(top["action"]) + f" ({top['probability']:.0%} of the time)" * int(
            top["probability"] < 0.995
        )
        chance = _number(top["p_optimal"], ".0%").replace("100%", ">99%") if len(options) > 1 else "only one"
        rows.append([short(state), action, chance, f"{top['visits']:,} of {visits[state]:,}"])
    return _grid(title, rows, text_columns=2)


def _silence(summary: Mapping[str, Any], policy: pd.DataFrame, visits: pd.Series, unknowns: int) -> list[str]:
    said, unvisited = [], visits.index[visits == 0]
    if len(unvisited):
        names = ", ".join(map(short, unvisited[:8])) + ", ..." * (len(unvisited) > 8)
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
    return _bullets("Where the data say nothing", said)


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
    return [*_grid(title, [["", "log-likelihood", "a decision"], *rows]), agreement]


def answer(
    summary: Mapping[str, Any], rewards: pd.DataFrame, weights: pd.DataFrame | None, policy: pd.DataFrame
) -> str:
    visits = policy.groupby("state", sort=False)["visits"].sum()
    inferred = pd.DataFrame.from_dict(summary["inferred"], orient="index")
    sections = [
        _status(summary),
        _bullets("WARNING", summary["warnings"]),
        _bullets("Notes", summary["notes"]),
        ["Assumptions", *(f"  {key:<13} {text}" for key, text in summary["assumptions"].items())],
        _rewards(rewards, weights, summary),
        _estimates("Behaviour", list(inferred.index), inferred, summary) if len(inferred) else [],
        _policy(policy, visits),
        _holdout(summary),
        _silence(summary, policy, visits, len(rewards if weights is None else weights)),
        _bullets("Not identified", summary["not_identified"]),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)
