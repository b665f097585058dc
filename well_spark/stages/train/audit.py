"""Each web label that was trained on, with its final weight, its chance of being right, and what shows instead."""

from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.spark.cluster import from_arrow
from well_spark.spark.scoring import TAG_SCHEMA, tag_rows
from well_spark.stages.detectors import COLLECTION, scan_items
from well_spark.stages.job import Artefact, Build, Job, Nothing
from well_spark.stages.match.labels import LABELS
from well_spark.stages.sources import read_detectors
from well_spark.stages.train.fits import FITS, SCHEMA
from well_spark.stages.train.tables import DETECTORS


def _audit(job: Build[Nothing]) -> Nothing:
    columns = (F.col("label_ids").alias("id"), F.col("belief").alias("weight"), F.col("plausibility"))
    judged = job.table(FITS, SCHEMA).select("concept", F.inline(F.arrays_zip(*columns)))
    _with_instead(job, job.table(LABELS).join(judged, ["id", "concept"])).write.parquet(job.draft.uri)
    return Nothing()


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


AUDIT = Artefact("audit", "train", _audit, Nothing, (FITS, LABELS, DETECTORS, *COLLECTION), when=FITS.when)
