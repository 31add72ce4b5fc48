"""Ask, listen, save and learn, until more questions would gain little."""

from typing import TextIO

import numpy as np
from scipy import sparse

from irlx.analysis.starts import start_shares
from irlx.elicit.acquisition.outlook import Outlook
from irlx.elicit.acquisition.particles import Particles
from irlx.elicit.acquisition.questions import Kind, Question
from irlx.elicit.conversation.record import Record
from irlx.elicit.conversation.replies import NUMBERED, Replies
from irlx.elicit.conversation.topic import Answer, Topic
from irlx.elicit.conversation.words import Command, Posed, pose, standing_in_words
from irlx.errors import InputError
from irlx.text import short

# As shares of `Learner.stake`:
SETTLED = 0.01  # the expected regret, which bounds what all further questions could gain
FUTILE, PATIENCE = 0.001, 3  # the best question's value, so many times running
MOST_QUESTIONS = 100


class Learner:
    """The posterior of the answers so far, and what it would ask next."""

    def __init__(
        self, topic: Topic, kind: Kind, answers: list[Answer], threads: int, coming: Question | None = None
    ) -> None:
        """A question of the other kind may be `coming` again."""
        self.topic, self.kind, self.start = topic, kind, start_shares(topic.study)
        self.rng = np.random.default_rng([topic.recipe.seed, len(answers)])
        put = [question for question, pick in answers if pick is not None] + ([coming] if coming else [])
        kinds = {kind, *("comparison" if question.paths else "action" for question in put)}
        self.particles = Particles(topic.problem, "comparison" in kinds, "action" in kinds, self.rng, threads)
        self.learn(answers)

    def learn(self, answers: list[Answer]) -> None:
        given = [(question.paths, pick) for question, pick in answers if pick is not None]
        gaps = [self.topic.asker.gap(paths, pick) for paths, pick in given if paths]
        counts = self.topic.counts([pick for paths, pick in given if not paths])
        self.particles.absorb(counts, sparse.vstack(gaps, format="csr") if gaps else None)
        self.outlook: Outlook = self.particles.outlook(self.kind == "action")
        self.standing = self.outlook.standing(self.start)

    @property
    def stake(self) -> float:
        """The expected loss of acting at random, or of each state's median action, which no ruinous one inflates."""
        planner, dynamics = self.outlook.planner, self.outlook.planner.dynamics
        q = planner.optimal_q(self.topic.problem.basis.reward(self.outlook.mean["weights"]))
        gaps, first = dynamics.max_by_state(q)[dynamics.state] - q, dynamics.first_pair
        median = np.zeros(len(q))
        median[np.lexsort((gaps, dynamics.state))[(first[:-1] + first[1:]) // 2]] = 1
        lost = planner.policy_values(median, gaps) @ self.start
        return min(self.standing.stake, self.standing.regret + float(lost))

    def next_question(self, answers: list[Answer]) -> Question | None:
        """None is put twice, since a person would not answer it afresh."""
        asked = {answer.question.key for answer in answers}
        return next(iter(self.topic.asker.best(self.outlook, self.kind, self.rng, avoid=asked)), None)


class Conversation:
    def __init__(self, topic: Topic, record: Record, kind: Kind, threads: int, source: TextIO) -> None:
        self.topic, self.record, self.kind, self.threads, self.source = topic, record, kind, threads, source

    def hold(self, answers: list[Answer], wanted: int | None) -> str:
        """Add to `answers`, and say why it ended. If a number is `wanted`, only that ends it."""
        learner, again, futile = Learner(self.topic, self.kind, answers, self.threads), None, 0
        replies = Replies(self.source, self.record.folder, resuming=bool(answers))
        replies.refuse_repeat(len(answers) + 1)
        while True:
            standing, given = learner.standing, sum(answer.pick is not None for answer in answers)
            if given:
                print(standing_in_words(self.topic, learner.outlook.policy, standing))
            if given >= (wanted or MOST_QUESTIONS):
                return f"That is {given} answer{'s' * (given != 1)}. For more, raise --questions."
            if (question := again or learner.next_question(answers)) is None:
                more = " For more, pass --kind comparison." if self.kind == "action" else ""
                return f"There is no new question of this kind.{more}"
            gain, stake = question.score / len(self.topic.asker.openers), learner.stake
            futile = futile + 1 if gain < FUTILE * stake else 0
            if not (wanted or again) and (standing.regret <= SETTLED * stake or futile >= PATIENCE):
                return f"More questions would gain little. To go on anyway, pass --questions {given + 10}."
            posed, again = pose(self.topic, question), None
            print(f"\nQuestion {len(answers) + 1}. " + "\n".join(posed.lines))
            if (reply := _listen(replies, posed, len(answers) + 1)) == "quit":
                return "Stopped."
            replies.save()
            if reply == "undo":
                again, futile = answers.pop().question, 0
                self.record.save(answers)
                print(f"Took back question {len(answers) + 1}.")
                learner = Learner(self.topic, self.kind, answers, self.threads, again)
                continue
            answers.append(Answer(question, posed.picks[reply] if isinstance(reply, int) else None))
            self.record.save(answers)
            said = f"Saved: {short(posed.labels[reply], 60)}." if isinstance(reply, int) else "Skipped."
            print(said, flush=True)
            learner.learn(answers[-1:])


def _listen(replies: Replies, posed: Posed, number: int) -> int | Command:
    """The reply to the question of that `number`."""
    while True:
        print(posed.prompt, end="", flush=True)
        typed = replies.readline()
        if not (replies.typed and typed):
            print(short(typed.strip(), 60))  # as a terminal would have echoed it
        meaning = posed.meaning(typed) if typed else "quit"
        if meaning is None and (numbered := NUMBERED.match(typed)):
            if int(numbered[1]) == number:
                meaning = posed.meaning(numbered[2])
            elif not replies.typed:
                raise InputError(
                    f"The line {short(typed.strip(), 60)!r} is for question {numbered[1]}, but this is question "
                    f"{number}. The answers before it are saved."
                )
        if meaning is not None and (meaning != "undo" or number > 1):
            return meaning
        print("There is nothing to undo." if meaning else "That is none of the answers.")
