"""extract: from video and image files to their keyframes' features."""

import time

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import MEDIA_TABLE, subtitle_folders
from well_spark.artefacts.updates import INDEX, Checkpoints
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.dataframes import cluster
from well_spark.dataframes.media_cells import CellOpener
from well_spark.dataframes.task_models import ship
from well_spark.inputs.subtitles import list_subtitles, owners_of
from well_spark.inputs.whole_files import distribute
from well_spark.media import SHARD, SOUNDS, UNREADABLE, VIDEOS
from well_spark.stages.ingest.batches import BatchPlan
from well_spark.stages.ingest.encoding import RESULT, Task
from well_spark.stages.ingest.files import FILES, FOLDER
from well_spark.stages.ingest.models import Extracted, Models, choose_models
from well_spark.stages.ingest.table_rows import with_contents
from well_spark.storage.tables import read_table
from well_spark.storage.wide_rows import size_batches

_TIFF_VERSION = 2  # raised when a TIFF comes to give another picture, so that stored ones are encoded again
SCHEMA = from_arrow_schema(RESULT.remove(len(RESULT) - 1))


def _extract(job: Build[Extracted]) -> Extracted:
    models, settings = job.read(_MODELS), job.config.extract
    files = job.scratch.stage(stamped_files(job, models))
    may_keep = job.earlier and job.earlier.extraction == models.extraction
    table = Checkpoints(job, "stamp", SCHEMA, models.extraction, may_keep)
    keys = files.select("stamp", "key").union(read_table(job.folder(KEYFRAMES) / INDEX, "stamp long, key long"))

    def encoded() -> DataFrame:
        return keys.join(table.rows(), "stamp", "semi").groupBy("key").agg(F.min("stamp").alias("twin"))

    new = files.join(table.rows(), "stamp", "anti").join(encoded(), "key", "left")
    is_first = F.isnull("twin") & (F.row_number().over(Window.partitionBy("key").orderBy("stamp")) == 1)
    new = job.scratch.stage(new.withColumn("is_first", is_first))
    broken = _extract_new(job, new.where("is_first"), table, models)
    if copied := new.where("not is_first").count():  # moved files, and copies that are items of their own
        twins = new.where("not is_first").select("id", "file", "stamp", "key").join(encoded(), "key")
        rows = table.rows().drop("id", "file").withColumnRenamed("stamp", "twin").hint("merge").join(twins, "twin")
        size_batches(job.spark, 4096)
        table.add(rows.select(*SCHEMA.names))
    job.facts["files_known"] = copied
    broken = broken.join(new.select("stamp", "key"), "stamp").drop("stamp")
    outcomes = files.join(broken, "key", "left").select("file", F.col("id").alias("raw"), "problem")
    outcomes = outcomes.union(job.table(FILES).where(F.col("kind") == SHARD).selectExpr("file", "file", "problem"))
    if not job.set_aside(outcomes, "media", settings.max_set_aside):
        raise InputError(" ".join([*job.notes, "No file is left."]))
    if job.facts["media_set_aside"] and not broken.where(F.col("problem").startswith(UNREADABLE)).isEmpty():
        job.retry = "files could not be read last time"
    table.finish(files.select("stamp"))
    counts = {"keyframes": "*", "timed_keyframes": "time", "damaged": "damage", "keyframes_with_pictures": "thumbnail"}
    counts |= {"keyframes_with_sound": "sound", "keyframes_with_motion": "motion"}
    damage = F.min(F.when(F.col("damage").isNotNull(), F.concat_ws(": ", "file", "damage")))
    *found, example = table.rows().agg(*map(F.count, counts.values()), damage).collect()[0]
    job.facts |= dict(zip(counts, found, strict=True))
    job.notes += models.notes
    if example:
        job.notes.append(
            f"{job.facts['damaged']:,.0f} videos are damaged, and gave the part that could be read, "
            f"such as {example.removeprefix('file:')}. The keyframes' column `damage` names them."
        )
    has = {f"has_{name}": bool(job.facts[f"keyframes_with_{name}"]) for name in ("pictures", "sound", "motion")}
    details = models.details(**has, has_videos=job.about(FILES).has_videos)
    is_same = details == job.earlier and job.replaces == [] and not job.draft.files()
    job.key = job.manifest(KEYFRAMES).key if is_same else fingerprint(job.batch().name)
    files.select("stamp", "key").write.parquet((job.draft / INDEX).uri, "overwrite")
    if job.replaces is not None:
        job.replaces += [f"{INDEX}/{name}" for name in (job.folder(KEYFRAMES) / INDEX).names()]
    return details


def _chosen_models(job: Job) -> Models:
    return choose_models(job, job.about(KEYFRAMES) if job.has(KEYFRAMES) else None)


_SUBTITLES = Input(  # a video that has subtitles is not transcribed
    "subtitles",
    lambda job: subtitle_folders(job) if job.config.extract.transcribe else [],
    lambda found: [one.stamp for one in found],
)
_MERGES = Input("extract.merge_copies", lambda job: job.config.extract.merge_copies)
_MODELS = Input("extract", _chosen_models, Models.identity)
KEYFRAMES: Artefact[Extracted] = Artefact(
    "keyframes",
    "extract",
    _extract,
    Extracted,
    parts=(FILES, FOLDER, MEDIA_TABLE, _MERGES, _SUBTITLES, _MODELS),
    tuning=("extract",),
    when=lambda job: job.config.media,
    tracked="id string, file string",
)


