"""Items' titles, descriptions, tags, splits and uploaders."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import MetadataSource
from well_spark.errors import InputError
from well_spark.spark.columns import NO_SPLIT, as_split, trimmed
from well_spark.spark.hashing import key_of
from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.columns import OWN, Columns
from well_spark.storage.inputs.listing import SIDECAR, as_one
from well_spark.storage.inputs.rows import OWN_TYPE, PROVENANCE, flag
from well_spark.storage.inputs.tables import input_files, read_table, with_ids
from well_spark.storage.inputs.ytdlp import read_ytdlp
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch
from well_spark.text.settings import TEXT_FIELDS

MAX_FIELD_BYTES = 1_000_000


def metadata_files(session: Session, source: MetadataSource) -> list[InputFile]:
    """A download folder counts as one file, of which only the .info.json files are metadata."""
    if source.format == "subtitles":
        return []
    if source.format in (None, "ytdlp") and not source.table and (folder := as_one(session.at(source.path), [SIDECAR])):
        return [folder]
    if source.format == "ytdlp":
        raise InputError(
            f"{source.path}: no {SIDECAR} files. Download with `yt-dlp --write-info-json`, "
            "or add `metadata: {path: ...}`, a table of ids and titles."
        )
    return input_files(session, source, "metadata")


def read_metadata(files: Sequence[InputFile], source: MetadataSource, columns: Columns, scratch: Scratch) -> DataFrame:
    """`id, title, description, tags, split, uploader_key` and OWN, null where the files lack them, and provenance."""
    if not files:
        rows = scratch.root.spark.createDataFrame([], "id string, file string, raw string, problem string")
    elif files[0].is_folder:
        rows = with_ids(read_ytdlp(files[0].path, scratch))
    else:
        rows = read_table(files, source, columns)
    if "split" in rows.columns:
        split = as_split(F.col("split"))
        rows = flag(rows, split.isNull(), NO_SPLIT).withColumn("split", split)
    optional = (*TEXT_FIELDS, "split", "uploader")
    absent = {name: F.lit(None).cast("string") for name in optional if name not in rows.columns}
    rows = rows.withColumns(absent if OWN in rows.columns else absent | {OWN: F.lit(None).cast(OWN_TYPE)})
    longest = F.greatest(*(F.octet_length(name) for name in TEXT_FIELDS))
    rows = flag(rows, longest > MAX_FIELD_BYTES, f"a field is longer than {MAX_FIELD_BYTES:,} bytes")
    uploader = key_of(trimmed(F.col("uploader"))).alias("uploader_key")
    return rows.select("id", *TEXT_FIELDS, "split", uploader, OWN, *PROVENANCE)
