"""The config's sections that point at input files."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from well_spark.text.settings import Location, Section

Format = Literal["csv", "tsv", "jsonl", "parquet", "yfcc", "ytdlp", "subtitles", "json", "delta", "iceberg"]
ColumnName = Literal[
    "id",
    "title",
    "description",
    "tags",
    "split",
    "uploader",
    "features",
    "concept",
    "score",
    "label",
    "bag",
    "candidates",
    "other",
    "start",
    "end",
    "image",
]


class Source(Section):
    """A section whose path may stand alone: `truth: truth.csv`."""

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class FolderSource(Source):
    path: Location


class TextSource(Source):
    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("there is no such encoding; try utf-8, windows-1252 or utf-16") from None


class SubtitleSource(TextSource):
    path: Location


class Tabular(Source):
    path: Location  # if `table` is given, this repeats its name, for messages
    table: Location | None = None  # in Spark's catalog

    @model_validator(mode="before")
    @classmethod
    def _path_or_table(cls, value: Any) -> Any:
        if not (isinstance(value, dict) and value.get("table")):
            return value
        if value.get("path", value["table"]) != value["table"]:
            raise ValueError("give either path or table")
        return value | {"path": value["table"]}


class MediaSource(Tabular):
    """Files in a folder, or a table whose column `image` holds their bytes or their paths."""

    format: Literal["delta", "iceberg"] | None = None  # None: detected from what the path holds
    columns: dict[ColumnName, str] = {}
    file_systems: list[Location] = []  # on which a table's paths are opened, beside the table's own


class TableSource(TextSource, Tabular):
    format: Format | None = None  # None: detected from each file's extension
    columns: dict[ColumnName, str] = {}  # our name -> the name in the file
    quote: Annotated[str, Field(max_length=1)] = '"'


class MetadataSource(TableSource):
    videos_only: bool = False

    @model_validator(mode="after")
    def _videos_only_needs_yfcc(self) -> "MetadataSource":
        if self.videos_only and self.format != "yfcc":
            raise ValueError("videos_only needs format: yfcc, the one format that marks videos")
        return self


class FeatureSource(Tabular):
    format: Literal["delta", "iceberg"] | None = None  # None: detected from what the path holds
    columns: dict[ColumnName, str] = {}
    encoder: str | None = None  # what made the features; detectors refuse features of another encoder
    model: Location | None = None  # the vision-language model whose image embeddings they are


class ConceptSource(TextSource):
    path: Location | None = None
    discover: Annotated[int, Field(ge=1, le=5000)] | None = None

    @model_validator(mode="after")
    def _path_or_discover(self) -> "ConceptSource":
        if (self.path is None) == (self.discover is None):
            raise ValueError("give either path or discover")
        return self
