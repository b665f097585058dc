"""Finds the commonest faults in local input at once, before Spark has started."""

import glob
import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from well_spark.config.schema import Config
from well_spark.config.sources import FeatureSource, TableSource
from well_spark.errors import InputError
from well_spark.storage.inputs import columns, concepts, delimited, npy
from well_spark.storage.inputs.tables import format_of, no_files


def check_local_input(config: Config, keys: Collection[str]) -> None:
    """Checks the input sections named in `keys`. The readers check all of this again, on any file system."""
    tables = {
        "metadata": columns.METADATA_BESIDE_LABELS
        if config.labels or config.detectors or config.may_know_meanings or config.subtitles
        else columns.METADATA,
        "labels": columns.LABELS,
        "trusted": columns.TRUSTED,
        "truth": columns.TRUTH,
    }
    for key, wanted in tables.items():
        if key in keys and (source := getattr(config, key)):
            _check_table(source, wanted)
    if "features" in keys:
        for kind in config.features:
            _check_features(kind)
    for key in {"media", "pictures", "subtitles"} & set(keys):
        if source := getattr(config, key):
            _local_file(source.path, key)
    listed = config.concepts
    if "concepts" in keys and listed and listed.path and (path := _local_file(listed.path, "concepts")):
        concepts.decode_concepts(_head(path, concepts.MAX_BYTES + 1), listed.encoding, listed.path)


def _local_file(location: str, key: str) -> Path | None:
    """The one local file that a location names; None for a folder, a glob or a URI."""
    if re.match(r"\w+:/", location) or "{" in location:
        return None
    path = Path(location).expanduser()
    if path.is_file() and path.stat().st_size:
        return path
    if path.is_dir() or (not path.exists() and next(glob.iglob(str(path)), None)):  # noqa: PTH207
        return None
    raise no_files(location, key, path.absolute())


def _head(path: Path, limit: int) -> bytes:
    try:
        with pa.input_stream(path) as stream:
            return bytes(stream.read(limit))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole and readable.") from None


def _parquet_columns(path: Path) -> list[str]:
    try:
        return list(pq.read_schema(path).names)
    except (pa.ArrowInvalid, OSError):
        raise InputError(f"{path}: not a whole Parquet file. Write or copy it again.") from None


def _check_table(source: TableSource, wanted: columns.Columns) -> None:
    if (
        not source.table
        and (path := _local_file(source.path, wanted.key))
        and source.format not in ("ytdlp", "subtitles")
    ):
        kind = format_of(source.path, source, wanted.key)
        if kind == "parquet":
            wanted.locate(_parquet_columns(path), source.columns, path)
        elif kind in ("csv", "tsv"):
            delimited.find_layout(_head(path, delimited.HEAD_BYTES), source, wanted, path)


def _check_features(source: FeatureSource) -> None:
    path = None if source.table else _local_file(source.path, "features")
    if path and npy.is_npy(path.name):
        npy.layout_of(_head(path, npy.HEAD_BYTES), path.stat().st_size, path)
    elif path:
        columns.FEATURES.locate(_parquet_columns(path), source.columns, path)
