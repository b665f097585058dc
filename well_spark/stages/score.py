"""score: every detector on every item that is to be scored."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.detectors import FILES, Detectors, from_files, opening
from well_spark.errors import InputError
from well_spark.formats import FORMAT_VERSION, fingerprint
from well_spark.provenance import check_features
from well_spark.spark.columns import is_test
from well_spark.spark.features import MOST_HELD_IDS
from well_spark.spark.scoring import Limits, merged, own_words, scored, scored_segments
from well_spark.stages.job import Job
from well_spark.stages.match.scan import good_items
from well_spark.stages.meanings import described_features
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import TIMELINES, pooled_features, table_of
from well_spark.storage.tables import count_rows
from well_spark.storage.wide_rows import size_batches


def detectors_folder(job: Job) -> Place:
    if job.config.detectors is None:
        job.output.require("detectors")
        return job.output.folder("detectors")
    folder = job.session.at(job.config.detectors.path)
    folder = folder / "detectors" if (folder / "detectors").exists() else folder
    if not (folder / "detectors.json").exists():
        raise InputError(f"{folder}: no detectors here. Point `detectors.path` at a run's `detectors` folder.")
    return folder


def load_detectors(job: Job) -> Detectors:
    folder = detectors_folder(job)
    with opening(folder):
        return from_files({name: (folder / name).read() for name in FILES}, folder)


def held_out(job: Job) -> DataFrame | None:
    """The test items' ids; None where the metadata names no test split."""
    if job.config.metadata is None or not (count := job.output.require("items").facts["test_items"]):
        return None
    ids = good_items(job).where(is_test()).select("id")
    return F.broadcast(ids) if count <= MOST_HELD_IDS else ids


def score(job: Job) -> Manifest:
    features = job.output.require("features")
    text = job.output.require("items").key if job.config.metadata else None
    detectors = load_detectors(job)
    key = fingerprint(FORMAT_VERSION, features.key, text, detectors.digest, job.config.score)
    scores = job.output.build("scores", key, partial(_make, job, detectors, features))
    if job.output.manifest(TIMELINES):
        segments = job.output.build("segments", key, partial(_make_segments, job, detectors))
        scores.absorb(segments)
        scores.fresh |= segments.fresh
    else:
        job.output.remove("segments")
    return scores


def _make(job: Job, detectors: Detectors, features: Manifest, folder: Place) -> Manifest:
    settings = job.config.score
    check_features(detectors.catalogue.features, described_features(job))
    report, count = Manifest(), int(features.facts["items"])
    tests = held_out(job) if settings.items == "test" else None
    if tests is not None:
        count = job.output.table("features").join(tests, "id", "semi").count()
        listed = int(job.output.require("items").facts["test_items"])
        if count < listed:
            report.notes.append(f"{listed - count:,} of {listed:,} test items have no features, and so no scores.")

    limits = Limits(**settings.model_dump(exclude={"items"}))
    texts = texts_of(job, tests is not None) if has_own_words(job, detectors) else None
    size_batches(job.spark, table_of(job.output, detectors.on_segments).width)
    rows = scored(pooled_features(job.output, detectors.on_segments), tests, texts, detectors, limits)
    with job.work.on(count, "items"):
        rows.write.parquet(folder.uri)
    report.facts |= {"items": count, "scores": count_rows(folder)}
    report.details = {
        "concepts": detectors.concepts,
        "skipped": detectors.catalogue.skipped,
        "detectors": detectors.digest,
    }
    return report


def _make_segments(job: Job, detectors: Detectors, folder: Place) -> Manifest:
    settings = job.config.score
    limits, tests = (
        Limits(**settings.model_dump(exclude={"items"})),
        held_out(job) if settings.items == "test" else None,
    )
    rows = scored_segments(pooled_features(job.output, timed=True), tests, detectors, limits)
    if limits.top_per_concept or limits.top_per_item:
        rows = rows.join(job.output.table("scores"), ["id", "concept"], "semi")
    rows.write.parquet(folder.uri)
    return Manifest(facts={"segments": count_rows(folder)})


def has_own_words(job: Job, detectors: Detectors) -> bool:
    """Whether the items have text, and the detectors were trained knowing what it is worth."""
    items = job.output.manifest("items") if job.config.metadata else None
    return bool(items and items.facts.get("items_with_words", 1) and detectors.catalogue.format_version > 1)


def texts_of(job: Job, tests_only: bool = False) -> DataFrame:
    texts = own_words(good_items(job).where(is_test()) if tests_only else good_items(job))
    return merged(texts) if job.output.require("items").facts["repeated_ids"] else texts
