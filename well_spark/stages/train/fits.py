"""A row for each concept: its detector, its curves and what it made of each label. Only those that must are trained."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Artefact, Build, Job, pace
from well_spark.artefacts.updates import Checkpoints
from well_spark.core.formats import fingerprint
from well_spark.core.provenance import Provenance
from well_spark.dataframes.cluster import Batches, from_arrow
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.learning.zero_shot.rivals import ZeroShot
from well_spark.model.detectors import ConceptRecord
from well_spark.stages.incremental.samples import CHANGED
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS, labelling_of
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES
from well_spark.stages.train.changed_labels import changed_labels
from well_spark.stages.train.memory import check_memory
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.projected import PROJECTED
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS, text_embeddings_of
from well_spark.stages.train.trainers import InTasks, OnDriver, trainer_for
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import read_whole
from well_spark.training.census import LabelCounts, trainable_concepts
from well_spark.training.curves import logged
from well_spark.training.task import RESULT, Training, curves_of

SCHEMA = from_arrow_schema(RESULT)
log = logging.getLogger(__name__)


class Fits(BaseModel):
    concepts: list[str]
    skipped: dict[str, str]
    features: Provenance
    method: str
    recipe: str = ""
    slack: dict[str, int] = {}  # for each concept, how many more of its labels may change before it is trained again


def fits_in(folder: StoragePath, *columns: str) -> Iterator[dict[str, Any]]:
    """A list of Python's floats would take eight times the memory of an array."""
    for table in read_whole(folder, ["concept", *columns]):
        arrays = {name: table[name].to_numpy() for name in columns if name in ("weights", "base", "observed")}
        for at, row in enumerate(table.drop_columns([*arrays]).to_pylist()):
            yield row | {name: vectors[at] for name, vectors in arrays.items()}


def unnested(fits: pa.Table, lists: Mapping[str, str]) -> pa.Table:
    """A row for each entry of these lists, which get new names, with its `concept`."""
    owners = pc.list_parent_indices(fits[next(iter(lists))].combine_chunks())
    return pa.table(
        {"concept": fits["concept"].take(owners)} | {new: pc.list_flatten(fits[old]) for old, new in lists.items()}
    )


def _fit(job: Build[Fits]) -> Fits:
    earlier, recipe, slack = job.earlier, _recipe(job), dict[str, int]()
    if earlier and earlier.recipe == recipe and (changes := changed_labels(job)) is not None:
        slack = {name: left - changes[name] for name, left in earlier.slack.items() if changes[name] <= left}
    if earlier and len(slack) == len(earlier.slack) > 0:
        job.keep()
        made, reused = earlier.model_copy(update={"slack": slack}), len(earlier.concepts)
        _log_curves(job, job.folder(FITS), logged(made.concepts, job.config.train.iterations))
    else:
        made, reused = _train(job, recipe, slack)
    count, drawn = len(made.concepts), job.about(NEGATIVE_SAMPLE)
    job.facts |= {"detectors": count, "detectors_reused": reused, "skipped": len(made.skipped)}
    if drawn.is_behind:
        job.notes.append(
            f"Kept the shared step of {drawn.drawn_from:,} training items, since the changes are few and alike, and "
            f"{reused:,} of {count:,} detectors, whose labels changed by under {CHANGED:.0%}. "
            "`redo=true` gives the exact result."
        )
    if count > (shown := len(logged(made.concepts, job.config.train.iterations))) and job.config.mlflow.enabled:
        job.notes.append(f"MLflow gets the first {shown:,} concepts' curves. All are in `history/`.")
    return made


def _train(job: Build[Fits], recipe: str, slack: Mapping[str, int]) -> tuple[Fits, int]:
    """All but those that have `slack` left, or that stand. With the number of those."""
    settings, sample = job.config.train, load_sample(job)
    check_memory(job, job.about(FEATURES).items, job.read(DESCRIBED).width)
    with trainer_for(job, sample) as trainer:
        census, skipped = trainable_concepts([*job.about(LABELS).concepts], trainer.totals(), sample, settings)
        zero_shots = sample.preprocessing.zero_shot(sample.negative_sample.embeddings, text_embeddings_of(job))
        keys = _keys(job, census, zero_shots)
        kept, warm = _kept(job, keys, slack, trainer)
        table = Checkpoints(job, "key", SCHEMA, None, kept)
        resumed = {
            row["concept"]: row["key"] for row in fits_in(job.draft, "key") if row["key"] == keys.get(row["concept"])
        }
        chosen, shown, lock = keys | kept | resumed, logged([*keys], settings.iterations), Lock()
        pending = [one for one in census if one.concept not in kept and one.concept not in resumed]
        finished: dict[str, int] = {}

        def enter(folder: StoragePath) -> None:
            rows = fits_in(folder, "key", "finished_at")
            finished.update(
                {row["key"]: row["finished_at"] for row in rows if row["key"] == chosen.get(row["concept"])}
            )
            _log_curves(job, folder, shown, chosen)

        def take(results: DataFrame | Batches) -> None:
            batch = table.add(results)
            with lock:
                enter(batch)
                log.info("train: %s", pace(len(finished) - reused, len(pending), "detectors", started))

        for folder in table.folders:
            enter(folder)
        reused, started = len(finished), time.monotonic()
        if pending:
            training = Training(settings, job.config.seed, zero_shots, job.config.review.questions, warm, keys)
            trainer.train(pending, training, take)
    if table.folders[1:] or resumed or any(row["key"] not in finished for row in fits_in(job.draft, "key")):
        table.finish(from_arrow(job.spark, pa.table({"key": [*finished]})))
    made = Fits(concepts=[*keys], skipped=skipped, features=job.read(DESCRIBED), method=settings.method)
    job.key, made.recipe, made.slack = fingerprint(made, finished), recipe, dict.fromkeys(skipped, 0)
    for name, key in keys.items():
        is_spared = name in slack and chosen[name] != key
        made.slack[name] = slack[name] if is_spared else int((1 + CHANGED) * _labels(chosen[name])) - _labels(key)
    return made, reused


