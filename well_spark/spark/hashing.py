"""Spark's hash of some columns, on the driver, so that a sample or a stamp is the same wherever it is made."""

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

_SEED = 42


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
