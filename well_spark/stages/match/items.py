"""The one pass over the metadata: each item's split, its words, and the terms that it mentions."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import Files, metadata_columns
from well_spark.artefacts.updates import difference, drop_rows, final_files, final_table
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.core.hashing import UPLOAD_KEYS, xxhash64
from well_spark.dataframes import matching
from well_spark.dataframes.cluster import Batches, Step
from well_spark.dataframes.columns import is_test, or_empty
from well_spark.dataframes.repeats import may_repeat
from well_spark.inputs.columns import METADATA_BESIDE_LABELS, OWN, Columns
from well_spark.inputs.managed import check_unchanged
from well_spark.inputs.metadata import metadata_files, read_metadata
from well_spark.inputs.rows import PROVENANCE, lines
from well_spark.inputs.set_aside import Counts
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed, epoch_of, excluded
from well_spark.stages.ingest.files import FILES
from well_spark.stages.match.beside import SUBTITLES, joins_files, with_beside
from well_spark.stages.match.columns import FILTER_COLUMNS, ORIGIN, Origin, only_columns
from well_spark.stages.match.concepts import TERMS
from well_spark.storage.lookup import rows_among, take_rows
from well_spark.storage.tables import Ids, Table, are_few, narrow_rows, read_table
from well_spark.storage.task_files import write_in_tasks
from well_spark.storage.wide_rows import size_batches
from well_spark.text.matcher import Matcher
from well_spark.text.settings import SPEECH, TEXT_FIELDS
from well_spark.text.terms import concept_terms
from well_spark.text.words import WORDS_VERSION

_BRIEF = "id string, split string, length int, stamp long, digest long, file string, raw string, problem string"
WORDS_WIDTH = 32  # an item's text takes about as many bytes as this many feature values
_LISTED = pa.schema(
    {"id": pa.string(), "split": pa.string(), "length": pa.int32()}
    | dict.fromkeys(("digest", *UPLOAD_KEYS), pa.int64())
)


class Metadata(NamedTuple):
    listed: Files
    columns: Columns


class Tally(BaseModel):
    """Counts of the rows of one metadata file."""

    problems: dict[str, int] = {}
    items: int = 0
    test_items: int = 0
    items_with_words: int = 0
    with_split: int = 0


class Scanned(BaseModel):
    items: int
    test_items: int
    items_with_words: int
    repeated_ids: int
    matching: str = ""  # a fingerprint of the terms and the fields' weights
    stamps: list[int] = []  # of the files
    tallies: dict[int, Tally] = {}  # by those stamps
    epoch: str | None = None  # of the exclusions
    columns: list[str] | None = []  # the metadata's own columns that it holds, in lower case; None for all
    origin: Origin | None = None


def _find(job: Job) -> Metadata:
    if (source := job.config.metadata) is None:
        raise job.config.missing("metadata", "matching")
    columns = metadata_columns(job.config) if job.config.concepts else METADATA_BESIDE_LABELS
    return Metadata(Files(source, metadata_files(job.session, source)), columns)


METADATA = Input("metadata", _find, lambda found: [*found.listed.parts])
# What `read_items` reads, apart from METADATA and EXCLUDED.
READING = ("media.path", "extract.max_set_aside", SUBTITLES, FILES)


def read_items(job: Job, listed: Files, columns: Columns | None = None) -> DataFrame:
    """The rows of these metadata files, with their file's `stamp` and any `speech`."""
    rows = listed.stamped(
        read_metadata(listed.files, listed.source, columns or job.read(METADATA).columns, job.scratch)
    )
    return allowed(job, with_beside(job, rows))


def scan(metadata: DataFrame, matcher: Matcher) -> DataFrame:
    return matching.scan(_fields(metadata), matcher, is_stored=True)


