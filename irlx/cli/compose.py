"""Hydra's config groups and override syntax, to plain dicts.

Hydra composes each file once. Overrides are applied here, because it takes a tenth of a second a call and its
advice for a mistyped key (`+key=value`) would hide the mistake. It is slow to import too, and a plain fit needs none.
"""

import copy
import itertools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

import irlx.configs
from irlx.errors import InputError, suggestion
from irlx.experiments.case import REGISTRIES
from irlx.model.config import Config
from irlx.model.demonstrator import Demonstrator

BUILT_IN = Path(irlx.configs.__file__).parent
MAX_VALUES = 100_000  # of one key
GROUPS = (*REGISTRIES, "demo")


def parse_values(key: str, text: str) -> list[Any]:
    """The values of `key=text`: one, or those of `a,b,c`, `[a,b,c]` or `range(...)`."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import FloatRange, QuotedString, RangeSweep
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        value = override.value()
        if isinstance(value, RangeSweep) and value.step == 0:
            raise InputError(f"{key}={text}: the step of a range cannot be 0.")
        if isinstance(value, RangeSweep) and isinstance(value.range(), FloatRange):
            # In binary, 0.7 + 3 * 0.1 falls short of 1.
            decimals = (Decimal(f"{x:.15g}") for x in (value.start, value.stop, value.step))
            values = list(itertools.islice(FloatRange(*decimals), MAX_VALUES + 1))
        elif not override.is_sweep_override():
            values = value if isinstance(value, list) else [value]
        elif override.is_discrete_sweep():
            values = list(itertools.islice(override.sweep_iterator(), MAX_VALUES + 1))
        else:
            raise InputError(f"{key}={text}: sweep with commas or range(start,stop,step).")
    except (HydraException, ArithmeticError):
        advice = "Write a value, a,b,c or range(start,stop,step)."
        raise InputError(f"Cannot read {key}={text}. {advice}") from None
    if not values or values == [""]:
        raise InputError(f"{key}={text} is empty: it gives no value.")
    if len(values) > MAX_VALUES:
        raise InputError(f"{key}={text} has more than {MAX_VALUES:,} values, which is the limit.")
    return [v.text if isinstance(v, QuotedString) else v for v in values]


def _texts(arguments: Iterable[str]) -> dict[str, str]:
    """Each key's text. Unlike in Hydra, a later argument cannot replace an earlier one."""
    texts: dict[str, str] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals or not key:
            raise InputError(f"Cannot read {argument!r}. Settings are written KEY=VALUE, with no spaces.")
        if (earlier := texts.setdefault(key := key.lstrip("+"), text)) != text:
            raise InputError(f"{key} is given twice, as {key}={earlier} and {key}={text}. Give it once.")
    return texts


def parse_overrides(arguments: Iterable[str]) -> dict[str, list[Any]]:
    """Each key's values."""
    return {key: parse_values(key, text) for key, text in _texts(arguments).items()}


