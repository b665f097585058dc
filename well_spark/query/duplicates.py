"""Finds groups of the same picture or video.

Items are assigned to their nearest k-means cells, sorted by cell on disk, and compared only within a cell.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.dataframes.cluster import Batches, collect_ids, rows_in
from well_spark.dataframes.scoring import best_of_concepts, items_in
from well_spark.learning.arrays import Floats
from well_spark.learning.duplicates import CELL_ITEMS, NEIGHBOURS, SIDE, cells_of, copies_in, fit_centres, smoothed
from well_spark.learning.top import ScoreFilter
from well_spark.learning.video import bags
from well_spark.media import SHARD
from well_spark.media.pictures import BrokenFile, still
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import pack, unpack
from well_spark.query.local_sql import database
from well_spark.query.withheld import NONE, without
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.pictures import picture_files
from well_spark.stages.train.projected import projected_features
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table

SCHEMA = pa.schema({"id": pa.string(), "group": pa.int64(), "similarity": pa.float64()})
_MOST_SAMPLED = 100_000
_FEW_NEIGHBOURS = 2  # enough to tell whether an item has any duplicate
_IN_CELLS = pa.schema(
    {"id": pa.string(), "vector": pa.binary(), "seconds": pa.float32(), "cell": pa.int64(), "is_own": pa.bool_()}
)
_PICTURE = pa.schema({"id": pa.string(), "picture": pa.binary()})  # a thumbnail, or else a file's URI


def find_duplicates(
    job: Job, detectors: Detectors, of: pa.Array | None = None, gone: pa.Array = NONE, among: pa.Array | None = None
) -> pa.Table:
    """Returns the items that have a duplicate, the largest groups first.

    With `of`, it finds only these items' nearest duplicates. It searches `among` some ids or all, less those `gone`.
    """
    pairs = list(_pairs(job, detectors, of, gone, among))
    ids, nodes = np.unique(np.array([pair[:2] for pair in pairs], object), return_inverse=True)
    first, second = nodes.reshape(-1, 2).T
    links = sparse.coo_matrix((np.ones(len(pairs)), (first, second)), (len(ids), len(ids)))
    group, similarity = connected_components(links, directed=False)[1], np.zeros(len(ids))
    for side in (first, second):
        np.maximum.at(similarity, side, [pair[2] for pair in pairs])
    group = 1 + np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]
    found = pa.table([ids, group, similarity.round(4)], schema=SCHEMA)
    return found.sort_by([("group", "ascending"), ("id", "ascending")])


def neighbours_of(job: Job, detectors: Detectors, ids: pa.Array) -> pa.Array:
    """Returns these ids and their nearest neighbours'. Tasks do the comparing, so the driver gets a few for each."""
    table = projected_features(job, detectors.preprocessing, job.has(TIMELINES))
    own = np.vstack([_means(detectors, one.rows) for one in items_in(detectors, table.take(iter, ids, job.scratch))])
    scores = table.scan(partial(_nearest, detectors, own), "id string, concept long, score float")
    return pa.concat_arrays([ids, collect_ids(best_of_concepts(scores, NEIGHBOURS + 1))]).unique()


def _nearest(detectors: Detectors, queries: Floats, batches: Batches) -> Batches:
    """Treats each query as a concept whose score falls with the distance, and yields the candidates for its best."""
    best = ScoreFilter(np.full(len(queries), -np.inf), NEIGHBOURS + 1)
    for items in items_in(detectors, batches, 2048):
        rows = _means(detectors, items.rows)
        scores = rows @ queries.T - np.einsum("ij,ij->i", rows, rows)[:, None] / 2
        for item, query, score in best.of_tiles([(slice(0, len(queries)), scores.astype(np.float32, copy=False))]):
            yield pa.record_batch({"id": items.id.take(item), "concept": query, "score": score})


