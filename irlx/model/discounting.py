"""How an agent weighs the future, where that is not exponential and naive."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from irlx.errors import InputError
from irlx.mdp.lags import LagPlanner
from irlx.mdp.planner import Planner
from irlx.model.parameters import Block
from irlx.model.priors import Gamma
from irlx.settings import Settings

Discount = Literal["exponential", "hyperbolic"]


class Discounting(Settings):
    discount: Discount = "exponential"
    sophisticated: bool = False

    @classmethod
    def of(cls, config: Mapping[str, Any], present_bias: object, group: str = "") -> Self | None:
        """From those two keys. None for an agent that needs no `LagPlanner`."""
        found = cls.parse(
            {key: config[key] for key in cls.model_fields if config.get(key) is not None}, group
        )
        return found if found.hyperbolic or (found.sophisticated and present_bias != 1) else None

    @property
    def hyperbolic(self) -> bool:
        return self.discount == "hyperbolic"

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (Block("k", Gamma()),) * self.hyperbolic

    def planner(self, planner: Planner, any_gamma: bool = False) -> LagPlanner:
        if not planner.gamma:
            raise InputError(f"{self} would be ignored: at gamma 0 nothing follows a choice that counts.")
        return LagPlanner(planner, self.hyperbolic, self.sophisticated, any_gamma)

    def __str__(self) -> str:
        return "discount=hyperbolic" if self.hyperbolic else "sophisticated=true"

    def describe(self) -> str:
        curve = "hyperbolic, as 1 / (1 + k * steps)" if self.hyperbolic else "with present bias"
        foresees = (
            "foresees its later self" if self.sophisticated else "is naive: it expects to keep to its plan"
        )
        return f"{curve}. The agent {foresees}"
