"""A row for each media file and sidecar: its item, a digest of its bytes, and its text. Each file is read once."""

import re
from functools import reduce

from pydantic import BaseModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import MEDIA_TABLE, table_input
from well_spark.artefacts.updates import id_hash
from well_spark.core.formats import fingerprint
from well_spark.inputs.columns import EXCLUDE
from well_spark.inputs.listing import SIDECAR, as_one, name_of, shortened
from well_spark.inputs.media import READ, TEXTS, list_media, read_media, stem_of
from well_spark.inputs.ytdlp import sidecars
from well_spark.media import MEDIA, SHARD, SOUNDS, VIDEOS, require_extra
from well_spark.stages.ingest.folder_names import USES_FOLDERS, folder_tags, is_split_up
from well_spark.stages.ingest.identity import NAMES, names_of, normalised, of_downloads, resolved, with_ids
from well_spark.stages.ingest.table_rows import files_of_table
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.tables import read_table
from well_spark.text.settings import SPEECH, TEXT_FIELDS

EXCLUDE_FILES, TAKEN_DOWN, _NAMES = table_input("exclude"), "_excluded", "_names"
_TEXTS = (*TEXT_FIELDS, SPEECH, "folders")


class Found(BaseModel):
    root: str
    has_text: bool
    has_names: bool  # some files' names differ from their items' ids
    has_videos: bool
    has_pictures: bool = True  # videos or images
    has_sounds: bool = False  # items that are files of sound alone


def _find(job: Job) -> tuple[StoragePath, InputFile | None]:
    if job.config.media is None:
        raise job.config.missing("media", "extraction")
    require_extra()
    return (folder := job.session.at(job.config.media.path)), as_one(folder, {*MEDIA, *TEXTS, SIDECAR, SHARD})


FOLDER = Input("media", _find, lambda found: found[1] and found[1].stamp)
# If there is no earlier table of files, the keyframes tell which ids were given.
_EARLIER = Input("ids", lambda job: job.output.folder("keyframes"), lambda folder: None)


def inventory(job: Build[Found], most_read: int | None = None) -> Found:
    """Lists and reads the files. After the first `most_read` files, only their names are recorded."""
    folder = job.read(FOLDER)[0]
    if table := job.read(MEDIA_TABLE):
        root, files = (
            f"{table.opener.base}/",
            files_of_table(job, table, job.table(job.artefact) if job.earlier else None),
        )
    else:
        root = f"{folder.uri}/" if folder.is_folder() else re.split(r"[*?\[{]", folder.uri)[0].rpartition("/")[0] + "/"
        files = _of_folder(job, folder, root, most_read)
    if job.read(EXCLUDE_FILES).files:
        files = _without_excluded(job, job.scratch.stage(files))
    files.write.parquet(job.draft.uri, "append")
    files = read_table(job.draft, files.schema)

    copy = F.when(F.col("kind").isin(*MEDIA), F.col("stem"))
    facts = {
        "digest": F.bit_xor(F.when(_has_text(), F.xxhash64("id", "path", "kind", *_TEXTS))),
        "copies": F.count_distinct(copy) - F.count_distinct(F.when(F.col("is_source"), copy)),
        "odd": F.count_if(
            (F.col("id") != F.col("name")) & F.isnull("download") | ~F.col("name").rlike(r"^\p{ASCII}*$")
        ),
        "videos": F.count_if(F.col("kind").isin(*VIDEOS)),
        "sounds": F.count_if(F.col("is_source") & F.col("kind").isin(*SOUNDS)),
        "sources": F.count_if(F.col("is_source")),
        "faulty": F.count_if(F.col("problem").isNotNull() & (F.col("kind") != SHARD)),
        "unread": F.count_if(F.isnull("listed") & F.col("problem").isNotNull()),
        "ids": F.bit_xor(F.when(F.col("is_source"), F.xxhash64("id", "kind", "content"))),
        "paths": F.count_if(F.col("is_source") & F.isnull("offset")),
    }
    found = files.agg(*(one.alias(name) for name, one in facts.items())).collect()[0]
    names = None
    if found.odd:
        names_of(files).write.parquet((job.draft / _NAMES).uri)
        names = read_table(job.draft / _NAMES, NAMES).agg(F.bit_xor(F.xxhash64("name", "path", "id"))).collect()[0][0]
    if found.faulty or job.has(job.artefact):
        checked = files.where(F.col("kind").isin(*TEXTS) | (F.col("problem").isNotNull() & (F.col("kind") != SHARD)))
        job.set_aside(checked.select("file", name_of(F.col("file")).alias("raw"), "problem"), "media.sidecars", 1)
    if found.copies:
        job.facts["copies"] = found.copies
        job.notes.append(
            f"{folder}: {found.copies:,} files are exact copies of others. Each is one item with its original, under "
            "that one's id. `extract.merge_copies: false` keeps them apart."
        )
    job.retry = "files could not be read last time" if found.unread else None
    if table and found.paths:
        job.retry = "the files that the table names are looked up in every run"
    # The key covers only what metadata depends on, so new pictures alone cause no new matching.
    taken_down = job.read(EXCLUDE_FILES).files and read_table(job.draft / TAKEN_DOWN).agg(F.bit_xor("id_hash")).first()
    ids = found.digest is not None and found.ids
    job.key = fingerprint(job.artefact.version, found.digest, names, ids, taken_down, found.unread)
    job.key = fingerprint(job.key, found.ids) if table else job.key
    return Found(
        root=root,
        has_text=found.digest is not None,
        has_names=names is not None,
        has_videos=found.videos > 0,
        has_pictures=not 0 < found.sounds == found.sources,
        has_sounds=found.sounds > 0,
    )


