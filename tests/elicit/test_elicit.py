"""`irlx elicit`."""

import io
import os
import pty
import select
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import irlx
from irlx.cli.compose import compose
from irlx.elicit.conversation.conversation import Conversation
from irlx.elicit.conversation.record import Record
from irlx.elicit.conversation.replies import Replies
from irlx.elicit.conversation.topic import Topic
from irlx.envs import ENVIRONMENTS
from irlx.files.naming import Naming
from irlx.files.options import read_options
from irlx.mdp.planner import Planner
from tests.helpers import FEATURES, TRANSITIONS, frame, irlx_command, summary_of, write

FLATS = """option,rent,area,commute
Mill Lane,820,38,35
=Canal,1150,55,15
Old Market,1340,48,5
Hill View,960,72,50
Station Road,890,42,20
"""
CHECKSUM = "c19de4b8418266cbc4947eb80e3448e802f8d5b44bdd71510003aa975c514a77"  # of TRANSITIONS
OPTIONS = "elicit --options flats.csv --out me"


@pytest.fixture(autouse=True)
def files(scratch_folder):
    write(FLATS, "flats.csv")
    write(TRANSITIONS, "t.csv")


@pytest.fixture
def talk(monkeypatch):
    monkeypatch.setattr("irlx.figures.fit.draw_fit", lambda *_: None)

    def talk(command, *typed, expect=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        return irlx_command(command, expect=expect)

    return talk


def answers():
    return frame(Path("me/answers.csv").read_text())


class Terminal:
    def __init__(self):
        self.ours, theirs = pty.openpty()
        home = {"PYTHONPATH": str(Path(irlx.__file__).parents[1])}
        command = [sys.executable, "-m", "irlx", *OPTIONS.split(), "--questions", "9"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        # A suite started in a shell's background ignores SIGINT, and would pass that on.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        self.process = subprocess.Popen(command, env=os.environ | home, preexec_fn=heed, **streams)
        os.close(theirs)

    def wait_for(self, text):
        seen = ""
        while text not in seen:
            assert select.select([self.ours], [], [], 300)[0], seen
            seen += os.read(self.ours, 10_000).decode()
        return seen

    def answer(self, text):
        os.write(self.ours, f"{text}\n".encode())

    def end(self, how):
        self.process.send_signal(how)
        status = self.process.wait(60)
        os.close(self.ours)
        return status


def test_a_kill_and_ctrl_c_lose_no_answer(talk):
    talk(OPTIONS, "1")
    terminal = Terminal()
    for key in "21":
        terminal.wait_for("quit): ")
        terminal.answer(key)
    terminal.wait_for("Saved")
    assert terminal.end(signal.SIGKILL) == -signal.SIGKILL
    with pytest.raises(irlx.InputError, match="not the folder of a fit"):  # it had only the first answer
        irlx.load("me/fit")
    kept = answers()
    assert kept["answer"].tolist() == [kept["first"][0], kept["second"][1], kept["first"][2]]
    terminal = Terminal()
    assert "Question 4." in terminal.wait_for("quit): ")
    assert "Another `irlx elicit`" in talk(OPTIONS, expect=2).err
    terminal.answer("2")
    terminal.wait_for("quit): ")
    assert terminal.end(signal.SIGINT) == 130
    talk(OPTIONS + " --questions 5", "2")
    assert answers()[:3].equals(kept) and len(answers()) == 5 == summary_of("me/fit")["comparisons"]["count"]


def test_slips_skips_and_undo(talk):
    said = talk(OPTIONS, "undo", "3", "", "1", "UNDO", "2", "skip", "quit").out
    assert said.count("none of the answers") == 2 and "nothing to undo" in said and "Regret bound" in said
    first, again = (part.split("Type")[0] for part in said.split("Question 1.")[1:])
    assert first == again
    assert answers()["answer"].tolist() == [answers()["second"][0], ""]
    assert irlx.load("me/fit").summary["comparisons"]["count"] == 1
    talk(OPTIONS + " --questions 99", *"1" * 20)
    asked = {frozenset(two) for two in zip(answers()["first"], answers()["second"], strict=True)}
    assert len(asked) == len(answers()) == 10 and "'=Canal" in set().union(*asked)


def test_lines_that_were_piped_before_answer_no_new_question(talk):
    command, script = OPTIONS + " --questions 9", ["1", "2", "undo", "1"]
    talk(command, *script, "quit")
    kept = answers()
    for again in (script, [*script, "2"]):
        assert "as in '3: 1'" in talk(command, *again, expect=2).err
    assert "is for question 2, but this is question 3" in talk(command, "2: 1", expect=2).err
    assert answers().equals(kept) and irlx.load("me/fit").summary["comparisons"]["count"] == 2
    talk(command, "1", "1")
    assert "as in '5: 1'" in talk(command, "1", "1", expect=2).err
    talk(command, "5: 1", "2")
    assert answers()["answer"][2:].tolist() == [*answers()["first"][2:5], answers()["second"][5]]
    Path("me/answers.csv").unlink()
    talk(command, *script)
    assert answers().equals(kept)


def test_a_program_that_waits_for_each_question_may_repeat_itself():
    ours, theirs = os.pipe()
    with open(ours) as source, open(theirs, "w", buffering=1) as program:
        for resuming in (False, True):
            (replies := Replies(source, Path(), resuming)).refuse_repeat(1)
            program.write("1\n")
            assert replies.readline() == "1\n"
            replies.save()
        program.write("1\n")
        with pytest.raises(irlx.InputError, match="an earlier run"):
            Replies(source, Path(), True).refuse_repeat(3)


def test_a_folder_with_numbered_paths_resumes(talk):
    """As irlx wrote it before labels followed from the paths."""
    Path("me").mkdir()
    write(f"{CHECKSUM}\nanswers.csv\npaths.csv\n", "me/.irlx-elicit.sha256")
    write("question,state,first,second,answer\n1,,path 1,path 2,path 2\n", "me/answers.csv")
    paths = "episode,state,action\npath 1,home,stay\npath 1,home,\npath 2,home,go\npath 2,road,\n"
    frame(paths).assign(note="mine").to_csv("me/paths.csv", index=False)
    command = "elicit reward=state --transitions t.csv --kind comparison --questions 2 --out me"
    assert "'note', which saving would lose" in talk(command, "1", expect=2).err
    write(paths, "me/paths.csv")
    assert "Resuming after question 1" in talk(command, "1").out
    assert answers()["answer"][0] == "path 2" and Path("me/paths.csv").read_text().startswith(paths)
    assert summary_of("me/fit")["comparisons"]["count"] == 2


def test_no_answer_leaves_no_fit(talk):
    talk(OPTIONS, "1")
    assert "no answer to fit" in talk(OPTIONS, "undo").out
    assert not Path("me/answers.csv").exists() and not Path("me/fit/summary.json").exists()
    talk(OPTIONS)
    write("mine", "me/paths.csv")
    assert "would replace your paths.csv" in talk(OPTIONS, expect=2).err


def test_both_kinds_about_an_mdp(talk):
    command = "elicit reward=state --transitions t.csv --out me"
    assert "no new question" in talk(f"{command} --questions 5", "Go", "2").out
    talk(f"{command} --kind comparison --questions 9", "undo", "go", "1", "2", "undo", "1")
    assert answers()["answer"].tolist() == ["go", "go", *answers()["first"][2:]]
    assert "Resuming after question 4" in talk(command).out
    summary = summary_of("me/fit")
    assert (summary["decisions"], summary["comparisons"]["count"]) == (2, 2) and "eta_ratio" in summary[
        "inferred"
    ]


def test_features_need_a_gamma(talk):
    command = f"elicit --transitions t.csv --features {write(FEATURES)} --out me"
    assert "State it, as in gamma=0.95" in talk(command, "go", expect=2).err and not Path("me").exists()
    talk(f"{command} gamma=0.5", "go")
    assert summary_of("me/fit")["gamma"] == 0.5


def test_labels_come_before_keys_and_commands(talk):
    write("option,x\n2,0\n1,1", "flats.csv")
    assert "Type a or b" in talk(OPTIONS, "1").out and answers()["answer"].tolist() == ["1"]
    write(TRANSITIONS.replace("stay", "skip"), "t.csv")
    assert "/skip, undo" in talk("elicit --transitions t.csv --out you", "skip", "/skip").out
    assert frame(Path("you/answers.csv").read_text())["answer"].tolist() == ["skip", ""]


def test_other_files_are_safe(talk):
    talk(OPTIONS, "1")
    kept = answers()
    frame(FLATS)[::-1].to_csv("flats.csv", sep=";", index=False)
    talk(OPTIONS)
    write(FLATS.replace("820", "2820"), "flats.csv")
    assert "about other tables" in talk(OPTIONS, "1", expect=2).err
    Path("me/.irlx-elicit.sha256").write_text(Path("me/.irlx-elicit.sha256").read_text().partition("\n")[2])
    talk(OPTIONS)
    Path("me/.irlx-elicit.sha256").unlink()
    assert "would replace your answers.csv" in talk(OPTIONS, "1", expect=2).err
    assert answers().equals(kept)


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        (FLATS + "Hill View,1,2,3", "", "line 7: option 'Hill View' is listed twice"),
        ("option,x,y\na,1,5\nb,2,5", "", "--ignore y"),
        ("option,x,town\na,1,Ayr\nb,2,Ely", "", "--ignore"),
        (FLATS + "Total,1,2,3", "", "line 7: this looks like a summary"),
        ("option,x,Flat ID\na,1,5\nb,2,6", "", "looks like a name"),
        ("option,x\na,1", "", "from 2 to"),
        (FLATS, "gamma=0.9", "gamma would be ignored"),
        (FLATS, "--kind action", "two at a time"),
        (FLATS, "--transitions t.csv", "Give one of"),
    ],
)
def test_bad_input_writes_nothing(talk, text, more, message):
    write(text, "flats.csv")
    assert message in talk(f"{OPTIONS} {more}", "1", expect=2).err
    assert not Path("me").exists()


