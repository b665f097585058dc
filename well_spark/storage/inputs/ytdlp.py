"""A yt-dlp download folder: each video has its metadata in NAME.info.json beside it."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from well_spark.spark.columns import trimmed
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.listing import SIDECAR, list_files, name_of
from well_spark.storage.inputs.rows import as_rows
from well_spark.storage.inputs.whole_files import dealt, open_file
from well_spark.storage.scratch import Scratch
from well_spark.text.settings import TEXT_FIELDS

_FIELDS = ("file", "id", *TEXT_FIELDS, "type", "site", "ext", "problem")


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

    @property
    def site(self) -> str | None:
        """One extractor serves all sites that yt-dlp does not know."""
        return self.webpage_url_domain if self.extractor_key in (None, "Generic") else self.extractor_key


def read_ytdlp(folder: Place, scratch: Scratch) -> DataFrame:
    table = sidecars(list_files(folder, scratch), folder.is_local).where("type = 'video'")
    cells = {name: F.col(name) for name in ("id", *TEXT_FIELDS)}
    return as_rows(table, cells, name_of(F.col("file")), F.col("problem"))


def sidecars(files: DataFrame, is_local: bool) -> DataFrame:
    """An id that two sites use becomes SITE:ID for both."""
    own = dealt(files.where(F.col("kind") == SIDECAR).select("file", "bytes"), is_local)
    records = own.mapInArrow(_read, ", ".join(f"{name} string" for name in _FIELDS)).withColumn(
        "id", trimmed(F.col("id"))
    )
    namesakes = Window.partitionBy("id", "type")
    is_shared = F.min("site").over(namesakes) != F.max("site").over(namesakes)
    return records.withColumn("id", F.when(is_shared, F.concat_ws(":", "site", "id")).otherwise(F.col("id")))


def _read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(dict.fromkeys(_FIELDS, pa.string()))
    for batch in batches:
        yield pa.RecordBatch.from_pylist([_record(row) | {"file": row["file"]} for row in batch.to_pylist()], schema)


def _record(row: dict[str, Any]) -> dict[str, Any]:
    try:
        with open_file(row) as file:
            info = _Info.model_validate_json(file.read())
    except ValidationError:
        return {"type": "video", "problem": "not a whole .info.json file with an id"}
    except OSError as error:
        return {"type": "video", "problem": f"an executor cannot open it ({error.strerror})"}
    return info.model_dump() | {"tags": ", ".join(filter(None, info.tags or [])), "site": info.site}
