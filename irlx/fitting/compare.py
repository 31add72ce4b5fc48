"""Which of several fits of the same decisions best predicts a part that was left out."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from irlx.analysis.scores import ENOUGH, Groups
from irlx.analysis.subjects import numbers_among
from irlx.arrays import Floats, Ints
from irlx.errors import ConvergenceWarning, InputError
from irlx.fitting.folder import load
from irlx.fitting.left_out import LeftOut, Unit, Units, how_many
from irlx.fitting.population import ROUGH
from irlx.fitting.progress import progress_bar
from irlx.fitting.result import Fit
from irlx.model.decisions import Decisions
from irlx.text import listed, short

Given = Fit | str | os.PathLike[str]
UNITS: tuple[Unit, ...] = ("decision", "episode", "subject")  # from fine to coarse
NEEDS: dict[str, Unit] = {"history": "episode", "subjects": "subject"}  # a fit that fails these checks
FOLDS = 10


def compare(
    *fits: Given | Iterable[Given] | Mapping[str, Given],
    unit: Unit | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Leave-one-out scores, best first: `fit, elpd, se, difference, difference_se, unit, refitted`.

    Args:
        fits: Fits or their folders, one by one, in a list, or in a dict that names them.
        unit: what to leave out. By default the coarsest that any fit needs.
        threads, progress: as for `irlx.fit`, for the refits that cross-validation may need.

    `maxent` adds `aic` and `bic`, and a shared holdout adds its scores. `attrs["notes"]` holds any caveats.
    """
    named = _named(fits)
    if unit not in (None, *UNITS):
        raise InputError(f"unit={unit}: choose from {', '.join(UNITS)}.")
    for name, fit in named.items():
        if fit.study and fit.summary["log_likelihood"] is None:
            raise InputError(f"{name} cannot be scored: method={fit.summary['method']} has no likelihood.")
    lead = max(named, key=lambda name: _rank(named[name], unit))
    unit, notes = (unit, []) if unit else _default_unit(named, lead)
    units = Units.of(named[lead].study.decisions, unit, by_subject=bool(named[lead].belief.population))
    times = units.times
    with progress_bar("compare", progress) as show:
        each = {
            name: LeftOut(fit, _own_units(units, lead, named[lead], name, fit), show)
            for name, fit in named.items()
        }
        scores = {name: one.by_reweighting() for name, one in each.items()}
        # Every fit is refitted on the same folds, so that none is scored on more data than another.
        doubtful = np.flatnonzero(~np.all([score.trusted for score in scores.values()], axis=0))
        folds = [doubtful[i::FOLDS] for i in range(min(FOLDS, len(doubtful)))]
        for name, one in each.items():
            for fold in folds:
                scores[name].elpd[fold] = one.by_refitting(fold, threads)
            notes += [f"{name}: {ROUGH.format(min(one.rough, len(times)))}"] if one.rough else []
            if one.unconverged:
                notes.append(f"{one.unconverged} of the {len(folds)} refits of {name} did not converge.")
                warnings.warn(notes[-1], ConvergenceWarning, stacklevel=2)
            named[name].warn_if_unconverged()
    if folds:
        notes.append(
            f"The Pareto check failed for {times[doubtful].sum():,.0f} of the {unit}s, so every fit was refitted "
            f"without them, in {len(folds)} {'folds' if len(folds) > 1 else 'fold'}."
        )
    order = sorted(named, key=lambda name: -(times @ scores[name].elpd))
    rows = [
        (name, *_total(scores[name].elpd, times), *_total(scores[name].elpd - scores[order[0]].elpd, times))
        for name in order
    ]
    table = pd.DataFrame(rows, columns=["fit", "elpd", "se", "difference", "difference_se"])
    table = table.assign(unit=unit, refitted=int(times[doubtful].sum()))
    if any(fit.summary["aic"] is not None for fit in named.values()):
        table = table.assign(
            **{key: np.array([named[n].summary[key] for n in order], float) for key in ("aic", "bic")}
        )
    table = table.assign(**_holdouts([named[name] for name in order]))
    unconverged = [name for name in order if named[name].converged is False]
    table.attrs = {"units": int(times.sum()), "notes": notes + _misfits(named), "unconverged": unconverged}
    return table


def _named(given: tuple[Any, ...]) -> dict[str, Fit]:
    fits = given[0] if len(given) == 1 and not isinstance(given[0], Fit | str | os.PathLike) else given
    named: dict[str, Fit] = {}
    for i, (name, fit) in enumerate(
        fits.items() if isinstance(fits, Mapping) else ((None, x) for x in fits), 1
    ):
        if not isinstance(fit, Fit | str | os.PathLike):
            raise InputError(f"compare takes fits or their folders, not {type(fit).__name__}.")
        fit = fit if isinstance(fit, Fit) else load(fit)
        name = str(name or fit.folder or f"{i}: {fit.summary['method']}")
        if named.setdefault(name, fit) is not fit:
            raise InputError(f"{name} is given twice.")
    if len(named) < 2:
        raise InputError("compare needs at least two fits.")
    return named


