"""Trains on Spark: bags are packed into shards once, and each CCCP round averages the weights of all shards."""

import logging
import math
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.candidates import model_files
from well_spark.candidates.method.bags import MAX_INSTANCES, Bag, Label, PackedBags, Rule, pack, sorted_classes
from well_spark.candidates.method.cccp import Plan, assess, average, cccp_round
from well_spark.candidates.method.cross_validation import SAMPLE_INSTANCES, Hyperparameters, tune
from well_spark.candidates.method.feature_map import FeatureMap
from well_spark.candidates.method.sets import annotators, captions, constraints, keyframes
from well_spark.core.errors import InputError
from well_spark.core.formats import Files
from well_spark.dataframes import cluster
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.sampling import hash_sample
from well_spark.learning.arrays import Floats
from well_spark.learning.settings import CandidateSettings
from well_spark.model.vectors import checked_vectors

MAX_CLASSES = 5000
_BYTES_PER_INSTANCE = 500  # its Python objects, while a shard is packed
_MOST_COLLECTED = 8  # sets of weights that reach the driver in a round
_OBJECTS = "object binary"  # pickled, as Spark pickles the tasks themselves. No such object outlasts the job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedModel:
    files: Files
    history: list[dict[str, float]]
    facts: dict[str, float]
    assignments: DataFrame  # bag, id, keyframe, label, score; cheap while the job group is open


def learn_candidates(
    group: cluster.JobGroup, instances: DataFrame, width: int, settings: CandidateSettings, seed: int
) -> TrainedModel:
    """Trains on rows `bag, id, candidates, features`, which may have `links`, or `file` and `row` for keyframes."""
    sizes = group.keep(instances.groupBy(F.col("bag").alias("id")).count())
    bags, total, largest = sizes.agg(F.count("*"), F.sum("count"), F.max(F.struct("count", "id"))).collect()[0]
    if not bags:
        raise InputError("No instance has both features and candidates. Use the same ids in both.")
    if largest[0] > MAX_INSTANCES:
        raise InputError(f'bag "{largest[1]}": it has {largest[0]:,} instances. A bag holds 1 to {MAX_INSTANCES:,}.')
    classes = _classes(instances, settings.kind)
    sample = _sample(instances, hash_sample(sizes, SAMPLE_INSTANCES, bags, seed), width)
    choices = settings.model_dump(include={"kernel", "regularisation", "gamma", "null_handicap"})
    sampled = _matrix_of(sample, width), _bags_of(sample, settings.kind)
    feature_map, plan = tune(*sampled, classes, Hyperparameters(**choices, random_state=seed), total)

    row_bytes = 4 * max(width, feature_map.width, len(classes)) + _BYTES_PER_INSTANCE
    count = math.ceil(total * row_bytes / (settings.shard_mb * 2**20))
    shard = F.pmod(F.xxhash64("bag", F.lit(seed)), F.lit(count))
    sharded = cluster.partition_by(instances.withColumn("shard", shard), F.col("shard"), count)
    make_shards = partial(_shards_of, settings.kind, classes, feature_map, width)
    packed = group.keep(sharded.mapInArrow(lambda batches: _dumped(make_shards(batches)), _OBJECTS))
    weights: Floats = np.zeros((len(classes), feature_map.width), np.float32)
    history = []
    for number in range(settings.rounds + 1):
        step = partial(_round, weights, plan if number < settings.rounds else None, number)
        results = packed.mapInArrow(step, _OBJECTS)
        if count > _MOST_COLLECTED:
            results = results.repartition(_MOST_COLLECTED)
            results = results.mapInArrow(lambda batches: _dumped([average(_loaded(batches))]), _OBJECTS)
        mean, totals = average(_loaded(cluster.to_arrow(results).to_batches()))
        history.append(totals.metrics(weights, plan.regularisation))
        log.info("candidates: objective %.4f after %d of %d rounds", history[-1]["objective"], number, settings.rounds)
        weights = mean.astype(np.float32)

    schema = "bag string, id string, keyframe int, label string, score float"
    return TrainedModel(
        model_files.to_files(classes, feature_map, plan, weights),
        history,
        {"bags": bags, "instances": total, "classes": len(classes), "shards": count},
        packed.mapInArrow(partial(_assign, weights, classes), schema),
    )


def _classes(instances: DataFrame, kind: str) -> list[Label]:
    found = [row[0] for row in instances.select(F.explode("candidates")).distinct().take(MAX_CLASSES + 1)]
    classes = sorted_classes([*found, *([None] if kind in ("captions", "keyframes") else [])])
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"The candidates must name between 2 and {MAX_CLASSES:,} classes. Check how they are listed.")
    return classes


