"""The steps of a participant, which the pages and the JSON interface share. The store holds all that must last."""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from irlx.elicit.acquisition.questions import TIE, Answer, Kind, answered
from irlx.elicit.conversation.interview import MOST_MENUS, Choosing, Interview
from irlx.elicit.conversation.topic import Topic
from irlx.elicit.conversation.words import cards
from irlx.files.answer_store import Participant, Store

MOST_QUESTIONS, SKIPS = 40, 10
KEPT_VALUES, LOCKS = 40_000_000, 64  # the former of the interviews that stay in memory


class Plan(NamedTuple):
    kind: Kind
    questions: int | None = None  # if everyone answers so many
    participants: int = 1000
    code: str | None = None  # if all share one
    introduction: str = ""


class Stale(Exception):
    """The question that a request names no longer waits."""


class WebStudy:
    def __init__(self, topic: Topic, store: Store, plan: Plan) -> None:
        self.topic, self.store, self.plan = topic, store, plan
        self.most = plan.questions or (MOST_MENUS if topic.grid else MOST_QUESTIONS)
        self.room = max(2, KEPT_VALUES // (40_000 + 3000 * topic.mdp.dynamics.n_pairs * (not topic.grid)))
        self.interviews: OrderedDict[str, Interview] = OrderedDict()
        self.locks = [threading.Lock() for _ in range(LOCKS)]
        # Threads that take turns finish sooner than those that share the interpreter.
        self.thinking = threading.Lock()
        # Or the first participant would wait for it to compile.
        Interview.of(topic, plan.kind, []).next_question()

    def _interview(self, token: str, answers: list[Answer]) -> Interview:
        """One that was forgotten, or whose answers were taken back, starts again from the prior."""
        found = self.interviews.pop(token, None)
        if found and _same(found.answers, answers[: len(found.answers)]):
            found.learn(answers[len(found.answers) :])
        else:
            found = Interview.of(self.topic, self.plan.kind, answers)
        self.interviews[token] = found
        while len(self.interviews) > self.room:
            self.interviews.popitem(last=False)
        return found

    def _advance(self, token: str) -> Participant:
        """With a question that waits, unless they have finished."""
        if (one := self.store.find(token)) is None:
            raise KeyError(token)
        if one.question or one.finished:
            return one
        answers, question = self.store.answers(token), None
        if answered(answers) < self.most and len(answers) < self.most + SKIPS:
            with self.thinking:
                question = (interview := self._interview(token, answers)).next_question()
                if question and not self.plan.questions and answers and interview.is_settled(question):
                    question = None
        self.store.put(token, question)
        return self._advance(token)

    def _view(self, one: Participant) -> dict[str, Any]:
        answers = self.store.answers(one.token)
        given = answered(answers)
        found = {
            "finished": not one.question,
            "answered": given,
            "most": self.most,
            "exact": bool(self.plan.questions),
        }
        if not one.question:
            return found | {"code": one.code, "best": self._best(one, answers) if given else None}
        text, each = cards(self.topic, one.question)
        options = [{"label": card.label, "details": card.details} for card in each]
        question = {"key": one.key, "text": text, "options": options, "ties": one.question.paths is not None}
        return found | {"question": question, "can_go_back": bool(answers)}

    def _best(self, one: Participant, answers: list[Answer]) -> str | None:
        if not self.topic.study.items:
            return None
        with self.thinking:
            interview = self.interviews.get(one.token)
            if not (interview and _same(interview.answers, answers)):
                interview = self._interview(one.token, answers)
            assert isinstance(interview, Choosing)
            return self.topic.mdp.actions[interview.outlook.policy[:-1].argmax()]

    def _lock(self, token: str) -> threading.Lock:
        return self.locks[hash(token) % LOCKS]

    def view(self, token: str) -> dict[str, Any]:
        """It raises KeyError for one that is nobody's."""
        with self._lock(token):
            return self._view(self._advance(token))

    def act(self, token: str, key: str, answer: str) -> None:
        """`answer` is an option's number from 1, `same`, `skip` or `back`. It raises ValueError for any other."""
        with self._lock(token):
            if (one := self.store.find(token)) is None:
                raise KeyError(token)
            if not one.question or key != one.key:
                raise Stale
            if answer == "back":
                return self.store.take_back(token)
            picks: dict[str, int | None] = {
                str(i): card.pick for i, card in enumerate(cards(self.topic, one.question)[1], 1)
            }
            picks |= {"skip": None} | ({"same": TIE} if one.question.paths else {})
            if answer not in picks:
                raise ValueError(f"The answer must be one of {', '.join(picks)} and back.")
            return self.store.answer(token, key, picks[answer])


def _same(ours: list[Answer], theirs: list[Answer]) -> bool:
    def keys(answers: list[Answer]) -> list[Any]:
        return [(paths.keys() if paths else state, pick) for (state, paths, _), pick in answers]

    return keys(ours) == keys(theirs)
