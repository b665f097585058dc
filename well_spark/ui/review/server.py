"""The review's web server. It is for people on this machine, and lets no other site or user in."""

import json
import logging
import re
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from py4j.protocol import Py4JError
from pydantic import TypeAdapter, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server
from werkzeug.wsgi import wrap_file

from well_spark.core.errors import InputError, RunError, how_to_install
from well_spark.core.redaction import redact
from well_spark.learning.label_model.verdicts import REMEDIES
from well_spark.media import MEDIA, extension
from well_spark.media.pictures import BrokenFile
from well_spark.ui.compose import compose
from well_spark.ui.review.originals import as_clip, as_picture, as_video
from well_spark.ui.review.session import Action, ReviewSession, View

MOST_UPLOADED = 50 * 2**20
_SCRIPTS = ("dom.js", *(f"review/{name}.js" for name in ("state", "outbox", "player", "card", "views", "actions")))
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def _failure(message: str, status: int) -> Response:
    """A plain sentence, which the page shows as a notice, and which a browser without the page can show too."""
    return Response(f"{redact(message).rstrip('.')}.", status, mimetype="text/plain")


def application(review: ReviewSession, token: str) -> Flask:
    # Saving a label does not wait for a search, since the file of labels has its own lock.
    app, showing, labelling = Flask(__name__, static_folder=None), threading.Lock(), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = MOST_UPLOADED
    uploads = tempfile.TemporaryDirectory(prefix="well-spark-")

    @app.before_request
    def admit() -> None:
        # Other host names are refused, against DNS rebinding. The port may be left out, or forwarded.
        is_own = re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", request.host)
        if not is_own or request.origin not in (None, f"http://{request.host}"):
            abort(403, "This server answers only its own page")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the link that `well-spark review` printed last")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Any:
        too_large = f"An example may have at most {MOST_UPLOADED >> 20} MB"
        return _failure(too_large if error.code == 413 else str(error.description), error.code or 500)

    @app.errorhandler(InputError)
    @app.errorhandler(RunError)
    @app.errorhandler(OSError)
    @app.errorhandler(ValidationError)
    def explain(error: Exception) -> Any:
        message = re.sub(r"`--(like|where)[^`]*`", lambda option: f"“{option[1].title()}”", str(error))
        return _failure(message, 400)

    @app.errorhandler(Py4JError)
    def explain_store(error: Py4JError) -> Any:
        cause = " ".join(str(error).splitlines()[1:2]).lstrip(": ")
        return _failure(f"The file system failed ({cause}). Check that it is reachable and writable", 503)

    @app.get("/")
    def page() -> str:
        with showing:
            concepts = review.overview()
        output, judge = redact(str(review.job.output.root)), review.job.config.judge
        data = {"output": output, "concepts": concepts, "remedies": REMEDIES, "judge": judge and judge.model}
        return compose("review/review.html", ["page.css", "review/review.css"], _SCRIPTS, json.dumps(data))

    @app.post("/cards")
    def cards() -> dict[str, Any]:
        view = View.model_validate(request.get_json())
        with showing:
            return review.show(view)

    @app.get("/why")
    def why() -> dict[str, Any]:
        with showing:
            return review.why(request.args["id"], request.args["concept"])

    @app.post("/labels")
    def human_labels() -> dict[str, Any]:
        actions = TypeAdapter(list[Action]).validate_python(request.get_json())
        with labelling:
            return review.label(actions)

    @app.post("/example")
    def example() -> dict[str, str]:
        if (kind := extension(request.args["name"])) not in MEDIA:
            raise InputError(f"{request.args['name']} is no picture or video. Choose another example.")
        (path := Path(uploads.name, f"{secrets.token_hex(4)}.{kind}")).write_bytes(request.get_data())
        return {"like": str(path)}

    @app.get("/<any(picture, video, clip):form>")
    def original(form: str) -> Response:
        path = review.file_of(request.args["id"]) or abort(404, "This item was not shown. Reload the page")
        try:
            if form == "clip":
                file, kind = as_clip(path, request.args.get("start", 0.0, float), request.args.get("end", 0.0, float))
            else:
                file, kind = as_picture(path) if form == "picture" else as_video(path)
        except BrokenFile as error:
            raise InputError(f"{path}: {error}") from None
        except ImportError:
            raise RunError(f"Playing it needs PyAV. {how_to_install('media')}") from None
        size, _ = file.seek(0, 2), file.seek(0)
        response = Response(wrap_file(request.environ, file, 2**18), mimetype=kind, direct_passthrough=True)
        response.content_length = size
        response.make_conditional(request, accept_ranges=True, complete_length=size)
        return response

    return app


def serve(review: ReviewSession, port: int) -> Iterator[str]:
    """Yields what to tell the user, and then serves until it is stopped."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # its lines would hold the token
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RunError(f"Port {port} cannot be used ({error.strerror}). Give another with --port.") from None
    token, port = secrets.token_urlsafe(24), listening.getsockname()[1]
    with listening, make_server("127.0.0.1", port, application(review, token), True, fd=listening.fileno()) as server:
        yield f"Open http://127.0.0.1:{port}/?token={token}"
        human_labels = redact(str(review.human_labels.place))
        yield f"Your labels go to {human_labels}. Stop with Ctrl-C; `well-spark run` then puts them into the results."
        server.serve_forever()  # it returns on Ctrl-C
