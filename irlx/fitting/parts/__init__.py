"""What each feature of a model adds to a fit. A new one is a module here, and its place in PARTS."""

from typing import Protocol

from irlx.fitting.describe import Findings, Fitting
from irlx.fitting.parts import comparisons, items, learner, population, transitions, types, weights, written


class FitPart(Protocol):
    FILES: tuple[str, ...]  # that it may add to the fit's folder

    def add(self, work: Fitting, found: Findings) -> None:
        """Its tables, keys of the summary, assumptions, statements and checks, if the fit has it."""


# Types come last, as they gather what the others found.
PARTS: tuple[FitPart, ...] = (transitions, comparisons, population, written, learner, weights, items, types)
