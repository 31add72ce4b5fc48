"""Written models on real data: the least bulk ESS a second over the population's means, effects and spreads. Warm-up
is included and compilation is not. NumPyro's model is non-centred, with the same priors.
Ours is the median of three seeds."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

import irlx
from irlx.arrays import Floats
from irlx.mcmc.context import THOROUGH
from irlx.methods import METHODS, Context, run_method
from scripts.bench.ess import bulk_ess, check_agreement
from scripts.bench.measure import DATA, figure, table, timed

jax.config.update("jax_enable_x64", True)
WARM_UP, DRAWS, CHAINS = 500, 500, 4
PROSPECT = {
    "utility": "p * (gain**rho - aversion * loss**rho)",
    "parameters": {"rho": "lognormal(0, 1)", "aversion": "lognormal(0, 1)", "eta": "lognormal(0, 1)"},
}
WITHIN = {"prior": "lognormal(0, 1)", "by": "condition + (1 + condition | subject)"}
HYPERBOLIC = {
    "utility": "amount / (1 + k * delay)",
    "parameters": {"k": "lognormal(-5, 3)", "eta": "lognormal(-2, 2)"},
}


class Case(NamedTuple):
    choices: pd.DataFrame
    model: dict[str, Any]
    priors: list[tuple[float, float]]  # of the peer's means, in the order of ours
    lead: Callable[..., Any]  # the log-odds of the first option, from its columns, the other's, and each term


def _power(x: Any, rho: Any) -> Any:
    return jnp.where(x > 0, jnp.exp(rho * np.log(np.where(x > 0, x, 1))), 0)


def _prospect(gamble: Any, safe: Any, rho: Any, aversion: Any, *rest: Any) -> Any:
    rho, aversion = jnp.exp(rho), jnp.exp(aversion + (rest[0] * gamble["within"] if rest[1:] else 0))
    risky = gamble["p"] * (_power(gamble["gain"], rho) - aversion * _power(gamble["loss"], rho))
    return jnp.exp(rest[-1]) * (risky - _power(safe["gain"], rho))


def _hyperbolic(later: Any, now: Any, k: Any, eta: Any) -> Any:
    return jnp.exp(eta) * (later["amount"] / (1 + jnp.exp(k) * later["delay"]) - now["amount"])


def cases() -> dict[str, Case]:
    gambles, delays = pd.read_csv(DATA / "gambles/choices.csv"), pd.read_csv(DATA / "delays/choices.csv.gz")
    both = PROSPECT | {"parameters": dict(PROSPECT["parameters"], aversion=WITHIN)}  # type: ignore[arg-type]
    return {
        "Gambles, one condition": Case(
            gambles.query("condition == 'attend'"), PROSPECT, [(0, 1)] * 3, _prospect
        ),
        "Gambles, both conditions": Case(gambles, both, [(0, 1)] * 4, _prospect),
        "Delays, 100 people": Case(
            delays.query("subject < 100"), HYPERBOLIC, [(-5, 3), (-2, 2)], _hyperbolic
        ),
    }


Priors = list[tuple[float, float]]


def ours(study: dict[str, Any], priors: Priors, seed: int) -> tuple[Floats, float]:
    """Draws (chain, draw, 2 k) of the means and then the spreads, and the CPU seconds."""
    quick = {"chains": 1, "samples": 16, "burn_in": 4, "max_samples": 0}  # for its problem, and to compile
    with warnings.catch_warnings(action="ignore", category=irlx.ConvergenceWarning):
        problem = irlx.fit(**study, method=quick, threads=1).belief.problem
    found = run_method(METHODS.build("hmc"), problem, np.random.default_rng(seed), Context(**THOROUGH))
    assert found.posterior and found.converged
    (loc, scale), draws = np.transpose(priors), found.posterior.draws
    return np.dstack([loc + scale * draws["weights"], scale * draws["spread"]]), found.seconds


def _of_choices(case: Case) -> Callable[[Any], Any]:
    rows = case.choices.assign(within=1.0 * (case.choices.get("condition") == "reappraisal"))
    first, second = ({name: x.to_numpy() for name, x in own.items()} for _, own in rows.groupby("action"))
    who, side = pd.factorize(first["subject"])[0], 2.0 * first["chosen"] - 1
    return lambda own: jax.nn.log_sigmoid(side * case.lead(first, second, *own[who].T)).sum()


def _numpyro(log_likelihood: Callable[[Any], Any], priors: Priors, subjects: int) -> tuple[Floats, float]:
    """`log_likelihood` takes each subject's terms (subjects, k)."""
    loc, scale = np.array(priors, float).T

    def model() -> None:
        mean = numpyro.sample("mean", dist.Normal(loc, scale))
        spread = numpyro.sample("spread", dist.HalfNormal(scale))
        z = numpyro.sample("z", dist.Normal().expand([subjects, len(loc)]))
        numpyro.factor("choices", log_likelihood(mean + spread * z))

    start_chain, step = hmc(initialize_model(jax.random.key(0), model).potential_fn, algo="NUTS")

    def advance(state: Any, _: None) -> Any:
        state = step(state)
        return state, jnp.concatenate([state.z["mean"], jnp.exp(state.z["spread"])])

    def chain(key: Any) -> Any:
        """It starts near the priors' centres, as NumPyro's own starts overflow here and strand a chain."""
        last, *keys = jax.random.split(key, 4)
        centres = {"mean": loc, "spread": np.full(len(loc), -1.0), "z": np.zeros((subjects, len(loc)))}
        start = {
            name: x + jax.random.uniform(own, x.shape, minval=-0.3, maxval=0.3)
            for (name, x), own in zip(centres.items(), keys, strict=True)
        }
        return jax.lax.scan(advance, start_chain(start, WARM_UP, rng_key=last), length=WARM_UP + DRAWS)[1]

    compiled = jax.jit(chain).lower(jax.random.key(0)).compile()
    return timed(
        lambda: np.stack([np.asarray(compiled(jax.random.key(seed)))[WARM_UP:] for seed in range(CHAINS)])
    )


HEADER = ["", "Our CPU seconds", "NumPyro's", "Our ESS a second", "NumPyro's", "Ratio"]


def race(
    study: dict[str, Any], priors: Priors, log_likelihood: Callable[[Any], Any], subjects: int
) -> list[str]:
    runs = sorted((ours(study, priors, seed) for seed in range(3)), key=lambda x: bulk_ess(x[0]).min() / x[1])
    (own, our_time), (theirs, their_time) = runs[1], _numpyro(log_likelihood, priors, subjects)
    check_agreement(own, theirs)
    rates = bulk_ess(own).min() / our_time, bulk_ess(theirs).min() / their_time
    return list(map(figure, (our_time, their_time, *rates, rates[0] / rates[1])))


def report() -> str:
    if not (DATA / "gambles").is_dir() or not (DATA / "delays").is_dir():
        return "Skipped: set IRLX_TEST_DATA to a folder that holds gambles/ and delays/."
    rows = []
    for name, case in cases().items():
        study, subjects = {"choices": case.choices, "model": case.model}, case.choices["subject"].nunique()
        rows.append([name, *race(study, case.priors, _of_choices(case), subjects)])
    return table(HEADER, rows)
