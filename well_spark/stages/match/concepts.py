"""The run's concepts, as they are listed or were discovered, and the terms to look for."""

from typing import NamedTuple

from well_spark.artefacts.job import Input, Job
from well_spark.artefacts.sources import STORED_DETECTORS
from well_spark.inputs.concepts import read_concepts
from well_spark.text.concepts import Concept, concepts_named, format_concepts
from well_spark.text.wordnet import WordNet, find_wordnet

DISCOVERED = "concepts.txt"


class Terms(NamedTuple):
    concepts: list[Concept]
    wordnet: WordNet | None


def _listed(job: Job) -> list[Concept]:
    if (source := job.config.concepts) and source.path:
        return read_concepts(job.session.at(source.path), source.encoding)
    found = job.output.folder(DISCOVERED)
    return read_concepts(found, "utf-8") if source and found.exists() else []


def _terms(job: Job) -> Terms:
    if stored := job.read(STORED_DETECTORS):  # they fix the concepts, and have no use for expansion terms
        listed = {concept.name: concept for concept in job.read(CONCEPTS)}
        return Terms([listed.get(one.name, one) for one in concepts_named(stored.concepts)], None)
    return Terms([], None) if job.config.labels else Terms(job.read(CONCEPTS), job.read(WORDNET))


CONCEPTS = Input("concepts", _listed, format_concepts)
WORDNET = Input(
    "WordNet",
    lambda job: None if job.config.labels else find_wordnet(job.config.match.wordnet),
    lambda found: found and found.version,
)
TERMS = Input("concepts.path", _terms, lambda found: (format_concepts(found.concepts), WORDNET.stamp(found.wordnet)))
