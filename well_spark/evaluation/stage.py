"""The evaluate stage: measures how well the scores rank and how right the exported tags are, in Spark."""

import json
from collections import Counter
from functools import partial
from statistics import fmean
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import PICTURES, STORED_DETECTORS
from well_spark.core.errors import InputError, some
from well_spark.core.formats import FORMAT_VERSION
from well_spark.core.redaction import redact
from well_spark.dataframes.cluster import collect_ids
from well_spark.dataframes.columns import no_common_ids, or_empty
from well_spark.evaluation.metrics import CUTOFFS, measure
from well_spark.evaluation.mistakes import SCHEMA, Mistakes, confusions, judged_rows, surest, tally
from well_spark.inputs.columns import TRUTH
from well_spark.learning.label_model.verdicts import GOOD, LEAST_FOUND, Verdict
from well_spark.model.detectors import Detectors
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.ingest.pairs import FILES, HUMAN_LABELS, PAIRS, load_pairs, path_of
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.items import COLLECTION, MODEL, has_words, joined_items, load_detectors
from well_spark.stages.score.precision import find_cut, is_taken
from well_spark.stages.score.spot_checks import JUDGED_CHECKS, SPOT_CHECKS
from well_spark.stages.score.stage import SCORES, held_out
from well_spark.storage.tables import as_frame

MOST_COMPARED = 250_000  # up to so many items, the driver compares all to find the test items' duplicates
SAMPLED_TESTS = 1000  # in a larger collection, tasks compare only so many test items with all others
MEASURES = ("map", *(f"p_at_{k}" for k in CUTOFFS))
TAG_MEASURES = ("precision", "recall", "f1")
_NEAR_CHANCE = 0.1  # of the way from a random ranking's average precision to 1
# The human labels that the scores were made with. The scores change when these do.
_SCORED_HUMAN_LABELS = Input(
    "human labels", lambda job: job.folder(HUMAN_LABELS) if job.has(HUMAN_LABELS) else None, bool
)


def _evaluate(job: Build[Mistakes]) -> Mistakes:
    scored, items, scores = job.about(SCORES), job.table(FEATURES).select("id"), job.table(SCORES)
    detectors, (pairs, _) = load_detectors(job), load_pairs(job, TRUTH, [*scored.concepts, *scored.skipped])
    if (tests := held_out(job)) is not None:
        items, scores = items.join(tests, "id", "semi"), scores.join(tests, "id", "semi")
        job.notes += [] if job.read(STORED_DETECTORS) else _leakage_notes(job, detectors, tests)
    elif not job.read(STORED_DETECTORS):
        job.notes.append("There is no test split, so the evaluation is on the items that were trained on.")
    truth = pairs.where("label").select("id", "concept")
    if not (found := measure(scores, truth.join(items, "id", "semi").distinct())):
        raise no_common_ids(pairs, path_of(job, TRUTH), items, "the scored items")
    if not (concepts := {name: found[name] for name in scored.concepts if name in found}):
        raise InputError(f"{path_of(job, TRUTH)}: no scored item is true for a concept that has a detector. Add some.")
    if without := [name for name in scored.concepts if name not in found]:
        job.notes.append(f"Not evaluated, since they have no true item: {some(without)}.")
    figures = {name: fmean(one["ap" if name == "map" else name] for one in concepts.values()) for name in MEASURES}
    figures["items"] = items.count()
    judged = job.scratch.stage(_judged(job, detectors, truth, tests, [*concepts]))
    tallies, measured = tally(judged), dict[str, dict[str, Any]]()
    for record in (one for one in detectors.catalogue.concepts if one.name in concepts):
        counted, own = tallies[record.name], concepts[record.name]
        own |= tag_figures(counted.tags, counted.right_tags, own["positives"])
        measured[record.name] = own | {"verdict": verdict_of(own, figures["items"], record.verdict)} | counted.examples
    figures |= tag_figures(
        *(sum(one[name] for one in measured.values()) for name in ("tags", "right_tags", "positives"))
    )
    mistakes = Mistakes(confusions=confusions(judged), **surest(tallies))
    wrong, missed = (sum(one[key] - one["right_tags"] for one in measured.values()) for key in ("tags", "positives"))
    job.facts |= figures | {"concepts": len(measured), "false_positives": wrong, "misses": missed}
    job.facts |= Counter(one["verdict"].replace(" ", "_") for one in measured.values())
    reasons = dict.fromkeys(without, "no true item") | dict.fromkeys(scored.skipped, "no detector")
    rest = {"not_evaluated": reasons, "notes": list(map(redact, job.notes)), "format_version": FORMAT_VERSION}
    whole = figures | mistakes.model_dump() | {"concepts": measured} | rest
    job.draft.write(json.dumps(whole, indent=1, ensure_ascii=False).encode())
    return mistakes


