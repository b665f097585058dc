"""The review's web server. It is for one person on this machine, and lets no other site or user in."""

import json
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from flask import Flask, Response, abort, request, send_file
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from well_spark.errors import InputError, RunError
from well_spark.learning.trust.quality import REMEDIES
from well_spark.report.page import compose
from well_spark.review.session import ReviewSession

_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Mark(BaseModel):
    id: Annotated[str, Field(min_length=1)]
    concept: Annotated[str, Field(min_length=1)]
    label: Literal[0, 1] | None


def application(review: ReviewSession, token: str, port: int) -> Flask:
    app, lock = Flask(__name__, static_folder=None), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = 2**24

    @app.before_request
    def admit() -> None:
        # Another name for this address is how a web page would reach in.
        if request.host not in (f"127.0.0.1:{port}", f"localhost:{port}") or request.origin not in (
            None,
            f"http://{request.host}",
        ):
            abort(403, "This server answers only its own page")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the link that `well-spark review` printed last")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(InputError)
    @app.errorhandler(RunError)
    @app.errorhandler(OSError)
    @app.errorhandler(ValidationError)
    def explain(error: Exception) -> Any:
        return {"error": str(error).rstrip(".")}, 400

    @app.get("/")
    def page() -> str:
        with lock:
            data = {"output": str(review.job.output.root), "concepts": review.overview(), "remedies": REMEDIES}
        return compose(
            "review.html", ["page.css", "review.css"], ["dom.js", "outbox.js", "review.js"], json.dumps(data)
        )

    @app.get("/concept")
    def concept() -> dict[str, Any]:
        with lock:
            return review.concept(request.args["name"], request.args.get("query"), request.args.get("first"))

    @app.post("/marks")
    def marks() -> dict[str, int]:
        given = TypeAdapter(list[_Mark]).validate_python(request.get_json())
        with lock:
            return {
                "saved": review.mark(
                    {(one.id, one.concept): None if one.label is None else bool(one.label) for one in given}
                )
            }

    @app.get("/file")
    def file() -> Response:
        return send_file(review.file_of(request.args["id"]) or abort(404))

    return app


def serve(review: ReviewSession, port: int) -> Iterator[str]:
    """Yields what to tell the user, and then serves until it is stopped."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # its lines would hold the token
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RunError(f"Port {port} cannot be used ({error.strerror}). Give another with --port.") from None
    token, port = secrets.token_urlsafe(24), listening.getsockname()[1]
    with (
        listening,
        make_server("127.0.0.1", port, application(review, token, port), True, fd=listening.fileno()) as server,
    ):
        yield f"Open http://127.0.0.1:{port}/?token={token}"
        yield f"Marks go to {review.marks.path}. Stop with Ctrl-C; `well-spark run` then puts them into the results."
        server.serve_forever()  # it returns on Ctrl-C