def _fields(metadata: DataFrame, is_short: bool = False) -> DataFrame:
    size_batches(metadata.sparkSession, 1, is_short)
    good, texts = F.col("problem").isNull(), [name for name in (*TEXT_FIELDS, SPEECH) if name in metadata.columns]
    named = (part for name in texts for part in (F.lit(name), name))
    rows = metadata.select(
        "id",
        "split",
        "stamp",
        "uploader_key",
        F.nullif("typed", "id").alias("typed"),  # where the metadata names the item by a file
        F.xxhash64("id", F.lit(WORDS_VERSION), *named, "uploader_key").alias("digest"),
        *(F.when(~good, F.col(name)).alias(name) for name in PROVENANCE),
        *(F.when(good, F.col(name)).alias(name) for name in (OWN, *texts)),
    )
    return or_empty(rows)


def _make(job: Build[Scanned]) -> Scanned:
    listed, terms, weights = job.read(METADATA).listed, job.read(TERMS), job.config.match.fields
    stamps, earlier, new = listed.parts.keys(), job.earlier, listed
    if earlier and stamps & {*earlier.stamps} and earlier.epoch in (None, epoch_of(job)) and not joins_files(job):
        new, gone = listed.some(stamps - {*earlier.stamps}), excluded(job)
        if removed := [stamp for stamp in earlier.stamps if stamp not in stamps]:
            gone.append(pa.table({"stamp": removed}))
        job.replaces = drop_rows(job.folder(ITEMS), gone, job.batch()) if gone else []
    batch = job.batch()
    if new.files or job.replaces is None:
        with ThreadPoolExecutor(1) as meanwhile:  # dictionaries take seconds to load, and Spark to start
            coming = meanwhile.submit(Matcher, concept_terms(*terms), weights.model_dump())
            rows, matcher = read_items(job, new), coming.result()
        rows = rows.withColumn(OWN, only_columns(job.read(FILTER_COLUMNS)))
        stored = to_arrow_schema(columns := scan(rows, matcher).schema)
        fields = _fields(rows, listed.source.format == "yfcc" and not joins_files(job))

        def mapped(write: Step, schema: str) -> DataFrame:
            work = partial(matching.scanned, matcher, True)
            return fields.mapInArrow(lambda batches: write(one.cast(stored) for one in work(batches)), schema)

        write_in_tasks(mapped, job.scratch.new(), batch, columns)
        check_unchanged(new.files)
    path, kept = listed.source.path, earlier.tallies if earlier and job.replaces is not None else {}
    tallies = _tallies(job, kept)
    _require_splits(job, tallies, listed)
    # New files are judged alone: a long good history must not hide one bad day.
    rows, fresh = final_table(job, _BRIEF), _counts(tallies, new.parts) if kept else None
    job.set_aside(rows, "metadata", job.config.max_set_aside, _counts(tallies, tallies), fresh)
    counts = _count_items(job, rows.where("problem is null"), [*tallies.values()], path)
    if terms.concepts and not job.config.detectors and not counts["items_with_words"]:
        job.notes.append(f"{path}: no item has a title, description or tags. Name such columns in `metadata.columns`.")
    if earlier and earlier.test_items and not counts["test_items"]:
        job.notes.append(f'{path}: no item is a test item any more, so all are trained on. Check its column "split".')
    job.facts |= counts | {"files_read": len(new.files)}
    recipe = fingerprint(TERMS.stamp(terms), weights)
    made = Scanned(**counts, matching=recipe, stamps=[*stamps], tallies=tallies, epoch=epoch_of(job))
    made.columns, made.origin = job.read(FILTER_COLUMNS), job.read(ORIGIN)
    return made


ITEMS: Artefact[Scanned] = Artefact(
    "items",
    "match",
    _make,
    Scanned,
    made_from=(*READING, TERMS, FILTER_COLUMNS, ORIGIN, "match.fields"),
    parts=(METADATA, EXCLUDED),
    tuning=("max_set_aside", "extract.max_set_aside", "detectors"),
    when=lambda job: job.config.metadata,
    tracked="id string, split string, problem string, digest long",
    version=WORDS_VERSION + 3,
)


