"""export: each item's tags, in one file for people and other programs."""

import csv
import json
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.special import expit

from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.learning.top import Pairs, Sieve
from well_spark.spark.cluster import Batches, to_arrow
from well_spark.spark.features import MOST_HELD_IDS
from well_spark.spark.scoring import items_of
from well_spark.stages.detectors import check_fit, load_detectors
from well_spark.stages.job import OWN_MARKS, Job
from well_spark.stages.moments import best_moments
from well_spark.stages.pairs import read_pairs
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.marks_file import as_cell
from well_spark.storage.parquet_files import pieces_of
from well_spark.storage.pooled import pooled_features, table_of
from well_spark.storage.tables import is_near
from well_spark.storage.task_files import brought
from well_spark.text.concepts import name_key

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "concept": pa.string(),
        "probability": pa.float64(),
        "time": pa.float64(),
        "file": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
    }
)
_MARKS = pa.schema({"id": pa.string(), "column": pa.int64(), "label": pa.bool_()})
_ROWS_AT_ONCE = 20_000  # whose moments are looked up together

log = logging.getLogger(__name__)


def export(job: Job, target: Path) -> str:
    """Of all items, scored afresh: `scores` may hold only the test items, or only the best."""
    writers = {
        ".csv": _write_csv,
        ".jsonl": _write_json_lines,
        ".ndjson": _write_json_lines,
        ".parquet": _write_parquet,
    }
    if (write := writers.get(target.suffix.lower())) is None:
        raise InputError(f"{target}: the extension names no format. End it with .csv, .jsonl or .parquet.")
    config = job.config
    sources = [config.metadata, config.labels, config.trusted, config.truth, *config.features]
    taken = [*(source.path for source in sources if source), f"{config.output}/{OWN_MARKS}"]
    if target.resolve() in [Path(path).expanduser().resolve() for path in taken]:
        raise InputError(f"{target} is an input of this config, and would be replaced. Choose another name.")
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, count = target.with_name(f".{target.name}.draft"), 0

    def counted() -> Batches:
        nonlocal count
        for batch in _with_moments(job, detectors, _tags(job, detectors)):
            count += len(batch)
            yield batch

    try:
        write(draft, counted())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return f"Wrote {count:,} tags of {job.output.require('features').facts['items']:,.0f} items to {target}"


def _tags(job: Job, detectors: Detectors) -> Batches:
    table = table_of(job.output, detectors.on_segments)
    folder, work = job.output.folder(table.name), partial(_shown, detectors, _marks(job, detectors))
    if is_near(folder):
        return work(table.read(pieces_of(folder.files())))
    features = pooled_features(job.output, detectors.on_segments)
    return brought(
        lambda write, schema: features.map(lambda rows: write(work(rows)), schema, None), job.output.scratch()
    )


def _marks(job: Job, detectors: Detectors) -> pa.Table:
    """What people have said, as `id, column, label`. Where they disagree, it is no."""
    if job.config.trusted is None:
        return _MARKS.empty_table()
    rows = read_pairs(job, job.config.trusted, TRUSTED).where("problem is null")
    typed = to_arrow(rows.select("id", "concept", "label").limit(MOST_HELD_IDS + 1))
    if len(typed) > MOST_HELD_IDS:
        raise InputError(
            f"{job.config.trusted.path}: export takes {MOST_HELD_IDS:,} labels at most. Set `trusted=null`."
        )
    columns = {name_key(name): at for at, name in enumerate(detectors.concepts)}
    column = [columns.get(name_key(name)) for name in typed["concept"].to_pylist()]
    marks = pa.table([typed["id"], column, typed["label"]], schema=_MARKS).drop_null()
    return marks.group_by(["id", "column"]).aggregate([("label", "all")]).rename_columns({"label_all": "label"})


def _shown(detectors: Detectors, marks: pa.Table, batches: Batches) -> Batches:
    """Each item's likeliest concept first. A mark overrules the detector."""
    (slopes, intercepts, thresholds), concepts = detectors.curves, len(detectors.bias)
    for segments, batch in items_of(detectors, batches):
        item, column, score = Pairs.joined(list(Sieve(thresholds, None).of_tiles(detectors.tiles(segments))))
        own = marks.append_column("item", pc.index_in(marks["id"], batch["id"])).drop_null()
        marked = own["item"].to_numpy().astype(np.int64) * concepts + own["column"].to_numpy()
        confirmed, is_open = marked[own["label"].to_numpy()], ~np.isin(item * concepts + column, marked)
        chances = np.append(expit(score * slopes[column] + intercepts[column])[is_open], np.ones(len(confirmed)))
        item, column = np.divmod(np.append((item * concepts + column)[is_open], confirmed), concepts)
        order = np.lexsort((-chances, item))
        yield pa.record_batch(
            {"id": batch["id"].take(item[order]), "column": column[order], "probability": chances[order].round(4)}
        )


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


def _write_json_lines(path: Path, batches: Batches) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for batch in batches for row in batch.to_pylist())


def _write_parquet(path: Path, batches: Batches) -> None:
    with pq.ParquetWriter(path, SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
