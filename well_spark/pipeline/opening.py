"""`well_spark.open`: an output's results, with or without the config that made them."""

import re
import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn
from weakref import finalize

import pyarrow as pa
from pyarrow.fs import FileSystem

from well_spark.artefacts.job import Artefact, Job
from well_spark.config.loading import load_config
from well_spark.config.schema import Config
from well_spark.core.errors import InputError, RunError
from well_spark.core.redaction import redact
from well_spark.pipeline.reading import reading_job
from well_spark.query.results import Results
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.stage import SCORES
from well_spark.storage.arrow_path import ArrowPath
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch
from well_spark.storage.snapshot import Snapshot


def open(output: str | PathLike[str], *, filesystem: FileSystem | None = None) -> Results:
    """Open the results of a run, to search them, tag new files and find duplicates.

    Parameters
    ----------
    output : str or path-like
        A run's output folder, as a local path or a URI such as ``s3://bucket/out``. Arrow reads it, without Spark.
        Or the run's config file. The results are then opened as the commands open them, with Spark if it is needed.
    filesystem : pyarrow.fs.FileSystem, optional
        The file system that holds the output folder, if Arrow cannot reach it from the URI alone.

    Returns
    -------
    Results
        It follows the output when a later run updates it. Use it in a ``with`` block to release its temporary files,
        and any Spark session that it started, at the block's end.

    Raises
    ------
    InputError
        If the folder cannot be reached, or holds no features or no detectors.

    Examples
    --------
    >>> import well_spark
    >>> with well_spark.open("out/demo/results") as results:
    ...     hits = results.search("seven", top=3)
    >>> hits["id"].tolist()
    ['digit...', 'digit...', 'digit...']
    """
    location, held = str(output), ExitStack()
    if filesystem is None and Path(location).expanduser().is_file():
        job = held.enter_context(reading_job(load_config(Path(location).expanduser())))
    else:
        session = Session(_no_spark, surely_local=True, has_spark=False)
        local = held.enter_context(tempfile.TemporaryDirectory(prefix="well-spark-"))
        job = _stored_job(session, _output_path(session, location, filesystem), Scratch(session.at(local)))
    finalize(results := Results(job, held), held.close)
    return results


def _no_spark() -> NoReturn:
    raise RunError("This needs Spark. Open the run's config in place of its output, or run `well-spark run` first.")


def _output_path(session: Session, location: str, system: FileSystem | None) -> StoragePath:
    scheme, _, path = location.rstrip("/").rpartition("://")
    if system is None and scheme in ("", "file"):
        return session.at(location)
    if system is None:
        try:
            system, path = FileSystem.from_uri(re.sub("^s3[an]:", "s3:", location))
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                redact(f"{location}: Arrow cannot reach it ({error}). Give a `filesystem`, or open the run's config.")
            ) from None
    return ArrowPath(session, f"{scheme or 'arrow'}://{path.rstrip('/')}", system)


class _StoredJob(Job):
    """A job without a config. It uses the tables that are stored, and the human labels only if the scores did."""

    def has(self, artefact: Artefact[Any]) -> bool:
        if artefact is TIMELINES and not artefact.when(self):
            return False
        if artefact is HUMAN_LABELS and (scores := self.output.manifest(SCORES.name)):
            return artefact.name in scores.needs
        return self.output.manifest(artefact.name) is not None


def _stored_job(session: Session, root: StoragePath, scratch: Scratch) -> Job:
    output, path = Snapshot(root, scratch), redact(str(root))
    if Commits(root).are_pending():
        raise RunError(f"{path}: a run is replacing a table, or was killed at it. Let it end, or run it again.")
    if not output.manifest(FEATURES.name):
        raise InputError(f"{path}: no results here. Give a run's `output` folder, or its config.")
    if not output.manifest("detectors"):
        raise InputError(f"{path} has no detectors. Run `well-spark run`, or open the config that names stored ones.")
    return _StoredJob(Config(output=path), session, output)
