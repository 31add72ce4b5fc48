"""What one person's answers say so far, what to ask next, and when to stop."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from irlx.analysis.starts import start_shares
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.particles import Particles
from irlx.elicit.acquisition.questions import TIE, Answer, Kind, Question, answered
from irlx.elicit.acquisition.tastes import Tastes
from irlx.elicit.conversation.topic import Topic
from irlx.elicit.conversation.words import estimates_in_words, standing_in_words
from irlx.files.elicited import gaps_of

# As shares of `Choosing.stake`:
SETTLED = 0.01  # the expected regret, which bounds what all further questions could gain
FUTILE, PATIENCE = 0.001, 3  # the best question's value, so many times running

MOST_MENUS, LITTLE = 30, 0.05  # the latter in nats that the best menu tells


class Interview(ABC):
    """No question is put twice, since a person would not answer it afresh."""

    def __init__(self, topic: Topic, kind: Kind, count: int) -> None:
        self.topic, self.kind, self.answers = topic, kind, list[Answer]()
        self.rng, self.futile = np.random.default_rng([topic.recipe.seed, count]), 0

    @staticmethod
    def of(
        topic: Topic, kind: Kind, answers: list[Answer], threads: int = 1, coming: Question | None = None
    ) -> "Interview":
        """A question of the other kind may be `coming` again."""
        found = (
            Measuring(topic, kind, len(answers))
            if topic.grid
            else Choosing(topic, kind, answers, threads, coming)
        )
        found.learn(answers)
        return found

    @property
    def given(self) -> int:
        return answered(self.answers)

    @abstractmethod
    def learn(self, answers: list[Answer]) -> None:
        """Further ones."""

    @abstractmethod
    def next_question(self) -> Question | None: ...

    @abstractmethod
    def is_settled(self, question: Question) -> bool:
        """Whether more would gain little, if that is the next. Call it once for each."""

    @abstractmethod
    def in_words(self) -> str: ...


class Choosing(Interview):
    """It looks for the best option, or the best policy."""

    def __init__(
        self, topic: Topic, kind: Kind, answers: list[Answer], threads: int, coming: Question | None
    ) -> None:
        super().__init__(topic, kind, len(answers))
        put = [question for question, pick in answers if pick is not None] + ([coming] if coming else [])
        self.kinds = {kind, *("comparison" if question.paths else "action" for question in put)}
        self.start, self.threads = start_shares(topic.study), threads
        self.tastes = Tastes(topic.bends, self.rng) if topic.bends else None
        self.problem = (topic.utilities if topic.bends else topic.problem).fresh()
        self.particles: Particles | None = None

    def _of_particles(self, answers: list[Answer]) -> Outlook:
        def has_tie(some: list[Answer]) -> bool:
            return any(question.paths and pick == TIE for question, pick in some)

        if not self.particles or has_tie(answers) > has_tie(self.answers):  # the first tie brings a parameter
            answers, kinds = self.answers + answers, ("comparison" in self.kinds, "action" in self.kinds)
            self.particles = Particles(self.problem, *kinds, self.rng, self.threads, ties=has_tie(answers))
        given = [(question.paths, pick) for question, pick in answers if pick is not None]
        gaps = [self.topic.asker.gap(paths, pick) for paths, pick in given if paths]
        counts = self.topic.counts([pick for paths, pick in given if not paths])
        tie = np.array([pick == TIE for paths, pick in given if paths], bool)
        self.particles.absorb(counts, sparse.vstack(gaps, format="csr") if gaps else None, tie)
        return self.particles.outlook(self.kind == "action")

    def learn(self, answers: list[Answer]) -> None:
        if self.tastes:
            if len((seen := gaps_of(answers, self.problem.basis.n_weights))[1]):
                self.tastes.absorb(*seen)
            draws = self.tastes.draw()
            self.outlook = Outlook(self.problem, {"weights": draws.utilities}, draws.share)
            standing = self.outlook.standing(self.start)
            self.standing = standing._replace(
                bound=max(standing.bound, draws.bound(self.outlook.policy[:-1]))
            )
        else:
            self.outlook = self._of_particles(answers)
            self.standing = self.outlook.standing(self.start)
        self.answers = self.answers + answers

    @property
    def stake(self) -> float:
        """The expected loss of acting at random, or of each state's median action, which no ruinous one inflates."""
        planner, dynamics = self.outlook.planner, self.outlook.planner.dynamics
        q = planner.optimal_q(self.problem.basis.reward(self.outlook.mean["weights"]))
        gaps, first = dynamics.max_by_state(q)[dynamics.state] - q, dynamics.first_pair
        median = np.zeros(len(q))
        median[np.lexsort((gaps, dynamics.state))[(first[:-1] + first[1:]) // 2]] = 1
        lost = planner.policy_values(median, gaps) @ self.start
        return min(self.standing.stake, self.standing.regret + float(lost))

    def next_question(self) -> Question | None:
        asked = {answer.question.key for answer in self.answers}
        return next(iter(self.topic.asker.best(self.outlook, self.kind, self.rng, avoid=asked)), None)

    def is_settled(self, question: Question) -> bool:
        gain, stake = question.score / len(self.topic.asker.openers), self.stake
        floor = FUTILE * (2 if self.tastes else 1)  # a few draws of a rare step lend any question some value
        self.futile = self.futile + 1 if gain < floor * stake else 0
        return self.standing.regret <= SETTLED * stake or self.futile >= PATIENCE

    def in_words(self) -> str:
        return standing_in_words(self.topic, self.outlook.policy, self.standing)


class Measuring(Interview):
    """It looks for the parameters of a written model."""

    def learn(self, answers: list[Answer]) -> None:
        assert self.topic.grid
        self.answers = self.answers + answers
        self.shares = self.topic.grid.shares([pick for _, pick in self.answers if pick is not None])

    def next_question(self) -> Question | None:
        assert self.topic.grid
        return self.topic.grid.best(self.shares, {answer.question.key for answer in self.answers}, self.rng)

    def is_settled(self, question: Question) -> bool:
        """Where few draws are left, they understate what a menu would tell."""
        return question.score < LITTLE and float(self.shares @ self.shares) < 0.02

    def in_words(self) -> str:
        return estimates_in_words(self.topic, self.shares)
