"""Matches concepts against what uploaders typed, which gives the web labels."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.core.errors import InputError, some, validated
from well_spark.core.hashing import keys_of
from well_spark.dataframes import columns
from well_spark.dataframes.cluster import Batches, from_arrow, job_group, to_arrow
from well_spark.dataframes.sampling import hash_sample, sampling_key
from well_spark.media import text_model
from well_spark.text.captions import captions
from well_spark.text.concepts import Concept, parse_concepts
from well_spark.text.labelling import SAMPLE_ITEMS, Labeller, learn_labeller
from well_spark.text.matcher import Matcher
from well_spark.text.names import ancestors_of, descendants_of, parents_of
from well_spark.text.settings import SPEECH, TEXT_FIELDS, MatchSettings
from well_spark.text.terms import EXPANSIONS, Term, concept_terms
from well_spark.text.topics import sample_characters
from well_spark.text.wordnet import find_wordnet

MATCH_FIELDS = "concept string, score double, term string, field string, matcher string"
_TIMES = ", times array<double>"
LABELS = f"id string, {MATCH_FIELDS}, off_topic boolean"
_MATCHES_SAMPLED = 100  # for each concept, as far as the sample has room

log = logging.getLogger(__name__)


def match(metadata: DataFrame, concepts: Sequence[str], *, seed: int = 0, **settings: Any) -> DataFrame:
    """Find the concepts that each item's text mentions.

    Parameters
    ----------
    metadata : DataFrame
        The column ``id`` and any of ``title``, ``description`` and ``tags``. If there is a column ``split``, test
        items are matched too, but nothing is learned from their text.
    concepts : sequence of str
        The lines of a concept file, such as ``"dog: puppy"``.
    seed : int, default=0
        The same seed and items give the same labels.
    **settings
        The keys of the config's ``match`` section: ``fields``, ``wordnet``, ``embeddings``, ``text_model``,
        ``topics`` and ``fill_below``.

    Returns
    -------
    DataFrame
        The web labels ``id, concept, score, term, field, matcher, off_topic``, with one row for each item and concept
        that match.

    Examples
    --------
    >>> from well_spark.spark import match
    >>> items = spark.createDataFrame([("a", "Our new puppy"), ("b", "IMG_0042")], "id string, title string")
    >>> match(items, ["dog: puppy"], wordnet=False).select("id", "concept", "field").collect()
    [Row(id='a', concept='dog', field='title')]
    """
    chosen = validated(MatchSettings, settings)
    terms, labeller = learn_matching(metadata, concepts, chosen, seed, "id", "split")
    items = scan(metadata.select(columns.ids_of(metadata, "id"), *texts_of(metadata)), matcher_of(terms, chosen))
    labels = best_labels(label(items, labeller))
    return labels.withColumn("id", labels["id"].cast(columns.require(metadata, "id", "")[1]))


def learn_matching(
    metadata: DataFrame, lines: Sequence[str], settings: MatchSettings, seed: int, id_name: str, split_name: str
) -> tuple[list[Term], Labeller]:
    concepts = concepts_of(lines)
    if not any(columns.find(metadata, name) for name in TEXT_FIELDS):
        raise InputError(
            f"The DataFrame has no title, description or tags; its columns are {some(metadata.columns, 20)}. "
            "Rename the ones that hold text."
        )
    wordnet = find_wordnet(settings.wordnet)
    terms = list(concept_terms(concepts, wordnet))
    with job_group(metadata.sparkSession):
        training = columns.training_rows(metadata, id_name, split_name)
        rows = training.select(columns.ids_of(training, id_name), *texts_of(training))
        items = scan(rows, matcher_of(terms, settings))
        labeller, notes, _ = fit_labeller(items, rows.count(), concepts, settings, seed)
    for note in notes:
        log.info(note)
    return terms, labeller


def lines_of(concepts: Sequence[str]) -> Sequence[str]:
    return concepts.splitlines() if isinstance(concepts, str) else concepts


def concepts_of(lines: Sequence[str]) -> list[Concept]:
    return parse_concepts("\n".join(lines_of(lines)), "concepts")


def respelled(rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
    """Renames concepts as `names` says, and drops the rows of all other concepts."""
    table = pa.table([[*names], [*names.values()]], schema=pa.schema({"concept": pa.string(), "name": pa.string()}))
    rows = rows.join(F.broadcast(from_arrow(rows.sparkSession, table)), "concept")
    return rows.drop("concept").withColumnRenamed("name", "concept")


def with_ancestors(labels: DataFrame, names: Sequence[str]) -> DataFrame:
    """Repeats each row for its concept's ancestors, so a pair may then have several. Matches have them already."""
    return _with_kin(labels, ancestors_of(parents_of(names)))


def with_implied(human_labels: DataFrame, names: Sequence[str]) -> DataFrame:
    """For `concept, id, trusted`: a yes also holds for the ancestors. A no holds for the descendants, and wins."""
    if not (parents := parents_of(names)):
        return human_labels
    yes = _with_kin(human_labels.where("trusted > 0"), ancestors_of(parents))
    both = yes.unionByName(_with_kin(human_labels.where("trusted < 0"), descendants_of(parents)))
    return both.groupBy(*(name for name in both.columns if name != "trusted")).agg(F.min("trusted").alias("trusted"))


