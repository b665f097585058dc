"""pool: from keyframes to one vector an item."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource
from well_spark.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.learning.pooling import Pooled, pool_rows
from well_spark.stages.job import Job
from well_spark.storage.batches import BatchedTable
from well_spark.storage.detectors import FeatureKind, Provenance
from well_spark.storage.filesystem import HadoopPath, InputFile, readable
from well_spark.storage.inputs.features import feature_files, read_keyframes
from well_spark.storage.inputs.keyframes import Keyframes
from well_spark.storage.manifest import Manifest, fingerprint
from well_spark.storage.vectors import from_bytes, from_lists, size_batches, to_bytes, to_lists, write_vectors


def feature_sources(job: Job) -> list[FeatureSource]:
    if job.config.media:
        if not (extracted := job.output.require("keyframes")).key:
            raise job.output.outdated("keyframes")
        return [FeatureSource(path=job.output.folder("keyframes").uri, encoder=extracted.details["encoder"])]
    if not job.config.features:
        raise job.config.missing("features", "pooling")
    return job.config.features


def pool(job: Job) -> Manifest:
    sources = feature_sources(job)
    listed = [feature_files(job.spark, source) for source in sources]
    every = [file for files in listed for file in files]
    # Several kinds are joined by id, so a new file of one kind may complete any earlier item.
    together = [file.stamp for file in every] if len(sources) > 1 else None
    settings = fingerprint([source.model_dump(exclude={"path"}) for source in sources], job.config.pool, together)
    table = BatchedTable(job.output, "features", settings, every)
    if current := table.current():
        return current
    if table.kept and table.new_files:
        new = read_keyframes(table.new_files, sources[0], job.output)
        if not new.ids.join(job.output.table("features"), "id", "semi").isEmpty():
            table.start_over()  # an earlier item has more keyframes

    def make(files: list[InputFile], folder: HadoopPath) -> Manifest:
        return _write(job, [files] if len(sources) == 1 else listed, folder)

    return table.extend(make, partial(_summarise, sources))


def _write(job: Job, listed: list[list[InputFile]], folder: HadoopPath) -> Manifest:
    sources, method = feature_sources(job), job.config.pool.method
    kinds = [read_keyframes(files, source, job.output) for files, source in zip(listed, sources, strict=True)]
    size_batches(job.spark, sum(kind.width for kind in kinds))
    parts, watches, counts = [], [], []
    for kind in kinds:
        count = kind.ids.groupBy("id").count().agg(F.count("*"), F.sum("count")).collect()[0]
        single = count[0] == count[1]
        rows = kind.rows.select("id", "features", F.lit(1).alias("keyframes")) if single else _pooled(kind, method)
        # Watching on the way past saves a pass over the features.
        watch, checked = Observation(), rows.withColumn("sound", _is_sound(kind.width))
        parts.append(checked.observe(watch, F.bool_and("sound").alias("sound")).where("sound").drop("sound"))
        watches.append(watch)
        counts.append(count)
    write_vectors(reduce(_side_by_side, parts), folder)
    for kind, watch in zip(kinds, watches, strict=True):
        if watch.get["sound"] is False:
            raise _unsound(kind)

    items = job.spark.read.parquet(folder.literal).count()
    if not items:
        raise InputError(f"No id is in all of {', '.join(source.path for source in sources)}. Use the same ids.")
    extraction = job.output.require("keyframes").details["extraction"] if job.config.media else None
    described = [
        FeatureKind(width=kind.width, encoder=source.encoder, extraction=extraction)
        for kind, source in zip(kinds, sources, strict=True)
    ]
    return Manifest(
        facts={"items": items, "keyframes": sum(count[1] for count in counts)},
        notes=[
            f"{source.path}: {count[0] - items:,} items were left out, since another kind of features lacks them."
            for source, count in zip(sources, counts, strict=True)
            if count[0] > items
        ],
        details={"provenance": Provenance(kinds=described, pooling=method).model_dump()},
    )


def _summarise(sources: list[FeatureSource], _: list[HadoopPath], batches: list[Manifest]) -> Manifest:
    first, newest = (Provenance(**batch.details["provenance"]) for batch in (batches[0], batches[-1]))
    if first != newest:
        raise InputError(
            f"{sources[0].path}: the new files have {newest.width} values a row, the others {first.width}. "
            "Extract all features with one model."
        )
    facts = {name: sum(batch.facts[name] for batch in batches) for name in ("items", "keyframes")}
    return Manifest(facts=facts, notes=batches[-1].notes, details={"provenance": first.model_dump()})


def _is_sound(width: int) -> Column:
    features = F.col("features")
    # Spark ranks NaN above infinity, and array_contains is null where it passed a null.
    finite = (F.array_max(features) < np.inf) & (F.array_min(features) > -np.inf)
    whole = ~F.array_contains(features, F.lit(np.inf).cast("float"))
    return F.coalesce(F.col("id").isNotNull() & (F.size(features) == width) & finite & whole, F.lit(False))


def _unsound(kind: Keyframes) -> InputError:
    faulty = kind.rows.where(~_is_sound(kind.width))
    row = faulty.agg(F.min(F.struct("id", "file", F.size("features").alias("width")))).collect()[0][0]
    if row.id is not None and row.width not in (None, kind.width):
        # The first row may be the odd one.
        sizes = kind.rows.groupBy(F.size("features").alias("width"))
        example = F.min(F.struct("id", "file")).alias("example")
        usual, odd, *_ = sizes.agg(F.count("*").alias("rows"), example).orderBy(F.desc("rows")).collect()
        row = odd.example
        cause = f"has {odd.width or 0} values, the others {usual.width}. Extract all features with one model."
    else:
        cause = "has missing, NaN or infinite values. Extract its features again, or remove it."
    file = readable(row.file)
    if row.id is None:
        return InputError(f"{file}: a row has no id, or one stored as a rounded number. Store ids as text.")
    return InputError(f'{file}: item "{row.id}" {cause}')


def _pooled(kind: Keyframes, method: str) -> DataFrame:
    """Each task pools what it reads, so one long video is spread over many, and little is shuffled."""
    partials = kind.map(partial(_pool_partly, kind.width, method), "id string, keyframes int, vector binary")
    together = partials.repartition("id").sortWithinPartitions("id")
    return together.mapInArrow(
        partial(_pool_wholly, kind.width, method), "id string, features array<float>, keyframes int"
    )


def _runs(batches: Iterator[Pooled], method: str) -> Iterator[Pooled]:
    """Pools batch by batch, holding back the last item, which may go on in the next batch."""
    open_item = None
    for batch in batches:
        if len(batch.ids):
            pooled = pool_rows([open_item, batch] if open_item else [batch], method)
            open_item = pooled.part(slice(-1, None))
            yield pooled.part(slice(-1))
    if open_item:
        yield open_item


def _vectors(lists: pa.Array, width: int) -> Floats:
    """A faulty row turns its batch into NaN, which no pooling hides."""
    fits = (np.asarray(pc.list_value_length(lists)) == width).all()
    if fits and np.isfinite(vectors := from_lists(lists, width)).all():
        return vectors
    return np.full((len(lists), width), np.nan, np.float32)


def _pool_partly(width: int, method: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    frames = (
        Pooled(np.asarray(batch["id"]), np.ones(len(batch), np.int32), _vectors(batch["features"], width))
        for batch in batches
    )
    for ids, counts, vectors in _runs(frames, method):
        yield pa.record_batch({"id": pa.array(ids, pa.string()), "keyframes": counts, "vector": to_bytes(vectors)})


def _pool_wholly(width: int, method: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    partials = (
        Pooled(np.asarray(batch["id"]), batch["keyframes"].to_numpy(), from_bytes(batch["vector"], width))
        for batch in batches
    )
    for ids, counts, vectors in _runs(partials, method):
        yield pa.record_batch({"id": pa.array(ids, pa.string()), "features": to_lists(vectors), "keyframes": counts})


def _side_by_side(left: DataFrame, right: DataFrame) -> DataFrame:
    more = right.select("id", F.col("features").alias("more"))
    # Spark takes an array's rows for as small as its list of ids, and would broadcast them.
    return left.join(more.hint("merge"), "id").select("id", F.concat("features", "more").alias("features"), "keyframes")
