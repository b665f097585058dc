"""Counts the tags that two outputs disagree on. One query does that, in Spark or, for small outputs, in DuckDB."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.model.decisions import decide
from well_spark.model.detectors import Detectors
from well_spark.query.local_sql import database
from well_spark.query.withheld import without
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.items import has_words, look_up_items, scan_items, stored_human_labels
from well_spark.storage.tables import Table, fits_on_driver
from well_spark.storage.task_files import in_tables
from well_spark.text.concepts import name_key

EXAMPLES = 5
COLUMNS = ("concept", "gained", "lost", "of_new_items", "of_removed_items", "gained_examples", "lost_examples")
_ID_BYTES_AT_ONCE = 2**22  # the text of those items is held in memory
_ITEM = -1  # in place of a concept's number, in a row that says that the output has the item
_SCHEMA = pa.schema({"id": pa.string(), "concept": pa.int32(), "probability": pa.float64()})
_QUERY = f"""
WITH changed AS (
    SELECT coalesce(a.id, b.id) AS id, coalesce(a.concept, b.concept) AS concept, b.id IS NULL AS is_gained,
        coalesce(a.probability, b.probability) AS probability
    FROM {{ours}} a FULL JOIN {{theirs}} b ON a.id = b.id AND a.concept = b.concept
    WHERE a.id IS NULL OR b.id IS NULL
), placed AS (
    SELECT tags.*, unshared.id IS NULL AS is_shared
    FROM changed tags LEFT JOIN (SELECT id FROM changed WHERE concept = {_ITEM}) unshared ON tags.id = unshared.id
    WHERE tags.concept <> {_ITEM}
), ranked AS (
    SELECT *, count(*) OVER (PARTITION BY concept, is_gained, is_shared) AS tags,
        row_number() OVER (PARTITION BY concept, is_gained, is_shared ORDER BY probability DESC, id) AS place
    FROM placed
)
SELECT concept, is_gained, is_shared, tags, id FROM ranked WHERE place <= {EXAMPLES} ORDER BY is_shared DESC, place
"""


class Side(NamedTuple):
    job: Job
    detectors: Detectors


def differences(ours: Side, theirs: Side, gone: pa.Array) -> list[dict[str, Any]]:
    """Returns a row of COLUMNS for each concept whose tags differ, the most changed first.

    Both outputs' tags are decided again, since `scores` may hold only some. The items that are `gone` count in neither.
    """
    sides = {"ours": ours, "theirs": theirs}
    names = {name_key(name): name for side in (theirs, ours) for name in side.detectors.concepts}
    numbers = {key: at for at, key in enumerate(names)}
    work = {name: partial(_tags, side.detectors, numbers, gone) for name, side in sides.items()}
    tables = [side.job.folder(FEATURES) for side in sides.values()]
    if all(table.has_spark for table in tables) and not all(map(fits_on_driver, tables)):
        frames = {name: ours.job.scratch.stage(_in_tasks(side, work[name])) for name, side in sides.items()}
        found: Sequence[Sequence[Any]] = ours.job.spark.sql(_QUERY, None, **frames).collect()
    else:
        with database(**{name: (_SCHEMA, work[name](_items(side))) for name, side in sides.items()}) as engine:
            found = engine.execute(_QUERY.format(ours="ours", theirs="theirs")).fetchall()
    return _by_concept([*names.values()], found)


def _in_tasks(side: Side, work: partial[Batches]) -> DataFrame:
    scan = scan_items(*side, has_words(side.job), stored_human_labels(side.job), None)
    return scan(work, "id string, concept int, probability double")


def _items(side: Side) -> Batches:
    for some in in_tables(Table(side.job.folder(FEATURES), ["id"]).head(), _ID_BYTES_AT_ONCE):
        yield from look_up_items(*side, stored_human_labels(side.job), some["id"].combine_chunks())


def _tags(detectors: Detectors, numbers: Mapping[str, int], gone: pa.Array, batches: Batches) -> Batches:
    own = np.array([numbers[name_key(name)] for name in detectors.concepts])
    for items in items_in(detectors, without(gone, batches)):
        found, count = decide(detectors, items).tags(), len(items.id)
        tags = [items.id.take(found.pairs.item), own[found.pairs.concept], found.probability_with_text]
        for columns in (tags, [items.id, np.full(count, _ITEM), np.ones(count)]):
            yield pa.record_batch(columns, _SCHEMA.names).cast(_SCHEMA)


def _by_concept(names: Sequence[str], found: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """A removed item is no example, since it may have been taken down."""
    rows: dict[int, dict[str, Any]] = {
        at: dict(zip(COLUMNS, (names[at], 0, 0, 0, 0, [], []), strict=True)) for at, *_ in found
    }
    for concept, is_gained, is_shared, tags in {tuple(one[:-1]) for one in found}:
        rows[concept]["gained" if is_gained else "lost"] += tags
        rows[concept]["of_new_items" if is_gained else "of_removed_items"] += 0 if is_shared else tags
    for concept, is_gained, is_shared, _, item in found:
        examples = rows[concept]["gained_examples" if is_gained else "lost_examples"]
        examples += [item] * ((is_gained or is_shared) and len(examples) < EXAMPLES)
    return sorted(rows.values(), key=lambda row: (-row["gained"] - row["lost"], row["concept"]))
