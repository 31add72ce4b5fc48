"""`irlx elicit --web` as a process on 127.0.0.1, and a participant who uses its JSON interface."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any, NamedTuple


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int
    experimenter: str  # the path of their page

    def call(self, path: str, body: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(
                "GET" if body is None else "POST", f"/api/{path}", None if body is None else json.dumps(body)
            )
            response = connection.getresponse()
            return response.status, json.load(response)


@contextmanager
def served(*options: object) -> Iterator[Server]:
    """It is killed when the block ends."""
    command = [sys.executable, "-m", "irlx", "elicit", "--web", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            links = (
                re.match(r"Experimenter: http://127.0.0.1:(\d+)(\S+)", line) for line in process.stdout or ()
            )
            link = next(filter(None, links))
            yield Server(process, int(link[1]), link[2])
        finally:
            process.kill()
