"""An ordinary survey, of 5,000 choices among 4 options with 20 features: the least bulk ESS a second over the weights.

Ours is a whole default `irlx.fit` from a table in memory, with its checks and summaries. NumPyro's is NUTS alone, under
the same prior, with its warm-up and without its compilation.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

import irlx
from irlx.arrays import Floats
from scripts.bench.ess import bulk_ess, check_agreement
from scripts.bench.measure import spread, table, timed
from scripts.bench.studies import OPTIONS, survey

WARM_UP, DRAWS, CHAINS, FEATURES = 500, 1000, 4, 20


def _numpyro(x: Floats, chosen: Floats, scale: Floats) -> tuple[Floats, float]:
    """Draws (chain, draw, k) for the features x (options, occasions, k), and the CPU seconds."""

    def model() -> None:
        weights = numpyro.sample("weights", dist.StudentT(4, 0, scale))
        numpyro.factor("choices", chosen @ weights - jnp.sum(jax.nn.logsumexp(x @ weights, axis=0)))

    start_chain, step = hmc(initialize_model(jax.random.key(0), model).potential_fn, algo="NUTS")

    def chain(key: Any) -> Any:
        first, second = jax.random.split(key)
        start = {"weights": jax.random.uniform(first, scale.shape, minval=-2, maxval=2)}  # as by default
        state = start_chain(start, WARM_UP, rng_key=second)
        return jax.lax.scan(lambda s, _: (step(s), s.z["weights"]), state, length=WARM_UP + DRAWS)[1]

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return timed(lambda: np.stack([compiled(jax.random.key(seed))[WARM_UP:] for seed in range(CHAINS)]))


def _measure(seed: int) -> list[float]:
    choices = survey(np.random.default_rng(seed), 5000, FEATURES)["choices"]
    fit, our_time = timed(lambda: irlx.fit(choices=choices, threads=1))
    x, scale = choices.filter(like="x").to_numpy(), np.array(list(fit.summary["prior_scale"].values()))
    by_option = np.ascontiguousarray(x.reshape(-1, OPTIONS, FEATURES).swapaxes(0, 1))
    theirs, their_time = _numpyro(by_option, choices["chosen"].to_numpy() @ x, scale)
    check_agreement(ours := fit.draws["weights"], theirs)
    our_ess, their_ess = bulk_ess(ours).min(), bulk_ess(theirs).min()
    return [our_time, our_ess, their_time, their_ess, our_ess / our_time / (their_ess / their_time)]


def report() -> str:
    irlx.fit(**survey(np.random.default_rng(0), 500, FEATURES))  # which loads the kernels
    names = "`irlx.fit`, seconds", "Its ESS", "NumPyro, seconds", "Its ESS", "Ratio of ESS a second"
    return table(names, [map(spread, np.transpose([_measure(seed) for seed in range(3)]).tolist())])