FILES: Artefact[Found] = Artefact(
    "_work/files",
    "extract",
    inventory,
    Found,
    parts=(FOLDER, MEDIA_TABLE, EXCLUDE_FILES, _EARLIER, USES_FOLDERS, "extract.merge_copies"),
    when=lambda job: job.config.media,
    may_lack=True,
    version=2,
)


def _of_folder(job: Build[Found], folder: StoragePath, root: str, most_read: int | None) -> DataFrame:
    listing, kinds, job.notes = list_media(folder, job.scratch)
    files = _read(job, listing, folder.is_local, most_read)
    broken, files = files.where(F.col("kind") == SHARD), files.where(F.col("kind") != SHARD)
    files = files.withColumn("stem", stem_of(F.col("file"), F.col("kind")))
    if SIDECAR in kinds:
        files = _of_downloads(job, files, sidecars(listing, folder.is_local), folder)
    else:
        files = files.withColumn("download", F.lit(None).cast("string"))
    files = files.where(F.col("download").isNotNull() | ~name_of(F.col("file")).startswith("."))
    files = with_ids(files, root, _claims(job), job.config.extract.merge_copies)
    uses_folders = F.lit(job.read(USES_FOLDERS) and SIDECAR not in kinds)
    files = files.withColumn("folders", F.when(uses_folders, folder_tags(F.col("path"), is_split_up(folder))))
    return files.unionByName(broken, allowMissingColumns=True)


def _has_text(columns: tuple[str, ...] = _TEXTS) -> Column:
    has_any = reduce(Column.__or__, (F.size(name) > 0 for name in columns))
    return has_any & F.col("id").isNotNull()


def _read(job: Build[Found], listing: DataFrame, is_local: bool, most: int | None) -> DataFrame:
    listing = listing.withColumns(
        {"stem": stem_of(F.col("file"), F.col("kind")), "listed": F.xxhash64("file", "bytes", "modified")}
    )
    owners = listing.where(F.col("kind").isin(*MEDIA)).select("stem")
    beside = listing.where(F.col("kind").isin(*TEXTS)).join(owners, "stem", "semi")
    wanted = listing.where(F.col("kind").isin(*MEDIA, SHARD)).unionByName(beside).drop("stem")
    kept = read_table(job.folder(job.artefact) if job.earlier else job.scratch.new(), from_arrow_schema(READ))
    kept = kept.join(kept.where("listed is null").select("holder"), "holder", "anti").join(wanted, "listed", "semi")
    new = wanted.join(kept, "listed", "anti") if job.earlier else wanted
    if most:
        new = job.scratch.stage(wanted.orderBy("file").limit(most))
        unread = wanted.join(new, "listed", "anti").where(F.col("kind") != SHARD).withColumn("holder", F.col("file"))
        kept = kept.unionByName(unread, allowMissingColumns=True)
    return read_media(new, is_local, job.scratch).unionByName(kept)


