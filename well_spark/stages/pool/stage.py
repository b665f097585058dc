"""Pools the feature files that are new, and lays those with times on timelines."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource
from well_spark.errors import InputError, RunError
from well_spark.formats import fingerprint
from well_spark.learning.profile import compare, profile
from well_spark.provenance import Extraction, FeatureKind, Provenance
from well_spark.spark.columns import no_common_ids
from well_spark.spark.features import first_width
from well_spark.spark.pooling import Keyframes, through
from well_spark.stages.detectors import load_detectors
from well_spark.stages.job import Job
from well_spark.stages.pool.writing import refuse_faulty, write_items, write_timelines
from well_spark.storage.batches import BatchedTable, Summarise
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.inputs.features import feature_files, read_keyframes
from well_spark.storage.keyframes import keyframe_rows
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import TIMELINES, first_rows
from well_spark.storage.tables import count_rows, read_table
from well_spark.storage.wide_rows import size_batches


class Source(NamedTuple):
    """One kind of features."""

    source: FeatureSource
    extraction: Extraction | None = None
    is_sound: bool = False
    absent_width: int = 0  # of a kind that stored detectors expect, and no item has


def feature_sources(job: Job) -> list[Source]:
    if not job.config.has_features:
        raise job.config.missing("features", "pooling")
    given = list(map(Source, job.config.features))
    if job.config.media is None:
        return given
    if not (extracted := job.output.require("keyframes")).key:
        raise job.output.outdated("keyframes")
    path, made = job.output.folder("keyframes").uri, Extraction(**extracted.details["extraction"])
    own = [Source(FeatureSource(path=path, encoder=extracted.details["encoder"]), made)]
    if sound := extracted.details.get("sound"):
        source = FeatureSource(path=path, columns={"features": "sound"}, encoder=sound["encoder"])
        heard = Source(source, made.model_copy(update={"checksum": sound["checksum"], "head": False}), is_sound=True)
        if extracted.facts["keyframes_with_sound"]:
            own.append(heard)
        elif job.config.detectors:
            own += [
                heard._replace(absent_width=kind.width)
                for kind in load_detectors(job).catalogue.features.kinds
                if kind.is_sound
            ]
    return own + given


def pool(job: Job) -> Manifest:
    sources = feature_sources(job)
    listed = {one.source.path: feature_files(job.session, one.source, job.config.metadata) for one in sources}
    every = [file for files in listed.values() for file in files]
    # Several sources are joined by id, so a new file of one may complete any earlier item.
    together = [file.stamp for file in every] if len(listed) > 1 else None
    settings = fingerprint(
        [one.source.model_dump(include={"columns", "encoder"}) for one in sources], job.config.pool, together
    )

    def kinds_in(files: list[InputFile]) -> list[Keyframes]:
        return [_read(job, one, listed[one.source.path] if together else files, len(sources) > 1) for one in sources]

    def extend(name: str, make: Callable[[list[Keyframes], Place], Manifest], summarise: Summarise) -> Manifest:
        table = BatchedTable(job.output, name, settings, every)
        if current := table.current():
            return current
        if table.kept and table.new_files:
            new = read_keyframes(table.new_files, sources[0].source, job.output)
            if not new.ids.join(job.output.table(name), "id", "semi").isEmpty():
                table.start_over()  # an earlier item has more keyframes
        return table.extend(lambda files, folder: make(kinds_in(files), folder), summarise)

    pooled = extend("features", partial(_pooled, job, sources), partial(_summarise, sources))
    # A table of format 1 does not say whether it has times.
    if pooled.details.get("is_timed", job.config.media and pooled.facts["keyframes"] > pooled.facts["items"]):
        pooled.fresh |= extend(TIMELINES, partial(_timelines, job), _summarise_timelines).fresh
    else:
        job.output.remove(TIMELINES)
    return pooled


def _read(job: Job, one: Source, files: list[InputFile], may_lack: bool) -> Keyframes:
    if one.is_sound:  # a whole day's videos may be silent
        rows = keyframe_rows(job.output, files).where("sound is not null")
        width = one.absent_width or first_width(
            keyframe_rows(job.output).select(F.col("sound").alias("features")), "sound"
        )
        rows = rows.selectExpr("id", "sound as features", "0L as row", "file", "time as start", "end")
        return Keyframes(rows.select("id"), rows, width, [through(rows.select("id", "features"), iter)])
    return read_keyframes(files, one.source, job.output, may_lack)


def _pooled(job: Job, sources: list[Source], kinds: list[Keyframes], folder: Place) -> Manifest:
    method, paths = job.config.pool.method, [one.source.path for one in sources]
    size_batches(job.spark, sum(kind.width for kind in kinds))
    counts = [
        kind.ids.groupBy("id").count().agg(F.count("*"), F.coalesce(F.sum("count"), F.lit(0))).collect()[0]
        for kind in kinds
    ]
    methods = [None if items == keyframes else method for items, keyframes in counts]
    with job.work.on(counts[0][0], "items"):
        write_items(kinds, methods, job.output.scratch(), folder)

    items = count_rows(folder)
    if kinds[1:] or counts[0][0] > items:  # only then is a second pass over the features worth its time
        for kind in kinds:
            refuse_faulty(kind)
    if len(kinds) == 1 and items != counts[0][0]:
        raise RunError(f"{paths[0]}: changed while it was read. Run again once it is complete.")
    for kind, path in zip(kinds, paths, strict=True):
        others = [other.ids for other, own in zip(kinds, paths, strict=True) if own != path]
        if others and path != paths[0] and kind.ids.join(reduce(DataFrame.union, others), "id", "semi").isEmpty():
            raise no_common_ids(kinds[0].ids, paths[0], kind.ids, path)
    described = [
        FeatureKind(width=kind.width, encoder=one.source.encoder, extraction=one.extraction, is_sound=one.is_sound)
        for kind, one in zip(kinds, sources, strict=True)
    ]
    is_timed = any(
        (several or one.extraction) and kind.has_times and not kind.rows.where("start is not null").isEmpty()
        for kind, one, several in zip(kinds, sources, methods, strict=True)
    )
    return Manifest(
        facts={
            "items": items,
            "keyframes": sum(count[1] for count, one in zip(counts, sources, strict=True) if not one.is_sound),
        },
        details={
            "provenance": Provenance(kinds=described, pooling=method).model_dump(),
            "is_timed": is_timed,
            "lacking": [items - count[0] for count in counts],
        },
    )


def _summarise(sources: list[Source], folders: list[Place], batches: list[Manifest]) -> Manifest:
    first, newest = (Provenance(**batch.details["provenance"]) for batch in (batches[0], batches[-1]))
    if first != newest:
        raise InputError(
            f"{sources[0].source.path}: the new files have {newest.width} values a row, the others {first.width}. "
            "Extract all features with one model."
        )
    if folders[1:] and not sources[0].extraction:
        _refuse_foreign(sources[0].source, folders, [batch.facts["items"] for batch in batches], first.widths)
    facts = {name: sum(batch.facts[name] for batch in batches) for name in ("items", "keyframes")}
    lacking = np.sum([batch.details.get("lacking", [0] * len(sources)) for batch in batches], axis=0)
    notes = [
        f"{count:,} items have no {'sound' if one.is_sound else f'features in {one.source.path}'}. "
        "They are learned from and scored by what they have."
        for one, count in zip(sources, lacking, strict=True)
        if count
    ]
    is_timed = any(batch.details.get("is_timed") for batch in batches)
    return Manifest(facts=facts, notes=notes, details={"provenance": first.model_dump(), "is_timed": is_timed})


def _refuse_foreign(source: FeatureSource, folders: list[Place], sizes: list[float], widths: list[int]) -> None:
    sides = folders[int(np.argmax(sizes[:-1]))], folders[-1]
    if compare(*(profile(first_rows(side, sum(widths)), widths) for side in sides)).is_foreign:
        raise InputError(
            f"{source.path}: the new files' statistics are unrelated to the others', as if another extractor had made "
            "them. Extract all features with one model. If you did, run once with `redo=true`."
        )


def _timelines(job: Job, kinds: list[Keyframes], folder: Place) -> Manifest:
    size_batches(job.spark, sum(kind.width for kind in kinds))
    write_timelines(kinds, job.output.scratch(), folder)
    found = read_table(folder).agg(F.count("*"), F.sum("segments"), F.max("segments")).collect()[0]
    return Manifest(facts=dict(zip(("items", "segments", "longest"), found, strict=True)))


def _summarise_timelines(_: list[Place], batches: list[Manifest]) -> Manifest:
    facts = {name: sum(batch.facts[name] for batch in batches) for name in ("items", "segments")}
    return Manifest(facts=facts | {"longest": max(batch.facts["longest"] for batch in batches)})
