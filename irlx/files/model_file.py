"""A model file: YAML with a `utility`, a `bias`, `parameters`, a `report`, and any keys of `fit`."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import yaml

import irlx.configs
from irlx.data.labels import key
from irlx.errors import InputError, suggestion
from irlx.files.naming import OURS
from irlx.model.written.declared import Declared, ModelFile, as_number
from irlx.text import short

READY = Path(irlx.configs.__file__).parent / "model"
LARGEST, MOST_NAMED = 100_000, 1000  # bytes; parameters, or formulas to report
DEEPEST = 10
OWN_KEYS = ("extends", "utility", "bias", "total", "total_start", "parameters", "report")
ModelSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


class _Loader(yaml.SafeLoader):
    """Keys are text, and may not repeat."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        found: dict[str, Any] = {}
        for name, value in node.value:
            last = next(reversed(found), "")
            if (
                node.flow_style
                and isinstance(text := found.get(last), str)
                and text.count("(") > text.count(")")
            ):
                found[last] += f", {name.value}"  # within { }, YAML cuts lognormal(0, 1) at its comma
            elif not isinstance(name, yaml.ScalarNode) or name.value in found:
                raise yaml.MarkedYAMLError(
                    problem="a key comes twice, or is no name", problem_mark=name.start_mark
                )
            else:
                found[name.value] = self.construct_object(value, deep=True)
        return found


def ready_models() -> list[str]:
    return sorted(path.stem for path in READY.glob("*.yaml"))


def _check_shape(text: bytes, name: str) -> None:
    """References and deep brackets could make a short file take for ever."""
    depth = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise InputError(
                f"{name} has a value that begins with *, which YAML takes for a reference. Write it out."
            )
        if depth > DEEPEST:
            raise InputError(f"{name} has over {DEEPEST} levels inside one another, which is the limit.")


def _contents(source: ModelSource) -> tuple[str, Mapping[str, Any]]:
    if isinstance(source, Mapping):
        return "model", source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"model must be a file's path, a ready model's name or a dict, not {type(source).__name__}."
        )
    name = os.fspath(source)
    path = READY / f"{name}.yaml" if name in ready_models() and not os.path.isfile(name) else Path(name)
    try:
        with path.open("rb") as file:
            text = file.read(LARGEST + 1)
        if len(text) > LARGEST:
            raise InputError(f"{name} has over {LARGEST:,} bytes, which is the limit of a model file.")
        _check_shape(text, name)
        found = yaml.load(text, _Loader)
    except OSError as error:
        ready = f"Nor is it a ready model. {suggestion(name, ready_models())}"
        raise InputError(f"--model {name}: {error.strerror}. {ready}") from None
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{name} is not valid YAML: {' '.join(str(error).replace('<byte string>', name).split())[:300]}"
        ) from None
    if not isinstance(found, dict):
        raise InputError(f"{name} must hold keys such as `utility:` and `parameters:`.")
    return name, found


def _section(contents: Mapping[str, Any], name: str, place: str) -> dict[str, Any]:
    if not isinstance(found := contents.get(name) or {}, Mapping) or len(found) > MOST_NAMED:
        raise InputError(f"{place}, {name}: give at most {MOST_NAMED:,} lines of the form `name: ...`.")
    return {str(own).strip(): value for own, value in found.items()}


def _whole(source: ModelSource, keys: Collection[str]) -> tuple[str, dict[str, Any]]:
    """With what it `extends`, and each parameter as a mapping."""
    name, given = _contents(source)
    contents: dict[str, Any] = {}
    for own, value in given.items():
        group, dot, field = str(own).strip().lower().partition(".")
        if group not in (*OWN_KEYS, *keys) or (dot and group in OWN_KEYS):
            raise InputError(
                f"{name}: unknown key {short(str(own))!r}. {suggestion(group, [*OWN_KEYS, *keys])}"
            )
        contents[group] = (
            merged(contents.get(group), {field: value}) if dot else merged(value, contents.get(group))
        )
    if (base := contents.pop("extends", None)) is not None and base not in ready_models():
        raise InputError(
            f"{name}, extends: {short(str(base))!r} is no ready model. {suggestion(str(base), ready_models())}"
        )
    earlier = _whole(READY / f"{base}.yaml", keys)[1] if base else {"parameters": {}, "report": {}}
    parameters = dict(earlier["parameters"])
    for own, fields in _section(contents, "parameters", name).items():
        fields = fields if isinstance(fields, Mapping) else {"prior": fields}
        parameters[own] = {
            **({} if as_number(fields.get("prior")) is not None else parameters.get(own, {})),
            **fields,
        }
    report = earlier["report"] | _section(contents, "report", name)
    return name, earlier | contents | {"parameters": parameters, "report": report}


def merged(below: Any, above: Any) -> Any:
    """A key's value from two places. Fields with no name change those of the component below."""
    if above is None:
        return below
    if isinstance(above, Mapping) and "name" not in above and isinstance(below, str | Mapping):
        return {**({"name": below} if isinstance(below, str) else below), **above}
    return above


def read_model(
    source: ModelSource | None, fixed: Mapping[str, Any], columns: Mapping[str, str], keys: Collection[str]
) -> tuple[ModelFile, dict[str, Any]]:
    """With the `fixed` parameters, and those of the `columns` that are its own; and the `keys` that it sets."""
    name, contents = ("--set", {"parameters": {}, "report": {}}) if source is None else _whole(source, keys)
    parameters = {
        own: Declared.parse(x, f"{name}, parameters.{short(own)}")
        for own, x in contents.pop("parameters").items()
    }
    for own, value in fixed.items():
        if (number := as_number(value)) is None:
            raise InputError(f"--set {own}={value}: the value must be a finite number, such as 1.5.")
        parameters[str(own).strip()] = Declared(number)
    utility, bias, total = (
        None if (text := contents.pop(own, None)) is None else " ".join(str(text).split())
        for own in ("utility", "bias", "total")
    )
    report = {own: str(text) for own, text in contents.pop("report").items()}
    if (start := contents.pop("total_start", None)) is not None and (
        total is None or as_number(start) is None
    ):
        raise InputError(f"{name}, total_start: it must be a number, and goes with `total`.")
    model = ModelFile(name, utility, bias, parameters, report, {}, total, as_number(start) or 0.0)
    own_names = {key(own): own for own in model.columns if key(own) not in {*map(key, OURS)} - {"block"}}
    model.aliases.update(
        {
            own_names[key(ours)]: str(yours).strip()
            for ours, yours in columns.items()
            if key(ours) in own_names
        }
    )
    return model, contents