def _judged(job: Job, detectors: Detectors, truth: DataFrame, only: DataFrame | None, names: list[str]) -> DataFrame:
    """Returns the true pairs and those that `export` would write. `scores` may lack some, so they are decided again."""
    human_labels = job.read(_SCORED_HUMAN_LABELS)
    cut, _ = find_cut(job, detectors, human_labels)
    items = joined_items(job, detectors, has_words(job), human_labels, only)
    items = or_empty(items.join(truth.groupBy("id").agg(F.collect_set("concept").alias("truth")), "id", "left"))
    return items.mapInArrow(partial(judged_rows, detectors, partial(is_taken, cut, True), names), SCHEMA)


def tag_figures(tags: float, right: float, positives: float) -> dict[str, float]:
    """With no tags the precision is 0, as in scikit-learn."""
    shares = right / max(tags, 1), right / positives, 2 * right / (tags + positives)
    return dict(zip(TAG_MEASURES, shares, strict=True)) | {"tags": tags, "right_tags": right}


def verdict_of(measured: dict[str, float], items: float, estimated: Verdict | None) -> Verdict:
    """Applies the estimated verdicts' thresholds to measured figures.

    An estimated verdict that names a cause of failure stays, unless the figures refute it.
    """
    if measured["precision"] >= GOOD and measured["recall"] >= LEAST_FOUND:
        return "good"
    random_ap = measured["positives"] / items
    if estimated == "not visible" and measured["ap"] - random_ap < _NEAR_CHANCE * (1 - random_ap):
        return estimated
    return estimated if estimated == "too little evidence" else "needs review"


def _leakage_notes(job: Job, detectors: Detectors, tests: DataFrame) -> list[str]:
    """Warns of test items that have a duplicate among the training items."""
    from well_spark.query.duplicates import find_duplicates, neighbours_of  # DuckDB is slow to import

    notes, among = [], None
    if job.about(FEATURES).items <= MOST_COMPARED:
        ids = test_ids = collect_ids(tests)
    else:
        sample = job.table(FEATURES, "id string").join(tests, "id", "semi").orderBy(F.xxhash64("id"))
        if not len(ids := collect_ids(sample.limit(SAMPLED_TESTS))):
            return []
        among = neighbours_of(job, detectors, ids)
        test_ids = collect_ids(tests.join(as_frame(job.spark, among), "id", "semi"))
        if len(ids) == SAMPLED_TESTS:
            notes = [
                f"Only {len(ids):,} random test items were checked for copies. `well-spark duplicates` checks all."
            ]
    found = find_duplicates(job, detectors, ids, among=among)
    trained = found.filter(~pc.field("id").isin(test_ids))
    leaked = found.filter(pc.field("id").isin(ids) & pc.field("group").isin(trained["group"].combine_chunks()))
    job.facts["test_duplicates"] = len(leaked)
    if not len(leaked):
        return notes
    copy = trained.filter(pc.field("group") == leaked["group"][0])["id"][0]
    return [
        f'{len(leaked):,} test items seem to have a duplicate among the training items, such as "{leaked["id"][0]}" '
        f'and "{copy}". Duplicates inflate these figures. `well-spark duplicates` lists them.',
        *notes,
    ]


EVALUATION = Artefact(
    "evaluation.json",
    "evaluate",
    _evaluate,
    Mistakes,
    made_from=(
        *(SCORES, *MODEL, *COLLECTION, KEYFRAMES, PICTURES, FILES[TRUTH], *PAIRS),
        *(_SCORED_HUMAN_LABELS, JUDGED_CHECKS, "export.precision", "seed"),
    ),
    optional=(SPOT_CHECKS,),
    describes=("detectors", "scores"),
    when=lambda job: job.config.truth,
    version=3,
)


def evaluation_of(job: Job) -> dict[str, Any]:
    return json.loads(job.folder(EVALUATION).read()) if job.has(EVALUATION) else {}
