"""The `keyframes` table. It grows by a `batch=` folder for each set of files, so a killed run keeps its work."""

import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.storage.filesystem import InputFile
from well_spark.storage.inputs.subtitles import CUES_TYPE
from well_spark.storage.manifest import Manifest
from well_spark.storage.output import Output
from well_spark.storage.wide_rows import write_vectors

NAME = "keyframes"
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "time": pa.float64(),
        "features": pa.list_(pa.float32()),
        "thumbnail": pa.binary(),
        "file": pa.string(),
        "stamp": pa.int64(),
        "end": pa.float64(),
        "sound": pa.list_(pa.float32()),
        "speech": CUES_TYPE,
        "damage": pa.string(),
    }
)


def keyframe_rows(output: Output, files: Sequence[InputFile] = ()) -> DataFrame:
    """Of some of its files, or else all with their `batch`."""
    folder = output.folder(NAME)
    reader = folder.spark.read.schema(from_arrow_schema(SCHEMA).add("batch", "string"))
    return reader.parquet(*([file.path.literal for file in files] or [folder.literal]))


class KeyframeTable:
    def __init__(self, output: Output, settings: str, described: dict[str, Any]) -> None:
        """Keeps only what was made with these `settings`. `described` is for later stages and runs."""
        self._output, self._details = output, described | {"settings": settings}
        output.check_ours(NAME)
        earlier = output.manifest(NAME)
        if earlier is None or earlier.details["settings"] != settings or output.redo:
            output.publish(output.scratch(), NAME, Manifest(details=self._details))
        else:
            self.seal(Manifest())  # not current, until all that follows is done

    def seal(self, manifest: Manifest) -> None:
        manifest.details |= self._details
        self._output.write_manifest(NAME, manifest)

    def rows(self) -> DataFrame:
        return keyframe_rows(self._output)

    def add(self, rows: DataFrame, name: str | None = None) -> None:
        draft = self._output.scratch()
        write_vectors(rows, draft)
        # The letter keeps readers from taking the value for a number.
        self._output.publish(draft, f"{NAME}/batch={name or 'b' + uuid.uuid4().hex}", Manifest())

    def keep_only(self, files: DataFrame) -> None:
        """Drops the keyframes of files that were changed or removed."""
        for (name,) in self.rows().join(files, "stamp", "anti").select("batch").distinct().collect():
            self.add(self.rows().where(F.col("batch") == name).join(files, "stamp", "semi").drop("batch"), name)
