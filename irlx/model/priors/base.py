"""What every prior provides."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.compiled.closure import Closure
from irlx.settings import Component

Positive = Annotated[float, Field(ge=1e-12, le=1e12)]
Shape = Annotated[float, Field(ge=1e-3, le=1e9)]


class Distribution(Component):
    """A distribution of one number. A reward prior applies it to each weight independently."""

    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        """Independent draws."""

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """The log density (or log mass) of each element."""

    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""

    def coordinates(self) -> Closure:
        """For `hmc`: a map from unconstrained x (m,), in which the distribution is roughly standard normal.

        It writes the values, their derivatives and the gradient of x's log density, (m,) each, and returns that.
        """
        raise NotImplementedError(f"{self.name} has no coordinates.")

    def locate(self, values: Floats) -> Floats:
        """The coordinates (m,) of `values`. The map rises, so bisection inverts it."""
        low, high = np.full((2, len(values)), [[-90.0], [90.0]])
        out, forward = np.empty(3 * len(values)), self.coordinates()
        for _ in range(50):
            forward(middle := (low + high) / 2, out)
            low, high = np.where(out[: len(values)] < values, (middle, high), (low, middle))
        return middle

    def start(self, rng: np.random.Generator, size: int) -> Floats:
        """Coordinates about as dispersed as the distribution."""
        return rng.normal(size=size)