class Composer:
    """The configs of one command: `configs/<root>.yaml`, its groups, and a user's files in `config_dir`.

    The root file lists every top-level key that the command takes. A group with no default is `null` there.
    """

    def __init__(self, root: str, config_dir: Path | None = None) -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        self.config_dir = config_dir
        self._options: dict[tuple[str, str], Config] = {}
        self.defaults = self._compose(root, BUILT_IN)
        for group in GROUPS:
            if config_dir and isinstance(default := self.defaults.get(group), dict):
                name = default.get("name", "default")
                if self.files(group).get(name) == config_dir:
                    self.defaults[group] = self.option(group, name)

    def _compose(self, name: str, folder: Path) -> Config:
        """The file `name` in `folder`, whose defaults list may name built-in files."""
        if folder == BUILT_IN and "defaults" not in (
            plain := yaml.safe_load((folder / f"{name}.yaml").read_bytes())
        ):
            return plain
        import hydra
        from hydra.core.global_hydra import GlobalHydra
        from hydra.errors import HydraException
        from omegaconf import OmegaConf
        from omegaconf.errors import OmegaConfBaseException

        search = [] if folder == BUILT_IN else ["hydra.searchpath=[pkg://irlx.configs]"]
        try:
            GlobalHydra.instance().clear()
            with hydra.initialize_config_dir(str(folder.resolve()), version_base="1.3"):
                with warnings.catch_warnings(action="ignore"):  # about `_self_`: the file wins by default
                    composed = hydra.compose(name, search)
                return OmegaConf.to_container(composed, resolve=False)  # type: ignore[return-value]
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError) as error:
            reason = str(error.__cause__ or error).strip().split("\n\n")[0]
            raise InputError(f"Cannot read {folder / name}.yaml: {reason}") from None

    def files(self, group: str) -> dict[str, Path]:
        """The folder that holds each of the group's files. A user's file wins over a built-in one."""
        folders = [BUILT_IN, *([self.config_dir] if self.config_dir else [])]
        return {path.stem: folder for folder in folders for path in sorted((folder / group).glob("*.yaml"))}

    def option(self, group: str, name: Any) -> Config:
        """What `group=name` stands for: a file, or else a registered component with its defaults."""
        name = str(name)
        if (group, name) not in self._options:
            files, registered = self.files(group), REGISTRIES[group].targets() if group in REGISTRIES else {}
            if name not in files and name not in registered:
                lacks = f" There is no {self.config_dir / group / name}.yaml." if self.config_dir else ""
                raise InputError(
                    f"Unknown {group} {name!r}.{lacks} {suggestion(name, {*files, *registered})}"
                )
            found = self._compose(f"{group}/{name}", files[name]) if name in files else {}
            found = found[group] if list(found) == [group] and isinstance(found[group], dict) else found
            self._options[group, name] = {"name": name} | found if group in REGISTRIES else found
        return copy.deepcopy(self._options[group, name])

    def check_key(self, key: str) -> None:
        """Refuse a key that the command lacks. The fields of a group are checked by its class."""
        top, dot, field = key.partition(".")
        if top in self.defaults and (not dot or (top in GROUPS and field not in ("", "name"))):
            return
        known = {*self.defaults}
        for group in known.intersection(GROUPS):
            fields = Demonstrator.model_fields if group == "demo" else self.defaults[group] or {}
            known |= {f"{group}.{field}" for field in fields if field != "name" and group != "method"}
        if "method" in known:
            known |= {"method.samples", "method.burn_in", "method.chains"}
        if "ask" in known:
            known |= {"ask.questions", "ask.kind"}
        ending = sorted(k for k in known if k.endswith("." + key.rpartition(".")[2]))
        raise InputError(f"Unknown key {key!r}. {suggestion(ending[0] if ending else key, known)}")

    def resolve(self, values: Mapping[str, Any]) -> Config:
        """The defaults with one value for each dotted key. A group is chosen before its fields are set."""
        config = copy.deepcopy(self.defaults)
        for key in sorted(values, key=lambda key: "." in key):
            self.check_key(key)
            group, dot, field = key.partition(".")
            if dot:
                config[group] = (config[group] or {}) | {field: values[key]}
            else:
                config[key] = self.option(key, values[key]) if key in GROUPS else values[key]
        return config


def compose(root: str, arguments: Sequence[str], config_dir: Path | None = None) -> Config:
    """One nested config, for a command that does not sweep. Its values are not yet validated.

    The label in `reference` is kept as text, whatever it looks like to Hydra.
    """
    values = {}
    for key, text in _texts(arguments).items():
        listed = [re.sub(r"^(['\"])(.*)\1$", r"\2", text)] if key == "reference" else parse_values(key, text)
        if len(listed) > 1:
            raise InputError(f"{key} has {len(listed)} values, but only `irlx run` sweeps.")
        values[key] = listed[0]
    return Composer(root, config_dir).resolve(values)


def gym_options(gym: str | None, env: Config | None, command: str) -> tuple[str | None, Config]:
    """The ID that --gym or env.id gives, and the other keys of `env`."""
    env = dict(env or {})
    if env.pop("name", "gym") != "gym":
        raise InputError(
            f"{command} takes only env=gym. For another environment, write its files with irlx simulate."
        )
    named = env.pop("id", None)
    if gym is not None and named is not None and str(named) != gym:
        raise InputError(f"--gym {gym} and env.id={named} name two environments. Give one.")
    if gym is None and named is None and env:
        raise InputError(f"env.{next(iter(env))} goes with --gym.")
    return gym if gym is not None or named is None else str(named), env
