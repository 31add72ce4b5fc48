"""The learner of a written model in any MDP, if its outcomes follow from its states and actions."""

import numpy as np

from irlx.arrays import Floats
from irlx.data.features import Features
from irlx.data.mdp import MDP
from irlx.errors import InputError
from irlx.mdp.dynamics import Dynamics
from irlx.model.agents.learner import Learner
from irlx.model.assumptions import Model
from irlx.model.learning.basis import HABITS, LearnerBasis, bias_columns, paid_rows
from irlx.model.learning.layout import places_of, rule_of
from irlx.model.learning.run import NO_BIAS, Bias, Run, Schedule, run_learner
from irlx.model.written.basis import Paid, WrittenBasis, tape_of
from irlx.model.written.formula import Formula
from irlx.text import listed, short


def check_outcomes(basis: LearnerBasis) -> None:
    if basis.logged:
        raise InputError(
            f"This learner cannot be simulated: its model names {listed([repr(short(x)) for x in basis.logged])} of "
            "the demonstrations, which says nothing of the actions that were not taken. Give the outcomes as "
            "--features, by state and action or by next_state, with --transitions for their chances."
        )


class Simulator:
    def __init__(self, model: Model, mdp: MDP, features: Features | None, rewards: WrittenBasis) -> None:
        """`rewards` is the model's basis in that MDP."""
        self.written, self.rewards, dynamics = rewards.written, rewards, mdp.dynamics
        self.sarsa, self.dynamics, self.tape = model.agent == Learner(update="sarsa"), dynamics, None
        self.rule, outcomes = rule_of(self.written, dynamics), dynamics.outcomes()
        paid = Paid.of(self.written, mdp, features)
        stops, onto = np.divmod(outcomes.indices, dynamics.n_states)
        pair = np.repeat(np.arange(dynamics.n_pairs), np.diff(outcomes.indptr))
        self.row, self.last = paid_rows(mdp, paid.keys, pair, onto, (stops > 0) | dynamics.terminal[onto])
        if self.written.bias:
            columns, row = bias_columns(self.written, mdp, paid)
            inputs = ["" if name in columns else name for name in HABITS]
            self.tape = tape_of(
                Formula.parse(self.written.bias, "bias"), columns, self.written, None, inputs
            ).take(row)

    def __call__(
        self,
        weights: Floats,
        designs: Floats,
        schedule: Schedule,
        rng: np.random.Generator,
        start: Floats | None = None,
        dynamics: Dynamics | None = None,
    ) -> Run:
        """The cells of the `schedule` are rows of `designs`. Any `dynamics` has other chances for the same steps."""
        used, cell = np.unique(schedule.cell, return_inverse=True)
        natural, bias = self.written.natural(weights, designs[used]), NO_BIAS
        utilities = self.rewards.utility.values(natural[:, None].repeat(len(self.rewards.designs), axis=1))
        endings = np.where(
            self.last < 0, 0, natural[:, [self.written.places["gamma"]]] * utilities[:, self.last]
        )
        if self.tape:
            bias = Bias(self.tape.fresh(), np.pad(np.ascontiguousarray(natural), [(0, 0), (0, len(HABITS))]))
        own = (
            natural[:, places_of(self.written)],
            utilities[:, self.row] + endings,
            schedule._replace(cell=cell),
        )
        return run_learner(dynamics or self.dynamics, self.rule, self.sarsa, *own, rng, start, bias)
