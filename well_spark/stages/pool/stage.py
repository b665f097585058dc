"""Pools the items that new, changed or removed files touch, and builds the timelines of those with times."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import STORED_DETECTORS, Files
from well_spark.artefacts.updates import INDEX, final_files, final_table, id_hash
from well_spark.config.sources import FeatureSource
from well_spark.core.errors import InputError, RunError
from well_spark.core.provenance import FeatureSet, Provenance
from well_spark.dataframes.columns import no_common_ids
from well_spark.dataframes.features import Features, first_width
from well_spark.dataframes.pooling import Keyframes
from well_spark.inputs.features import feature_files, read_keyframes
from well_spark.inputs.managed import check_unchanged
from well_spark.inputs.rows import file_name
from well_spark.learning.preprocessing.profile import compare, profile
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed, epoch_of
from well_spark.stages.ingest.extract import KEYFRAMES, SCHEMA
from well_spark.stages.pool.index import Counts, FileIndex
from well_spark.stages.pool.writing import refuse_faulty, write_items, write_timelines
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import Table, count_rows, first_rows, read_table
from well_spark.storage.wide_rows import size_batches

DIGESTS = "id string, digest long"  # an item's digest changes when its values do


class FeatureInput(NamedTuple):
    """One feature set and its files. Its width is 0 until a file has been read."""

    described: FeatureSet
    listed: Files


class Pooled(BaseModel):
    provenance: Provenance
    items: int
    keyframes: int
    is_timed: bool
    stamps: list[list[int]] = []  # of each feature set's files
    totals: Counts = []
    epoch: str | None = None  # of the exclusions


class Timelines(BaseModel):
    items: int
    segments: int
    longest: int
    widths: list[int] = []
    stamps: set[int] = set()
    epoch: str | None = None


def _find_feature_inputs(job: Job) -> list[FeatureInput]:
    if not job.config.has_features:
        raise job.config.missing("features", "pooling")
    inputs = [(FeatureSet(width=0, encoder=source.encoder), source) for source in job.config.features]
    if job.config.media:
        source, stored = FeatureSource(path=job.folder(KEYFRAMES).uri), job.read(STORED_DETECTORS)
        # Stored detectors may expect a feature set that no item has.
        expected = (
            {one.column: one.width for one in stored.catalogue.features.kinds if one.extraction} if stored else {}
        )
        own = [
            one if is_there else one.model_copy(update={"width": expected[one.column]})
            for one, is_there in job.about(KEYFRAMES).feature_sets()
            if is_there or one.column in expected
        ]
        inputs[:0] = [(one, source) for one in own]
    return [
        FeatureInput(one, Files(source, feature_files(job.session, source, job.config.metadata)))
        for one, source in inputs
    ]


FEATURE_INPUTS = Input(
    "features.path", _find_feature_inputs, lambda inputs: [(one.described, [*one.listed.parts]) for one in inputs]
)


def read_feature_input(job: Job, feature_input: FeatureInput, may_lack: bool) -> Keyframes:
    described, (source, files) = feature_input
    if (column := described.column) == "features" and files:
        return read_keyframes(files, source, job.scratch, may_lack, described.width)
    # A whole day's videos may be silent, or still.
    rows = job.spark.read.schema(SCHEMA).parquet(*(file.path.literal for file in files)).where(f"{column} is not null")
    rows = rows.select("id", F.col(column).alias("features"), F.lit(0).alias("row"), file_name(), "time", "end")
    rows = rows.withColumnRenamed("time", "start")
    width = described.width or first_width(rows, column)
    return Keyframes(rows.select("id", "file", "start"), rows, width)


def _keyframes_to_pool(
    job: Job, inputs: Sequence[FeatureInput], wanted: DataFrame, read: Sequence[tuple[Files, Keyframes]] = ()
) -> list[Keyframes]:
    """The keyframes of the items to make, from the files that hold any. Some files may have been `read` already."""
    stamps, found = {row[0] for row in wanted.select("stamp").distinct().collect()}, []
    for at, one in enumerate(inputs):
        one = one._replace(listed=one.listed.some(stamps))
        own = read[at][1] if read and read[at][0] == one.listed else read_feature_input(job, one, len(inputs) > 1)
        found.append(own.without(own.ids.select("id").join(wanted, F.xxhash64("id") == F.col("id_hash"), "anti")))
    return found


def _with_widths(inputs: Sequence[FeatureInput], widths: Sequence[int]) -> list[FeatureInput]:
    sized = (one.described.model_copy(update={"width": width}) for one, width in zip(inputs, widths, strict=True))
    return [one._replace(described=described) for one, described in zip(inputs, sized, strict=True)]


def _still_valid(job: Build[Pooled], inputs: list[FeatureInput]) -> Pooled | None:
    """The stored table's details, if it has the same feature sets and some files of each are still there."""
    if not (earlier := job.earlier) or len(earlier.totals) != len(inputs) or earlier.epoch not in (None, epoch_of(job)):
        return None
    is_alike = [one.described for one in _with_widths(inputs, earlier.provenance.widths)] == earlier.provenance.kinds
    has_files = all(one.listed.parts.keys() & {*then} for one, then in zip(inputs, earlier.stamps, strict=True))
    return earlier if is_alike and has_files else None


