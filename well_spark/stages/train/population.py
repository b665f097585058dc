"""The items that training learns from. Where they are few, the driver finds them without Spark."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.core.hashing import UPLOAD_KEYS, lowest_keys, rows_in_share, sampling_keys
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import is_test
from well_spark.dataframes.sampling import hash_sample, in_share
from well_spark.stages.match.items import ITEMS, good_items, good_table, take_listed, with_items
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.overlap import OVERLAP, is_small, take_items_with
from well_spark.stages.pool.stage import DIGESTS, FEATURES, source_of
from well_spark.storage.lookup import take_rows
from well_spark.storage.tables import Table, fits_on_driver
from well_spark.text.terms import EXPANSIONS
from well_spark.training.sample import Gatherable, Population

_NAMED = pa.schema(dict.fromkeys(("id", "concept", "matcher"), pa.string()))


def learnable(job: Job) -> DataFrame:
    """`id, digest, split, length` and UPLOAD_KEYS of the items that have features and are no test items."""
    items = with_items(job, job.table(source_of(job, job.config.train.segments), DIGESTS)).where(~is_test())
    return items.select("id", F.xxhash64("id", "digest", "text").alias("digest"), "split", "length", *UPLOAD_KEYS)


def take_learnable(job: Job, ids: pa.Array | None) -> pa.Table:
    """The rows of `learnable`, on the driver."""
    rows = take_items_with(job, source_of(job, job.config.train.segments), ids)
    return rows.filter(~pc.field("split").isin(["test"]))


def training_items(job: Job) -> int:
    return job.about(OVERLAP).listed - job.about(OVERLAP).tests if job.has(ITEMS) else job.about(FEATURES).items


def labelled_splits(job: Job) -> list[str]:
    """Ready labels often cover one split only. The items of another are then unknown, not negative."""
    if not (job.has(ITEMS) and job.about(LABELS).given):
        return []
    if is_small(job) and fits_on_driver(job.folder(LABELS)):
        ids = Table(job.folder(LABELS), ["id"]).take(
            lambda batches: (pa.record_batch({"id": one["id"].unique()}) for one in batches), None
        )
        splits = take_listed(job, pa.chunked_array([one["id"] for one in ids], pa.string()).unique())["split"]
        return sorted({*splits.fill_null("train").unique().to_pylist()} - {"test"})
    labelled = good_items(job).where(~is_test()).join(job.table(LABELS), "id", "semi")
    return sorted(row[0] for row in labelled.select(F.coalesce("split", F.lit("train"))).distinct().collect())


def labels_among(job: Job, ids: pa.Array) -> pa.Table:
    return take_rows(job.folder(LABELS), _NAMED, ids)


def matches_among(job: Job, ids: pa.Array) -> pa.Table:
    """Their labels, without those of expansion terms."""
    return labels_among(job, ids).filter(~pc.field("matcher").isin(list(EXPANSIONS)))


def population_of(job: Job, features: Gatherable, splits: list[str]) -> Population:
    """Those that may be negatives: of these `splits`, if any are given."""
    settings, seed = job.config.train, job.config.seed
    columns = ["id", "digest", *([] if job.about(LABELS).given else ["length"])]
    beside = partial(_words, job) if job.has(ITEMS) else None, partial(matches_among, job)
    if is_small(job):
        rows = take_learnable(job, None)
        rows = rows.filter(rows["length"].is_valid()) if job.has(ITEMS) else rows
        rows = rows.filter(pc.is_in(rows["split"].fill_null("train"), pa.array(splits))) if splits else rows
        rows = rows_in_share(rows, settings.share, seed)
        return Population(
            features, len(rows), partial(lowest_keys, rows.select(columns), sampling_keys(rows["id"], seed)), *beside
        )
    items = learnable(job).where("length is not null") if job.has(ITEMS) else learnable(job)
    items = items.where(F.coalesce("split", F.lit("train")).isin(*splits)) if splits else items
    items = in_share(items.select(*columns), settings.share, seed)
    size = items.count() if splits or settings.share < 1 else training_items(job)
    return Population(features, size, lambda count: hash_sample(items, count, size, seed), *beside)


def _words(job: Job, ids: pa.Array, most: int) -> pa.Table:
    return pa.Table.from_batches(good_table(job, "words").take(partial(_cut, most), ids))


def _cut(most: int, batches: Batches) -> Batches:
    return (batch.set_column(1, "words", pc.utf8_slice_codeunits(batch["words"], 0, most)) for batch in batches)
