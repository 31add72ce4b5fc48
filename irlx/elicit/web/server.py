"""Serve a study until Ctrl-C."""

import logging
from contextlib import closing
from typing import Any

from threadpoolctl import threadpool_limits
from waitress.server import create_server

from irlx.elicit.conversation.record import Record
from irlx.elicit.web.app import LARGEST_REQUEST, create_app
from irlx.elicit.web.study import Plan, WebStudy
from irlx.errors import InputError
from irlx.files.answer_store import STORE, Store


def serve(record: Record, plan: Plan, host: str, port: int) -> None:
    """The `record` is open."""
    topic, folder = record.topic, record.folder
    with closing(Store(record.claim(STORE).parent, topic.checksum)) as store, threadpool_limits(1):
        if store.checksum != topic.checksum:
            raise InputError(f"The study in {folder} is about other tables. Choose another --out.")
        record.keep_topic()
        app = create_app(WebStudy(topic, store, plan))
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it would report each request that waits
        limits: dict[str, Any] = {
            "max_request_body_size": LARGEST_REQUEST,
            "max_request_header_size": 4 * LARGEST_REQUEST,
        }
        try:
            server = create_server(
                app, host=host, port=port, threads=8, connection_limit=900, asyncore_use_poll=True, **limits
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
            ) from None
        port = getattr(server, "effective_port", port)
        link = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        print(
            f"Participants: {link}\n"
            f"  To record an ID, add ?id=NAME. Prolific's ?PROLIFIC_PID= serves too.\n"
            f"Experimenter: {link}experimenter/{store.secret}/\n"
            f"  Keep that link to yourself: it gives everyone's answers.\n"
            f"Ctrl-C stops, and the same command resumes. To fit: irlx fit --answers {folder} --out "
            f"{folder / 'everyone'}",
            flush=True,
        )
        server.run()
