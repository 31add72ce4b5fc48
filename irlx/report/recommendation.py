"""A recommendation in words."""

import pandas as pd

from irlx.analysis.policies import DEMONSTRATED, GREEDY, RECOMMENDED
from irlx.analysis.recommend import Recommendation
from irlx.data.mdp import folded
from irlx.report.prediction import SHOWN, STARTS
from irlx.report.rows import span
from irlx.text import bullets, grid, listed, number, sections, short, wrap


def _policies(found: Recommendation) -> list[str]:
    rows = [["policy", "value", "90% interval", "regret", "95% bound", "tail", "chance best"]]
    for r in found.policies.to_dict("records"):
        regrets = (number(r.get(key)) for key in ("regret", "regret_bound", "tail_regret"))
        rows.append([short(r["policy"]), number(r["mean"]), span(r), *regrets, number(r["p_best"], ".0%")])
    key = (
        "Regret is the value lost against the best policy for the true reward. Compare by it: the values share "
        "most of their uncertainty, and choices may not fix their level."
    )
    return [*grid(f"Policies, from {STARTS[found.summary['start']]}", rows), wrap(key, "  ", "  ")]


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
    taken = policy[policy["probability"] >= 0.005]
    if len(taken) > SHOWN:
        visits = policy.groupby("state", sort=False)["occupancy"].sum().round(12)
        rank = visits.rank(method="first", ascending=False)[taken["state"]].to_numpy()
        shown = taken[rank <= pd.Series(rank).nsmallest(SHOWN).max()][: 2 * SHOWN]
    else:
        shown = taken
    rows = [["state", "action", "probability", "chance optimal", "as demonstrated"]]
    for r in shown.to_dict("records"):
        chances = (number(r.get(key), ".2f") for key in ("probability", "p_optimal", DEMONSTRATED))
        rows.append([short(r["state"]), short(r["action"]), *chances])
    part, whole = shown["state"].nunique(), policy["state"].nunique()
    where = f", in the {part} of {whole:,} states that it visits most" if part < whole else ""
    return grid(f"Recommended policy{where}", rows, 2)


def recommendation_text(found: Recommendation) -> str:
    summary = found.summary
    world = f"with {listed(summary['changed'])}" if summary["changed"] else "in the fitted world"
    opening = [wrap(f"What is best for {summary['agent'].rstrip(',')} {world}.")]
    if summary["converged"] is False:
        opening.insert(0, "NOT CONVERGED: the fit did not converge, so do not rely on this recommendation.")
    return sections(
        opening,
        bullets("WARNING", summary["warnings"]),
        bullets("Notes", summary["notes"]),
        _policies(found),
        _caution(found),
        _actions(folded(found.policy)),
    )
