"""score: every detector on every item that is to be scored."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.formats import FORMAT_VERSION, fingerprint
from well_spark.spark.cluster import Step
from well_spark.spark.columns import is_test
from well_spark.spark.features import MOST_HELD_IDS
from well_spark.spark.scoring import (
    Limits,
    best_of_concepts,
    map_items,
    merged,
    own_words,
    score_rows,
    score_schema,
    scored,
    scored_segments,
)
from well_spark.stages.detectors import check_fit, load_detectors
from well_spark.stages.job import Job
from well_spark.stages.match.scan import good_items
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import Manifest, Origin
from well_spark.storage.pooled import TIMELINES, pooled_features, table_of
from well_spark.storage.tables import count_rows, read_table
from well_spark.storage.task_files import write_in_tasks
from well_spark.storage.wide_rows import size_batches

MOST_ROWS = 10**11


def held_out(job: Job) -> DataFrame | None:
    """The test items' ids; None where the metadata names no test split."""
    if job.config.metadata is None or not (count := job.output.require("items").facts["test_items"]):
        return None
    ids = good_items(job).where(is_test()).select("id")
    return F.broadcast(ids) if count <= MOST_HELD_IDS else ids


def check_size(job: Job, concepts: int) -> None:
    settings, items = job.config.score, job.output.require("features").facts["items"]
    if settings.items == "test" and job.config.metadata:
        items = min(items, job.output.require("items").facts["test_items"] or items)
    rows = min(items * min(settings.top_per_item or concepts, concepts), concepts * (settings.top_per_concept or items))
    if rows > MOST_ROWS and settings.min_score is None and not settings.min_probability:
        raise InputError(
            f"{items:,.0f} items × {concepts:,} concepts give {rows:,.0f} scores; the limit is {MOST_ROWS:,}. "
            "Set `score.top_per_item`, `score.top_per_concept` or `score.min_probability`."
        )


def score(job: Job) -> Manifest:
    features = job.output.require("features")
    items = job.output.require("items") if job.config.metadata else Manifest()
    detectors = load_detectors(job)
    key = fingerprint(FORMAT_VERSION, features.key, items.key, detectors.digest, job.config.score)
    is_timed = job.output.manifest(TIMELINES) is not None
    if (scores := job.output.current("scores", key)) is None:
        check_size(job, len(detectors.bias))
        settings = fingerprint(detectors.digest, job.config.score, bool(items.facts.get("test_items")), is_timed)
        report = Manifest(key=key, notes=check_fit(job, detectors), fresh=True)
        report.origins = features.origins | items.origins | {"scores": Origin(settings=settings, parts=[])}
        scores = _score(job, detectors, report)
    if is_timed:
        segments = job.output.build("segments", key, partial(_make_segments, job, detectors))
        scores.absorb(segments)
        scores.fresh |= segments.fresh
    else:
        job.output.remove("segments")
    return scores


def _score(job: Job, detectors: Detectors, report: Manifest) -> Manifest:
    output, limits = job.output, _limits(job)
    output.check_ours("scores")
    earlier = output.manifest("scores")
    new = None if detectors.on_segments else _new_batches(job, earlier, report)
    features, tests = pooled_features(output, detectors.on_segments, new), _tests(job)
    count = features.ids.count() if tests is None else features.ids.join(tests, "id", "semi").count()
    texts = texts_of(job, tests is not None) if has_own_words(job, detectors) else None
    if texts is not None and new:
        texts = texts.join(features.ids, "id", "semi")
    size_batches(job.spark, table_of(output, detectors.on_segments).width)
    folder, before = output.scratch(), earlier.facts if earlier and new else {"items": 0, "scores": 0}

    def mapped(write: Step, schema: str) -> DataFrame:
        return map_items(
            features, tests, texts, detectors, lambda items: write(score_rows(detectors, limits, items)), schema
        )

    with job.work.on(count, "items"):
        if most := limits.top_per_concept:
            rows = scored(features, tests, texts, detectors, limits)
            (best_of_concepts(rows.union(output.table("scores")), most) if new else rows).write.parquet(folder.uri)
        else:
            write_in_tasks(mapped, output.scratch(), folder, score_schema(texts is not None))
    is_added = bool(new) and not limits.top_per_concept
    report.facts = {"items": before["items"] + count, "items_scored": count}
    report.facts["scores"] = count_rows(folder) + is_added * before["scores"]
    if tests is not None and (
        lacking := (listed := output.require("items").facts["test_items"]) - report.facts["items"]
    ):
        report.notes.append(f"{lacking:,.0f} of {listed:,.0f} test items have no features, and so no scores.")
    report.details = {
        "concepts": detectors.concepts,
        "skipped": detectors.catalogue.skipped,
        "detectors": detectors.digest,
    }
    (output.extend if is_added else output.publish)(folder, "scores", report)
    return report


def _new_batches(job: Job, earlier: Manifest | None, now: Manifest) -> list[str] | None:
    """Of features, if scoring these alone gives what scoring all would."""
    if job.output.redo or earlier is None or not now.grew_from(earlier) or "features" not in now.origins:
        return None
    new = now.origins["features"].since(earlier.origins["features"])
    if "items" in now.origins and (told := now.origins["items"].since(earlier.origins["items"])):
        old = read_table(job.output.folder("features"), earlier.origins["features"].parts)
        if not old.join(read_table(job.output.folder("items"), told), "id", "semi").select("id").isEmpty():
            return None  # an earlier item has new text, or a split
    return new or None


def _limits(job: Job) -> Limits:
    return Limits(**job.config.score.model_dump(exclude={"items"}))


def _tests(job: Job) -> DataFrame | None:
    return held_out(job) if job.config.score.items == "test" else None


def _make_segments(job: Job, detectors: Detectors, folder: Place) -> Manifest:
    limits = _limits(job)
    rows = scored_segments(pooled_features(job.output, timed=True), _tests(job), detectors, limits)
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
