"""The posterior of all the types' parameters, with the types summed out, as a density for the general sampler.

A point x holds each type's coordinates as one agent has them, and then logits u (rows, K): of the shares, and for
steps of each row of the switching matrix. With p = softmax(u) and Dirichlet counts a, a row adds a . log p. Its sum
changes nothing, and is given a normal density. So a swap of labels only permutes x.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened, stacked
from irlx.compiled.jit import inline, kernel
from irlx.compiled.lanes import DOUBLES, aligned
from irlx.compiled.vector import Rows, add_row, as_rows, copy, fill, log, row_dot
from irlx.mcmc.density import Density
from irlx.mcmc.posterior import Layout, Values
from irlx.model.density import PosteriorDensity
from irlx.model.likelihood import _gradient, as_likelihood, respond
from irlx.model.problem import Problem
from irlx.model.types import OWN, SHARES, SWITCHING, forward
from irlx.model.types.hidden import LEAST, Groups, Steps, hidden_of

FARTHEST = 300.0  # of a logit: beyond it a trajectory has diverged


@kernel
def _respond(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    """One type's policy, unless it is already that of `values`, and any gradient of its counts' log-likelihood."""
    (choices, last), changed = opened(pointer), False
    for j in range(last.size):
        changed |= last[j] != values[j]
    if changed:
        respond(choices, values)
        copy(last, values)
    if wanted & GRADIENT:
        first = choices.process.first_pair
        for s in range(choices.visits.size):
            total = 0.0
            for pair in range(first[s], first[s + 1]):
                total += choices.counts[pair]
            choices.visits[s] = total
        _gradient(choices, values, out)
    return 0.0


class _Groups(NamedTuple):
    policies: Floats  # (K, n)
    counts: Floats  # (K, n)
    rows: Rows  # (m, chosen) each group's counts
    chosen: Ints  # the pairs that ever were
    logs: Floats  # (K, chosen) scratch, as are the rest
    expected: Floats  # (K, chosen)
    joint: Floats  # (2, K)


@kernel
def _over_groups(pointer: Any, chances: Floats, seen: Floats, wanted: int) -> float:
    """The log-likelihood. With the gradient, the expected counts too: of the pairs, and `seen` of the `chances`."""
    data, total = opened(pointer), 0.0
    joint, log_shares = data.joint[0], data.joint[1]
    fill(seen, 0.0)
    for j in range(joint.size):
        logs, log_shares[j] = data.logs[j], math.log(chances[j])
        for i in range(logs.size):
            logs[i] = max(data.policies[j, data.chosen[i]], LEAST)
        for i in range(logs.size):
            logs[i] = log(logs[i])
        fill(data.expected[j], 0.0)
    for group in range(data.rows.start.size - 1):
        top, mass = -math.inf, 0.0
        for j in range(joint.size):
            joint[j] = log_shares[j] + row_dot(data.rows, group, data.logs[j])
            top = max(top, joint[j])
        for j in range(joint.size):
            joint[j] = math.exp(max(joint[j] - top, -300.0))
            mass += joint[j]
        total += top + math.log(mass)
        for j in range(joint.size if wanted & GRADIENT else 0):
            seen[j] += joint[j] / mass
            add_row(data.expected[j], joint[j] / mass, data.rows, group)
    for j in range(joint.size if wanted & GRADIENT else 0):
        for i in range(data.chosen.size):
            data.counts[j, data.chosen[i]] = data.expected[j, i]
    return total


class _Steps(NamedTuple):
    policies: Floats
    counts: Floats
    walk: forward.Walk
    turned: Floats  # the rest are as `forward.smooth` takes them
    expected: Floats
    switches: Floats
    nothing: Floats
    log_densities: Floats  # (episodes,)


@kernel
def _over_steps(pointer: Any, chances: Floats, seen: Floats, wanted: int) -> float:
    """As `_over_groups`."""
    data, total = opened(pointer), 0.0
    walk, (k, n) = data.walk, data.policies.shape
    for j in range(k):
        walk.moves[DOUBLES, j] = chances[j] + 1e-30
        for i in range(k):
            walk.moves[i, j] = data.turned[j, i] = chances[(i + 1) * k + j] + 1e-30
        for pair in range(n):
            walk.odds[pair, j], data.expected[pair, j] = max(data.policies[j, pair], LEAST), 0.0
    if not wanted & GRADIENT:
        forward.filter_each(walk, data.log_densities)
        for episode in range(data.log_densities.size):
            total += data.log_densities[episode]
        return total
    for i in range(DOUBLES + 1):
        fill(data.switches[i], 0.0)
    total = forward.smooth(walk, data.turned, data.expected, data.switches, data.nothing)
    for j in range(k):
        seen[j] = data.switches[DOUBLES, j]
        for i in range(k):
            seen[(i + 1) * k + j] = data.switches[i, j]
        for pair in range(n):
            data.counts[j, pair] = data.expected[pair, j]
    return total


class _Mixed(NamedTuple):
    agents: (
        Ints  # a closure for each type, which gives its log prior, and the gradient of that and of its counts
    )
    hidden: Ints
    prior: Floats  # (rows, K)
    width: int  # of one type in x
    own: Floats  # (K, width + P + 1) what each of `agents` wrote
    chances: Floats  # (rows * K,)
    seen: Floats  # (rows * K,)


@inline
def _softmax_rows(data: _Mixed, logits: Floats) -> float:
    """Fill the chances, and return the log prior of the logits."""
    (rows, k), total = data.prior.shape, 0.0
    for row in range(rows):
        u, p, mass, level = logits[row * k : (row + 1) * k], data.chances[row * k : (row + 1) * k], 0.0, 0.0
        for j in range(k):
            if not abs(u[j]) < FARTHEST:
                return -math.inf
            p[j] = math.exp(u[j])
            mass, level = mass + p[j], level + u[j]
        total -= 0.5 * level * level / k
        for j in range(k):
            p[j] /= mass
            total += data.prior[row, j] * (u[j] - math.log(mass))
    return total


@inline
def _by_logits(data: _Mixed, logits: Floats, out: Floats) -> None:
    rows, k = data.prior.shape
    for row in range(rows):
        mass, level = 0.0, 0.0
        for j in range(k):
            out[row * k + j] = data.seen[row * k + j] + data.prior[row, j]
            mass, level = mass + out[row * k + j], level + logits[row * k + j]
        for j in range(row * k, (row + 1) * k):
            out[j] -= data.chances[j] * mass + level / k


@kernel
def _log_posterior(pointer: Any, x: Floats, out: Floats, wanted: int) -> float:
    data = opened(pointer)
    k, width, size = len(data.agents), data.width, data.own.shape[1] - data.width - 1
    total = _softmax_rows(data, x[k * width :])
    for j in range(k):
        total += call(data.agents[j], x[j * width : (j + 1) * width], data.own[j], VALUE)
    if not total > -math.inf:
        return -math.inf
    log_likelihood = call(data.hidden, data.chances, data.seen, wanted)
    if wanted & GRADIENT:
        for j in range(k):
            call(data.agents[j], x[j * width : (j + 1) * width], data.own[j], GRADIENT)
            copy(out[j * width :], data.own[j, :width])
        _by_logits(data, x[k * width :], out[k * width :])
    if wanted & VALUE:
        for j in range(k):
            copy(out[x.size + j * size :], data.own[j, width : width + size])
        copy(out[x.size + k * size :], data.chances)
        out[x.size + k * size + data.chances.size] = log_likelihood
    return total + log_likelihood


@kernel
def _move_one(pointer: Any, x: Floats, uniforms: Floats, wanted: int) -> float:
    """One agent's own move, for a type picked at random. What is left of that draw is uniform too."""
    move, k, width = opened(pointer)
    j = int(k * uniforms[0])
    uniforms[0] = k * uniforms[0] - j
    return call(move, x[j * width : (j + 1) * width], uniforms, wanted)


