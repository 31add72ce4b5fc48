"""Decide how a fit's agents vary, and refuse what the data could not show, before any work."""

import numpy as np

from irlx.data.labels import numbers_among
from irlx.data.study import Study
from irlx.errors import InputError
from irlx.methods import Method, check_method
from irlx.model.outline import Outline
from irlx.model.panel import Panel
from irlx.model.population import Kind
from irlx.model.problem import Problem
from irlx.model.specification import variation_of
from irlx.model.types import Per, Types
from irlx.model.types.forward import MOST_GOALS
from irlx.model.variation import Variation

MOST_TYPES = 20
MOST_VALUES = 40_000_000  # types times decisions
NO_SUBJECTS = "{} needs a `subject` column. Name yours with --column subject=NAME."


def usual_kind(count: int, any_population: bool) -> Kind:
    """For several subjects and so many types, by a method that can fit a population or not."""
    return "normal" if any_population and count == 1 else "pooled"


def choose_variation(
    given: Kind | None, count: int, per: Per | None, method: Method | None, study: Study
) -> Variation:
    """`method` is the user's, if they named one."""
    seen, held = study.decisions, study.holdout
    if given not in (None, "pooled") and not seen.subjects:
        raise InputError(NO_SUBJECTS.format(f"population={given}"))
    if count == 1 and per:
        raise InputError(f"types_per={per} would be ignored: there is one type. Set types=2 or more.")
    if study.is_weighted:
        _check_weighted(given not in (None, "pooled") or count > 1 or bool(study.covariates), method)
    usual = usual_kind(count, (not method or method.any_population) and not study.is_weighted)
    kind = "pooled" if len(seen.subjects) < 2 else given or usual
    if study.covariates and count == 1 and kind in ("pooled", "separate"):
        cause = f"population={kind} has no mean"
        if method and not given:
            cause = f"method={method.name}, unlike hmc, pools all subjects"
        raise InputError(f"--subjects would be ignored: {cause}, so covariates have nothing to shift.")
    if kind == "separate" and held and numbers_among(held.subjects or ("",), seen.subjects).min() < 0:
        raise InputError("population=separate predicts only its own subjects, and the holdout has others.")
    variation = variation_of(study, kind, count, per or ("subject" if seen.subjects else "episode"))
    if variation.types:
        _check_types(variation.types, study)
    return variation


def _check_weighted(varies: bool, method: Method | None) -> None:
    if varies:
        raise InputError(
            "Sampling weights cannot go with a population or types: they would count as evidence of each subject's own "
            "tastes, and bias the spreads. Fit one agent, whose intervals are clustered by subject. Or leave the "
            "weights out, and give what the sample was stratified by as covariates."
        )
    if (errors := getattr(method, "errors", None)) in ("hessian", "bhhh"):
        raise InputError(f"method.errors={errors} would be wrong under sampling weights. Leave it out.")


def _check_types(types: Types, study: Study) -> None:
    (count, per, *_), seen, compared = types, study.decisions, study.comparisons
    if per == "subject" and not seen.subjects:
        raise InputError(NO_SUBJECTS.format("types_per=subject"))
    if per == "subject" and study.holdout and not study.holdout.subjects:
        raise InputError("types_per=subject needs a `subject` column in the holdout too.")
    if per != "subject" and any(each and each.count.max(initial=0) > 1 for each in (seen, study.holdout)):
        lack = "have no order" if per == "step" else "belong to no episode"
        raise InputError(f"types_per={per} cannot go with `count` rows, whose decisions {lack}.")
    answers = int(compared.count.sum()) if compared and per != "subject" else 0
    units = {"subject": len(seen.subjects), "episode": len(seen.firsts) + answers}
    if (found := units.get(per, np.count_nonzero(types.sequences(seen).step))) < count:
        raise InputError(
            f"types={count} for each {per} needs at least {count} {per}s to tell apart, and there are {found}. "
            "See types_per."
        )
    if per == "step" and count > MOST_GOALS:
        raise InputError(f"types={count}: with types_per=step, the limit is {MOST_GOALS}.")
    if count * max(len(seen.pair) + answers, study.mdp.dynamics.size.transitions) > MOST_VALUES:
        raise InputError(
            f"types={count}: types times decisions, or transitions, may be at most {MOST_VALUES:,}."
        )


def check_served(method: Method, outline: Outline, study: Study, gamma: float, given: Kind | None) -> None:
    """If subjects that nobody asked to tell apart are not the obstacle, name the methods that could pool them."""
    for each, walks in ((study.decisions, not study.decisions.independent), (study.holdout, False)):
        if outline.population and method.any_population and each and each.subjects and len(each.pair):
            Panel(study.mdp.dynamics, each, closed=walks or gamma > 0)  # which has a limit
    reason, alone = method.refusal(outline), outline._replace(population=None)
    check_method(method, alone if reason and reason == method.refusal(alone) and not given else outline)


def pooling_notes(study: Study, problem: Problem, method: Method) -> list[str]:
    subjects = len(study.decisions.subjects)
    if problem.variation.tells_subjects_apart or not subjects:
        return []
    if subjects == 1:
        return ["There is one subject, so the fit has one agent."]
    risk = "If they differ, the intervals may be too narrow."
    if problem.types:
        return [f"The {subjects:,} subjects share the types and their chances. {risk}"]
    why = "" if method.any_population else f", as {method.name} has no hierarchy"
    if getattr(method, "errors", "") in (None, "cluster") or study.is_weighted:
        risk = "The errors are clustered by subject."
    return [f"The {subjects:,} subjects were pooled as one agent{why}. {risk}"]
