"""From literal matches to web labels: latent topics order the matches, and embeddings expand rare concepts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from well_spark.core.errors import InputError, some
from well_spark.core.formats import FORMAT_VERSION, Files, arrays_in, check_format, npz
from well_spark.learning.arrays import Bools, Ints
from well_spark.text.concepts import Concept
from well_spark.text.crosslingual import Embed, Sampled, SimilarTexts, learn_crosslingual
from well_spark.text.embeddings import embedding_expansions
from well_spark.text.languages import NAMES, described, language_shares, other_language
from well_spark.text.matcher import Matcher
from well_spark.text.off_topic import OFF_TOPIC_FACTOR, Senses, learn_senses
from well_spark.text.settings import MatchSettings
from well_spark.text.terms import EXPANSIONS, Term, exclusions, language_of_names, owners_of, term_key
from well_spark.text.tokens import tokenise
from well_spark.text.topics import Topics, Vocabulary, learn_term_matrix, learn_topics, term_matrix_of

SAMPLE_ITEMS = 50_000
_FEWEST_TEXTS = 50  # to tell their language, and what is usual among them
_FALSE_FRIENDS = 0.05  # what WordNet's English terms count for among texts in other languages
FILES = ("matcher.json", "arrays.npz")


@dataclass(frozen=True)
class Labeller:
    """Turns matches into web labels, with the word senses and expansion terms that were learned from a sample."""

    names: list[str]
    senses: Senses | None
    expansions: list[Term]  # with the exclusions of their concepts
    similar: SimilarTexts | None = None

    @property
    def adds_labels(self) -> bool:
        """Whether an item without matches may get any."""
        return bool(self.expansions or self.similar)

    @cached_property
    def _expansion_matcher(self) -> Matcher:
        return Matcher(self.expansions, {"words": 1.0}, self.names)

    @cached_property
    def _exclusion_matcher(self) -> Matcher | None:
        terms = [term._replace(matcher="name") for term in self.expansions if term.matcher == "excluded"]
        return Matcher(terms, {"words": 1.0}) if terms else None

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
        if self.similar:
            columns["score"] *= np.where(_is_expansion(found) & self.similar.is_wanted[concept], _FALSE_FRIENDS, 1)
        labels = pa.record_batch({"item": item, **columns, "off_topic": off_topic})
        if self.expansions:
            labels = _joined(labels, self._expansion_matcher.match(tokens := tokenise(words)))
            if self.similar and self._exclusion_matcher:
                vetoes = self._exclusion_matcher.match(tokens)
                labels = _joined(labels, vetoes.set_column(2, "score", pa.array(np.zeros(len(vetoes)))))
        if self.similar:
            pairs = labels["item"].to_numpy(), pc.index_in(labels["concept"], names).to_numpy()
            others = sparse.csr_matrix((np.ones(len(labels), bool), pairs), (len(words), len(names)))
            labels = _joined(labels, self.similar.label(words, others))
        return _first_of_each(labels, names) if self.adds_labels else labels.filter(score > 0)


def _joined(labels: pa.RecordBatch, more: pa.RecordBatch) -> pa.RecordBatch:
    if "times" in labels.schema.names:
        more = more.append_column("times", pa.nulls(len(more), labels["times"].type))
    more = more.append_column("off_topic", pa.array(np.zeros(len(more), bool)))
    return pa.concat_batches([labels, more.cast(labels.schema)])


def _first_of_each(labels: pa.RecordBatch, names: pa.Array) -> pa.RecordBatch:
    """Keeps each pair's first label, unless it is vetoed. An expansion's score gains the text's similarity."""
    pairs = labels["item"].to_numpy() * len(names) + pc.index_in(labels["concept"], names).to_numpy()
    _, first, own = np.unique(pairs, return_index=True, return_inverse=True)
    score, is_similar = labels["score"].to_numpy(), np.asarray(pc.equal(labels["matcher"], "similar"))
    gain = np.bincount(own, score * is_similar, len(first)) * (_is_expansion(labels) & ~is_similar)[first]
    best = labels.take(first).set_column(labels.schema.get_field_index("score"), "score", pa.array(score[first] + gain))
    return best.filter(score[first] > 0)


