"""The one pass over the metadata: each item's split, its words, and the terms that it mentions."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from well_spark.config.schema import Config
from well_spark.config.sources import MetadataSource
from well_spark.errors import InputError
from well_spark.formats import FORMAT_VERSION, fingerprint
from well_spark.spark import matching
from well_spark.spark.cluster import Step
from well_spark.spark.columns import is_test
from well_spark.stages.job import Job
from well_spark.stages.match.speech import speech_key, with_speech
from well_spark.storage.batches import BatchedTable
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.inputs.columns import METADATA, METADATA_BESIDE_LABELS, Columns
from well_spark.storage.inputs.media import as_item
from well_spark.storage.inputs.metadata import metadata_files, read_metadata
from well_spark.storage.inputs.rows import PROVENANCE
from well_spark.storage.manifest import Manifest
from well_spark.storage.set_aside import keep_bad_rows
from well_spark.storage.tables import read_table
from well_spark.storage.task_files import write_in_tasks
from well_spark.storage.wide_rows import size_batches
from well_spark.text.concepts import Concept, format_concepts
from well_spark.text.matcher import Matcher
from well_spark.text.settings import SPEECH, TEXT_FIELDS
from well_spark.text.terms import concept_terms
from well_spark.text.wordnet import WordNet
from well_spark.text.words import WORDS_VERSION


def metadata_source(job: Job) -> tuple[MetadataSource, list[InputFile]]:
    if job.config.metadata is None:
        raise job.config.missing("metadata", "matching")
    return job.config.metadata, metadata_files(job.session, job.config.metadata)


def build_items(job: Job, concepts: Sequence[Concept], wordnet: WordNet | None) -> Manifest:
    source, files = metadata_source(job)
    reading, weights = source.model_dump(exclude={"path"}), job.config.match.fields
    # Speech may come for any earlier item, so with it all files are read together.
    together = [speech, [file.stamp for file in files]] if (speech := speech_key(job)) else []
    terms = format_concepts(concepts), wordnet and wordnet.version
    settings = fingerprint(FORMAT_VERSION, WORDS_VERSION, reading, weights, terms, together, bool(job.config.media))
    table = BatchedTable(job.output, "items", settings, files or [InputFile(job.session.at(source.path), 0, 0)])
    if current := table.current():
        return current

    def make(new: list[InputFile], folder: Place) -> Manifest:
        rows = read_items(job, new if files else [], bool(concepts), read := Manifest())
        matcher = Matcher(concept_terms(concepts, wordnet), weights.model_dump())
        fields, columns = _fields(rows), scan(rows, matcher).schema
        stored = to_arrow_schema(columns)

        def mapped(write: Step, schema: str) -> DataFrame:
            work = partial(matching.scanned, matcher, True)
            return fields.mapInArrow(lambda batches: write(one.cast(stored) for one in work(batches)), schema)

        write_in_tasks(mapped, job.output.scratch(), folder, columns)
        return read

    def summarise(batches: list[Place], made: list[Manifest]) -> Manifest:
        newest = read_table(batches[-1])
        rows = job.spark.read.schema(newest.schema).parquet(*(batch.literal for batch in batches))
        # The newest batch is judged alone: a long good history must not hide one bad day.
        report = keep_bad_rows(rows, "metadata", job.output, job.config.max_set_aside, newest if batches[1:] else None)
        report.absorb(made[-1])
        report.absorb(_census(rows.where(F.col("problem").isNull()), source.path))
        if concepts and not job.config.detectors and not report.facts["items_with_words"]:
            report.notes.append(
                f"{source.path}: no item has a title, description or tags. "
                "If it has such columns, name them in `metadata.columns`."
            )
        report.details["text"] = fingerprint(WORDS_VERSION, reading, speech, [file.stamp for file in files])
        return report

    return table.extend(make, summarise)


def read_items(job: Job, files: Sequence[InputFile], matches: bool, report: Manifest) -> DataFrame:
    """The metadata's rows, with any `speech`. `matches` if concepts are to be found in them."""
    assert job.config.metadata is not None
    rows = read_metadata(files, job.config.metadata, wanted_columns(job.config, matches), job.output)
    return with_speech(job, rows.withColumn("id", as_item(F.col("id"))) if job.config.media else rows, report)


def wanted_columns(config: Config, matches: bool) -> Columns:
    return (
        METADATA
        if matches and not (config.may_know_meanings or config.detectors or config.subtitles)
        else METADATA_BESIDE_LABELS
    )


def good_items(job: Job) -> DataFrame:
    """`id, split, words, length, matches, title, text`. An id that the metadata repeats has several rows."""
    return job.output.table("items").where(F.col("problem").isNull())


def scan(metadata: DataFrame, matcher: Matcher) -> DataFrame:
    return matching.scan(_fields(metadata), matcher, with_captions=True)


def _fields(metadata: DataFrame) -> DataFrame:
    size_batches(metadata.sparkSession, 1)
    good = F.col("problem").isNull()
    return metadata.select(
        "id",
        "split",
        *(F.when(~good, F.col(name)).alias(name) for name in PROVENANCE),
        *(F.when(good, F.col(name)).alias(name) for name in (*TEXT_FIELDS, SPEECH) if name in metadata.columns),
    )


def _census(items: DataFrame, place: str) -> Manifest:
    # Where no id is repeated, as is usual, hashes show that sooner than a shuffle of the ids.
    plain = {
        "items": F.count("*"),
        "test_items": F.count_if(is_test()),
        "items_with_words": F.count_if(F.col("length") > 0),
    }
    found = list(items.agg(*plain.values()).collect()[0])
    if 0 < found[0] == items.select(F.xxhash64("id")).distinct().count():
        return Manifest(facts=dict(zip(plain, found, strict=True)) | {"repeated_ids": 0})
    by_id = items.groupBy("id").agg(
        F.count("*").alias("rows"), F.count_if(is_test()).alias("tests"), F.max("length").alias("length")
    )
    kinds = {
        "items": F.lit(True),
        "test_items": F.col("tests") > 0,
        "items_with_words": F.col("length") > 0,
        "repeated_ids": F.col("rows") > 1,
        "torn": F.col("tests").between(1, F.col("rows") - 1),
    }
    counts = by_id.agg(*(F.count_if(kind).alias(name) for name, kind in kinds.items())).collect()[0].asDict()
    if not counts["items"]:
        raise InputError(f"{place}: no items. Check the file, and `metadata.videos_only` if it is set.")
    if torn := counts.pop("torn"):
        raise InputError(
            f'{place}: item "{by_id.where(kinds["torn"]).take(1)[0].id}" is in the test split and in another '
            f"({torn:,} such ids). Give each item one split."
        )
    report = Manifest(facts=counts)
    if repeated := counts["repeated_ids"]:
        report.notes.append(
            f'{place}: {repeated:,} ids are on several rows, such as "{by_id.where("rows > 1").take(1)[0].id}". '
            "Each is one item, with the labels of all its rows."
        )
    return report
