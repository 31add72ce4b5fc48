"""Which files a fit may write, so that one of the user's in the way is found before any work."""

from collections.abc import Mapping
from pathlib import Path

from irlx.files.chunks import Opened
from irlx.files.naming import Naming
from irlx.files.table import Table
from irlx.fitting import parts
from irlx.fitting.choose_variation import usual_kind
from irlx.fitting.folder import ESTIMATES, FIT_FILES
from irlx.methods import METHODS
from irlx.methods.base import Sampler
from irlx.model.agents import AGENTS
from irlx.model.config import Config, fields_of

TELLING = {"demos": ("action",), "choices": ("chosen", "rank", "count"), "comparisons": ("better", "winner")}


def files_of_fit(
    out: Path, config: Config, given: Mapping[str, list[Path]], gym: bool, naming: Naming, written: bool
) -> list[str]:
    """Those of `FIT_FILES.sometimes` that the options do not rule out. `given` has the files of each option."""
    name = fields_of(METHODS, config["method"]).get("name", "hmc")
    method, features = METHODS.load(name), bool(given["features"] or given["choices"] or given["options"])
    samples, types, rewards = issubclass(method, Sampler), config["types"] != 1, name != "cloning"
    population = config["population"] or usual_kind(config["types"], method.any_population)
    subjects = population != "pooled" and any((out / file).exists() for file in parts.population.FILES)
    possible = {
        ESTIMATES: False,
        "weights.csv": features,
        "transitions.csv": bool(given["demos"]) and not (given["transitions"] or gym),
        **dict.fromkeys(parts.items.FILES, bool(given["comparisons"]) and not given["paths"]),
        "relative.csv": config["reference"] is not None,
        "centred.csv": rewards and not features and config["reference"] is None,
        "covariance.csv": name == "maxent",
        "figures/intervals.png": rewards,
        "figures/map.png": gym,  # the labels of a table may make a map too, which only reading them shows
        **dict.fromkeys(("draws.npz", "figures/traces.png"), samples),
        **dict.fromkeys(parts.types.FILES, types),
        **dict.fromkeys(parts.population.FILES, subjects and _has_subjects(given, naming)),
        **dict.fromkeys(parts.written.FILES, False),
        **dict.fromkeys(parts.learner.FILES, fields_of(AGENTS, config["agent"]).get("name") == "learner"),
    }
    if written:  # what else it has, only its data show
        possible |= dict.fromkeys(
            ("population.csv", "subjects.csv", "groups.csv", *parts.written.FILES), True
        )
    return [file for file in FIT_FILES.sometimes if possible.get(file, True)]


def _has_subjects(given: Mapping[str, list[Path]], naming: Naming) -> bool:
    """By the headers. A pipe cannot be read twice, and may have."""
    return any(
        not path.is_file()
        or "subject" in Opened(Table(path, role, (), ["subject"], naming, telling)).table.written
        for role, telling in TELLING.items()
        for path in given[role][:1]
    )
