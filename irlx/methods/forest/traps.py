"""Move one reward while all the others stay put and V follows.

Near gamma = 1, V in a set of states that the policy never leaves can range over 1 / (1 - gamma), which moves of
single states would take ages to cross. Such a trap almost surely holds a root of the forest.
"""

import math

from irlx.compiled.jit import inline
from irlx.compiled.random import exponential, uniform
from irlx.compiled.vector import add_scaled, copy, fill, row_dot
from irlx.mdp.kernels.factor import factorise, substitute
from irlx.methods.forest.density import IMPOSSIBLE, log_likelihood, log_prior
from irlx.methods.forest.layout import ETA, Target, Walker
from irlx.methods.forest.pointers import list_roots

WINDOW = 6.0  # in prior standard deviations


@inline
def _respond(target: Target, walker: Walker, source: int) -> None:
    """Put in `solver.x` and by_pair[0] the derivatives of V and of the gaps by the best reward of `source`."""
    solver, rate = walker.solver, walker.by_pair[0]
    fill(solver.policy, 0.0)
    for s in range(walker.v.size):
        solver.policy[solver.pairs[walker.best[s]]] = 1.0
    factorise(solver.process, solver.policy, solver.factor, solver.scratch)
    fill(solver.x, 0.0)
    solver.x[solver.states[source]] = 1.0
    substitute(solver.factor, solver.x, solver.x, solver.scratch, False)
    for s in range(walker.v.size):
        solver.x[s] = solver.x[solver.states[s]]
    for pair in range(rate.size):
        change = row_dot(target.onward, pair, solver.x) - solver.x[target.state[pair]]
        rate[pair] = change if walker.now.gap[pair] < 0.0 else 0.0


@inline
def move_trap(target: Target, walker: Walker, current: float) -> float:
    """Slice sample the best reward of a random root, as far as the policy holds. Returns the log-likelihood."""
    count = list_roots(target, walker.forest)
    if not count:
        return current
    source = walker.forest.roots[int(uniform(walker.stream) * count)]
    _respond(target, walker, source)
    (reward, gap, odds), trial, rate = walker.now, walker.trial, walker.by_pair[0]
    moved, width = walker.best[source], WINDOW * math.sqrt(target.priors.variance)
    high = width * uniform(walker.stream)
    low = high - width
    for pair in range(gap.size):
        if rate[pair] > 0.0:
            high = min(high, -gap[pair] / rate[pair])
        elif rate[pair] < 0.0:
            low = max(low, -gap[pair] / rate[pair])
    level = current + log_prior(target.priors, reward[moved]) - exponential(walker.stream)
    for _ in range(100):
        step, ties = low + (high - low) * uniform(walker.stream), 0
        for pair in range(gap.size):
            trial.gap[pair] = gap[pair] + step * rate[pair]
            ties += trial.gap[pair] >= 0.0
        proposed = log_likelihood(target, trial, walker.scalars[ETA], walker.by_state)
        prior = log_prior(target.priors, reward[moved] + step) if ties == walker.v.size else IMPOSSIBLE
        if proposed + prior > level:
            reward[moved] += step
            copy(gap, trial.gap)
            copy(odds, trial.odds)
            add_scaled(walker.v, step, walker.solver.x[: walker.v.size])
            return proposed
        low, high = (step, high) if step < 0.0 else (low, step)
    return current
