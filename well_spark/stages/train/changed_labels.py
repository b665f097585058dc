"""What an incremental run's items change of each detector's labels, found without looking at any other item."""

from collections import Counter
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Build
from well_spark.artefacts.updates import is_gone
from well_spark.dataframes.cluster import Batches
from well_spark.stages.incremental.changes import touched
from well_spark.stages.ingest.exclusion import EXCLUDED, excluded
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS, take_listed
from well_spark.stages.pool.stage import source_of
from well_spark.stages.train.population import labels_among
from well_spark.storage.lookup import IDS, take_rows
from well_spark.storage.tables import Table

_LABELS_A_ROW = 1024


def changed_labels(job: Build[Any]) -> Counter[str] | None:
    """For each concept, how many of its labels are new, changed or gone.

    None if that is not known, or if every detector must be looked at: an item with a human label has changed, or one
    that was learned from is now a test item or is taken down.
    """
    source = source_of(job, job.config.train.segments)
    gone = excluded(job) if EXCLUDED.name in job.changed else []
    if (ids := touched(job, source, ITEMS)) is None or not all(isinstance(one, pa.Table) for one in gone):
        return None
    if job.has(HUMAN_LABELS) and len(take_rows(job.folder(HUMAN_LABELS), IDS, ids)):
        return None
    tests = take_listed(job, ids).filter(pc.field("split") == "test")["id"].combine_chunks()
    learnable = take_rows(job.folder(source), IDS, ids).filter(~pc.field("id").isin(tests))["id"].combine_chunks()
    fits = Table(job.folder(job.artefact), ["concept", "label_ids"], _LABELS_A_ROW)
    learned = list(fits.take(partial(_learned_among, ids, gone), None))
    if any(pc.any(pc.is_in(batch["id"], tests)).as_py() or is_gone(batch, gone).any() for batch in learned):
        return None
    both = (*learned, labels_among(job, learnable))
    pairs = pa.concat_tables(pa.table(one.select(["id", "concept"])) for one in both).group_by(["id", "concept"])
    names, counts = pc.value_counts(pairs.aggregate([])["concept"]).flatten()
    return Counter(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))


def _learned_among(ids: pa.Array, gone: list[pa.Table], fits: Batches) -> Batches:
    for batch in fits:
        lists = batch["label_ids"]
        pairs = pa.record_batch({"id": lists.flatten(), "concept": batch["concept"].take(lists.value_parent_indices())})
        yield pairs.filter(pc.or_(pc.is_in(pairs["id"], ids), is_gone(pairs, gone)))
