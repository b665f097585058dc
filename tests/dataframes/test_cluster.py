import pyarrow as pa

from well_spark.dataframes.cluster import from_arrow


def test_rows_after_an_empty_chunk_reach_spark(spark):
    table = pa.table({"value": pa.chunked_array([[1], [], [2]], pa.int64())})
    assert sorted(row.value for row in from_arrow(spark, table).collect()) == [1, 2]
