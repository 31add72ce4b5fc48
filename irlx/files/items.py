"""Comparisons of plain items. Each is an action of one state, and a path of that one step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.data.decisions import Decisions
from irlx.data.labels import Labels
from irlx.data.mdp import END
from irlx.data.paths import Paths
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.files.comparisons import open_comparisons, read_comparisons
from irlx.files.menus import one_step
from irlx.files.naming import Naming
from irlx.files.options import CHOICE, MOST_OPTIONS, read_options
from irlx.files.table import Source, Sources


def read_items(comparisons: Sources, options: Source | None, naming: Naming) -> Study:
    study = None if options is None else read_options(options, naming)[0]
    answers = open_comparisons(comparisons, naming)
    if study is None:
        both = pd.concat([answers.rows["better"], answers.rows["worse"]]).to_frame("item")
        if len(labels := answers.table.distinct(both, "item")) > MOST_OPTIONS:
            raise InputError(
                f"{answers.table.name} has {len(labels):,} items, and the limit is {MOST_OPTIONS:,}."
            )
        names, none = pd.Series(labels.names), np.empty((len(labels), 0))
        mdp = one_step([CHOICE, END], np.zeros(len(labels), int), names, [], none, ())[0]
        study = Study(
            mdp, None, Decisions.from_counts(np.zeros(len(labels) + 1)), None, (END,), _alike(names)
        )
    compared, seen, notes = read_comparisons(
        answers, *as_paths(study.mdp.actions), study.decisions, items=True
    )
    return replace(study, decisions=seen, comparisons=compared, notes=(*study.notes, *notes), items=True)


def _alike(names: pd.Series) -> tuple[str, ...]:
    """A slip of the hand makes a new item, as there is no list to check it against."""
    bare = names.str.replace(r"[\s.,;:_-]+", "", regex=True).str.casefold()
    twins = names[bare.duplicated(keep=False)].groupby(bare).agg(list)
    return tuple(f"Took {first!r} and {second!r} for two items." for first, second, *_ in twins[:3])


def as_paths(items: Labels) -> tuple[Paths, Labels]:
    each = np.arange(len(items))
    return Paths(each, 0 * each, each), items
