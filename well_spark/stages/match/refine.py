"""From literal matches to labels: latent topics order the matches, and find leads for rare concepts."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from well_spark.learning.arrays import Ints
from well_spark.stages.job import Job
from well_spark.stages.match.items import MATCH_FIELDS, good_items, is_test
from well_spark.stages.pairs import some
from well_spark.stages.sampling import first_by_lot
from well_spark.storage.filesystem import HadoopPath
from well_spark.storage.manifest import Manifest
from well_spark.storage.vectors import size_batches
from well_spark.text.concepts import Concept
from well_spark.text.matcher import Matcher
from well_spark.text.related import embedding_leads, topic_leads
from well_spark.text.senses import OFF_TOPIC_FACTOR, Senses, learn_senses
from well_spark.text.terms import LEADS, Term, exclusions
from well_spark.text.tokens import tokenise
from well_spark.text.topics import MIN_ITEMS, Vocabulary, learn_topics, learn_vocabulary, unit

SAMPLE_ITEMS = 50_000
SAMPLE_CHARACTERS = 1000  # of each item's words
_SCHEMA = f"id string, {MATCH_FIELDS}, off_topic boolean"


def refined_labels(job: Job, concepts: Sequence[Concept], scanned: Manifest, folder: HadoopPath) -> Manifest:
    items, names = good_items(job), pa.array([concept.name for concept in concepts])
    report = Manifest(details={"concepts": names.to_pylist(), "given": False})
    training = items.where(~is_test()).withColumn("words", F.left("words", F.lit(SAMPLE_CHARACTERS)))
    total = int(scanned.facts["items"] - scanned.facts["test_items"])
    sample = first_by_lot(training.select("id", "words", "matches"), SAMPLE_ITEMS, total, job.config.seed)

    tokens = tokenise(sample["words"].combine_chunks())
    vocabulary = learn_vocabulary(tokens)
    bag = tokens.bag(vocabulary.columns)
    topics = learn_topics(bag, vocabulary, job.config.match.topics, job.config.seed)
    item, matches = _flat(sample["matches"].combine_chunks())
    direct = ~_is_lead(matches)
    item, concept = item[direct], pc.index_in(matches["concept"], names).to_numpy()[direct]
    vetoed = matches["score"].to_numpy()[direct] == 0
    senses = learn_senses(topics, concepts, bag[item], concept, vetoed) if topics else None
    if topics is None and job.config.match.topics:
        report.notes.append(f"Topics were left out: they need {MIN_ITEMS:,} training items with varied text.")

    size_batches(job.spark, 1)
    shared = job.spark.sparkContext.broadcast((senses, names))
    matched = items.where(F.size("matches") > 0).select("id", "words", "matches")
    labels = matched.mapInArrow(partial(_order, shared), _SCHEMA)

    # A concept with this many matches in the sample alone needs no count over the collection.
    doubtful = np.bincount(concept[~vetoed], minlength=len(concepts)) < job.config.match.fill_below
    rare = _rare(job, training, concepts) if doubtful.any() else []
    leads = _leads(job, concepts, rare, vocabulary, senses, bag, item[~vetoed], concept[~vetoed])
    if rare and not job.config.match.embeddings:
        report.notes.append(
            f"Few items match {some([concepts[at].name for at in rare])}. "
            "Word embeddings, which can find more, were left out: set `match.embeddings` to use them."
        )
    if leads:
        labels = labels.union(_lead_labels(items, leads, [concepts[at] for at in rare], vocabulary))
    if leads or scanned.facts["repeated_ids"]:
        best = F.max(F.struct(~F.col("matcher").isin(*LEADS), *labels.columns[2:])).alias("best")
        labels = labels.groupBy("id", "concept").agg(best).select("id", "concept", "best.*").drop("col1")
    labels.write.parquet(folder.uri)
    report.facts["labels"] = job.spark.read.parquet(folder.literal).count()
    return report


def _flat(matches: pa.Array) -> tuple[Ints, pa.RecordBatch]:
    return pc.list_parent_indices(matches).to_numpy(), pa.RecordBatch.from_struct_array(matches.flatten())


def _is_lead(matches: pa.RecordBatch) -> np.ndarray:
    return np.asarray(pc.is_in(matches["matcher"], pa.array(LEADS)))


def _order(shared: Broadcast, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    senses, names = shared.value
    for batch in batches:
        item, matches = _flat(batch["matches"])
        score, off_topic = matches["score"].to_numpy(), np.zeros(len(item), bool)
        if senses:
            at = np.flatnonzero(~_is_lead(matches))
            bag = senses.topics.vocabulary.bag(batch["words"])
            off_topic[at] = senses.off_topic(bag[item[at]], pc.index_in(matches["concept"], names).to_numpy()[at])
        columns = dict(zip(matches.schema.names, matches.columns, strict=True))
        columns["score"] = np.where(off_topic, OFF_TOPIC_FACTOR * score, score)
        yield pa.record_batch({"id": batch["id"].take(item), **columns, "off_topic": off_topic}).filter(score > 0)


def _rare(job: Job, training: DataFrame, concepts: Sequence[Concept]) -> list[int]:
    direct = training.select(F.inline("matches")).where((F.col("score") > 0) & ~F.col("matcher").isin(*LEADS))
    counts = {row[0]: row[1] for row in direct.groupBy("concept").count().collect()}
    return [at for at, one in enumerate(concepts) if counts.get(one.name, 0) < job.config.match.fill_below]


def _leads(
    job: Job,
    concepts: Sequence[Concept],
    rare: list[int],
    vocabulary: Vocabulary,
    senses: Senses | None,
    bag: sparse.csr_matrix,
    item: Ints,
    concept: Ints,
) -> list[Term]:
    leads: list[Term] = []
    if senses:
        themes, frequency = unit(senses.topics.loadings), bag.getnnz(axis=0)
        for at in rare:
            if senses.meant[at].any():
                matched = bag[item[concept == at]]
                leads += topic_leads(concepts[at], vocabulary, themes @ senses.meant[at], matched, frequency)
    if rare and job.config.match.embeddings:
        leads += embedding_leads([concepts[at] for at in rare], vocabulary, job.config.match.embeddings)
    return leads


def _lead_labels(items: DataFrame, leads: list[Term], rare: list[Concept], vocabulary: Vocabulary) -> DataFrame:
    matcher = Matcher([*leads, *(term for concept in rare for term in exclusions(concept))], {"words": 1.0})
    heads = {lead.text for lead in leads}
    spellings = [word for words in vocabulary.spellings if words[0] in heads for word in words]
    candidates = items.where(F.exists(F.split("words", " "), lambda word: word.isin(*spellings)))
    shared = items.sparkSession.sparkContext.broadcast(matcher)
    return candidates.select("id", "words").mapInArrow(partial(_follow, shared), _SCHEMA)


def _follow(matcher: Broadcast, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        found = matcher.value.match(tokenise(batch["words"]))
        found = found.set_column(0, "id", batch["id"].take(found["item"]))
        yield found.append_column("off_topic", pa.array(np.zeros(len(found), bool)))
