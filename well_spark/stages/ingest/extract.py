"""extract: from video and image files to their keyframes' features."""

import tarfile
import time
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import STORED_DETECTORS, subtitle_folders
from well_spark.artefacts.updates import INDEX, Checkpoints
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.core.provenance import Defaults, Extraction, Sampling
from well_spark.dataframes import cluster
from well_spark.inputs.subtitles import list_subtitles, owners_of
from well_spark.inputs.whole_files import distribute
from well_spark.media import SHARD, UNREADABLE, VIDEOS
from well_spark.media.checkpoint import DEFAULT_AUDIO_ENCODER, DEFAULT_ENCODER, Checkpoint, find_checkpoint
from well_spark.stages.ingest.batches import BatchPlan
from well_spark.stages.ingest.encoding import RESULT, Task
from well_spark.stages.ingest.files import FILES, FOLDER
from well_spark.storage.tables import read_table
from well_spark.storage.wide_rows import size_batches

_BYTES_PER_PART = 2e6
SCHEMA = from_arrow_schema(RESULT.remove(len(RESULT) - 1))


class AudioModel(BaseModel):
    encoder: str
    checksum: str


class Extracted(BaseModel):
    encoder: str
    extraction: Extraction
    sound: AudioModel | None
    has_sound: bool


class Models(NamedTuple):
    extraction: Extraction
    encoder: Checkpoint
    audio: Checkpoint | None
    transcriber: Checkpoint | None
    notes: list[str]

    @property
    def checkpoints(self) -> list[Checkpoint | None]:
        return [self.encoder, self.audio, self.transcriber]

    def identity(self) -> object:
        """What the keyframes depend on. The models' local paths are no part of it."""
        return self.extraction, [one and (one.name, one.checksum) for one in self.checkpoints]


def _choose_models(job: Job) -> Models:
    """Keeps the models and the extraction of stored detectors or keyframes, until the config names others."""
    settings, notes, has_videos = job.config.extract, [], job.about(FILES).has_videos
    name, extraction, sound = _earlier(job)
    encoder = find_checkpoint(settings.encoder or name or DEFAULT_ENCODER)
    checksum, may_keep = encoder.checksum, job.config.detectors or not job.config.redo
    if not (extraction and extraction.checksum == checksum and may_keep):
        extraction = Extraction(checksum=checksum, sampling=Sampling(), head=encoder.reads_text, resized_once=True)
    if extraction.defaults != Defaults() and has_videos and not job.config.detectors:
        notes.append("This output keeps its own defaults for keyframes and sound. `redo=true` extracts anew.")
    chosen = extraction.defaults.model_dump() | settings.model_dump(exclude_unset=True)
    sampling = Sampling(**{key: chosen[key] for key in Sampling.model_fields})
    size = settings.size or (extraction.size if job.config.detectors else None)
    extraction = extraction.model_copy(update={"sampling": sampling, "size": size})
    audio, wanted = None, sound if settings.sound is None else settings.sound
    if wanted is None and has_videos and extraction.defaults.sound:
        try:
            audio = find_checkpoint(DEFAULT_AUDIO_ENCODER, "extract.sound")
        except InputError as error:
            notes.append(f"Sound was left out. {error}")
    elif wanted:
        audio = find_checkpoint(DEFAULT_AUDIO_ENCODER if wanted is True else wanted, "extract.sound")
    transcriber = find_checkpoint(settings.transcribe, "extract.transcribe") if settings.transcribe else None
    return Models(extraction, encoder, audio, transcriber, notes)


def _earlier(job: Job) -> tuple[str | None, Extraction | None, str | bool | None]:
    """Returns the encoder, the extraction and the audio model (or False) in use, with None for what is undecided."""
    if stored := job.read(STORED_DETECTORS):
        pictures, *others = stored.catalogue.features.kinds
        sound = next((one.encoder for one in others if one.is_audio), False)
        return pictures.encoder if pictures.extraction else None, pictures.extraction, sound
    if not job.has(KEYFRAMES):
        return None, None, None
    earlier = job.about(KEYFRAMES)
    return earlier.encoder, earlier.extraction, earlier.sound.encoder if earlier.sound else None


def _extract(job: Build[Extracted]) -> Extracted:
    folder, models, settings = job.read(FOLDER)[0], job.read(_MODELS), job.config.extract
    files = job.scratch.stage(_stamped(job, models))
    may_keep = job.earlier and job.earlier.extraction == models.extraction
    table = Checkpoints(job, "stamp", SCHEMA, models.extraction, may_keep)
    keys = files.select("stamp", "key").union(read_table(job.folder(KEYFRAMES) / INDEX, "stamp long, key long"))

    def encoded() -> DataFrame:
        return keys.join(table.rows(), "stamp", "semi").groupBy("key").agg(F.min("stamp").alias("twin"))

    new = files.join(table.rows(), "stamp", "anti").join(encoded(), "key", "left")
    is_first = F.isnull("twin") & (F.row_number().over(Window.partitionBy("key").orderBy("stamp")) == 1)
    new = job.scratch.stage(new.withColumn("is_first", is_first))
    broken = _extract_new(job, new.where("is_first"), table, models, folder.is_local)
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
    counts = {"keyframes": "*", "timed_keyframes": "time", "keyframes_with_sound": "sound", "damaged": "damage"}
    damage = F.min(F.when(F.col("damage").isNotNull(), F.concat_ws(": ", "file", "damage")))
    *found, example = table.rows().agg(*map(F.count, counts.values()), damage).collect()[0]
    job.facts |= dict(zip(counts, found, strict=True))
    job.notes += models.notes
    if example:
        job.notes.append(
            f"{job.facts['damaged']:,.0f} videos are damaged, and gave the part that could be read, "
            f"such as {example.removeprefix('file:')}. The keyframes' column `damage` names them."
        )
    sound = AudioModel(encoder=models.audio.name, checksum=models.audio.checksum) if models.audio else None
    has_sound = bool(job.facts["keyframes_with_sound"])
    details = Extracted(encoder=models.encoder.name, extraction=models.extraction, sound=sound, has_sound=has_sound)
    is_same = details == job.earlier and job.replaces == [] and not job.draft.files()
    job.key = job.manifest(KEYFRAMES).key if is_same else fingerprint(job.batch().name)
    files.select("stamp", "key").write.parquet((job.draft / INDEX).uri, "overwrite")
    if job.replaces is not None:
        job.replaces += [f"{INDEX}/{name}" for name in (job.folder(KEYFRAMES) / INDEX).names()]
    return details


