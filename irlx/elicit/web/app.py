"""The pages and the JSON interface. A participant's address holds a random token, which is all that admits them."""

import hashlib
import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from flask import Blueprint, Flask, abort, current_app, jsonify, redirect, render_template, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from irlx.data.labels import as_text
from irlx.elicit.web.study import Stale, WebStudy
from irlx.files.answer_store import Participant
from irlx.files.answer_table import answer_table, with_paths
from irlx.files.output import write_csv
from irlx.files.paths import paths_table

ID_KEYS = ("PROLIFIC_PID", "id", "participant", "workerId")
LONGEST_ID, LARGEST_REQUEST, MONTH = 100, 4096, 30 * 86400
HEADERS = {
    "Cache-Control": "no-store",  # so the browser's own back button shows the question that waits
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# The interface uses no cookie, so any page may call it.
OPEN = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "Content-Type"}
pages, api = Blueprint("pages", __name__), Blueprint("api", __name__, url_prefix="/api")


def _study() -> WebStudy:
    return current_app.config["STUDY"]


def _page(template: str, **values: Any) -> str:
    """Links are relative, so that a proxy may serve the study under any path."""
    return render_template(template, root="../" * (request.path.count("/") - 1), **values)


def _checked(name: object) -> str:
    if not isinstance(name, str) or len(name) > LONGEST_ID or not name.isprintable():
        abort(400, f"A participant's ID is text of up to {LONGEST_ID} characters.")
    return as_text(pd.Series([name]))[0]


def _admit(name: str) -> Participant:
    plan = _study().plan
    return _study().store.admit(name, plan.code, plan.participants) or abort(403, "This study is full.")


def _view(token: str) -> dict[str, Any]:
    try:
        return _study().view(token)
    except KeyError:
        abort(404, "This link is not one of this study's. Please open the one that you were given.")


def _act(token: str, given: Any) -> bool:
    """False if the question that it names no longer waits."""
    try:
        _study().act(token, str(given.get("key")), str(given.get("answer")))
    except Stale:
        return False
    except KeyError:
        abort(404, "This link is not one of this study's.")
    except ValueError as error:
        abort(400, str(error))
    return True


@pages.route("/", methods=["GET", "POST"])
def introduction() -> str | Response:
    """Only the button admits someone, as link previews fetch the page. A cookie lets the same browser go on."""
    study, name = _study(), _checked(next(filter(None, map(request.args.get, ID_KEYS)), ""))
    cookie = "irlx_" + hashlib.sha256(f"{study.store.secret}{name}".encode()).hexdigest()[:16]
    one = study.store.find(request.cookies.get(cookie, ""))
    if one and not (one.finished and not name):  # with no ID, the next person may use the same computer
        return redirect(f"p/{one.token}", 303)
    if request.method == "GET":
        paragraphs = [text for text in study.plan.introduction.split("\n\n") if text.strip()]
        return _page("introduction.html", paragraphs=paragraphs, most=study.most, exact=study.plan.questions)
    response = redirect(f"p/{(one := _admit(name)).token}", 303)
    response.set_cookie(cookie, one.token, MONTH, httponly=True, samesite="Lax")
    return response


@pages.route("/p/<token>", methods=["GET", "POST"])
def participant(token: str) -> str | Response:
    if request.method == "POST":
        _act(token, request.form)
        return redirect(token, 303)
    view = _view(token)
    return _page("end.html" if view["finished"] else "question.html", **view)


def _participants(secret: str) -> pd.DataFrame:
    if not secrets.compare_digest(secret.encode(), _study().store.secret.encode()):
        abort(404)
    rows = [
        (x.subject, x.id, count, x.began, x.finished or "", x.code if x.finished else "")
        for x, count in _study().store.progress()
    ]
    return pd.DataFrame(rows, columns=["subject", "id", "answers", "began", "finished", "code"])


@pages.get("/experimenter/<secret>/")
def experimenter(secret: str) -> str:
    study = _study()
    has_paths = study.plan.kind == "comparison" and not study.topic.study.items
    rows = _participants(secret).to_dict("records")
    return _page("experimenter.html", rows=rows, most=study.plan.participants, has_paths=has_paths)


@pages.get("/experimenter/<secret>/<any(answers, participants, paths):name>.csv")
def download(secret: str, name: str) -> Response:
    table, study = _participants(secret), _study().topic.study
    if name != "participants":
        known = with_paths(study, everyone := _study().store.everyone())
        table = (
            answer_table(everyone, study.mdp, known) if name == "answers" else paths_table(*known, study.mdp)
        )
    with TemporaryDirectory() as folder:
        write_csv(table, path := Path(folder, "table.csv"))
        headers = {"Content-Disposition": f"attachment; filename={name}.csv"}
        return Response(path.read_bytes(), headers=headers, mimetype="text/csv")


def _body() -> dict[str, Any]:
    given = request.get_json(force=True) if request.get_data() else {}
    return given if isinstance(given, dict) else abort(400, "Send a JSON object.")


@api.post("/participants")
def begin() -> tuple[Response, int]:
    token = _admit(_checked(_body().get("id", ""))).token
    return jsonify(token=token, **_view(token)), 201


@api.route("/participants/<token>", methods=["GET", "POST"])
def step(token: str) -> tuple[Response, int]:
    taken = request.method != "POST" or _act(token, _body())
    return jsonify(_view(token)), 200 if taken else 409


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS | OPEN if request.path.startswith("/api/") else HEADERS)
    return response


def _failed(error: HTTPException) -> tuple[str | Response, int]:
    said, wants_json = error.description, request.path.startswith("/api/")
    return jsonify(error=said) if wants_json else _page("error.html", said=said), error.code or 500


def create_app(study: WebStudy) -> Flask:
    app = Flask(__name__)
    app.config.update(STUDY=study, MAX_CONTENT_LENGTH=LARGEST_REQUEST)
    for part in (pages, api):
        app.register_blueprint(part)
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, _failed)
    return app
