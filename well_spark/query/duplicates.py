"""duplicates: groups of the same picture or video. Items are sorted into cells on disk, and compared within each."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image
from pyspark.sql import Window
from pyspark.sql import functions as F
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import PICTURES
from well_spark.dataframes.cluster import Batches, to_arrow
from well_spark.dataframes.scoring import items_in
from well_spark.learning.arrays import Floats
from well_spark.learning.duplicates import CELL_ITEMS, NEIGHBOURS, SIDE, cells_of, copies_in, fit_centres, smoothed
from well_spark.learning.video import bags
from well_spark.media.pictures import BrokenFile, still
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import pack, unpack
from well_spark.query.withheld import NONE, without
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.moments import picture_files
from well_spark.stages.train.projected import projected_features
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table

SCHEMA = pa.schema({"id": pa.string(), "group": pa.int64(), "similarity": pa.float64()})
_MOST_SAMPLED, _FEW = 100_000, 2
_PLACED = pa.schema(
    {"id": pa.string(), "vector": pa.binary(), "seconds": pa.float32(), "cell": pa.int64(), "is_own": pa.bool_()}
)
_PICTURE = pa.schema({"id": pa.string(), "picture": pa.binary()})  # a thumbnail, or else a file's URI


def find_duplicates(
    job: Job, detectors: Detectors, of: pa.Array | None = None, gone: pa.Array = NONE, among: pa.Array | None = None
) -> pa.Table:
    """The items that have a copy, the largest groups first. With `of`, only these ids' nearest ones.

    It looks `among` some ids or all, and passes over those that are `gone`.
    """
    pairs = pa.Table.from_pylist(
        [
            {"id": a, "other": b, "similarity": similarity}
            for a, b, similarity in _pairs(job, detectors, of, gone, among)
        ],
        pa.schema({"id": pa.string(), "other": pa.string(), "similarity": pa.float64()}),
    )
    ends = np.concatenate([np.asarray(pairs[name]) for name in ("id", "other")])
    ids, places = np.unique(ends, return_inverse=True)
    links = sparse.coo_matrix((np.ones(len(pairs)), tuple(places.reshape(2, -1))), (len(ids), len(ids)))
    group, similarity = connected_components(links, directed=False)[1], np.zeros(len(ids))
    np.maximum.at(similarity, places, np.tile(np.asarray(pairs["similarity"]), 2))
    group = 1 + np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]
    return pa.table([ids, group, similarity.round(4)], schema=SCHEMA).sort_by(
        [("group", "ascending"), ("id", "ascending")]
    )


def neighbours_of(job: Job, detectors: Detectors, ids: pa.Array) -> pa.Array:
    """These items and each one's nearest. Tasks compare them with all, so the driver gets only a few for each."""
    table = projected_features(job, detectors.preprocessing, job.has(TIMELINES))
    own = np.vstack([_means(detectors, one.rows) for one in items_in(detectors, table.take(iter, ids, job.scratch))])
    found = table.scan(partial(_nearest, detectors, own), "own long, id string, distance float")
    found = found.withColumn("rank", F.row_number().over(Window.partitionBy("own").orderBy("distance", "id")))
    nearest = to_arrow(found.where(F.col("rank") <= NEIGHBOURS + 1).select("id"))["id"].combine_chunks()
    return pa.concat_arrays([ids, nearest]).unique()


def _nearest(detectors: Detectors, own: Floats, batches: Batches) -> Batches:
    """A task's nearest items to each of the `own` rows, by a distance that leaves out that row's length."""
    distances = np.full((len(own), NEIGHBOURS + 1), np.inf, np.float32)
    ids = np.full(distances.shape, None, object)
    for items in items_in(detectors, batches, 2048):
        rows = _means(detectors, items.rows)
        apart = np.einsum("ij,ij->i", rows, rows) / 2 - own @ rows.T
        better = np.flatnonzero(apart.min(axis=1) < distances.max(axis=1))
        both = np.hstack([distances[better], apart[better]])
        best = np.argpartition(both, NEIGHBOURS, axis=1)[:, : NEIGHBOURS + 1]
        earlier = np.take_along_axis(ids[better], best.clip(max=NEIGHBOURS), 1)
        ids[better] = np.where(best > NEIGHBOURS, np.asarray(items.id)[(best - NEIGHBOURS - 1).clip(0)], earlier)
        distances[better] = np.take_along_axis(both, best, 1)
    at = np.nonzero(np.isfinite(distances))
    yield pa.record_batch({"own": at[0], "id": pa.array(ids[at], pa.string()), "distance": distances[at]})


