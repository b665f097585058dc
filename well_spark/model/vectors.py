"""Matrices as Arrow columns."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.core.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.learning.video.bags import Bags, starts_of

_BATCH_BYTES = 2**22


def batch_rows(width: int) -> int:
    return max(1, _BATCH_BYTES // (4 * width))


def from_lists(column: pa.Array, width: int) -> Floats:
    return np.asarray(column.flatten().to_numpy(zero_copy_only=False)).reshape(-1, width)


def to_lists(matrix: Floats) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(matrix.shape[1])
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix, np.float32).ravel())


def to_bytes(matrix: Floats) -> pa.Array:
    """One binary value a row, which Spark moves many times faster than a list."""
    rows = np.ascontiguousarray(matrix, np.float32)
    fixed = pa.Array.from_buffers(pa.binary(4 * rows.shape[1]), len(rows), [None, pa.py_buffer(rows)])
    return fixed.cast(pa.binary())


def from_bytes(column: pa.Array, width: int) -> Floats:
    if len(column) == 0:
        return np.empty((0, width), np.float32)
    fixed = column.cast(pa.binary(4 * width))
    values = np.frombuffer(fixed.buffers()[1], np.float32, len(fixed) * width, 4 * width * fixed.offset)
    return values.reshape(-1, width)


def checked_vectors(lists: pa.Array, width: int, ids: pa.Array | None = None, may_lack: bool = False) -> Floats:
    """As `from_lists`, for rows that nothing has checked yet. If they `may_lack` a feature set, NaN is allowed."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (faulty := lengths != width).any():
        cause = f"has {lengths[faulty][0]} values, where {width} were expected. Extract all features with one model."
    elif (
        faulty := ~(np.isfinite(vectors := from_lists(lists, width)) | (may_lack and np.isnan(vectors))).all(axis=1)
    ).any():
        cause = "has missing, NaN or infinite values. Extract its features again, or remove it."
    else:
        return vectors
    raise InputError(f"""features: {"a row" if ids is None else f'item "{ids[int(faulty.argmax())]}"'} {cause}""")


def each_present(work: Callable[..., pa.Array], column: pa.Array, *others: pa.Array) -> pa.Array:
    """What `work` makes of the rows where `column` is not null, and null for the rest."""
    present = np.asarray(column.is_valid())
    if not present.any():
        return pa.nulls(len(column))
    return work(*(one.filter(present) for one in (column, *others))).take(
        pa.array(np.cumsum(present) - 1, mask=~present)
    )


def to_timelines(items: Bags) -> dict[str, pa.Array]:
    """Each item's `features`, with its segments' rows end to end, and their `start` and `end`."""
    parts = {"features": items.rows, "start": items.spans[:, :1], "end": items.spans[:, 1:]}
    return {
        name: pa.ListArray.from_arrays((items.starts * part.shape[1]).astype(np.int32), part.astype(np.float32).ravel())
        for name, part in parts.items()
    }


def bags_in(batch: pa.RecordBatch, width: int) -> Bags:
    """From a batch of `features`, or of timelines."""
    rows = from_lists(batch["features"], width)
    if "start" not in batch.schema.names:
        return Bags(rows)
    spans = np.hstack([from_lists(batch[name], 1) for name in ("start", "end")])
    return Bags(rows, starts_of(pc.list_value_length(batch["start"]).to_numpy()), spans)


def halved(rows: Floats) -> Floats:
    most = np.finfo(np.float16).max
    return np.clip(rows, -most, most).astype(np.float16)


def pack(items: Bags, dtype: type = np.float16) -> pa.Array:
    """One binary value an item: each of its segments' row and span. A picture is one segment, whose span is NaN."""
    segments = np.empty(len(items.rows), _segment(items.rows.shape[1], dtype))
    segments["row"] = halved(items.rows) if dtype is np.float16 else items.rows
    segments["span"] = items.spans if items.is_timed else np.nan
    offsets = (starts_of(items.sizes) * segments.itemsize).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(segments.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def unpack(column: pa.Array, width: int, dtype: type = np.float16) -> Bags:
    segments = np.frombuffer(b"".join(column.to_pylist()), _segment(width, dtype))
    rows = pa.array(segments["row"].ravel()).cast(pa.float32())  # Arrow widens them several times as fast
    sizes = pc.binary_length(column).to_numpy() // segments.itemsize
    return Bags(rows.to_numpy().reshape(-1, width), starts_of(sizes), segments["span"])


def _segment(width: int, dtype: type) -> np.dtype:
    return np.dtype([("row", dtype, (width,)), ("span", np.float32, (2,))])
