"""The config's `pictures`, which show items whose features were made elsewhere, in any form that `media` takes."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import IO, NamedTuple

import pyarrow as pa
from PIL import Image
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.sources import PictureSource
from well_spark.core.provenance import Sampling
from well_spark.dataframes.cluster import from_arrow
from well_spark.inputs.listing import entries
from well_spark.inputs.media import open_member, without_extension
from well_spark.inputs.media_table import MediaTable
from well_spark.media import IMAGES, SHARD, VIDEOS, extension
from well_spark.media.pictures import BrokenFile, still
from well_spark.media.shards import members_of
from well_spark.storage.filesystem import StoragePath

_SHOWN = IMAGES | VIDEOS


class Picture(NamedTuple):
    names: tuple[str, ...]  # the ids that it may belong to: its file's name, with and without the extension
    uri: str | None  # None for a table's bytes
    stamp: str  # changes when the file does; empty for a table's row
    open: Callable[[], IO[bytes]]

    def decoded(self) -> Image.Image | None:
        """A video gives its first frame, which needs the `media` extra. A broken file gives None."""
        with suppress(BrokenFile, OSError, ImportError), self.open() as file:
            if picture := still(file):
                return picture
            from well_spark.media.keyframes import keyframes_of

            file.seek(0)
            with closing(keyframes_of(self.uri or "", file, Sampling(keyframes="interval"))) as frames:
                return next(frames).picture
        return None


def picture_files(folder: StoragePath) -> Iterator[Picture]:
    """Those of a folder and of its shards."""

    def named(uri: str, stamp: str, opener: Callable[[], IO[bytes]]) -> Picture:
        return Picture((name := uri.rpartition("/")[2], name.rpartition(".")[0]), uri, stamp, opener)

    for uri, size, modified, kind in entries(folder):
        if kind in _SHOWN and size:
            yield named(uri, f"{size}-{modified}", folder.at(uri).open)
        elif kind == SHARD:
            with suppress(BrokenFile), (shard := folder.at(uri)).open() as file:
                for name, offset, length in members_of(file):
                    if extension(name) in _SHOWN:
                        yield named(f"{uri}/{name}", f"{length}-{modified}", partial(_member, shard, offset, length))


def _member(shard: StoragePath, offset: int, size: int) -> IO[bytes]:
    with shard.open() as file:
        return open_member(file, offset, size)


def named_cells(table: MediaTable) -> DataFrame:
    """`id, content, path`. Without ids, a row is named as its file would be."""
    cells = table.cells().where("content is not null or path is not null")
    name = without_extension(F.substring_index(F.coalesce("path", "id"), "/", -1))
    return cells if table.has_ids else cells.withColumn("id", name)


def pictures_of(source: PictureSource, ids: Collection[str]) -> Iterator[tuple[str, Picture]]:
    """Yields the id and the picture of each of these items that has one."""
    if not (table := source.table):
        for picture in picture_files(source.place):
            if item := next((name for name in picture.names if name in ids), None):
                yield item, picture
        return
    cells, opener = named_cells(table), table.opener
    wanted = F.broadcast(from_arrow(cells.sparkSession, pa.table({"id": pa.array(ids, pa.string())})))
    for row in cells.join(wanted, "id", "semi").repartition(1 + len(ids) // 64).toLocalIterator():
        opened = partial(io.BytesIO, row.content) if row.content is not None else partial(opener.open, row.asDict())
        yield row.id, Picture((row.id,), None, "", opened)
