"""A row for each concept: its detector, its curves and what it made of each label. Only those that must are trained."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from threading import Lock
from typing import Any

import pyarrow as pa
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.curves import logged
from well_spark.detectors import ConceptRecord
from well_spark.formats import fingerprint
from well_spark.learning.rivals import ZeroShot
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.provenance import Provenance
from well_spark.spark.cluster import from_arrow, job_group
from well_spark.spark.columns import no_common_ids
from well_spark.spark.features import PACKED
from well_spark.spark.training.blocks import Training, train_blocks
from well_spark.spark.training.census import Census, one_verdict_each, take_census, with_marks
from well_spark.spark.training.sample import in_share
from well_spark.spark.training.task import RESULT, curves_of
from well_spark.stages.job import Artefact, Build, Job, pace
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pairs import MARKS, note_unknown, respelled
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES
from well_spark.stages.rows import ROWS, rows_of
from well_spark.stages.train.background import BACKGROUND, learnable, load_sample
from well_spark.stages.train.meanings import MEANINGS, meanings_of
from well_spark.stages.train.memory import check_memory
from well_spark.stages.updates import Checkpoints
from well_spark.storage.filesystem import Place
from well_spark.storage.tables import read_whole
from well_spark.text.concepts import name_key

ADDED = 0.1  # as a share of a detector's labels, those of new items that it may lack
SCHEMA = from_arrow_schema(RESULT)
log = logging.getLogger(__name__)


class Fits(BaseModel):
    concepts: list[str]
    skipped: dict[str, str]
    features: Provenance
    method: str


def fits_in(folder: Place, *columns: str) -> Iterator[dict[str, Any]]:
    """A list of Python's floats would take eight times the memory of an array."""
    for table in read_whole(folder, ["concept", *columns]):
        arrays = {name: table[name].to_numpy() for name in columns if name in ("weights", "base")}
        for at, row in enumerate(table.drop_columns([*arrays]).to_pylist()):
            yield row | {name: vectors[at] for name, vectors in arrays.items()}


def _fit(job: Build[Fits]) -> Fits:
    settings, seed, drawn, matched = job.config.train, job.config.seed, job.about(BACKGROUND), job.about(LABELS)
    check_memory(job, job.about(FEATURES).items, job.read(DESCRIBED).width)
    sample, items = load_sample(job), learnable(job).select("id", F.col("digest").alias("stamp"))
    labels = in_share(job.table(LABELS), settings, seed).join(items, "id")
    if matched.given:  # a match's score follows from the item, and from the concept's recipe
        if job.manifest(LABELS).facts["labels"] and job.table(LABELS).join(job.table(FEATURES), "id", "semi").isEmpty():
            raise no_common_ids(job.table(LABELS), "the labels", job.table(FEATURES), "the features")
        labels = labels.withColumn("stamp", F.xxhash64("stamp", "score"))
    with job_group(job.spark) as group:
        labels = group.keep(with_marks(labels, _trusted(job, items) if job.has(MARKS) else None, sample))
        census, skipped = take_census([*matched.concepts], labels, sample, settings)
        zero_shots = sample.shared.zero_shot(sample.background.embeddings, meanings_of(job))
        keys = _keys(job, census, zero_shots)
        kept, warm = _kept(job, keys, labels)
        table = Checkpoints(job, "key", SCHEMA, None, kept)
        resumed = {
            row["concept"]: row["key"] for row in fits_in(job.draft, "key") if row["key"] == keys.get(row["concept"])
        }
        chosen, shown, lock = keys | kept | resumed, logged([*keys], settings.iterations), Lock()
        pending, finished = [one for one in census if one.concept not in kept | resumed], dict[str, int]()

        def enter(folder: Place) -> None:
            rows = [
                row
                for row in fits_in(folder, "key", "finished_at", "history")
                if row["key"] == chosen.get(row["concept"])
            ]
            job.on_trained([curves_of(row) for row in rows if row["concept"] in shown])
            finished.update({row["key"]: row["finished_at"] for row in rows})

        def take(results: DataFrame) -> None:
            batch = table.add(results)
            with lock:
                enter(batch)
                log.info("train: %s", pace(len(finished) - reused, len(pending), "detectors", started))

        for folder in table.folders:
            enter(folder)
        reused, started = len(finished), time.monotonic()
        if pending:
            packed = partial(rows_of(job, sample.shared, drawn.is_timed, drawn.segments).scan, iter, PACKED)
            training = Training(settings, seed, zero_shots, job.config.review.questions, warm, keys)
            train_blocks(group, packed, sample, labels, pending, training, take)
    if table.folders[1:] or resumed or any(row["key"] not in finished for row in fits_in(job.draft, "key")):
        table.finish(from_arrow(job.spark, pa.table({"key": [*finished]})))
    job.facts |= {"detectors": len(census), "detectors_reused": reused, "skipped": len(skipped)}
    if drawn.population != drawn.drawn_from or any(keys[name] != key for name, key in kept.items()):
        job.notes.append(
            f"Kept the shared step of {drawn.drawn_from:,} training items, since the new ones are few and alike, and "
            f"{reused:,} of {len(census):,} detectors, whose labels grew by under {ADDED:.0%}. "
            "`redo=true` gives the exact result."
        )
    if len(census) > len(shown) and job.config.mlflow.enabled:
        job.notes.append(f"MLflow gets the first {len(shown):,} concepts' curves. All are in `history/`.")
    made = Fits(concepts=[*keys], skipped=skipped, features=job.read(DESCRIBED), method=settings.method)
    job.key = fingerprint(made, finished)
    return made


