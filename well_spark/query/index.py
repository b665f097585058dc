"""Builds and queries the search index of a large collection.

Tasks write it in shards. An incremental run adds shards for new items, and rewrites those whose items have changed.
"""

import math
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import FileSystem, LocalFileSystem
from pydantic import BaseModel
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.updates import INDEX
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.model.detectors import Detectors
from well_spark.stages.incremental.changes import touched
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.match.items import ITEMS, matching_of
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.items import COLLECTION, MODEL, has_words, joined_items, load_detectors
from well_spark.storage.lookup import holding
from well_spark.storage.tables import as_frame, read_table
from well_spark.storage.task_files import in_tables
from well_spark.storage.wide_rows import size_batches

INDEXED_FROM = 200_000  # items; fewer are scanned in a second or two
SHARD_BYTES = 2**27
_MOST_SMALL = 32  # with more shards of under an eighth of that size, they are merged
_AT_ONCE = 8192
_MEMBERS = "id string, shard string"


class Indexed(BaseModel):
    shards: dict[str, int]  # each shard's size in bytes
    detectors: str  # their digest
    matching: str = ""


def _index(job: Build[Indexed]) -> Indexed:
    """Keeps each earlier shard whose items are all unchanged, and indexes the other items."""
    detectors, folder = load_detectors(job), job.folder(SEARCH_INDEX)
    matching, earlier = matching_of(job), job.earlier
    ids = touched(job, FEATURES, TIMELINES, ITEMS, KEYFRAMES) if earlier and earlier.matching == matching else None
    shards, only = dict[str, int](), None
    if earlier and ids is not None:
        dropped = {file.path.uri.rpartition("part=")[2].partition("/")[0] for file in holding(folder / INDEX, ids)}
        members = read_table(folder / INDEX, _MEMBERS)
        if EXCLUDED.name in job.changed and job.has(EXCLUDED):
            dropped |= {row[0] for row in allowed(job, members, "semi").select("shard").distinct().collect()}
        small = {name for name, size in earlier.shards.items() if size < SHARD_BYTES / 8}
        dropped |= small if len(small) > _MOST_SMALL else set()
        shards, only = {name: size for name, size in earlier.shards.items() if name not in dropped}, ids
        if dropped:
            only = job.scratch.stage(
                members.where(F.col("shard").isin(*dropped)).select("id").union(as_frame(job.spark, ids))
            )
        job.replaces = [path for path in folder.names() if any(name in path for name in dropped)]
    rows = joined_items(job, detectors, has_words(job), None, only, display=True)
    described = F.to_json(F.struct(*(name for name in rows.columns if name != "vector"))).alias("description")
    (drafts := job.scratch.new()).make_folder()
    size_batches(job.spark, detectors.weights.shape[1])
    write = partial(write_shards, detectors, drafts.arrow, drafts.arrow_path)
    new = rows.select("id", "vector", described).mapInArrow(write, "id string, shard string, bytes long")
    new = job.scratch.stage(new)
    made = {row[0]: row[1] for row in new.select("shard", "bytes").distinct().collect()}
    # A folder for each shard, so that dropping a shard drops its list of members.
    new.selectExpr("id", "shard", "shard part").write.partitionBy("part").parquet((job.draft / INDEX).uri)
    for file in drafts.files():  # the files of failed task attempts are left behind
        if file.path.name.partition(".")[0] in made:
            file.path.replace(job.draft / file.path.name)
    job.facts["shards_written"] = len(made)
    return Indexed(shards=shards | made, detectors=detectors.digest, matching=matching)


SEARCH_INDEX: Artefact[Indexed] = Artefact(
    "_work/index",
    "score",
    _index,
    Indexed,
    made_from=MODEL,
    parts=(*COLLECTION, KEYFRAMES, EXCLUDED),
    version=2,
    when=lambda job: job.about(FEATURES).items >= INDEXED_FROM and job.folder(FEATURES).arrow is not None,
)


