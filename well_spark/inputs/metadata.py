"""Items' titles, descriptions, tags, splits and uploaders."""

import re
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import MetadataSource
from well_spark.core.errors import InputError
from well_spark.dataframes.columns import NO_SPLIT, as_split, key_of, trimmed
from well_spark.inputs.columns import OWN, Columns
from well_spark.inputs.delimited import SEPARATORS
from well_spark.inputs.listing import SIDECAR, as_one
from well_spark.inputs.rows import OWN_TYPE, PROVENANCE, flag, lines
from well_spark.inputs.tables import input_files, read_table, with_ids
from well_spark.inputs.ytdlp import read_ytdlp
from well_spark.storage.filesystem import InputFile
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
    optional = (*TEXT_FIELDS, "split", "uploader")
    absent = {name: F.lit(None).cast("string") for name in optional if name not in rows.columns}
    rows = rows.withColumns(absent if OWN in rows.columns else absent | {OWN: F.lit(None).cast(OWN_TYPE)})
    split = absent.get("split", as_split(F.col("split")))
    rows = rows if "split" in absent else flag(rows, split.isNull(), NO_SPLIT)
    longest = F.greatest(*(F.octet_length(name) for name in TEXT_FIELDS))
    rows = flag(rows, longest > MAX_FIELD_BYTES, f"a field is longer than {MAX_FIELD_BYTES:,} bytes")
    rows = rows.withColumns({"raw": _excerpt(source), "split": split})
    uploader = key_of(trimmed(F.col("uploader"))).alias("uploader_key")
    return rows.select("id", *TEXT_FIELDS, "split", uploader, OWN, *PROVENANCE)


def _excerpt(source: MetadataSource) -> Column:
    """Gives enough to find a bad row: its id, the start of its text, and any wrong split. Other cells may be personal.

    A cell ends at any separator, since one with an unclosed quote holds the cells and lines that follow it.
    """
    key = re.escape(source.columns.get("id", "id"))
    in_json = (F.regexp_extract("raw", pattern, 1) for pattern in (rf'(?i)"{key}"\s*:\s*"?([^"}}]*)', r"^(\{[^:]*)"))
    item = F.coalesce("id", *map(trimmed, in_json), F.lit(""))
    cells = item, F.coalesce(*TEXT_FIELDS), F.when(F.col("problem") == NO_SPLIT, F.col("split"))
    starts = (F.regexp_extract(cell, rf"^[^{SEPARATORS}\r\n]{{0,80}}", 0) for cell in cells)
    breaks = F.array_repeat(F.lit("\n…"), (lines() - 1).cast("int"))  # Spark 3.5's `repeat` takes no column
    return F.concat(F.concat_ws(",", *starts), F.array_join(breaks, ""))
