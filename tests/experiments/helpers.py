import json
import time
from pathlib import Path

import pandas as pd

from irlx.experiments.results import FORMAT_VERSION, Results
from irlx.experiments.store import open_store

BASE = {"env": {"name": "random_mdp", "n_states": 16}, "reward": "state_action", "gamma": 0.95}
DEMO = {"agent": "softmax", "eta": 4.0, "epsilon": 0.2, "length": 500, "per_state": None}


def rows(folder):
    """Timing aside."""
    return pd.read_parquet(Path(folder, "results.parquet")).drop(columns="seconds")


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def made_up(method, losses, settings=(), **columns):
    """Rows of one config with these losses for seeds 0, 1, ...; None leaves a seed out."""
    config = json.loads(
        json.dumps(BASE | {"demo": DEMO, "method": {"name": method}, "agent": {"name": "softmax"}})
    )
    for key, value in dict(settings).items():
        top, _, field = key.partition(".")
        if isinstance(config[top], dict):
            config[top][field or "name"] = value
        else:
            config[top] = value
    shared = {"config": json.dumps(config, sort_keys=True), "method": method, "seconds": 0.1, "code": "a-b"}
    return [shared | columns | {"seed": seed, "loss": x} for seed, x in enumerate(losses) if x is not None]


def folder_of(path, *groups):
    """A results folder of made-up rows, which plans each config's seeds up to its last."""
    every = [row for group in groups for row in group]
    plan = [{"config": own[0]["config"], "first_seed": 0, "seeds": own[-1]["seed"] + 1} for own in groups]
    with open_store(path) as store:
        store.describe({"format_version": FORMAT_VERSION}, pd.DataFrame(plan))
        store.add(every)
        store.merge()
    return Results.read(path)
