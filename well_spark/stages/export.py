"""export: each item's tags, in one file for people and other programs."""

import csv
import json
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F

from well_spark.decisions import Decisions, decide
from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.learning.arrays import Bools
from well_spark.spark.cluster import Batches
from well_spark.spark.scoring import items_in
from well_spark.stages.detectors import check_fit, has_words, load_detectors, take_items
from well_spark.stages.job import Job
from well_spark.stages.moments import best_moments
from well_spark.stages.pairs import MARKS, as_marks, read_pairs, typed_concepts
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.precision import find_cut, is_taken, told
from well_spark.stages.sources import OWN_MARKS
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.manifest import MANIFEST
from well_spark.storage.marks_file import as_cell

_TEXT = ("id", "concept", "file")
SCHEMA = pa.schema(
    (name, pa.string() if name in _TEXT else pa.float64())
    for name in ("id", "concept", "probability", "time", "file", "start", "end")
)
_ROWS_AT_ONCE = 20_000  # whose moments are looked up together

log = logging.getLogger(__name__)


def export(job: Job, target: Path) -> str:
    """Of all items, scored afresh: `scores` may hold only the test items, or only the best."""
    settings = job.config.export
    doubtful = [Path(settings.doubtful).expanduser()] if settings.doubtful else []
    for path in (target, *doubtful):
        if path.suffix.lower() not in _WRITERS:
            raise InputError(f"{path}: the extension names no format. End it with .csv, .jsonl or .parquet.")
        _refuse_input(job, path)
    if doubtful and doubtful[0].resolve() == target.resolve():
        raise InputError(f"{target} is also `export.doubtful`. Give the two different names.")
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    items = partial(take_items, job, detectors, has_words(job), _marks(job))
    cut = find_cut(job, detectors, items) if settings.precision else None

    def write(path: Path, is_sure: bool) -> int:
        tags = items(partial(_tags, detectors, partial(is_taken, cut, is_sure)), job.scratch)
        return _write(path, _with_moments(job, detectors, tags))

    lines = [f"Wrote {write(target, True):,} tags of {job.about(FEATURES).items:,} items to {target}"]
    lines += [told(cut)] if cut else []
    return "\n".join([*lines, *(f"Wrote {write(path, False):,} tags that fall short to {path}" for path in doubtful)])


def _write(target: Path, batches: Batches) -> int:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, sizes = target.with_name(f".{target.name}.draft"), list[int]()

    def counted() -> Batches:
        for batch in batches:
            sizes.append(len(batch))
            yield batch

    try:
        _WRITERS[target.suffix.lower()](draft, counted())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return sum(sizes)


def _refuse_input(job: Job, target: Path) -> None:
    """It would replace an input, or become a part of one, or of a table in the output."""
    config, output, target = job.config, Path(str(job.output.root)).resolve(), target.resolve()
    sources = [config.metadata, config.labels, config.trusted, config.truth, config.exclude, config.concepts]
    paths = {one.path for one in (*sources, *config.features) if one and one.path} - {
        config.media and config.media.path
    }
    taken = [output / OWN_MARKS, *(Path(path.removeprefix("file:")).expanduser().resolve() for path in paths)]
    for place in (target, *target.parents):
        is_table = place.parent == output and (place / MANIFEST).exists()
        if is_table or any(place == path or place.match(str(path)) for path in taken):
            raise InputError(
                f"{place} is an input or a table of this config, and would be replaced or added to. Export elsewhere."
            )


def _marks(job: Job) -> Place | None:
    """As they are now, and not as they were trained on."""
    if not job.config.trusted:
        return None
    rows = job.scratch.stage(read_pairs(job, TRUSTED).where("problem is null"))
    marks = as_marks(job, rows, typed_concepts(rows, job.config.trusted.path or "trusted"))
    if job.has(MARKS) and not job.about(MARKS).holds_checks_out:
        marks = marks.withColumn("is_check", F.lit(False))
    marks.write.parquet((folder := job.scratch.new()).uri)
    return folder


def _tags(detectors: Detectors, chosen: Callable[[Decisions], Bools], batches: Batches) -> Batches:
    """Each item's likeliest concept first."""
    for items in items_in(detectors, batches):
        (item, column, _), chances = (found := decide(detectors, items).tags(chosen)).pairs, found.chance
        order = np.lexsort((-chances, item))
        columns = {"id": items.id.take(item[order]), "column": column[order], "probability": chances[order].round(4)}
        yield pa.record_batch(columns)


def _with_moments(job: Job, detectors: Detectors, batches: Batches) -> Batches:
    for rows in _gathered(batches):
        subjects: dict[str, list[int]] = {}
        for row in rows:
            subjects.setdefault(row["id"], []).append(row["column"])
        moments = best_moments(job, subjects, detectors)
        names = detectors.concepts
        for row in rows:
            row["concept"] = names[row["column"]]
            row |= moments.get((row["id"], row["column"]), {})
        yield pa.RecordBatch.from_pylist(rows, SCHEMA)


def _gathered(batches: Batches) -> Iterator[list[dict]]:
    rows: list[dict] = []
    for batch in batches:
        rows += batch.to_pylist()
        if len(rows) >= _ROWS_AT_ONCE:
            yield rows
            rows = []
    yield rows


def _write_csv(path: Path, batches: Batches) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerow(SCHEMA.names)
        for row in (row for batch in batches for row in batch.to_pylist()):
            writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in row.values())


def _write_json(path: Path, batches: Batches) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for batch in batches for row in batch.to_pylist())


def _write_parquet(path: Path, batches: Batches) -> None:
    with pq.ParquetWriter(path, SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS = {".csv": _write_csv, ".jsonl": _write_json, ".ndjson": _write_json, ".parquet": _write_parquet}
