"""Merges the timed keyframes of several feature sets into one timeline for each item."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import Batches, Step
from well_spark.dataframes.pooling import Keyframes
from well_spark.learning.video.bags import Bags
from well_spark.learning.video.timelines import Track, most_segments, timeline
from well_spark.model.vectors import batch_rows, to_timelines


def map_timelines(feature_sets: Sequence[Keyframes], work: Step, schema: str) -> DataFrame:
    """Applies `work` to batches of `id, features, start, end, segments`."""
    numbered = (
        one.rows.select("id", F.lit(at).alias("track"), "start", "end", "features")
        for at, one in enumerate(feature_sets)
    )
    rows = reduce(DataFrame.union, numbered).repartition("id").sortWithinPartitions("id", "track", "start", "end")
    assemble = partial(_timelines, [one.width for one in feature_sets])
    return rows.mapInArrow(lambda batches: work(assemble(batches)), schema)


def _keyframes(batches: Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(column.to_numpy(zero_copy_only=False) for column in batch.columns), strict=True)


def _timelines(widths: list[int], batches: Batches) -> Batches:
    held: dict[str, Bags] = {}
    count = 0
    for item, keyframes in groupby(_keyframes(batches), itemgetter(0)):
        tracks: dict[int, Track] = {}
        for _, track, *keyframe in keyframes:
            tracks.setdefault(track, Track(most_segments(sum(widths)))).add(*keyframe)
        held[item] = timeline([tracks.get(track) for track in range(len(widths))], widths)
        if (count := count + len(held[item].rows)) >= batch_rows(sum(widths)):
            yield _batch(held)
            held, count = {}, 0
    if held:
        yield _batch(held)


def _batch(held: dict[str, Bags]) -> pa.RecordBatch:
    items = Bags.joined(list(held.values()))
    return pa.record_batch(
        {"id": pa.array(list(held))} | to_timelines(items) | {"segments": items.sizes.astype(np.int32)}
    )
