"""A review's real server, in this process, whose answers a test can hold back or cut off."""

import csv
import logging
import secrets
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlencode

from werkzeug.serving import make_server

from tests.browsers import until
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.ui.review.server import application
from well_spark.ui.review.session import ReviewSession


@dataclass
class Server:
    job: object
    port: int = 0
    is_down: bool = False
    loses_replies: bool = False  # it does the work first, as one that is killed just too late
    held: dict = field(default_factory=dict)

    def restart(self):
        """It then knows only what is in the files, and has another link."""
        self.app = application(ReviewSession(self.job), token := secrets.token_hex(4))
        self.link, self.is_down, self.loses_replies = f"http://127.0.0.1:{self.port}/?token={token}", False, False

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

    def answer(environ, start):
        if released := server.held.get(environ["PATH_INFO"]):
            released.wait()
        reply = None if server.is_down else server.app(environ, start)
        if reply is None or server.loses_replies:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionResetError
        return reply

    with reading_job(load_config(config, overrides)) as job, make_server("127.0.0.1", port, answer, True) as running:
        (server := Server(job, running.port)).restart()
        threading.Thread(target=running.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            running.shutdown()


def ready(tab):
    """The items on the screen, once they take answers."""
    script = """document.querySelector("[aria-busy=true], .card:not([data-ready])") ? []
      : [...document.querySelectorAll(".card")].map((one) => one.dataset.id)"""
    return until(lambda: tab.ask(script), lambda: tab.text("#notices"))


def visit(tab, link, kind="questions", **view):
    tab.open(f"{link}#{kind}?{urlencode(view)}")
    return ready(tab)


def rows_in(path):
    """The file's `id, concept, label` rows."""
    rows = list(csv.reader(path.read_text().splitlines()))[1:] if path.exists() else []
    return [[cell.removeprefix("'") for cell in row[:3]] for row in rows]


def stored(tab, path, count):
    """The file's rows, once the page says that it has so many labels."""
    until(lambda: tab.text("#status") == f"{count} saved", lambda: tab.text("#status, #notices"))
    return rows_in(path)


def answer(tab, keys):
    """Presses keys at a person's pace."""
    for key in keys:
        time.sleep(0.3)
        ready(tab)
        tab.press(key)


def current(tab):
    return tab.each(".card[aria-current], .card.large", "one.dataset.id")[0]