def _with_kin(rows: DataFrame, kin: Mapping[str, Sequence[str]]) -> DataFrame:
    if not kin:
        return rows
    table = pa.Table.from_pylist([{"concept": name, "kin": one} for name, own in kin.items() for one in own])
    more = rows.join(F.broadcast(from_arrow(rows.sparkSession, table)), "concept")
    return rows.unionByName(more.drop("concept").withColumnRenamed("kin", "concept"))


def matcher_of(terms: Sequence[Term], settings: MatchSettings) -> Matcher:
    return Matcher(terms, settings.fields.model_dump())


def texts_of(rows: DataFrame) -> list[Column]:
    """Returns the text fields as columns. A field that the rows lack is null."""
    absent = F.lit(None).cast("string")
    return [
        (columns.as_text(*columns.require(rows, name, "")) if columns.find(rows, name) else absent).alias(name)
        for name in TEXT_FIELDS
    ]


def scan(rows: DataFrame, matcher: Matcher, is_stored: bool = False) -> DataFrame:
    """Replaces each item's text fields by its `words, length, matches`, in the only pass over the text.

    Items that are to be stored also get their captions and their `text_key`.
    """
    kept = [f"{name} {kind}" for name, kind in rows.dtypes if name not in (*TEXT_FIELDS, SPEECH)]
    match = MATCH_FIELDS + _TIMES * (SPEECH in rows.columns)
    added = [
        f"words string, length int, matches array<struct<{match}>>",
        *(["title string, text string, text_key long"] if is_stored else []),
    ]
    return rows.mapInArrow(partial(scanned, matcher, is_stored), ", ".join(kept + added))


def scanned(matcher: Matcher, is_stored: bool, batches: Batches) -> Batches:
    for batch in batches:
        parts = [
            batch.select([name for name in batch.schema.names if name not in (*TEXT_FIELDS, SPEECH)]),
            found := matcher.scan(batch),
            *([captions(batch).append_column("text_key", keys_of(found["words"]))] if is_stored else []),
        ]
        yield pa.record_batch({name: part[name] for part in parts for name in part.schema.names})


def fit_labeller(
    training: DataFrame, total: int, concepts: Sequence[Concept], settings: MatchSettings, seed: int
) -> tuple[Labeller, list[str], pa.Table]:
    """Learns from a sample of `total` scanned items. Returns the labeller, notes, and that sample."""
    words = F.left("words", F.lit(sample_characters(min(total, SAMPLE_ITEMS)))).alias("words")
    training = training.select("id", words, "matches", *{"digest"} & {*training.columns})
    sample = hash_sample(training, SAMPLE_ITEMS, total, seed)
    embed = partial(text_model.embed, model=settings.text_model) if settings.text_model else None
    if total <= len(sample):
        return *learn_labeller(concepts, sample, settings, seed, embed=embed), sample
    is_vetoed = (F.col("score") == 0).alias("is_vetoed")
    direct = training.select("id", F.inline("matches")).where(~F.col("matcher").isin(*EXPANSIONS))
    direct = direct.select("id", "concept", is_vetoed)
    counts = to_arrow(direct.groupBy("concept", "is_vetoed").count())
    # A uniform sample of a large collection has few matches of most concepts, so those concepts are oversampled.
    wanted = min(_MATCHES_SAMPLED, SAMPLE_ITEMS / max(len(counts), 1))
    scarce = counts.filter(counts["count"].to_numpy() * len(sample) / total < wanted)
    if len(scarce):
        drawn = direct.join(F.broadcast(from_arrow(training.sparkSession, scarce)), ["concept", "is_vetoed"])
        drawn = drawn.where(sampling_key(seed) <= wanted / F.col("count")).select("id")
        more = to_arrow(training.join(F.broadcast(drawn), "id", "semi")).sort_by(
            [("id", "ascending"), ("words", "ascending")]
        )
        more = more.filter(~pc.field("id").isin(sample["id"].combine_chunks()))
        sample = pa.concat_tables([sample.select(more.schema.names).cast(more.schema), more])
    found = {row["concept"]: row["count"] for row in counts.to_pylist() if not row["is_vetoed"]}
    return *learn_labeller(concepts, sample, settings, seed, found, total, embed), sample


def label(items: DataFrame, labeller: Labeller) -> DataFrame:
    """Labels scanned items. Only matched items reach Python, unless there are expansion terms to look for."""
    rows = items if labeller.adds_labels else items.where(F.size("matches") > 0)
    return rows.select("id", "words", "matches").mapInArrow(partial(labelled, labeller), labels_schema(items))


def labels_schema(items: DataFrame) -> str:
    return LABELS.replace(MATCH_FIELDS, MATCH_FIELDS + _TIMES * ("times" in items.select(F.inline("matches")).columns))


def labelled(labeller: Labeller, batches: Batches) -> Batches:
    for whole in batches:
        batch = whole if labeller.adds_labels else whole.filter(pc.greater(pc.list_value_length(whole["matches"]), 0))
        if len(batch):
            labels = labeller.label(batch["words"], batch["matches"])
            yield labels.set_column(0, "id", batch["id"].take(labels["item"]))


def best_labels(labels: DataFrame) -> DataFrame:
    """Keeps one label for each item and concept, since an id may be on several rows."""
    rest = [name for name in labels.columns if name not in ("id", "concept")]
    best = F.max(F.struct((~F.col("matcher").isin(*EXPANSIONS)).alias("direct"), *rest)).alias("best")
    return labels.groupBy("id", "concept").agg(best).select("id", "concept", "best.*").drop("direct")
