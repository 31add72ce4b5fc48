"""Plain nested dicts to components, and back.

A component is written as its name, or as a mapping of `name` and its fields: `{"name": "beta", "a": 2}`.
"""

from collections.abc import Mapping
from typing import Any

from irlx.errors import InputError
from irlx.model.agents import AGENTS
from irlx.model.assumptions import AssumedBias
from irlx.model.discounting import Discounting
from irlx.model.priors import ETA_PRIORS, REWARD_PRIORS
from irlx.model.problem import Model
from irlx.model.responses import RESPONSES
from irlx.settings import C, Component, Registry, Settings

Config = dict[str, Any]
Spec = str | Mapping[str, Any] | Component | None
PARTS: dict[str, Registry[Any]] = {"prior": REWARD_PRIORS, "eta_prior": ETA_PRIORS, "agent": AGENTS}


def fields_of(registry: Registry[Any], spec: Spec, group: str = "") -> Config:
    """`spec` as a mapping. An object must be of a registered class, since a fit is stored with its name alone."""
    if isinstance(spec, Component):
        name = getattr(spec, "name", "")
        if name in registry.targets() and registry.load(name) is type(spec):
            return dump(spec)
        raise InputError(
            f"{group or registry.group}: the class {type(spec).__name__} is not a registered {registry.group}, so a "
            "fit could not name it. Register it as a plugin (see docs/extending.md), or choose from: "
            f"{', '.join(registry.targets())}."
        )
    if not isinstance(spec, str | Mapping | None):
        raise InputError(
            f"{group or registry.group} must be a name, a dict or a built one, and not {spec!r}."
        )
    return {"name": spec} if isinstance(spec, str) else dict(spec or {})


def build(registry: Registry[C], spec: Spec, default: C | None = None, group: str = "") -> C:
    """The component that `spec` describes. Without a name, its fields change those of `default`."""
    fields = fields_of(registry, spec, group)
    if "name" not in fields:
        if default is None:
            raise InputError(f"Choose a {group or registry.group}: {', '.join(registry.targets())}.")
        fields = dump(default) | fields
    return registry.build(str(fields.pop("name")), fields, group)


def dump(component: Component) -> Config:
    """The inverse of `build`, with every default filled in but the optional ones."""
    fields = type(component).model_fields
    omitted = {name for name in component.optional if getattr(component, name) == fields[name].default}
    return {"name": component.name, **component.model_dump(mode="json", exclude=omitted)}


class _Bias(Settings):
    present_bias: AssumedBias


def build_model(config: Mapping[str, Any], default: Model | None = None) -> Model:
    """From the keys `prior`, `eta_prior`, `agent`, `present_bias`, the responses' and those of `Discounting`."""
    default = default or Model()
    parts = {group: build(own, config.get(group), getattr(default, group)) for group, own in PARTS.items()}
    bias = default.present_bias if config.get("present_bias") is None else config["present_bias"]
    given = {name: RESPONSES.load(name) for name in RESPONSES.built_in if config.get(name) is not None}
    responses = tuple(kind.of(config[name]) for name, kind in given.items() if config[name] != kind.neutral)
    bias = _Bias.parse({"present_bias": bias}).present_bias
    return Model(**parts, present_bias=bias, responses=responses, discounting=Discounting.of(config, bias))


def dump_model(model: Model) -> Config:
    """The inverse of `build_model`."""
    parts: Config = {group: dump(getattr(model, group)) for group in PARTS}
    parts |= model.discounting.model_dump() if model.discounting else {}
    return parts | {"present_bias": model.present_bias} | {one.name: one.value for one in model.responses}
