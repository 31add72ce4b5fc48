"""Fit each subject alone, and describe the subjects by their mean and their standard deviation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from irlx.mcmc.context import Context
from irlx.mcmc.diagnostics import Diagnostics
from irlx.mcmc.posterior import LOG_LIKELIHOOD, Posterior
from irlx.mcmc.recorder import KEPT_VALUES
from irlx.model.each_subject import Subjects
from irlx.model.population import SUBJECT_ETA, SUBJECT_WEIGHTS
from irlx.model.problem import Problem

Sample = Callable[[Problem, np.random.Generator, Context], Posterior]
MOST_DRAWS = 500  # of a chain


def separately(sample: Sample, problem: Problem, rng: np.random.Generator, context: Context) -> Posterior:
    subjects, found = Subjects(problem), []
    n, names = subjects.panel.n_subjects, ("weights", "eta", LOG_LIKELIHOOD)
    most = int(np.clip(KEPT_VALUES // (4 * n * problem.basis.n_weights), 2, MOST_DRAWS))
    quiet = replace(context, progress=lambda *_: None, spare_draws=False)
    for subject, own in enumerate(rng.spawn(n)):
        context.progress(subject, n, "subjects")
        posterior = sample(subjects.own_problem(subject).fresh(), own, quiet)
        stride = max(1, posterior.draws["eta"].shape[1] // most)
        found.append(
            replace(posterior, draws={name: posterior.draws[name][:, ::stride].copy() for name in names})
        )
    size = min(most, *(one.draws["eta"].shape[1] for one in found))
    picks = [np.linspace(0, one.draws["eta"].shape[1] - 1, size).astype(int) for one in found]
    weights, eta, log_density = (
        np.stack([one.draws[name][:, at] for one, at in zip(found, picks, strict=True)], axis=2)
        for name in names
    )
    draws = {
        name: np.broadcast_to(x, log_density.shape[:2])
        for name, x in problem.parameters.values().items()
        if not x.ndim
    }
    draws |= {"weights": weights.mean(axis=2), "eta": eta.mean(axis=2), "spread": weights.std(axis=2, ddof=1)}
    draws |= {SUBJECT_WEIGHTS: weights, SUBJECT_ETA: eta, LOG_LIKELIHOOD: log_density.sum(axis=2)}
    each = [one.diagnostics for one in found]
    failed = sum(not one.converged for one in each)
    diagnostics = Diagnostics(
        min(one.ess_min for one in each),
        max(one.rhat_max for one in each),
        sum(one.divergences for one in each),
        (f"The fits of {failed:,} of the {n:,} subjects did not converge.",) if failed else (),
    )
    mean, sd = ({name: f(x, axis=(0, 1)) for name, x in draws.items()} for f in (np.mean, np.std))
    rate, seconds = np.mean([one.accept_rate for one in found]), sum(one.diagnostic_seconds for one in found)
    return Posterior(draws, mean, sd, float(rate), diagnostics, max(one.steps for one in found), seconds)
