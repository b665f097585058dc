"""The files that a config names, as inputs of the stages."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Input, Job
from well_spark.config.schema import Config
from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError, RunError
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import from_arrow
from well_spark.inputs import columns
from well_spark.inputs.listing import SUBTITLES, as_one
from well_spark.inputs.media_table import MediaTable, find_media_table
from well_spark.inputs.tables import check_header, input_files, no_files, read_table
from well_spark.model.detectors import FILES, Detectors, from_files, opening
from well_spark.storage.commits import UNFINISHED
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.locations import Session

OWN_TRUSTED_FILE = "trusted.csv"  # in the output: where a review keeps its human labels, if the config names no path


class Files(NamedTuple):
    source: Any  # its section of the config
    files: Sequence[InputFile]

    @property
    def parts(self) -> dict[int, InputFile]:
        """The files, each under a stamp that changes when the file or the way of reading it does."""
        reading = fingerprint(self.source.model_dump(exclude={"path", "model"}))
        return {int(fingerprint(reading, file.stamp)[:15], 16): file for file in self.files}

    def rows(self, wanted: columns.Columns) -> DataFrame:
        return read_table(self.files, self.source, wanted)

    def some(self, stamps: Collection[int]) -> "Files":
        return Files(self.source, [file for stamp, file in self.parts.items() if stamp in stamps])

    def stamped(self, rows: DataFrame) -> DataFrame:
        """Adds the `stamp` of each row's `file`."""
        if len(parts := self.parts) < 2:
            return rows.withColumn("stamp", F.lit(next(iter(parts), 0)).cast("long"))
        names = {name: stamp for stamp, file in parts.items() for name in file.in_spark}
        stamps = F.broadcast(from_arrow(rows.sparkSession, pa.table({"file": [*names], "stamp": [*names.values()]})))
        unknown = F.raise_error(F.concat("file", F.lit(" was read under a name that it was not listed by")))
        return rows.join(stamps, "file", "left").withColumn("stamp", F.coalesce("stamp", unknown))


def table_input(key: str) -> Input[Files]:
    def find(job: Job) -> Files:
        source = job.config
        for name in key.split("."):
            source = source and getattr(source, name)
        return Files(source, input_files(job.session, source, key) if isinstance(source, TableSource) else [])

    return Input(key, find, lambda found: found.files and [*found.parts])


def read_detectors(folder: StoragePath) -> Detectors:
    with opening(folder):
        return from_files({name: (folder / name).read() for name in FILES}, folder)


def _stored_detectors(job: Job) -> Detectors | None:
    if job.config.detectors is None:
        return None
    folder = job.session.at(job.config.detectors.path)
    folder = folder / "detectors" if (folder / "detectors").exists() else folder
    if (folder / UNFINISHED).exists():
        raise RunError(f"{folder}: a run is replacing these detectors. Let it end, or run it again.")
    if not (folder / "detectors.json").exists():
        raise InputError(f"{folder}: no detectors here. Point `detectors.path` at a run's `detectors` folder.")
    return read_detectors(folder)


STORED_DETECTORS = Input("detectors.path", _stored_detectors, lambda found: found and found.digest)


MEDIA_TABLE = Input(
    "media",
    lambda job: find_media_table(job.session, job.config.media, "media") if job.config.media else None,
    lambda table: table and [*Files(table.source, table.parts).parts],
)


class PictureSource(NamedTuple):
    place: StoragePath
    table: MediaTable | None


def _pictures(job: Job) -> PictureSource | None:
    if not (source := job.config.pictures):
        return None
    return PictureSource(job.session.at(source.path), find_media_table(job.session, source, "pictures"))


PICTURES = Input("pictures", _pictures, lambda found: str(found and found.place))


def subtitle_folders(job: Job) -> list[InputFile]:
    config, session = job.config, job.session
    beside = as_one(session.at(config.media.path), SUBTITLES) if config.media else None
    named = as_one(session.at(config.subtitles.path), SUBTITLES) if config.subtitles else None
    if config.subtitles and not (named or config.extract.transcribe):
        raise InputError(
            f"{config.subtitles.path}: no .vtt or .srt files. Correct `subtitles.path`, or unpack the archive."
        )
    return list({folder.path.uri: folder for folder in (beside, named) if folder}.values())


def metadata_columns(config: Config) -> columns.Columns:
    """Text is required only where nothing else could teach a concept."""
    has_more = config.labels or config.detectors or config.subtitles or config.may_be_zero_shot
    return columns.METADATA_BESIDE_LABELS if has_more else columns.METADATA


def check_sources(config: Config, session: Session, keys: Collection[str]) -> None:
    """Checks paths and headers before hours of work are done and, for local files, before Java starts."""
    tables = metadata_columns(config), columns.FEATURES, columns.LABELS, columns.TRUSTED, columns.TRUTH, columns.EXCLUDE
    wanted = {table.key: table for table in tables}
    for key in keys:
        for source in file_sources(getattr(config, key)):
            path = session.at(source.path)
            if path.is_folder():
                continue
            files = [file for file in path.files() if file.size]
            if not files:
                raise no_files(source.path, key, path)
            if key in wanted and path.exists():  # a glob does not exist
                check_header(files[0], source, wanted[key])


def file_sources(section: Any) -> list[Any]:
    """Those sources of a config section that name files, and not a catalogue's table."""
    sources = section if isinstance(section, list) else [section]
    return [source for source in sources if source and source.path and not getattr(source, "table", None)]
