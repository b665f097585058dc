"""Spark's xxhash64 on Arrow arrays, so that a sample or a digest is the same whether the driver or Spark makes it."""

from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

# Hashes of an item's words and of its uploader, by which training recognises a bulk upload. Either may be null.
UPLOAD_KEYS = ("text_key", "uploader_key")
_SEED = 42


def keys_of(texts: pa.Array) -> pa.Array:
    """The hash of each text, or null where it is empty."""
    values = texts.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False)
    hashes = np.fromiter(map(xxh64_intdigest, values, repeat(_SEED)), np.uint64, len(values))
    return pa.array(hashes.view(np.int64), mask=~values.astype(bool))


def xxhash64(*columns: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Of texts, numbers and lists of them. Each value's hash is the seed of the next, and a null is passed over."""
    hashes = [_SEED] * len(columns[0])
    for column in columns:
        values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        rows = np.arange(len(values))
        if pa.types.is_list(values.type):
            rows, values = values.value_parent_indices().to_numpy(), values.flatten()
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            values = values.view(pa.binary(values.type.byte_width))
        for row, value in zip(rows.tolist(), values.cast(pa.binary()).to_numpy(zero_copy_only=False), strict=True):
            if value is not None:
                hashes[row] = xxh64_intdigest(value, hashes[row])
    return pa.array(np.array(hashes, np.uint64).view(np.int64))


def sampling_keys(ids: pa.Array | pa.ChunkedArray, seed: int, purpose: str = "sample") -> NDArray[np.float64]:
    """A number for each item that is uniform between 0 and 1, and depends on nothing but its id and the seed."""
    return xxhash64(ids, pa.repeat(f"{purpose} {seed}", len(ids))).to_numpy() / 2.0**64 + 0.5


def rows_in_share(rows: pa.Table, share: float, seed: int) -> pa.Table:
    return rows.filter(sampling_keys(rows["id"], seed, "share") <= share) if share < 1 else rows


def lowest_keys(items: pa.Table, keys: NDArray[np.float64], count: int) -> pa.Table:
    order = pc.sort_indices(pa.table({"key": keys, "id": items["id"]}), [("key", "ascending"), ("id", "ascending")])
    return items.take(order[:count]).combine_chunks()