def _pairs(
    job: Job, detectors: Detectors, of: pa.Array | None, gone: pa.Array, among: pa.Array | None
) -> Iterator[tuple[str, str, float]]:
    table = projected_features(job, detectors.preprocessing, job.has(TIMELINES))
    count = job.about(FEATURES).items if among is None else len(among)
    sample = _first_rows(detectors, table, min(_MOST_SAMPLED, 30 * count // CELL_ITEMS + 1))
    folder, width = None if job.has(KEYFRAMES) else job.read(PICTURES), detectors.preprocessing.dimensions
    with tempfile.TemporaryDirectory(prefix="well-spark-") as local:
        placed = table.take(partial(_placed, detectors, fit_centres(sample, count), of), among, job.scratch)
        tables = ("items", _PLACED, without(gone, placed)), ("pictures", _PICTURE, _pictures(job, folder, among))
        for name, schema, batches in tables:
            with pq.ParquetWriter(Path(local, name), schema) as writer:
                for batch in batches:
                    writer.write_batch(batch.cast(schema))
        with duckdb.connect(config={"memory_limit": "1GB", "temp_directory": local}) as engine:
            for name in ("items", "pictures"):
                engine.read_parquet(str(Path(local, name))).create_view(name)
            query = "FROM items LEFT JOIN (SELECT id, min(picture) picture FROM pictures GROUP BY id) USING (id)"
            batches = engine.sql(f"{query} ORDER BY cell, id").to_arrow_reader(4096)
            for _, cell in groupby((row for batch in batches for row in batch.to_pylist()), lambda row: row["cell"]):
                yield from _of_cell(list(cell), width, folder, NEIGHBOURS if of is None else _FEW)


def _first_rows(detectors: Detectors, table: Table, count: int) -> Floats:
    rows = (row for items in items_in(detectors, table.head()) for row in _means(detectors, items.rows))
    return np.array(list(islice(rows, count)))


def _means(detectors: Detectors, items: bags.Bags) -> Floats:
    return bags.means(items.rows[:, : detectors.preprocessing.dimensions], items.starts)


def _placed(detectors: Detectors, centres: Floats, of: pa.Array | None, batches: Batches) -> Batches:
    for items in items_in(detectors, batches, 8192):
        rows, (starts, ends) = _means(detectors, items.rows), items.rows.spans.T
        seconds = np.nan_to_num(ends[items.rows.starts[1:] - 1] - starts[items.rows.starts[:-1]])
        is_asked = np.ones(len(rows), bool) if of is None else np.asarray(pc.is_in(items.id, of))
        for probe, cells in enumerate(cells_of(rows, centres).T):
            yield pa.record_batch([items.id, pack(bags.Bags(rows)), seconds, cells, is_asked & (probe == 0)], _PLACED)


def _pictures(job: Job, folder: StoragePath | None, among: pa.Array | None) -> Batches:
    if job.has(KEYFRAMES):
        for batch in Table(job.folder(KEYFRAMES), ["id", "thumbnail", "time"], 2048).take(_stills, among, job.scratch):
            yield batch.rename_columns(_PICTURE.names)
    files = (
        ({"id": item, "picture": uri.encode()} for names, uri in picture_files(folder) for item in names)
        if folder
        else iter(())
    )
    while some := list(islice(files, 8192)):
        yield pa.RecordBatch.from_pylist(some, _PICTURE)


def _stills(batches: Batches) -> Batches:
    return (batch.filter(batch["time"].is_null()).drop_columns("time") for batch in batches)


def _of_cell(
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