_SUBTITLES = Input(  # a video that has subtitles is not transcribed
    "subtitles",
    lambda job: subtitle_folders(job) if job.config.extract.transcribe else [],
    lambda found: [one.stamp for one in found],
)
_MERGES = Input("extract.merge_copies", lambda job: job.config.extract.merge_copies)
_MODELS = Input("extract", _choose_models, Models.identity)
KEYFRAMES: Artefact[Extracted] = Artefact(
    "keyframes",
    "extract",
    _extract,
    Extracted,
    parts=(FILES, FOLDER, _MERGES, _SUBTITLES, _MODELS),
    tuning=("extract",),
    when=lambda job: job.config.media,
    tracked="id string, file string",
)


def _stamped(job: Job, models: Models) -> DataFrame:
    """Gives each file a `stamp`, which changes with its path and time, and a `key`, which changes with its bytes.

    Both also change with the models that are applied to its sound.
    """
    files = job.table(FILES).where("is_source").withColumn("has_subtitles", F.coalesce(F.size("speech"), F.lit(0)) > 0)
    for folder in job.read(_SUBTITLES):
        found = list_subtitles(folder.path, owners_of(job.table(FILES)), job.scratch).groupBy("id").count()
        has_subtitles = F.expr("has_subtitles or count is not null")
        files = files.join(found, "id", "left").withColumn("has_subtitles", has_subtitles).drop("count")
    stamp, is_video = F.xxhash64("id", "file", "bytes", "modified"), F.col("kind").isin(*VIDEOS)
    hashes = {"stamp": stamp, "key": F.when(F.isnull("content"), stamp).otherwise(F.xxhash64("content"))}
    for model, applies in ((models.audio, is_video), (models.transcriber, is_video & ~F.col("has_subtitles"))):
        if model:
            for name, value in hashes.items():
                hashes[name] = F.when(applies, F.xxhash64(value, F.lit(model.checksum))).otherwise(value)
    stamps = (value.alias(name) for name, value in hashes.items())
    return files.select("id", "file", "bytes", "holder", "holder_bytes", "offset", "has_subtitles", *stamps)


def _extract_new(job: Job, new: DataFrame, table: Checkpoints, models: Models, is_local: bool) -> DataFrame:
    """Encodes the new files in durable batches. Returns `stamp, problem` for the files that could not be read."""
    cores, broken, started = cluster.cores(job.spark), job.scratch.new(), time.monotonic()
    count, size = new.agg(F.count("*"), F.coalesce(F.sum("bytes"), F.lit(0))).collect()[0]
    job.facts["files_read"] = count
    settings, share = job.config.extract, cluster.gpu_share(job.spark)
    slots = max(1, cores * share.tasks // share.executor_cores) if share else cores
    holders, plan = holders_of(new, is_local), BatchPlan(count, size, cores, slots, is_local)
    for batch in plan:
        task = Task([one and ship(job, one) for one in models.checkpoints], models.extraction, settings, share)
        bucket = F.pmod(F.xxhash64("file", "part"), F.lit(plan.buckets))
        files = distribute(holders.where(bucket.between(batch.first, batch.last)), is_local, batch.tasks)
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
    if count and settings.device != "cpu":
        job.notes += [row.problem for row in problems.where("stamp is null").distinct().take(3)]
    return problems


def holders_of(files: DataFrame, is_local: bool) -> DataFrame:
    """Groups files into the rows that a `Task` takes. A remote shard is not split, because a task gets it whole."""
    part = F.floor(F.col("offset") / _BYTES_PER_PART) * int(is_local)
    members = F.collect_list(F.struct("id", "file", "stamp", "has_subtitles", "offset", "bytes")).alias("members")
    return files.groupBy("holder", "holder_bytes", part).agg(members).toDF("file", "bytes", "part", "members")


def ship(job: Job, checkpoint: Checkpoint) -> cluster.SharedFile:
    """Sends the model from the driver to the executors, so that they need no access to the model hub."""
    if cluster.is_one_process(job.spark):
        return cluster.SharedFile(str(checkpoint.folder))

    def pack(target: Path) -> None:
        with tarfile.open(target, "w", dereference=True) as archive:
            for path in checkpoint.files:
                archive.add(path, path.name)

    return cluster.send(job.spark, f"encoder-{checkpoint.checksum}.tar", pack, is_archive=True)
