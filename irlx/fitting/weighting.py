"""Under sampling weights: what can be fitted, and a sample of the population to check the fit on."""

from dataclasses import replace

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.fitting.describe import Fitting
from irlx.model.generative import GenerativeModel


def _thinned(count: Floats, weight: Floats, unit: Ints, rng: np.random.Generator) -> Floats:
    """Each observation is kept with a chance in proportion to its weight, and those of a `unit` together."""
    share = weight / weight.max()
    kept = rng.random(unit.max() + 1)[unit] < share[np.unique(unit, return_index=True)[1]][unit]
    return np.where(count == 1, kept, rng.binomial(count.astype(np.int64), share)) * 1.0


def as_sampled(work: Fitting) -> Fitting:
    """The checks simulate the population, so they need data that are a fair sample of it."""
    if not (study := work.study).is_weighted:
        return work
    rng, plain, problem = np.random.default_rng(work.recipe.seed), study.unweighted(), work.setup.problem
    seen, evidence = plain.decisions, problem.other_evidence
    if (weight := study.decisions.weight) is not None:
        count = _thinned(seen.count, weight, seen.episode, rng)
        seen = replace(seen, count=count).take(np.flatnonzero(count))
    if (kind := problem.comparisons) and kind.weight is not None:
        count = _thinned(np.rint(kind.counts / kind.weight), kind.weight, np.arange(kind.size), rng)
        evidence = (replace(kind, counts=count, weight=None),)
    problem = problem.of_others(seen, problem.variation, evidence)
    model, setup = GenerativeModel(problem, walks=not seen.independent), replace(work.setup, problem=problem)
    return work._replace(study=replace(plain, decisions=seen), setup=setup, model=model)
