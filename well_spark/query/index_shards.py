"""The file format of one shard of the search index.

`NAME.npz` holds the ids and the quantised features, and is kept in memory. `NAME.records` holds each item's exact
features and a JSON description, so that any one item costs one small read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyarrow.fs import FileSystem

from well_spark.core.formats import arrays_in, npz
from well_spark.learning.arrays import Ints
from well_spark.query.quantisation import Codes

_CODES, _RECORDS = "npz", "records"
_MATCH = {"concept": pa.string(), "score": pa.float64(), "matcher": pa.string(), "times": pa.list_(pa.float64())}
DESCRIPTION = pa.schema(
    dict.fromkeys(("id", "words", "title", "file"), pa.string()) | {"matches": pa.list_(pa.struct(_MATCH))}
)


def parse_records(vectors: pa.Array, descriptions: bytes | pa.Buffer) -> pa.RecordBatch:
    """Makes a batch from packed features, and the concatenated JSON objects that describe their items."""
    parsing = pyarrow.json.ParseOptions(DESCRIPTION, unexpected_field_behavior="ignore")
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(descriptions) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(descriptions), reading, parsing)
    return pa.record_batch({name: table[name].combine_chunks() for name in DESCRIPTION.names} | {"vector": vectors})


def concatenated(values: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values.cast(pa.binary())), b"")[0].as_buffer()


def write_shard(system: FileSystem, path: str, codes: Codes, batches: Sequence[pa.RecordBatch]) -> None:
    """Writes both files, from batches of `id, vector, description`."""
    lengths = []
    with system.open_output_stream(f"{path}.{_RECORDS}") as file:
        for batch in batches:
            parts = batch["vector"], batch["description"].cast(pa.binary())
            file.write(concatenated(pc.binary_join_element_wise(*parts, b"")))
            lengths.append(np.column_stack([np.asarray(pc.binary_length(part)) for part in parts]).ravel())
    ids = pa.concat_arrays([batch["id"] for batch in batches])
    arrays = {
        "ids": np.frombuffer(concatenated(ids), np.uint8),
        "id_edges": np.append(0, np.cumsum(pc.binary_length(ids))).astype(np.int32),
        "edges": np.append(0, np.cumsum(np.concatenate(lengths))).astype(np.uint32),
    }
    with system.open_output_stream(f"{path}.{_CODES}") as file:
        file.write(npz(**arrays, **codes.to_arrays()))


@dataclass(frozen=True)
class Shard:
    system: FileSystem
    path: str
    codes: Codes
    ids: pa.Array
    edges: Ints  # the offsets of each record's features and of its description

    @classmethod
    def open(cls, system: FileSystem, path: str) -> "Shard":
        with system.open_input_stream(f"{path}.{_CODES}") as file:
            arrays = arrays_in(file.read())
        buffers = [None, pa.py_buffer(arrays["id_edges"]), pa.py_buffer(arrays["ids"])]
        ids = pa.Array.from_buffers(pa.string(), len(arrays["id_edges"]) - 1, buffers)
        return cls(system, path, Codes.from_arrays(arrays["codes"], arrays["starts"]), ids, arrays["edges"])

    def records(self, positions: Ints) -> list[tuple[bytes, bytes]]:
        """Reads these items' packed features and descriptions."""
        found = []
        with self.system.open_input_file(f"{self.path}.{_RECORDS}") as file:
            for start, middle, end in self.edges[2 * positions[:, None] + np.arange(3)].tolist():
                record = file.read_at(end - start, start)
                found.append((record[: middle - start], record[middle - start :]))
        return found
