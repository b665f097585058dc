"""One run at a time on an output folder, and one writer at a time of a file."""

import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from py4j.protocol import Py4JError

from well_spark.core.errors import RunError
from well_spark.storage.filesystem import StoragePath

HEARTBEAT_SECONDS = 15
STALE_SECONDS = 180
_LONGEST_READ_SECONDS = 7 * 86_400
_LONGEST_WAIT_SECONDS = 30
_VANISHED = re.compile("FileNotFound|FileExists")  # another process has just removed its claim or the folder
_READERS = "_work/readers"

log = logging.getLogger(__name__)


class Lock:
    """Each run writes a claim and then looks for others, which needs no atomic create: S3 has none."""

    def __init__(self, root: StoragePath) -> None:
        self._root = root
        self._claims = root / "_work/locks"
        self._claim = self._claims / _own_name()
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Lock":
        self._claim.write(b"")
        now = self._claim.modified()  # the file system's clock, which all hosts share
        for other in _claims_in(self._claims, own=self._claim):
            host, pid, _ = other.name.split("+")
            if _is_dead(other, now - STALE_SECONDS):
                other.delete()
                continue
            self._claim.delete()
            raise RunError(
                f"{self._root} is in use by process {pid} on {host}. Wait for it, or choose another "
                f"`output`. If that run is dead, its lock lapses within {STALE_SECONDS} seconds."
            )
        for scratch in _claims_in(self._root / _READERS):
            with suppress(Py4JError, OSError):  # its reader may just be removing it
                if _is_dead(scratch, now - _LONGEST_READ_SECONDS):
                    scratch.delete()
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heartbeat.join()
        self._claim.delete()

    def check(self) -> None:
        if not self._claim.exists():
            raise RunError(f"{self._root}: this run stalled, and another took the output over. Run it again.")

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            try:
                if self._claim.exists():
                    self._claim.write(b"")
            except (Py4JError, OSError):
                log.warning("Could not renew the lock on %s; trying again.", self._root)


@contextmanager
def in_turn(claims: StoragePath) -> Iterator[None]:
    """A lock for a short write. It claims as `Lock` does, but backs off and retries if there is another claim."""
    claim, end, failure = claims / _own_name(), time.monotonic() + _LONGEST_WAIT_SECONDS, ""
    try:
        while True:
            try:
                claim.write(b"")
                others = _claims_in(claims, own=claim)
                if not others:
                    break
                oldest = claim.modified() - STALE_SECONDS
                claim.delete()
                for other in (one for one in others if _is_dead(one, oldest)):
                    other.delete()
                failure = "process {1} on {0} is writing".format(*others[0].name.split("+"))
            except (OSError, Py4JError) as error:
                is_other_users = isinstance(error, PermissionError) and claims.exists()
                if not (is_other_users or _VANISHED.search(f"{type(error)} {error}")):
                    raise
                claim.delete()
                failure = "another user is writing"
            if time.monotonic() > end:
                raise RunError(f"{claims}: {failure}, and does not finish. If it is dead, remove that folder.")
            time.sleep(random.uniform(0.01, 0.2))
        yield
    finally:
        with suppress(OSError, Py4JError):
            claim.delete()
            if claims.is_local:  # only there is a folder sure to be removed only if it is empty
                Path(str(claims)).rmdir()


def readers_folder(root: StoragePath) -> StoragePath:
    """The scratch folder of a command that takes no lock. Runs leave it alone until its process has ended."""
    return root / _READERS / _own_name()


def _own_name() -> str:
    return f"{socket.gethostname()}+{os.getpid()}+{uuid.uuid4().hex}"


def _claims_in(folder: StoragePath, own: StoragePath | None = None) -> list[StoragePath]:
    """The entries that are named as by `_own_name`, except our `own`."""
    return [one for one in folder.children() if one.name.count("+") == 2 and not (own and one.name == own.name)]


def _is_dead(claim: StoragePath, oldest: float) -> bool:
    host, pid, _ = claim.name.split("+")
    try:
        is_gone = host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        is_gone = True
    return is_gone or claim.modified() < oldest
