"""Moves of eta that take the rewards along. Each is a guided walk along a flow, accepted with its Jacobian."""

from irlx.compiled.jit import inline
from irlx.compiled.random import exponential, uniform
from irlx.compiled.vector import copy, exp, log
from irlx.methods.forest.density import IMPOSSIBLE, log_likelihood, log_prior_ratios
from irlx.methods.forest.layout import ETA, LOG_ETA, Target, Walker
from irlx.model.priors.gamma import log_kernel

TRANSPORT, STRETCH = range(2)  # they index Walker.strides
ACCEPTANCE = 0.65  # that warm-up tunes the strides to
REACH = 8.0  # in prior standard deviations: `transport` leaves wider gaps alone
CRAMPED = 0.01  # a stride of `stretch`, as a share of that of `transport`


@inline
def _step(walker: Walker, move: int) -> float:
    return walker.strides[move] * (0.5 + uniform(walker.stream))


@inline
def _decide(walker: Walker, move: int, log_ratio: float, tuning: float) -> bool:
    passes = log_ratio + exponential(walker.stream) > 0.0
    walker.strides[move] *= 1.0 + tuning * (1.0 - ACCEPTANCE) if passes else -1.0 + tuning * ACCEPTANCE
    return passes


@inline
def _propose_eta(target: Target, walker: Walker, step: float) -> tuple[float, float]:
    """Eta after a step in its logarithm, and the log prior ratio on that scale. The kernel is linear in both."""
    eta, priors = exp(walker.scalars[LOG_ETA] + step), target.priors
    return eta, log_kernel(eta - walker.scalars[ETA], step, priors.eta_shape, priors.eta_scale) + step


@inline
def _adopt_eta(walker: Walker, eta: float, step: float) -> None:
    walker.scalars[ETA] = eta
    walker.scalars[LOG_ETA] += step


@inline
def _reward_ratio(target: Target, walker: Walker) -> float:
    ratios, total = walker.by_pair[0], 0.0
    log_prior_ratios(target.priors, walker.trial.reward, walker.now.reward, ratios)
    for pair in range(ratios.size):
        total += ratios[pair]
    return total


@inline
def transport(target: Target, walker: Walker, current: float, tuning: float) -> float:
    """Change eta, and shrink each gap against it as far as the data pin eta * gap. Returns the log-likelihood.

    V is held. Each gap moves on the logit scale of the interval that it can reach, so that no wall blocks it.
    """
    (reward, gap, odds), trial, priors = walker.now, walker.trial, target.priors
    step, change = _step(walker, TRANSPORT), walker.by_pair[0]
    new_eta, ratio = _propose_eta(target, walker, step)
    weight = walker.scalars[ETA] * new_eta * priors.variance  # the reverse move has the same
    reach, log_jacobian, ties = REACH * priors.variance**0.5, 0.0, 0
    for pair in range(gap.size):
        now = reward[pair]
        above = min(-gap[pair], 1.0 - now) if priors.bounded else -gap[pair]
        below = now if priors.bounded else reach + gap[pair]
        pinned = weight * target.information[pair]
        power = step * pinned / (1.0 + pinned) if (gap[pair] < 0.0) & (below > 0.0) else 0.0
        shrink = exp(-power)
        rescale = (above + below) / (above * shrink + below) if power else 1.0
        log_jacobian += 2.0 * log(rescale) - power
        change[pair] = above * (1.0 - shrink * rescale)
    for pair in range(gap.size):
        trial.reward[pair], trial.gap[pair] = reward[pair] + change[pair], gap[pair] + change[pair]
        ties += trial.gap[pair] >= 0.0
    proposed = log_likelihood(target, trial, new_eta, walker.by_state)
    ratio += proposed - current + log_jacobian + _reward_ratio(target, walker)
    if not _decide(walker, TRANSPORT, ratio if ties == walker.v.size else IMPOSSIBLE, tuning):
        return current
    copy(reward, trial.reward)
    copy(gap, trial.gap)
    copy(odds, trial.odds)
    _adopt_eta(walker, new_eta, step)
    return proposed


@inline
def stretch_is_cramped(walker: Walker) -> bool:
    """Walls keep its stride near 1 / n, where that of `transport` is near 1 / sqrt(n).

    The strides' sizes are fixed after warm-up, so a schedule may depend on this and stay exact.
    """
    return abs(walker.strides[STRETCH]) < CRAMPED * abs(walker.strides[TRANSPORT])


@inline
def stretch(target: Target, walker: Walker, tuning: float) -> None:
    """Stretch Q about a constant and divide eta to match, which leaves the likelihood as it is."""
    (reward, gap, _), trial = walker.now, walker.trial
    step = _step(walker, STRETCH)
    new_eta, ratio = _propose_eta(target, walker, -step)
    factor = exp(step)
    for pair in range(gap.size):
        trial.reward[pair] = target.centre[pair] + factor * (reward[pair] - target.centre[pair])
    ratio += gap.size * step + _reward_ratio(target, walker)
    if _decide(walker, STRETCH, ratio, tuning):
        copy(reward, trial.reward)
        for pair in range(gap.size):
            gap[pair] *= factor
        for s in range(walker.v.size):
            walker.v[s] = target.centre_value + factor * (walker.v[s] - target.centre_value)
        _adopt_eta(walker, new_eta, -step)
