"""Route choice, with 7,224 links, 450 destinations and 2,000 trips, against a plain SciPy recursive logit."""

import resource
import sys
import time
from typing import Any
from unittest.mock import patch

import numpy as np

import irlx
from irlx.fitting import infer
from scripts.bench.measure import spread, table, timed
from scripts.city import City, city, recursive_logit


def _ours(town: City, **keys: Any) -> tuple[irlx.Fit, float, float]:
    """The fit, the CPU seconds from the tables to its estimate and standard errors, and those in all."""
    began, marks, assemble = time.process_time(), [], infer.assemble

    def marked(*args: Any) -> irlx.Fit:
        marks.append(time.process_time() - began)
        return assemble(*args)

    with patch.object(infer, "assemble", marked):
        fit = irlx.fit(town.transitions, town.demos, features=town.features, **keys)
    return fit, marks[0], time.process_time() - began


def report() -> str:
    town, rows = city(), []
    _ours(city(12, 40, 300), method="maxent")
    for _ in range(3):
        (weights, log_density), peer = timed(recursive_logit, town.features, town.demos)
        fit, estimating, whole = _ours(town, method="maxent")
        assert fit.weights is not None
        np.testing.assert_allclose(fit.weights["mean"], weights, atol=1e-3)
        np.testing.assert_allclose(fit.summary["log_likelihood"], log_density, atol=1e-3)
        rows.append((peer, estimating, peer / estimating, whole, peer / whole))
    header = [
        "SciPy, seconds",
        "`maxent` to standard errors",
        "Ratio",
        "With its checks and regret bound",
        "Ratio",
    ]
    return table(header, [[spread(list(column)) for column in zip(*rows, strict=True)]])


if __name__ == "__main__":  # one fit on all cores, as in: python -m scripts.bench.routes 43 agent=softmax
    given, began = city(int(sys.argv[1])), time.monotonic()
    found, _, seconds = _ours(given, **dict(word.split("=") for word in sys.argv[2:]))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(found, f"\n{time.monotonic() - began:.0f} s, {seconds:.0f} CPU s, {memory:.2f} GB")
