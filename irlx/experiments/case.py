"""A case of a sweep: one point and one method. It has one row for each seed."""

import json
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from irlx.envs import ENVIRONMENTS
from irlx.envs.scenario import USUAL, Scenario
from irlx.errors import InputError
from irlx.experiments.asking import ASKING, Asking
from irlx.methods import METHODS, Method
from irlx.model.config import PARTS, dump, dump_model
from irlx.model.demonstrator import Utility
from irlx.model.population import Kind
from irlx.model.priors import REWARD_PRIORS
from irlx.model.problem import Model
from irlx.settings import Registry

DEMONSTRATOR = "demonstrator"
SUBJECTS, SPREAD, POPULATION = "demo.subjects", "demo.spread", "population"
ASK, QUESTIONS, LABEL, EPISODES = "ask", "ask.questions", "label", "demo.episodes"
REGISTRIES: dict[str, Registry[Any]] = dict(
    PARTS, env=ENVIRONMENTS, method=METHODS, true_reward=REWARD_PRIORS, ask=ASKING
)
SCENARIO_KEYS = ("env", "reward", "gamma", "true_reward", "demo")
MODEL_KEYS = (*PARTS, "present_bias", "discount", "sophisticated", "utility")


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    model: Model
    method: Method | None  # None scores the demonstrator's own policy
    population: Kind = "normal"  # how the method fits several subjects
    asking: Asking | None = None
    label: str | None = None  # a name for the settings of the method and the model
    utility: Utility = "linear"  # that it assumes

    @property
    def method_name(self) -> str:
        return self.method.name if self.method else DEMONSTRATOR

    @cached_property
    def config(self) -> str:
        """Every resolved setting as canonical JSON. With the seed, it is a row's key."""
        method = dump(self.method) if self.method else {"name": DEMONSTRATOR}
        settings = self.scenario.config() | dump_model(self.model) | {"method": method}
        settings |= {"utility": self.utility} if self.utility != "linear" else {}
        if self.method and self.scenario.demo.subjects > 1:
            settings[POPULATION] = self.population
        if self.method and self.asking:
            settings[ASK] = dump(self.asking)
        if self.method and self.label:
            settings[LABEL] = self.label
        return json.dumps(settings, sort_keys=True)


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed as on the command line: `{"env": {"name": "a", "b": 1}}` becomes `{"env": "a", "env.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping) and "." not in key:
            flat |= {key if field == "name" else f"{key}.{field}": v for field, v in value.items()}
        else:
            flat[key] = value
    return flat


def is_labelled(settings: Mapping[str, Any], key: str) -> bool:
    """Whether a label stands for that key, which then makes no line or panel of its own."""
    return LABEL in settings and key != "method" and key.partition(".")[0] in ("method", *MODEL_KEYS)


def check_labels(configs: Iterable[str]) -> None:
    """A label stands for one choice of settings at each point."""
    seen = set()
    for flat in (flatten(json.loads(config)) for config in set(configs) if f'"{LABEL}"' in config):
        if (point := json.dumps({k: v for k, v in flat.items() if not is_labelled(flat, k)})) in seen:
            raise InputError(
                f"label={flat[LABEL]} would name several settings of {flat['method']} at one point. Give each its own "
                "label or folder, and do not replace a key that the labelled settings were chosen for."
            )
        seen.add(point)


def left_out(configs: Collection[str]) -> dict[str, Any]:
    """The dotted keys that a config omits at their defaults, with those values, if any of `configs` has them."""
    usual = {f"demo.{key}": value for part in USUAL for key, value in part.items()}
    usual |= {"utility": "linear", "discount": "exponential", "sophisticated": False}
    present = {key for config in configs for key in flatten(json.loads(config))}
    return {key: value for key, value in usual.items() if key in present}


def optional_of(method: str, present: Collection[str]) -> dict[str, Any]:
    """Likewise for a built-in method, of those keys that are `present`."""
    if method not in METHODS.built_in or not any(key.startswith("method.") for key in present):
        return {}
    kind = METHODS.load(method)
    return {
        f"method.{key}": kind.model_fields[key].default for key in kind.optional if f"method.{key}" in present
    }


def _literal(value: Any) -> str:
    """In Hydra's override syntax."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(v)}" for key, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_literal, value)) + "]"
    return value if isinstance(value, str) and value.isidentifier() else json.dumps(value, ensure_ascii=False)


def repeat_command(config: str, seed: int, metrics: Sequence[str] = ()) -> str:
    """The command that computes this one row, whatever the defaults and config files then are."""
    settings = flatten(json.loads(config)) | {"first_seed": seed, "seeds": 1}
    words = [f"{key}={_literal([v] if isinstance(v, list) else v)}" for key, v in sorted(settings.items())]
    words += [f"metrics={','.join(metrics)}"] if metrics else []
    return shlex.join(["irlx", "run", *words, "--out", "results/repeat"])
