"""Exports each item's tags, or each video's moments, as one file or as a file for each item."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import MEDIA_TABLE, OWN_TRUSTED_FILE
from well_spark.core.errors import InputError, plural
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.inputs.columns import TRUSTED
from well_spark.learning.arrays import Bools
from well_spark.learning.label_model.cut import Cut
from well_spark.model.decisions import Decisions, decide
from well_spark.model.detectors import Detectors
from well_spark.query import moments
from well_spark.query.sidecars import check_folder, write_sidecars
from well_spark.query.timeline_files import folder_of, write_timelines
from well_spark.query.timeline_formats import FORMATS
from well_spark.query.user_tables import check_format, write_table
from well_spark.query.withheld import withheld, without
from well_spark.stages.ingest.pairs import FILES, HUMAN_LABELS, as_human_labels, read_pairs, typed_concepts
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.items import check_fit, load_detectors, stored_human_labels, take_items
from well_spark.stages.score.moments import Moments, Pairs, moments_in, moments_of
from well_spark.stages.score.precision import find_cut, is_taken
from well_spark.storage.filesystem import StoragePath, readable
from well_spark.storage.manifest import MANIFEST
from well_spark.text.concepts import name_key

_TEXT = ("id", "concept", "file")
SCHEMA = pa.schema(
    (name, pa.string() if name in _TEXT else pa.float64())
    for name in ("id", "concept", "probability", "time", "file", "start", "end")
)
_ITEMS_AT_ONCE, _BATCHES_AT_ONCE = 1024, 32
_ONLY_OF_TAGS = "The moments were cut where the tags of whole videos are, and only those tags have a known precision."

log = logging.getLogger(__name__)


def export(job: Job, target: Path, as_sidecars: bool = False, as_moments: bool = False) -> str:
    """Scores all items again, since `scores` may hold only the test items or only the best. Returns a summary."""
    doubtful = [Path(path).expanduser() for path in [job.config.export.doubtful] if path]
    as_timelines = as_moments and target.suffix.lower() in FORMATS
    if as_sidecars:
        check_folder(job, target)
    elif as_timelines:
        _refuse_folder(job, target)
    else:
        _check_table(target, as_moments)
    for path in doubtful:
        check_format(path)
    for path in (target, *doubtful):
        refuse_input(job, path)
    if doubtful and doubtful[0].resolve() == target.resolve():
        raise InputError(f"{target} is also `export.doubtful`. Give the two different names.")
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    human_labels, gone = current_human_labels(job), withheld(job)
    cut, statement = find_cut(job, detectors, human_labels)
    what, schema, rows = ("moments", moments.SCHEMA, moments.moment_rows) if as_moments else ("tags", SCHEMA, _tag_rows)
    found = partial(rows, job, detectors, human_labels, gone, cut)
    if as_sidecars:
        lines = [write_sidecars(job, target, found(True), schema)]
    elif as_timelines:
        lines = [write_timelines(job, target, found(True))]
    else:
        count = write_table(target, schema, found(True))
        lines = [f"Wrote {plural(count, what[:-1])} of {job.about(FEATURES).items - len(gone):,} items to {target}"]
    if as_moments and not job.has(TIMELINES):
        lines.append("No item has times. Moments need videos, or `features` with a `start` or `time` column.")
    if statement:
        lines.append(f"{_ONLY_OF_TAGS} {statement}" if as_moments else statement)
    for path in doubtful:
        lines.append(f"Wrote {write_table(path, schema, found(False)):,} {what} that fall short to {path}")
    return "\n".join(lines)


def _check_table(target: Path, as_moments: bool) -> None:
    if target.suffix.lower() in FORMATS:
        raise InputError(f"{target}: that format holds a video's timeline. Add `--moments`.")
    check_format(target, [*FORMATS] * as_moments)


def _refuse_folder(job: Job, target: Path) -> None:
    refuse_input(job, file := (folder := folder_of(target)) / target.name)
    texts = [one.path for one in (job.config.media, job.config.subtitles) if one and one.path]
    if target.suffix.lower() == ".vtt" and _within(file.resolve(), [*map(_local, texts)]):
        raise InputError(
            f"{folder} lies among this config's media or subtitles, so the next run would learn from these files as if "
            "they were subtitles. Export elsewhere."
        )


def refuse_input(job: Job, target: Path) -> None:
    """Refuses a target that would replace an input or an output table, or become a part of one."""
    config, output, target = job.config, Path(str(job.output.root)).resolve(), target.resolve()
    sources = [config.metadata, config.labels, config.trusted, config.truth, config.exclude, config.concepts]
    paths = {one.path for one in (*sources, *config.features) if one and one.path}
    if config.media and job.read(MEDIA_TABLE):
        paths.add(config.media.path)
    elif config.media:  # a folder of files may also hold an export
        paths.discard(config.media.path)
    if config.pictures and Path(config.pictures.path).suffix == ".parquet":
        paths.add(config.pictures.path)
    tables = [path for path in (target, *target.parents) if path.parent == output and (path / MANIFEST).exists()]
    if path := _within(target, [output / OWN_TRUSTED_FILE, *map(_local, paths)]) or next(iter(tables), None):
        raise InputError(
            f"{path} is an input or a table of this config, and would be replaced or added to. Export elsewhere."
        )


def _local(location: str) -> Path:
    return Path(location.removeprefix("file:")).expanduser().resolve()


def _within(target: Path, taken: Sequence[Path]) -> Path | None:
    """Returns the target, or the folder above it, that is one of these paths or globs."""
    return next(
        (path for path in (target, *target.parents) for own in taken if path == own or path.match(str(own))), None
    )


def current_human_labels(job: Job) -> StoragePath | None:
    """Reads the human labels as they are now, which may differ from those that were trained on."""
    if not job.config.trusted:
        return stored_human_labels(job)  # an output that was opened without its config may have some
    rows = job.scratch.stage(read_pairs(job, TRUSTED))
    if bad := (faulty := rows.where("problem is not null")).first():
        message = "%s: %d rows were passed over, such as %r: %s."
        log.warning(message, readable(bad.file), faulty.count(), bad.raw[:80], bad.problem)
    rows = rows.where("problem is null")
    human_labels = as_human_labels(job, rows, typed_concepts(rows, job.config.trusted.path or "trusted"))
    human_labels.write.parquet((folder := job.scratch.new()).uri)
    return folder


def latest_human_labels(job: Job) -> StoragePath | None:
    """As `current_human_labels`, but without Spark while the file is as the last run found it."""
    source = FILES[TRUSTED]
    stamp = fingerprint(None, source.stamp(source.find(job)))
    is_stored = job.has(HUMAN_LABELS) and job.manifest(HUMAN_LABELS).made_from.get(source.name) == stamp
    return stored_human_labels(job) if is_stored else current_human_labels(job)


def _tag_rows(
    job: Job, detectors: Detectors, human_labels: StoragePath | None, gone: pa.Array, cut: Cut | None, is_sure: bool
) -> Batches:
    work = partial(_tags, detectors, partial(is_taken, cut, is_sure))
    tags = without(gone, take_items(job, detectors, human_labels, work, job.scratch, display=True))
    needs_timelines = job.has(TIMELINES) and not detectors.on_segments
    return _with_moments(job, detectors, human_labels, tags) if needs_timelines else tags


def _tags(detectors: Detectors, chosen: Callable[[Decisions], Bools], batches: Batches) -> Batches:
    """Yields each item's tags, the most probable first."""
    names = pa.array(detectors.concepts)
    for batch in (whole.slice(at, _ITEMS_AT_ONCE) for whole in batches for at in range(0, len(whole), _ITEMS_AT_ONCE)):
        (items,) = items_in(detectors, iter([batch]), _ITEMS_AT_ONCE)
        found = decide(detectors, items).tags(chosen)
        (item, column, _), probabilities = found.pairs, found.probability_with_text
        order = np.lexsort((-probabilities, item))
        columns = {name: batch[name].take(item[order]) for name in ("id", "file")}
        columns |= {"concept": names.take(column[order]), "probability": probabilities[order].round(4)}
        tags = pa.record_batch({name: columns.get(name, pa.nulls(len(order))) for name in SCHEMA.names}).cast(SCHEMA)
        if detectors.on_segments:
            tags = _timed(detectors, tags, partial(moments_in, detectors=detectors, query=None, batches=iter([batch])))
        yield tags


def _with_moments(job: Job, detectors: Detectors, human_labels: StoragePath | None, batches: Batches) -> Batches:
    """Looks up the timelines, which detectors of whole items have not read."""
    find = partial(moments_of, job, detectors=detectors, query=None, human_labels=human_labels)
    while some := list(islice(batches, _BATCHES_AT_ONCE)):
        yield _timed(detectors, pa.concat_batches(some), find)


def _timed(detectors: Detectors, tags: pa.RecordBatch, find: Callable[[Pairs], Moments]) -> pa.RecordBatch:
    rows = tags.to_pylist()
    pairs = [(row["id"], detectors.columns[name_key(row["concept"])]) for row in rows]
    found = find(pairs)
    return pa.RecordBatch.from_pylist([row | found[at] for row, at in zip(rows, pairs, strict=True)], SCHEMA)
