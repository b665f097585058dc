"""Decides which item each file belongs to, and which item an id in a table refers to."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from well_spark.dataframes.cluster import arrow_function
from well_spark.dataframes.columns import trimmed
from well_spark.inputs.listing import name_of, shortened
from well_spark.inputs.media import as_item, as_path, without_extension
from well_spark.inputs.rows import flag
from well_spark.media import IMAGES, RAWS, SOUNDS, VIDEOS

AMBIGUOUS = "several media files have that name (give its folder too, as in 2024/IMG_1.jpg)"
NAMES = "name string, path string, id string"


def normalised(text: Column, form: str = "NFC") -> Column:
    return arrow_function(partial(pc.utf8_normalize, form=form), pa.string())(text)


def of_downloads(files: DataFrame, records: DataFrame) -> DataFrame:
    """Adds each `download`'s id. NAME.f137.mp4 is an unmerged format of the download NAME, and NAME.0.jpg a cover."""
    exact = records.select("stem", F.lit(True).alias("is_exact"))
    wider = records.select(F.col("stem").alias("whole"))
    files = files.join(exact, "stem", "left").join(wider, shortened(F.col("stem")) == F.col("whole"), "left")
    is_part = F.col("is_exact").isNull() & F.col("whole").isNotNull()
    files = files.withColumns({"is_part": is_part, "stem": F.when(is_part, F.col("whole")).otherwise(F.col("stem"))})
    files = files.join(records.withColumnRenamed("id", "download"), "stem", "left")
    is_photo = F.col("kind").isin(*IMAGES) & F.lower("ext").isin(*IMAGES) & ~F.col("is_part")
    is_wanted = F.col("kind").isin(*VIDEOS) | is_photo | (F.col("kind").isin(*SOUNDS) & ~F.col("is_part"))
    files = files.where(F.col("type").isNull() | ((F.col("type") == "video") & is_wanted))
    files = files.withColumn("best", F.min("is_part").over(Window.partitionBy("stem"))).where("is_part = best")
    return files.drop("is_exact", "whole", "is_part", "best", "type", "ext")


def with_ids(files: DataFrame, root: str, earlier_ids: DataFrame, merges: bool) -> DataFrame:
    """Adds each file's `path` below the root, its `name`, its `id`, and whether it `is_source` of keyframes.

    `earlier_ids` has the `stem, path, id` of the sources in the previous run, which keep their ids.
    """
    # A live photo's video may have its codec in its name. An image with a video's name is that video's cover.
    plain, is_video = F.regexp_replace("stem", "_HEVC$", ""), F.col("kind").isin(*VIDEOS)
    has_still = F.max(F.col("kind").isin(*IMAGES) & (F.col("stem") == plain)).over(Window.partitionBy(plain))
    files = files.withColumn("stem", F.when(has_still & is_video, plain).otherwise(F.col("stem")))
    # A sound with the name of a video or a photo is its soundtrack, or a camera's voice memo.
    rank = F.when(F.col("kind").isin(*SOUNDS), 1).when(F.col("kind").isin(*RAWS), 2)
    rank = rank.when(F.col("kind").isin(*IMAGES), 3).when(is_video, 4).otherwise(0)
    is_wanted = (rank > 0) & (rank == F.max(rank).over(Window.partitionBy("stem")))
    files = files.withColumn("is_wanted", is_wanted)

    digests = F.array_sort(F.collect_list(F.when(F.col("bytes") > 0, F.hex("content"))))
    items = files.where("is_wanted").groupBy("stem").agg(digests.alias("digests"), F.max("download").alias("download"))
    below = F.substr("stem", F.lit(len(root) + 1))
    relative = F.when(below.contains("/"), below).otherwise(F.concat(F.lit("./"), below))
    items = items.withColumn("path", normalised(relative))
    items = items.withColumn("name", trimmed(name_of(F.col("path"))))
    by_stem = earlier_ids.where(~F.col("id").contains("/")).selectExpr("stem", "id in_place")
    items = items.join(by_stem, "stem", "left").join(earlier_ids.selectExpr("path", "id moved"), "path", "left")
    claim = F.coalesce("in_place", "moved")
    claimants = Window.partitionBy(F.coalesce(claim, F.col("stem"))).orderBy(F.isnull("in_place"), "stem")
    is_first = F.row_number().over(claimants) == 1
    items = items.withColumn("claim", F.coalesce("download", F.when(is_first, claim)))

    may_merge = F.lit(merges) & F.col("download").isNull() & (F.size("digests") > 0)
    copies = Window.partitionBy(F.when(may_merge, F.concat_ws(" ", "digests")).otherwise(F.col("stem")))
    copies = copies.orderBy(F.isnull("claim"), F.length("name"), "path", "stem")
    items = items.withColumn("leads", F.col("claim").isNotNull() | (F.row_number().over(copies) == 1))
    is_unique = F.count_if(F.col("leads")).over(Window.partitionBy("name")) == 1
    # If two paths differ only in their Unicode form, the one that is not in NFC keeps its spelling.
    is_twin = (F.count("*").over(Window.partitionBy("path")) > 1) & ~F.col("path").endswith(below)
    own = F.when(is_unique, F.col("name")).when(is_twin, F.concat(F.lit("./"), below)).otherwise(F.col("path"))
    items = items.withColumn("own", F.coalesce("claim", own, "path"))
    items = items.withColumn("id", F.when(F.col("leads"), F.col("own")).otherwise(F.first("own").over(copies)))
    files = files.join(items.select("stem", "path", "name", "id", "leads"), "stem")
    return files.withColumn("is_source", F.col("leads") & F.col("is_wanted")).drop("leads", "is_wanted")


