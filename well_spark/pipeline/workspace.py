"""Everything that a command holds while it works on an output folder."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from well_spark.config.schema import Config
from well_spark.errors import InputError, RunError
from well_spark.pipeline.failure import explain
from well_spark.pipeline.session import lazy_session, surely_local
from well_spark.pipeline.summary import FILE, Summary
from well_spark.redaction import redact
from well_spark.spark import cluster
from well_spark.stages.job import Job, as_found
from well_spark.storage.locations import Session
from well_spark.storage.lock import Lock
from well_spark.storage.output import Output
from well_spark.storage.preflight import check_local_input
from well_spark.tracking.outbox import Outbox
from well_spark.tracking.run import TrackedRun
from well_spark.tracking.sender import Sender
from well_spark.tracking.store import tracking_uri


@dataclass(frozen=True)
class Workspace:
    session: Session
    output: Output
    local: Path
    sender: Sender | None
    summary: Summary

    @contextmanager
    def job(self, config: Config, name: str, output: Output | None = None) -> Iterator[tuple[Job, TrackedRun]]:
        """A job, and the MLflow run that it logs to."""
        output = output or self.output
        run = TrackedRun(self.sender, output, config, name)
        try:
            yield Job(as_found(config, self.session), self.session, output, self.local, run.curves), run
        except BaseException as error:
            with suppress(Py4JError, OSError):  # the first fault is the one to report
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.end("FINISHED")


@contextmanager
def workspace(command: str, config: Config, inputs: Collection[str]) -> Iterator[Workspace]:
    """`inputs` are the config sections that the command will read."""
    if surely_local(config.spark):
        check_local_input(config, inputs)
    with ExitStack() as stack:
        session = stack.enter_context(lazy_session(config))
        root = session.at(config.output)
        output = Output(root, stack.enter_context(Lock(root)).check, config.redo)
        output.tidy()
        local = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="well-spark-")))
        summary = Summary(command=command, output=redact(str(root)))
        output.write_file(FILE, summary.model_dump_json(indent=1))
        sender = Sender(Outbox(output), config.mlflow) if config.mlflow.enabled else None
        try:
            with session.own_jobs(partial(_check_shared, output)):
                yield Workspace(session, output, local, sender, summary)
        except BaseException as error:
            summary.status, (summary.exit_code, summary.error) = "failed", explain(error)
            with suppress(Py4JError, OSError, RunError):
                _close(config, output, sender, summary)
            raise
        summary.status, summary.exit_code = "finished", 0
        _close(config, output, sender, summary)


def _close(config: Config, output: Output, sender: Sender | None, summary: Summary) -> None:
    if sender:
        summary.mlflow_uri = redact(tracking_uri(config.mlflow))
        if fault := sender.close():
            summary.mlflow_unsent = True
            summary.notes.append(
                f"MLflow did not take everything ({redact(fault)}). It is kept: send it with `well-spark sync CONFIG`."
            )
        summary.mlflow_run_id = sender.last_run_id
    summary.notes = [redact(note) for note in dict.fromkeys(summary.notes)]
    output.write_file(FILE, summary.model_dump_json(indent=1))
    output.tidy()


def _check_shared(output: Output, spark: SparkSession) -> None:
    """Executors that do not share the driver's disk would write the results to their own, and Spark would not say."""
    if output.root.is_local and not cluster.master(spark).startswith("local"):
        marker, tasks = output.scratch(), cluster.cores(spark)
        marker.write(b"")
        sees = F.udf(Path(str(marker)).exists, "boolean").asNondeterministic()
        if not all(row[0] for row in spark.range(tasks, numPartitions=tasks).select(sees()).collect()):
            raise InputError(
                f"The executors cannot see {output.root}. Set `output` to a shared place, such as hdfs:// or s3a://."
            )
