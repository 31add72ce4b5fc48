"""Decide whether a fit has hidden types."""

from irlx.data.study import Study
from irlx.errors import InputError
from irlx.model.types import Per, Types
from irlx.model.types.forward import MOST_GOALS

MOST_TYPES = 20
MOST_VALUES = 40_000_000  # types times decisions


def choose_types(count: int, per: Per | None, population: str | None, study: Study) -> Types | None:
    """Refuses what types could not serve, before any work."""
    seen = study.decisions
    if count == 1:
        if per:
            raise InputError(f"types_per={per} would be ignored: there is one type. Set types=2 or more.")
        return None
    per = per or ("subject" if seen.subjects else "episode")
    if population not in (None, "pooled") or study.covariates:
        given = "--subjects" if study.covariates else f"population={population}"
        raise InputError(f"types={count} cannot go with {given}: subjects then differ by their types alone.")
    if per == "subject" and not seen.subjects:
        raise InputError("types_per=subject needs a `subject` column. Name yours with --column subject=NAME.")
    if per == "subject" and study.holdout and not study.holdout.subjects:
        raise InputError("types_per=subject needs a `subject` column in the holdout too.")
    for each in (each for each in (seen, study.holdout) if each):
        if per == "step" and each.independent:
            raise InputError(
                "types_per=step cannot go with --independent, `count` rows or --choices: it needs paths."
            )
        if per == "episode" and each.count.max() > 1:
            raise InputError(
                "types_per=episode cannot go with `count` rows, whose decisions belong to no episode."
            )
    units = {
        "subject": len(seen.subjects),
        "episode": len(seen.firsts),
        "step": int(seen.step.astype(bool).sum()),
    }[per]
    if units < count:
        raise InputError(
            f"types={count} for each {per} needs at least {count} {per}s to tell apart, and there are {units}. "
            "See types_per."
        )
    if per == "step" and count > MOST_GOALS:
        raise InputError(f"types={count}: with types_per=step, the limit is {MOST_GOALS}.")
    if count * max(len(seen.pair), study.mdp.dynamics.size.transitions) > MOST_VALUES:
        raise InputError(
            f"types={count}: types times decisions, or transitions, may be at most {MOST_VALUES:,}."
        )
    return Types(count, per)
