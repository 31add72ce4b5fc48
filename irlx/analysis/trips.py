"""Where an agent goes on a network that its destinations share: simulated trips, and expected flows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, as_rows
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.mcmc.posterior import Values, one_draw
from irlx.mdp.endings import NEVER
from irlx.mdp.kernels.layout import Process
from irlx.mdp.kernels.linear import add_inflow
from irlx.mdp.kernels.rollout import ONE_KIND, run_episodes
from irlx.mdp.kernels.setup import as_process
from irlx.mdp.routes.layout import ranges
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.agents import SoftBellman
from irlx.model.generative import GenerativeModel
from irlx.model.population import known_subject
from irlx.model.problem import Problem
from irlx.model.replicates import Cuts, TypeDraw

MOST_SWEEPS, LEFT = 100_000, 1e-10


def _policies(
    problem: Problem, planner: RoutePlanner, values: Values
) -> Iterator[tuple[int, Floats, Floats]]:
    problem, values = problem.by_rows(values)
    values = problem.parameters.values(**values)
    theta = values["eta"] * problem.basis.reward(values["weights"])
    soft = isinstance(problem.model.agent, SoftBellman)
    return planner.policies(theta, soft, float(values["present_bias"]))


class Trips:
    """Paths like the observed ones, in the pairs of the network."""

    def __init__(
        self, model: GenerativeModel, planner: RoutePlanner, decisions: Decisions, longest: int | None = None
    ) -> None:
        routes, problem, self.model, self.planner = planner.routes, model.problem, model, planner
        first = problem.dynamics.state[decisions.pair[decisions.firsts]]
        self.start, self.goal = routes.listed.state[first], routes.goal[first]
        self.observed = replace(decisions, n_pairs=routes.network.n_pairs, pair=routes.pair[decisions.pair])
        over = np.isin(routes.steps[routes.wanted_goal, routes.wanted_state], (0, NEVER))
        self.cuts = Cuts(decisions, routes.onward @ over, longest)

    def _traveller(self, values: Values, kind: int, subject: int) -> tuple[Problem, Values]:
        """One who would have infinite values as that type acts as one that they can be."""
        model = self.model
        if not model.travellers:
            return model.problem, model.variation.of_type(values, kind)
        agent, each = (
            model.travellers[subject],
            [known_subject(one, subject) for one in model.variation.each(values)],
        )
        possible = (own for own in (each[kind], *each) if len(each) == 1 or agent.finite(one_draw(own))[0])
        return agent, next(possible)

    def run(
        self, values: Values, drawn: TypeDraw, like: Ints, steps: Ints, rng: np.random.Generator
    ) -> tuple[Decisions, Ints]:
        """Episodes of at most `steps`, with the ends and subjects of the observed `like`; and each row's type."""
        model, seen, network = self.model, self.observed, self.planner.network
        menus = network.first_pair.astype(np.uint32), np.arange(network.n_pairs, dtype=np.uint32)
        subject, bound = seen.subject[seen.firsts][like], self.planner.routes.goals[self.goal[like]]
        kind, outcomes = drawn.first(model.types, subject, rng), as_rows(network.outcomes())
        trips = pd.Series(like).groupby([kind, subject * bool(model.travellers), bound]).indices
        steps, first, parts, done = steps.astype(np.int64), np.zeros(len(like), np.int64), [], 0
        for j, i in sorted({key[:2] for key in trips}):
            agent, theirs = self._traveller(values, j, i)
            planner = agent.planner
            assert isinstance(planner, RoutePlanner)
            for goal, _, policy in _policies(agent, planner, theirs):
                own, ends = trips.get((j, i, planner.routes.goals[goal]), like[:0]), planner.routes.ends(goal)
                taken, pairs, starts = steps[own], np.empty(steps[own].sum(), np.int32), self.start[like[own]]
                run_episodes(Rows(*menus, policy), outcomes, ends, starts, taken, ONE_KIND, rng, pairs)
                steps[own], first[own] = taken, done + np.cumsum(taken) - taken
                parts.append(pairs[: taken.sum()].copy())
                done += taken.sum()
        rows, at = ranges(first, first + steps)
        columns = np.concatenate(parts)[rows], at, rows - first[at], subject[at], np.ones(len(rows))
        return Decisions(network.n_pairs, *columns, seen.subjects, destination=bound[at]), kind[at]

    def replicates(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Decisions]:
        n = len(self.start)
        like = np.tile(np.arange(n), count)
        made = self.run(values, self.model.draw_types(values, rng), like, self.cuts.draw(like, rng), rng)[0]
        edges = np.searchsorted(made.episode, n * np.arange(count + 1))
        for i, rows in enumerate(map(slice, edges[:-1], edges[1:])):
            columns = {name: getattr(made, name)[rows] for name in ("pair", "step", "subject", "count")}
            yield replace(made, episode=made.episode[rows] - n * i, destination=None, **columns)


@kernel
def _push(process: Process, policy: Floats, order: Ints, mass: Floats, flows: Floats) -> bool:
    """Move `mass` (S,) on until none is left, adding to `flows` (n,). An `order` from far to near takes few sweeps."""
    for _ in range(MOST_SWEEPS):
        moved = 0.0
        for s in order:
            here = mass[s]
            if here > LEFT / mass.size:
                mass[s], moved = 0.0, moved + here
                for pair in range(process.first_pair[s], process.first_pair[s + 1]):
                    flows[pair] += here * policy[pair]
                    add_inflow(process, pair, here * policy[pair], mass)
        if moved < LEFT:
            return True
    return False


def expected_flows(
    problem: Problem, planner: RoutePlanner, values: Values, start: Floats
) -> tuple[Floats, Floats, float]:
    """(n,) the network's visits from the listed states' `start`, the same discounted, and the discounted entropy."""
    problem, values = problem.by_rows(values)
    routes, network, values = planner.routes, planner.network, problem.parameters.values(**values)
    theta = values["eta"] * problem.basis.reward(values["weights"])
    if isinstance(problem.model.agent, SoftBellman) and planner.gamma == values["present_bias"] == 1:
        flows, solved = planner.flows(theta, True, start).clip(0), planner.solved(theta, True)
        assert solved
        return flows, flows, float(start @ solved.values[routes.own] - flows @ theta)
    processes, totals = (as_process(network, 1.0), planner.whole.process), np.zeros((2, len(theta)))
    entropy = 0.0
    for goal, worth, policy in _policies(problem, planner, values):
        own = slice(*np.searchsorted(routes.goal, [goal, goal + 1]))
        if not (trips := start[own].sum()):
            continue
        order = np.argsort(worth if planner.gamma == 1 else -routes.steps[goal])
        flows = np.zeros(totals.shape)
        for process, row in zip(processes[: 1 + (planner.gamma < 1)], flows, strict=False):
            mass = np.bincount(routes.listed.state[own], start[own] / trips, network.n_states).astype(float)
            if not _push(process, policy, order.astype(np.int64), mass, row):
                raise InputError(
                    "Some trips wander almost for ever, so their counts cannot be given. Try gamma=1."
                )
        flows[1] = flows[int(planner.gamma < 1)]
        totals += trips * flows
        entropy -= trips * flows[1] @ np.log(np.where(flows[1] > 0, policy, 1))
    return totals[0], totals[1], entropy
