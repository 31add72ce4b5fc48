"""The arguments of `fit`, with what a model file and `set` add to them. The arguments win."""

from collections.abc import Mapping
from typing import Any

from irlx.data.labels import key
from irlx.errors import InputError
from irlx.files.model_file import merged, read_model
from irlx.model.agents import AGENTS
from irlx.model.config import fields_of
from irlx.model.written.declared import Declared, ModelFile

KEYS = ["gamma", "horizon", "reward", "method", "agent", "prior", "eta_prior", "present_bias", "lapse"]
KEYS += ["memory", "types", "types_per", "population", "reference", "seed", "discount", "sophisticated"]
DEFAULTS = {"present_bias": 1.0, "lapse": 0.0, "memory": "none", "types": 1, "seed": 0}
BOTH = ("gamma", "present_bias", "lapse")  # keys that are parameters too


def with_model_file(given: Mapping[str, Any]) -> tuple[dict[str, Any], ModelFile | None]:
    """The file is None if keys can say all that it does."""
    arguments, file = dict(given), None
    if not isinstance(fixed := given["set"] or {}, Mapping):
        raise InputError('set must be a dict such as {"rho": 1}.')
    if given["model"] is not None or fixed:
        columns = given["columns"] if isinstance(given["columns"], Mapping) else {}
        file, keys = read_model(given["model"], fixed, columns, KEYS)
        arguments |= {name: merged(value, given[name]) for name, value in keys.items()}
        if file.aliases:
            learns = fields_of(AGENTS, arguments["agent"]).get("name") == "learner"
            own = {*map(key, file.aliases)} - ({"block"} if learns else set())
            arguments["columns"] = {ours: x for ours, x in columns.items() if key(ours) not in own}
        for name in (*BOTH, "eta"):
            _settle(
                name,
                file.parameters,
                arguments,
                name in fixed,
                given.get("eta_prior" if name == "eta" else name),
            )
        if not (file.utility or file.bias or file.parameters or file.report or file.total):
            file = None
    return arguments | {name: x for name, x in DEFAULTS.items() if arguments[name] is None}, file


def _settle(
    name: str, parameters: dict[str, Declared], arguments: dict[str, Any], was_set: bool, stated: Any
) -> None:
    """Leave one meaning for a parameter that has a key. The command has `stated` that key, unless it is None."""
    own = "eta_prior" if name == "eta" else name
    if name not in parameters:
        return
    if stated is not None and was_set:
        raise InputError(f"{own} and --set {name} are both given. Drop one of them.")
    if stated is None and arguments[own] is not None and not was_set:
        raise InputError(f"The model has both the key {own} and the parameter {name}. Drop one of them.")
    one = parameters[name]
    if stated is not None and (stated != "infer" or one.value is not None):
        del parameters[name]
    elif name == "eta":
        arguments[own] = None
    else:
        arguments[name] = "infer" if one.value is None else parameters.pop(name).value
