"""Exports each item's tags, as one file for people and other programs, or as XMP sidecars."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import OWN_TRUSTED_FILE
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.scoring import items_in
from well_spark.inputs.columns import TRUSTED
from well_spark.learning.arrays import Bools
from well_spark.model.decisions import Decisions, decide
from well_spark.model.detectors import Detectors
from well_spark.query.sidecars import check_folder, write_sidecars
from well_spark.query.user_tables import check_format, write_table
from well_spark.query.withheld import withheld, without
from well_spark.stages.ingest.pairs import as_human_labels, read_pairs, typed_concepts
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.items import check_fit, load_detectors, take_items
from well_spark.stages.score.moments import Moments, Pairs, best_moments, moments_in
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

log = logging.getLogger(__name__)


def export(job: Job, target: Path, as_sidecars: bool = False) -> str:
    """Scores all items again, since `scores` may hold only the test items or only the best. Returns a summary."""
    settings = job.config.export
    doubtful = [Path(settings.doubtful).expanduser()] if settings.doubtful else []
    if as_sidecars:
        check_folder(job, target)
    for path in doubtful if as_sidecars else (target, *doubtful):
        check_format(path)
    for path in (target, *doubtful):
        refuse_input(job, path)
    if doubtful and doubtful[0].resolve() == target.resolve():
        raise InputError(f"{target} is also `export.doubtful`. Give the two different names.")
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    human_labels, gone = _current_human_labels(job), withheld(job)
    cut, statement = find_cut(job, detectors, human_labels)

    def tags_of(is_sure: bool) -> Batches:
        work = partial(_tags, detectors, partial(is_taken, cut, is_sure))
        tags = without(gone, take_items(job, detectors, human_labels, work, job.scratch, display=True))
        return _with_moments(job, detectors, tags) if job.has(TIMELINES) and not detectors.on_segments else tags

    if as_sidecars:
        lines = [write_sidecars(job, target, tags_of(True), SCHEMA)]
    else:
        count = write_table(target, SCHEMA, tags_of(True))
        lines = [f"Wrote {count:,} tags of {job.about(FEATURES).items - len(gone):,} items to {target}"]
    lines += [statement] if statement else []
    for path in doubtful:
        lines.append(f"Wrote {write_table(path, SCHEMA, tags_of(False)):,} tags that fall short to {path}")
    return "\n".join(lines)


def refuse_input(job: Job, target: Path) -> None:
    """Refuses a target that would replace an input or an output table, or become a part of one."""
    config, output, target = job.config, Path(str(job.output.root)).resolve(), target.resolve()
    sources = [config.metadata, config.labels, config.trusted, config.truth, config.exclude, config.concepts]
    paths = {one.path for one in (*sources, *config.features) if one and one.path}
    if config.media:
        paths.discard(config.media.path)
    taken = [output / OWN_TRUSTED_FILE, *(Path(own.removeprefix("file:")).expanduser().resolve() for own in paths)]
    for path in (target, *target.parents):
        is_table = path.parent == output and (path / MANIFEST).exists()
        if is_table or any(path == own or path.match(str(own)) for own in taken):
            raise InputError(
                f"{path} is an input or a table of this config, and would be replaced or added to. Export elsewhere."
            )


def _current_human_labels(job: Job) -> StoragePath | None:
    """Reads the human labels as they are now, which may differ from those that were trained on."""
    if not job.config.trusted:
        return None
    rows = job.scratch.stage(read_pairs(job, TRUSTED))
    if bad := (faulty := rows.where("problem is not null")).first():
        message = "%s: %d rows were passed over, such as %r: %s."
        log.warning(message, readable(bad.file), faulty.count(), bad.raw[:80], bad.problem)
    rows = rows.where("problem is null")
    human_labels = as_human_labels(job, rows, typed_concepts(rows, job.config.trusted.path or "trusted"))
    human_labels.write.parquet((folder := job.scratch.new()).uri)
    return folder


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
            tags = _timed(
                detectors, tags, partial(moments_in, detectors=detectors, combine=None, batches=iter([batch]))
            )
        yield tags


def _with_moments(job: Job, detectors: Detectors, batches: Batches) -> Batches:
    """Looks up the timelines, which detectors of whole items have not read."""
    while some := list(islice(batches, _BATCHES_AT_ONCE)):
        yield _timed(detectors, pa.concat_batches(some), lambda pairs: best_moments(job, pairs, detectors))


def _timed(detectors: Detectors, tags: pa.RecordBatch, find: Callable[[Pairs], Moments]) -> pa.RecordBatch:
    rows = tags.to_pylist()
    pairs = [(row["id"], detectors.columns[name_key(row["concept"])]) for row in rows]
    moments = find(pairs)
    return pa.RecordBatch.from_pylist([row | moments.get(at, {}) for row, at in zip(rows, pairs, strict=True)], SCHEMA)
