"""Moves of single gaps with V held: a guided walk (Gustafson 1998), which keeps its heading until rejected."""

import math

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline
from irlx.compiled.random import fill_uniform
from irlx.compiled.vector import exp, log
from irlx.methods.forest.density import IMPOSSIBLE, log_prior_ratios, total_odds
from irlx.methods.forest.layout import ACCEPTED, ETA, PROPOSED, Point, Priors, Target, Walker

STRIDE = 1.3  # in standard deviations


@inline
def _part(point: Point, low: int, high: int) -> Point:
    return Point(point.reward[low:high], point.gap[low:high], point.odds[low:high])


@inline
def _bounce(priors: Priors, now: Point, trial: Point, steps: Floats) -> None:
    """Take `steps`, bouncing off the walls, and replace each by the heading that it ends with."""
    (reward, gap, _), room = now, 0.0 if priors.bounded else 1e300
    for pair in range(gap.size):
        step, low, high = steps[pair], -reward[pair] - room, min(-gap[pair], 1.0 - reward[pair] + room)
        bounced = 2.0 * high - step if step > high else (2.0 * low - step if step < low else step)
        steps[pair] = 1.0 if (step > 0.0) == (bounced == step) else -1.0
        trial.reward[pair], trial.gap[pair] = reward[pair] + bounced, gap[pair] + bounced


@inline
def _decide(first_pair: Ints, odds: Floats, new_odds: Floats, bar: Floats) -> None:
    """Replace each bar by 1 if the move multiplies its state's total odds by less than that, and else by 0."""
    for s in range(first_pair.size - 1):
        at, stop = first_pair[s] - first_pair[0], first_pair[s + 1] - first_pair[0]
        total = total_odds(odds, at, stop)
        while at < stop:
            change = new_odds[at] - odds[at]
            passes = np.float64(max(total + change, 1.0) < total * bar[at])
            total += passes * change
            bar[at] = passes
            at += np.uint32(1)


@inline
def _take(where: Floats, new: Floats, old: Floats) -> None:
    for i in range(old.size):
        moved, stayed = new[i], old[i]
        old[i] = moved if where[i] else stayed


@inline
def move_gaps(target: Target, walker: Walker, first: int, stop: int) -> None:
    """Move each pair but the best, in states `first` to `stop` - 1.

    The Metropolis test is rearranged into a bar on the softmax's normaliser. The bars do not depend on each
    other, so all the costly work vectorises.
    """
    low, high = target.first_pair[first], target.first_pair[stop]
    n, eta, precision = np.int64(high - low), walker.scalars[ETA], 1.0 / target.priors.variance
    now, trial = _part(walker.now, low, high), _part(walker.trial, 0, n)
    heading, onward, bar = walker.heading[low:high], walker.by_pair[0, :n], walker.by_pair[1, :n]
    counts, per_visit = target.counts[low:high], target.per_visit[low:high]
    information = target.information[low:high]
    fill_uniform(walker.stream, onward)
    for pair in range(n):
        width = STRIDE / math.sqrt(precision + eta * eta * information[pair])
        onward[pair] = heading[pair] * width * (0.5 + onward[pair])
    _bounce(target.priors, now, trial, onward)
    log_prior_ratios(target.priors, trial.reward, now.reward, bar)
    fill_uniform(walker.stream, trial.odds)
    for pair in range(n):
        slack = bar[pair] + eta * counts[pair] * (trial.gap[pair] - now.gap[pair]) - log(trial.odds[pair])
        allowed = (now.gap[pair] < 0.0) & (trial.gap[pair] < 0.0)
        bar[pair] = slack * per_visit[pair] if allowed else IMPOSSIBLE
    for pair in range(n):
        bar[pair], trial.odds[pair] = exp(bar[pair]), exp(eta * trial.gap[pair])
    _decide(target.first_pair[first : stop + 1], now.odds, trial.odds, bar)
    _take(bar, trial.reward, now.reward)
    _take(bar, trial.gap, now.gap)
    _take(bar, trial.odds, now.odds)
    accepted = 0.0
    for pair in range(n):
        kept, turned = onward[pair], -heading[pair]
        heading[pair] = kept if bar[pair] else turned
        accepted += bar[pair]
    walker.scalars[ACCEPTED] += accepted
    walker.scalars[PROPOSED] += n - (stop - first)
