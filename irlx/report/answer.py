"""A fit in words. It reads only what is saved, so the text and the files cannot disagree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from irlx.data.mdp import folded
from irlx.mcmc.diagnostics import ESS_AT_LEAST, RHAT_AT_MOST
from irlx.report.checks import checks_section, misfits, staying_section
from irlx.report.population import Wording, population_sections
from irlx.report.rows import (
    Summary,
    Tables,
    along_states,
    caveats,
    chance,
    extremes,
    row_kind,
    row_names,
    shown_estimates,
    span,
)
from irlx.report.types import each_type, merged, several_optima, types_sections
from irlx.report.written import written_sections
from irlx.text import bullets, grid, listed, number, sections, short, wrap

SHOWN = 12  # rows of a table
LIKELY = 0.25  # the discounted chance of taking an unseen pair that earns a mark
AGENTS = {
    "softmax": "which plans as if its later choices were perfect. maxent assumes a different agent, "
    "soft_bellman, so its estimates differ",
    "soft_bellman": "which expects noise in its later choices too. By default hmc assumes a different agent, "
    "softmax, so its estimates differ",
}


def _failure(summary: Summary, figures: str) -> list[str]:
    """Why a fit did not converge, and what to do."""
    method, objections = summary["method"], summary["objections"]
    heading = "NOT CONVERGED: do not rely on this answer."
    if summary["steps"] is None:
        reason = "found no finite maximum" if summary["unbounded"] else "did not settle"
        return [f"{heading} {objections[0] if objections else f'{method} {reason}.'}"]
    if (summary["rhat_max"] or np.inf) <= RHAT_AT_MOST and (summary["ess_min"] or 0) >= ESS_AT_LEAST:
        return [f"{heading} The draws of {method} pass the usual checks ({figures}), but:", *objections]
    if several_optima(summary):
        return [f"{heading} {method} found several optima ({figures}).", *objections]
    can_go_on = "max_samples" in summary["settings"]["method"]
    remedy = "method.max_samples" if can_go_on else "method.samples, or use method=hmc"
    if (
        method != "forest"
        and summary["reward"] == "state_action"
        and not (summary["written"] or summary["comparisons"])
    ):
        remedy += Wording.of(summary).by_pair
    return [
        f"{heading} {method} did not settle.",
        *objections,
        f"{figures} after {summary['steps']:,} steps a chain; it needs R-hat at most {RHAT_AT_MOST} "
        f"and ESS at least {ESS_AT_LEAST}. Raise {remedy}.",
    ]


def _status(summary: Summary) -> list[str]:
    method, rhat, sampled = summary["method"], summary["rhat_max"], summary["steps"] is not None
    figures = f"R-hat {number(rhat, '.3f') or 'undefined'}, least ESS {number(summary['ess_min'], '.0f')}"
    if count := summary["divergences"]:
        figures += f", {count:,} divergent {'trajectory' if count == 1 else 'trajectories'}"
    lines = _failure(summary, figures) if summary["converged"] is False else []
    sizes = {"decisions": summary["decisions"], "comparisons": (summary["comparisons"] or {}).get("count")}
    sizes |= (
        {"items": summary["actions"]}
        if summary.get("items")
        else {key: summary[key] for key in ("states", "actions")}
    )
    size = ", ".join(f"{n:,} {key[: -1 if n == 1 else None]}" for key, n in sizes.items() if n)
    words = Wording.of(summary)
    lines.append(f"Fitted with {method}: {size}{words.size}.")
    if summary["converged"]:
        lines[-1] += f" Converged ({figures})." if sampled else " Converged."
    if summary["log_likelihood"] is not None:
        criteria = "" if summary["aic"] is None else f" (AIC {summary['aic']:.1f}, BIC {summary['bic']:.1f})"
        lines.append(f"Log-likelihood at {words.estimate}: {summary['log_likelihood']:.3f}{criteria}")
    if compared := summary["comparisons"]:
        others = f", besides the {compared['ties']:,} ties" if compared.get("ties") else ""
        lines.append(f"The estimate agrees with {compared['agreement']:.1%} of the comparisons{others}.")
    return [wrap(line) for line in lines]


def _estimates(title: str, names: Sequence[str], table: pd.DataFrame, summary: Summary) -> list[str]:
    sampled, scales = summary["steps"] is not None, summary["prior_scale"] or {}
    header, form = (["mean", "sd"], ".4g") if sampled else (["estimate", "std. error"], ".5g")
    rows = [[row_kind(table), *header, "90% interval", "prior scale", ""]]
    for name, row, flag in zip(names, table.to_dict("records"), caveats(table, summary), strict=True):
        sd, scale = number(row["sd"], ".3g"), number(scales.get(row.get("feature")), ".3g")
        rows.append([name, number(row["mean"], form), sd, span(row), scale, flag])
    return grid(title, rows)


def _ranked(table: pd.DataFrame, what: str, summary: Summary) -> list[str]:
    if table["mean"].isna().all():
        return ["This method estimates no reward."]
    shown = table if "feature" in table and len(table) <= 2 * SHOWN else extremes(table, SHOWN)
    if len(shown) < len(table):
        what += f": the {SHOWN - SHOWN // 3} highest and {SHOWN // 3} lowest of {len(table):,}"
    return _estimates(what, row_names(shown), shown, summary)


def _relative(tables: Tables, summary: Summary, whose: str) -> list[str]:
    if "weights" not in tables or (table := tables.get("relative")) is None:
        return []
    if "feature" not in table:
        return _ranked(table, f"Rewards{whose}, less {summary['relative_to']}", summary)
    table = table.assign(identified=tables["weights"]["identified"])
    return _ranked(table, f"Weights{whose}, over {summary['relative_to']}", {**summary, "prior_scale": None})


def _ranking(table: pd.DataFrame, whose: str) -> list[str]:
    shown = table if len(table) <= 2 * SHOWN else extremes(table, 2 * SHOWN)
    rows = [
        [
            "item",
            "rank",
            "90% interval",
            "utility",
            "90% interval",
            "chance it is best",
            "won",
            "tied",
            "lost",
        ]
    ]
    for row in shown.to_dict("records"):
        ranks = span({"q05": row["rank_q05"], "q95": row["rank_q95"]}, ".0f")
        tally = (f"{row[name]:,}" if table[name].any() else "" for name in ("wins", "ties", "losses"))
        figures = number(row["mean"], ".3f"), span(row, ".3f"), chance(row["p_best"])
        rows.append([short(row["item"]), f"{row['rank']:,}", ranks, *figures, *tally])
    part = f": the first {2 * SHOWN - 2 * SHOWN // 3} and last {2 * SHOWN // 3} of {len(table):,}" * (
        len(shown) < len(table)
    )
    return grid(f"Ranking{whose}, with utilities in log-odds, less their mean{part}", rows)


def _mark(row: pd.Series) -> str:
    if row.get("observed") == 0:
        return "NEVER SEEN"
    return "may lead to an action never seen" if row.get("rests_on_unseen", 0) > LIKELY else ""


def _policy(policy: pd.DataFrame, visits: pd.Series, summary: Summary, whose: str) -> list[str]:
    most = SHOWN // 2 if whose else SHOWN
    states = visits.index[visits.index.isin(visits.nlargest(most).index)]
    decided = summary["decisions"] > 0
    which = f"{most} most visited" if decided else f"first {most}"
    which = f": the {which} of {len(visits):,} states" if len(visits) > most else ""
    rows = [["state", "action", "chance it is best", "predicted", "chosen there", ""]]
    for state, options in policy[policy["state"].isin(states)].groupby("state", sort=False):
        top = options.loc[options["probability"].idxmax()]
        share = f" ({top['probability']:.0%} of the time)" if top["probability"] < 0.995 else ""
        chances = [chance(top[name]) for name in ("p_optimal", "predicted")]
        chances = chances if len(options) > 1 else ["only one", ""]
        chosen = f"{top['visits']:,} of {visits[state]:,}" if decided else ""
        rows.append([short(state), short(top["action"]) + share, *chances, chosen, _mark(top)])
    said = along_states(policy)
    if misfits(summary):
        said.append("No regret bound is given: it would assume the model, which failed a check.")
    elif (bound := summary["regret_bound"]) is not None:
        loss = f"at most {bound:.3g} in {'discounted' if summary['gamma'] < 1 else 'total'} reward"
        start = "where the demonstrations began" if decided else "a random state"
        random = summary["uniform_regret"]
        said.append(
            f"Regret bound: if the model is right, then with 95% probability it loses {loss if bound else 'nothing'} "
            f"against the best policy, from {start}."
        )
        said[-1] += "" if random is None else f" Acting at random loses about {random:.3g}."
    if summary.get("learns") and whose in ("", " of type 1"):
        said.append(
            "This is the best policy for the estimated reward, which the learner may not have found yet."
        )
    elif summary["log_likelihood"] is not None and whose in ("", " of type 1"):
        said.append(
            "This is the best policy for the estimated reward, not the predicted behaviour, which includes the "
            "agent's noise. For that, read `predicted`, or run irlx predict."
        )
    whose = Wording.of(summary).for_mean + whose
    return [*grid(f"Recommended policy{whose}{which}", rows, 2), *(wrap(line, "  ", "  ") for line in said)]


def _assumptions(summary: Summary) -> list[str]:
    said = dict(summary["assumptions"])
    if summary["gamma"] > 0 and summary["decisions"] and said["agent"] in AGENTS:
        said["agent"] += f", {AGENTS[said['agent']]}"
    return ["Assumptions", *(wrap(text, f"  {key:<13} ", " " * 16) for key, text in said.items())]


def _gaps(summary: Summary, policy: pd.DataFrame, visits: pd.Series) -> list[str]:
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
        guesses = advised["state"][advised["observed"] == 0].nunique()
        later = advised["state"][advised["rests_on_unseen"] > LIKELY].nunique()
        said.append(
            f"{estimated['unseen']:,} of the {estimated['pairs']:,} pairs were never seen, so where they lead is "
            f"guessed from other pairs. The recommendation is such a pair in {guesses:,} states, and often leads to "
            f"one in {later - guesses:,} more. See `rests_on_unseen` in policy.csv."
        )
    shunned = np.sum((policy["visits"] == 0) & (policy["state"].map(visits) > 0))
    by_pair = summary["reward"] == "state_action" and ("prior" in summary["settings"] or summary["written"])
    if shunned and by_pair and not summary["comparisons"]:
        said.append(
            f"In the visited states, {shunned:,} of the actions went unchosen. "
            "Only the prior bounds their rewards from below."
        )
    return said


def _silence(summary: Summary, gaps: list[list[str]], unknowns: int) -> list[str]:
    said = merged(gaps)
    if (unmoved := summary["unmoved_by_data"]) and not summary["prior_conflict"]:
        what = "weights" if summary["reward"] == "features" else "rewards"
        said.append(
            f"For {unmoved:,} of {unknowns:,} {what}, the posterior is still about the same as the prior."
        )
    return bullets("Where the data say nothing", said)


def _holdout(summary: Summary) -> list[str]:
    if not (held := summary["holdout"]):
        return []
    own, rows = summary["holdout_log_likelihood"], []
    for name, key in (("this fit", ""), ("smoothed cloning", "cloning_"), ("uniform policy", "uniform_")):
        if (score := held.get(f"{key}log_likelihood", own)) is not None:
            error, se = held.get(f"{key}difference_se"), number(held[f"{key}se"], ".2f")
            gap = "" if own is None or error is None else f"{score - own:+.2f} (se {error:.2f})"
            rows.append([name, f"{score:.2f}", se, f"{score / held['decisions']:.4f}", gap])
    title = f"Held-out decisions: {held['decisions']:,} (higher is better; standard errors by {held['unit']})"
    lines = grid(title, [["", "log-likelihood", "se", "a decision", "less this fit"], *rows])
    if held["agreement"] is not None:
        lines.append(f"  The recommended policy agrees with {held['agreement']:.1%} of them.")
    return lines


def answer(summary: Summary, tables: Tables) -> str:
    rewards, policies, gaps = [], [], []
    for said, own, whose in each_type(summary, tables):
        estimates, title = shown_estimates(own, said, Wording.of(summary).of_mean + whose)
        if summary["written"]:
            tabular = summary["reward"] not in ("features", "formula")
            rewards += [
                _ranked(estimates, title, said) if tabular else [],
                *written_sections(own, said, whose),
            ]
        else:
            rewards += [
                _ranked(estimates, title, said) if "weights" in own or "ranking" not in own else [],
                *population_sections(own, said),
                _relative(own, said, whose),
            ]
        if "ranking" in own:
            rewards.append(_ranking(own["ranking"], whose))
        policy, plans = folded(own["policy"]), not (summary.get("logged_outcomes") or "ranking" in own)
        visits = policy.groupby("state", sort=False)["visits"].sum()
        policies.append(_policy(policy, visits, said, whose) if plans else [])
        gaps.append(_gaps(said, policy, visits) if plans else [])
    inferred = pd.DataFrame.from_dict(summary["inferred"], orient="index")
    return sections(
        _status(summary)
        + bullets("MISFIT: the fitted agent does not behave as the data do.", misfits(summary)),
        bullets("WARNING", summary["warnings"]),
        bullets("Notes", summary["notes"]),
        _assumptions(summary),
        *types_sections(summary, tables),
        *rewards,
        _estimates("Behaviour", list(inferred.index), inferred, summary) if len(inferred) else [],
        *policies,
        staying_section(tables),
        _holdout(summary),
        checks_section(summary),
        _silence(summary, gaps, len(estimates) * len(policies)),
        bullets("Not identified", summary["not_identified"]),
    )
