"""From literal matches to web labels: latent topics order the matches, and word embeddings expand rare concepts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from well_spark.core.errors import some
from well_spark.core.formats import FORMAT_VERSION, Files, arrays_in, check_format, npz
from well_spark.learning.arrays import Bools, Ints
from well_spark.text.concepts import Concept
from well_spark.text.embeddings import embedding_expansions
from well_spark.text.matcher import Matcher
from well_spark.text.off_topic import OFF_TOPIC_FACTOR, Senses, learn_senses
from well_spark.text.settings import MatchSettings
from well_spark.text.terms import EXPANSIONS, Term, exclusions, owners_of, term_key
from well_spark.text.tokens import tokenise
from well_spark.text.topics import MIN_ITEMS, Topics, Vocabulary, learn_term_matrix, learn_topics, term_matrix_of

SAMPLE_ITEMS = 50_000
FILES = ("matcher.json", "arrays.npz")


@dataclass(frozen=True)
class Labeller:
    """Turns matches into web labels, with the word senses and expansion terms that were learned from a sample."""

    names: list[str]
    senses: Senses | None
    expansions: list[Term]  # with the exclusions of their concepts

    @cached_property
    def _expansion_matcher(self) -> Matcher:
        return Matcher(self.expansions, {"words": 1.0}, self.names)

    def label(self, words: pa.Array, matches: pa.Array) -> pa.RecordBatch:
        """From what `Matcher.scan` gave to rows `item, concept, score, term, field, matcher, off_topic`."""
        names, (item, found) = pa.array(self.names), _flat(matches)
        concept = pc.index_in(found["concept"], names).to_numpy()
        score, off_topic = found["score"].to_numpy(), np.zeros(len(item), bool)
        if self.senses:
            direct = ~_is_expansion(found)
            term_matrix = term_matrix_of(words, self.senses.topics.vocabulary.spellings)
            off_topic[direct] = self.senses.off_topic(term_matrix[item[direct]], concept[direct])
        columns = dict(zip(found.schema.names, found.columns, strict=True))
        columns["score"] = np.where(off_topic, OFF_TOPIC_FACTOR * score, score)
        labels = pa.record_batch({"item": item, **columns, "off_topic": off_topic}).filter(score > 0)
        if not self.expansions:
            return labels
        more = self._expansion_matcher.match(tokenise(words))
        pairs = more["item"].to_numpy() * len(names) + pc.index_in(more["concept"], names).to_numpy()
        if "times" in labels.schema.names:
            more = more.append_column("times", pa.nulls(len(more), labels["times"].type))
        more = more.append_column("off_topic", pa.array(np.zeros(len(more), bool)))
        more = more.filter(~np.isin(pairs, item * len(names) + concept)).cast(labels.schema)
        return pa.concat_batches([labels, more]).sort_by("item")


def learn_labeller(
    concepts: Sequence[Concept],
    sample: pa.Table,
    settings: MatchSettings,
    seed: int,
    counts: Mapping[str, int] | None = None,
) -> tuple[Labeller, list[str]]:
    """Learns from the `words` and `matches` of a sample of training items, and returns notes too.

    If the sample is not all of them, `counts` gives each concept's number of matches among all.
    """
    names, notes = [concept.name for concept in concepts], []
    vocabulary, term_matrix = learn_term_matrix(sample["words"].combine_chunks())
    topics = learn_topics(term_matrix, vocabulary, settings.topics, seed)
    item, matches = _flat(sample["matches"].combine_chunks())
    direct = ~_is_expansion(matches)
    item, concept = item[direct], pc.index_in(matches["concept"], pa.array(names)).to_numpy()[direct]
    vetoed = matches["score"].to_numpy()[direct] == 0
    senses = learn_senses(topics, concepts, term_matrix, item, concept, vetoed) if topics else None
    if topics is None and settings.topics:
        notes.append(f"Topics were left out: they need {MIN_ITEMS:,} training items with varied text.")

    if counts is None:
        counts = dict(zip(names, np.bincount(concept[~vetoed], minlength=len(names)), strict=True))
    rare, expansions = [one for one in concepts if counts.get(one.name, 0) < settings.fill_below], list[Term]()
    if rare and settings.embeddings:
        listed, found = owners_of(concepts), embedding_expansions(rare, vocabulary, settings.embeddings)
        expansions += [term for term in found if term_key(term.text) not in listed]
        expansions += [term for one in rare for term in exclusions(one) if expansions]
    elif rare:
        notes.append(
            f"Few items match {some([one.name for one in rare])}. "
            "Word embeddings, which can find more, were left out: set `match.embeddings` to use them."
        )
    return Labeller(names, senses, expansions), notes


def _flat(matches: pa.Array) -> tuple[Ints, pa.RecordBatch]:
    item = pc.list_parent_indices(matches).to_numpy().astype(np.int64)
    return item, pa.RecordBatch.from_struct_array(matches.flatten())


def _is_expansion(matches: pa.RecordBatch) -> Bools:
    return np.asarray(pc.is_in(matches["matcher"], pa.array(EXPANSIONS)))


def to_files(terms: Sequence[Term], labeller: Labeller) -> Files:
    """The terms are stored too, so that matching needs no WordNet where it is loaded."""
    described = {
        "format_version": FORMAT_VERSION,
        "concepts": labeller.names,
        "terms": terms,
        "leads": labeller.expansions,
    }
    arrays = {}
    if senses := labeller.senses:
        described |= {"stems": senses.topics.vocabulary.stems, "spellings": senses.topics.vocabulary.spellings}
        arrays = {
            "loadings": senses.topics.loadings,
            "centre": senses.topics.centre,
            "meant": senses.intended,
            "unmeant": senses.excluded,
            "own_words": np.array(senses.own_words.nonzero()),
        }
    return {"matcher.json": json.dumps(described, ensure_ascii=False).encode(), "arrays.npz": npz(**arrays)}


def from_files(files: Files, path: object) -> tuple[list[Term], Labeller]:
    described, senses = json.loads(files["matcher.json"]), None
    check_format(described["format_version"], path)
    if arrays := arrays_in(files["arrays.npz"]):
        topics = Topics(Vocabulary(described["stems"], described["spellings"]), arrays["loadings"], arrays["centre"])
        nonzero, shape = arrays["own_words"], (len(arrays["meant"]), len(topics.loadings))
        own_words = sparse.csr_matrix((np.ones(nonzero.shape[1], np.float32), tuple(nonzero)), shape)
        senses = Senses(topics, own_words, arrays["meant"], arrays["unmeant"])
    terms, expansions = ([Term(*term) for term in described[key]] for key in ("terms", "leads"))
    return terms, Labeller(described["concepts"], senses, expansions)
