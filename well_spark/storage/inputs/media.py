"""Video and image files: which there are, and which item each is."""

import re

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.errors import InputError
from well_spark.media import IMAGES, VIDEOS
from well_spark.spark.columns import trimmed
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.listing import SIDECAR, SUBTITLES, list_files, name_of, shortened
from well_spark.storage.inputs.ytdlp import sidecars
from well_spark.storage.scratch import Scratch

# What downloaders and people keep beside their media.
_COMPANIONS = frozenset("csv db description ds_store ini json jsonl md parquet tsv txt yaml".split())  # noqa: SIM905


def list_media(folder: Place, scratch: Scratch) -> tuple[DataFrame, list[str]]:
    """Rows `id, file, bytes, stem, is_video, stamp`, and notes. The stamp changes when the file or its id does."""
    listing = list_files(folder, scratch)
    kinds = {row[0]: row[1] for row in listing.groupBy("kind").count().orderBy(F.desc("count"), "kind").take(1000)}
    if not kinds.keys() & (VIDEOS | IMAGES):
        raise InputError(
            f"{folder}: no video or image files, such as .mp4 or .jpg. Correct `media.path`, or unpack the archive."
        )
    files = listing.where(F.col("kind").isin(*VIDEOS, *IMAGES))
    files = files.withColumns({"stem": shortened(F.col("file")), "is_video": F.col("kind").isin(*VIDEOS)})
    notes = []
    if SIDECAR in kinds:
        records = sidecars(listing, folder.is_local).withColumn("stem", F.left("file", F.length("file") - len(SIDECAR)))
        records = scratch.stage(records.select("stem", "id", "type", "ext"))
        files = _of_downloads(files, records)
        count, example = (
            records.where("type = 'video'").join(files, "stem", "anti").agg(F.count("*"), F.min("stem")).collect()[0]
        )
        if count:
            notes.append(f"{folder}: {count:,} downloads have no video, such as {example.removeprefix('file:')}.")
    else:
        files = files.withColumn("id", F.lit(None).cast("string"))
    # An image beside a video of its name is that video's cover.
    files = files.withColumn("wanted", F.col("is_video") == F.max("is_video").over(Window.partitionBy("stem")))
    named = F.col("id").isNull()
    files = files.where(F.col("wanted") & ~(named & name_of(F.col("file")).startswith(".")))
    files = files.withColumns({"named": named, "id": F.coalesce("id", trimmed(name_of(F.col("stem"))))})
    files = scratch.stage(files.withColumn("stamp", F.xxhash64("id", "file", "bytes", "modified")))
    _refuse_namesakes(files.where("named"))
    known = {*VIDEOS, *IMAGES, *SUBTITLES, *_COMPANIONS, SIDECAR}
    if others := [f"{count:,} .{kind}" for kind, count in kinds.items() if kind not in known]:
        notes.append(f"{folder}: passed over files that are no video or image: {', '.join(others[:5])}.")
    return files.select("id", "file", "bytes", "stem", "is_video", "stamp"), notes


def as_item(cell: Column) -> Column:
    """An id that is given as a media file's path stands for that file's item."""
    is_file = cell.rlike(rf"(?i).\.({'|'.join(map(re.escape, sorted(VIDEOS | IMAGES)))})$")
    return F.when(is_file, shortened(name_of(F.translate(cell, "\\", "/")))).otherwise(cell)


def _of_downloads(files: DataFrame, records: DataFrame) -> DataFrame:
    """NAME.f137.mp4 is an unmerged format of the download NAME, and NAME.0.jpg one of its covers."""
    exact = records.select("stem", F.lit(True).alias("is_exact"))
    wider = records.select(F.col("stem").alias("whole"))
    files = files.join(exact, "stem", "left").join(wider, shortened(F.col("stem")) == F.col("whole"), "left")
    is_part = F.col("is_exact").isNull() & F.col("whole").isNotNull()
    files = files.withColumns({"is_part": is_part, "stem": F.when(is_part, F.col("whole")).otherwise(F.col("stem"))})
    files = files.join(records, "stem", "left")
    is_photo = F.lower("ext").isin(*IMAGES) & ~F.col("is_part")
    files = files.where(F.col("type").isNull() | ((F.col("type") == "video") & (F.col("is_video") | is_photo)))
    return files.withColumn("best", F.min("is_part").over(Window.partitionBy("stem"))).where("is_part = best")


def _refuse_namesakes(files: DataFrame) -> None:
    places = files.groupBy("id").agg(F.min("stem").alias("one"), F.max("stem").alias("other"))
    if both := places.where("one != other").first():
        one, other = (stem.removeprefix("file:") for stem in (both.one, both.other))
        raise InputError(f'{one}.* and {other}.* would both be item "{both.id}". Rename or remove one.')
