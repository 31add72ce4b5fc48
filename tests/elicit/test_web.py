"""`irlx elicit --web`."""

import io
import os
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import irlx
from irlx.cli.compose import compose
from irlx.elicit.conversation.topic import Topic, read_world
from irlx.elicit.web.app import create_app
from irlx.elicit.web.study import Plan, WebStudy
from irlx.files.answer_store import Store
from irlx.files.naming import Naming
from irlx.files.options import read_options
from scripts.bench.web import faults
from scripts.people import TASTE, flats
from scripts.served import served
from tests.helpers import ROOT, TRANSITIONS, irlx_command, write

FLATS = flats(np.random.default_rng(0), 8)
MARKUP = "=<b>x</b>"
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture
def start(monkeypatch):
    """Each call is a restart, and gives a browser."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    FLATS.to_csv("flats.csv", index=False)

    def start(table=FLATS, kind="comparison", **plan):
        study, shown = (
            (read_world(write(table), None, (), Naming()), None)
            if isinstance(table, str)
            else read_options(table, Naming())
        )
        topic = Topic.of(study, compose("elicit", []), kind == "action", shown)
        topic.save(Path())
        store = stack.enter_context(closing(Store(Path(), topic.checksum)))
        return create_app(WebStudy(topic, store, Plan(kind, **{"questions": 4} | plan))).test_client()

    with ExitStack() as stack:
        yield start


def join(browser, name=""):
    return f"/api/participants/{browser.post('/api/participants', json={'id': name}).json['token']}"


def answer(browser, path, what):
    return browser.post(path, json={"key": browser.get(path).json["question"]["key"], "answer": what})


def download(browser, name="answers"):
    secret = browser.application.config["STUDY"].store.secret
    return pd.read_csv(io.BytesIO(browser.get(f"/experimenter/{secret}/{name}.csv").data))


def test_an_answer_counts_once_and_only_for_the_question_that_was_shown(start):
    path = join(browser := start())
    first = browser.get(path).json["question"]
    sent = {"key": first["key"], "answer": 2}
    assert [browser.post(path, json=sent).status_code for _ in range(2)] == [200, 409]
    second = browser.get(path).json["question"]
    assert answer(browser, path, "back").json["question"]["options"] == first["options"]
    for old in (first, second):  # a second tab
        assert browser.post(path, json={"key": old["key"], "answer": 2}).status_code == 409
    assert answer(browser, path, 3).status_code == 400
    answer(browser, path, 1)
    assert download(browser)["answer"].tolist() == [first["options"][0]["label"]]


def test_a_restart_resumes_at_the_same_question(start):
    path = join(browser := start(), "Ann")
    before = [answer(browser, path, what).json for what in (1, "same", "skip")][-1]
    browser = start()
    assert browser.get(path).json == before
    end = [answer(browser, path, 1).json for _ in range(2)][-1]
    assert end["finished"] and download(browser, "participants")["code"].astype(str).tolist() == [end["code"]]
    assert browser.post(path, json={"key": None, "answer": "back"}).status_code == 409
    text = irlx.fit(answers=".").text
    assert "1 question was skipped" in text and "no bend" in text


def test_an_id_gives_no_way_to_anothers_answers(start):
    owner, other = start(), start()
    page = owner.post("/?PROLIFIC_PID=abc").location
    answer(owner, f"/api/participants/{page[2:]}", 1)
    assert owner.get("/?PROLIFIC_PID=abc").location == page
    assert (
        other.get("/?PROLIFIC_PID=abc").status_code == 200
        and other.post("/?PROLIFIC_PID=ABC").location != page
    )
    assert other.get(join(other, "abc")).json["answered"] == 0
    for path in ("/p/abc", "/api/participants/abc", "/experimenter/abc/", "/experimenter/abc/answers.csv"):
        assert other.get(path).status_code == 404
    assert download(owner, "participants")["answers"].tolist() == [1, 0, 0]


def test_labels_and_ids_stay_text(start):
    browser = start(
        FLATS.assign(option=MARKUP + FLATS["option"]).rename(columns={"area": MARKUP}), introduction=MARKUP
    )
    answer(browser, path := join(browser, MARKUP), 1)
    secret = browser.application.config["STUDY"].store.secret
    for page in ("/", path.replace("api/participants", "p"), f"/experimenter/{secret}/"):
        assert "&lt;b&gt;x" in (text := browser.get(page).text) and "<b>" not in text
    for name in ("answers", "participants"):
        assert not any(str(x).startswith("=") for x in download(browser, name).to_numpy().ravel())


def test_what_is_too_much_is_refused(start):
    browser = start(participants=2)
    assert browser.post("/api/participants", json={"id": "x" * 5000}).status_code == 413
    for body in ('{"id": 5}', "[]", "{", '{"id": "a\\nb"}', f'{{"id": "{"x" * 101}"}}'):
        assert browser.post("/api/participants", data=body).status_code == 400
    assert browser.get("/?id=preview").status_code == 200  # which takes no place
    first, _ = join(browser), join(browser)
    assert browser.post("/").status_code == 403 and answer(browser, first, 1).status_code == 200


@pytest.mark.parametrize("kind", ["action", "comparison"])
def test_a_study_of_an_mdp(start, kind, quick_fits):
    browser = start(TRANSITIONS, kind, questions=2)
    for path in (join(browser), join(browser)):
        assert [answer(browser, path, 1).json["finished"] for _ in range(2)] == [False, True]
    summary = irlx.fit(answers=".").summary
    assert (summary["decisions"] if kind == "action" else summary["comparisons"]["count"]) == 4


def test_a_store_of_a_later_release_is_refused(start):
    answer(browser := start(), join(browser), 1)
    with closing(sqlite3.connect("answers.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    assert "Upgrade irlx" in irlx_command("fit --answers . --out all", expect=2).err


def test_kills_lose_and_double_nothing(start):
    heard, wrong = faults(Path("study"), Path("flats.csv"), 2)
    assert heard and not wrong


def test_a_phone_goes_from_the_link_to_the_code_and_the_answers_are_fitted(start, quick_fits):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("IRLX_TEST_BROWSER") else pytest.skip)(
            "it needs a browser: apt-get install chromium"
        )
    utility = dict(zip(FLATS["option"], FLATS.iloc[:, 1:].to_numpy() @ TASTE, strict=True))
    with (
        served("--options", "flats.csv", "--questions", 6, "--code", "C0DE", "--out", "study") as server,
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=chromium, args=[OFFLINE])) as browser,
    ):
        link, fetched, errors = f"http://127.0.0.1:{server.port}/", [], []
        for name in ("ann", "bob"):
            page = browser.new_page(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
            page.on("request", lambda request: fetched.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            page.goto(f"{link}?PROLIFIC_PID={name}")
            page.get_by_role("button", name="Start").tap()
            page.get_by_role("button", name="About the same").dblclick()
            expect(page.locator("label")).to_have_text("Question 2 of 6")
            page.get_by_role("button", name="Back").tap()
            for number in range(1, 7):
                expect(page.locator("label")).to_have_text(f"Question {number} of 6")
                page.wait_for_load_state()
                left, right = (x.bounding_box() for x in page.locator(".option").all())
                assert left["y"] == right["y"] and right["x"] + right["width"] <= 360
                pick = int(np.argmax([utility[x] for x in page.locator(".option strong").all_inner_texts()]))
                page.keyboard.press(str(pick + 1)) if number % 2 else page.locator(".option").nth(pick).tap()
            expect(page.locator("#code")).to_have_text("C0DE")
        page.goto(link + server.experimenter[1:])
        expect(page.locator("main")).to_contain_text("Finished: 2 of the 2")
    assert not errors and all(url.startswith(link) for url in fetched)
    irlx_command("fit --answers study --out all")
    fit = irlx.load("all")
    assert set(fit.subjects["subject"]) == {"ann", "bob"} and fit.summary["comparisons"]["count"] == 12
    assert fit.weights.set_index("feature")["mean"]["area"] > 0