def write_shards(detectors: Detectors, system: FileSystem, folder: str, batches: Batches) -> Batches:
    """Writes shards from batches of `id, vector, description`, and yields each item's `shard`."""
    from well_spark.query.index_shards import concatenated, parse_records, write_shard
    from well_spark.query.quantisation import Codes  # FAISS is slow to import

    for held in in_tables(batches, SHARD_BYTES):
        name, size = f"s{uuid.uuid4().hex}", held.nbytes
        parts = held.combine_chunks().to_batches(_AT_ONCE)
        whole = (parse_records(part["vector"], concatenated(part["description"])) for part in parts)
        with threadpool_limits(1):
            write_shard(system, f"{folder}/{name}", Codes.of(detectors, items_in(detectors, whole, _AT_ONCE)), parts)
        for ids in (part["id"] for part in parts):
            yield pa.record_batch({"id": ids, "shard": pa.repeat(name, len(ids)), "bytes": pa.repeat(size, len(ids))})


def is_current(job: Job, detectors: Detectors) -> bool:
    if not (job.has(SEARCH_INDEX) and job.about(SEARCH_INDEX).detectors == detectors.digest):
        return False
    needs = job.manifest(SEARCH_INDEX).needs
    return all(needs.get(one.name) == (job.manifest(one).key if job.has(one) else None) for one in (FEATURES, ITEMS))


def open_index(job: Job) -> "Index":
    folder = job.folder(SEARCH_INDEX)
    return Index(folder.arrow, folder.arrow_path, job.about(SEARCH_INDEX).shards)


class Index:
    """Holds all shards' codes and ids in memory. An item's position counts through the shards in their order."""

    def __init__(self, system: FileSystem, folder: str, names: Iterable[str]) -> None:
        from well_spark.query.index_shards import Shard

        is_local = isinstance(system, LocalFileSystem)
        self._threads = ThreadPoolExecutor(pa.cpu_count() if is_local else 32)
        self._each = map if is_local else self._threads.map
        self._shards = [Shard.open(system, f"{folder}/{name}") for name in names]
        self._ids = pa.chunked_array([shard.ids for shard in self._shards])
        self._starts = np.cumsum([0, *(len(shard.ids) for shard in self._shards)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def among(self, ids: pa.Array) -> Bools:
        return np.asarray(pc.is_in(self._ids, ids))

    def shortlist(self, directions: Floats, count: int, kept: Bools | None) -> Ints:
        """Returns the positions of about `count` of the `kept` items for each direction."""
        total = len(self) if kept is None else np.count_nonzero(kept)
        if total <= count:
            return np.arange(total) if kept is None else np.flatnonzero(kept)

        def of_shard(at: int, most: int = 0) -> tuple[Floats, Ints]:
            codes, own = self._shards[at].codes, slice(*self._starts[at : at + 2])
            segments = codes.quantised.ntotal / (own.stop - own.start)  # one video may fill many of the top ranks
            share = (own.stop - own.start if kept is None else np.count_nonzero(kept[own])) / total
            asked = math.ceil((most or min(count, 2 * count * share + 16)) * segments)
            products, items = codes.best(directions, asked, None if kept is None else kept[own])
            return np.where(items < 0, -np.inf, products), items + own.start

        def best(found: Sequence[tuple[Floats, Ints]]) -> Iterator[tuple[float, Ints]]:
            for products, positions in zip(*map(np.hstack, zip(*found, strict=True)), strict=True):
                order = np.argsort(-products, kind="stable")[: np.isfinite(products).sum()]
                order = order[np.sort(np.unique(positions[order], return_index=True)[1])[:count]]
                yield products[order[-1]] if len(order) == count else -np.inf, positions[order]

        found = list(self._threads.map(of_shard, range(len(self._shards))))
        # A shard from an incremental run may hold far more than its share of the hits, and is then asked for more.
        cutoffs = np.array([cutoff for cutoff, _ in best(found)])
        for at in [at for at, (products, _) in enumerate(found) if (products[:, -1] > cutoffs).any()]:
            found[at] = of_shard(at, count)
        return np.unique(np.concatenate([positions for _, positions in best(found)]))

    def items(self, positions: Ints) -> Batches:
        """Reads the items at these sorted positions, with the columns of `joined_items`."""
        from well_spark.query.index_shards import parse_records

        for some in np.array_split(positions, 1 + len(positions) // _AT_ONCE) if len(positions) else ():
            by_shard = np.split(some, np.searchsorted(some, self._starts[1:-1]))
            parts = zip(self._shards, by_shard, self._starts[:-1], strict=True)
            reads = [partial(shard.records, own - start) for shard, own, start in parts if len(own)]
            vectors, descriptions = zip(*chain(*self._each(lambda read: read(), reads)), strict=True)
            yield parse_records(pa.array(vectors), b"".join(descriptions))
