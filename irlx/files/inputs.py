"""Read all that a user gave to one fit."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from irlx.data.coding import Coding
from irlx.data.decisions import Decisions
from irlx.data.features import Features
from irlx.data.labels import as_list, as_text
from irlx.data.mdp import MDP
from irlx.data.memory import Memory, check_use, no_use, openings_of, remember
from irlx.data.study import Study
from irlx.data.tasks import for_tasks
from irlx.errors import InputError
from irlx.files.arrays import counts_from_array, features_from_array
from irlx.files.chunks import Opened
from irlx.files.comparisons import open_comparisons, read_comparisons
from irlx.files.covariates import are_complete, open_subjects, read_covariates
from irlx.files.demos import open_demos, read_decisions
from irlx.files.elicited import Elicited
from irlx.files.experience import NO_ORDER, Record, one_step
from irlx.files.features import listed_openings, open_features, read_features
from irlx.files.items import read_items
from irlx.files.logs import check_recurrence, estimated, menus_of
from irlx.files.lookup import tasks_of
from irlx.files.menus import People, read_choices
from irlx.files.named import conditions_as_tasks
from irlx.files.naming import Named, Naming
from irlx.files.paths import read_paths
from irlx.files.table import Source, Sources
from irlx.files.transitions import declared_terminal, open_transitions, read_transitions
from irlx.text import listed


class Tables(NamedTuple):
    """The arguments of `fit` of the same names."""

    transitions: Source | MDP | None
    demos: Sources | None
    counts: ArrayLike | None
    features: Source | NDArray[Any] | None
    holdout: Source | None
    terminal: Iterable[str | int]
    independent: bool
    columns: Mapping[str, str] | None
    ignore: Iterable[str]
    choices: Sources | None = None
    subjects: Source | None = None
    horizon: int | None = None
    seed: int = 0
    memory: Memory = "none"
    named: bool = False  # whether episodes keep their labels
    comparisons: Sources | None = None
    paths: Sources | None = None
    missing: Iterable[object] = ()
    not_missing: Iterable[object] = ()
    learns: bool = False
    myopic: bool = False  # whether gamma was stated to be 0
    options: Source | None = None
    coding: Coding = Coding()
    answers: Elicited | None = None

    @property
    def has_items(self) -> bool:
        """Whether what was compared are plain items."""
        return self.comparisons is not None and all(
            x is None for x in (self.paths, self.transitions, self.demos, self.counts, self.choices)
        )

    def naming(self, named: Named | None = None) -> Naming:
        later = [
            role
            for role in ("choices", "holdout", "comparisons", "subjects")
            if getattr(self, role) is not None
        ]
        lists = self.demos, self.choices, self.comparisons, self.paths
        stacks = any(isinstance(x, list | tuple) and len(x) > 1 for x in lists)
        last = (
            "" if stacks else later[-1] if later else "demos"
        )  # a later file of a stack may match an option
        return Naming(self.columns, self.ignore, last, self.missing, self.not_missing, named, self.coding)


def read_study(tables: Tables, report: Callable[[str], None], naming: Naming | None = None) -> Study:
    """Its decisions are in the MDP as it was given, until `unrolled_study` moves them to its copies."""
    naming = naming or tables.naming()
    people = None
    if tables.choices is None and (given := naming.coding.of_choices):
        raise InputError(f"{given[0]} would be ignored: it is for --choices.")
    if tables.options is not None and not tables.has_items:
        raise InputError(
            "--options would be ignored: it is for --comparisons of plain items, with no --paths."
        )
    if tables.answers:
        others = "transitions", "demos", "counts", "features", "choices", "comparisons", "paths", "holdout"
        for name in (name for name in others if getattr(tables, name) is not None):
            raise InputError(
                f"--answers cannot go with --{name}: that folder holds the questions and the answers."
            )
        study = tables.answers.study
    elif tables.has_items and tables.comparisons is not None:
        unused = {
            "--features": tables.features,
            "--holdout": tables.holdout,
            "--terminal": as_list(tables.terminal) or None,
        }
        for option in (option for option, value in unused.items() if value is not None):
            raise InputError(
                f"{option} cannot go with comparisons of plain items. Their features go in --options."
            )
        report("reading the comparisons")
        study = read_items(tables.comparisons, tables.options, naming)
    elif tables.choices is None:
        study = _read_demonstrated(tables, naming, report)
    else:
        files = "transitions", "demos", "features", "comparisons", "paths"
        beside = {f"--{name}": getattr(tables, name) for name in files} | {"counts": tables.counts}
        refuse_beside_choices(beside | {"--terminal": as_list(tables.terminal) or None})
        report("reading the choices")
        study, people = read_choices(tables.choices, tables.holdout, naming)
    if tables.subjects is not None:
        if people:
            raise InputError(
                "--covariate and --subjects both describe the subjects. Put all the columns in one table."
            )
        if not study.decisions.subjects:
            raise InputError(
                "--subjects needs a `subject` column in the demonstrations. Name yours with --column subject=NAME."
            )
        people = open_subjects(tables.subjects, naming)
    if people:
        study = _with_covariates(study, people, naming.coding.drop_incomplete)
    elif naming.coding.drop_incomplete and tables.choices is None:
        raise InputError("--drop-incomplete would be ignored: it is for --subjects or --choices.")
    naming.check()
    naming.check_coding()
    return study


def _with_covariates(study: Study, people: People, drop_incomplete: bool) -> Study:
    seen, held, compared, notes = study.decisions, study.holdout, study.comparisons, study.notes
    if held and not held.subjects:
        raise InputError("--subjects needs a `subject` column in the holdout too.")
    if drop_incomplete:
        every, kept = {*seen.subjects, *(held.subjects if held else ())}, are_complete(*people, seen.subjects)
        if kept.sum() < 2:
            raise InputError(f"Only {kept.sum()} of the subjects have every covariate of {people[0].name}.")
        seen = seen.of_subjects(np.flatnonzero(kept))
        held = held and held.of_subjects(np.flatnonzero(are_complete(*people, held.subjects)))
        if compared:
            compared = compared.take(kept[compared.subject])
            compared = compared._replace(subject=(np.cumsum(kept) - 1)[compared.subject])
        if gone := sorted(every - {*seen.subjects, *(held.subjects if held else ())}):
            notes += (
                f"Left out {len(gone):,} of the {len(every):,} subjects, who lack a covariate: {listed(gone)}.",
            )
            people = people[0], people[1][are_complete(*people, list(as_text(people[1]["subject"])))]
    covariates = read_covariates(*people, seen.subjects, held.subjects if held else ())
    return replace(
        study,
        decisions=seen,
        holdout=held,
        comparisons=compared,
        covariates=covariates,
        notes=notes + covariates.notes,
    )


def refuse_beside_choices(options: Mapping[str, object], items: bool = False) -> None:
    """Refuse those of the `options` that are not None."""
    if given := [name for name, value in options.items() if value is not None]:
        if items:
            raise InputError(
                f"Plain items cannot go with {' or '.join(given)}: nothing follows one. Give --paths."
            )
        raise InputError(
            f"--choices cannot go with {' or '.join(given)}: that table holds the menus, the features and the "
            "decisions, and nothing follows a choice, so gamma is 0."
        )


def _check_given(tables: Tables) -> None:
    compared = tables.comparisons is not None
    shown = sum(x is not None for x in (tables.demos, tables.counts))
    if compared != (tables.paths is not None):
        raise InputError(
            "--comparisons and --paths go together: one names the paths that the other lists. Only plain "
            "items, with no MDP, need none."
        )
    if compared and tables.transitions is None and tables.demos is None:
        raise InputError("--comparisons needs --transitions, --gym or logs, to check the paths by.")
    if shown > 1 or not (shown or compared):
        raise InputError("Give either demos or counts or, for one-step choices, a table of choices.")
    if tables.learns and (tables.independent or tables.counts is not None):
        raise InputError(NO_ORDER.format("--independent" if tables.independent else "counts"))
    if tables.counts is not None and tables.horizon:
        raise InputError("A horizon needs each decision's step, which counts lack. Give demos.")
    if tables.counts is not None and tables.transitions is None:
        raise InputError("Estimating transitions needs steps, which counts lack. Give demos.")


def _read_demonstrated(tables: Tables, naming: Naming, report: Callable[[str], None]) -> Study:
    _check_given(tables)
    terminal, logs, transitions = as_list(tables.terminal), tables.transitions is None, tables.transitions
    # Each table's header bears on how the others are read.
    given: Opened | MDP | None = None
    if is_table(transitions):
        given = open_transitions(transitions, naming)
    elif transitions is not None:
        given = read_mdp(transitions, terminal, naming)
    listed = open_features(tables.features, naming, _is_demos(tables)) if is_table(tables.features) else None
    roles = {role: source for role in ("demos", "holdout") if (source := getattr(tables, role)) is not None}
    records: dict[str, Record] = {}
    for role, source in roles.items() if tables.learns else ():
        records[role] = Record(source, role, naming, records.get("demos"))
    shown = {
        role: records.get(role) or open_demos(source, role, naming, logs) for role, source in roles.items()
    }
    has_tasks = any(
        "task" in one.table.written if isinstance(one, Opened) else one and one.tasks
        for one in (given, listed)
    )
    conditions = conditions_as_tasks(list(shown.values()), has_tasks) if shown else None
    trials = given is None and bool(records) and (tables.myopic or not records["demos"].has_steps)
    if given is None:
        for record in records.values():
            record.give_state(None)
        mdp = menus_of(list(shown.values()), listed, terminal)
        mdp = one_step(mdp) if trials else mdp
    else:
        trips = "demos" in shown and "destination" in shown["demos"].table.written
        mdp = for_tasks(read_mdp(given, terminal, naming, dead_ends=trips), tasks_of(listed) or conditions)
    for record in records.values():
        record.give_state(mdp)
        if trials or (mdp.dynamics.is_one_step and "episode" not in record.rows):
            record.as_trials()
    openings = [listed_openings(mdp, tables.memory, listed)]
    features = _features(tables, listed, mdp) if tables.memory == "none" else None
    how = mdp, tables.independent, tables.horizon, report, tables.named, tables.memory != "none"
    read = {
        role: read_decisions(
            one,
            *how,
            role == "demos" and _is_demos(tables),
            one.experience if isinstance(one, Record) else None,
        )
        for role, one in shown.items()
    }
    if tables.demos is None:
        read["demos"] = Decisions.from_counts(np.zeros(mdp.dynamics.n_pairs)), None
    if tables.counts is not None:
        read["demos"] = Decisions.from_counts(counts_from_array(tables.counts, mdp)), None
    (seen, steps), held = read["demos"], read.get("holdout", (None,))[0]
    ends = np.flatnonzero(declared_terminal(mdp.states, terminal))
    if not isinstance(given, Opened):
        ends = np.unique(mdp.place[mdp.dynamics.terminal])
    if steps is not None:
        check_recurrence(steps, mdp, features is not None or listed is not None)
        report("estimating the transitions")
        mdp = estimated(mdp, steps, tables.seed)
    notes, compared = list(mdp.notes), None
    if tables.paths is not None and tables.comparisons is not None:
        paths, labels, of_paths = read_paths(tables.paths, mdp, naming, tables.horizon)
        compared, seen, of_comparisons = read_comparisons(
            open_comparisons(tables.comparisons, naming), paths, labels, seen
        )
        notes += of_paths + of_comparisons
        openings[0] = np.r_[openings[0], paths.state[paths.step == 0]]
    if tables.memory != "none":
        openings += [openings_of(mdp, tables.memory, each) for each in (seen, held) if each]
        if gaps := len(openings[1]) - len(seen.firsts):
            notes.append(
                f"{gaps:,} decisions follow a missed one, and were taken to have nothing to remember."
            )
        mdp = remember(mdp, tables.memory, np.concatenate(openings))
        if features := _features(tables, listed, mdp):
            check_use(mdp, features)
    notes += [note for part in (features, seen, held) if part for note in part.notes]
    observed, said = None if steps is None else steps.sum(axis=1), tuple(dict.fromkeys(notes))
    return Study(mdp, features, seen, held, tuple(mdp.states.names[ends]), said, None, observed, compared)


def _features(tables: Tables, listed: Opened | None, mdp: MDP) -> Features | None:
    if listed or tables.features is None:
        return read_features(listed, mdp) if listed else None
    if mdp.remembered:
        raise InputError(no_use(mdp.memory))
    return features_from_array(tables.features, mdp)  # type: ignore[arg-type]


def is_table(source: object) -> TypeGuard[Source]:
    return isinstance(source, str | os.PathLike | pd.DataFrame)


def _is_demos(tables: Tables) -> bool:
    """Whether the features' table is that of the demonstrations too."""
    source, demos = tables.features, tables.demos
    demos = demos[0] if isinstance(demos, list | tuple) and len(demos) == 1 else demos
    if isinstance(source, str | os.PathLike) and isinstance(demos, str | os.PathLike):
        return os.path.realpath(source) == os.path.realpath(demos)
    return source is demos


def read_mdp(
    transitions: Source | Opened | MDP,
    terminal: Iterable[str | int],
    naming: Naming,
    inherited: Iterable[str] = (),
    dead_ends: bool = False,
) -> MDP:
    """Unless `terminal` names some, episodes end at those of the states `inherited` that a table has."""
    terminal = as_list(terminal)
    if isinstance(transitions, np.ndarray | list) or sparse.issparse(transitions):
        raise InputError(
            "An array's axis order must be stated: pass irlx.from_arrays(transitions, axes=...)."
        )
    if not isinstance(transitions, MDP):
        return read_transitions(transitions, terminal, naming, () if terminal else inherited, dead_ends)
    if terminal:
        raise InputError(
            "--terminal goes with a transitions table. This MDP already says where episodes end."
        )
    return transitions