def names_of(files: DataFrame) -> DataFrame:
    """Lists `name, path, id`, in both Unicode forms, for the files whose name alone does not give their id."""
    rows = files.where("download is null and id is not null").select("name", "path", "id").distinct()
    namesakes, is_plain = Window.partitionBy("name"), F.col("name").rlike(r"^\p{ASCII}*$")
    rows = rows.withColumn("is_odd", F.max((F.col("id") != F.col("name")) | ~is_plain).over(namesakes))
    rows = rows.where("is_odd").drop("is_odd")
    return rows.union(rows.select(*(normalised(F.col(one), "NFD") for one in ("name", "path")), "id")).distinct()


def resolved(rows: DataFrame, names: DataFrame | None) -> DataFrame:
    """Replaces a file's name or path in `id` by its item's id. An ambiguous one gets a `problem`."""
    if names is None:
        return rows.withColumn("id", as_item(F.col("id")))
    stem = without_extension(as_path(F.col("cell")))
    cells = rows.select(F.col("id").alias("cell")).distinct().withColumn("typed", stem)
    pairs = cells.join(names.withColumnRenamed("id", "item"), name_of(F.col("typed")) == F.col("name"))
    typed, path = (F.concat(F.lit("/"), F.regexp_replace(one, r"^\./", "")) for one in ("typed", "path"))
    fit = F.when(F.col("typed") == F.col("item"), 10**6).when(typed.endswith(path), F.length(path) + 1)
    fit = fit.when(path.endswith(typed), F.length(typed)).otherwise(0)
    pairs = pairs.withColumn("fit", fit).withColumn("best", F.max("fit").over(Window.partitionBy("cell")))
    # A path in another folder refers to another file, unless the item's id is its bare name.
    is_meant = (F.col("fit") > 0) | ~F.col("item").contains("/")
    meant = (
        pairs.where("fit = best")
        .groupBy("cell")
        .agg(
            F.when(F.min(is_meant), F.min("item")).otherwise(F.min("typed")).alias("item"),
            ((F.min("item") != F.max("item")) & (F.min("fit") > 0)).alias("is_ambiguous"),
        )
    )
    found = rows.join(meant, rows["id"] == meant["cell"], "left")
    found = flag(found, F.col("is_ambiguous"), AMBIGUOUS).withColumn("id", F.coalesce("item", as_item(F.col("id"))))
    return found.select(*rows.columns)
