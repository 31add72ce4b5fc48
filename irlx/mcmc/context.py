"""How a method is run, as opposed to what it computes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from irlx.mcmc.diagnostics import ESS_AT_LEAST

Progress = Callable[[int, int, str], None]  # steps done, steps now planned, a status


@dataclass(frozen=True)
class Context:
    """The defaults suit one trial of a sweep. Results do not depend on `threads` or `progress`."""

    threads: int = 1  # chains run at once
    check_worst: int = 10  # diagnose only this many weights, those that seem to mix worst; 0 means all
    wanted_ess: float = ESS_AT_LEAST  # a sampler that has converged goes on towards this
    explore: bool = False  # search for modes with rewards by state too, before any sign of them
    kept_draws: int = 1000  # at most, over all chains
    spare_draws: bool = False  # whether to fill `kept_draws` where draws cost next to nothing
    progress: Progress = lambda *_: None


THOROUGH: dict[str, Any] = {
    "check_worst": 0,
    "wanted_ess": 400,
    "explore": True,
    "kept_draws": 8000,
    "spare_draws": True,
}
