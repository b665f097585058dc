"""evaluate: average precision and precision at k, without bringing scores to the driver."""

import json
from statistics import fmean
from typing import Any

from well_spark.errors import InputError, some
from well_spark.formats import FORMAT_VERSION
from well_spark.redaction import redact
from well_spark.spark.columns import no_common_ids
from well_spark.spark.scoring import CUTOFFS, measure
from well_spark.stages.job import Artefact, Build, Job, Nothing
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pairs import FILES, PAIRS, load_pairs, path_of
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score import SCORES, held_out
from well_spark.storage.inputs.columns import TRUTH

MEASURES = ("map", *(f"p_at_{k}" for k in CUTOFFS))


def _evaluate(job: Build[Nothing]) -> Nothing:
    scored, items, scores = job.about(SCORES), job.table(FEATURES).select("id"), job.table(SCORES)
    pairs, _ = load_pairs(job, TRUTH, [*scored.concepts, *scored.skipped])
    if (tests := held_out(job)) is not None:
        items, scores = items.join(tests, "id", "semi"), scores.join(tests, "id", "semi")
    elif not job.config.detectors:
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


EVALUATION = Artefact(
    "evaluation.json",
    "evaluate",
    _evaluate,
    Nothing,
    made_from=(SCORES, FEATURES, ITEMS, FILES[TRUTH], *PAIRS, "detectors.path"),
    describes=("detectors", "scores"),
    when=lambda job: job.config.truth,
)


def evaluation_of(job: Job) -> dict[str, Any]:
    return json.loads(job.folder(EVALUATION).read()) if job.has(EVALUATION) else {}