class AgentDensity(PosteriorDensity):
    """One agent's, with the closure of its choices given."""

    def __init__(self, problem: Problem, choices: Closure) -> None:
        super().__init__(problem)
        self.choices = choices

    def closures(self) -> list[Closure]:
        return [self.choices]


class TypesDensity(Density):
    """Its record holds each type's parameters, the chances and the log-likelihood."""

    def __init__(self, problem: Problem) -> None:
        assert problem.types and problem.decisions
        self.problem, self.types, self.decisions = problem, problem.types, problem.decisions
        self.one, self.prior = PosteriorDensity(replace(problem, types=None)), self.types.chances_prior
        self.width, k = self.one.dimension, self.types.count
        self.dimension = k * self.width + self.prior.size
        self.layout = Layout({"agents": (k, self.one.layout.size), "chances": self.prior.shape})
        rows = self.decisions.pair if self.types.per == "step" else self.decisions.tally().pair
        self.cost = k * (self.one.cost + 100) + (40 if self.types.per == "step" else 5 * k) * len(rows)

    def _hidden(self, policies: Floats, counts: Floats) -> Closure:
        hidden, k = hidden_of(self.types, self.decisions), self.types.count
        if isinstance(hidden, Steps):
            walk = hidden.walk
            scratch = aligned(walk.odds.shape), aligned(walk.moves.shape), np.empty((0, DOUBLES))
            steps = _Steps(policies, counts, walk, hidden.turned, *scratch, np.empty(len(walk.first) - 1))
            return Closure(_over_steps, steps)
        assert isinstance(hidden, Groups)
        chosen = np.unique(hidden.counts.indices).astype(np.int64)
        rows, (logs, expected) = as_rows(hidden.counts[:, chosen]), np.zeros((2, k, len(chosen)))
        return Closure(
            _over_groups, _Groups(policies, counts, rows, chosen, logs, expected, np.zeros((2, k)))
        )

    def evaluator(self) -> Closure:
        k, size, agents = self.types.count, self.one.layout.size, []
        policies, counts = np.zeros((2, k, self.problem.dynamics.n_pairs))
        for policy, own in zip(policies, counts, strict=True):
            problem = self.one.problem.fresh()
            choices = as_likelihood(problem)._replace(policy=policy, counts=own)
            agents.append(AgentDensity(problem, Closure(_respond, (choices, np.full(size, np.nan)))))
        closures, hidden = [agent.evaluator() for agent in agents], self._hidden(policies, counts)
        scratch = np.zeros((k, self.width + size + 1)), np.zeros(self.prior.size), np.zeros(self.prior.size)
        data = _Mixed(stacked(closures), hidden.handle, self.prior, self.width, *scratch)
        return Closure(_log_posterior, data, keep=[*closures, hidden])

    def own_move(self) -> Closure | None:
        move = self.one.own_move()
        return move and Closure(_move_one, (move.handle, self.types.count, self.width), keep=move)

    def values(self, records: Floats) -> Values:
        """Records (..., size + 1) by the names of `Types.layout`."""
        named = self.layout.named(records)
        own, chances = self.one.layout.named(named.pop("agents")), named.pop("chances")
        named |= {name: x if name in OWN else x[..., 0] for name, x in own.items()}
        switching = {SWITCHING: chances[..., 1:, :]} if self.types.per == "step" else {}
        return named | {SHARES: chances[..., 0, :]} | switching

    def logits(self, values: Values) -> Floats:
        """(..., rows * K) their part of x."""
        shares = values[SHARES][..., None, :]
        rows = np.concatenate([shares, values[SWITCHING]], axis=-2) if self.types.per == "step" else shares
        logs = np.log(rows + 1e-30)
        return (logs - logs.mean(axis=-1, keepdims=True)).reshape(*rows.shape[:-2], -1)

    def locate(self, values: Values) -> Floats:
        """The x (d,) of one value of the parameters."""
        return np.r_[self.one.locate(values).ravel(), self.logits(values)]

    def places(self, order: Ints) -> Ints:
        """(..., d) the indices that put the types of x in `order` (..., K)."""
        (rows, k), width, lead = self.prior.shape, self.width, order.shape[:-1]
        row = np.concatenate([np.zeros((*lead, 1), int), 1 + order], axis=-1)[..., :rows]
        own, logits = order[..., None] * width + np.arange(width), row[..., None] * k + order[..., None, :]
        return np.concatenate([own.reshape(*lead, -1), k * width + logits.reshape(*lead, -1)], axis=-1)
