"""Validated settings, and registries that build them by name."""

from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from irlx.errors import InputError, suggestion


class Settings(BaseModel):
    """An immutable bundle of config values: each field is one key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_value_as_number(cls, value: Any, info: Any) -> Any:
        takes_bool = cls.model_fields[info.field_name].annotation in (bool, bool | None)
        if isinstance(value, bool) and not takes_bool:
            raise ValueError("this key does not take true or false")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], group: str = "") -> Self:
        """Validate `values`, raising an InputError that names the key as `group.key`."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if not first["loc"]:
                raise InputError(f"{group}: {reason}" if group else reason) from None
            field = str(first["loc"][0])
            key = f"{group}.{field}" if group else field
            if first["type"] == "extra_forbidden":
                raise InputError(f"Unknown key {key!r}. {suggestion(field, cls.model_fields)}") from None
            raise InputError(f"{key}={values.get(field)}: {reason}") from None


class Component(Settings):
    """Settings with behaviour, chosen by `name`: a method, an environment, an agent or a prior."""

    name: ClassVar[str]
    optional: ClassVar[tuple[str, ...]] = ()  # fields that a config omits at their defaults

    def describe(self) -> str:
        """For example `beta(a=1, b=1)`."""
        shown = (f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}" for key, value in self)
        return f"{self.name}({', '.join(shown)})".removesuffix("()")


C = TypeVar("C", bound=Component)


class Registry(Generic[C]):
    """The components of one config group: ours as `module:Class`, and those of installed packages."""

    def __init__(self, group: str, entry_point_group: str = "", **built_in: str) -> None:
        self.group = group
        self.built_in = built_in
        self.entry_point_group = entry_point_group

    def targets(self) -> dict[str, str]:
        """`module:Class` for each name. An installed package cannot replace a built-in name."""
        outside = entry_points(group=self.entry_point_group) if self.entry_point_group else ()
        return {**self.built_in, **{e.name: e.value for e in outside if e.name not in self.built_in}}

    def load(self, name: str) -> type[C]:
        """The class registered as `name`."""
        target = self.built_in.get(name) or self.targets().get(name)
        if target is None:
            raise InputError(f"Unknown {self.group} {name!r}. {suggestion(name, self.targets())}")
        module, _, attribute = target.partition(":")
        return getattr(import_module(module), attribute)

    def build(self, name: str, values: Mapping[str, Any] | None = None, group: str = "") -> C:
        """The component `name` with `values` over its defaults. Errors name keys under `group`."""
        return self.load(name).parse(values or {}, group or self.group)
