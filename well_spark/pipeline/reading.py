"""Commands that change no result: they take no lock, and so work beside a run, and on a read-only output."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from well_spark.config.schema import Config
from well_spark.errors import RunError
from well_spark.media.devices import device_setting
from well_spark.pipeline.session import lazy_session
from well_spark.pipeline.sharing import check_shared
from well_spark.pipeline.steps import allowed_steps, inputs_of
from well_spark.results import Results
from well_spark.stages.check import check
from well_spark.stages.export import refuse_input
from well_spark.stages.job import Job
from well_spark.stages.media.found import with_found
from well_spark.stages.migration import lacking, migrate
from well_spark.stages.sources import check_sources
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import Place
from well_spark.storage.locations import Session
from well_spark.storage.lock import STALE_SECONDS, Lock, readers_folder
from well_spark.storage.output import Output
from well_spark.storage.scratch import Scratch
from well_spark.storage.snapshot import Snapshot
from well_spark.storage.user_tables import check_format, write_table

_PATIENCE_SECONDS = STALE_SECONDS + 20


@contextmanager
def reading_job(config: Config) -> Iterator[Job]:
    with lazy_session(config) as session, _writable(session, root := session.at(config.output)) as own:
        if Commits(root).are_pending():
            _await_commit(root)
        job = with_found(Job(config, session, Snapshot(root, Scratch(readers_folder(own)))))
        if lacking(job):
            with Lock(root) as lock:
                migrate(Job(job.config, session, output := Output(root, lock.check)))
                output.tidy()
        try:
            session.once_started(partial(check_shared, config, session, ["trusted"], job.scratch))
            with device_setting(config.extract.device):
                yield job
        finally:
            if job.scratch.root.exists():
                job.scratch.root.delete()


@contextmanager
def _writable(session: Session, root: Place) -> Iterator[Place]:
    """The output, which executors reach too, or else a temporary folder."""
    with ExitStack() as stack:
        places = (path for path in (Path(f"{root}/_work"), *Path(f"{root}/_work").parents) if path.exists())
        if root.is_local and not os.access(next(places), os.W_OK):
            root = session.at(f"file:{stack.enter_context(tempfile.TemporaryDirectory(prefix='well-spark-'))}")
        yield root


def _await_commit(root: Place) -> None:
    """A live run finishes its commit in a moment, and a dead one's is finished here."""
    for _ in range(_PATIENCE_SECONDS):
        with suppress(RunError), Lock(root):
            Commits(root).recover()
        if not Commits(root).are_pending():
            return
        time.sleep(1)
    raise RunError(f"{root}: a run is replacing a table. Try again when it has ended.")


def check_lines(config: Config) -> Iterator[str]:
    inputs = inputs_of(config, allowed_steps(config))
    with lazy_session(config) as session, _writable(session, session.at(config.output)) as root:
        check_sources(config, session, inputs)
        # It stays until the next check, since messages point to the rows that were set aside there.
        (apart := Output(root / "_work/check", lambda: None)).root.delete()
        try:
            session.once_started(partial(check_shared, config, session, inputs, apart.scratch))
            with device_setting(config.extract.device):
                for subject, found in check(with_found(Job(config, session, apart))):
                    yield f"{subject:<10}{found}"
        finally:
            apart.tidy()


def write_duplicates(config: Config, target: Path) -> str:
    check_format(target)
    with reading_job(config) as job:
        refuse_input(job, target)
        found = pa.Table.from_pandas(Results(job).duplicates(), preserve_index=False)
    write_table(target, found.schema, found.to_batches())
    return f"Wrote {len(found):,} items in {len(found['group'].unique()):,} groups to {target}"


def review_lines(config: Config, port: int) -> Iterator[str]:
    from well_spark.review.server import serve
    from well_spark.review.session import ReviewSession  # the other commands have no use for Flask

    with reading_job(config) as job:
        yield from serve(ReviewSession(job), port)
