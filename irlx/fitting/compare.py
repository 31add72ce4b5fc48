"""Which of several fits of the same decisions best predicts a part that was left out."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp

from irlx.analysis.belief import Progress, batches, spread_out
from irlx.analysis.loo import leave_one_out
from irlx.analysis.scores import ENOUGH, Groups
from irlx.arrays import Floats, Ints
from irlx.errors import ConvergenceWarning, InputError
from irlx.fitting.folder import load
from irlx.fitting.prepare import Recipe, estimate
from irlx.fitting.progress import progress_bar
from irlx.fitting.result import Fit
from irlx.fitting.unknowns import Unknowns
from irlx.methods import METHODS
from irlx.model.config import build
from irlx.model.decisions import Decisions
from irlx.text import listed, short

Given = Fit | str | os.PathLike[str]
Unit = Literal["decision", "episode", "subject"]
UNITS: tuple[Unit, ...] = ("decision", "episode", "subject")  # from fine to coarse
NEEDS: dict[str, Unit] = {"history": "episode", "subjects": "subject"}  # a fit that fails these checks
FOLDS, SCORED_DRAWS = 10, 2000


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
    unit, notes = unit or _needed(named[lead]), [] if unit else _why(lead, named[lead])
    places = {name: _places(lead, named[lead], name, fit) for name, fit in named.items()}
    units, times = _units(named[lead].study.decisions, unit)
    mine = {name: _in_pairs_of(fit, units, places[name]) for name, fit in named.items()}
    with progress_bar("compare", progress) as show:
        scores = {name: leave_one_out(fit.belief, mine[name], show) for name, fit in named.items()}
        # Every fit is refitted on the same folds, so that none is scored on more data than another.
        doubtful = np.flatnonzero(~np.all([score.trusted for score in scores.values()], axis=0))
        folds = [doubtful[i::FOLDS] for i in range(min(FOLDS, len(doubtful)))]
        for name, fit in named.items():
            failures = 0
            for fold in folds:
                scores[name].elpd[fold], converged = _refit(fit, mine[name][fold], threads, show)
                failures += converged is False
            if failures:
                notes.append(f"{failures} of the {len(folds)} refits of {name} did not converge.")
                warnings.warn(notes[-1], ConvergenceWarning, stacklevel=2)
            fit.warn_if_unconverged()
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


def _count(decisions: Decisions, unit: Unit) -> int:
    if unit == "episode":
        return int(decisions.episode.max()) + 1 if decisions.step.any() or not decisions.independent else 0
    return len(decisions.subjects) if unit == "subject" else int(decisions.count.sum())


def _needed(fit: Fit) -> Unit:
    """Decisions are independent under the model, but not if its checks show that they go together."""
    failed = [NEEDS.get(check["name"]) for check in fit.summary["checks"] if not check["passed"]]
    able = [unit for unit in UNITS if unit in failed and _count(fit.study.decisions, unit) >= ENOUGH]
    return able[-1] if able else "decision"


def _rank(fit: Fit, unit: Unit | None) -> int:
    """The highest supplies the units."""
    return _count(fit.study.decisions, unit) > 1 if unit else UNITS.index(_needed(fit))


def _why(name: str, fit: Fit) -> list[str]:
    unit = _needed(fit)
    return (
        []
        if unit == "decision"
        else [f"The checks of {name} show that decisions go together in each {unit}."]
    )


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


def _units(decisions: Decisions, unit: Unit) -> tuple[sparse.csr_array, Floats]:
    """The counts (units, n) of each distinct unit, and how many there are of each."""
    if _count(decisions, unit) < 2:
        raise InputError(f"The data have fewer than two {unit}s, so none can be left out.")
    if unit == "decision":
        counts = decisions.counts()
        return sparse.eye_array(len(counts), format="csr")[np.flatnonzero(counts)], counts[counts > 0]
    every = decisions.counts(unit)
    signature = every @ np.random.default_rng(0).random(decisions.n_pairs)
    _, first, times = np.unique(signature, return_index=True, return_counts=True)
    return every[np.sort(first)], times[np.argsort(first)].astype(float)


def _in_pairs_of(fit: Fit, units: sparse.csr_array, place: Ints) -> sparse.csr_array:
    shape = units.shape[0], fit.study.decisions.n_pairs
    return sparse.csr_array((units.data, place[units.indices], units.indptr), shape)


def _refit(
    fit: Fit, units: sparse.csr_array, threads: int | None, show: Progress
) -> tuple[Floats, bool | None]:
    """The score of each of `units` under a fit without them all, and whether that converged."""
    belief, summary = fit.belief, fit.summary
    assert belief.model
    study = replace(
        fit.study, decisions=Decisions.from_counts(fit.study.decisions.counts() - units.sum(axis=0))
    )
    method = build(METHODS, {key: x for key, x in summary["settings"]["method"].items() if key != "errors"})
    own_prior = "prior" in summary["settings"] and not summary["prior_scale"]
    recipe = Recipe(belief.gamma, belief.family, method, belief.model, own_prior, belief.seed)
    setup, found = estimate(study, Unknowns.of(study, belief.gamma, belief.family), recipe, threads, show)
    assert found.model and found.values
    problem = replace(setup.problem, model=found.model)
    draws = {name: x[None] for name, x in found.values.items()}
    if found.posterior:
        draws = spread_out(found.posterior.pooled, SCORED_DRAWS)
    score = np.full(units.shape[0], -np.inf)
    for batch in batches(draws, units.shape[1], show, "scoring"):
        score = np.logaddexp(score, logsumexp(units @ problem.log_policy(**batch).T, axis=1))
    return score - np.log(len(draws["weights"])), found.converged


def _total(scores: Floats, times: Floats) -> tuple[float, float]:
    """The sum, and its standard error."""
    n, total = times.sum(), float(times @ scores)
    return total, np.sqrt(n / (n - 1) * times @ (scores - total / n) ** 2)


def _holdouts(fits: list[Fit]) -> dict[str, Floats]:
    """Columns for the held-out decisions, if every fit has the same."""
    held, scores = fits[0].study.holdout, []
    for fit in fits:
        place, theirs = _match(fits[0], fit), fit.study.holdout
        if held is None or theirs is None or _differ(held, theirs, place) is not None:
            return {}
        chance = np.ones(theirs.n_pairs)
        chance[fit.study.mdp.dynamics.action >= 0] = fit.policy["predicted"]
        scores.append(np.log(np.maximum(chance[place], 1e-300)))
    assert held
    groups = Groups.coarsest(held)
    return {
        "holdout": np.array([fit.summary["holdout_log_likelihood"] for fit in fits], float),
        "holdout_se": np.array([groups.error(held, score) for score in scores]),
        "holdout_difference_se": np.array([groups.error(held, score - scores[0]) for score in scores]),
    }
