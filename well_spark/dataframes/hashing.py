"""Spark's hash of some columns, on the driver, so that a sample or a stamp is the same wherever it is made."""

from itertools import repeat

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from xxhash import xxh64_intdigest

# Hashes of an item's words and of its uploader, by which training recognises a bulk upload. Either may be null.
UPLOAD_KEYS = ("text_key", "uploader_key")
_SEED = 42


def key_of(text: Column) -> Column:
    """Null where there is no text."""
    return F.when(text != "", F.xxhash64(text))


def keys_of(texts: pa.Array) -> pa.Array:
    """As `key_of`."""
    values = texts.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False)
    hashes = np.fromiter(map(xxh64_intdigest, values, repeat(_SEED)), np.uint64, len(values))
    return pa.array(hashes.view(np.int64), mask=~values.astype(bool))


def xxhash64(*columns: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Of texts, integers and lists of them. Each value's hash is the seed of the next, and a null is passed over."""
    hashes = [_SEED] * len(columns[0])
    for column in columns:
        values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        rows = np.arange(len(values))
        if pa.types.is_list(values.type):
            rows, values = values.value_parent_indices().to_numpy(), values.flatten()
        if pa.types.is_integer(values.type):
            values = values.view(pa.binary(values.type.byte_width))
        for row, value in zip(rows.tolist(), values.cast(pa.binary()).to_numpy(zero_copy_only=False), strict=True):
            if value is not None:
                hashes[row] = xxh64_intdigest(value, hashes[row])
    return pa.array(np.array(hashes, np.uint64).view(np.int64))
