"""`irlx elicit --web` on 127.0.0.1: the waits of 100 participants who each answer every five seconds, and 50 kills."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil

from irlx.files.answer_store import Store
from scripts.bench.measure import table
from scripts.people import TASTE, flats
from scripts.served import Server, served

PEOPLE, PAUSE, QUESTIONS, KILLS = 100, 5.0, 24, 50


def _choice(view: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    x = np.array([[float(text) for _, text in option["details"]] for option in view["question"]["options"]])
    worth = x @ TASTE - 10 * (x[:, 0] > 1000) if x.shape[1] == len(TASTE) else x[:, 0] / (30 + x[:, 1] / 10)
    return {"key": view["question"]["key"], "answer": int(1 + np.argmax(worth + rng.gumbel(size=len(x))))}


def _participant(server: Server, seed: int) -> list[float]:
    rng, waits = np.random.default_rng(seed), []
    due, path, body = time.perf_counter() + rng.uniform(0, PAUSE), "participants", {"id": f"p{seed}"}
    while True:
        time.sleep(max(0, due - time.perf_counter()))
        began, view = time.perf_counter(), server.call(path, body)[1]
        waits.append(time.perf_counter() - began)
        if view["finished"]:
            return waits
        path = f"participants/{view['token']}" if "token" in view else path
        due, body = began + PAUSE, _choice(view, rng)


def _load(*options: object) -> list[str]:
    with served(*options, "--questions", QUESTIONS) as server, ThreadPoolExecutor(PEOPLE) as pool:
        waits = np.concatenate(list(pool.map(partial(_participant, server), range(PEOPLE))))
        memory = psutil.Process(server.process.pid).memory_info().rss / 1e9
    return [*(f"{x:.3f}" for x in np.quantile(waits, [0.5, 0.95, 1])), f"{memory:.2f}"]


def faults(folder: Path, options: Path, kills: int, people: int = 4) -> tuple[int, int]:
    """The answers that were acknowledged, and those that are lost or doubled. One with no reply is sent again."""
    rng, tokens = np.random.default_rng(0), dict[int, str]()
    sent: dict[str, dict[str, Any]] = {}  # by token, until it is acknowledged
    heard: dict[str, list[int]] = {}

    def answer(server: Server, i: int) -> None:
        with suppress(OSError, HTTPException, ValueError):
            while True:
                if i not in tokens:
                    tokens[i] = server.call("participants", {})[1]["token"]
                path = f"participants/{(token := tokens[i])}"
                if token not in sent and (view := server.call(path)[1])["finished"]:
                    del tokens[i]
                    continue
                body = sent[token] = sent.get(token) or _choice(view, rng)
                assert server.call(path, body)[0] in (200, 409)
                heard.setdefault(token, []).append(sent.pop(token)["answer"] - 1)

    for _ in range(kills):
        with served("--options", options, "--out", folder) as server:
            threads = [threading.Thread(target=answer, args=(server, i)) for i in range(people)]
            for thread in threads:
                thread.start()
            time.sleep(rng.uniform(0.2, 0.7))
        for thread in threads:
            thread.join()
    with closing(Store(folder)) as store:
        stored = {token: [pick for _, pick in store.answers(token)] for token in heard}
    either = {
        token: [own, [*own, sent[token]["answer"] - 1] if token in sent else own]
        for token, own in heard.items()
    }
    return sum(map(len, heard.values())), sum(stored[token] not in either[token] for token in heard)


def report() -> str:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("flats.csv").write_text(flats(rng).to_csv(index=False))
        menus = {
            "amount.now": rng.integers(10, 200, 500),
            "amount.later": 200,
            "delay.later": rng.integers(7, 3650, 500),
        }
        pd.DataFrame(menus).to_csv(folder / "menus.csv", index=False)
        rows = [
            ["30 flats", *_load("--options", folder / "flats.csv", "--out", folder / "a")],
            [
                "500 menus",
                *_load("--model", "hyperbolic", "--menus", folder / "menus.csv", "--out", folder / "b"),
            ],
        ]
        heard, wrong = faults(folder / "c", folder / "flats.csv", KILLS)
    said = f"Over {KILLS} kills, {heard:,} answers were acknowledged. {wrong} participants had any lost or doubled."
    return f"{table(['', 'Median wait, s', '95%', 'Longest', 'GB'], rows)}\n\n{said}"
