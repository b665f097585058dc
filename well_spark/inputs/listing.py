"""Folders with a file for each item. They are walked as a stream, since Spark would keep every name on the driver."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.core.formats import fingerprint
from well_spark.media import extension
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.scratch import Scratch

SIDECAR, PREVIEW = ".info.json", ".preview"
SUBTITLES = frozenset({"srt", "vtt"})

# The folders of previews, bins and snapshots of NAS systems, desktops and photo managers.
_KEPT_BY_SYSTEMS = re.compile(
    r"(?i)/(@eaDir|@Recycle|@Recently-Snapshot|@Transcode|@__thumb|@tmp|#recycle|#snapshot|"
    r"\$RECYCLE\.BIN|RECYCLER|__MACOSX|System Volume Information|"
    r"Network Trash Folder|trashbox|lost\+found|[^/]*\.lrdata)/"
)
_LISTED = pa.schema({"file": pa.string(), "bytes": pa.int64(), "modified": pa.int64(), "kind": pa.string()})
_ROWS_AT_ONCE = 50_000


def entries(folder: StoragePath) -> Iterator[tuple[str, int, int, str]]:
    """Yields each file's URI, size, time and kind. A name may start with `_` or `.`, but `._` is macOS's own."""
    is_folder = folder.is_folder()
    for uri, size, modified in folder.walk((".",), folders_only=True):
        if not (name := uri.rpartition("/")[2]).startswith("._"):
            kind = SIDECAR if name.endswith(SIDECAR) else extension(name)
            yield uri, size, modified, PREVIEW if _KEPT_BY_SYSTEMS.search(uri, len(folder.uri) * is_folder) else kind


def as_one(folder: StoragePath, kinds: Collection[str]) -> InputFile | None:
    """Represents all files of these kinds as one input, whose stamp changes when any does. It needs no Spark."""
    count = digest = 0
    for *facts, kind in entries(folder):
        if kind in kinds:
            count, digest = count + 1, digest + int(fingerprint(*facts), 16)
    return InputFile(folder, count, digest, is_folder=True) if count else None


def list_files(folder: StoragePath, scratch: Scratch) -> DataFrame:
    """Rows `file, bytes, modified, kind`."""
    walk, stored = entries(folder), scratch.new()
    with stored.filling() as local, pq.ParquetWriter(local / "files.parquet", _LISTED) as writer:
        while found := list(islice(walk, _ROWS_AT_ONCE)):
            writer.write_table(pa.table(list(zip(*found, strict=True)), schema=_LISTED))
    return folder.spark.read.schema("file string, bytes long, modified long, kind string").parquet(stored.literal)


def shortened(path: Column) -> Column:
    """Removes a path's last extension."""
    return F.regexp_replace(path, r"(?<=[^/])\.[^./]*$", "")


def name_of(path: Column) -> Column:
    return F.substring_index(path, "/", -1)