def _pairs(
    job: Job, detectors: Detectors, of: pa.Array | None, gone: pa.Array, among: pa.Array | None
) -> Iterator[tuple[str, str, float]]:
    table = projected_features(job, detectors.preprocessing, job.has(TIMELINES))
    count = job.about(FEATURES).items if among is None else len(among)
    means = (row for items in items_in(detectors, table.head()) for row in _means(detectors, items.rows))
    sample = np.array(list(islice(means, min(_MOST_SAMPLED, 30 * count // CELL_ITEMS + 1))))
    source, width = None if job.has(KEYFRAMES) else job.read(PICTURES), detectors.preprocessing.dimensions
    folder = source.place if source and not source.table else None
    assign = partial(_assign_cells, detectors, fit_centres(sample, count), of)
    in_cells = without(gone, table.take(assign, among, job.scratch))
    with database(items=(_IN_CELLS, in_cells), pictures=(_PICTURE, _pictures(job, folder, among))) as engine:
        query = "FROM items LEFT JOIN (SELECT id, min(picture) picture FROM pictures GROUP BY id) USING (id)"
        batches = engine.sql(f"{query} ORDER BY cell, id").to_arrow_reader(4096)
        for _, cell in groupby(rows_in(batches), lambda row: row["cell"]):
            yield from _pairs_in_cell(list(cell), width, folder, NEIGHBOURS if of is None else _FEW_NEIGHBOURS)


def _means(detectors: Detectors, items: bags.Bags) -> Floats:
    return bags.means(items.rows[:, : detectors.preprocessing.dimensions], items.starts)


def _assign_cells(detectors: Detectors, centres: Floats, of: pa.Array | None, batches: Batches) -> Batches:
    """Yields an item once for each of its nearest cells. Only in the nearest one does it look for duplicates."""
    for items in items_in(detectors, batches, 8192):
        rows, (starts, ends) = _means(detectors, items.rows), items.rows.spans.T
        seconds = np.nan_to_num(ends[items.rows.starts[1:] - 1] - starts[items.rows.starts[:-1]])
        is_asked = np.ones(len(rows), bool) if of is None else np.asarray(pc.is_in(items.id, of))
        for probe, cells in enumerate(cells_of(rows, centres).T):
            yield pa.record_batch([items.id, pack(bags.Bags(rows)), seconds, cells, is_asked & (probe == 0)], _IN_CELLS)


def _pictures(job: Job, folder: StoragePath | None, among: pa.Array | None) -> Batches:
    if job.has(KEYFRAMES):
        yield from Table(job.folder(KEYFRAMES), ["id", "thumbnail", "time"], 2048).take(_stills, among, job.scratch)
    elif folder:
        # Finding a member of a shard again would take too long, so the features alone decide on those.
        own = (one for one in picture_files(folder) if f".{SHARD}/" not in str(one.uri))
        files = ({"id": item, "picture": str(one.uri).encode()} for one in own for item in one.names)
        while some := list(islice(files, 8192)):
            yield pa.RecordBatch.from_pylist(some, _PICTURE)


def _stills(batches: Batches) -> Batches:
    for batch in batches:
        yield batch.filter(batch["time"].is_null()).select(["id", "thumbnail"]).rename_columns(_PICTURE.names)


def _pairs_in_cell(
    items: list[dict[str, Any]], width: int, folder: StoragePath | None, most: int
) -> Iterator[tuple[str, str, float]]:
    @cache
    def pixels(at: int) -> Floats | None:
        with suppress(BrokenFile):
            stored = items[at]["picture"]
            if stored and (picture := still(io.BytesIO(folder.at(stored.decode()).read() if folder else stored))):
                return smoothed(np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX)))
        return None

    rows, seconds = unpack(pa.array([one["vector"] for one in items]), width).rows, [one["seconds"] for one in items]
    own = np.flatnonzero([one["is_own"] for one in items])
    for at, other, similarity in copies_in(rows, own, np.array(seconds), pixels, most):
        yield items[at]["id"], items[other]["id"], similarity