def _pool(job: Build[Pooled]) -> Pooled:
    inputs, method = job.read(FEATURE_INPUTS), job.config.pool.method
    earlier, read, index = _still_valid(job, inputs), [], []
    inputs = _with_widths(inputs, earlier.provenance.widths) if earlier else inputs
    for at, one in enumerate(inputs):
        new = one.listed.some(one.listed.parts.keys() - {*earlier.stamps[at]}) if earlier else one.listed
        read.append((new, own := read_feature_input(job, one._replace(listed=new), len(inputs) > 1)))
        if earlier and own.width != one.described.width:
            raise InputError(
                f"{new.source.path}: the new files have {own.width} values a row, the others {one.described.width}. "
                "Extract all features with one model."
            )
        by_file = new.stamped(allowed(job, own.ids)).groupBy(id_hash(), "stamp", F.lit(at).alias("kind"))
        index.append(by_file.agg(F.count("*").alias("keyframes"), F.count("start").alias("timed")))
    inputs, stamps = _with_widths(inputs, [own.width for _, own in read]), [[*one.listed.parts] for one in inputs]
    removed = {*chain(*earlier.stamps)} - {*chain(*stamps)} if earlier else None
    update = FileIndex(job, reduce(DataFrame.unionByName, index), removed)
    counts, dropped = update.counts(len(inputs))
    totals = (np.array(earlier.totals) + counts - dropped).tolist() if earlier else counts
    if any(count[0] for count in counts):
        is_plain = not (update.drops_any or job.has(EXCLUDED))
        frames = [own for _, own in read] if is_plain else _keyframes_to_pool(job, inputs, update.wanted, read)
        _write(job, inputs, frames, counts, batch := job.batch(), is_whole=not earlier)
        if earlier and not inputs[0].described.extraction:
            path = inputs[0].listed.source.path
            _refuse_other_extractor(path, job.folder(FEATURES), batch, earlier.provenance.widths)
    for one in inputs:
        check_unchanged(one.listed.files)
    if not (items := count_rows(final_files(job))):
        raise InputError(f"{inputs[0].listed.source.path}: no item is left. Check the files, and `exclude`.")
    keyframes, is_timed = 0, False
    for (described, listed), (has, rows, timed) in zip(inputs, totals, strict=True):
        keyframes += rows if described.column == "features" or described is inputs[0].described else 0
        is_timed |= bool(timed and (rows > has or described.extraction))
        if items > has and described.extraction:  # a photo has no sound, which is nothing to warn of
            job.facts[f"without_{described.column.replace('features', 'pictures')}"] = items - has
        elif items > has and inputs[1:]:
            job.notes.append(
                f"{items - has:,} items have no features in {listed.source.path}. "
                "They are learned from and scored by their other features."
            )
    job.facts |= {
        "items": items,
        "keyframes": keyframes,
        "files_read": len({file.stamp for new, _ in read for file in new.files}),
    }
    provenance = Provenance(kinds=[one.described for one in inputs], pooling=method)
    return Pooled(
        provenance=provenance,
        items=items,
        keyframes=keyframes,
        is_timed=is_timed,
        stamps=stamps,
        totals=totals,
        epoch=epoch_of(job),
    )


