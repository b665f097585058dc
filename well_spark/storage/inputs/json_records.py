"""JSON Lines: one object a line."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.spark.columns import trimmed
from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.columns import Columns
from well_spark.storage.inputs.rows import as_rows, check_utf8, text_lines


def read_json_lines(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    check_utf8(files, columns.key)
    lines = text_lines(files).where(trimmed(F.col("value")).isNotNull())
    # Values are read as text, so that an id of 19 digits is not rounded.
    table = lines.withColumn("record", F.from_json("value", "map<string,string>"))
    keys = [row.key for row in table.select(F.explode("record")).select("key").distinct().take(10_000)]
    if not keys or files[0].path.read(100).lstrip().startswith(b"["):
        raise InputError(f"{files[0].path}: not JSON Lines. Write one JSON object on each line.")
    spellings = {name: [keys[at] for at in places] for name, places in columns.positions(keys, source.columns).items()}
    others = [key for key in keys if not any(key in found[1:] for found in spellings.values())]
    columns.locate(sorted(others), source.columns, source.path)
    cells = {
        name: F.coalesce(*(F.try_element_at("record", F.lit(key)) for key in found))
        for name, found in spellings.items()
    }
    if "tags" in cells:
        cells["tags"] = _joined(cells["tags"])
    return [as_rows(table, cells, F.col("value"), F.when(F.col("record").isNull(), "not a JSON object"))]


def _joined(tags: Column) -> Column:
    listed = F.when(tags.startswith("["), F.array_join(F.from_json(tags, "array<string>"), ", "))
    return F.coalesce(listed, tags)
