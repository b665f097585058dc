"""Completes the config with the files that lie beside the media and in the output."""

from typing import Any

from well_spark.artefacts.job import Input, Job
from well_spark.artefacts.sources import MEDIA_TABLE, OWN_TRUSTED_FILE
from well_spark.config.schema import Config
from well_spark.config.sources import MetadataSource, TableSource
from well_spark.inputs.listing import SIDECAR, SUBTITLES, entries
from well_spark.stages.ingest.files import FILES
from well_spark.stages.ingest.folder_names import TABLES

_KINDS = Input("media", lambda job: {kind for *_, kind in entries(job.session.at(job.config.media.path))})  # type: ignore[union-attr]


def with_found(job: Job) -> Job:
    """Takes yt-dlp's records, a table or the files' own text as `metadata`, and a review's labels as `trusted`."""
    config, found = job.config, dict[str, Any]()
    if config.trusted is None and (human_labels := job.session.at(config.output) / OWN_TRUSTED_FILE).exists():
        found["trusted"] = TableSource(path=str(human_labels))
    if table := job.read(MEDIA_TABLE):
        if config.metadata is None or (config.metadata.path == table.source.path and config.metadata.format == "ytdlp"):
            found["metadata"] = table.as_metadata()
    elif config.media and _describes_itself(config, config.media.path):
        folder = job.session.at(config.media.path)
        if SIDECAR not in (kinds := job.read(_KINDS)):
            tables = [MetadataSource(path=str(folder / name)) for name in TABLES if (folder / name).exists()]
            has_speech = kinds & SUBTITLES or config.subtitles or config.extract.transcribe
            has_text = has_speech or (job.has(FILES) and job.about(FILES).has_text)
            own = MetadataSource(path=config.media.path, format="subtitles") if has_text else None
            found["metadata"] = tables[0] if tables else own
    job.config = config.model_copy(update=found)
    return job


def _describes_itself(config: Config, path: str) -> bool:
    if config.metadata is None:
        return bool(config.concepts and not config.labels)
    return config.metadata.path == path and config.metadata.format in ("ytdlp", "subtitles")
