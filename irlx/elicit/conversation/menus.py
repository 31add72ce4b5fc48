"""A conversation that measures the parameters of a written model, by choices from menus."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.labels import key
from irlx.data.study import Study
from irlx.elicit.acquisition.grid import Grid
from irlx.elicit.conversation.topic import Topic
from irlx.errors import InputError
from irlx.files.menus import read_menus
from irlx.files.naming import Named, Naming
from irlx.files.table import Source
from irlx.fitting.infer import Seeded
from irlx.fitting.prepare import Recipe
from irlx.fitting.written.keys import KEYS, with_model_file
from irlx.fitting.written.terms import resolve
from irlx.methods import METHODS
from irlx.model.config import build_model
from irlx.model.specification import FEATURE_MODEL, as_model
from irlx.model.written.problem import WrittenProblem
from irlx.text import number

MOST_OPTIONS = 10_000


def _shown(features: Features) -> pd.DataFrame:
    """A column of text comes back from its levels."""
    table: dict[str, Any] = {}
    for name, x in zip(features.names, features.given.T, strict=True):
        column, _, level = name.partition("=")
        table[column] = (
            np.where(x > 0, level, table.get(column, "")) if level else [number(one, ".10g") for one in x]
        )
    return pd.DataFrame(table)


def topic_of_menus(
    menus: Source,
    source: Any,
    config: Mapping[str, Any],
    options: Mapping[str, Any],
    show: Sequence[str] = (),
) -> Topic:
    """`options` are the arguments of `Naming`."""
    for name in (name for name in config if config[name] is not None and name != "seed"):
        raise InputError(f"{name} would be ignored: with --menus, the model says it all. Leave it out.")
    given = dict.fromkeys([*KEYS, "set"]) | {"model": source, "columns": options["columns"]}
    arguments, file = with_model_file(given)
    model = build_model(arguments, FEATURE_MODEL)
    if (
        not (file and file.utility)
        or model.learns
        or file.total
        or file.varied_by
        or arguments["gamma"]
        or arguments["discount"]
    ):
        raise InputError(
            "--menus needs a model of one choice: with a `utility`, and with no `total`, gamma, learner or condition."
        )
    named = Named.of(file, (), [*file.columns, *show])
    named = named._replace(text=named.text | {*map(key, show)})
    naming = Naming(**{**options, "columns": arguments["columns"]}, named=named)
    mdp, features, _ = read_menus(menus, naming)
    naming.check()
    shown = _shown(features)
    for name in (name for name in show if key(name) not in map(key, shown)):
        raise InputError(f"--show {name}: the menus have no such column.")
    if mdp.dynamics.n_pairs > MOST_OPTIONS or (not model.is_logit and not model.responses):
        raise InputError(f"--menus takes up to {MOST_OPTIONS:,} options in all, and an agent with a softmax.")
    # The model is checked against choices, so each menu gets one.
    each = Decisions.from_counts(1.0 * np.isin(range(mdp.dynamics.n_pairs), mdp.dynamics.first_pair[:-2]))
    study, method = Study(mdp, features, each, None, (mdp.states[-1],), features.notes), METHODS.build("hmc")
    alone = file._replace(parameters={name: one._replace(by=None) for name, one in file.parameters.items()})
    written, variation, notes = resolve(
        alone, study, "features", model, 0.0, False, (None, 1, None, method), naming
    )
    if any(one.role == "weight" for one in written.parameters):
        raise InputError(
            "--menus needs a prior for each parameter, and those of linear() come from data. Write each weight out."
        )
    study = replace(study, decisions=Decisions.from_counts(0 * each.counts()), notes=(*study.notes, *notes))
    seed = Seeded.parse({"seed": config["seed"]}).seed
    recipe = Recipe("features", 0.0, as_model(written, model.agent), variation, method, False, seed)
    problem = recipe.problem_of(study)
    assert isinstance(problem, WrittenProblem)
    stored = (
        yaml.safe_load(Path(source).read_bytes())
        if isinstance(source, str | Path) and Path(source).is_file()
        else source
    )
    keys = {"model": stored, "columns": dict(file.aliases)}
    return Topic(
        study, recipe, problem, None, keys, shown, None, Grid.of(problem, np.random.default_rng(seed))
    )
