"""Our own Parquet tables. What Arrow can tell of one costs no Spark job."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.spark import cluster
from well_spark.spark.cluster import Batches, Step
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.parquet_files import footers, pieces_of, read_pieces
from well_spark.storage.wide_rows import size_batches
from well_spark.vectors import batch_rows

MOST_READ_HERE = 2**32  # bytes; past this, the cluster's cores are worth starting Spark for


def files_of(folder: Place, batches: Sequence[str] | None = None) -> list[InputFile]:
    return [
        file for part in ([folder] if batches is None else [folder / name for name in batches]) for file in part.files()
    ]


def read_table(folder: Place, batches: Sequence[str] | None = None) -> DataFrame:
    reader = folder.spark.read
    if first := next(folder.walk(("_", ".")), None):
        stored = next(footers([InputFile(folder.at(first[0]), *first[1:])]))
        reader = reader.schema(from_arrow_schema(stored.schema.to_arrow_schema()))
    return reader.parquet(*([folder.literal] if batches is None else [(folder / name).literal for name in batches]))


def count_rows(folder: Place) -> int:
    return sum(footer.num_rows for footer in footers(folder.files()))


def is_near(folder: Place, most: int = MOST_READ_HERE) -> bool:
    return folder.arrow is not None and folder.size() <= most


def look_up(folder: Place, columns: Sequence[str], ids: pa.Array, work: Step = iter, width: int = 1) -> Batches:
    """What `work` makes of the rows of a few items, in batches sized for `width` values a row."""
    if not is_near(folder):
        size_batches(folder.spark, width)
        wanted = F.broadcast(cluster.from_arrow(folder.spark, pa.table({"id": ids})))
        rows = read_table(folder).select(*columns).join(wanted, "id", "semi")
        return cluster.fetch(rows.mapInArrow(lambda found: cluster.parcelled(work(found)), cluster.PARCELS), 0)
    return work(read_pieces(pieces_of(folder.files()), columns, ids, batch_rows(width)))
