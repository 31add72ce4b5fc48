"""One-step choices by many subjects: the shares of a whole market, and each known subject's own menus."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from irlx.analysis.belief import Belief
from irlx.analysis.changes import MEAN, Situation
from irlx.analysis.draws import batches, spread_out
from irlx.arrays import Floats
from irlx.data.decisions import Decisions
from irlx.data.labels import numbers_among
from irlx.mcmc.posterior import Values
from irlx.model.panel import Panel
from irlx.model.problem import Problem
from irlx.model.rewards import RewardBasis
from irlx.model.types import SHARES

MOST_SUBJECTS, FEWEST_SUBJECTS, WORK = 200, 8, 20_000_000  # the last in pairs, over all of those


def acted(agent: Belief, problem: Problem, basis: RewardBasis, values: Values) -> tuple[Floats, Floats]:
    """For `values` (draw, ...): each type's policy (draw, K, n), and (3, draw, n) over the types: the chances, and
    those times the reward, without and with the entropy."""
    each = agent.variation.each_type(values)
    shape = len(values["weights"]), -1, problem.dynamics.n_pairs
    log_policy, reward = (
        problem.log_policy(**each).reshape(shape),
        basis.reward(each["weights"]).reshape(shape),
    )
    eta = np.reshape(
        problem.parameters.values(**each).get("eta", 1.0) + 0 * each["weights"][..., 0], shape[:2]
    )
    policy, shares = np.exp(log_policy), values.get(SHARES, np.ones((shape[0], 1)))
    flows = np.empty((3, shape[0], shape[2]))
    np.einsum("dk,dkn->dn", shares, policy, out=flows[0])
    np.einsum("dk,dkn,dkn->dn", shares, policy, reward, out=flows[1])
    np.einsum("dk,dkn,dkn->dn", -shares / eta, policy, np.where(policy > 0, log_policy, 0), out=flows[2])
    flows[2] += flows[1]
    return policy, flows


def totals(world: Situation, flows: Iterable[Floats]) -> Floats:
    """(draw, A + 2) each action's share and the two values, from the second part of `acted` for runs of draws."""
    dynamics = world.mdp.dynamics
    mass = world.start[dynamics.state] * dynamics.real
    shape = len(world.mdp.actions) + 1, len(mass)
    by_action = csr_array((mass, (dynamics.action + 1, np.arange(len(mass)))), shape)[1:]
    return np.concatenate([np.c_[[by_action @ one for one in x[0]], (x[1:] @ mass).T] for x in flows])


def of_market(belief: Belief, world: Situation, size: int) -> Floats:
    """The `totals` (draw, subjects, A + 2) of new subjects. In any world, the first of them are the same."""
    assert belief.sampled
    draws, pairs = (
        spread_out(belief.sampled, size),
        world.mdp.dynamics.n_pairs * belief.variation.classes.count,
    )
    size, found = len(draws["weights"]), []
    for i in range(int(np.clip(WORK // (size * pairs), FEWEST_SUBJECTS, MOST_SUBJECTS))):
        agent = belief.anyone(draws, np.random.default_rng([belief.seed, i]))
        values = world.values(agent.sampled | {MEAN: agent.mean})  # type: ignore[arg-type, operator]
        runs = batches(values, pairs, lambda *_: None, "")
        found.append(totals(world, (acted(agent, world.problem, world.basis, run)[1] for run in runs)))
    return np.stack(found, axis=1)


def pooled(each: Floats) -> Floats:
    """(draw, m) the means over the subjects of `each` (draw, subjects, m), less the spread that is due to
    their number.
    """
    means, noise = each.mean(axis=1), each.var(axis=1, ddof=1).mean(axis=0) / each.shape[1]
    centre, whole = means.mean(axis=0), means.var(axis=0, ddof=1) + 1e-300
    # With few subjects that difference is rough, so it is not trusted below its own error.
    return centre + (means - centre) * np.sqrt(np.maximum(1 - noise / whole, np.sqrt(2 / len(means))))


def known_owners(belief: Belief, menus: Decisions | None) -> int:
    """How many of the new menus' subjects are the fit's."""
    if not (menus and menus.subjects and belief.sampled and belief.variation.tells_subjects_apart):
        return 0
    return int(np.sum(numbers_among(menus.subjects, belief.study.decisions.subjects) >= 0))


def of_owners(belief: Belief, world: Situation, menus: Decisions, size: int) -> tuple[Floats, Floats]:
    """As `acted`, with each menu before its own subject. One whom the fit does not know is new."""
    panel, problem = Panel(world.mdp.dynamics, menus, closed=False), world.problem
    assert belief.sampled
    draws, n = spread_out(belief.sampled, size), problem.dynamics.n_pairs
    belief, size = replace(belief, sampled=draws), len(draws["weights"])
    policy, flows = np.zeros((size, belief.variation.classes.count, n)), np.zeros((3, size, n))
    anyone, numbers = belief.of_subject(None), numbers_among(menus.subjects, belief.study.decisions.subjects)
    for i, (name, number) in enumerate(zip(menus.subjects, numbers, strict=True)):
        agent = (
            belief.of_subject(name)
            if number >= 0
            else belief.anyone(draws, np.random.default_rng([belief.seed, i]))
        )
        pairs, (planner, basis) = panel.pair[panel.pairs_of(i)], panel.part(i, problem.planner, problem.basis)
        own = replace(problem, planner=planner, basis=basis, counts=np.zeros(len(pairs)))
        values = {name: x[np.arange(size) % len(x)] for name, x in (agent.sampled or {}).items()}
        values = world.values(values | {MEAN: anyone.mean})  # type: ignore[arg-type]
        policy[..., pairs], flows[..., pairs] = acted(agent, own, world.basis.of_pairs(pairs), values)
    return policy, flows
