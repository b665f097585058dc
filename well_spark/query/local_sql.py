"""SQL on the driver, over tables that need not fit in its memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from well_spark.dataframes.cluster import Batches
from well_spark.query.user_tables import write_table


@contextmanager
def database(**tables: tuple[pa.Schema, Batches]) -> Iterator[duckdb.DuckDBPyConnection]:
    """Opens DuckDB with a view of each table. They go to a temporary folder, since other people share the output."""
    with (
        tempfile.TemporaryDirectory(prefix="well-spark-") as folder,
        duckdb.connect(config={"memory_limit": "1GB", "temp_directory": folder}) as engine,
    ):
        for name, (schema, batches) in tables.items():
            write_table(path := Path(folder, f"{name}.parquet"), schema, batches)
            engine.read_parquet(str(path)).create_view(name)
        yield engine