@pytest.mark.parametrize("outlier", [1, 1e4])
def test_it_finds_the_best_option_and_stops(capsys, outlier):
    """One ruinous option must not make all other differences look small."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)) * [1000, 1, 0.01]).reset_index(names="option")
    table.loc[0, 0] = 1000 * outlier
    utility = table[[0, 1, 2]].to_numpy() @ [-0.001, 2, 50]

    class Chooser(io.StringIO):
        def readline(self):
            shown = capsys.readouterr().out.split("[a] ")[1].split()[0:3:2]
            return max(shown, key=lambda option: utility[int(option)])

    topic, given = Topic.of(read_options(table, Naming())[0], compose("elicit", []), False), []
    Path("me").mkdir()
    record = Record(Path("me"), topic)
    assert "gain little" in Conversation(topic, record, "comparison", 1, Chooser()).hold(given, None)
    policy = topic.fit(given, 1).policy
    assert len(given) < 30 and policy["action"][policy["probability"].idxmax()] == str(utility.argmax())


@pytest.mark.parametrize("env", ["random_maze", "random_mdp"])
@pytest.mark.parametrize("soft", [False, True])
def test_a_conversation_plans_the_same_without_an_inverse(env, soft):
    rng = np.random.default_rng(0)
    usual = Planner(ENVIRONMENTS.build(env, {"n_states": 25}).build(rng).dynamics, 0.95)
    far, rewards = usual.fresh(far=True).fresh(), rng.normal(size=(20, 100))
    assert usual.work.inverse.size and not far.work.inverse.size
    np.testing.assert_allclose(far.optimal_q(rewards, soft), usual.optimal_q(rewards, soft), atol=1e-8)
