import numpy as np
import pytest

from well_spark.dataframes import repeats


@pytest.mark.parametrize("most", [300, 3000], ids=["one bucket", "several"])
def test_one_repeated_id_is_found_wherever_its_rows_are(spark, monkeypatch, most):
    monkeypatch.setattr(repeats, "_BUCKET_ROWS", 1000)
    rows = spark.range(299, numPartitions=2).selectExpr("string(id) id")
    assert not repeats.may_repeat(rows, most)
    assert not repeats.may_repeat(rows.where("false"), most)
    for again in np.random.default_rng(0).choice(299, 3):
        assert repeats.may_repeat(rows.union(rows.where(f"id = '{again}'")), most)
