"""Sampling weights: what they did to the intervals, and the decisions as they were counted."""

import numpy as np

from irlx.fitting.describe import Findings, Fitting

FILES: tuple[str, ...] = ()


def add(work: Fitting, found: Findings) -> None:
    study = work.study
    for one, plain in (
        ((study.decisions, study.unweighted().decisions), (study.comparisons, study.unweighted().comparisons))
        if study.is_weighted
        else ()
    ):
        if one and plain and one.weight is not None:
            worth = one.count.sum() ** 2 / (one.count @ one.weight)
            found.said["notes"].append(
                f"The sampling weights were scaled to average 1, and make {plain.count.sum():,.0f} answers worth "
                f"{worth:,.0f}. The intervals allow for that, and the checks use a part that is drawn by the weights."
            )
    if study.decisions.weight is not None:
        visits = study.decisions.unweighted().counts()[study.mdp.dynamics.real]
        found.each[0].tables["policy"]["visits"] = visits.astype(np.int64)
