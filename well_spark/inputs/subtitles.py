"""Subtitle files, and the items that they belong to."""

from functools import partial
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.columns import trimmed
from well_spark.inputs.listing import SUBTITLES, list_files, name_of, shortened
from well_spark.inputs.whole_files import parse_files
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.scratch import Scratch
from well_spark.text.subtitles import decoded, parse_subtitles

MAX_BYTES = 20_000_000
CUES_TYPE = pa.list_(pa.struct({"start": pa.float64(), "text": pa.string()}))
_MOST_FLAGS = 4
_LANGUAGE = r"(?i)(\.([a-z]{2,3}([-_][a-z0-9]+)*|english|forced|auto)){1,2}$"


def owners_of(media: DataFrame) -> DataFrame:
    """Returns `name, id, folder, path`, with a row for each name by which a subtitle file may refer to a media file."""
    names = F.explode(F.array(name_of(F.col("stem")), "name", "id")).alias("name")
    return media.where("id is not null").select(names, "id", _folder_of("stem").alias("folder"), "path")


def _folder_of(path: str) -> Column:
    return F.regexp_replace(path, "[^/]*$", "")


def list_subtitles(folder: StoragePath, owners: DataFrame, scratch: Scratch) -> DataFrame:
    """Rows `id, file, bytes, problem`. A file is NAME.vtt, NAME.LANGUAGE.vtt or NAME.mp4.vtt, of the nearest video."""
    files = list_files(folder, scratch).where(F.col("kind").isin(*SUBTITLES))
    name = trimmed(name_of(shortened(F.col("file"))))
    # Media servers add a language and flags, in any spelling.
    names = list(accumulate(range(_MOST_FLAGS), lambda longer, _: shortened(longer), initial=name))
    guesses = files.select(
        "file", "bytes", F.regexp_replace(name, _LANGUAGE, "").alias("plain"), F.posexplode(F.array(*names))
    )
    found = guesses.join(owners, F.col("col") == F.col("name"), "left")
    is_mirrored = _folder_of("file").endswith(F.concat(F.lit("/"), _folder_of("path")))
    is_below = F.col("file").startswith(F.col("folder"))
    nearness = F.when(is_below, 1 + F.length("folder")).when(is_mirrored, 1).otherwise(0)
    rank = F.when(F.col("id").isNotNull(), F.struct(nearness.alias("near"), (-F.col("pos")).alias("pos")))
    found = found.withColumn("rank", rank).withColumn("best", F.max("rank").over(Window.partitionBy("file")))
    best = found.where("rank <=> best").groupBy("file", "bytes", "plain")
    problem = F.when(F.min("id") != F.max("id"), "several videos have its name (put it beside its own)")
    return best.agg(F.coalesce(F.min("id"), F.first("plain")).alias("id"), problem.alias("problem")).drop("plain")


def read_subtitles(files: DataFrame, is_local: bool, encoding: str) -> DataFrame:
    """Rows `id, speech, file, raw, problem`."""
    schema = pa.schema({"id": pa.string(), "speech": CUES_TYPE, "file": pa.string(), "problem": pa.string()})
    return parse_files(files, is_local, partial(_cues, encoding), schema).withColumn("raw", name_of(F.col("file")))


def _cues(encoding: str, file: IO[bytes]) -> dict[str, Any]:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        return {"problem": f"larger than {MAX_BYTES:,} bytes"}
    try:
        cues = parse_subtitles(decoded(content, encoding))
    except UnicodeError:
        return {"problem": f"not {encoding} text (save it as UTF-8, or set `subtitles.encoding`)"}
    return {"problem": "neither WebVTT nor SRT"} if cues is None else {"speech": [cue._asdict() for cue in cues]}
