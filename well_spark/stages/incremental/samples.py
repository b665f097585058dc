"""A model that was fitted on a sample is kept as long as that sample still represents the training items."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Build
from well_spark.learning.arrays import Ints
from well_spark.stages.ingest.exclusion import EXCLUDED, is_any_excluded
from well_spark.storage.tables import read_whole

_MAX_GROWTH = 1.25  # the factor by which the number of training items may grow or shrink
CHANGED = 0.1  # the share of a sample, or of a detector's labels, that may have been added, changed or removed
SAMPLE = "items.parquet"  # `id, digest`


class Validity(NamedTuple):
    why_not: str | None = None  # why the sample is no longer valid
    stale: Ints | None = None  # the sample's rows whose items have changed or are gone; None if they are as before


def is_about(then: float, now: float) -> bool:
    return then / _MAX_GROWTH <= now <= then * _MAX_GROWTH


def standing(
    job: Build[Any], touched: pa.Array | None, today: Callable[[pa.Array], pa.Table], then: int, now: int
) -> Validity:
    """Whether the stored sample is still valid.

    `today` gives some items' current `id, digest, split`. `then` and `now` count the training items.
    """
    if not is_about(then, now):
        return Validity(f"the training items have gone from {then:,} to {now:,}")
    (sample,) = read_whole(job.folder(job.artefact) / SAMPLE, ["id", "digest"])
    ids = sample["id"].combine_chunks()
    if EXCLUDED.name in job.changed and is_any_excluded(job, ids):
        return Validity("items that they learned from were taken down")
    if touched is not None and not pc.any(pc.is_in(ids, touched)).as_py():
        return Validity()
    rows = today(ids)
    numbered = sample.append_column("row", pa.array(np.arange(len(sample))))
    stale = np.sort(numbered.join(rows.select(["id", "digest"]), ["id", "digest"], join_type="left anti")["row"])
    if len(rows.filter(pc.field("split") == "test")):
        return Validity("items that they learned from are test items now")
    if len(stale) > CHANGED * len(sample):
        return Validity("many items that they learned from have changed or gone")
    return Validity(stale=stale)
