"""Scores each item against each concept whose terms it mentions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.text.names import ancestors_of, parents_of
from well_spark.text.negation import is_negated
from well_spark.text.settings import SPEECH, TEXT_FIELDS
from well_spark.text.tag_lists import without_printing
from well_spark.text.terms import EXPANSIONS, STRENGTH, Term, spellings
from well_spark.text.tokens import Tokens, spans, tokenise, without_markup
from well_spark.text.trie import Hits, Trie
from well_spark.text.words import accents_of, numberless, words_of_name

_MATCHERS = list(STRENGTH)
_STRENGTH = np.array(list(STRENGTH.values()))
_IS_EXPANSION = np.isin(_MATCHERS, EXPANSIONS)
_STEM, _EXCLUDED, _TRANSLATION = map(_MATCHERS.index, ("stem", "excluded", "translation"))


class Matcher:
    def __init__(self, terms: Iterable[Term], fields: Mapping[str, float], names: Sequence[str] = ()) -> None:
        """`names` are all the concepts, if some have no terms here."""
        listed = list(terms)
        own = (words_of_name(term.text) for term in listed if term.matcher not in EXPANSIONS)
        parted = {numberless("".join(words)): words for words in own if words[1:]}
        self._trie = Trie((at, words) for at, term in enumerate(listed) for words in spellings(term.text, parted))
        self._texts = pa.array([term.text for term in listed], pa.string())
        group_of = dict.fromkeys(names) | {term.concept: term.group for term in listed}
        columns, above = {name: at for at, name in enumerate(group_of)}, ancestors_of(parents_of([*group_of]))
        self._names = pa.array(columns, pa.string())
        self._concept = np.array([columns[term.concept] for term in listed], np.int64)
        self._group = pa.array(group_of.values(), pa.string()).dictionary_encode().indices.fill_null(-1).to_numpy()
        self._ancestors = np.array([columns[one] for name in columns for one in above.get(name, ())], np.int64)
        self._first_ancestor = np.cumsum([0, *(len(above.get(name, ())) for name in columns)])
        self._matcher = np.array([_MATCHERS.index(term.matcher) for term in listed], np.int8)
        self._accents = {at: marks for at, term in enumerate(listed) if (marks := accents_of(term.text))}
        self._fields, self._weights = pa.array(list(fields)), np.array(list(fields.values()))

    def scan(self, items: pa.RecordBatch) -> pa.RecordBatch:
        """From `title, description, tags` to each item's `words`, their number as `length`, and its `matches`.

        If the items have `speech`, a list of cues `start, text`, each match has the `times` at which it is said.
        """
        # Spaces around the commas keep a list of tags from being one long, unique spelling.
        tags = pc.replace_substring(without_printing(items["tags"]), ",", " , ")
        fields = pa.concat_arrays([without_markup(items["title"]), without_markup(items["description"]), tags])
        fields_per_item = len(self._weights)
        text = (fields_per_item * np.arange(len(items)) + np.arange(len(TEXT_FIELDS))[:, None]).ravel()
        starts = None
        if SPEECH in items.schema.names:
            # All of an item's cues are one text, so that a phrase may run from one into the next.
            cues = items[SPEECH].flatten()
            item = np.repeat(np.arange(len(items)), pc.list_value_length(items[SPEECH]).fill_null(0))
            starts = np.append(np.full(len(fields), np.nan), cues.field("start"))
            fields = pa.concat_arrays([fields, cues.field("text")])
            text = np.append(text, fields_per_item * item + len(TEXT_FIELDS))
        order = np.argsort(text, kind="stable")
        pieces = tokenise(fields.take(order))
        tokens = replace(pieces, texts=fields_per_item * len(items), text=text[order][pieces.text])
        words, lengths = tokens.spelled(fields_per_item)
        matches = by_item(self.match(tokens, None if starts is None else starts[order][pieces.text]), len(items))
        return pa.record_batch({"words": words, "length": pa.array(lengths, pa.int32()), "matches": matches})

    def match(self, tokens: Tokens, times: Floats | None = None) -> pa.RecordBatch:
        """One row an item and concept, in the items' order. The texts are each item's fields in turn.

        A field adds its weight, times its best hit's strength, times 1 + ln(mentions). Expansions count
        only where neither the concept nor another of its group is mentioned. The longest listed name wins, so
        "navy blue" is no mention of "blue". A match that an exclusion vetoes has the score 0.
        """
        mentioned = self._uncovered(self._accents_agree(self._trie.find(tokens), tokens))
        mentioned = mentioned.take(~is_negated(tokens, mentioned.token, mentioned.length))
        (token, term, exact, _), concept = self._with_ancestors(mentioned, tokens)
        item, field = np.divmod(tokens.text[token].astype(np.int64), len(self._weights))
        matcher, group = self._matcher[term], self._group[concept]
        pair = item * len(self._names) + concept
        vetoed = np.isin(pair, pair[matcher == _EXCLUDED])
        counts = (matcher != _EXCLUDED) & (self._weights[field] > 0)
        direct = counts & ~_IS_EXPANSION[matcher]
        rivalry = np.where(group < 0, pair, -1 - item * len(self._names) - group)
        counts &= direct | (exact & ~vetoed & ~np.isin(rivalry, rivalry[direct]))
        matcher = np.where(exact, matcher, _STEM)
        worth = self._weights[field] * _STRENGTH[matcher]

        hits = np.flatnonzero(counts)
        hits = hits[np.lexsort((term[hits], -worth[hits], token[hits], pair[hits]))]
        hits = hits[_firsts(pair[hits], token[hits])]  # two terms that begin at one word are one mention
        said = hits[:0] if times is None else hits[~np.isnan(times[token[hits]])]
        hits = hits[np.lexsort((-worth[hits], field[hits], pair[hits]))]
        firsts = np.flatnonzero(_firsts(pair[hits], field[hits]))
        hits, mentions = hits[firsts], np.diff(firsts, append=len(hits))
        added = worth[hits] * (1 + np.log(mentions))

        order = np.lexsort((-added, pair[hits]))
        hits, firsts_of_pair = hits[order], _firsts(pair[hits][order])
        scores = np.bincount(np.cumsum(firsts_of_pair) - 1, added[order])
        best = hits[firsts_of_pair]
        found = pa.record_batch(
            {
                "item": item[best],
                "concept": self._names.take(concept[best]),
                "score": np.where(vetoed[best], 0.0, scores.round(4)),
                "term": self._texts.take(term[best]),
                "field": self._fields.take(field[best]),
                "matcher": pa.array(_MATCHERS).take(np.where(vetoed[best], _EXCLUDED, matcher[best])),
            }
        )
        if times is None:
            return found
        offsets = np.append(np.searchsorted(pair[said], pair[best]), len(said)).astype(np.int32)
        return found.append_column("times", pa.ListArray.from_arrays(offsets, times[token[said]]))

    def _accents_agree(self, hits: Hits, tokens: Tokens) -> Hits:
        """People leave accents out, but two words with different ones are different words, as in Vietnamese."""
        if not len(some := np.flatnonzero(np.isin(hits.term, [*self._accents]))):
            return hits
        hit, codes = some.repeat(hits.length[some]), tokens.code[spans(hits.token[some], hits.length[some])]
        pairs, own = np.unique(np.column_stack([hits.term[hit], codes]), axis=0, return_inverse=True)
        words, typed = tokens.spellings.take(pairs[:, 1]), tokens.chunks.take(tokens.chunk_of[pairs[:, 1]])
        accents = (
            (self._accents[term].get(word), accents_of(chunk).get(word))
            for term, word, chunk in zip(pairs[:, 0], words.to_pylist(), typed.to_pylist(), strict=True)
        )
        differ = np.array([bool(meant and seen and meant != seen) for meant, seen in accents])
        return hits.take(~np.isin(np.arange(len(hits.term)), hit[differ[own.ravel()]]))

    def _uncovered(self, hits: Hits) -> Hits:
        """Drops the hits that lie within a longer name or alias of another concept."""
        matcher, end = self._matcher[hits.term], hits.token + hits.length
        is_name = ((matcher != _EXCLUDED) & ~_IS_EXPANSION[matcher]) | (matcher == _TRANSLATION)
        long = np.flatnonzero((hits.length > 1) & hits.exact & is_name)
        if not len(long):
            return hits
        # Every pair of a long hit and a hit that begins within it.
        order = np.argsort(hits.token)
        first, last = np.searchsorted(hits.token[order], [hits.token[long], end[long]])
        outer, inner = long.repeat(last - first), order[spans(first, last - first)]
        within = (end[inner] <= end[outer]) & (hits.length[inner] < hits.length[outer]) & (matcher[inner] != _EXCLUDED)
        within &= self._concept[hits.term[inner]] != self._concept[hits.term[outer]]
        return Hits._make(np.delete(column, inner[within]) for column in hits)

    def _with_ancestors(self, hits: Hits, tokens: Tokens) -> tuple[Hits, Ints]:
        """Repeats each hit for its concept's ancestors, and returns each hit's concept too.

        Words that fit several branches, as "shoes" fits "men > shoes" and "women > shoes", go to those of which the
        item names the most ancestors. From there they pass only to the ancestors that these have in common.
        """
        concept, matcher, width = self._concept[hits.term], self._matcher[hits.term], len(self._names)
        if not len(self._ancestors):
            return hits, concept
        item, field = np.divmod(tokens.text[hits.token].astype(np.int64), len(self._weights))
        pair, is_expansion = item * width + concept, _IS_EXPANSION[matcher]
        counts = ~np.isin(pair, pair[matcher == _EXCLUDED]) & (self._weights[field] > 0)
        depth = np.diff(self._first_ancestor)[concept] * counts
        child = np.repeat(np.arange(len(pair)), depth)
        ancestor = self._ancestors[spans(self._first_ancestor[concept], depth)]
        is_named = np.isin(item[child] * width + ancestor, pair[counts & ~is_expansion])
        words = np.ravel_multi_index((hits.token, hits.length, hits.exact, is_expansion), (2**40, 2**8, 2, 2))
        words = np.unique(words, return_inverse=True)[1]
        named, most = np.bincount(child, is_named, len(pair)), np.zeros(len(pair))
        np.maximum.at(most, words, named)
        kept = (depth == 0) | (named == most[words])
        child, ancestor = child[kept[child]], ancestor[kept[child]]
        _, own, sharing = np.unique(words[child] * width + ancestor, return_inverse=True, return_counts=True)
        passes = sharing[own] == np.bincount(words, kept & (depth > 0))[words[child]]
        return hits.take(np.append(np.flatnonzero(kept), child[passes])), np.append(concept[kept], ancestor[passes])


def by_item(found: pa.RecordBatch, items: int) -> pa.Array:
    """Groups rows that are sorted by `item` into one list for each item."""
    offsets = np.searchsorted(found["item"].to_numpy(), np.arange(items + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, found.drop_columns("item").to_struct_array())


def _firsts(*keys: Ints) -> Bools:
    """Returns true for the first row of each run of equal keys."""
    return np.logical_or.reduce([np.diff(key, prepend=-1) != 0 for key in keys])
