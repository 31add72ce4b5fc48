"""Simulate a learner, by the very steps that its likelihood takes."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from irlx.arrays import Bools, Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import NO_ROWS, Rows, as_rows, fill
from irlx.mdp.dynamics import Dynamics
from irlx.model.learning import rule
from irlx.model.learning.rule import (
    ETA,
    HIGH,
    LAPSE,
    LOW,
    NEXT,
    NEXT_END,
    ONE,
    PAID,
    PAIR,
    START,
    Rule,
    Trail,
    evaluate,
    start_afresh,
    update,
)
from irlx.model.written.tape import NO_TAPE, Tape, forward

LEAST_ROOM = 1024  # steps


class Bias(NamedTuple):
    tape: Tape  # with a row for each pair, or no code. It reads the three habits after the parameters
    natural: Floats  # (cells, P + 3)


NO_BIAS = Bias(NO_TAPE, np.zeros((1, 3)))


class Schedule(NamedTuple):
    """(E,) each: stretches of steps, one after another."""

    start: Ints  # a state; or -1, to draw one at first and after each ending
    most: Ints  # steps
    afresh: Bools
    cell: Ints  # its row of the parameters, and of the outcomes


class Run(NamedTuple):
    """(T,) each, but for the policy."""

    pair: Ints
    entry: Ints  # of `Dynamics.outcomes`
    episode: Ints  # from 0
    policy: Floats  # (n,) the one that it ends with

    def arrivals(self, dynamics: Dynamics) -> tuple[Ints, Bools]:
        """Where each step led, and whether it ended its episode."""
        stops, onto = np.divmod(dynamics.outcomes().indices[self.entry], dynamics.n_states)
        return onto, (stops > 0) | dynamics.terminal[onto]


class _World(NamedTuple):
    outcomes: Rows
    terminal: Bools
    starts: Rows  # one row
    sarsa: bool
    parameters: Floats  # (cells, NAMES)
    paid: Floats  # (cells, 1 + entries) the first is 0
    bias: Bias


class _Memory(NamedTuple):
    rule: Rule
    trail: Trail
    steps: Ints  # (2, N_COLUMNS) the last, and this one
    latest: Ints  # (S,) 1 + the pair that was last taken
    tries: Floats  # (n,)
    chances: Floats  # of one menu
    bias: Floats  # (1,)


@inline
def _entry(rows: Rows, row: int, u: float) -> Any:
    k, last = np.int64(rows.start[row]), np.int64(rows.start[row + 1]) - 1
    while k < last and u >= rows.value[k]:
        u, k = u - rows.value[k], k + 1
    return k


@kernel
def _chances(world: _World, memory: _Memory, state: int, cell: int, opens: bool) -> None:
    """Of that state's options, for the step in `steps[1]`."""
    step, p, inputs, top, mass = memory.steps[1], world.parameters[cell], world.bias.natural, -math.inf, 0.0
    step[LOW], step[HIGH] = memory.rule.first_pair[state], memory.rule.first_pair[state + 1]
    low = np.int64(step[LOW])
    chances = memory.chances[: np.int64(step[HIGH]) - low]
    evaluate(memory.rule, memory.trail, step, p, chances, np.uint64(0))
    for a in range(chances.size):
        if len(world.bias.tape.code):
            inputs[cell, -3], inputs[cell, -2] = memory.latest[state] == low + a + 1, memory.tries[low + a]
            inputs[cell, -1] = opens
            forward(world.bias.tape, inputs[cell], low + a, memory.bias)
        chances[a] = p[ETA] * chances[a] + memory.bias[0]
        top = max(top, chances[a])
    for a in range(chances.size):
        chances[a] = math.exp(chances[a] - top)
        mass += chances[a]
    for a in range(chances.size):
        chances[a] = (1.0 - p[LAPSE]) * chances[a] / mass + p[LAPSE] / chances.size


