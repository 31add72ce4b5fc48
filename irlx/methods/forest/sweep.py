"""Sweeps of the forest sampler. irlx.methods.forest.chain gives the distribution that each move keeps."""

from irlx.arrays import Floats
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import copy
from irlx.methods.forest.density import log_likelihood
from irlx.methods.forest.eta import stretch, stretch_is_cramped, transport
from irlx.methods.forest.gaps import move_gaps
from irlx.methods.forest.layout import ETA, SWEEPS, Target, Walker
from irlx.methods.forest.pointers import move_roots, redraw_lots, swap_best
from irlx.methods.forest.traps import move_trap
from irlx.methods.forest.values import move_values, restore_rewards

TILE = 128  # states whose arrays stay in the cache from one loop to the next


@inline
def _sweep(target: Target, walker: Walker, tuning: float, move_eta: bool) -> float:
    """Returns the log-likelihood.

    With many states, the walls of a bounded prior block the moves of everything at once. The level of V is then
    the slowest part of the chain, and eta follows it. So V moves twice, and a cramped stretch is seldom tried.
    """
    walker.scalars[SWEEPS] += 1.0
    turn = int(walker.scalars[SWEEPS])
    walker.forest.credit[0] = target.credit
    for first in range(0, walker.v.size, TILE):
        stop = min(first + TILE, walker.v.size)
        move_gaps(target, walker, first, stop)
        redraw_lots(target, walker, first, stop)
        swap_best(target, walker, first, stop)
    if turn % 4 == 0:
        move_roots(target, walker)
    for _ in range(2 if target.large else 1):
        move_values(target, walker)
    current = log_likelihood(target, walker.now, walker.scalars[ETA], walker.by_state)
    if move_eta:
        current = transport(target, walker, current, tuning)
        rests = target.large and stretch_is_cramped(walker) and turn % 8 != 0
        for _ in range(0 if rests else 2):
            stretch(target, walker, tuning)
    period = walker.solver.period
    return move_trap(target, walker, current) if period and turn % period == 0 else current


@kernel
def take_steps(
    target: Target, walker: Walker, sweeps: int, tuning: float, move_eta: bool, draws: Floats, wins: Floats
) -> None:
    """Fill each row of `draws` with eta, the log-likelihood and the rewards, after `sweeps` more sweeps.

    `wins` (n,) counts the rows in which each pair is best. A positive `tuning` adapts the strides of eta.
    """
    log_likelihood(target, walker.now, walker.scalars[ETA], walker.by_state)
    for step in range(draws.shape[0]):
        for _ in range(sweeps):
            draws[step, 1] = _sweep(target, walker, tuning, move_eta)
        restore_rewards(target, walker)
        draws[step, 0] = walker.scalars[ETA]
        copy(draws[step, 2:], walker.now.reward)
        for s in range(walker.v.size):
            wins[walker.best[s]] += 1.0
