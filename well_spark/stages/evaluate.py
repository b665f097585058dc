"""evaluate: average precision and precision at k, without bringing scores to the driver."""

import json
from statistics import fmean
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import DataFrame

from well_spark.errors import InputError, some
from well_spark.formats import FORMAT_VERSION
from well_spark.redaction import redact
from well_spark.spark.cluster import to_arrow
from well_spark.spark.columns import no_common_ids
from well_spark.spark.scoring import CUTOFFS, measure
from well_spark.stages.detectors import COLLECTION, MODEL, load_detectors
from well_spark.stages.extract import KEYFRAMES
from well_spark.stages.job import Artefact, Build, Job, Nothing
from well_spark.stages.pairs import FILES, PAIRS, load_pairs, path_of
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score import SCORES, held_out
from well_spark.stages.sources import PICTURES, STORED_DETECTORS
from well_spark.storage.inputs.columns import TRUTH

MOST_COMPARED = 250_000  # items, among which test items' duplicates are looked for
MEASURES = ("map", *(f"p_at_{k}" for k in CUTOFFS))


def _evaluate(job: Build[Nothing]) -> Nothing:
    scored, items, scores = job.about(SCORES), job.table(FEATURES).select("id"), job.table(SCORES)
    pairs, _ = load_pairs(job, TRUTH, [*scored.concepts, *scored.skipped])
    if (tests := held_out(job)) is not None:
        items, scores = items.join(tests, "id", "semi"), scores.join(tests, "id", "semi")
        job.notes += [] if job.read(STORED_DETECTORS) else _leaks(job, tests)
    elif not job.read(STORED_DETECTORS):
        job.notes.append("There is no test split, so the evaluation is on the items that were trained on.")
    if not (
        found := measure(scores, pairs.where("label").select("id", "concept").join(items, "id", "semi").distinct())
    ):
        raise no_common_ids(pairs, path_of(job, TRUTH), items, "the scored items")
    if not (concepts := {name: found[name] for name in scored.concepts if name in found}):
        raise InputError(f"{path_of(job, TRUTH)}: no scored item is true for a concept that has a detector. Add some.")
    if without := [name for name in scored.concepts if name not in found]:
        job.notes.append(f"Not evaluated, for want of a true item: {some(without)}.")
    figures = {name: fmean(one["ap" if name == "map" else name] for one in concepts.values()) for name in MEASURES}
    figures["items"] = items.count()
    job.facts |= figures | {"concepts": len(concepts)}
    reasons = dict.fromkeys(without, "no true item") | dict.fromkeys(scored.skipped, "no detector")
    rest = {"not_evaluated": reasons, "notes": list(map(redact, job.notes)), "format_version": FORMAT_VERSION}
    job.draft.write(json.dumps(figures | {"concepts": concepts} | rest, indent=1, ensure_ascii=False).encode())
    return Nothing()


def _leaks(job: Job, tests: DataFrame) -> list[str]:
    if job.about(FEATURES).items > MOST_COMPARED:
        return []
    from well_spark.stages.duplicates import find_duplicates  # DuckDB is slow to import

    ids = to_arrow(tests)["id"].combine_chunks()
    found = find_duplicates(job, load_detectors(job), ids)
    is_test = pc.is_in(found["id"], ids)
    trained = found.filter(pc.invert(is_test))
    leaked = found.filter(pc.and_(is_test, pc.is_in(found["group"], trained["group"].combine_chunks())))
    job.facts["test_duplicates"] = len(leaked)
    if not len(leaked):
        return []
    copy = trained.filter(pc.field("group") == leaked["group"][0])["id"][0]
    return [
        f'{len(leaked):,} test items seem to have a duplicate among the training items, such as "{leaked["id"][0]}" '
        f'and "{copy}". Copies flatter these figures. `well-spark duplicates` lists them.'
    ]


EVALUATION = Artefact(
    "evaluation.json",
    "evaluate",
    _evaluate,
    Nothing,
    made_from=(SCORES, *MODEL, *COLLECTION, KEYFRAMES, PICTURES, FILES[TRUTH], *PAIRS),
    describes=("detectors", "scores"),
    when=lambda job: job.config.truth,
)


def evaluation_of(job: Job) -> dict[str, Any]:
    return json.loads(job.folder(EVALUATION).read()) if job.has(EVALUATION) else {}
