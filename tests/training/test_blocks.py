from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from well_spark.learning.settings import TrainSettings
from well_spark.training.blocks import LabelCounts, pack_blocks
from well_spark.training.on_spark import capped


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=200), st.integers(1, 8))
def test_blocks_hold_each_concept_once_within_the_budget(sizes, slots):
    counts = {str(at): LabelCounts(str(at), labels=size, kept=size) for at, size in enumerate(sizes)}
    sample = SimpleNamespace(ids=range(1000), negative_sample=SimpleNamespace(rows=range(1000), width=256))
    blocks = pack_blocks(list(counts.values()), sample, TrainSettings(block_mb=8), slots)
    assert sorted(name for block in blocks for name in block) == sorted(counts)
    assert len(blocks) >= min(slots, len(sizes))
    assert all(sum(counts[name].block_bytes(256) for name in block) <= 8 * 2**20 for block in blocks)


def test_spark_caps_labels_as_a_sort_does(spark):
    rng = np.random.default_rng(0)
    rows = [
        (name, str(at), rng.random(), int(rng.random() < 0.05), "term" if rng.random() < 0.5 else None, None)
        for name in "ab"
        for at in range(300)
    ]
    labels = spark.createDataFrame(
        rows, "concept string, id string, confidence double, trusted int, expansion string, row int"
    )
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "70")
    kept = capped(labels, 40, 0).select("concept", "id").collect()
    rows.sort(key=lambda row: (not row[3], row[4] is not None, -row[2]))
    assert sorted(kept) == sorted(row[:2] for name in "ab" for row in [row for row in rows if row[0] == name][:40])
