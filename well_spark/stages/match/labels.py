"""Web labels: the items' matches as the topic model ranks them, or the labels that the user gives."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.updates import final_files
from well_spark.core.formats import fingerprint
from well_spark.dataframes import matching
from well_spark.dataframes.columns import is_test
from well_spark.inputs import columns
from well_spark.stages.incremental.changes import Update, touched
from well_spark.stages.incremental.samples import SAMPLE, standing
from well_spark.stages.ingest import files as media
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.pairs import FILES, load_pairs
from well_spark.stages.match.concepts import CONCEPTS, DISCOVERED, WORDNET
from well_spark.stages.match.items import ITEMS, good_items, good_table, take_good
from well_spark.storage.tables import count_rows, read_whole
from well_spark.text import labelling
from well_spark.text.concepts import format_concepts
from well_spark.text.names import descendants_of, parents_of

_SAMPLED = pa.schema({"id": pa.string(), "digest": pa.int64(), "split": pa.string()})


class Topics(BaseModel):
    drawn_from: int  # training items
    matching: str
    recipe: str  # changes when any concept's labels may have, on items that have not


class Labelled(BaseModel):
    concepts: dict[str, str]  # each with a fingerprint of how its labels are found
    given: bool  # the user gave the labels, so they were not matched in the text


def labelling_of(job: Job) -> str:
    """Changes when the labels may have, on items that have not."""
    labelled = job.about(LABELS)
    return fingerprint(job.manifest(LABELS).key if labelled.given else labelled.concepts)


def _learn_topics(job: Build[Topics]) -> Topics:
    config, scanned, earlier = job.config, job.about(ITEMS), job.earlier
    total, wordnet = scanned.items - scanned.test_items, job.read(WORDNET)
    current = partial(take_good, job, _SAMPLED)
    if earlier and standing(job, touched(job, ITEMS), current, earlier.drawn_from, total).why_not:
        earlier = None
    if earlier and earlier.matching == scanned.matching:
        job.keep()
        job.notes = job.manifest(TOPICS).notes
        return earlier
    training = good_items(job).where(~is_test())
    labeller, job.notes, sample = matching.fit_labeller(training, total, job.read(CONCEPTS), config.match, config.seed)
    # New concepts change the sample a little, and the detectors are kept. So every item ever sampled must stay valid.
    seen = [sample.select(["id", "digest"]), *(read_whole(job.folder(TOPICS) / SAMPLE) if earlier else ())]
    sample = pa.concat_tables(seen, promote_options="permissive").group_by(["id", "digest"]).aggregate([])
    with job.draft.filling() as local:
        pq.write_table(sample, local / SAMPLE)
        for name, content in labelling.to_files([], labeller).items():
            (local / name).write_bytes(content)
    if earlier:
        return earlier.model_copy(update={"matching": scanned.matching})
    recipe = fingerprint(int(sample["digest"].to_numpy().sum()), config.match, config.seed, WORDNET.stamp(wordnet))
    return Topics(drawn_from=total, matching=scanned.matching, recipe=recipe)


TOPICS: Artefact[Topics] = Artefact(
    "_work/topics",
    "match",
    _learn_topics,
    Topics,
    made_from=("match", "seed", WORDNET),
    parts=(ITEMS, CONCEPTS, EXCLUDED),
    when=lambda job: job.config.metadata and not (job.config.labels or job.config.detectors),
)


def _label(job: Build[Labelled]) -> Labelled:
    names = [concept.name for concept in job.read(CONCEPTS)]
    if job.config.concepts and job.config.concepts.discover:
        job.notes.append(
            f"The concepts were discovered. Edit {DISCOVERED} in the output, or delete it to discover anew."
        )
    if job.read(FILES[columns.LABELS]).files:
        rows, names = load_pairs(job, columns.LABELS, names or None)
        return write_given(job, rows.where("score > 0"), names)
    if not job.has(TOPICS):
        if not job.config.may_be_zero_shot:
            raise job.config.missing("metadata", "matching")
        return write_given(job, job.spark.createDataFrame([], matching.LABELS), names)
    stored, scanned = job.folder(TOPICS), job.about(ITEMS)
    labeller = labelling.from_files({name: (stored / name).read() for name in labelling.FILES}, stored)[1]
    update, schema = Update(job, touched(job, ITEMS)), matching.labels_schema(job.table(ITEMS))
    if not update.is_idle:
        labels = good_table(job, "words", "matches").scan(partial(matching.labelled, labeller), schema, update.ids)
        (matching.best_labels(labels) if scanned.repeated_ids else labels).write.parquet(job.draft.uri, "append")
    job.facts["labels"], recipe = count_rows(final_files(job)), job.about(TOPICS).recipe
    listed, below = dict(zip(names, job.read(CONCEPTS), strict=True)), descendants_of(parents_of(names))
    terms = {name: format_concepts(listed[one] for one in (name, *below.get(name, ()))) for name in names}
    return Labelled(concepts={name: fingerprint(recipe, own) for name, own in terms.items()}, given=False)


def write_given(job: Build[Labelled], pairs: DataFrame, names: list[str]) -> Labelled:
    labels = matching.with_ancestors(pairs, names).groupBy("id", "concept").agg(F.max("score").alias("score"))
    labels.selectExpr("*", "string(null) term", "string(null) field", "'given' matcher").write.parquet(job.draft.uri)
    job.facts["labels"] = count_rows(job.draft.files())
    return Labelled(concepts=dict.fromkeys(names, "given"), given=True)


LABELS = Artefact(
    "labels",
    "match",
    _label,
    Labelled,
    made_from=(
        TOPICS,
        CONCEPTS,
        FILES[columns.LABELS],
        "media.path",
        "max_set_aside",
        "concepts.discover",
        media.FILES,
    ),
    parts=(ITEMS, EXCLUDED),
    tuning=("features.model",),
    when=lambda job: not job.config.detectors,
)