def _of_downloads(job: Job, files: DataFrame, records: DataFrame, folder: StoragePath) -> DataFrame:
    records = records.withColumn("stem", F.left("file", F.length("file") - len(SIDECAR)))
    files = of_downloads(files, records := job.scratch.stage(records.select("stem", "id", "type", "ext")))
    lacking = records.where("type = 'video'").join(files, "stem", "anti")
    count, example = lacking.agg(F.count("*"), F.min("stem")).collect()[0]
    if count:
        job.notes.append(f"{folder}: {count:,} downloads have no video, such as {example.removeprefix('file:')}.")
    # The downloader copies a record's text into the file.
    return files.withColumns({name: F.when(F.isnull("download"), F.col(name)) for name in TEXT_FIELDS})


def _claims(job: Build[Found]) -> DataFrame:
    if job.has(job.artefact):
        return job.table(job.artefact).where("is_source and download is null").select("stem", "path", "id").distinct()
    rows = read_table(job.read(_EARLIER), "id string, file string").select(shortened(F.col("file")).alias("stem"), "id")
    return rows.distinct().withColumn("path", F.lit(None).cast("string"))


def _without_excluded(job: Build[Found], files: DataFrame) -> DataFrame:
    """Drops the excluded items' files, and stores hashes of every id that other tables may use for them."""
    listed = job.read(EXCLUDE_FILES).rows(EXCLUDE)
    cells = listed.withColumn("id", normalised(F.col("id")))
    cells = job.scratch.stage(resolved(cells, job.scratch.stage(names_of(files))))
    job.set_aside(cells, "exclude", 0)
    gone = files.join(cells.select("id").union(listed.select("id")), "id", "semi")
    rest = files.join(gone.select("id"), "id", "anti")
    names = gone.select("name").join(rest, "name", "anti").union(gone.select("path"))
    ids = names.union(names.select(normalised(F.col("name"), "NFD"))).union(gone.select("id")).union(cells.select("id"))
    ids.toDF("id").select(id_hash()).distinct().write.parquet((job.draft / TAKEN_DOWN).uri)
    # A shard that lost a member is read again next time, because the table no longer lists all that it holds.
    shards = gone.select("holder", F.lit(True).alias("lacks")).distinct()
    rest = rest.join(shards, "holder", "left").withColumn("listed", F.when(F.isnull("lacks"), F.col("listed")))
    return rest.drop("lacks")


def with_item_ids(job: Job, rows: DataFrame) -> DataFrame:
    """Turns the names and paths of media files in a table's `id` column into the ids of their items."""
    if not job.config.media:
        return rows
    has_names = job.has(FILES) and job.about(FILES).has_names
    return resolved(rows, read_table(job.folder(FILES) / _NAMES, NAMES) if has_names else None)


def texts_in(job: Job) -> DataFrame:
    """Returns each item's `id`, with the text fields and the speech of all its files."""

    def distinct(name: str) -> Column:
        return F.array_sort(F.array_distinct(F.flatten(F.collect_list(name))))

    joined = (
        F.nullif(F.array_join(distinct(name), ", " if name == "tags" else ".\n"), F.lit("")) for name in TEXT_FIELDS
    )
    files = job.table(FILES)
    if "folders" in files.columns:  # an earlier release's table has none
        files = files.withColumn("tags", F.flatten(F.array_compact(F.array("tags", "folders"))))
    by_item = files.where(_has_text((*TEXT_FIELDS, SPEECH))).groupBy("id")
    return by_item.agg(*joined, distinct(SPEECH)).toDF("id", *TEXT_FIELDS, SPEECH)