@kernel
def _run(world: _World, memory: _Memory, schedule: Schedule, rng: np.random.Generator, run: Run) -> int:
    """It returns the steps taken, or -1 if there was no room for them."""
    (earlier, step), trail, first = (memory.steps[0], memory.steps[1]), memory.trail, memory.rule.first_pair
    t, episode, cell, n_states = 0, -1, 0, world.terminal.size
    for e in range(schedule.start.size):
        cell, state = schedule.cell[e], schedule.start[e]
        opens: Any = True
        p, paid = world.parameters[cell], world.paid[cell]
        if schedule.afresh[e]:
            start_afresh(trail, p)
            fill(memory.latest, 0)
            fill(memory.tries, 0.0)
        for left in range(schedule.most[e] - 1, -1, -1):
            if t == run.pair.size:
                return -1
            if opens:
                episode, step[START] = episode + 1, t
                state = (
                    state
                    if schedule.start[e] >= 0
                    else np.int64(world.starts.column[_entry(world.starts, 0, rng.random())])
                )
            _chances(world, memory, state, cell, opens)
            pair: Any = np.int64(step[LOW])
            u = rng.random()
            while pair + 1 < step[HIGH] and u >= memory.chances[pair - np.int64(step[LOW])]:
                u, pair = u - memory.chances[pair - np.int64(step[LOW])], pair + 1
            if world.sarsa and not opens:
                earlier[NEXT], earlier[NEXT_END] = pair, pair + 1
                update(memory.rule, trail, earlier, np.uint64(t) - ONE, p, paid)
            entry = _entry(world.outcomes, pair, rng.random())
            memory.latest[state], memory.tries[pair] = pair + 1, memory.tries[pair] + 1
            state = np.int64(world.outcomes.column[entry])
            opens = state >= n_states or world.terminal[state]
            step[PAIR], step[PAID] = pair, 1 + entry
            step[NEXT] = trail.when.size if opens else np.int64(first[state])
            step[NEXT_END] = trail.when.size + 1 if opens else np.int64(first[state + 1])
            if opens or not (left and world.sarsa):
                update(memory.rule, trail, step, np.uint64(t), p, paid)
            for j in range(step.size):
                earlier[j] = step[j]
            run.pair[t], run.entry[t], run.episode[t], t = pair, entry, episode, t + 1
            if opens and schedule.start[e] >= 0:
                break
    for state in range(n_states):
        _chances(world, memory, state, cell, False)
        for pair in range(np.int64(step[LOW]), np.int64(step[HIGH])):
            run.policy[pair] = memory.chances[pair - np.int64(step[LOW])]
    return t


def run_learner(
    dynamics: Dynamics,
    own: Rule,
    sarsa: bool,
    parameters: Floats,
    paid: Floats,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Floats | None = None,
    bias: Bias = NO_BIAS,
) -> Run:
    """`parameters` are (cells, NAMES), and `paid` (cells, entries) is the outcome of each of `Dynamics.outcomes`."""
    n, widest = dynamics.n_pairs, np.diff(dynamics.first_pair).max()
    mass = None if start is None else (start * ~dynamics.terminal)[None]
    starts: Any = NO_ROWS if mass is None else as_rows(sparse.csr_array(mass / mass.sum()))
    given = np.ascontiguousarray(parameters), np.pad(np.ascontiguousarray(paid), [(0, 0), (1, 0)]), bias
    world = _World(as_rows(dynamics.outcomes()), dynamics.terminal, starts, sarsa, *given)
    state = rng.bit_generator.state
    room = max(LEAST_ROOM, 8 * len(schedule.most), int(schedule.most[schedule.start < 0].sum()))
    while True:  # episodes may end long before their `most`
        trail = Trail.of(n, room, widest, len(own.ahead.value))
        steps = np.zeros((2, rule.N_COLUMNS), np.uint32)
        scratch = np.zeros(dynamics.n_states, np.int64), np.zeros(n), np.zeros(widest), np.zeros(1)
        run = Run._make((*np.zeros((3, room), np.int64), np.zeros(n)))
        if (taken := _run(world, _Memory(own, trail, steps, *scratch), schedule, rng, run)) >= 0:
            return Run(run.pair[:taken], run.entry[:taken], run.episode[:taken], run.policy)
        room, rng.bit_generator.state = 4 * room, state
