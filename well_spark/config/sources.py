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
    """A file, a folder, a glob or a URI."""


class TextSource(Source):
    encoding: str = "utf-8"
    """The encoding of text files, such as `windows-1252`."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("there is no such encoding; try utf-8, windows-1252 or utf-16") from None


class SubtitleSource(TextSource):
    path: Location
    """A file, a folder, a glob or a URI."""


class Tabular(Source):
    path: Location
    """A file, a folder, a glob or a URI."""
    table: Location | None = None
    """A table in Spark's catalog, in place of `path`."""

    @model_validator(mode="before")
    @classmethod
    def _path_or_table(cls, value: Any) -> Any:
        if not (isinstance(value, dict) and value.get("table")):
            return value
        if value.get("path", value["table"]) != value["table"]:
            raise ValueError("give either path or table")
        return value | {"path": value["table"]}  # so that messages can name it


class MediaSource(Tabular):
    """Files in a folder, or a table whose column `image` holds their bytes or their paths."""

    format: Literal["delta", "iceberg"] | None = None
    """By default it is found from the files."""
    columns: dict[ColumnName, str] = {}
    """Your own names for the columns, such as `{id: photo_id}`."""
    file_systems: list[Location] = []
    """Other file systems on which a table's paths may be opened, such as `[s3://pictures]`."""


class TableSource(TextSource, Tabular):
    format: Format | None = None
    """By default it is found from the files."""
    columns: dict[ColumnName, str] = {}
    """Your own names for the columns, such as `{id: photo_id}`."""
    quote: Annotated[str, Field(max_length=1)] = '"'
    """The quote of CSV files, or `''` if nothing is quoted."""


class MetadataSource(TableSource):
    videos_only: bool = False
    """Keep only the videos of the YFCC100M dump."""

    @model_validator(mode="after")
    def _videos_only_needs_yfcc(self) -> "MetadataSource":
        if self.videos_only and self.format != "yfcc":
            raise ValueError("videos_only needs format: yfcc, the one format that marks videos")
        return self


class FeatureSource(Tabular):
    format: Literal["delta", "iceberg"] | None = None
    """By default it is found from the files."""
    columns: dict[ColumnName, str] = {}
    """Your own names for the columns, such as `{id: photo_id}`."""
    encoder: str | None = None
    """Any name for what made the features. Detectors refuse features of another name."""
    model: Location | None = None
    """The vision-language model whose image embeddings they are. Training then uses zero-shot detectors too. It needs
    the `media` extra on the driver."""


class ConceptSource(TextSource):
    path: Location | None = None
    """A file, a folder, a glob or a URI."""
    discover: Annotated[int, Field(ge=1, le=5000)] | None = None
    """How many concepts to discover in the text, in place of `path`."""

    @model_validator(mode="after")
    def _path_or_discover(self) -> "ConceptSource":
        if (self.path is None) == (self.discover is None):
            raise ValueError("give either path or discover")
        return self
