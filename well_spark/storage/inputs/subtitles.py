"""Subtitle files, and the items that they belong to."""

from functools import partial
from typing import IO, Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.spark.columns import trimmed
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.listing import SUBTITLES, list_files, name_of, shortened
from well_spark.storage.inputs.whole_files import parse_files
from well_spark.storage.scratch import Scratch
from well_spark.text.subtitles import parse_subtitles

MAX_BYTES = 20_000_000
CUES_TYPE = pa.list_(pa.struct({"start": pa.float64(), "text": pa.string()}))
_LANGUAGE = r"(?i)(\.([a-z]{2,3}([-_][a-z0-9]+)*|english|forced|auto)){1,2}$"


def owners_of(media: DataFrame) -> DataFrame:
    return media.select(F.explode(F.array(name_of(F.col("stem")), "id")).alias("name"), "id")


def list_subtitles(folder: Place, owners: DataFrame, scratch: Scratch) -> DataFrame:
    """Rows `id, file, bytes`. `owners` are `name, id`; a file is NAME.vtt, NAME.LANGUAGE.vtt or NAME.mp4.vtt."""
    files = list_files(folder, scratch).where(F.col("kind").isin(*SUBTITLES))
    name = trimmed(name_of(shortened(F.col("file"))))
    plain = F.regexp_replace(name, _LANGUAGE, "")
    guesses = files.select(
        "file", "bytes", plain.alias("plain"), F.posexplode(F.array(name, shortened(name), plain, shortened(plain)))
    )
    found = guesses.join(owners, F.col("col") == F.col("name"), "left").groupBy("file", "bytes", "plain")
    owner = F.min(F.when(F.col("id").isNotNull(), F.struct("pos", "id")))["id"]
    return found.agg(F.coalesce(owner, F.first("plain")).alias("id")).select("id", "file", "bytes")


def read_subtitles(files: DataFrame, is_local: bool, encoding: str) -> DataFrame:
    """Rows `id, speech, file, raw, problem`."""
    schema = pa.schema({"id": pa.string(), "speech": CUES_TYPE, "file": pa.string(), "problem": pa.string()})
    return parse_files(files, is_local, partial(_cues, encoding), schema).withColumn("raw", name_of(F.col("file")))


def _cues(encoding: str, file: IO[bytes]) -> dict[str, Any]:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        return {"problem": f"larger than {MAX_BYTES:,} bytes"}
    try:
        cues = parse_subtitles(content.decode(encoding))
    except UnicodeError:
        return {"problem": f"not {encoding} text (save it as UTF-8, or set `subtitles.encoding`)"}
    return {"problem": "neither WebVTT nor SRT"} if cues is None else {"speech": [cue._asdict() for cue in cues]}
