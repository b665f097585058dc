"""The score stage: applies every detector to every item that is to be scored."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.updates import final_files
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.dataframes.columns import is_test
from well_spark.dataframes.features import MOST_HELD_IDS
from well_spark.dataframes.scoring import SEGMENT_SCHEMA, best_of_concepts, score_rows, score_schema, segment_rows
from well_spark.model.decisions import Limits
from well_spark.stages.incremental.changes import Update, touched
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS, good_items, matching_of, take_listed
from well_spark.stages.pool.overlap import OVERLAP
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.items import (
    COLLECTION,
    MODEL,
    check_fit,
    features_for,
    has_words,
    load_detectors,
    scan_items,
    stored_human_labels,
)
from well_spark.stages.train.projected import projected_features
from well_spark.storage.lookup import IDS, take_rows
from well_spark.storage.tables import Ids, count_rows
from well_spark.storage.task_files import write_in_tasks
from well_spark.storage.wide_rows import size_batches

MOST_ROWS = 10**11


class Scored(BaseModel):
    concepts: list[str]
    skipped: dict[str, str]
    items: int
    has_text: bool = False
    recipe: str = ""


class Segmented(BaseModel):
    recipe: str = ""


def held_out(job: Job) -> DataFrame | None:
    """Returns the test items' ids, or None if the metadata names no test split."""
    if not (job.has(ITEMS) and (count := job.about(ITEMS).test_items)):
        return None
    ids = good_items(job).where(is_test()).select("id")
    return F.broadcast(ids) if count <= MOST_HELD_IDS else ids


def _tests_only(job: Job) -> int:
    """Returns the number of test items if only those are to be scored, and otherwise 0."""
    return job.about(ITEMS).test_items if job.config.score.items == "test" and job.has(ITEMS) else 0


def check_size(job: Job, concepts: int) -> None:
    settings, items = job.config.score, job.about(FEATURES).items
    items = min(items, _tests_only(job) or items)
    rows = min(items * min(settings.top_per_item or concepts, concepts), concepts * (settings.top_per_concept or items))
    if rows > MOST_ROWS and settings.min_score is None and not settings.min_probability:
        raise InputError(
            f"{items:,.0f} items × {concepts:,} concepts give {rows:,.0f} scores; the limit is {MOST_ROWS:,}. "
            "Set `score.top_per_item`, `score.top_per_concept` or `score.min_probability`."
        )


def _items_to_score(job: Build, may_keep: object, may_drop: object) -> Ids:
    """An incremental run scores only the items whose features, text or human labels have changed."""
    ids = Update(job, touched(job, FEATURES, TIMELINES, ITEMS, HUMAN_LABELS) if may_keep else None, may_drop).ids
    if ids is None:
        return held_out(job) if _tests_only(job) else None
    if _tests_only(job):
        ids = take_listed(job, ids).filter(pc.field("split") == "test")["id"].combine_chunks()
    return take_rows(job.folder(FEATURES), IDS, ids)["id"].combine_chunks()


def _recipe(job: Job) -> str:
    """Fingerprints the settings that all items' scores depend on."""
    return fingerprint(has_words(job), bool(_tests_only(job)), matching_of(job))


def _score(job: Build[Scored]) -> Scored:
    detectors, limits, words = load_detectors(job), _limits(job), has_words(job)
    check_size(job, len(detectors.bias))
    job.notes += check_fit(job, detectors)
    items, most = job.about(OVERLAP).tests if _tests_only(job) else job.about(FEATURES).items, limits.top_per_concept
    # With `top_per_concept`, dropping one of the best rows would promote an item that was never stored.
    only = _items_to_score(job, job.earlier and job.earlier.recipe == _recipe(job), not most)
    count = len(only) if isinstance(only, pa.Array) else items
    scan = scan_items(job, detectors, words, stored_human_labels(job), only)
    work = partial(score_rows, detectors, limits)
    size_batches(job.spark, features_for(job, detectors).width)
    with job.work.on(count, "items"):
        if most:
            rows = scan(work, score_schema(words))
            if job.replaces is not None:  # the stored best compete with the new rows, and the table is written again
                rows, job.replaces = rows.union(job.table(SCORES)), None
            best_of_concepts(rows, most).write.parquet(job.draft.uri, "append")
        elif count or not final_files(job):
            mapped = lambda write, schema: scan(lambda items: write(work(items)), schema)  # noqa: E731
            write_in_tasks(mapped, job.scratch.new(), job.draft, None if final_files(job) else score_schema(words))
    job.facts |= {"items": items, "items_scored": count, "scores": count_rows(final_files(job))}
    if (lacking := _tests_only(job) - items) > 0:
        job.notes.append(f"{lacking:,} of {_tests_only(job):,} test items have no features, and so no scores.")
    if job.has(ITEMS) and (unlisted := job.about(FEATURES).items - job.about(OVERLAP).listed):
        job.notes.append(
            f"{unlisted:,} items have features, and no row in the metadata. They can still be found and exported. "
            "To take items down, list them in `exclude`."
        )
    return Scored(
        concepts=detectors.concepts,
        skipped=detectors.catalogue.skipped,
        items=items,
        has_text=words,
        recipe=_recipe(job),
    )


def _limits(job: Job) -> Limits:
    return Limits(**job.config.score.model_dump(exclude={"items"}))


def _score_segments(job: Build[Segmented]) -> Segmented:
    detectors, limits = load_detectors(job), _limits(job)
    may_keep = job.earlier and job.earlier.recipe == _recipe(job) and not limits.top_per_concept
    only = _items_to_score(job, may_keep, True)
    rows = projected_features(job, detectors.preprocessing, True).scan(
        partial(segment_rows, detectors, limits), SEGMENT_SCHEMA, only
    )
    if limits.top_per_concept or limits.top_per_item:
        rows = rows.join(job.table(SCORES), ["id", "concept"], "semi")
    rows.write.parquet(job.draft.uri, "append")
    job.facts["segments"] = count_rows(final_files(job))
    return Segmented(recipe=_recipe(job))


_FOLLOWED = (EXCLUDED, *COLLECTION, HUMAN_LABELS)
SCORES: Artefact[Scored] = Artefact("scores", "score", _score, Scored, (*MODEL, "score"), (*_FOLLOWED, OVERLAP))
SEGMENTS = Artefact(
    "segments", "score", _score_segments, Segmented, (*MODEL, "score"), (*_FOLLOWED, SCORES), when=TIMELINES.when
)
