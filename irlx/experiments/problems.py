"""Which rows are of another problem than their settings and seeds give now?"""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

import numpy as np
import pandas as pd

from irlx.envs.checksum import checksum_of, decided_by
from irlx.envs.scenario import Scenario

T = TypeVar("T")
FIRST_SEEDS, DISTINCT_PROBLEMS = 10, 200  # that are built again, of each scenario, unless one has changed


def changed_problems(rows: pd.DataFrame, among: pd.Series | bool = True) -> pd.Series:
    """A scenario that cannot be built here at all, as when its plugin is missing, counts as unchanged."""
    changed = pd.Series(False, rows.index)
    known = rows.loc[rows.problem.notna() & among, ["config", "seed", "problem"]]
    alike: dict[str, tuple[Scenario, list[str]]] = {}
    for config in known.config.unique():
        if scenario := _tried(partial(Scenario.from_config, json.loads(config))):
            alike.setdefault(repr(decided_by(scenario)), (scenario, []))[1].append(config)
    for scenario, configs in alike.values():
        own = known[known.config.isin(configs)]
        changed[own.index] = _changed(scenario, own)
    return changed


def _changed(scenario: Scenario, rows: pd.DataFrame) -> pd.Series | bool:
    now = cache(lambda seed: _tried(partial(checksum_of, scenario, int(seed))))
    distinct = rows.drop_duplicates("problem")
    spaced = distinct.iloc[np.linspace(0, len(distinct) - 1, DISTINCT_PROBLEMS).astype(int)]
    sample = rows[rows.seed.isin([*np.unique(rows.seed)[:FIRST_SEEDS], *spaced.seed])]
    found = sample.seed.map(now)
    if found.isna().all() or (found == sample.problem.astype(str)).all():
        return False
    return rows.seed.map(now) != rows.problem.astype(str)


def _tried(make: Callable[[], T]) -> T | None:
    try:
        return make()
    except Exception:  # a plugin may raise anything, and a row that needs it will report that
        return None
