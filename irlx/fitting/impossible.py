"""Actions that the table offers, but that the agent may not have had."""

import pandas as pd

from irlx.data.mdp import folded
from irlx.text import short

EXPECTED = 30  # choices. Under the model, none of so many has a chance below 1e-13


def impossible_actions(policy: pd.DataFrame) -> list[str]:
    """A warning if actions that the fit expects to be chosen often never were."""
    if policy["visits"].max() < EXPECTED / 6:  # which spares a table of a million occasions
        return []
    policy = folded(policy.drop(columns="type", errors="ignore")).assign(kind=policy.get("type", 0))
    expected = policy.groupby(["kind", "state"], sort=False)["visits"].transform("sum") * policy["predicted"]
    pairs = (
        policy.assign(expected=expected)
        .groupby(["state", "action"], sort=False)[["visits", "expected"]]
        .sum()
    )
    if not len(never := pairs["expected"][(pairs["visits"] == 0) & (pairs["expected"] > EXPECTED)]):
        return []
    state, action = never.idxmax()
    more = f", nor were {len(never) - 1:,} other such actions" * (len(never) > 1)
    return [
        f"Action {short(action)!r} was never chosen in state {short(state)!r}, though the fit expects it often{more}. "
        "If they cannot be taken there, leave out their rows or set `available` to false. Otherwise the reward is "
        "bent to explain them, and they may be recommended."
    ]
