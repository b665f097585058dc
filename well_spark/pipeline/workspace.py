"""Everything that a command holds while it works on an output folder."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from py4j.protocol import Py4JError

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import check_sources
from well_spark.config.schema import Config
from well_spark.core.errors import RunError
from well_spark.core.redaction import redact
from well_spark.pipeline.failure import DISK_FULL, explain
from well_spark.pipeline.migration import migrate, remove_obsolete
from well_spark.pipeline.session import lazy_session
from well_spark.pipeline.sharing import check_shared
from well_spark.pipeline.summary import FILE, Summary
from well_spark.stages.ingest.found import with_found
from well_spark.storage.locations import Session
from well_spark.storage.lock import Lock
from well_spark.storage.output import Output
from well_spark.storage.ownership import is_output, refusal
from well_spark.tracking.outbox import Outbox
from well_spark.tracking.run import TrackedRun
from well_spark.tracking.sender import Sender
from well_spark.tracking.store import check_experiment, tracking_uri

_RESERVE = "_work/failed.json"  # becomes the summary if the disk is too full to write one


@dataclass(frozen=True)
class Workspace:
    session: Session
    output: Output
    sender: Sender | None
    summary: Summary

    @contextmanager
    def job(self, config: Config, name: str, output: Output | None = None) -> Iterator[tuple[Job, TrackedRun]]:
        """A job, and the MLflow run that it logs to."""
        output = output or self.output
        run = TrackedRun(self.sender, output, config, name)
        try:
            yield with_found(Job(config, self.session, output, run.curves)), run
        except BaseException as error:
            with suppress(Py4JError, OSError):  # the first fault is the one to report
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.end("FINISHED")


@contextmanager
def workspace(
    command: str, config: Config, inputs: Collection[str], files: Collection[str] = ()
) -> Iterator[Workspace]:
    """`inputs` are the config sections that the command will read, and `files` those that it will write at its end."""
    check_experiment(config.mlflow)
    with ExitStack() as stack:
        session = stack.enter_context(lazy_session(config))
        check_sources(config, session, inputs)
        root = session.at(config.output)
        if (root / "_work").has_files() and not is_output(root):
            raise refusal(root / "_work")
        (output := Output(root, stack.enter_context(Lock(root)).check)).tidy()
        for name in (FILE, *files):
            output.check_ours(name)
        summary = Summary(command=command, output=redact(str(root)))
        failed = summary.model_copy(update={"status": "failed", "exit_code": 1, "error": DISK_FULL})
        sender = Sender(Outbox(output), config.mlflow) if config.mlflow.enabled else None
        try:
            output.write_file(_RESERVE, failed.model_dump_json(indent=1).encode())
            output.write_file(FILE, summary.model_dump_json(indent=1).encode())
            with session.own_jobs():
                session.once_started(partial(check_shared, config, session, inputs, output.scratch))
                migrate(with_found(Job(config, session, output)))
                remove_obsolete(output)
                yield Workspace(session, output, sender, summary)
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
            if summary.status == "finished" and not any(stage.ran for stage in summary.stages.values()):
                sender.outbox.withdraw()
        summary.mlflow_run_id = sender.last_run_id
    summary.notes = [redact(note) for note in dict.fromkeys(summary.notes)]
    output.check_lock()
    try:
        output.tidy()  # first, since drafts may be what has filled the disk
        output.write_file(FILE, summary.model_dump_json(indent=1).encode())
    except OSError:
        output.folder(_RESERVE).replace(output.folder(FILE))
        raise
    finally:
        output.folder(_RESERVE).delete()
        output.scratch.root.delete()
