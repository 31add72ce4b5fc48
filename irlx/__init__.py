"""Bayesian inverse reinforcement learning in finite MDPs.

The names below load on first use, which keeps `import irlx` and `irlx --help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irlx.analysis.predict import Prediction
    from irlx.analysis.recommend import Recommendation
    from irlx.api import from_gym, save
    from irlx.data.mdp import MDP
    from irlx.errors import ConvergenceWarning, InputError
    from irlx.files.arrays import from_arrays
    from irlx.fitting.compare import compare
    from irlx.fitting.folder import load
    from irlx.fitting.infer import fit
    from irlx.fitting.result import Fit
    from irlx.recovery.recover import Recovery, recover

__all__ = [
    "MDP",
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "Prediction",
    "Recommendation",
    "Recovery",
    "compare",
    "fit",
    "from_arrays",
    "from_gym",
    "load",
    "recover",
    "save",
]

_HOMES = {
    "MDP": "data.mdp",
    "ConvergenceWarning": "errors",
    "Fit": "fitting.result",
    "InputError": "errors",
    "Prediction": "analysis.predict",
    "Recommendation": "analysis.recommend",
    "compare": "fitting.compare",
    "fit": "fitting.infer",
    "from_arrays": "files.arrays",
    "from_gym": "api",
    "load": "fitting.folder",
    "recover": "recovery.recover",
    "Recovery": "recovery.recover",
    "save": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'irlx' has no attribute {name!r}")
    return getattr(import_module(f"irlx.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
