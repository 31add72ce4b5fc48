"""A recommendation in words."""

import pandas as pd

from irlx.analysis.policies import DEMONSTRATED, GREEDY, RECOMMENDED
from irlx.analysis.recommend import Recommendation
from irlx.data.mdp import folded
from irlx.report.prediction import SHOWN, STARTS, opening
from irlx.report.rows import along_states, chance, span
from irlx.text import grid, number, sections, short, wrap

SELDOM = 1e-6  # a share of the steps


def _policies(found: Recommendation) -> list[str]:
    rows = [["policy", "value", "90% interval", "regret", "95% bound", "tail", "chance it is best"]]
    for r in found.policies.to_dict("records"):
        regrets = (number(r.get(key)) for key in ("regret", "regret_bound", "tail_regret"))
        best = chance(r["p_best"]) if len(found.policies) > 1 else ""
        rows.append([short(r["policy"]), number(r["mean"]), span(r), *regrets, best])
    key = (
        "All are in units of the reward. Regret is the value lost against the best policy for the true reward. Compare "
        "by it: the values share most of their uncertainty, and choices may not fix their level."
    )
    key += " Policies that always tie share their chance." * bool(found.regrets.T.round(9).duplicated().any())
    return [*grid(f"Policies, from {STARTS[found.summary['start']]}", rows), wrap(key, "  ", "  ")]


def _differences(found: Recommendation) -> list[str]:
    rows = [
        [
            short(r["policy"]),
            number(r["difference"], "+.4g"),
            span({"q05": r["difference_q05"], "q95": r["difference_q95"]}),
        ]
        for r in found.policies[1:].to_dict("records")
    ]
    return (
        grid("Value less the recommended policy's", [["policy", "mean", "90% interval"], *rows])
        if rows
        else []
    )


def _caution(found: Recommendation) -> list[str]:
    if (level := found.summary["caution"]) is None:
        return []
    ours, greedy = (found.policies.set_index("policy").loc[name] for name in (RECOMMENDED, GREEDY))
    worst = f"{100 * (1 - level):.3g}%"
    said = f"The tail is the mean regret in the worst {worst} of fresh draws, which the search did not see. "
    if found.regrets[RECOMMENDED].equals(found.regrets[GREEDY]):
        said += "Caution does not lower it, so the recommended policy is the greedy one, which is best on average."
    else:
        said += (
            f"Caution takes it from {number(greedy['tail_regret'])} to {number(ours['tail_regret'])}, and the mean "
            f"regret from {number(greedy['regret'])} to {number(ours['regret'])}."
        )
    return ["Caution", wrap(said, "  ", "  ")]


def _actions(policy: pd.DataFrame) -> list[str]:
    """Of many states, those with the most steps that differ from the demonstrated policy's."""
    differs = (policy["probability"] - policy.get(DEMONSTRATED, 0)).clip(0) / policy["probability"]
    steps = (policy["occupancy"] * (differs + 1e-9)).groupby(policy["state"], sort=False).sum()
    shown = policy[policy["probability"] >= 0.005]
    shown = shown[shown["state"].isin(steps.nlargest(SHOWN).index)][: 3 * SHOWN]
    rows = [["state", "action", "probability", "chance it is best", DEMONSTRATED]]
    options = policy["state"].value_counts()
    for r in shown.to_dict("records"):
        ours, theirs = (number(r.get(key), ".0%") for key in ("probability", DEMONSTRATED))
        best = chance(r["p_optimal"]) if options[r["state"]] > 1 else "only one"
        rows.append([short(r["state"]), short(r["action"]), ours, best, theirs])
    which = "it departs most from the demonstrated one" if DEMONSTRATED in policy else "it goes most"
    part = f": the {shown['state'].nunique()} of {len(steps):,} states where {which}" * (len(steps) > SHOWN)
    visits = policy.groupby("state")["occupancy"].transform("sum")
    said = along_states(policy[visits > SELDOM * visits.sum()], "the states that it visits")
    return [*grid(f"Recommended policy{part}", rows, 2), *(wrap(line, "  ", "  ") for line in said)]


def recommendation_text(found: Recommendation) -> str:
    return sections(
        *opening(found.summary, f"What is best for {found.summary['agent'].rstrip(',')}", "recommendation"),
        _policies(found),
        _differences(found),
        _caution(found),
        _actions(folded(found.policy)),
    )
