"""An agent with hidden types, as one agent in an MDP that has a copy of the states for each type."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from irlx.analysis.replicates import Episodes
from irlx.arrays import Floats, Ints
from irlx.compiled.vector import as_rows
from irlx.data.decisions import Decisions
from irlx.mcmc.posterior import Values
from irlx.mdp.dynamics import Dynamics
from irlx.mdp.planner import Planner
from irlx.mdp.visits import Visits
from irlx.model.choices import draw_rows
from irlx.model.problem import Problem
from irlx.model.types import SHARES, SWITCHING, Types, of_type
from irlx.model.types.hidden import Groups

VALUES_AT_ONCE = 1_000_000


def each_draw(problem: Problem, types: Types, draws: Values) -> Iterator[tuple[Values, Floats]]:
    """Each of `draws` (draw, ...), with its types' policies (K, n)."""
    step, agents = (
        max(1, VALUES_AT_ONCE // problem.dynamics.n_pairs),
        [problem.fresh() for _ in range(types.count)],
    )
    for begin in range(0, len(draws["weights"]), step):
        batch = {name: x[begin : begin + step] for name, x in draws.items()}
        policies = np.stack([agent.log_policy(**of_type(batch, j)) for j, agent in enumerate(agents)], axis=1)
        yield from (
            ({name: x[i] for name, x in batch.items()}, own) for i, own in enumerate(np.exp(policies))
        )


def of_one_subject(problem: Problem, types: Types, theirs: Decisions, draws: Values, seed: int) -> Values:
    """`draws` with all of the share on one type, which is drawn given the subject's decisions."""
    hidden, rng = Groups(types, theirs), np.random.default_rng(seed)
    each = each_draw(problem, types, draws)
    return draws | {
        SHARES: np.array([hidden.draw(policies, values, rng).firsts for values, policies in each])
    }


def stacked(dynamics: Dynamics, types: Types, values: Values) -> Dynamics:
    """Each step leads to the copy of the next step's type. Every switch keeps its entry, however unlikely."""
    k, n_states = types.count, dynamics.n_states
    switching = sparse.csr_array(values[SWITCHING] + 1e-100 if types.per == "step" else np.eye(k))
    going, ending = (sparse.kron(switching, steps, "csr") for steps in (dynamics.continuing, dynamics.ending))
    state = (n_states * np.arange(k)[:, None] + dynamics.state).ravel()
    return Dynamics(state, np.tile(dynamics.action, k), sparse.csr_array(going), sparse.csr_array(ending))


class Together:
    """Where the types go together, from `start` (S,)."""

    def __init__(self, problem: Problem, types: Types, start: Floats) -> None:
        k, self.problem, self.types, self.start = types.count, problem, types, start
        even = {SWITCHING: np.full((k, k), 1 / k)}
        self.planner = Planner(stacked(problem.dynamics, types, even), problem.planner.gamma)
        self.visits = Visits(self.planner, np.tile(start, k) / k)

    def acting(self, draws: Values, rewards: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw: the policies (K n,), the visits (n,), and the value without and with the choice shocks."""
        for (values, policies), reward in zip(
            each_draw(self.problem, self.types, draws), rewards, strict=True
        ):
            dynamics = stacked(self.problem.at(values).dynamics, self.types, values)
            policy, start = policies.ravel(), np.outer(values[SHARES], self.start).ravel()
            taken = (
                np.where(policy > 0, self.visits.under(dynamics, start)(policy)[dynamics.state], 0) * policy
            )
            shocks = -np.log(policies + 1e-300) / np.reshape(
                values.get("eta", self.problem.model.eta_prior.moments()[0]), (-1, 1)
            )
            paid = np.stack([reward.ravel(), (reward + shocks).ravel()])
            worth = self.planner.varied(dynamics=dynamics).policy_values(policy, paid) @ start
            yield policy, taken.reshape(policies.shape).sum(axis=0), worth


class Replicates:
    """Data like `seen`, from new draws of the types. Their pairs are those of the `stacked` MDP."""

    def __init__(
        self, problem: Problem, types: Types, seen: Decisions, room: int, longest: int | None = None
    ) -> None:
        self.dynamics, self.types, self.seen, self.sizes = problem.dynamics, types, seen, (room, longest)

    @cached_property
    def episodes(self) -> Episodes:
        k = self.types.count
        return Episodes(self.seen, stacked(self.dynamics, self.types, {SWITCHING: np.eye(k)}), *self.sizes)

    def _types(self, values: Values, subject: Ints, episode: Ints, rng: np.random.Generator) -> Ints:
        unit = subject if self.types.per == "subject" else episode
        return rng.choice(self.types.count, int(unit.max()) + 1, p=values[SHARES])[unit]

    def occasions(self, values: Values, policies: Floats, rng: np.random.Generator) -> Decisions:
        seen, dynamics = self.seen, stacked(self.dynamics, self.types, values)
        states = self.dynamics.state[seen.pair] + self.dynamics.n_states * self._types(
            values, seen.subject, seen.episode, rng
        )
        row, pair, count = draw_rows(dynamics, states, seen.count, policies.ravel(), rng)
        order = np.argsort(row, kind="stable")
        return replace(seen.take(row[order]), n_pairs=policies.size, pair=pair[order], count=count[order])

    def paths(
        self, values: Values, policies: Floats, like: Ints, steps: Ints, rng: np.random.Generator
    ) -> Decisions:
        """As `Episodes.run`."""
        design = self.episodes
        if self.types.per == "step":
            design.outcomes = as_rows(stacked(self.dynamics, self.types, values).outcomes())
        first = self._types(values, design.subject[like], np.arange(len(like)), rng)
        return design.run(policies.ravel(), like, steps, rng, first * self.dynamics.n_states)

    def __call__(self, values: Values, policies: Floats, rng: np.random.Generator) -> Decisions:
        if self.seen.independent:
            return self.occasions(values, policies, rng)
        like = np.arange(len(self.episodes.start))
        return self.paths(values, policies, like, self.episodes.cuts.draw(like, rng), rng)

    def pooled(self, made: Decisions) -> Decisions:
        return replace(made, n_pairs=self.dynamics.n_pairs, pair=made.pair % self.dynamics.n_pairs)