def stamped_files(job: Job, models: Models) -> DataFrame:
    """Gives each file a `stamp`, which changes with its path and time, and a `key`, which changes with its bytes.

    Both also change with the models that are applied to its sound and its motion.
    """
    files = job.table(FILES).where("is_source").withColumn("has_subtitles", F.coalesce(F.size("speech"), F.lit(0)) > 0)
    for folder in job.read(_SUBTITLES):
        found = list_subtitles(folder.path, owners_of(job.table(FILES)), job.scratch).groupBy("id").count()
        has_subtitles = F.expr("has_subtitles or count is not null")
        files = files.join(found, "id", "left").withColumn("has_subtitles", has_subtitles).drop("count")
    files = files if models.audio else files.where(~F.col("kind").isin(*SOUNDS))
    stamp, is_video = F.xxhash64("id", "file", "bytes", "modified"), F.col("kind").isin(*VIDEOS)
    may_sound = F.col("kind").isin(*VIDEOS, *SOUNDS)
    hashes = {"stamp": stamp, "key": F.when(F.isnull("content"), stamp).otherwise(F.xxhash64("content"))}
    uses = (
        (models.audio, may_sound),
        (models.transcriber, may_sound & ~F.col("has_subtitles")),
        (models.video, is_video),
    )
    for model, applies in uses:
        if model:
            for name, value in hashes.items():
                hashes[name] = F.when(applies, F.xxhash64(value, F.lit(model.checksum))).otherwise(value)
    is_tiff = F.col("kind").isin("tif", "tiff")
    hashes = {
        name: F.when(is_tiff, F.xxhash64(one, F.lit(_TIFF_VERSION))).otherwise(one) for name, one in hashes.items()
    }
    stamps = (value.alias(name) for name, value in hashes.items())
    return files.select("id", "file", "kind", "bytes", "holder", "holder_bytes", "offset", "has_subtitles", *stamps)


def _extract_new(job: Job, new: DataFrame, table: Checkpoints, models: Models) -> DataFrame:
    """Encodes the new files in durable batches. Returns `stamp, problem` for the files that could not be read."""
    cores, broken, started = cluster.cores(job.spark), job.scratch.new(), time.monotonic()
    count, size = new.agg(F.count("*"), F.coalesce(F.sum("bytes"), F.lit(0))).collect()[0]
    job.facts["files_read"] = count
    holders, plan = holders_of(job, new), BatchPlan(count, size, cores, slots_of(job), job.read(FOLDER)[0].is_local)
    for batch in plan:
        task = task_of(job, models)
        bucket = F.pmod(F.xxhash64("file", "part"), F.lit(plan.buckets))
        files = for_tasks(job, holders.where(bucket.between(batch.first, batch.last)), batch.tasks)
        with job.work.on(count, "files"):
            job.work.before, job.work.size, job.work.started = batch.files_before, batch.files, started
            results = job.scratch.stage(files.mapInArrow(task.run, from_arrow_schema(RESULT)))
        size_batches(job.spark, 4096)
        failed = results.where("problem is not null").select("stamp", "problem")
        failed.write.parquet(broken.uri, "append")
        good = results.where("problem is null").join(F.broadcast(failed), "stamp", "anti").select(*SCHEMA.names)
        if not good.isEmpty():
            table.add(good)
    problems = read_table(broken, "stamp long, problem string")
    if count and job.config.extract.device != "cpu":
        job.notes += [row.problem for row in problems.where("stamp is null").distinct().take(3)]
    return problems


def slots_of(job: Job) -> int:
    """How many tasks run at once."""
    cores, share = cluster.cores(job.spark), cluster.gpu_share(job.spark)
    return max(1, cores * share.tasks // share.executor_cores) if share else cores


def task_of(job: Job, models: Models) -> Task:
    shipped = [one and ship(job.spark, one) for one in models.checkpoints]
    return Task(shipped, models.extraction, job.config.extract, cluster.gpu_share(job.spark), opener_of(job))


def opener_of(job: Job) -> CellOpener | None:
    return table.opener if (table := job.read(MEDIA_TABLE)) else None


def holders_of(job: Job, files: DataFrame) -> DataFrame:
    """Groups files into the rows that a `Task` takes. Only a remote shard's stay together, as a task gets it whole."""
    member = F.struct("id", "file", "kind", "stamp", "has_subtitles", "offset", "bytes")
    if job.read(FOLDER)[0].is_local or job.read(MEDIA_TABLE):
        rows = files.select("holder", "holder_bytes", "offset", F.array(member))
    else:
        rows = files.groupBy("holder", "holder_bytes").agg(F.min("offset"), F.collect_list(member))
    return rows.toDF("file", "bytes", "part", "members")


def for_tasks(job: Job, holders: DataFrame, tasks: int) -> DataFrame:
    if table := job.read(MEDIA_TABLE):
        return with_contents(table, holders, tasks)
    return distribute(holders, job.read(FOLDER)[0].is_local, tasks)
