"""A table of pictures or videos: Parquet, Delta or a catalog's, with a column of their bytes or their paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import MediaSource, MetadataSource
from well_spark.dataframes.columns import as_id, trimmed
from well_spark.dataframes.media_cells import LOCAL, CellOpener, bytes_and_path, file_system_of, id_of_cell
from well_spark.inputs.columns import Columns, fold
from well_spark.inputs.listing import entries
from well_spark.inputs.managed import ManagedTable, managed_table
from well_spark.inputs.parquet import open_typed
from well_spark.media import MEDIA, SHARD
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.parquet_files import footers
from well_spark.storage.wide_rows import size_batches

_CELL_VALUES = 2**17  # a picture takes about as many bytes as so many feature values


@dataclass(frozen=True)
class MediaTable:
    source: MediaSource
    key: str  # of the config
    parts: Sequence[InputFile]
    place: StoragePath  # the table's, or for a catalog's table the working folder

    @property
    def name(self) -> str:
        return self.source.table or self.place.uri

    @property
    def columns(self) -> Columns:
        return Columns(self.key, ("image",), optional=("id",))

    @property
    def header(self) -> list[str]:
        first = self.parts[0]
        names = (
            first.rows.columns
            if isinstance(first, ManagedTable)
            else next(footers([first])).schema.to_arrow_schema().names
        )
        self.columns.locate(names, self.source.columns, self.name)
        return list(names)

    @property
    def has_ids(self) -> bool:
        return "id" in self.columns.positions(self.header, self.source.columns)

    @property
    def opener(self) -> CellOpener:
        """Relative paths start from the folder that holds the table, or its files."""
        is_plain_folder = self.source.table or (self.place.is_folder() and not isinstance(self.parts[0], ManagedTable))
        base = self.place.uri if is_plain_folder else self.place.uri.rpartition("/")[0]
        opener = CellOpener.of(self.source.file_systems, base, f"`{self.key}.file_systems`")
        if not (system := self.place.arrow):
            return opener
        name = file_system_of(self.place.uri)
        root = "" if name == LOCAL else self.place.at("/".join(self.place.uri.split("/")[:3])).arrow_path
        return replace(opener, systems={name: (system, root), **opener.systems})

    def cells(self, parts: Sequence[InputFile] | None = None) -> DataFrame:
        """Rows of `id, content, path`, and the `part` of the table that they are in."""
        groups = open_typed(parts or self.parts, self.columns, self.source.columns)
        size_batches(groups[0].rows.sparkSession, _CELL_VALUES)
        return reduce(DataFrame.union, (self._cells(group.rows) for group in groups))

    def _cells(self, rows: DataFrame) -> DataFrame:
        place = f'{self.name}: column "{self.source.columns.get("image", "image")}"'
        content, path = bytes_and_path(F.col("image"), rows.schema["image"].dataType, place)
        item: Column = id_of_cell(content, path)
        if "id" in rows.columns:
            item = trimmed(as_id(F.col("id"), rows.schema["id"].dataType))
        return rows.select(item.alias("id"), content.alias("content"), path.alias("path"), F.col("file").alias("part"))

    def as_metadata(self) -> MetadataSource:
        """Hugging Face calls a description `text` or `caption`."""
        named, header = dict(self.source.columns), [*map(fold, self.header)]
        if captions := [own for own in ("description", "caption", "text") if own in header]:
            named.setdefault("description", captions[0])
        if not self.has_ids:
            named["id"] = named["image"] = named.get("image", "image")
        first = self.parts[0]
        is_folder = not isinstance(first, ManagedTable) and self.place.is_folder()
        path = f"{self.source.path.rstrip('/')}/{_glob(self.place, self.parts)}" if is_folder else self.source.path
        return MetadataSource(path=path, table=self.source.table, format=self.source.format, columns=named)


def _glob(folder: StoragePath, files: Sequence[InputFile]) -> str:
    """A data set's folder also has a README, which is no table."""
    depths = sorted({folder.relative(file.path.uri).count("/") for file in files})
    return "{" + ",".join("*/" * depth + "*.parquet" for depth in depths) + "}"


def find_media_table(session: Session, source: MediaSource, key: str) -> MediaTable | None:
    """Parquet files are the table only where no media file lies beside them."""
    place = session.at("." if source.table else source.path)
    if not (parts := managed_table(session, source, key)):
        for uri, size, modified, kind in entries(place):
            if kind in MEDIA or kind == SHARD:
                return None
            parts += [InputFile(place.at(uri), size, modified)] if kind == "parquet" and size else []
    return MediaTable(source, key, parts, place) if parts else None
