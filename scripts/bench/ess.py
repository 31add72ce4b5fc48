"""The least bulk ESS a second over the rewards and eta, as a multiple of NumPyro's. Warm-up is included."""

import numpy as np
from arviz_stats.base import array_stats

from irlx.arrays import Floats
from irlx.model.problem import Problem
from scripts.bench import numpyro_peer
from scripts.bench.measure import by_case, run_warm, timed

WARM_UP, DRAWS, CHAINS = 500, 2000, 4


def bulk_ess(draws: Floats) -> Floats:
    return array_stats.ess(draws, chain_axis=0, draw_axis=1)


def check_agreement(ours: Floats, theirs: Floats) -> None:
    error = np.sqrt(sum(draws.var(axis=(0, 1)) / bulk_ess(draws) for draws in (ours, theirs)))
    np.testing.assert_array_less(np.abs(ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))), 5 * error)


def _measure(problem: Problem) -> dict[str, float]:
    reward = np.random.default_rng(0).random(problem.dynamics.n_pairs)
    theirs = numpyro_peer.log_likelihood(problem)(reward.reshape(-1, 4), 3.0)
    np.testing.assert_allclose(problem.log_likelihood(reward, 3.0), theirs, rtol=1e-9)
    chain = numpyro_peer.sampler(problem, WARM_UP, DRAWS)
    peer, seconds = timed(lambda: np.stack([chain(seed) for seed in range(CHAINS)]))
    rate = bulk_ess(peer).min() / seconds
    found = {"NumPyro ESS a second": rate}
    for name in ("hmc", "forest"):
        estimate = run_warm(name, problem, samples=WARM_UP + DRAWS, burn_in=WARM_UP, max_samples=0)
        assert estimate.posterior is not None
        draws = np.dstack([estimate.posterior.draws["weights"], estimate.posterior.draws["eta"]])
        check_agreement(draws, peer)
        found[f"`{name}` over that"] = bulk_ess(draws).min() / estimate.seconds / rate
    return found


def report() -> str:
    return by_case(_measure, seeds=3)
