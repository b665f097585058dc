"""Discovers concepts on a sample of the training items, and writes them down for the user to edit."""

import hashlib

import numpy as np

from well_spark.errors import InputError
from well_spark.learning.kinds import fit_kinds
from well_spark.learning.projection import SAMPLE_VALUES
from well_spark.provenance import Provenance
from well_spark.spark.cluster import from_arrow, to_arrow
from well_spark.spark.columns import is_test
from well_spark.spark.sampling import hash_sample
from well_spark.stages.job import Job
from well_spark.stages.match.scan import metadata_source, read_items, scan
from well_spark.stages.pool.stage import pool
from well_spark.storage.inputs.concepts import decode_concepts
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import pooled_features
from well_spark.text.concepts import Concept, format_concepts
from well_spark.text.discovery import discover
from well_spark.text.labelling import SAMPLE_ITEMS
from well_spark.text.matcher import Matcher
from well_spark.text.topics import MIN_ITEMS, learn_term_matrix, learn_topics
from well_spark.text.wordnet import WordNet

FILE = "concepts.txt"


def discovered_concepts(job: Job, count: int, wordnet: WordNet | None) -> tuple[list[Concept], list[str]]:
    """A file that is there is kept, so that a daily run's concepts stay put and edits are never lost."""
    path = job.output.root / FILE
    if path.exists():
        content = path.read()
        heading, _, body = content.decode(errors="replace").partition("\n")
        edited = not heading.endswith(_seal(body))
        if edited or (heading == _heading(count, body) and not job.output.redo):
            note = f"The concepts are those in {path}. Delete that file to discover them anew."
            return decode_concepts(content, "utf-8", path), [note]
    concepts, notes = _discover(job, count, wordnet)
    body = format_concepts(concepts)
    job.output.write_file(FILE, f"{_heading(count, body)}\n{body}")
    return concepts, [f"Discovered {len(concepts)} concepts. Edit {path} to change them.", *notes]


def _heading(count: int, body: str) -> str:
    return f"# The top {count} concepts. Edit freely: an edited file is never replaced. {_seal(body)}"


def _seal(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:8]


def _discover(job: Job, count: int, wordnet: WordNet | None) -> tuple[list[Concept], list[str]]:
    config, (source, files) = job.config, metadata_source(job)
    rows = read_items(job, files, True, Manifest()).where("problem is null").where(~is_test())
    most, widths = SAMPLE_ITEMS, []
    if config.has_features:
        widths = Provenance(**pool(job).details["provenance"]).widths
        rows = rows.join(job.output.table("features").select("id"), "id", "semi")
        most = min(most, SAMPLE_VALUES // sum(widths))
    ids = job.output.stage(rows.select("id").distinct())
    drawn = hash_sample(ids, most, ids.count(), config.seed).select(["id"])
    rows = rows.join(from_arrow(job.spark, drawn).hint("broadcast"), "id", "semi")
    texts = to_arrow(scan(rows, Matcher([], config.match.fields.model_dump())).select("id", "words"))
    sample = texts.sort_by([("id", "ascending"), ("words", "ascending")])
    sample = sample.take(np.unique(sample["id"].to_numpy(), return_index=True)[1])

    (vocabulary, term_matrix), pictures, notes = learn_term_matrix(sample["words"].combine_chunks()), None, []
    if widths and len(sample) >= MIN_ITEMS:
        raw = pooled_features(job.output).gather(sample["id"].combine_chunks()).rows
        pictures = fit_kinds(raw, None, widths, config.train.dimensions, config.seed).apply(raw)
    else:
        notes.append(f"Discovery left the pictures out: it needs {MIN_ITEMS:,} items that have features.")
    topics = learn_topics(term_matrix, vocabulary, config.match.topics, config.seed)
    concepts = discover(count, vocabulary, term_matrix, topics, wordnet, pictures)
    if not concepts:
        raise InputError(f"{source.path}: no word is frequent enough to be a concept. Give `concepts.path`.")
    return concepts, notes
