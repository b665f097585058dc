"""Lists video and image files and their sidecars, and reads their digests and text, but not their pictures."""

import hashlib
import io
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.inputs.listing import PREVIEW, SIDECAR, SUBTITLES, list_files, name_of, shortened
from well_spark.inputs.rows import to_batches, to_dicts
from well_spark.inputs.subtitles import CUES_TYPE
from well_spark.inputs.whole_files import MAX_REMOTE_BYTES, distribute, open_file
from well_spark.media import MEDIA, SHARD, UNREADABLE, extension
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.scratch import Scratch
from well_spark.storage.tables import read_table
from well_spark.text.settings import TEXT_FIELDS

TEXTS = frozenset({"caption", "json", "txt", "xmp"})
READ = pa.schema(
    {
        "file": pa.string(),  # SHARD.tar/NAME for a member
        "kind": pa.string(),
        "bytes": pa.int64(),
        "modified": pa.int64(),
        "holder": pa.string(),  # the file itself, or its shard
        "holder_bytes": pa.int64(),
        "offset": pa.int64(),
        "listed": pa.int64(),  # a stamp of the holder; null if it is to be read again
        "content": pa.binary(),  # a digest
        **dict.fromkeys(TEXT_FIELDS, pa.list_(pa.string())),
        "speech": CUES_TYPE,
        "problem": pa.string(),  # with a shard, or with the text
    }
)
# What downloaders and people keep beside their media.
_COMPANIONS = frozenset("aae csv db description ds_store ini jsonl md parquet tsv yaml".split())  # noqa: SIM905
_EXTENSION = rf"(?i)(?<=[^/])\.({'|'.join(map(re.escape, sorted(MEDIA)))})$"
_QUERY = rf"(?is)^(https?://[^?#]*\.(?:{'|'.join(sorted(MEDIA))}))[?#].*"
_FILES_AT_ONCE = 50_000  # for remote files, whose names pass through the driver


def list_media(folder: StoragePath, scratch: Scratch) -> tuple[DataFrame, dict[str, int], list[str]]:
    """All files, how many there are of each kind, and notes."""
    listing = list_files(folder, scratch)
    kinds = {row[0]: row[1] for row in listing.groupBy("kind").count().orderBy(F.desc("count"), "kind").take(1000)}
    if not kinds.keys() & {*MEDIA, SHARD}:
        raise InputError(
            f"{folder}: no video, image or sound files, such as .mp4 or .jpg. "
            "Correct `media.path`, or unpack the archive."
        )
    known, notes = {*MEDIA, *TEXTS, *SUBTITLES, *_COMPANIONS, SIDECAR, SHARD, PREVIEW}, []
    if others := [f"{count:,} .{kind}" for kind, count in kinds.items() if kind not in known]:
        notes.append(f"{folder}: passed over files that are no video, image or sound: {', '.join(others[:5])}.")
    if PREVIEW in kinds:
        notes.append(f"{folder}: passed over {kinds[PREVIEW]:,} files in folders of previews and in bins.")
    return listing, kinds, notes


def stem_of(file: Column, kind: Column) -> Column:
    """Returns the path that a picture shares with its sidecars, and a live photo's still with its video."""
    # Google Photos writes NAME.jpg.supplemental-metadata(1).json, cut to any length, for NAME(1).jpg.
    owner = F.regexp_replace(shortened(file), r"(\.\w+)\.s(?:u(?:p(?:p[a-z-]*)?)?)?(\(\d+\))?$", "$1$2")
    owner = without_extension(F.regexp_replace(owner, r"(\.\w+)(\(\d+\))$", "$2$1"))
    return F.when(kind.isin(*TEXTS), owner).otherwise(shortened(file))


def without_extension(path: Column) -> Column:
    return F.regexp_replace(path, _EXTENSION, "")


def as_path(cell: Column) -> Column:
    """A file as a table names it: with Windows' separators, or by the address that it was saved from."""
    return F.regexp_replace(F.translate(cell, "\\", "/"), _QUERY, "$1")


def as_item(cell: Column) -> Column:
    """Turns an id that is given as a media file's path into that file's name, without its extension."""
    return F.when((path := as_path(cell)).rlike(_EXTENSION), shortened(name_of(path))).otherwise(cell)


def read_media(files: DataFrame, is_local: bool, scratch: Scratch) -> DataFrame:
    """Reads the listed files, and returns rows with the schema READ."""
    folder, batches = scratch.new(), 1 if is_local else math.ceil(files.count() / _FILES_AT_ONCE)
    for at in range(batches):
        chunk = distribute(files.where(F.pmod("listed", F.lit(batches)) == at), is_local)
        chunk.mapInArrow(_read, from_arrow_schema(READ)).write.parquet(folder.uri, "append")
    return read_table(folder, from_arrow_schema(READ))


def _read(batches: Batches) -> Batches:
    return to_batches((found for row in to_dicts(batches) for found in _rows_of(row)), READ, 256)


def _rows_of(listed: dict[str, Any]) -> Iterator[dict[str, Any]]:
    from well_spark.media.pictures import BrokenFile
    from well_spark.media.shards import members_of

    row = listed | {"holder": listed["file"], "holder_bytes": listed["bytes"], "content": None}
    try:
        with open_file(listed) as file:
            if row["kind"] != SHARD:
                yield row | _contents(listed["kind"], file)
                return
            for name, offset, size in members_of(file):
                if (kind := extension(name)) in MEDIA | TEXTS and not name.rpartition("/")[2].startswith("."):
                    member = row | {"file": f"{row['file']}/{name}", "kind": kind, "offset": offset, "bytes": size}
                    fits = size <= MAX_REMOTE_BYTES
                    yield member | (_contents(kind, open_member(file, offset, size)) if fits else {})
    except BrokenFile as error:
        yield row | {"problem": str(error)}
    except OSError as error:
        yield row | {"listed": None, "problem": f"{UNREADABLE} ({error.strerror})"}


def _contents(kind: str, file: IO[bytes]) -> dict[str, Any]:
    from well_spark.media.texts import text_of

    content = hashlib.file_digest(file, "sha256").digest()[:16] if kind in MEDIA else None  # type: ignore[call-overload]
    file.seek(0)
    return text_of(kind, file) | {"content": content}


def open_member(shard: IO[bytes], offset: int, size: int) -> IO[bytes]:
    if size > MAX_REMOTE_BYTES:
        raise OSError(0, f"a shard's member has at most {MAX_REMOTE_BYTES:,} bytes")
    shard.seek(offset)
    return io.BytesIO(shard.read(size))
