"""What training leaves for users: the detectors, and the tables beside them."""

from collections.abc import Callable

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.assembly import Assembly, Trained
from well_spark.detectors import to_files
from well_spark.formats import npz
from well_spark.learning.trust.quality import ENOUGH, REMEDIES
from well_spark.spark.training.task import trained_of
from well_spark.stages.job import Artefact, Build, Job, Nothing, Source
from well_spark.stages.judge.heard import HEARD, load_heard
from well_spark.stages.judge.rounds import Rounds
from well_spark.stages.match.concepts import CONCEPTS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import DESCRIBED
from well_spark.stages.train.background import BACKGROUND, load_sample
from well_spark.stages.train.fits import FITS, SCHEMA, fits_in
from well_spark.stages.train.meanings import MEANINGS, meanings_of

BASES_FILE = "detectors.npz"


def trained_in(job: Job) -> list[Trained]:
    found = {row["concept"]: trained_of(row) for row in fits_in(job.folder(FITS), *Trained._fields)}
    return [found[name] for name in job.about(FITS).concepts]


def _detectors(job: Build[Nothing]) -> Nothing:
    fits, trained = job.about(FITS), trained_in(job)
    sample, group_of = load_sample(job), {concept.name: concept.group for concept in job.read(CONCEPTS)}
    assembly = Assembly(sample.shared, sample.background, meanings_of(job), group_of, not job.about(LABELS).given)
    if job.has(HEARD):
        trained = Rounds(trained, sample.background, job.about(HEARD).model).corrected(load_heard(job))
    detectors = assembly.detectors(trained, fits.skipped, fits.features, fits.method)
    for name, file in to_files(detectors).items():
        (job.draft / name).write(file)
    job.key, records = detectors.digest, detectors.catalogue.concepts
    job.facts["groups"] = len(detectors.groups)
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


def _of_fits(name: str, make: Callable[[Build[Nothing]], Nothing], *more: Source) -> Artefact[Nothing]:
    return Artefact(name, "train", make, Nothing, (FITS, BACKGROUND, *more), when=FITS.when)


def _table(name: str, rows: Callable[[Job, DataFrame], DataFrame]) -> Artefact[Nothing]:
    def make(job: Build[Nothing]) -> Nothing:
        rows(job, job.table(FITS, SCHEMA)).write.parquet(job.draft.uri)
        return Nothing()

    return _of_fits(name, make)


DETECTORS = _of_fits("detectors", _detectors, LABELS, CONCEPTS, MEANINGS, DESCRIBED, HEARD)
BASES, HISTORY = _of_fits("_work/before_marks", _bases), _table("history", _history)
MISSING, QUESTIONS = _table("missing", _missing), _table("questions", _questions)
