"""A review's real server, in this process, whose answers a test can hold back or cut off."""

import logging
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from werkzeug.serving import make_server

from tests.browsers import until
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.ui.review.server import application
from well_spark.ui.review.session import ReviewSession


@dataclass
class Server:
    link: str = ""
    is_down: bool = False
    held: dict = field(default_factory=dict)

    @contextmanager
    def holding(self, path):
        self.held[path] = released = threading.Event()
        try:
            yield
        finally:
            released.set()


@contextmanager
def reviewing(config, *overrides, port=0):
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = Server()

    def answer(environ, start):
        if server.is_down:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionResetError
        if released := server.held.get(environ["PATH_INFO"]):
            released.wait()
        return app(environ, start)

    with reading_job(load_config(config, overrides)) as job, make_server("127.0.0.1", port, answer, True) as running:
        app, server.link = application(ReviewSession(job), "secret"), f"http://127.0.0.1:{running.port}/?token=secret"
        threading.Thread(target=running.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            running.shutdown()


def ready(tab):
    """The items on the screen, once they take marks."""
    script = """document.querySelector("[aria-busy=true], .card:not([data-ready])") ? []
      : [...document.querySelectorAll(".card")].map((one) => one.dataset.id)"""
    return until(lambda: tab.ask(script), lambda: tab.text("#notices"))
