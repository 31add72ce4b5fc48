"""Which of several fits of the same decisions best predicts a part that was left out."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from irlx.analysis.scores import ENOUGH, Clusters
from irlx.arrays import Floats
from irlx.errors import ConvergenceWarning, InputError
from irlx.fitting.folder import load
from irlx.fitting.holdout import ROUGH
from irlx.fitting.left_out import BY_HOLDOUT, LeftOut, Units, how_many
from irlx.fitting.matching import common, own_units, same_rows
from irlx.fitting.progress import progress_bar
from irlx.fitting.result import Fit
from irlx.model.variation import Unit
from irlx.text import listed

Given = Fit | str | os.PathLike[str]
UNITS: tuple[Unit, ...] = ("decision", "episode", "subject")  # from fine to coarse
# What must be left out of a fit that fails these checks.
NEEDS = {"history": "episode", "dependence": "subject", "drift": "subject", "subjects": "subject"}
FOLDS = 10


def compare(
    *fits: Given | Iterable[Given] | Mapping[str, Given],
    unit: Unit | Literal["holdout"] | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Leave-one-out scores, best first: `fit, elpd, se, difference, difference_se, unit, refitted`.

    Args:
        fits: Fits or their folders, one by one, in a list, or in a dict that names them.
        unit: what to leave out. By default the coarsest that any fit needs. "holdout" ranks by the fits'
            shared holdout alone.
        threads, progress: as for `irlx.fit`, for the refits that cross-validation may need.

    `maxent` adds `aic` and `bic`, and a shared holdout adds its scores. `attrs["notes"]` holds any caveats.
    """
    with progress_bar("reading", progress):
        named = named_fits(fits)
    if len(named) < 2:
        raise InputError("compare needs at least two fits.")
    if unit not in (None, *UNITS, "holdout"):
        raise InputError(f"unit={unit}: choose from {', '.join(UNITS)}, holdout.")
    for name, fit in named.items():
        if fit.study and fit.summary["log_likelihood"] is None:
            raise InputError(f"{name} cannot be scored: method={fit.summary['method']} has no likelihood.")
    if unit == "holdout":
        return _by_holdout(named)
    for name in (name for name, fit in named.items() if fit.study.is_weighted):
        raise InputError(
            f"{name} has sampling weights, so leaving one answer out of it has no meaning. {BY_HOLDOUT}"
        )
    able = {name: fit.belief.variation.units(fit.study.decisions) for name, fit in named.items()}
    unit, notes = (unit, []) if unit else _default_unit(named, able)
    _check_unit(able, unit)
    lead = max(named, key=lambda name: _rank(named[name], unit))
    joint = any("decision" not in own for own in able.values())
    decisions, places = common(named, lead, joint, apart=unit == "episode")
    units = Units.of(decisions, unit, named[lead].belief.variation.tells_subjects_apart, apart=joint)
    times = units.times
    with progress_bar("compare", progress) as show:
        own = {name: own_units(units, decisions, places[name], lead, name, named[name]) for name in named}
        each = {name: LeftOut(fit, own[name], show) for name, fit in named.items()}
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
    if folds:
        notes.append(
            f"The Pareto check failed for {times[doubtful].sum():,.0f} of the {unit}s, so every fit was refitted "
            f"without them, in {len(folds)} {'folds' if len(folds) > 1 else 'fold'}."
        )
    order = sorted(named, key=lambda name: -(times @ scores[name].elpd))
    elpd = {name: one.elpd for name, one in scores.items()}
    rows = [(x, *_total(elpd[x], times), *_total(elpd[x] - elpd[order[0]], times)) for x in order]
    table = pd.DataFrame(rows, columns=["fit", "elpd", "se", "difference", "difference_se"])
    table = table.assign(unit=unit, refitted=int(times[doubtful].sum()))
    if any(fit.summary["aic"] is not None for fit in named.values()):
        for key in ("aic", "bic"):
            table[key] = np.array([named[name].summary[key] for name in order], float)
    table = table.assign(**_holdouts([named[name] for name in order]))
    table.attrs = {"units": int(times.sum()), **_doubts(named, order, notes)}
    return table


def _by_holdout(named: Mapping[str, Fit]) -> pd.DataFrame:
    order = sorted(named, key=lambda name: -(named[name].summary["holdout_log_likelihood"] or 0))
    fits = [named[name] for name in order]
    if not (found := _holdouts(fits)):
        raise InputError("--unit holdout needs fits that all had the same --holdout.")
    if len({fit.summary["decisions"] for fit in fits if not fit.study.comparisons}) > 1:
        raise InputError("These are fits of different data, so their scores cannot be compared.")
    elpd, se, apart = found.values()
    columns = {"fit": order, "elpd": elpd, "se": se, "difference": elpd - elpd[0], "difference_se": apart}
    table = pd.DataFrame(columns).assign(unit="holdout", refitted=0)
    table.attrs = {"units": fits[0].summary["holdout"]["decisions"], **_doubts(named, order, [])}
    return table


