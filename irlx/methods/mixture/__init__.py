"""How `hmc` and `forest` sample hidden types.

`optima` finds the optima. With few parameters, `summed` samples with the types summed out, and `modes` lets it jump
among them. With many, no jump would land, and chains that begin far apart must meet.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irlx.mcmc.context import Context
from irlx.mcmc.driver import Chain, WarmUp
from irlx.mcmc.hamiltonian.tuning import APART, EXPLORE_UP_TO, LocalTuner
from irlx.mcmc.posterior import Layout, Posterior
from irlx.methods.base import ConvergingSampler, Estimate
from irlx.methods.mixture.modes import ModesTuner
from irlx.methods.mixture.optima import CLOSE, Landscape, Optima, Optimum, search
from irlx.methods.mixture.summed import SummedChain
from irlx.model.problem import Problem
from irlx.model.types.density import TypesDensity

WORK = 4e10  # of a chain, in nanoseconds roughly
TABULAR_UP_TO = 24  # dimensions, for jumps
MOST_RIVALS = 12  # that get particles
UNCONFIRMED = (
    "Only one of {starts} starts reached the best optimum, so a better one may exist. The draws describe that "
    "optimum alone. Its predictions may still be good, but its types are one story of several."
)
RIVALS = (
    "{rivals} other {lie} within {close:g} nats of the best. The chains did not move freely among them, so the "
    "figures mix several stories. Try another number of types, or raise method.max_samples."
)


class Strategy(NamedTuple):
    chains: Sequence[Chain]
    warm_up: WarmUp
    cost: float  # of a step
    confirmed: bool  # whether more than one search stands behind the best optimum
    apart: bool  # whether the chains begin in different optima, with no jumps between them


def summed_out(density: TypesDensity, found: Optima, count: int, rng: np.random.Generator) -> Strategy:
    problem, best, cost = density.problem, found.rivals[0], 50_000 + 30 * density.cost
    jumps = density.dimension <= (EXPLORE_UP_TO if problem.basis.family == "features" else TABULAR_UP_TO)
    starts = [best] * count if jumps else far_apart(found, count)
    each = zip(starts, rng.spawn(count), strict=True)
    chains = [
        SummedChain(density, best.tally.counts, own, density.locate(start.values)) for start, own in each
    ]
    if not jumps:
        return Strategy(
            chains, LocalTuner(chains, rng).warm_up, cost, found.confirmed, are_apart(problem, found, starts)
        )
    labellings = [one.tally for one in found.rivals[:MOST_RIVALS]] + Landscape(problem).emptied(best)
    tuner = ModesTuner(chains, labellings, rng)
    return Strategy(chains, tuner.warm_up, cost, found.confirmed or tuner.tempers, False)


def are_apart(problem: Problem, found: Optima, starts: list[Optimum]) -> bool:
    reach = np.ptp([start.values["weights"] for start in starts], axis=0).max()
    return len(found.rivals) > 1 or reach > problem.model.prior.moments()[1]


def far_apart(found: Optima, count: int) -> list[Optimum]:
    """The rivals, and then each time the end of a climb whose weights are farthest from those taken."""
    if not found.confirmed:
        return found.rivals[:1] * count
    taken = found.rivals[:count]

    def distance(one: Optimum) -> float:
        return min(float(np.sum((one.values["weights"] - other.values["weights"]) ** 2)) for other in taken)

    while len(taken) < count:
        taken.append(max(found.near, key=distance))
    return taken


def _goes_on(trial: Posterior, context: Context) -> bool:
    """Whether more steps are of use: chains that cannot jump, and are still far apart, stay so."""
    found = trial.diagnostics
    return found.rhat_max <= APART and not (found.converged and found.ess_min >= context.wanted_ess)


def sample_types(
    method: ConvergingSampler,
    strategy: Callable[..., Strategy],
    problem: Problem,
    rng: np.random.Generator,
    context: Context,
) -> Estimate:
    """The estimate's policy is (K, n), and its weights (K, k)."""
    found, density = search(problem, rng, context), TypesDensity(problem)
    plan = strategy(density, found, method.chains, rng)
    posterior, optima = follow(plan, found, method, density.layout, rng, context)
    return replace(Estimate.from_posterior(problem, posterior), optima=optima)


def follow(
    plan: Strategy,
    found: Optima,
    method: ConvergingSampler,
    layout: Layout,
    rng: np.random.Generator,
    context: Context,
) -> tuple[Posterior, dict[str, float | None]]:
    """Sample for as long as that is of use. It also returns `Estimate.optima`."""

    def sample(steps: int) -> Posterior:
        limited = method.model_copy(update={"max_samples": steps})
        return limited.converge(layout, plan.chains, plan.warm_up, rng, context)

    if method.max_samples != type(method).model_fields["max_samples"].default:
        posterior = sample(method.max_samples)
    elif not plan.confirmed:  # more steps cannot confirm an optimum
        posterior = sample(0)
    elif not plan.apart or _goes_on(posterior := sample(2 * method.samples), context):
        posterior = sample(min(method.max_samples, int(WORK / plan.cost)))
    said = [] if plan.confirmed else [UNCONFIRMED.format(starts=found.starts)]
    if rivals := 0 if posterior.diagnostics.converged or not plan.confirmed else len(found.rivals) - 1:
        lie = "optima lie" if rivals > 1 else "optimum lies"
        said.append(RIVALS.format(rivals=rivals, lie=lie, close=CLOSE))
    optima = {"starts": found.starts, "reached": found.reached, "next_behind": found.next_behind}
    return posterior.objecting(*said), optima | {"rivals": rivals}
