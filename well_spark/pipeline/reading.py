"""Commands that change no result: they take no lock, and so work beside a run."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from well_spark.config.schema import Config
from well_spark.errors import RunError
from well_spark.pipeline.session import lazy_session, surely_local
from well_spark.pipeline.steps import allowed_steps, inputs_of
from well_spark.stages.check import check
from well_spark.stages.job import Job, as_found
from well_spark.storage.commits import Commits
from well_spark.storage.lock import STALE_SECONDS, Lock
from well_spark.storage.output import Output
from well_spark.storage.preflight import check_local_input

_PATIENCE_SECONDS = STALE_SECONDS + 20


@contextmanager
def reading_job(config: Config) -> Iterator[Job]:
    with lazy_session(config) as session, tempfile.TemporaryDirectory(prefix="well-spark-") as local:
        output = Output(root := session.at(config.output), lambda: None)
        if Commits(root).are_pending():
            _await_commit(output)
        yield Job(as_found(config, session), session, output, Path(local), lambda curves: None)


def _await_commit(output: Output) -> None:
    """A live run finishes its commit in a moment, and a dead one's is finished here."""
    for _ in range(_PATIENCE_SECONDS):
        with suppress(RunError), Lock(output.root):
            output.tidy()
        if not Commits(output.root).are_pending():
            return
        time.sleep(1)
    raise RunError(f"{output.root}: a run is replacing a table. Try again when it has ended.")


def check_lines(config: Config) -> Iterator[str]:
    inputs = inputs_of(config, allowed_steps(config))
    if surely_local(config.spark):
        check_local_input(config, inputs)
    with reading_job(config) as job:
        # It stays until the next check, since messages point to the rows that were set aside there.
        apart = job.output.inside("_work/check", [])
        apart.root.delete()
        try:
            for subject, found in check(replace(job, output=apart)):
                yield f"{subject:<10}{found}"
        finally:
            apart.tidy()


def review_lines(config: Config, port: int) -> Iterator[str]:
    from well_spark.review.desk import Desk  # the other commands have no use for Flask
    from well_spark.review.server import serve

    with reading_job(config) as job:
        yield from serve(Desk(job), port)
