"""Reads human labels as a review writes them, without Spark, whose start would take longer than training on them."""

import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from well_spark.config.sources import TableSource
from well_spark.inputs.columns import TRUSTED, fold
from well_spark.storage.filesystem import InputFile

_MOST_BYTES = 2**24
_PLAIN = r"^[\pL\pN_]([^\pC\\]*[\pL\pN_])?$"  # nothing that the full reader would trim or unescape


def plain_labels(files: Sequence[InputFile], source: TableSource) -> pa.Table | None:
    """Returns `id, concept, label`, or None for any file that needs the full reader's care or its messages."""
    is_usual = not source.model_dump(exclude={"path"}, exclude_defaults=True)
    if not (is_usual and len(files) == 1 and files[0].path.name.endswith(".csv") and files[0].size <= _MOST_BYTES):
        return None
    content = files[0].path.read()
    header = re.split(rb"[\r\n]", content, maxsplit=1)[0].decode(errors="replace").split(",")
    if b'"' in content or header[:3] != [*TRUSTED.required] or len({*map(fold, header)}) < len(header):
        return None
    with suppress(pa.ArrowInvalid):
        types = csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string()))
        rows = csv.read_csv(pa.py_buffer(content), convert_options=types)
        patterns = {"id": _PLAIN, "concept": _PLAIN, "label": "^[01]$"}
        patterns |= {name: "^$" for name in header if fold(name) in TRUSTED.optional}
        if all(pc.all(pc.match_substring_regex(rows[name], one)).as_py() for name, one in patterns.items()):
            return pa.table({"id": rows["id"], "concept": rows["concept"], "label": pc.equal(rows["label"], "1")})
    return None
