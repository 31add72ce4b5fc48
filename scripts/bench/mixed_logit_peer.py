"""The peers for the hierarchy at gamma 0: NumPyro's NUTS on the same posterior, and xlogit's simulated likelihood."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model
from xlogit import MixedLogit

from irlx.arrays import Bools, Floats
from irlx.model.priors.half_t import DF

jax.config.update("jax_enable_x64", True)


class Menus(NamedTuple):
    """Padded to the most occasions that a subject had."""

    x: Floats  # (subjects, occasions, options, features)
    chosen: Floats  # (subjects, features) summed over the options taken
    real: Bools  # (subjects, occasions)

    @classmethod
    def of(cls, table: pd.DataFrame, features: list[str]) -> Self:
        subject, option = (pd.factorize(table[name])[0] for name in ("id", "alt"))
        occasion = table.groupby("id").chid.rank(method="dense").to_numpy(int) - 1
        x = np.zeros((subject.max() + 1, occasion.max() + 1, option.max() + 1, len(features)))
        taken = np.zeros(x.shape[:3])
        x[subject, occasion, option], taken[subject, occasion, option] = table[features], table.choice
        return cls(x, np.einsum("soa,soak->sk", taken, x), taken.sum(axis=2) > 0)

    def log_likelihood(self, tastes: Any) -> Any:
        """Of `tastes` (subjects, features)."""
        totals = jax.nn.logsumexp(jnp.einsum("soak,sk->soa", self.x, tastes), axis=2)
        return jnp.sum(self.chosen * tastes) - jnp.sum(totals * self.real)


def sampler(menus: Menus, scale: float, warm_up: int, draws: int) -> Callable[[int], Floats]:
    """A compiled function from a seed to one chain's draws (draw, 2 k): the means, then the spreads."""
    n, k = menus.chosen.shape

    def model() -> None:
        mean = numpyro.sample("mean", dist.Normal(0, scale).expand([k]))
        spread = numpyro.sample("spread", dist.FoldedDistribution(dist.StudentT(DF, 0, scale)).expand([k]))
        z = numpyro.sample("z", dist.Normal().expand([n, k]))
        numpyro.factor("choices", menus.log_likelihood(mean + spread * z))

    start_chain, step = hmc(initialize_model(jax.random.key(0), model).potential_fn, algo="NUTS")
    shapes = {"mean": (k,), "spread": (k,), "z": (n, k)}

    def advance(state: Any, _: None) -> Any:
        state = step(state)
        return state, jnp.concatenate([state.z["mean"], jnp.exp(state.z["spread"])])

    def chain(key: Any) -> Any:
        last, *keys = jax.random.split(key, 4)
        start = {  # as NumPyro starts by default
            name: jax.random.uniform(own, shapes[name], minval=-2, maxval=2)
            for name, own in zip(shapes, keys, strict=True)
        }
        return jax.lax.scan(advance, start_chain(start, warm_up, rng_key=last), length=warm_up + draws)[1]

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return lambda seed: np.asarray(compiled(jax.random.key(seed)))[warm_up:]


def simulated_likelihood(table: pd.DataFrame, features: list[str], draws: int) -> Floats:
    """xlogit's estimates (2 k,) of the means and spreads. It finds their standard errors too."""
    model, tastes = MixedLogit(), dict.fromkeys(features, "n")
    columns = {"alts": table.alt, "ids": table.chid, "panels": table.id}
    model.fit(table[features], table.choice, features, randvars=tastes, n_draws=draws, verbose=0, **columns)
    assert model.convergence
    return np.r_[model.coeff_[: len(features)], np.abs(model.coeff_[len(features) :])]
