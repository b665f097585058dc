"""Keeps the shared step's result, so that a new concept or a killed run need not draw it again."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.errors import InputError
from well_spark.formats import arrays_in, fingerprint
from well_spark.learning import relations
from well_spark.learning.background import Background
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.learning.shared import Everyday, Shared
from well_spark.spark.cluster import job_group
from well_spark.spark.columns import is_test, no_common_ids
from well_spark.spark.training.sample import Sample, draw_sample, in_share
from well_spark.stages.job import Job
from well_spark.stages.match.scan import good_items
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import pooled_features

FOLDER = "_work/background"


def prepare_sample(
    job: Job, features: Manifest, matched: Manifest, everyday: Everyday | None, model: str | None
) -> tuple[Sample, Manifest]:
    config, given = job.config, matched.details["given"]
    text = job.output.require("items").details["text"] if config.metadata else None
    splits = _labelled_splits(job) if given and text else None
    shape = config.train.model_dump(include={"dimensions", "background_mb", "share", "segments"})
    drawn = fingerprint(LEARNER_VERSION, features.key, text, given, splits, shape, config.seed, model)
    is_plentiful = (
        features.facts["items"] >= relations.FEWEST_ITEMS
        and len(matched.details["concepts"]) >= relations.FEWEST_CONCEPTS
    )
    key = fingerprint(drawn, config.train.relations and is_plentiful and (matched.key, config.train.method == "well"))

    def make(folder: Place) -> Manifest:
        made = _make(job, given, splits, everyday, folder)
        # Unless the relations were kept, the labels have left no trace, and a new concept changes no other detector.
        made.details |= {"content": key if made.facts["related_concepts"] else drawn, "items": features.facts["items"]}
        return made.model_copy(update={"origins": features.origins})

    manifest = job.output.build(FOLDER, key, make)
    return load_sample(job, manifest), manifest


def with_new_items(job: Job, sample: Sample, drawn: Manifest, matched: Manifest) -> Sample:
    """The same sample, as a smaller share of the training items."""
    splits = _labelled_splits(job) if matched.details["given"] and job.config.metadata else None
    population = in_share(_training_items(job, splits), job.config.train, job.config.seed).count()
    drawn.facts["training_items"] = population
    return replace(sample, background=replace(sample.background, population=population))


def load_sample(job: Job, manifest: Manifest) -> Sample:
    folder = job.output.folder(FOLDER)
    local = job.local / manifest.details["build"]
    if not local.exists():
        folder.download(local)
    shared = Shared.from_arrays(arrays_in((local / "shared.npz").read_bytes()))
    background = Background.mapped(
        [local / f"{name}.npy" for name in Background.ARRAYS], int(manifest.facts["training_items"])
    )
    ids = pq.read_table(local / "items.parquet")["id"].combine_chunks()
    return Sample(ids, background, shared, manifest.details["segments"])


def _labelled_splits(job: Job) -> list[str]:
    """Ready labels often cover one split only. The items of another are then unknown, not negative."""
    labelled = good_items(job).where(~is_test()).join(job.output.table("labels"), "id", "semi")
    return sorted(row[0] for row in labelled.select(F.coalesce("split", F.lit("train"))).distinct().collect())


def _training_items(job: Job, splits: list[str] | None) -> DataFrame:
    """The items that have features and may be learned from, with the `length` of any text."""
    pooled = job.output.table("features").select("id")
    if job.config.metadata is None:
        return pooled
    items = good_items(job).where(~is_test())
    if splits:
        items = items.where(F.coalesce("split", F.lit("train")).isin(*splits))
    return items.join(pooled, "id", "semi").groupBy("id").agg(F.max("length").alias("length"))


def _make(job: Job, given: bool, splits: list[str] | None, everyday: Everyday | None, folder: Place) -> Manifest:
    config, items = job.config, _training_items(job, splits)
    texts = good_items(job).select("id", "words") if config.metadata else None
    with job_group(job.spark) as group:
        items = group.keep(items.select("id") if given else items)
        features, labels = pooled_features(job.output, config.train.segments), job.output.table("labels")
        sample = draw_sample(features, items, texts, labels, everyday, config.train, config.seed)
    if sample is None:
        raise _no_training_items(job)
    (local := job.local / folder.name).mkdir()
    for name, array in zip(Background.ARRAYS, sample.background.arrays, strict=True):
        np.save(local / f"{name}.npy", array)
    np.savez(local / "shared.npz", **sample.shared.to_arrays())
    pq.write_table(pa.table({"id": sample.ids}), local / "items.parquet")
    folder.upload(local)
    facts: dict[str, float] = {"training_items": sample.background.population, "background_items": len(sample.ids)}
    facts["related_concepts"] = len(sample.shared.relations.concepts) if sample.shared.relations else 0
    return Manifest(facts=facts, details={"build": folder.name, "segments": sample.segments})


def _no_training_items(job: Job) -> InputError:
    config, pooled = job.config, job.output.table("features")
    if config.metadata and good_items(job).join(pooled, "id", "semi").isEmpty():
        return no_common_ids(good_items(job), config.metadata.path, pooled, "the features")
    return InputError("No training item has features. Check the metadata's `split` column, and `train.share`.")