def _keys(job: Job, census: Sequence[Census], zero_shots: Mapping[str, ZeroShot]) -> dict[str, str]:
    """For each concept: all that must be as it was, for a detector to be kept; its labels' number; their digest."""
    config, recipes = job.config, job.about(LABELS).concepts
    phrases = job.about(MEANINGS).phrases if job.has(MEANINGS) else {}
    shared = fingerprint(
        job.manifest(BACKGROUND).key, config.train.model_dump(exclude={"block_mb"}), config.seed, config.review
    )
    keys = {}
    for one in census:
        # Every other name moves a zero-shot detector a little. Only a rival that moves its even odds counts.
        meant = (own := zero_shots.get(one.concept)) and (phrases[one.concept], round(4 * own.intercept / own.slope))
        recipe = fingerprint(shared, one.concept, recipes[one.concept], meant, one.inner_digest, one.has_enough)
        keys[one.concept] = f"{recipe} {one.labels} {one.digest}"
    return keys


def _kept(job: Build[Fits], keys: Mapping[str, str], labels: DataFrame) -> tuple[dict[str, str], dict[str, float]]:
    """The keys of the earlier detectors that stand; and the C of those whose labels have only changed on new items."""
    kept, warm, near = {}, {}, {}
    for row in fits_in(job.folder(FITS), "key", "digest", "record") if job.earlier else ():
        name, (recipe, count, _) = row["concept"], row["key"].split()
        if row["key"] == keys.get(name):
            kept[name] = row["key"]
        elif keys.get(name, "").startswith(recipe):
            warm[name] = ConceptRecord.model_validate_json(row["record"]).first_c
            if int(keys[name].split()[1]) <= (1 + ADDED) * int(count):
                near[name] = row
    if near:  # but not if a label that it learned from is gone, or its item has changed
        learned = job.table(FITS, SCHEMA).select("concept", F.explode("label_ids").alias("id"))
        digests = labels.join(learned, ["concept", "id"], "semi").groupBy("concept").agg(F.bit_xor("stamp"))
        now = {row[0]: row[1] for row in digests.collect()}
        kept |= {name: row["key"] for name, row in near.items() if now.get(name, 0) == row["digest"]}
    return kept, warm


def _trusted(job: Job, items: DataFrame) -> DataFrame:
    marked, known = job.about(MARKS), {name_key(name): name for name in job.about(LABELS).concepts}
    names = {name: known[name_key(name)] for name in marked.concepts if name_key(name) in known}
    note_unknown(job, marked.path, [name for name in marked.concepts if name not in names])
    pairs = one_verdict_each(respelled(job.table(MARKS).where("not is_check"), names), marked.path)
    total, used = pairs.count(), (usable := job.scratch.stage(pairs.join(items, "id"))).count()
    if used < total:
        job.notes.append(
            f"{marked.path}: {total - used:,} of {total:,} labels were not used: their items are test items, "
            "or have no features."
        )
    return usable


FITS: Artefact[Fits] = Artefact(
    "_work/fits",
    "train",
    _fit,
    Fits,
    parts=(BACKGROUND, ROWS, LABELS, MARKS, ITEMS, FEATURES, TIMELINES, DESCRIBED, MEANINGS, "train", "review", "seed"),
    tuning=("train.block_mb", "mlflow.enabled"),
    when=lambda job: not job.config.detectors,
    version=LEARNER_VERSION,
)
