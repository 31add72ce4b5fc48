"""What in a fit bears on a prediction or a recommendation."""

from irlx.analysis.changes import Changes
from irlx.report.rows import Summary, Tables
from irlx.text import listed, short


def doubts(summary: Summary, tables: Tables, changes: Changes, if_misfit: str) -> list[str]:
    said = list(summary["warnings"])
    if failed := listed([check["name"] for check in summary["checks"] if not check["passed"]]):
        said.append(f"The fit failed the checks of {failed}, so {if_misfit}.")
    if (
        (estimated := summary.get("estimated_transitions"))
        and estimated["unseen"]
        and changes.transitions is None
    ):
        said.append(
            f"{estimated['unseen']:,} of the {estimated['pairs']:,} pairs of a state and an action were never seen, so "
            "where they lead is guessed. The fit's policy.csv has each one's `observed` steps."
        )
    same = all(x is None for x in (changes.transitions, changes.features, changes.choices))
    if same and not changes.weights:
        return said
    rests = "rests on the prior" if "prior" in summary["settings"] else "is arbitrary"
    by_pair = summary["reward"] == "state_action" and summary["gamma"] > 0
    if summary.get("written"):
        unknown = tables["parameters"]["parameter"][~tables["parameters"]["identified"]].unique()
        if names := listed([repr(short(name)) for name in unknown]):
            said.append(f"The data do not identify {names}. Whatever they decide here is not from the data.")
    elif "weights" in tables:
        unknown = tables["weights"]["feature"][~tables["weights"]["identified"]].unique()
        if names := listed([repr(short(name)) for name in unknown]):
            said.append(f"The data do not identify the weight of {names}. Whatever it decides here {rests}.")
    elif summary.get("shaping", by_pair):
        said.append(
            "Rewards by pair are identified only up to shaping under the fitted transitions. The part of this "
            f"answer that depends on the shaping {rests}. Features, or rewards by state, transfer better."
        )
    return said