def named_fits(given: tuple[Any, ...]) -> dict[str, Fit]:
    fits = given[0] if len(given) == 1 and not isinstance(given[0], Fit | str | os.PathLike) else given
    named: dict[str, Fit] = {}
    each = fits.items() if isinstance(fits, Mapping) else ((None, fit) for fit in fits)
    for i, (name, fit) in enumerate(each, 1):
        if not isinstance(fit, Fit | str | os.PathLike):
            raise InputError(f"Give fits or their folders, not {type(fit).__name__}.")
        fit = fit if isinstance(fit, Fit) else load(fit)
        name = str(name or fit.folder or f"{i}: {fit.summary['method']}")
        if named.setdefault(name, fit) is not fit:
            raise InputError(f"{name} is given twice.")
    return named


def _needed(fit: Fit, able: list[Unit]) -> Unit:
    """One agent's decisions are independent under the model, but not if its checks show that they go together."""
    failed = [] if any(fit.belief.variation) else [NEEDS.get(name) for name in fit.failed_checks]
    return [able[0], *(x for x in UNITS if x in failed and how_many(fit.study.decisions, x) >= ENOUGH)][-1]


def _rank(fit: Fit, unit: Unit) -> tuple[bool, bool]:
    """The highest supplies the units."""
    return fit.belief.variation.tells_subjects_apart, how_many(fit.belief.problem.observations(), unit) > 1


def _default_unit(named: Mapping[str, Fit], able: Mapping[str, list[Unit]]) -> tuple[Unit, list[str]]:
    """The coarsest that any fit needs, and why. `able` has those that each can leave out."""
    for name in (name for name in named if "subject" not in able[name]):
        return "decision", [f"{name} cannot predict a new subject, so these are decisions of known ones."]
    needs = {name: _needed(fit, able[name]) for name, fit in named.items()}
    name = max(named, key=lambda x: (UNITS.index(needs[x]), needs[x] == able[x][0], len(able[x])))
    unit, (usual, *others) = needs[name], able[name]
    if unit != usual:
        return unit, [f"The checks of {name} show that decisions go together in each {unit}."]
    if unit == "subject" and others:
        return unit, [
            f"This scores new subjects. For further decisions of known ones, pass --unit {others[0]}."
        ]
    whole = f"{name} has types, so each {unit} is scored whole, with its types summed out."
    return unit, [whole] * (unit != "decision")


def _check_unit(able: Mapping[str, list[Unit]], unit: Unit) -> None:
    apart = [name for name, own in able.items() if "subject" not in own]
    for name, own in able.items():
        if UNITS.index(unit) < UNITS.index(needed := min(own, key=UNITS.index)):
            advice = BY_HOLDOUT if apart and needed == "subject" else f"Use --unit {needed}."
            raise InputError(f"{name} has types, so it cannot leave out less than a whole {needed}. {advice}")
    if apart and unit == "subject":
        raise InputError(
            f"{apart[0]} has population=separate, so it cannot predict a new subject. Use --unit decision."
        )


def _doubts(named: Mapping[str, Fit], order: list[str], notes: list[str]) -> dict[str, list[str]]:
    for name, fit in named.items():
        fit.warn_if_unconverged()
        notes += [f"{name} failed the checks of {listed(fit.failed_checks)}."] if fit.failed_checks else []
    return {"notes": notes, "unconverged": [name for name in order if named[name].converged is False]}


def _total(scores: Floats, times: Floats) -> tuple[float, float]:
    """The sum, and its standard error."""
    n, total = times.sum(), float(times @ scores)
    return total, np.sqrt(n / (n - 1) * times @ (scores - total / n) ** 2)


def _holdouts(fits: list[Fit]) -> dict[str, Floats]:
    """Columns for the held-out decisions, if every fit has the same rows."""
    if (held := fits[0].study.holdout) is None:
        return {}
    if not all(same_rows(fits[0].study.mdp, held, fit.study.mdp, fit.study.holdout) for fit in fits):
        return {}
    used = {fit.summary["holdout"]["unit"] for fit in fits}
    groups = Clusters.coarsest(held, next((unit for unit in ("subject", "episode") if unit in used), None))
    scores = [fit.arrays["holdout"] for fit in fits]
    return {
        "holdout": np.array([held.count @ score for score in scores]),
        "holdout_se": np.array([groups.error(held, score) for score in scores]),
        "holdout_difference_se": np.array([groups.error(held, score - scores[0]) for score in scores]),
    }
