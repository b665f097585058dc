"""Logs the progress of a long stage, in plain lines that suit a log file too."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from well_spark.artefacts.job import Job, pace
from well_spark.dataframes.cluster import running_tasks

_EVERY_SECONDS = 20

log = logging.getLogger(__name__)


@contextmanager
def progress(job: Job, stage: str) -> Iterator[None]:
    started, ended, work = time.monotonic(), threading.Event(), job.work

    def report() -> None:
        while not ended.wait(_EVERY_SECONDS):
            done, tasks = running_tasks(job.session.running) if job.session.running else (0, 0)
            if work.total and tasks:
                state = pace(work.before + work.size * done / tasks, work.total, work.unit, work.started)
            else:
                state = f"{done} of Spark's {tasks} current tasks are done" if tasks else "still working"
            log.info("%s: %.0f s, %s", stage, time.monotonic() - started, state)

    log.info("%s: started", stage)
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
