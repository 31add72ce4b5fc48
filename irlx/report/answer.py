"""A fit in words. It reads only what is saved, so the text and the files cannot disagree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from irlx.data.mdp import folded
from irlx.mcmc.diagnostics import ESS_AT_LEAST, RHAT_AT_MOST
from irlx.report.population import population_sections
from irlx.report.rows import MOST_SWITCHES, caveats, extremes, row_kind, row_names, shown_estimates, switches
from irlx.text import bullets, grid, listed, number, sections, short, wrap

SHOWN = 12  # rows of a table
LIKELY = 0.25  # the discounted chance of taking an unseen pair that earns a mark
AGENTS = {
    "softmax": "which plans as if its later choices were perfect. maxent assumes a different agent, "
    "soft_bellman, so its estimates differ",
    "soft_bellman": "which expects noise in its later choices too. By default hmc assumes a different agent, "
    "softmax, so its estimates differ",
}
MISFITS = {
    "choices": (
        "Choices in some states differ from the predictions",
        "See choices.png. Try more features, rewards by pair, another agent or another gamma.",
    ),
    "episode_length": (
        "Episodes last another time than predicted",
        "Check the transitions, where episodes end, and whether the log cuts them short. Try a cost for each step.",
    ),
    "episode_ending": (
        "Episodes end otherwise than predicted",
        "Check the transitions, and whether only some episodes were kept. Try a reward for each ending, or a "
        "higher gamma.",
    ),
    "history": (
        "Choices depend on history",
        "Try memory=state or memory=action or, for changing goals, types=2 types_per=step. Unlike subjects, and "
        "separate decisions read as a path without --independent, look the same.",
    ),
    "levels": (
        "A feature does not act as one slope",
        "If its numbers are codes, or its effect bends, replace it with a column of 0 and 1 for each value but one.",
    ),
    "dependence": (
        "Choices depend on the same agent's earlier ones",
        "The agent may be learning, or have habits or changing goals, and then the intervals are too narrow. Unlike "
        "agents with no `subject` column, and rows that are not in time order, look the same.",
    ),
    "drift": (
        "Choices change over the course of the data",
        "The agent may be learning or tiring, so that no one reward and noise describe it. Fit the early and the late "
        "part separately. Rows that were sorted by anything but time may look the same.",
    ),
    "comparisons": (
        "The comparisons differ from the predictions",
        "Check that `better` and `worse` are not swapped, and that the same people chose. Try more features.",
    ),
    "subjects": (
        "Subjects differ otherwise than predicted",
        "Fit them with hmc and population=normal. If you did, try population=correlated, or covariates.",
    ),
}


def _failure(summary: Mapping[str, Any], figures: str) -> list[str]:
    """Why a fit did not converge, and what to do."""
    method, heading = summary["method"], "NOT CONVERGED: do not rely on this answer."
    if summary["steps"] is None:
        reason = "found no finite maximum" if summary["unbounded"] else "did not settle"
        guessed = [note for note in summary["notes"] if note.startswith("Guessed transitions")]
        return [f"{heading} {guessed[0] if guessed else f'{method} {reason}.'}"]
    if (summary["rhat_max"] or np.inf) <= RHAT_AT_MOST and (summary["ess_min"] or 0) >= ESS_AT_LEAST:
        return [
            f"{heading} The draws of {method} pass the usual checks ({figures}), but:",
            *summary["objections"],
        ]
    if summary["types"] and (summary["types"]["reached"] == 1 or summary["types"]["rivals"]):
        return [f"{heading} {method} found several optima ({figures}).", *summary["objections"]]
    can_go_on = "max_samples" in summary["settings"]["method"]
    remedy = "method.max_samples" if can_go_on else "method.samples, or use method=hmc"
    if method != "forest" and summary["reward"] == "state_action" and summary["population"] == "pooled":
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
    sizes = {"decisions": summary["decisions"], "comparisons": (summary["comparisons"] or {}).get("count")}
    sizes |= {key: summary[key] for key in ("states", "actions")}
    size = ", ".join(f"{n:,} {key[: -1 if n == 1 else None]}" for key, n in sizes.items() if n)
    several = summary["population"] != "pooled"
    size += f", {summary['subjects']:,} subjects" if several else ""
    lines.append(f"Fitted with {method}: {size}.")
    if summary["converged"]:
        lines[-1] += f" Converged ({figures})." if sampled else " Converged."
    if summary["log_likelihood"] is not None:
        criteria = "" if summary["aic"] is None else f" (AIC {summary['aic']:.1f}, BIC {summary['bic']:.1f})"
        where = "each subject's estimate" if several else "the estimate"
        lines.append(f"Log-likelihood at {where}: {summary['log_likelihood']:.3f}{criteria}")
    if compared := summary["comparisons"]:
        lines.append(f"The estimate agrees with {compared['agreement']:.1%} of the comparisons.")
    return [wrap(line) for line in lines]


def _interval(low: float | None, high: float | None) -> str:
    if (low, high) == (-np.inf, np.inf):
        return "no bounds"
    return f"{number(low)} to {number(high)}" if number(low) else ""


def _estimates(
    title: str, names: Sequence[str], table: pd.DataFrame, summary: Mapping[str, Any]
) -> list[str]:
    sampled, scales = summary["steps"] is not None, summary["prior_scale"] or {}
    header, form = (["mean", "sd"], ".4g") if sampled else (["estimate", "std. error"], ".5g")
    rows = [[row_kind(table), *header, "90% interval", "prior scale", ""]]
    for name, row, flag in zip(names, table.to_dict("records"), caveats(table, summary), strict=True):
        sd, scale = number(row["sd"], ".3g"), number(scales.get(row.get("feature")), ".3g")
        rows.append([name, number(row["mean"], form), sd, _interval(row["q05"], row["q95"]), scale, flag])
    return grid(title, rows)


def _ranked(table: pd.DataFrame, what: str, summary: Mapping[str, Any]) -> list[str]:
    if table["mean"].isna().all():
        return ["This method estimates no reward."]
    shown = table if "feature" in table and len(table) <= 2 * SHOWN else extremes(table, SHOWN)
    if len(shown) < len(table):
        what += f": the {SHOWN - SHOWN // 3} highest and {SHOWN // 3} lowest of {len(table):,}"
    return _estimates(what, row_names(shown), shown, summary)


def _relative(tables: Mapping[str, pd.DataFrame], summary: Mapping[str, Any], whose: str) -> list[str]:
    if "weights" not in tables or (table := tables.get("relative")) is None:
        return []
    if "feature" not in table:
        return _ranked(table, f"Rewards{whose}, less {summary['relative_to']}", summary)
    table = table.assign(identified=tables["weights"]["identified"])
    return _ranked(table, f"Weights{whose}, over {summary['relative_to']}", {**summary, "prior_scale": None})


def _mark(row: pd.Series) -> str:
    if row.get("observed") == 0:
        return "NEVER SEEN"
    return "leads to one never seen" if row.get("rests_on_unseen", 0) > LIKELY else ""


def _policy(policy: pd.DataFrame, visits: pd.Series, summary: Mapping[str, Any], whose: str) -> list[str]:
    most = SHOWN // 2 if whose else SHOWN
    states = visits.index[visits.index.isin(visits.nlargest(most).index)]
    decided = summary["decisions"] > 0
    which = f"{most} most visited" if decided else f"first {most}"
    which = f": the {which} of {len(visits):,} states" if len(visits) > most else ""
    rows = [["state", "action", "chance it is best", "predicted", "chosen there", ""]]
    for state, options in policy[policy["state"].isin(states)].groupby("state", sort=False):
        top = options.loc[options["probability"].idxmax()]
        share = f" ({top['probability']:.0%} of the time)" if top["probability"] < 0.995 else ""
        chances = [number(top[name], ".0%").replace("100%", ">99%") for name in ("p_optimal", "predicted")]
        chances = chances if len(options) > 1 else ["only one", ""]
        chosen = f"{top['visits']:,} of {visits[state]:,}" if decided else ""
        rows.append([short(state), short(top["action"]) + share, *chances, chosen, _mark(top)])
    said, runs = [], switches(policy)
    if runs is not None and 1 < len(runs) <= min(MOST_SWITCHES, len(visits) // 4) + 1:
        steps = [
            f"{short(row['action'])} from {short(row['state'])}"
            + (" (never seen there)" if row.get("observed") == 0 else "")
            for row in runs.to_dict("records")
        ]
        said.append(f"Along the states, it is {', then '.join(steps)}.")
    if misfits(summary):
        said.append("No regret bound is given: it would assume the model, which failed a check.")
    elif (bound := summary["regret_bound"]) is not None:
        said.append(
            "Regret bound: if the model is right, then with 95% probability it loses "
            + (
                f"at most {bound:.3g} in {'discounted' if summary['gamma'] < 1 else 'total'} reward"
                if bound
                else "nothing"
            )
            + f" against the best policy, from {'where the demonstrations began' if decided else 'a random state'}."
            + (
                ""
                if (random := summary["uniform_regret"]) is None
                else f" Acting at random loses about {random:.3g}."
            )
        )
    if summary["log_likelihood"] is not None and whose in ("", " of type 1"):
        said.append(
            "This is the best policy for the estimated reward, not the predicted behaviour, which includes the "
            "agent's noise. For that, read `predicted`, or run irlx predict."
        )
    whose = whose if summary["population"] == "pooled" else f" for the population's mean{whose}"
    return [*grid(f"Recommended policy{whose}{which}", rows, 2), *(wrap(line, "  ", "  ") for line in said)]


def misfits(summary: Mapping[str, Any]) -> list[str]:
    """A sentence for each check that failed, with what might mend it."""
    said = []
    for check in summary["checks"]:
        if "sentence" in check and not check["passed"]:
            said.append(check["sentence"])
        elif not check["passed"]:
            symptom, remedy = MISFITS[check["name"]]
            if check["name"] == "history" and (summary["types"] or "memory" in summary["assumptions"]):
                remedy = (
                    "More of the past matters than this model holds. Try more types, or memory with types."
                )
            seen, low, high = (number(check[key], ".3g") for key in ("observed", "q05", "q95"))
            figures = f"{check['what']}: {seen} in the data, {low} to {high} in replicates"
            said.append(f"{symptom} ({figures}). {remedy}")
    return said


def without_refuted_bounds(summary: dict[str, Any]) -> dict[str, Any]:
    """Regrets assume the model, so a fit that failed a check has none."""
    if not misfits(summary):
        return summary
    keys, types = ("regret_bound", "uniform_regret"), summary["types"]
    each = types and types | {key: [None] * types["count"] for key in keys}
    return summary | dict.fromkeys(keys) | {"types": each}


def _assumptions(summary: Mapping[str, Any]) -> list[str]:
    said = dict(summary["assumptions"])
    if summary["gamma"] > 0 and summary["decisions"] and said["agent"] in AGENTS:
        said["agent"] += f", {AGENTS[said['agent']]}"
    return ["Assumptions", *(wrap(text, f"  {key:<13} ", " " * 16) for key, text in said.items())]


def _gaps(summary: Mapping[str, Any], policy: pd.DataFrame, visits: pd.Series) -> list[str]:
    """Of one agent or type."""
    said, unvisited = [], visits.index[visits == 0]
    if len(unvisited) and not summary["comparisons"]:
        names = listed([short(state) for state in unvisited], most=8)
        said.append(
            f"No decision was seen in {len(unvisited):,} of {len(visits):,} states ({names}). "
            "What is recommended there comes from the assumptions, not from observed choices."
        )
    if (estimated := summary.get("estimated_transitions")) and estimated["unseen"]:
        advised = policy[policy["probability"] > 0]
        guesses, later = (
            advised["state"][rows].nunique()
            for rows in (advised["observed"] == 0, advised["rests_on_unseen"] > LIKELY)
        )
        said.append(
            f"{estimated['unseen']:,} of the {estimated['pairs']:,} pairs were never seen, so where they lead is "
            f"guessed from other pairs. The recommendation is such a pair in {guesses:,} states, and often leads to "
            f"one in {later - guesses:,} more. See `rests_on_unseen` in policy.csv."
        )
    shunned = np.sum((policy["visits"] == 0) & (policy["state"].map(visits) > 0))
    if (
        shunned
        and not summary["comparisons"]
        and summary["reward"] == "state_action"
        and "prior" in summary["settings"]
    ):
        said.append(
            f"In the visited states, {shunned:,} of the actions went unchosen. "
            "Only the prior bounds their rewards from below."
        )
    return said


def _silence(summary: Mapping[str, Any], gaps: list[list[str]], unknowns: int) -> list[str]:
    said = merged(gaps)
    if (unmoved := summary["unmoved_by_data"]) and not summary["prior_conflict"]:
        what = "weights" if summary["reward"] == "features" else "rewards"
        said.append(
            f"For {unmoved:,} of {unknowns:,} {what}, the posterior is still about the same as the prior."
        )
    return bullets("Where the data say nothing", said)


def merged(each: list[list[str]]) -> list[str]:
    """The statements on each type. What all have in common is said once."""
    common = [line for line in each[0] if all(line in own for own in each)]
    return common + [
        f"Type {j}: {line}" for j, own in enumerate(each, 1) for line in own if line not in common
    ]


def _holdout(summary: Mapping[str, Any]) -> list[str]:
    if not (held := summary["holdout"]):
        return []
    own, rows = summary["holdout_log_likelihood"], []
    if own is not None:
        rows.append(
            ["this fit", f"{own:.2f}", number(held["se"], ".2f"), f"{own / held['decisions']:.4f}", ""]
        )
    for name, key in (("smoothed cloning", "cloning"), ("uniform policy", "uniform")):
        score, error = held[f"{key}_log_likelihood"], held[f"{key}_difference_se"]
        gap = "" if own is None or error is None else f"{score - own:+.2f} (se {error:.2f})"
        rows.append(
            [name, f"{score:.2f}", number(held[f"{key}_se"], ".2f"), f"{score / held['decisions']:.4f}", gap]
        )
    title = f"Held-out decisions: {held['decisions']:,} (higher is better; standard errors by {held['unit']})"
    lines = grid(title, [["", "log-likelihood", "se", "a decision", "less this fit"], *rows])
    if held["agreement"] is not None:
        lines.append(f"  The recommended policy agrees with {held['agreement']:.1%} of them.")
    return lines


def _checks(summary: Mapping[str, Any]) -> list[str]:
    rows = [
        [
            check["name"],
            check["what"],
            number(check["observed"], ".3g"),
            f"{number(check['q05'], '.3g')} to {number(check['q95'], '.3g')}",
            "passed" if check["passed"] else "FAILED",
        ]
        for check in summary["checks"]
    ]
    header = ["", "", "data", "90% under the model", ""]
    return grid("Checks: only a clear misfit fails", [header, *rows], 2) if rows else []


def _types(summary: Mapping[str, Any], shares: pd.DataFrame) -> list[str]:
    found, terms = summary["types"], {"share": ".1%", "duration": ".3g"}
    whose = "decisions" if found["per"] == "step" else f"{found['per']}s"
    rows = [["type", f"share of {whose}", "90% interval", "steps it lasts", "90% interval"]]
    for j, own in shares.set_index("term").groupby("type"):
        spans = (
            [format(x, form) for x in own.loc[term, ["mean", "q05", "q95"]]] if term in own.index else None
            for term, form in terms.items()
        )
        rows.append(
            [str(j), *(cell for x in spans for cell in ((x[0], f"{x[1]} to {x[2]}") if x else ("", "")))]
        )
    behind = (
        "" if found["next_behind"] is None else f" The next lies {found['next_behind']:,.1f} nats behind."
    )
    more = [
        [
            str(row["type"]),
            short(row["term"], 60),
            number(row["mean"], ".3g"),
            _interval(row["q05"], row["q95"]),
        ]
        for row in shares[shares["term"].str.match("log-odds of |(share|first) in ")].to_dict("records")[
            : 2 * SHOWN
        ]
    ]
    title = "How the covariates predict the type. Log-odds are against type 1, for a unit of each"
    return [
        *grid("Types", rows),
        f"  {found['reached']} of {found['starts']} starts reached the best optimum.{behind}",
        *(["", *grid(title, [["type", "term", "mean", "90% interval"], *more], 2)] if more else []),
    ]


def _each_type(
    summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[Mapping[str, Any], Mapping[str, pd.DataFrame], str]]:
    """Its summary and tables as one agent's, and words to end a title with."""
    if not (found := summary["types"]):
        yield summary, tables, ""
    for j in range(found["count"] if found else 0):
        own = {name: t[t["type"] == j + 1].drop(columns="type") for name, t in tables.items() if "type" in t}
        own |= (
            {"population": tables["population"]} if "population" in tables and j + 1 == found["count"] else {}
        )
        yield (
            {**summary, **{key: found[key][j] for key in ("regret_bound", "uniform_regret", "unbounded")}},
            own,
            f" of type {j + 1}",
        )


