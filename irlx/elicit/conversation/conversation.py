"""Ask, listen, save and learn, until more questions would gain little."""

from typing import TextIO

from irlx.elicit.acquisition.questions import Answer, Kind
from irlx.elicit.conversation.interview import MOST_MENUS, Interview
from irlx.elicit.conversation.record import Record
from irlx.elicit.conversation.replies import NUMBERED, Replies
from irlx.elicit.conversation.topic import Topic
from irlx.elicit.conversation.words import Command, Posed, pose
from irlx.errors import InputError
from irlx.text import short

MOST_QUESTIONS = 100


class Conversation:
    def __init__(self, topic: Topic, record: Record, kind: Kind, threads: int, source: TextIO) -> None:
        self.topic, self.record, self.kind, self.threads, self.source = topic, record, kind, threads, source

    def hold(self, answers: list[Answer], wanted: int | None) -> str:
        """Add to `answers`, and say why it ended. If a number is `wanted`, only that ends it."""
        interview, again = Interview.of(self.topic, self.kind, answers, self.threads), None
        replies = Replies(self.source, self.record.folder, bool(answers), self.record.subject)
        replies.refuse_repeat(len(answers) + 1)
        while True:
            if given := interview.given:
                print(interview.in_words())
            if given >= (wanted or (MOST_MENUS if self.topic.grid else MOST_QUESTIONS)):
                return f"That is {given} answer{'s' * (given != 1)}. For more, raise --questions."
            if (question := again or interview.next_question()) is None:
                more = (
                    " For more, pass --kind comparison."
                    if self.kind == "action" and not self.topic.grid
                    else ""
                )
                return f"There is no new question of this kind.{more}"
            if not (wanted or again) and interview.is_settled(question):
                return f"More questions would gain little. To go on anyway, pass --questions {given + 10}."
            posed, again = pose(self.topic, question), None
            print(f"\nQuestion {len(answers) + 1}. " + "\n".join(posed.lines))
            if (reply := _listen(replies, posed, len(answers) + 1)) == "quit":
                return "Stopped."
            replies.save()
            if reply == "undo":
                again = answers.pop().question
                self.record.save(answers)
                print(f"Took back question {len(answers) + 1}.")
                interview = Interview.of(self.topic, self.kind, answers, self.threads, again)
                continue
            answers.append(Answer(question, posed.picks[reply] if isinstance(reply, int) else None))
            self.record.save(answers)
            said = f"Saved: {short(posed.labels[reply], 60)}." if isinstance(reply, int) else "Skipped."
            print(said, flush=True)
            interview.learn(answers[-1:])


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
