"""What is learned from a sample is kept while the training items that it was drawn from still stand for today's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Build
from well_spark.learning.arrays import Ints
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.storage.tables import as_frame, read_whole

GROWN = 1.25  # times the training items, either way
CHANGED = 0.1  # the share of a sample, or of a detector's labels, that may have come, changed or gone
SAMPLE = "items.parquet"  # `id, digest`


class Standing(NamedTuple):
    why_not: str | None = None
    stale: Ints | None = None  # the sample's rows whose items have changed or are gone, if that has to be found anew


def is_about(then: float, now: float) -> bool:
    return then / GROWN <= now <= then * GROWN


def standing(
    job: Build[Any], touched: pa.Array | None, today: Callable[[pa.Array], pa.Table], then: int, now: int
) -> Standing:
    """`today` gives some items' `id, digest, split`. There were so many training items `then`."""
    if not is_about(then, now):
        return Standing(f"the training items have gone from {then:,} to {now:,}")
    (sample,) = read_whole(job.folder(job.artefact) / SAMPLE, ["id", "digest"])
    ids = sample["id"].combine_chunks()
    if touched is not None and EXCLUDED.name not in job.changed and not pc.any(pc.is_in(ids, touched)).as_py():
        return Standing()
    rows = today(ids)
    numbered = sample.append_column("row", pa.array(np.arange(len(sample))))
    stale = np.sort(numbered.join(rows.select(["id", "digest"]), ["id", "digest"], join_type="left anti")["row"])
    if len(rows.filter(pc.field("split") == "test")):
        return Standing("items that were learned from are test items now")
    if len(stale) and job.has(EXCLUDED) and not allowed(job, as_frame(job.spark, ids.take(stale)), "semi").isEmpty():
        return Standing("items that were learned from are taken down")
    if len(stale) > CHANGED * len(sample):
        return Standing("many items that were learned from have changed or are gone")
    return Standing(stale=stale)
