"""Opens an output folder without the config that made it."""

import re
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileSystem

from well_spark.artefacts.job import Artefact, Job
from well_spark.config.schema import Config
from well_spark.core.errors import InputError, RunError
from well_spark.core.redaction import redact
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.stage import SCORES
from well_spark.storage.arrow_path import ArrowPath
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch
from well_spark.storage.snapshot import Snapshot


def _output_path(session: Session, location: str, system: FileSystem | None) -> StoragePath:
    scheme, _, path = location.rstrip("/").rpartition("://")
    if system is None and (scheme in ("", "file") or session.has_spark):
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


def stored_job(session: Session, location: str, scratch: Scratch, system: FileSystem | None = None) -> Job:
    root = _output_path(session, location, system)
    output, path = Snapshot(root, scratch), redact(str(root))
    if Commits(root).are_pending():
        raise RunError(f"{path}: a run is replacing a table, or was killed at it. Let it end, or run it again.")
    if not output.manifest(FEATURES.name):
        raise InputError(f"{path}: no results here. Give a run's `output` folder, or its config.")
    if not output.manifest("detectors"):
        raise InputError(f"{path} has no detectors. Run `well-spark run`, or open the config that names stored ones.")
    return _StoredJob(Config(output=path), session, output)
