"""Commands that change no result: they take no lock, and so work beside a run, and on a read-only output."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from well_spark.artefacts.job import Job
from well_spark.config.schema import Config
from well_spark.core.errors import RunError
from well_spark.pipeline.migration import migrate, tables_to_migrate
from well_spark.pipeline.session import lazy_session
from well_spark.pipeline.sharing import check_shared
from well_spark.stages.ingest.found import with_found
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.lock import STALE_SECONDS, Lock, readers_folder
from well_spark.storage.output import Output
from well_spark.storage.scratch import Scratch
from well_spark.storage.snapshot import Snapshot

_TIMEOUT_SECONDS = STALE_SECONDS + 20


@contextmanager
def reading_job(config: Config) -> Iterator[Job]:
    with lazy_session(config) as session, writable(session, root := session.at(config.output)) as own:
        if Commits(root).are_pending():
            _await_commit(root)
        job = with_found(Job(config, session, Snapshot(root, Scratch(readers_folder(own)))))
        if tables_to_migrate(job):
            with Lock(root) as lock:
                migrate(Job(job.config, session, output := Output(root, lock.check)))
                output.tidy()
        try:
            session.once_started(partial(check_shared, config, session, ["trusted"], job.scratch))
            yield job
        finally:
            if job.scratch.root.exists():
                job.scratch.root.delete()


@contextmanager
def writable(session: Session, root: StoragePath) -> Iterator[StoragePath]:
    """A root for scratch files: the output, which executors reach too, or a temporary folder if that is read-only."""
    with ExitStack() as stack:
        work = Path(f"{root}/_work")
        existing = (path for path in (work, *work.parents) if path.exists())
        if root.is_local and not os.access(next(existing), os.W_OK):
            root = session.at(f"file:{stack.enter_context(tempfile.TemporaryDirectory(prefix='well-spark-'))}")
        yield root


def _await_commit(root: StoragePath) -> None:
    """A live run finishes its commit in a moment, and a dead one's is finished here."""
    for _ in range(_TIMEOUT_SECONDS):
        with suppress(RunError), Lock(root):
            Commits(root).recover()
        if not Commits(root).are_pending():
            return
        time.sleep(1)
    raise RunError(f"{root}: a run is replacing a table. Try again when it has ended.")