def _write(
    job: Job, inputs: list[FeatureInput], frames: list[Keyframes], counts: Counts, folder: StoragePath, is_whole: bool
) -> None:
    paths = [one.listed.source.path for one in inputs]
    size_batches(job.spark, sum(own.width for own in frames))
    with job.work.on(counts[0][0], "items"):
        methods = [None if items == keyframes else job.config.pool.method for items, keyframes, _ in counts]
        write_items(frames, methods, job.scratch.new(), folder)
    lacks_items = count_rows(folder.files()) < counts[0][0]
    for own in frames if inputs[1:] or lacks_items else ():  # only then is a second pass worth its time
        refuse_faulty(own)
    if lacks_items:
        raise RunError(f"{paths[0]}: changed while it was read. Run again once it is complete.")
    for own, path in zip(frames, paths, strict=True) if is_whole else ():
        others = [other.ids for other, its in zip(frames, paths, strict=True) if its != path]
        if path != paths[0] and own.ids.join(reduce(DataFrame.union, others), "id", "semi").isEmpty():
            raise no_common_ids(frames[0].ids, paths[0], own.ids, path)


def _refuse_other_extractor(path: str, earlier: StoragePath, new: StoragePath, widths: list[int]) -> None:
    if compare(*(profile(first_rows(side, sum(widths)), widths) for side in (earlier, new))).is_foreign:
        raise InputError(
            f"{path}: the new files' statistics are unrelated to the others', as if another extractor had made "
            "them. Extract all features with one model. If you did, run once with `redo=true`."
        )


FEATURES: Artefact[Pooled] = Artefact(
    "features", "pool", _pool, Pooled, ("pool",), (KEYFRAMES, EXCLUDED, FEATURE_INPUTS), tracked=DIGESTS
)


def _timelines(job: Build[Timelines]) -> Timelines:
    pooled, earlier = job.about(FEATURES), job.earlier
    widths, stamps = pooled.provenance.widths, {*chain(*pooled.stamps)}
    new, removed = read_table(job.folder(FEATURES) / INDEX), None
    if earlier and earlier.widths == widths and earlier.epoch in (None, pooled.epoch):
        new, removed = new.where(F.col("stamp").isin([*stamps - earlier.stamps])), earlier.stamps - stamps
    wanted = FileIndex(job, new, removed).wanted
    size_batches(job.spark, sum(widths))
    keyframes = _keyframes_to_pool(job, _with_widths(job.read(FEATURE_INPUTS), widths), wanted)
    write_timelines(keyframes, job.scratch.new(), job.batch())
    counted = timeline_counts(final_table(job, "segments int"), widths)
    return counted.model_copy(update={"stamps": stamps, "epoch": pooled.epoch})


def timeline_counts(rows: DataFrame, widths: list[int]) -> Timelines:
    items, segments, longest = rows.agg(F.count("*"), F.sum("segments"), F.max("segments")).collect()[0]
    return Timelines(items=items, segments=segments, longest=longest, widths=widths)


TIMELINES = Artefact(
    "timelines",
    "pool",
    _timelines,
    Timelines,
    parts=(FEATURES, FEATURE_INPUTS, EXCLUDED),
    when=lambda job: job.about(FEATURES).is_timed,
    tracked=DIGESTS,
    version=2,
)


def _describe(job: Job) -> Provenance:
    """The features' provenance, with each set's vision-language model. Naming that needs no new pooling."""
    provenance = job.about(FEATURES).provenance
    for one in provenance.kinds:
        one.model = one.encoder if one.extraction and one.extraction.head else None
    if len(given := [one for one in provenance.kinds if not one.extraction]) == len(job.config.features):
        for one, source in zip(given, job.config.features, strict=True):
            one.model = source.model
    return provenance


DESCRIBED = Input("features.model", _describe)


def source_of(job: Job, is_timed: bool) -> Artefact[Any]:
    """The timelines, if they are wanted and there are any."""
    return TIMELINES if is_timed and job.has(TIMELINES) else FEATURES


def features_of(job: Job, source: Artefact[Any], provenance: Provenance) -> Features:
    table, timed = raw_table(job, source), job.about(TIMELINES) if source is TIMELINES else None
    segments = timed.segments / timed.items if timed else 0
    return Features(provenance, table.scan, lambda work, ids, _: table.take(work, ids, job.scratch), segments)


def raw_table(job: Job, source: Artefact[Any]) -> Table:
    width = job.about(FEATURES).provenance.width
    if source is FEATURES:
        return Table(job.folder(source), ["id", "features"], width)
    return Table(job.folder(source), ["id", "features", "start", "end"], width * job.about(TIMELINES).longest)
