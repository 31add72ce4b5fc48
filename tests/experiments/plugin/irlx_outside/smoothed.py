from pydantic import Field

from irlx.methods import Estimate, Method

from .helper import smooth


class Smoothed(Method):
    """The observed choice frequencies, with a pseudo-count."""

    name = "smoothed"
    count: float = Field(1.0, ge=0)
    label: str = "plain"

    def estimate(self, problem, rng, context):
        return Estimate(problem.dynamics.normalise(smooth(problem.counts, self.count)))