def _tallies(job: Build[Scanned], kept: dict[int, Tally]) -> dict[int, Tally]:
    """The counts of each file: those that are `kept`, adjusted by what the draft adds and removes."""
    rows = difference(job, _BRIEF) if kept else read_table(job.draft, _BRIEF).withColumn("sign", F.lit(1))
    conditions = (lines(), is_test(), F.col("length") > 0, F.col("split").isNotNull())
    sums = (F.coalesce(F.sum(F.col("sign") * condition.cast("long")), F.lit(0)) for condition in conditions)
    tallies = {stamp: one.model_copy(deep=True) for stamp, one in kept.items()}
    for stamp, problem, count, tests, with_words, with_split in rows.groupBy("stamp", "problem").agg(*sums).collect():
        own = tallies.setdefault(stamp or 0, Tally())  # an item that no table lists has no stamp
        own.with_split += with_split
        if problem:
            own.problems[problem] = own.problems.get(problem, 0) + count
        else:
            own.items, own.test_items = own.items + count, own.test_items + tests
            own.items_with_words += with_words
    return {stamp: one for stamp, one in tallies.items() if one.items or any(one.problems.values())}


def _counts(tallies: dict[int, Tally], stamps: Iterable[int]) -> Counts:
    some = [tallies[stamp] for stamp in stamps if stamp in tallies]
    return sum(one.items for one in some), sum((Counter(one.problems) for one in some), Counter())


def _require_splits(job: Job, tallies: dict[int, Tally], listed: Files) -> None:
    """Where some files have splits, one that has none may hold test items under another name."""
    for stamp, file in listed.parts.items() if any(one.with_split for one in tallies.values()) else ():
        if stamp in tallies and not tallies[stamp].with_split and listed.files[1:]:
            try:
                read_items(job, Files(listed.source, [file]), replace(METADATA_BESIDE_LABELS, required=("id", "split")))
            except InputError as error:
                cause = str(error).partition(": ")[2].partition(". Add it")[0]
                raise InputError(
                    f"{file.path}: {cause}. The other files have one, so its test items would be trained on. "
                    "Add or rename that column."
                ) from None


def _has_repeats(job: Build[Scanned], items: DataFrame, count: int) -> bool:
    """Whether an id may be on several rows. If none was before, only the new ids need checking."""
    if are_few(files := final_files(job)):
        rows = narrow_rows(files, pa.schema({"id": pa.string(), "problem": pa.string()}))
        return len(rows["id"].filter(rows["problem"].is_null()).unique()) < count
    if job.earlier and job.replaces is not None and not job.earlier.repeated_ids:
        items = items.join(read_table(job.draft, "id string"), "id", "semi")
    return may_repeat(items, count)


def _count_items(job: Build[Scanned], items: DataFrame, tallies: list[Tally], path: str) -> dict[str, Any]:
    plain = {"items": F.lit(True), "test_items": is_test(), "items_with_words": F.col("length") > 0}
    if (count := sum(one.items for one in tallies)) and not _has_repeats(job, items, count):
        return {name: sum(getattr(one, name) for one in tallies) for name in plain} | {"repeated_ids": 0}
    by_id = items.groupBy("id").agg(
        F.count("*").alias("rows"), F.count_if(is_test()).alias("tests"), F.max("length").alias("length")
    )
    conditions = plain | {"test_items": F.col("tests") > 0, "repeated_ids": F.col("rows") > 1}
    conditions["in_two_splits"] = F.col("tests").between(1, F.col("rows") - 1)
    counted = (F.count_if(condition).alias(name) for name, condition in conditions.items())
    counts = by_id.agg(*counted).collect()[0].asDict()
    if not counts["items"]:
        raise InputError(f"{path}: no items. Check the file, and `metadata.videos_only` if it is set.")
    if in_two_splits := counts.pop("in_two_splits"):
        example = by_id.where(conditions["in_two_splits"]).take(1)[0].id
        raise InputError(
            f'{path}: item "{example}" is in the test split and in another '
            f"({in_two_splits:,} such ids). Give each item one split."
        )
    if repeated := counts["repeated_ids"]:
        job.notes.append(
            f'{path}: {repeated:,} ids are on several rows, such as "{by_id.where("rows > 1").take(1)[0].id}". '
            "Each is one item, with the labels of all its rows."
        )
    return counts