def answer(summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> str:
    rewards, policies, gaps = [], [], []
    for said, own, whose in _each_type(summary, tables):
        policy, (estimates, title) = folded(own["policy"]), shown_estimates(own, said)
        title = title.replace(",", f"{whose},", 1) if "," in title else title + whose
        rewards += [
            _ranked(estimates, title, said),
            *population_sections(own, said),
            _relative(own, said, whose),
        ]
        visits = policy.groupby("state", sort=False)["visits"].sum()
        policies.append(_policy(policy, visits, said, whose))
        gaps.append(_gaps(said, policy, visits))
    inferred = pd.DataFrame.from_dict(summary["inferred"], orient="index")
    return sections(
        _status(summary)
        + bullets("MISFIT: the fitted agent does not behave as the data do.", misfits(summary)),
        bullets("WARNING", summary["warnings"]),
        bullets("Notes", summary["notes"]),
        _assumptions(summary),
        _types(summary, tables["shares"]) if summary["types"] else [],
        *rewards,
        _estimates("Behaviour", list(inferred.index), inferred, summary) if len(inferred) else [],
        *policies,
        _holdout(summary),
        _checks(summary),
        _silence(summary, gaps, len(estimates) * len(policies)),
        bullets("Not identified", summary["not_identified"]),
    )
