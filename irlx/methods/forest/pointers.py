"""Moves of the pointers, and of the best actions that they follow.

A state's lot picks its pointer: the root with probability 1 - gamma or when the episode ends, and otherwise a
successor under the best action. The lots are uniform, given that the pointers close no cycle.
"""

from typing import Any

import numpy as np

from irlx.compiled.jit import inline, kernel
from irlx.compiled.random import exponential, uniform
from irlx.compiled.vector import fill
from irlx.methods.forest.density import log_prior
from irlx.methods.forest.layout import ETA, ROOT, Pointers, Target, Walker
from irlx.methods.forest.links import leads_to, set_parent


@inline
def _pointer(target: Target, pair: int, lot: float) -> Any:
    """Lots from gamma up point at the root under every action."""
    first, stop = target.onward.start[pair], target.onward.start[pair + 1]
    passed, k = 0, first
    while k < stop:
        passed += lot < target.tail[k]
        k += np.uint32(1)
    return np.int64(target.onward.column[first + passed - 1]) if passed else ROOT


@inline
def _repoint(forest: Pointers, s: int, parent: int) -> bool:
    """Point `s` at `parent`, unless that closes a cycle."""
    if parent != forest.parent[s]:
        if leads_to(forest, parent, s):
            return False
        set_parent(forest, s, parent)
    return True


@inline
def redraw_lots(target: Target, walker: Walker, first_state: int, stop: int) -> None:
    forest = walker.forest
    for s in range(first_state, stop):
        lot = uniform(walker.stream)
        if _repoint(forest, s, _pointer(target, walker.best[s], lot)):
            forest.lot[s] = lot


@inline
def _lot_that_leaves(target: Target, walker: Walker, s: int) -> float:
    """A lot, given that it does not point `s` at itself."""
    pair, low, width = walker.best[s], 0.0, 0.0
    for k in range(target.onward.start[pair], target.onward.start[pair + 1]):
        if target.onward.column[k] == s:
            low = target.tail[k + 1] if k + 1 < target.onward.start[pair + 1] else 0.0
            width = target.tail[k] - low
    lot = uniform(walker.stream) * (1.0 - width)
    return lot + width if lot >= low else lot


@kernel
def regrow(target: Target, walker: Walker) -> None:
    """Draw all the lots afresh for the best actions, by Wilson's loop-erased random walks."""
    forest, grown = walker.forest, walker.by_state
    fill(grown, 0.0)
    for first in range(grown.size):
        s = first
        while s != ROOT and not grown[s]:
            forest.lot[s] = _lot_that_leaves(target, walker, s)
            forest.parent[s] = _pointer(target, walker.best[s], forest.lot[s])
            s = forest.parent[s]
        s = first
        while s != ROOT and not grown[s]:
            grown[s], s = 1.0, forest.parent[s]


@inline
def list_roots(target: Target, forest: Pointers) -> int:
    """Put first in `forest.roots` the states that point at the root under every action, and count them."""
    count = 0
    for s in range(forest.lot.size):
        forest.roots[count] = s
        count += forest.lot[s] >= target.gamma
    return count


@inline
def move_roots(target: Target, walker: Walker) -> None:
    """Let a state that points at the root close a cycle, and open the cycle at a random state instead.

    Near gamma = 1 a tree could otherwise change its root only through a rare second root. The states are picked
    at random, as the reverse move starts from another one.
    """
    forest, stream, gamma = walker.forest, walker.stream, target.gamma
    count = list_roots(target, forest)
    for _ in range(count):
        picked = int(uniform(stream) * count)
        s, lot = forest.roots[picked], gamma * uniform(stream)
        parent = _pointer(target, walker.best[s], lot)
        if parent == s or not leads_to(forest, parent, s):
            continue
        opened, at, length = s, parent, 1
        while at != s:
            length += 1
            opened = at if uniform(stream) * length < 1.0 else opened
            at = forest.parent[at]
        if opened != s:
            set_parent(forest, opened, ROOT)
            set_parent(forest, s, parent)
            forest.lot[opened], forest.lot[s] = forest.lot[s], lot
            forest.roots[picked] = opened


@inline
def swap_best(target: Target, walker: Walker, first_state: int, stop: int) -> None:
    """Propose that a random action and the best one exchange their Q, which leaves V and the normaliser alone."""
    (reward, gap, odds), priors, eta = walker.now, target.priors, walker.scalars[ETA]
    for s in range(first_state, stop):
        first = np.int64(target.first_pair[s])
        others = np.int64(target.first_pair[s + 1]) - first - 1
        for _ in range((others + 2) // 3):
            old = np.int64(walker.best[s])
            # Two like actions always swap, so without a chance of resting they would flip in step with the sweeps.
            new = first + int(uniform(walker.stream) * (others + 0.25))
            if new == first + others:
                continue
            new += new >= old
            raised, lowered = reward[new] - gap[new], reward[old] + gap[new]
            ratio = eta * gap[new] * (target.counts[old] - target.counts[new])
            ratio += log_prior(priors, raised) - log_prior(priors, reward[new])
            ratio += log_prior(priors, lowered) - log_prior(priors, reward[old])
            passes = ratio + exponential(walker.stream) > 0.0
            if passes and _repoint(walker.forest, s, _pointer(target, new, walker.forest.lot[s])):
                walker.best[s], reward[new], reward[old] = new, raised, lowered
                gap[old], gap[new], odds[old], odds[new] = gap[new], 0.0, odds[new], 1.0
