"""How `hmc` and `forest` sample hidden types: `optima` finds the best optimum, and `chain` samples round it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from irlx.mcmc.context import Context
from irlx.methods.base import ConvergingSampler, Estimate
from irlx.methods.mixture.chain import SWEEPS, MixtureChain, warm_up
from irlx.methods.mixture.members import Member
from irlx.methods.mixture.optima import CLOSE, search
from irlx.model.problem import Problem
from irlx.model.types import OWN, of_type

WORK = 4e10  # of a chain, in the units of `MixtureChain.cost`: about a minute
UNCONFIRMED = (
    "Only one of {starts} starts reached the best optimum, so a better one may exist. The draws describe that "
    "optimum alone. Its predictions may still be good, but its types are one story of several."
)
RIVALS = (
    "{rivals} other {lie} within {close:g} nats of the best. Chains began in each, and did not meet, so the figures "
    "mix several stories. Try another number of types, or raise method.max_samples."
)


def sample_types(
    method: ConvergingSampler,
    member: Callable[..., Member],
    problem: Problem,
    rng: np.random.Generator,
    context: Context,
) -> Estimate:
    """The estimate's policy is (K, n), and its weights (K, k)."""
    assert problem.types
    found = search(problem, rng, context)
    close = found.rivals if found.confirmed else found.rivals[:1]
    chains = [
        MixtureChain(problem, member, close[index % len(close)], found.rivals[0].counts, own)
        for index, own in enumerate(rng.spawn(method.chains))
    ]
    if method.max_samples == type(method).model_fields["max_samples"].default:
        # More steps cannot confirm an optimum.
        affordable = int(WORK / (SWEEPS * chains[0].cost)) if found.confirmed else 0
        method = method.model_copy(update={"max_samples": min(method.max_samples, affordable)})
    posterior = method.converge(
        problem.types.layout(problem.parameters), chains, partial(warm_up, chains), rng, context
    )
    said = [] if found.confirmed else [UNCONFIRMED.format(starts=found.starts)]
    if rivals := 0 if posterior.diagnostics.converged else len(close) - 1:
        said.append(
            RIVALS.format(rivals=rivals, lie="optima lie" if rivals > 1 else "optimum lies", close=CLOSE)
        )
    diagnostics = posterior.diagnostics._replace(objections=(*posterior.diagnostics.objections, *said))
    values = {
        name: x for name, x in posterior.mean.items() if name in problem.parameters.shapes or name in OWN
    }
    policy = np.array([problem.greedy_policy(of_type(values, j)) for j in range(problem.types.count)])
    return Estimate(
        policy,
        values["weights"],
        problem.model,
        values,
        replace(posterior, diagnostics=diagnostics),
        converged=diagnostics.converged,
        optima={
            "starts": found.starts,
            "reached": found.reached,
            "next_behind": found.next_behind,
            "rivals": rivals,
        },
    )