def _needed(fit: Fit) -> Unit:
    """Decisions are independent under the model, but not if its checks show that they go together."""
    if fit.belief.population:
        return "subject"
    failed = [NEEDS.get(check["name"]) for check in fit.summary["checks"] if not check["passed"]]
    able = [unit for unit in UNITS if unit in failed and how_many(fit.study.decisions, unit) >= ENOUGH]
    return able[-1] if able else "decision"


def _rank(fit: Fit, unit: Unit | None) -> tuple[bool, int]:
    """The highest supplies the units."""
    able = how_many(fit.study.decisions, unit) > 1 if unit else UNITS.index(_needed(fit))
    return bool(fit.belief.population), able


def _default_unit(named: Mapping[str, Fit], lead: str) -> tuple[Unit, list[str]]:
    """And why."""
    for name, fit in named.items():
        if fit.summary["population"] == "separate":
            return "decision", [f"{name} cannot predict a new subject, so these are decisions of known ones."]
    if named[lead].belief.population:
        return "subject", [
            "This scores new subjects. For further decisions of known ones, pass --unit decision."
        ]
    unit = _needed(named[lead])
    return unit, [] if unit == "decision" else [
        f"The checks of {lead} show that decisions go together in each {unit}."
    ]


def _misfits(named: Mapping[str, Fit]) -> list[str]:
    failed = {
        name: [c["name"] for c in fit.summary["checks"] if not c["passed"]] for name, fit in named.items()
    }
    return [f"{name} failed the checks of {listed(checks)}." for name, checks in failed.items() if checks]


def _match(lead: Fit, fit: Fit) -> Ints:
    """(n,) each pair of `lead` as one of `fit`, by their labels, or -1."""
    ours, theirs = lead.study.mdp, fit.study.mdp
    state = theirs.states.find(pd.Series(ours.states.names))[ours.dynamics.state]
    action = np.append(theirs.actions.find(pd.Series(ours.actions.names)), -1)[ours.dynamics.action]
    return np.where((state >= 0) & (action >= 0), theirs.pairs(state, action), -1)


def _differ(ours: Decisions, theirs: Decisions, place: Ints) -> int | None:
    """A pair of ours that they chose another number of times; -1 if they have more besides; None if all agree."""
    counts, other = ours.counts(), theirs.counts()
    if len(wrong := np.flatnonzero(counts != np.append(other, 0)[place])):
        return int(wrong[0])
    return None if counts.sum() == other.sum() else -1


def _places(lead_name: str, lead: Fit, name: str, fit: Fit) -> Ints:
    place, ours = _match(lead, fit), lead.study.decisions
    if (pair := _differ(ours, fit.study.decisions, place)) is None:
        return place
    where, times = "decisions", [each.summary["decisions"] for each in (lead, fit)]
    if times[0] == times[1]:
        state, action = lead.study.mdp.pair_table(np.array([pair])).iloc[0]
        where = f"choices of {short(action)!r} in state {short(state)!r}"
        times = [ours.counts()[pair], np.append(fit.study.decisions.counts(), 0)[place[pair]]]
    raise InputError(
        f"{lead_name} and {name} are fits of different data, so their scores cannot be compared: "
        f"one has {times[0]:,.0f} {where}, and the other {times[1]:,.0f}."
    )


def _own_units(units: Units, lead_name: str, lead: Fit, name: str, fit: Fit) -> Units:
    """The `units` of `lead` in the numbers of `fit`, which must have the same decisions."""
    place, ours, theirs = _places(lead_name, lead, name, fit), lead.study.decisions, fit.study.decisions
    subjects = None
    if population := fit.belief.population:
        if population.kind == "separate" and units.unit == "subject":
            raise InputError(
                f"{name} has population=separate, so it cannot predict a new subject. Use --unit decision."
            )
        subjects = numbers_among(ours.subjects, theirs.subjects)
        same = len(subjects) == len(theirs.subjects) and subjects.min() >= 0
        moved = replace(ours, n_pairs=theirs.n_pairs, pair=place[ours.pair], subject=subjects[ours.subject])
        if not same or (moved.counts("subject") != theirs.counts("subject")).nnz:
            raise InputError(f"{lead_name} and {name} are fits of different data: their subjects differ.")
    return units.renumbered(place[units.counts.indices], theirs.n_pairs, subjects)


def _total(scores: Floats, times: Floats) -> tuple[float, float]:
    """The sum, and its standard error."""
    n, total = times.sum(), float(times @ scores)
    return total, np.sqrt(n / (n - 1) * times @ (scores - total / n) ** 2)


def _holdouts(fits: list[Fit]) -> dict[str, Floats]:
    """Columns for the held-out decisions, if every fit has the same rows."""
    if (held := fits[0].study.holdout) is None:
        return {}
    for fit in fits:
        theirs, pair = fit.study.holdout, _match(fits[0], fit)[held.pair]
        if theirs is None or not (
            np.array_equal(pair, theirs.pair) and np.array_equal(held.count, theirs.count)
        ):
            return {}
    groups = Groups.coarsest(held, joint=any(fit.summary["holdout"]["unit"] == "subject" for fit in fits))
    scores = [fit.arrays["holdout"] for fit in fits]
    return {
        "holdout": np.array([held.count @ score for score in scores]),
        "holdout_se": np.array([groups.error(held, score) for score in scores]),
        "holdout_difference_se": np.array([groups.error(held, score - scores[0]) for score in scores]),
    }
