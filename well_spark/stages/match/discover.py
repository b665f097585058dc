"""Discovers concepts on a sample of the training items, and writes them down for the user to edit."""

import hashlib

import numpy as np

from well_spark.artefacts.job import Artefact, Build, Job, Nothing
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import from_arrow, to_arrow
from well_spark.dataframes.columns import is_test
from well_spark.dataframes.sampling import hash_sample
from well_spark.learning.preprocessing.feature_sets import fit_feature_sets
from well_spark.learning.preprocessing.projection import SAMPLE_VALUES
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.match.concepts import DISCOVERED, WORDNET
from well_spark.stages.match.items import METADATA, READING, read_items, scan
from well_spark.stages.pool.stage import FEATURES, features_of
from well_spark.text.concepts import format_concepts
from well_spark.text.discovery import discover
from well_spark.text.labelling import SAMPLE_ITEMS
from well_spark.text.matcher import Matcher
from well_spark.text.topics import MIN_ITEMS, learn_term_matrix, learn_topics


def _is_due(job: Job) -> bool:
    """Whether to discover concepts. An existing file is kept, so that the concepts are stable and no edit is lost."""
    if job.config.detectors or not (count := job.config.concepts and job.config.concepts.discover):
        return False
    if not (path := job.output.folder(DISCOVERED)).exists():
        return True
    heading, _, body = path.read().decode(errors="replace").partition("\n")
    return heading.endswith(_checksum(body)) and (heading != _heading(count, body) or job.config.redo)


def _heading(count: int, body: str) -> str:
    return f"# The top {count} concepts. Edit freely: an edited file is never replaced. {_checksum(body)}"


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:8]


def _discover(job: Build[Nothing]) -> Nothing:
    config, listed, most, widths = job.config, job.read(METADATA).listed, SAMPLE_ITEMS, list[int]()
    count = (config.concepts and config.concepts.discover) or 0
    rows = read_items(job, listed).where("problem is null").where(~is_test())
    if job.has(FEATURES):
        widths = (provenance := job.about(FEATURES).provenance).widths
        rows, most = rows.join(job.table(FEATURES).select("id"), "id", "semi"), min(most, SAMPLE_VALUES // sum(widths))
    ids = job.scratch.stage(rows.select("id").distinct())
    drawn = hash_sample(ids, most, ids.count(), config.seed).select(["id"])
    rows = rows.join(from_arrow(job.spark, drawn).hint("broadcast"), "id", "semi")
    texts = to_arrow(scan(rows, Matcher([], config.match.fields.model_dump())).select("id", "words"))
    sample = texts.sort_by([("id", "ascending"), ("words", "ascending")])
    sample = sample.take(np.unique(sample["id"].to_numpy(), return_index=True)[1])

    (vocabulary, term_matrix), projected = learn_term_matrix(sample["words"].combine_chunks()), None
    if widths and len(sample) >= MIN_ITEMS:
        raw = features_of(job, FEATURES, provenance).gather(sample["id"].combine_chunks()).rows
        projected = fit_feature_sets(raw, None, widths, config.train.dimensions, config.seed).apply(raw)
    else:
        job.notes.append(f"Discovery used text alone: it needs {MIN_ITEMS:,} items with features to use pictures.")
    topics = learn_topics(term_matrix, vocabulary, config.match.topics, config.seed)
    concepts = discover(count, vocabulary, term_matrix, topics, job.read(WORDNET), projected)
    if not concepts:
        raise InputError(f"{listed.source.path}: no word is frequent enough to be a concept. Give `concepts.path`.")
    job.draft.write(f"{_heading(count, body := format_concepts(concepts))}\n{body}".encode())
    return Nothing()


DISCOVERY = Artefact(
    DISCOVERED,
    "match",
    _discover,
    Nothing,
    made_from=(*READING, METADATA, EXCLUDED, WORDNET, "concepts.discover", "match", "train.dimensions", "seed"),
    optional=(FEATURES,),
    when=_is_due,
    is_kept=True,
)
