"""The YFCC100M dump, in both of its layouts."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import MetadataSource, TableSource
from well_spark.dataframes.cluster import IS_SPARK_3
from well_spark.inputs.columns import Columns
from well_spark.inputs.rows import as_rows, text_lines
from well_spark.storage.filesystem import InputFile
from well_spark.text.settings import TEXT_FIELDS

# Each field's index, in the layouts with 23 and with 25 columns.
_COLUMNS = {
    "id": (0, 1),
    "uploader": (1, 3),
    "title": (6, 8),
    "description": (7, 9),
    "tags": (8, 10),
    "marker": (22, 24),
}


def read_yfcc(files: Sequence[InputFile], source: TableSource, columns: Columns) -> list[DataFrame]:
    # A lone carriage return inside a line does not end it.
    lines = text_lines(files, separator="\n").where(~F.col("value").isin("", "\r"))
    table = lines.withColumn("cells", F.split("value", "\t"))
    width = F.size("cells")

    def cell(name: str) -> Column:
        return F.get("cells", F.when(width == 25, _COLUMNS[name][1]).otherwise(_COLUMNS[name][0]))

    if isinstance(source, MetadataSource) and source.videos_only:
        table = table.where(~width.isin(23, 25) | cell("marker").startswith("1"))
    cells = {"id": cell("id"), "uploader": cell("uploader")} | {name: _decoded(cell(name)) for name in TEXT_FIELDS}
    problem = F.when(~width.isin(23, 25), "not the 23 or 25 tab-separated columns of YFCC100M")
    return [as_rows(table, cells, F.col("value"), problem)]


def _decoded(text: Column) -> Column:
    # A percent sign that starts no escape stands for itself.
    mended = F.url_decode(F.regexp_replace(text, "%(?![0-9A-Fa-f]{2})", "%25"))
    return mended if IS_SPARK_3 else F.coalesce(F.try_url_decode(text), mended)
