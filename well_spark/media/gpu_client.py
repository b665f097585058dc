"""The client of a GPU's model server. The first task that needs the server starts it, and later tasks connect."""

import fcntl
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from well_spark.core.errors import GPU_ENDED, RunError
from well_spark.core.formats import fingerprint
from well_spark.learning.arrays import Floats
from well_spark.media.gpu_server import Greeting, Start, receive, send
from well_spark.media.jpegs import DecodeRequest
from well_spark.media.models import ModelChoice
from well_spark.media.preparing import Pixels
from well_spark.media.shots import Clip
from well_spark.text.subtitles import Cue

_TURNS = 8  # so many callers may wait for the GPU to decode, and the others decode on their own cores
_MAX_FOLDER_LENGTH = 70  # a socket's path has at most about 100 bytes


class SharedModels:
    """The models in a GPU's server. Each thread of each process has its own connection, for one call at a time."""

    pictures_at_once = 32

    def __init__(self, choice: ModelChoice, gpu: str, home: Path) -> None:
        """`gpu` is one of `visible_gpus`, or `cpu`. `home` is a folder that only this executor writes to."""
        self.choice, self._connections = choice, dict[tuple[int, int], socket.socket]()
        record = home.resolve() / f"models-{fingerprint(vars(choice), gpu, os.getppid())}"
        with record.open("a") as lock, _server_errors():
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                self._address = record.read_text()
                greeting = self._connect()
            except OSError:  # it has not been started, or has ended
                self._address = _start(choice, gpu, record)
                record.write_text(self._address)
                greeting = self._connect()
        self.resizing, self._decodes, self.note = greeting

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def encode(self, pictures: Sequence[Pixels] | Pixels) -> Floats:
        return self._call("encode", pictures)

    def embed_motion(self, clip: Clip) -> Floats:
        return self._call("embed_motion", clip)

    def embed_sound(self, samples: Floats) -> Floats:
        return self._call("embed_sound", samples)

    def transcribe(self, samples: Floats) -> list[Cue]:
        return self._call("transcribe", samples)

    def decode(self, requests: Sequence[DecodeRequest]) -> list[Pixels] | None:
        return self._call("decode", requests)

    @contextmanager
    def turn_to_decode(self) -> Iterator[bool]:
        for turn in range(_TURNS if self._decodes else 0):
            with _server_errors(), Path(f"{self._address}.{turn}").open("a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield True
                return
        yield False

    def _connect(self) -> Greeting:
        connection = self._connections[_caller()] = socket.socket(socket.AF_UNIX)
        connection.connect(self._address)
        if isinstance(greeting := receive(connection), Exception):
            self.close()
            raise greeting
        return greeting

    def _call(self, method: str, argument: object) -> Any:
        with _server_errors():
            if _caller() not in self._connections:
                self._connect()
            send(connection := self._connections[_caller()], (method, argument))
            result = receive(connection)
        if isinstance(result, Exception):
            raise result
        return result


def _caller() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


@contextmanager
def _server_errors() -> Iterator[None]:
    try:
        yield
    except (ConnectionError, FileNotFoundError):
        raise RunError(GPU_ENDED) from None


def _start(choice: ModelChoice, gpu: str, lock: Path) -> str:
    """Returns the address. It lies in a folder that other users cannot enter, because calls are unpickled."""
    folder = tempfile.mkdtemp(
        prefix="well-spark-", dir="/tmp" if len(tempfile.gettempdir()) > _MAX_FOLDER_LENGTH else None
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": gpu}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/gpu")
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-c", "from well_spark.media.gpu_server import main; main()"]
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, pass_fds=[listener.fileno()]
        )
        # Spark's workers come and go. Their parent lasts as long as the executor.
        start = Start(choice, listener.fileno(), lock, os.getppid(), "cpu" if gpu == "cpu" else None)
        with suppress(BrokenPipeError), server.stdin as pipe:  # type: ignore[union-attr]
            pickle.dump(start, pipe)
    return address
