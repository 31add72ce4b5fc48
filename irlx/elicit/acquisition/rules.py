"""How much a question is worth.

    value        sum over answers of P(answer) * sum_s V*(s; mean reward given that answer), less that sum now
    entropy      of the predicted answer
    information  that entropy less its mean over the draws: the mutual information with the parameters

The value is the expected fall in the paper's loss. V* scales with the reward, so each of its terms is one plan for the
draws' sum, weighted by their chances of that answer.
"""

from typing import Literal, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.elicit.acquisition.outlook import Outlook
from irlx.mdp.routes.layout import ranges

Rule = Literal["random", "entropy", "information", "value"]
ALIKE = 0.9  # the squared correlation of two questions' answers over the draws, above which they are one
VALUES_AT_ONCE = 1_000_000


class Pool(NamedTuple):
    """m questions."""

    chances: Floats  # (draw, answers)
    first: Ints  # (m + 1,) of each one's answers

    @property
    def size(self) -> int:
        return len(self.first) - 1

    def take(self, which: Ints) -> "Pool":
        answers, _ = ranges(self.first[which], self.first[which + 1])
        return Pool(self.chances[:, answers], np.r_[0, np.cumsum(np.diff(self.first)[which])])

    def summed(self, x: Floats) -> Floats:
        """(answers,) to (m,)."""
        return np.add.reduceat(x, self.first[:-1])


def _surprise(p: Floats) -> Floats:
    return -p * np.log(np.maximum(p, 1e-30))


def entropy(outlook: Outlook, pool: Pool) -> Floats:
    return pool.summed(_surprise(outlook.share @ pool.chances))


def information(outlook: Outlook, pool: Pool) -> Floats:
    return entropy(outlook, pool) - pool.summed(outlook.share @ _surprise(pool.chances))


def value(outlook: Outlook, pool: Pool) -> Floats:
    weighted = outlook.share[:, None] * outlook.draws["weights"]
    step = 1 + VALUES_AT_ONCE // len(outlook.policy)
    parts = (pool.chances[:, i : i + step].T @ weighted for i in range(0, pool.first[-1], step))
    after = np.concatenate([outlook.best_totals(part) for part in parts])
    gain = pool.summed(after) - outlook.best_totals(outlook.mean["weights"])
    return np.where(gain > 1e-11 * pool.summed(np.abs(after)), gain, 0.0)


def held_out_value(chooser: Outlook, pool: Pool, scorer: Outlook, again: Pool) -> Floats:
    """One set of draws chooses the policies, and another scores them. `again` is `pool` under those.

    `value` does both on the same draws, so chance adds to it in every state whose actions nearly tie.
    """
    planner, basis = chooser.planner, chooser.problem.basis

    def visits(weights: Floats) -> Floats:
        policy = planner.plan_like(planner.greedy_policy(basis.reward(weights)))
        return planner.occupancy(policy, np.ones(planner.dynamics.n_states)) @ basis.matrix

    now = visits(chooser.mean["weights"])
    chosen = pool.chances.T @ (chooser.share[:, None] * chooser.draws["weights"])
    scored = again.chances.T @ (scorer.share[:, None] * scorer.draws["weights"])
    return pool.summed(np.array([(visits(a) - now) @ b for a, b in zip(chosen, scored, strict=True)]))


def _promise(outlook: Outlook, pool: Pool) -> Floats:
    """The value to first order, which needs no plan: each answer is followed by one step of policy improvement."""
    gains, first = outlook.switches
    after = pool.chances.T @ (outlook.share[:, None] * gains)
    return pool.summed(np.maximum.reduceat(after, first, axis=1).clip(0).sum(axis=1))


def _doubt(outlook: Outlook, pool: Pool) -> Floats:
    """The variance of the answers' chances. It breaks ties, as several questions may change what no single one can."""
    squares = np.einsum("d,da,da->a", outlook.share, pool.chances, pool.chances)
    return pool.summed(squares - (outlook.share @ pool.chances) ** 2)


def ranked(
    outlook: Outlook, pool: Pool, rule: Rule, planned: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Questions and their scores, best first. Only the `planned` most promising ones get a value."""
    which = np.arange(pool.size)
    if rule == "value":
        doubt = _doubt(outlook, pool)
        if pool.size > planned:
            which = np.lexsort((-doubt, -_promise(outlook, pool)))[:planned]
        scores = value(outlook, pool.take(which))
        order = np.lexsort((-doubt[which], -scores))
    else:
        score = entropy if rule == "entropy" else information
        scores = rng.random(pool.size) if rule == "random" else score(outlook, pool)
        order = np.argsort(-scores, kind="stable")
    return which[order], scores[order]


def unlike(outlook: Outlook, pool: Pool, scores: Floats, number: int) -> Ints:
    """At most `number` of the questions, which are ranked, in their order.

    Each counts for its score, times the share of its chances' variance that those already picked do not explain.
    One that a single other explains is never picked.
    """
    whole = np.sqrt(outlook.share)[:, None] * (pool.chances - outlook.share @ pool.chances)
    left, variance = whole.copy(), pool.summed(np.sum(whole**2, axis=0))
    worth, picked = scores + 1e-9 * (scores.max() or 1) * variance, list[int]()
    open_ = variance > 1e-18
    while open_.any() and len(picked) < number:
        unexplained = pool.summed(np.sum(left**2, axis=0)) / np.maximum(variance, 1e-18)
        picked.append(best := int(np.argmax(np.where(open_, worth * (unexplained + 1e-9), -1))))
        own = slice(pool.first[best], pool.first[best + 1])
        open_ &= pool.summed(np.sum((_axes(whole[:, own]).T @ whole) ** 2, axis=0)) < ALIKE * variance
        axes = _axes(left[:, own])
        left -= axes @ (axes.T @ left)
    return np.sort(np.array(picked, np.int64))


def _axes(columns: Floats) -> Floats:
    """Orthonormal ones, for all but a thousandth of their variance."""
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes**2 > 1e-3 * np.sum(sizes**2) / len(sizes)]