def _sample(instances: DataFrame, drawn: pa.Table, width: int) -> pa.Table:
    enough = np.searchsorted(np.cumsum(drawn["count"]), SAMPLE_INSTANCES) + 1
    wanted = cluster.from_arrow(instances.sparkSession, pa.table({"bag": drawn["id"][:enough]}))
    chunks = instances.join(F.broadcast(wanted), "bag", "semi").mapInArrow(cluster.serialised, cluster.SERIALISED)
    return _in_order(pa.Table.from_batches(cluster.fetch(chunks, 4 * width * np.sum(drawn["count"][:enough]))))


def _round(weights: Floats, plan: Plan | None, number: int, batches: Batches) -> Batches:
    """Each shard's new weights. Without a plan it only assesses the given ones."""
    for shard in _loaded(batches):
        if plan:
            yield from _dumped([cccp_round(shard.features, shard.bags, weights, plan, number, shard.number)])
        else:
            yield from _dumped([(weights, assess(shard.features, shard.bags, weights)[1])])


def _assign(weights: Floats, classes: list[Label], batches: Batches) -> Batches:
    for shard in _loaded(batches):
        labeling, rows = assess(shard.features, shard.bags, weights)[0], shard.bags.rows
        scores = np.einsum("ij,ij->i", shard.features[rows], weights[labeling])
        labelled = shard.names.take(rows).append_column("label", pa.array(classes, pa.string()).take(labeling))
        yield from labelled.append_column("score", [scores]).to_batches()


def _dumped(objects: Iterable[Any]) -> Batches:
    return (pa.record_batch({"object": [pickle.dumps(one)]}) for one in objects)


def _loaded(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(one.as_buffer()) for batch in batches for one in batch["object"])


def _in_order(instances: pa.Table) -> pa.Table:
    """Sorts the instances by bag, and keyframes in the order of their files."""
    keys = [name for name in ("bag", "id", "file", "row") if name in instances.column_names]
    return instances.sort_by([(name, "ascending") for name in keys]).combine_chunks()


def _bags_of(instances: pa.Table, kind: str) -> list[Bag]:
    """Builds the bags of instances that `_in_order` has sorted."""
    keys, lists = instances["bag"].to_pylist(), instances["candidates"].to_pylist()
    if kind in ("annotators", "vectors"):
        return annotators(lists, keys)
    if kind in ("captions", "keyframes"):
        return (captions if kind == "captions" else keyframes)(lists, keys)
    if "links" not in instances.column_names:
        return [Bag(key, (row,), Rule.LISTED, vectors=[(one,) for one in lists[row]]) for row, key in enumerate(keys)]
    ids, links, bags = instances["id"].to_pylist(), instances["links"].to_pylist(), []
    for key, members in groupby(range(len(keys)), keys.__getitem__):
        rows = list(members)
        row_in_bag = {ids[row]: at for at, row in enumerate(rows)}
        pairs: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
        for row in rows:
            for link in links[row] or []:
                pairs[link["label"]].append((row_in_bag[ids[row]], row_in_bag[link["other"]]))
        try:
            (bag,) = constraints([lists[row] for row in rows], pairs[True], pairs[False])
        except InputError as error:  # it names the bag by row numbers, which mean nothing to the user
            raise InputError(f'bag "{key}": {str(error).partition(": ")[2]}') from None
        bags.append(Bag(key, rows, bag.rule, vectors=bag.vectors))
    return bags


class Shard(NamedTuple):
    """Whole bags, mapped and packed once, so that each round only has to load them."""

    number: int
    features: Floats
    bags: PackedBags
    names: pa.Table  # bag, id and keyframe of each row


def _shards_of(
    kind: str, classes: list[Label], feature_map: FeatureMap, width: int, batches: Batches
) -> Iterator[Shard]:
    if not (held := list(batches)):
        return
    table = pa.Table.from_batches(held)
    for number in table["shard"].unique().to_pylist():
        instances = _in_order(table.filter(pc.field("shard") == number))
        bags = _bags_of(instances, kind)
        keyframe = np.concatenate([np.arange(len(bag.rows), dtype=np.int32) for bag in bags])
        names = instances.select(["bag", "id"]).append_column("keyframe", [keyframe])
        yield Shard(number, feature_map.transform(_matrix_of(instances, width)), pack(bags, classes), names)


def _matrix_of(instances: pa.Table, width: int) -> Floats:
    return checked_vectors(instances["features"].combine_chunks(), width, instances["id"])
