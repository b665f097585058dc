"""Shards: whole bags, mapped and packed once, so that each round only has to load them."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.candidates.method.bags import Bag, Label, PackedBags, Rule, pack
from well_spark.candidates.method.feature_map import FeatureMap
from well_spark.candidates.method.links import constraints
from well_spark.candidates.method.sets import annotators, captions, keyframes
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.learning.arrays import Floats
from well_spark.model.vectors import checked_vectors


def in_order(instances: pa.Table) -> pa.Table:
    """A bag's rows together, and keyframes as their files have them."""
    keys = [name for name in ("bag", "id", "file", "row") if name in instances.column_names]
    return instances.sort_by([(name, "ascending") for name in keys]).combine_chunks()


def bags_of(instances: pa.Table, kind: str) -> list[Bag]:
    """The instances are `in_order`."""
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
        place = {ids[row]: at for at, row in enumerate(rows)}
        pairs: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
        for row in rows:
            for link in links[row] or []:
                pairs[link["label"]].append((place[ids[row]], place[link["other"]]))
        try:
            (bag,) = constraints([lists[row] for row in rows], pairs[True], pairs[False])
        except InputError as error:  # it names the bag by row numbers, which mean nothing to the user
            raise InputError(f'bag "{key}": {str(error).partition(": ")[2]}') from None
        bags.append(Bag(key, rows, bag.rule, vectors=bag.vectors))
    return bags


class Shard(NamedTuple):
    number: int
    features: Floats
    bags: PackedBags
    names: pa.Table  # bag, id and keyframe of each row


def shards_of(
    kind: str, classes: list[Label], feature_map: FeatureMap, width: int, batches: Batches
) -> Iterator[Shard]:
    if not (held := list(batches)):
        return
    table = pa.Table.from_batches(held)
    for number in table["shard"].unique().to_pylist():
        instances = in_order(table.filter(pc.field("shard") == number))
        bags = bags_of(instances, kind)
        keyframe = np.concatenate([np.arange(len(bag.rows), dtype=np.int32) for bag in bags])
        names = instances.select(["bag", "id"]).append_column("keyframe", [keyframe])
        yield Shard(number, feature_map.transform(matrix_of(instances, width)), pack(bags, classes), names)


def matrix_of(instances: pa.Table, width: int) -> Floats:
    return checked_vectors(instances["features"].combine_chunks(), width, instances["id"])
