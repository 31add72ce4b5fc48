"""An agent that is still learning, by temporal differences. `model.learning` has its likelihood."""

from typing import Literal

from irlx.arrays import Floats
from irlx.errors import InputError
from irlx.mdp.planner import Planner
from irlx.model.agents import Agent

Update = Literal["q_learning", "sarsa"]
NEEDS_RECORDS = (
    "agent=learner has no one policy, so it needs decisions in order, as irlx fit and irlx run give it."
)


class Learner(Agent):
    name = "learner"
    update: Update = "q_learning"  # whether it looks to the best next action, or to the one that it takes

    def log_policy(self, planner: Planner, reward: Floats, noise: Floats, present_bias: Floats) -> Floats:
        raise InputError(NEEDS_RECORDS)
