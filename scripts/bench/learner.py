"""The two-step task, measured as `written` is. NumPyro's learner is one scan over all subjects' trials."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from scripts.bench.measure import DATA, table
from scripts.bench.written import HEADER, race

PRIORS = [(0.0, 1.0), (0.0, 1.5), (0.0, 1.5), (0.0, 1.5), (1.0, 1.0)]
COMMON = 0.7


def log_likelihood_of(demos: pd.DataFrame) -> Callable[[Any], Any]:
    """Of stickiness, the logits of the rate, the trace and planning, and log eta."""
    first, second = demos[::2], demos[1::2]
    who, trial = pd.factorize(first["subject"])[0], first.groupby("subject").cumcount()
    columns = first["action"] == "carpet2", second["state"] == "mountain2", second["action"] == "lamp2"
    data = np.zeros((trial.max() + 1, 5, who.max() + 1))
    data[trial, :, who] = np.column_stack([*columns, second["coin"], np.ones(len(who))])
    carpet, mountain, lamp, coin, played = data.swapaxes(0, 1)
    rode, rubbed = np.eye(2)[carpet.astype(int)], np.eye(4)[(2 * mountain + lamp).astype(int)]
    last = np.r_[0 * carpet[:1], 2 * carpet[:-1] - 1]

    def log_likelihood(own: Any) -> Any:
        (rate, trace, planning), eta = jax.nn.sigmoid(own.T[1:4]), jnp.exp(own[:, 4])

        def step(q: Any, now: Any) -> Any:
            (carpets, lamps), (rode, rubbed, coin) = q, now
            value = jnp.sum(lamps * rubbed, axis=1)
            change = value - jnp.sum(carpets * rode, axis=1) + trace * (coin - value)
            return (
                carpets + rode * (rate * change)[:, None],
                lamps + rubbed * (rate * (coin - value))[:, None],
            ), q

        start = jnp.zeros((len(own), 2)), jnp.zeros((len(own), 4))
        carpets, lamps = jax.lax.scan(step, start, (rode, rubbed, coin))[1]
        ahead = (2 * COMMON - 1) * (lamps[..., 2:].max(axis=-1) - lamps[..., :2].max(axis=-1))
        lead = (
            eta * ((1 - planning) * (carpets[..., 1] - carpets[..., 0]) + planning * ahead) + own[:, 0] * last
        )
        then = eta * jnp.where(mountain, lamps[..., 3] - lamps[..., 2], lamps[..., 1] - lamps[..., 0])
        each = jax.nn.log_sigmoid((2 * carpet - 1) * lead) + jax.nn.log_sigmoid((2 * lamp - 1) * then)
        return jnp.sum(played * each)

    return log_likelihood


def report() -> str:
    if not (folder := DATA / "two_step").is_dir():
        return "Skipped: set IRLX_TEST_DATA to a folder that holds two_step/."
    demos = pd.read_csv(folder / "demos.csv")
    study = {
        "transitions": folder / "transitions.csv",
        "demos": demos,
        "terminal": ["end"],
        "model": "two_step",
    }
    return table(
        HEADER, [["24 people", *race(study, PRIORS, log_likelihood_of(demos), demos["subject"].nunique())]]
    )