def matching_of(job: Job) -> str:
    """Changes when the items' matches may have, though their text has not."""
    return job.about(ITEMS).matching if job.has(ITEMS) else ""


def good_items(job: Job, only: Ids = None) -> DataFrame:
    """`id, split, digest, words, length, matches, title, text`. An id that the metadata repeats has several rows."""
    return rows_among(job.folder(ITEMS), only).where("problem is null")


def good_table(job: Job, *columns: str) -> Table:
    """The rows of `good_items`, for Arrow to read."""
    return Table(job.folder(ITEMS), ["id", *columns, "problem"], WORDS_WIDTH, _good)


def _good(batches: Batches) -> Batches:
    return (batch.filter(batch["problem"].is_null()).drop_columns("problem") for batch in batches)


def with_items(job: Job, rows: DataFrame) -> DataFrame:
    """Adds each `id`'s `split`, its `length` (null if it is not listed), the digest of its `text` and UPLOAD_KEYS."""
    if not job.has(ITEMS):
        hashes = (f"bigint(null) {name}" for name in ("text", *UPLOAD_KEYS))
        return rows.selectExpr("*", "string(null) split", "int(null) length", *hashes)
    items = job.table(ITEMS, from_arrow_schema(_LISTED).add("problem", "string")).where("problem is null")
    if job.about(ITEMS).repeated_ids:
        digest = F.xxhash64(F.sort_array(F.collect_list("digest"))).alias("digest")
        items = items.groupBy("id").agg(
            digest, *(F.max(name).alias(name) for name in ("split", "length", *UPLOAD_KEYS))
        )
    return rows.join(items.selectExpr("id", "split", "length", "digest text", *UPLOAD_KEYS), "id", "left")


def take_listed(job: Job, ids: pa.Array | None) -> pa.Table:
    """`id, split, length, digest` and UPLOAD_KEYS on the driver, as `with_items` adds them."""
    rows = take_good(job, _LISTED, ids).sort_by([("id", "ascending"), ("digest", "ascending")])
    if not (job.has(ITEMS) and job.about(ITEMS).repeated_ids):
        return rows
    wanted = [("split", "max"), ("length", "max"), ("digest", "list"), *((name, "max") for name in UPLOAD_KEYS)]
    rows = rows.group_by("id", use_threads=False).aggregate(wanted).rename_columns(_LISTED.names)
    return rows.set_column(3, "digest", xxhash64(rows["digest"]))


def take_good(job: Job, schema: pa.Schema, ids: pa.Array | None) -> pa.Table:
    if not job.has(ITEMS):
        return schema.empty_table()
    rows = take_rows(job.folder(ITEMS), schema.append(pa.field("problem", pa.string())), ids)
    return rows.filter(rows["problem"].is_null()).drop_columns("problem")


def captions(job: Job, ids: pa.Array) -> dict[str, dict[str, Any]]:
    """A few items' `title`, `text` and `is_test`, for people to read."""
    if not (len(ids) and job.has(ITEMS)):
        return {}
    found = [row for batch in good_table(job, "title", "text", "split").take(iter, ids) for row in batch.to_pylist()]
    found.sort(key=lambda row: (row["title"] or "", row["text"] or ""))  # an id may be on several rows
    return {row["id"]: {"title": row["title"], "text": row["text"], "is_test": row["split"] == "test"} for row in found}