def learn_labeller(
    concepts: Sequence[Concept],
    sample: pa.Table,
    settings: MatchSettings,
    seed: int,
    counts: Mapping[str, int] | None = None,
    total: int | None = None,
    embed: Embed | None = None,
) -> tuple[Labeller, list[str]]:
    """Learns from the `words` and `matches` of a sample of training items, and returns notes too.

    If the sample is not all of them, `counts` gives each concept's number of matches among all `total`.
    `embed` is the multilingual text model. It is called only if the texts need it.
    """
    names, notes = [concept.name for concept in concepts], []
    vocabulary, term_matrix = learn_term_matrix(sample["words"].combine_chunks())
    topics = learn_topics(term_matrix, vocabulary, settings.topics, seed)
    item, matches = _flat(sample["matches"].combine_chunks())
    direct = ~_is_expansion(matches)
    item, concept = item[direct], pc.index_in(matches["concept"], pa.array(names)).to_numpy()[direct]
    vetoed = matches["score"].to_numpy()[direct] == 0
    senses = learn_senses(topics, concepts, term_matrix, item, concept, vetoed) if topics else None

    if counts is None:
        counts = dict(zip(names, np.bincount(concept[~vetoed], minlength=len(names)), strict=True))
    rare, expansions = [one for one in concepts if counts.get(one.name, 0) < settings.fill_below], list[Term]()
    similar = None
    if (
        rare
        and embed
        and len(sample) >= _FEWEST_TEXTS
        and (foreign := _foreign(concepts, texts := sample["words"].combine_chunks(), settings))
    ):
        language, why = foreign
        try:
            expansions, similar = learn_crosslingual(
                concepts, rare, Sampled(texts, total or len(texts), language), embed
            )
            notes.append(f"{why} A multilingual text model looked for {some([one.name for one in rare])}.")
        except InputError as error:
            if isinstance(settings.text_model, str):
                raise
            notes.append(
                f"{why} Only the words that they share can match, so add aliases in those languages. Or: {error}"
            )
    if rare and settings.embeddings:
        expansions += embedding_expansions(rare, vocabulary, settings.embeddings)
    listed = owners_of(concepts) if expansions else {}
    expansions = [term for term in expansions if term_key(term.text) not in listed]
    expansions += [term for one in rare for term in exclusions(one) if expansions or similar]
    return Labeller(names, senses, expansions, similar), notes


def _foreign(concepts: Sequence[Concept], texts: pa.Array, settings: MatchSettings) -> tuple[str, str] | None:
    """The commonest other language and a note, if much text is in others, or if the user has named a model."""
    shares, own = language_shares(texts), language_of_names(concepts)
    language = other_language(shares, own) or (own if isinstance(settings.text_model, str) else None)
    if shares and language:
        return language, f"The concepts are {NAMES[own]}, and the texts are {described(shares)}."
    return None


def _flat(matches: pa.Array) -> tuple[Ints, pa.RecordBatch]:
    item = pc.list_parent_indices(matches).to_numpy().astype(np.int64)
    return item, pa.RecordBatch.from_struct_array(matches.flatten())


def _is_expansion(matches: pa.RecordBatch) -> Bools:
    return np.asarray(pc.is_in(matches["matcher"], pa.array(EXPANSIONS)))


def to_files(terms: Sequence[Term], labeller: Labeller) -> Files:
    """The terms are stored too, so that matching needs no WordNet where it is loaded."""
    stored = {
        "format_version": FORMAT_VERSION,
        "concepts": labeller.names,
        "terms": terms,
        "leads": labeller.expansions,
    }
    arrays = labeller.similar.to_arrays() if labeller.similar else {}
    if senses := labeller.senses:
        stored |= {"stems": senses.topics.vocabulary.stems, "spellings": senses.topics.vocabulary.spellings}
        arrays |= {
            "loadings": senses.topics.loadings,
            "centre": senses.topics.centre,
            "meant": senses.intended,
            "unmeant": senses.excluded,
            "own_words": np.array(senses.own_words.nonzero()),
        }
    return {"matcher.json": json.dumps(stored, ensure_ascii=False).encode(), "arrays.npz": npz(**arrays)}


def from_files(files: Files, path: object) -> tuple[list[Term], Labeller]:
    stored, senses = json.loads(files["matcher.json"]), None
    check_format(stored["format_version"], path)
    if "loadings" in (arrays := arrays_in(files["arrays.npz"])):
        topics = Topics(Vocabulary(stored["stems"], stored["spellings"]), arrays["loadings"], arrays["centre"])
        nonzero, shape = arrays["own_words"], (len(arrays["meant"]), len(topics.loadings))
        own_words = sparse.csr_matrix((np.ones(nonzero.shape[1], np.float32), tuple(nonzero)), shape)
        senses = Senses(topics, own_words, arrays["meant"], arrays["unmeant"])
    terms, expansions = ([Term(*term) for term in stored[key]] for key in ("terms", "leads"))
    return terms, Labeller(stored["concepts"], senses, expansions, SimilarTexts.from_arrays(arrays))
