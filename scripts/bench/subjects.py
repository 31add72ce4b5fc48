"""The electricity panel with independent normal tastes: the least bulk ESS a second over the population's means and
spreads, warm-up included, and the CPU time beside that of xlogit's point estimate."""

import numpy as np
import pandas as pd

from irlx.arrays import Floats
from irlx.files.menus import read_choices
from irlx.files.naming import Naming
from irlx.mcmc.context import THOROUGH
from irlx.mdp.planner import Planner
from irlx.methods import METHODS, Context, run_method
from irlx.model.population import Population
from irlx.model.priors import Fixed, Normal
from irlx.model.problem import Model, Problem
from irlx.model.rewards import pair_features
from scripts.bench import mixed_logit_peer
from scripts.bench.ess import bulk_ess, check_agreement
from scripts.bench.measure import DATA, figure, table, timed

CHOICES = DATA / "electricity" / "choices.csv"
COLUMNS = {"state": "chid", "action": "alt", "chosen": "choice", "subject": "id"}
SCALE = 20.0  # of the means' normal prior, and so of the spreads' half-t
WARM_UP, DRAWS, CHAINS = 500, 500, 4
XLOGIT_DRAWS = 600


def _problem() -> tuple[Problem, list[str]]:
    """With the names of its features."""
    study = read_choices(CHOICES, naming=Naming(COLUMNS))[0]
    assert study.features
    dynamics, decisions = study.mdp.dynamics, study.decisions
    problem = Problem(
        Planner(dynamics, 0.0),
        pair_features(dynamics, study.features.values),
        decisions.counts(),
        Model(Normal(loc=0, scale=SCALE), Fixed()),
        decisions=decisions,
        population=Population.of("normal", len(decisions.subjects)),
    )
    return problem, list(study.features.names)


def _ours(problem: Problem) -> tuple[Floats, float]:
    """Draws (chain, draw, 2 k), and the CPU seconds."""
    method = METHODS.build("hmc")
    run_method(method.rehearsal(), problem, np.random.default_rng(0))
    estimate = run_method(method, problem, np.random.default_rng(1), Context(**THOROUGH))
    assert estimate.posterior and estimate.converged
    return np.dstack([estimate.posterior.draws[name] for name in ("weights", "spread")]), estimate.seconds


def _numpyro(choices: pd.DataFrame, problem: Problem, features: list[str]) -> tuple[Floats, float]:
    """Likewise."""
    menus, taste = mixed_logit_peer.Menus.of(choices, features), np.linspace(-1, 1, len(features))
    theirs = menus.log_likelihood(np.tile(taste, (len(menus.x), 1)))
    np.testing.assert_allclose(problem.log_likelihood(taste, 1.0), theirs, rtol=1e-9)
    chain = mixed_logit_peer.sampler(menus, SCALE, WARM_UP, DRAWS)
    return timed(lambda: np.stack([chain(seed) for seed in range(CHAINS)]))


def report() -> str:
    if not CHOICES.is_file():
        return "Skipped: set IRLX_TEST_DATA to a folder that holds electricity/choices.csv."
    choices, (problem, features) = pd.read_csv(CHOICES), _problem()
    (ours, our_time), (theirs, their_time) = _ours(problem), _numpyro(choices, problem, features)
    check_agreement(ours, theirs)
    point, point_time = timed(mixed_logit_peer.simulated_likelihood, choices, features, XLOGIT_DRAWS)
    # Loose, since a simulated likelihood's maximum is no posterior mean.
    np.testing.assert_array_less(np.abs(point - ours.mean(axis=(0, 1))), 3 * ours.std(axis=(0, 1)))
    ess, seconds = np.array([bulk_ess(ours).min(), bulk_ess(theirs).min()]), np.array([our_time, their_time])
    rates, names = ess / seconds, ["`hmc`", f"NumPyro, {CHAINS} x ({WARM_UP} + {DRAWS})"]
    found = zip(names, seconds, ess, rates, rates / rates[1], strict=True)
    rows = [[name, *map(figure, figures)] for name, *figures in found]
    rows.append([f"xlogit, {XLOGIT_DRAWS} draws", figure(point_time), "", "", ""])
    return table(["", "CPU seconds", "Least ESS", "ESS a second", "Over NumPyro's"], rows)
