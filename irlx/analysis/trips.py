"""Where an agent goes on a network that its destinations share: simulated trips, and expected flows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import kernel
from irlx.compiled.vector import Rows, as_rows
from irlx.data.decisions import Decisions
from irlx.errors import InputError
from irlx.mcmc.posterior import Values
from irlx.mdp.endings import NEVER
from irlx.mdp.kernels.layout import Process
from irlx.mdp.kernels.linear import add_inflow
from irlx.mdp.kernels.rollout import ONE_KIND, run_episodes
from irlx.mdp.kernels.setup import as_process
from irlx.mdp.routes.layout import ranges
from irlx.mdp.routes.planner import RoutePlanner
from irlx.model.agents import SoftBellman
from irlx.model.problem import Problem
from irlx.model.replicates import Cuts

MOST_SWEEPS, LEFT = 100_000, 1e-10


def _policies(
    problem: Problem, planner: RoutePlanner, values: Values
) -> Iterator[tuple[int, Floats, Floats]]:
    values = problem.parameters.values(**values)
    theta = values["eta"] * problem.basis.reward(values["weights"])
    soft = isinstance(problem.model.agent, SoftBellman)
    return planner.policies(theta, soft, float(values["present_bias"]))


class Trips:
    """Paths like the observed ones, in the pairs of the network."""

    def __init__(
        self, problem: Problem, planner: RoutePlanner, decisions: Decisions, longest: int | None = None
    ) -> None:
        routes, self.problem, self.planner = planner.routes, problem, planner
        first = problem.dynamics.state[decisions.pair[decisions.firsts]]
        self.start, self.goal = routes.listed.state[first], routes.goal[first]
        self.observed = replace(decisions, n_pairs=routes.network.n_pairs, pair=routes.pair[decisions.pair])
        over = np.isin(routes.steps[routes.wanted_goal, routes.wanted_state], (0, NEVER))
        self.cuts = Cuts(decisions, routes.onward @ over, longest)

    def run(self, values: Values, like: Ints, steps: Ints, rng: np.random.Generator) -> Decisions:
        """Episodes of at most `steps`, each with the ends and the subject of the observed episode `like`."""
        routes, network = self.planner.routes, self.planner.network
        menus = network.first_pair.astype(np.uint32), np.arange(network.n_pairs, dtype=np.uint32)
        outcomes, order = as_rows(network.outcomes()), np.argsort(self.goal[like], kind="stable")
        edges = np.searchsorted(self.goal[like][order], np.arange(len(routes.goals) + 1))
        steps, first, parts, done = steps.astype(np.int64), np.zeros(len(like), np.int64), [], 0
        for goal, _, policy in _policies(self.problem, self.planner, values):
            own = order[edges[goal] : edges[goal + 1]]
            taken, pairs = steps[own], np.empty(steps[own].sum(), np.int32)
            choices, starts = Rows(*menus, policy), self.start[like[own]]
            run_episodes(choices, outcomes, routes.ends(goal), starts, taken, ONE_KIND, rng, pairs)
            steps[own], first[own] = taken, done + np.cumsum(taken) - taken
            parts.append(pairs[: taken.sum()].copy())
            done += taken.sum()
        rows, episode = ranges(first, first + steps)
        subject = self.observed.subject[self.observed.firsts][like][episode]
        count = np.broadcast_to(1.0, len(rows))
        pair, step = np.concatenate(parts)[rows], rows - first[episode]
        bound = routes.goals[self.goal[like]][episode]
        columns = pair, episode, step, subject, count
        return Decisions(network.n_pairs, *columns, self.observed.subjects, destination=bound)

    def replicates(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Decisions]:
        n = len(self.start)
        like = np.tile(np.arange(n), count)
        made = self.run(values, like, self.cuts.draw(like, rng), rng)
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
