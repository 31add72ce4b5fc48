"""Fit a trial's subjects as one agent, one at a time, or as a population."""

from dataclasses import replace

import numpy as np

from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.experiments.metrics import Inferred
from irlx.methods import Estimate, Method, check_method, run_method
from irlx.model.demonstrator import Demonstrator
from irlx.model.outline import Outline
from irlx.model.population import SUBJECT_WEIGHTS, Kind, Population, known_subject
from irlx.model.problem import Problem

HIERARCHIES = ("normal", "correlated")


def check_fit(method: Method, outline: Outline, demo: Demonstrator, kind: Kind) -> None:
    """Refuse what `fit_subjects` could not do."""
    if demo.subjects > 1 and kind in HIERARCHIES:
        if not (demo.length or demo.per_state):
            raise InputError(f"population={kind} needs decisions from each subject, and demo.length is 0.")
        outline = outline._replace(population=Population.of(kind, demo.subjects))
    try:
        check_method(method, outline)
    except InputError as error:
        if outline.population and not method.any_population:
            raise InputError(f"{error} For {method.name}, set population=pooled or separate.") from None
        raise


def fit_subjects(
    method: Method, pooled: Problem, counts: Floats, kind: Kind, rng: np.random.Generator
) -> tuple[list[Inferred], list[Estimate]]:
    """What is made of each row of `counts` (subjects, n), and the estimates behind them."""
    size = len(counts)
    if size == 1 or kind == "pooled":
        estimate = run_method(method, pooled, rng)
        return [Inferred.of(estimate, pooled)] * size, [estimate]
    if kind == "separate":
        each = zip(counts, rng.spawn(size), strict=True)
        estimates = [run_method(method, replace(pooled, counts=row.copy()), own) for row, own in each]
        return [Inferred.of(estimate, pooled) for estimate in estimates], estimates
    (subject, pair), labels = np.nonzero(counts), tuple(map(str, range(size)))
    decisions = Decisions.tallied(counts.shape[1], pair, counts[subject, pair], subject, labels)
    problem = replace(pooled, decisions=decisions, population=Population.of(kind, size))
    estimate = run_method(method, problem, rng)
    if not estimate.posterior or SUBJECT_WEIGHTS not in estimate.posterior.mean:
        raise ValueError(f"The method sets any_population, but has no posterior of {SUBJECT_WEIGHTS}.")
    mean, each_one = Inferred.of(estimate, pooled), []
    for i, weights in enumerate(estimate.posterior.mean[SUBJECT_WEIGHTS]):
        policy = problem.planner.fresh().greedy_policy(problem.basis.reward(weights))
        draws = known_subject(estimate.posterior.pooled, i)
        each_one.append(replace(mean, policy=policy, weights=weights, draws=draws))
    return each_one, [estimate]
