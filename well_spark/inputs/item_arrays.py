"""A folder with one array for each item, named by its id: a vector, or a row for each keyframe."""

from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from well_spark.config.sources import MetadataSource
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches
from well_spark.dataframes.columns import trimmed
from well_spark.dataframes.features import first_width
from well_spark.dataframes.pooling import Keyframes, through
from well_spark.inputs.listing import as_one, entries, list_files, name_of, shortened
from well_spark.inputs.media import as_item
from well_spark.inputs.npy import IDS, paired_tables
from well_spark.inputs.rows import to_dicts
from well_spark.inputs.whole_files import distribute, open_file
from well_spark.learning.arrays import Floats
from well_spark.model.vectors import batch_rows, to_lists
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch

_LOOKED_AT = 20_000  # files


def item_arrays(session: Session, folder: StoragePath, metadata: MetadataSource | None) -> InputFile | None:
    """Returns the folder as one input if it holds arrays, and no list or table of their rows' ids."""
    first = list(islice(entries(folder), _LOOKED_AT))
    arrays = [InputFile(folder.at(uri), size, at) for uri, size, at, kind in first if kind == "npy"]
    if not arrays or arrays[0].path.uri == folder.uri or any(uri.endswith(IDS) for uri, *_ in first):
        return None
    return None if paired_tables(session, arrays, metadata) else as_one(folder, ["npy"])


def read_item_arrays(folder: StoragePath, scratch: Scratch) -> Keyframes:
    files = list_files(folder, scratch).where("kind = 'npy'")
    files = files.select("file", "bytes", trimmed(as_item(shortened(name_of(F.col("file"))))).alias("id"))
    if both := files.groupBy("id").agg(F.min("file"), F.max("file")).where("`min(file)` != `max(file)`").first():
        one, other = (file.removeprefix("file:") for file in both[1:])
        raise InputError(f'{one} and {other} would both be item "{both.id}". Rename or remove one.')
    files, schema = distribute(files, folder.is_local), "id string, features array<float>, row long, file string"
    rows = files.mapInArrow(_read, schema).withColumns(dict.fromkeys(("start", "end"), F.lit(None).cast("double")))
    ids = scratch.stage(files.mapInArrow(lambda chunk: (batch.select(["id"]) for batch in _read(chunk)), "id string"))
    ids = ids.selectExpr("id", "string(null) file", "double(null) start")
    return Keyframes(ids, rows, first_width(rows, str(folder)), through(files, _read))


def _read(batches: Batches) -> Batches:
    for file in to_dicts(batches):
        rows = _keyframes(file)
        for start in range(0, len(rows), step := batch_rows(rows.shape[1])):
            chunk = rows[start : start + step]
            columns = {"id": pa.array([file["id"]] * len(chunk), pa.string()), "features": to_lists(chunk)}
            yield pa.record_batch(columns | {"row": start + np.arange(len(chunk)), "file": [file["file"]] * len(chunk)})


def _keyframes(row: dict[str, Any]) -> Floats:
    path = row["file"].removeprefix("file:")
    try:
        with open_file(row) as file:
            array = np.lib.format.read_array(file)
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{path}: not a whole NumPy file of numbers ({error}). Save it again, or remove it.") from None
    if not (array.size and array.ndim and array.squeeze().ndim <= 2 and array.dtype.kind in "fiub"):
        raise InputError(
            f"{path}: holds {array.dtype} values of shape {array.shape}. Save numbers, one row a keyframe."
        )
    return np.atleast_2d(array.squeeze())
