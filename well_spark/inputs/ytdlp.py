"""A yt-dlp download folder: each video has its metadata in NAME.info.json beside it."""

from typing import IO, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.columns import trimmed
from well_spark.inputs.listing import SIDECAR, list_files, name_of
from well_spark.inputs.rows import as_rows
from well_spark.inputs.whole_files import parse_files
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.scratch import Scratch
from well_spark.text.settings import TEXT_FIELDS

_SCHEMA = pa.schema(
    dict.fromkeys(("file", "id", *TEXT_FIELDS, "uploader", "type", "site", "ext", "problem"), pa.string())
)


class _Info(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    title: str | None = None
    description: str | None = None
    tags: list[str | None] | None = None
    type: str = Field("video", alias="_type")  # a playlist has such a file too
    extractor_key: str | None = None
    webpage_url_domain: str | None = None
    ext: str | None = None
    uploader_id: Any = None
    channel_id: Any = None

    @property
    def site(self) -> str | None:
        """One extractor serves all sites that yt-dlp does not know."""
        return self.webpage_url_domain if self.extractor_key in (None, "Generic") else self.extractor_key

    @property
    def uploader(self) -> str | None:
        """Two sites may give two people the same id."""
        own = self.uploader_id or self.channel_id
        return f"{self.site}:{own}" if own else None


def read_ytdlp(folder: StoragePath, scratch: Scratch) -> DataFrame:
    table = sidecars(list_files(folder, scratch), folder.is_local).where("type = 'video'")
    cells = {name: F.col(name) for name in ("id", *TEXT_FIELDS, "uploader")}
    return as_rows(table, cells, name_of(F.col("file")), F.col("problem"))


def sidecars(files: DataFrame, is_local: bool) -> DataFrame:
    """Parses the .info.json files. An id that two sites use becomes SITE:ID for both."""
    own = files.where(F.col("kind") == SIDECAR).selectExpr("file", "bytes", "'video' type")  # unless it says otherwise
    records = parse_files(own, is_local, _record, _SCHEMA).withColumn("id", trimmed(F.col("id")))
    namesakes = Window.partitionBy("id", "type")
    is_shared = F.min("site").over(namesakes) != F.max("site").over(namesakes)
    return records.withColumn("id", F.when(is_shared, F.concat_ws(":", "site", "id")).otherwise(F.col("id")))


def _record(file: IO[bytes]) -> dict[str, Any]:
    try:
        info = _Info.model_validate_json(file.read())
    except ValidationError:
        return {"problem": "not a whole .info.json file with an id"}
    tags = ", ".join(filter(None, info.tags or []))
    return info.model_dump() | {"tags": tags, "site": info.site, "uploader": info.uploader}
