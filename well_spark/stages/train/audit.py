"""Each web label that was trained on, with its final weight, its probability of being right, and what shows instead."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job, Nothing
from well_spark.artefacts.sources import read_detectors
from well_spark.dataframes.cluster import from_arrow
from well_spark.dataframes.scoring import TAG_SCHEMA, tag_rows
from well_spark.stages.incremental.changes import Update, touched
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.items import COLLECTION, scan_items
from well_spark.stages.train.fits import FITS, unnested
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.store import SCHEMA
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.tables import fits_on_driver, read_whole
from well_spark.storage.task_files import write_here
from well_spark.training.task import JUDGED

_MOST_JOINED_HERE = 2**23  # stored bytes of labels


def _audit(job: Build[Nothing]) -> Nothing:
    """An item that has changed since its detector was trained loses its rows."""
    if Update(job, touched(job, FEATURES, ITEMS)).ids is not None:
        job.key = None if job.replaces else job.manifest(AUDIT).key
        return Nothing()
    is_behind, has_groups = job.about(NEGATIVE_SAMPLE).is_behind, job.manifest(DETECTORS).facts.get("groups")
    if fits_on_driver(job.folder(LABELS), _MOST_JOINED_HERE) and not (is_behind or has_groups):
        write_here([_joined_here(job)], job.draft)
        return Nothing()
    judged = job.table(FITS, SCHEMA).select(
        "concept", F.inline(F.arrays_zip(*(F.col(old).alias(new) for old, new in JUDGED.items())))
    )
    judged = judged.join(job.table(FEATURES, "id string"), "id", "semi") if is_behind else judged
    _with_instead(job, job.table(LABELS).join(judged, ["id", "concept"])).write.parquet(job.draft.uri)
    return Nothing()


def _joined_here(job: Job) -> pa.Table:
    labels = pa.concat_tables(read_whole(job.folder(LABELS)), promote_options="permissive")
    judged = pa.concat_tables(unnested(fits, JUDGED) for fits in read_whole(job.folder(FITS), ["concept", *JUDGED]))
    # Arrow joins no table that has lists.
    places = labels.select(["id", "concept"]).append_column("place", pa.array(np.arange(len(labels))))
    judged = judged.join(places, ["id", "concept"], join_type="inner").sort_by("place")
    rows = labels.take(judged["place"]).append_column("weight", judged["weight"])
    return rows.append_column("plausibility", judged["plausibility"]).append_column(
        "instead", pa.nulls(len(rows), "string")
    )


def _with_instead(job: Job, labels: DataFrame) -> DataFrame:
    if not job.manifest(DETECTORS).facts.get("groups"):
        return labels.withColumn("instead", F.lit(None).cast("string"))
    detectors = read_detectors(job.folder(DETECTORS))
    grouped = detectors.only([at for at, one in enumerate(detectors.catalogue.concepts) if one.group])
    members = pa.table({"concept": grouped.concepts, "group": [one.group for one in grouped.catalogue.concepts]})
    groups = F.broadcast(from_arrow(job.spark, members))
    scan = scan_items(job, grouped, False, None, labels.join(groups, "concept").select("id").distinct())
    shown = scan(partial(tag_rows, grouped), TAG_SCHEMA).join(groups, "concept")
    both = labels.join(groups, "concept", "left").join(
        shown.withColumnRenamed("concept", "shown"), ["id", "group"], "left"
    )
    return both.select(*labels.columns, F.nullif("shown", "concept").alias("instead"))


AUDIT = Artefact(
    "audit",
    "train",
    _audit,
    Nothing,
    (FITS, DETECTORS),
    (LABELS, NEGATIVE_SAMPLE, EXCLUDED, *COLLECTION),
    when=FITS.when,
)