def _log_curves(job: Job, folder: StoragePath, shown: Collection[str], keys: Mapping[str, str] | None = None) -> None:
    for table in read_whole(folder, ["concept", "key", "finished_at", "history"]):
        rows = table.filter(pc.field("concept").isin([*shown])).to_pylist()
        job.on_trained([curves_of(row) for row in rows if keys is None or row["key"] == keys[row["concept"]]])


def _common(job: Job) -> str:
    config, drawn = job.config, job.about(NEGATIVE_SAMPLE)
    return fingerprint(drawn.identity, config.train.model_dump(exclude={"block_mb"}), config.seed, config.review)


def _recipe(job: Job) -> str:
    """All but the items."""
    keys = [job.manifest(one).key if job.has(one) else None for one in (HUMAN_LABELS, TEXT_EMBEDDINGS)]
    return fingerprint(_common(job), labelling_of(job), [*job.about(LABELS).concepts], keys)


def _labels(key: str) -> int:
    return int(key.split()[1])


def _keys(job: Job, census: Sequence[LabelCounts], zero_shots: Mapping[str, ZeroShot]) -> dict[str, str]:
    """For each concept: all that must be as it was, for a detector to be kept; its labels' number; their digest."""
    preprocessing, recipes = _common(job), job.about(LABELS).concepts
    phrases = job.about(TEXT_EMBEDDINGS).phrases if job.has(TEXT_EMBEDDINGS) else {}
    keys = {}
    for one in census:
        # Every other name moves a zero-shot detector a little. Only a rival that moves its even odds counts.
        meant = (own := zero_shots.get(one.concept)) and (phrases[one.concept], round(4 * own.intercept / own.slope))
        recipe = fingerprint(preprocessing, one.concept, recipes[one.concept], meant, one.inner_digest, one.has_enough)
        keys[one.concept] = f"{recipe} {one.labels} {one.digest}"
    return keys


def _kept(
    job: Build[Fits], keys: Mapping[str, str], slack: Mapping[str, int], trainer: InTasks | OnDriver
) -> tuple[dict[str, str], dict[str, float]]:
    """The keys of the earlier detectors that stand; and the C of those whose labels have only changed on new items."""
    kept, warm, near = {}, {}, {}
    for row in fits_in(job.folder(FITS), "key", "digest", "record") if job.earlier else ():
        name, recipe = row["concept"], row["key"].split()[0]
        if name in keys and (name in slack or row["key"] == keys[name]):
            kept[name] = row["key"]
        elif keys.get(name, "").startswith(recipe):
            warm[name] = ConceptRecord.model_validate_json(row["record"]).first_c
            if _labels(keys[name]) <= (1 + CHANGED) * _labels(row["key"]):
                near[name] = row
    if near:  # but not if a label that it learned from is gone, or its item has changed
        learned = job.table(FITS, SCHEMA).select("concept", F.explode("label_ids").alias("id"))
        digests = trainer.labels.join(learned, ["concept", "id"], "semi").groupBy("concept").agg(F.bit_xor("stamp"))
        now = {row[0]: row[1] for row in digests.collect()}
        kept |= {name: row["key"] for name, row in near.items() if now.get(name, 0) == row["digest"]}
    return kept, warm


FITS: Artefact[Fits] = Artefact(
    "_work/fits",
    "train",
    _fit,
    Fits,
    parts=(
        NEGATIVE_SAMPLE,
        PROJECTED,
        LABELS,
        HUMAN_LABELS,
        ITEMS,
        FEATURES,
        TIMELINES,
        EXCLUDED,
        DESCRIBED,
        TEXT_EMBEDDINGS,
        "train",
        "review",
        "seed",
    ),
    tuning=("train.block_mb", "mlflow.enabled"),
    when=lambda job: not job.config.detectors,
    version=LEARNER_VERSION,
)
