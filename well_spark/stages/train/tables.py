"""What training leaves for users: the detectors, and the tables beside them."""

from collections.abc import Callable

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.detectors import assemble, to_files
from well_spark.formats import npz
from well_spark.learning.trust.quality import ENOUGH, REMEDIES
from well_spark.spark.training.task import trained_of
from well_spark.stages.job import Artefact, Build, Job, Nothing
from well_spark.stages.match.labels import LABELS
from well_spark.stages.train.background import BACKGROUND, load_sample, load_shared
from well_spark.stages.train.fits import FITS, SCHEMA, fits_in

BASES_FILE = "detectors.npz"


def _detectors(job: Build[Nothing]) -> Nothing:
    fits = job.about(FITS)
    found = {row["concept"]: trained_of(row) for row in fits_in(job.folder(FITS), "record", "weights", "bias")}
    detectors = assemble(
        [found[name] for name in fits.concepts], fits.skipped, load_shared(job), fits.features, fits.method
    )
    for name, file in to_files(detectors).items():
        (job.draft / name).write(file)
    job.key, records = detectors.digest, detectors.catalogue.concepts
    job.facts["from_meaning_alone"] = sum(one.rests_on == ["meaning"] for one in records)
    job.facts |= {verdict.replace(" ", "_"): sum(one.verdict == verdict for one in records) for verdict in REMEDIES}
    if estimates := [one.precision for one in records if one.precision and one.matches >= ENOUGH]:
        job.facts["label_precision"] = float(np.mean(estimates))
    return Nothing()


def _bases(job: Build[Nothing]) -> Nothing:
    """Each detector before its marks, for a review."""
    found = {row["concept"]: row["base"] for row in fits_in(job.folder(FITS), "base")}
    (job.draft / BASES_FILE).write(npz(rows=np.array([found[name] for name in job.about(FITS).concepts])))
    return Nothing()


def _history(job: Job, fits: DataFrame) -> DataFrame:
    points = fits.select("concept", "stopped_at", F.posexplode("history").alias("iteration", "point"))
    return points.select("concept", "iteration", "point.*", (F.col("iteration") == F.col("stopped_at")).alias("chosen"))


def _audit(job: Job, fits: DataFrame) -> DataFrame:
    """Each web label that was trained on, with its final weight and its chance of being right."""
    columns = (F.col("label_ids").alias("id"), F.col("belief").alias("weight"), F.col("plausibility"))
    return job.table(LABELS).join(fits.select("concept", F.inline(F.arrays_zip(*columns))), ["id", "concept"])


def _missing(job: Job, fits: DataFrame) -> DataFrame:
    """Unmatched background items that look like the concept."""
    names = {"missing_rows": "row", "missing_scores": "score", "missing_probabilities": "probability"}
    found = fits.select("concept", F.inline(F.arrays_zip(*(F.col(old).alias(new) for old, new in names.items()))))
    return found.join(load_sample(job).numbered(fits), "row").select("id", "concept", "score", "probability")


def _questions(job: Job, fits: DataFrame) -> DataFrame:
    asked = fits.select("concept", F.posexplode("questions").alias("place", "row"))
    return asked.join(load_sample(job).numbered(fits), "row").select(
        "id", "concept", (F.col("place") + 1).alias("rank")
    )


def _of_fits(name: str, make: Callable[[Build[Nothing]], Nothing], *more: Artefact) -> Artefact[Nothing]:
    return Artefact(name, "train", make, Nothing, (FITS, BACKGROUND, *more), when=FITS.when)


def _table(name: str, rows: Callable[[Job, DataFrame], DataFrame], *more: Artefact) -> Artefact[Nothing]:
    def make(job: Build[Nothing]) -> Nothing:
        rows(job, job.table(FITS, SCHEMA)).write.parquet(job.draft.uri)
        return Nothing()

    return _of_fits(name, make, *more)


DETECTORS, BASES = _of_fits("detectors", _detectors), _of_fits("_work/before_marks", _bases)
HISTORY, AUDIT = _table("history", _history), _table("audit", _audit, LABELS)
MISSING, QUESTIONS = _table("missing", _missing), _table("questions", _questions)
