"""Searches for the best items for a combination of concepts, phrases and examples."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from well_spark.artefacts.job import Artefact, Job
from well_spark.core.errors import MAX_LISTED, InputError
from well_spark.dataframes.cluster import Batches, rows_in
from well_spark.dataframes.scoring import items_in
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.video import bags
from well_spark.media import MEDIA, extension
from well_spark.media.text_side import TextSide
from well_spark.model.decisions import Items, decide_by_moment
from well_spark.model.detectors import Detectors
from well_spark.model.file_features import segments_of
from well_spark.model.vectors import unpack
from well_spark.query.explanations import TrainingItems
from well_spark.query.index import SEARCH_INDEX, Index, is_current, open_index
from well_spark.query.withheld import list_stamp, withheld, without
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.items import (
    check_fit,
    features_for,
    has_words,
    join_human_labels,
    load_detectors,
    stored_human_labels,
    take_items,
    timelines_for,
)
from well_spark.stages.score.moments import moments_in, moments_of
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.tables import read_whole
from well_spark.text.concepts import name_key
from well_spark.text.query import Query, parse_free_query, parse_query

MAX_EXAMPLES = 1000
SHORTLIST, SHORTLIST_EACH = 1500, 15  # the index's candidates: the minimum, and the number for each hit
_MOST_COLLECTED = 1000  # hits from each task
_MOST_DESCENDANTS = 64
_FILTER = re.compile(
    r"[\w\"')]\s*(?:[<>]=?|[=!]?=|<>)\s*[-\w'\"$€£(]|\b(?:I?LIKE '|BETWEEN .* AND|IS (?:NOT )?NULL|IN \()"
)
_FRAGMENT = re.compile(r"(?P<id>.+)#t=(?P<start>\d+(?:\.\d+)?),(?P<end>\d+(?:\.\d+)?)", re.S)
Value = TypeVar("Value")
log = logging.getLogger(__name__)


class Hit(NamedTuple):
    id: str
    probability: float
    time: float | None  # of the keyframe that fits best
    file: str | None
    title: str | None
    start: float | None
    end: float | None
    moments: list[dict[str, Any]]  # every occurrence
    length: float | None  # of a video, in seconds


class Searcher:
    """Scores the items again for each search, since `scores` may hold only the test items or only the best."""

    def __init__(self, job: Job) -> None:
        self.job, self._cache = job, dict[str, tuple[object, Any]]()

    @property
    def detectors(self) -> Detectors:
        def load() -> Detectors:
            for note in check_fit(self.job, found := load_detectors(self.job)):
                log.warning(note)
            return found

        return self._cached("detectors", [DETECTORS], load)

    @property
    def gone(self) -> pa.Array:
        """The ids that `exclude` lists and the output still holds."""
        return self._cached("gone", [FEATURES], partial(withheld, self.job), list_stamp(self.job))

    def search(
        self, text: str | None, like: Sequence[str | Path], where: str | None, top: int, with_human_labels: bool = True
    ) -> list[Hit]:
        job, detectors = self.job, self.detectors
        if not 1 <= top <= MAX_LISTED:
            raise InputError(f"top is {top}: give a number from 1 to {MAX_LISTED:,}.")
        if not (like or (text and text.strip())):
            raise InputError("The search needs a query, or examples: give `--like ID_OR_FILE`.")
        index = self._cached("index", [SEARCH_INDEX], partial(open_index, job)) if is_current(job, detectors) else None
        query, extended = self._parse(text, like, index)
        chosen = extended.only(query.columns)
        chosen = chosen.by_best_segment() if detectors.on_segments else chosen
        human_labels = stored_human_labels(job) if with_human_labels else None
        rank = partial(_rank, query, chosen, top, self.gone)
        # The index ranks single segments, so it would miss a video that meets an AND's parts in different ones.
        is_indexed = query.is_any_of or not detectors.on_segments
        # A parent's best items may be any descendant's, and the index takes only so many directions.
        below = _descendants(chosen)
        if index and is_indexed and (not below or (query.is_any_of and len(below) <= _MOST_DESCENDANTS)):
            found = rank(self._shortlisted(index, query, chosen, top, human_labels, where))
        else:
            only = self._cached("filter", [ITEMS], partial(_filtered, job, where), where) if where else None
            scratch = job.scratch if top > _MOST_COLLECTED else None
            found = take_items(job, chosen, human_labels, rank, scratch, only, display=True)
        return self._hits(_best(found, top), query, extended, human_labels)

    def _shortlisted(
        self,
        index: Index,
        query: Query,
        detectors: Detectors,
        top: int,
        human_labels: StoragePath | None,
        where: str | None,
    ) -> Batches:
        """Reads the index's candidates, and the items that have a human label for one of the concepts."""
        from well_spark.query.quantisation import directions_of, rotated  # FAISS is slow to import

        kept = None
        if where:
            kept = self._cached("kept", [ITEMS, SEARCH_INDEX], lambda: index.among(_filtered(self.job, where)), where)
        if len(gone := self.gone):
            kept = ~index.among(gone) & (True if kept is None else kept)
        directions = directions_of(query, dict(zip(query.columns, detectors.directions[0], strict=True)))
        directions += _descendants(detectors)
        # The more items, the nearer the best lie to one another.
        count = round(max(SHORTLIST, SHORTLIST_EACH * top, 2 * len(index) ** 0.5) / min(len(directions), 3))
        positions = index.shortlist(rotated(np.array(directions)), count, kept)
        if human_labels:
            find = partial(self._labelled_positions, index, detectors)
            labelled = self._cached("labelled", [HUMAN_LABELS, SEARCH_INDEX], find, detectors.concepts)
            positions = np.union1d(positions, labelled if kept is None else labelled[kept[labelled]])
        unused = [] if has_words(self.job) else ["words", "matches"]
        batches = (batch.drop_columns(unused) for batch in index.items(positions))
        if not human_labels:
            return batches
        return map(self._cached("human_labels", [HUMAN_LABELS], partial(join_human_labels, human_labels)), batches)

    @property
    def training_items(self) -> TrainingItems | None:
        load = partial(TrainingItems.of, self.job, gone := self.gone)
        return self._cached("training", [NEGATIVE_SAMPLE, DETECTORS], load, gone)

    def _cached(self, name: str, sources: Sequence[Artefact[Any]], make: Callable[[], Value], *more: object) -> Value:
        """Keeps a value until a run replaces one of its `sources`, or `more` changes."""
        key = [self.job.has(one) and self.job.manifest(one).key for one in sources], more
        if self._cache.get(name, (None,))[0] != key:
            self._cache.pop(name, None)  # first, so that two are never held
            self._cache[name] = key, make()
        return self._cache[name][1]

    def _labelled_positions(self, index: Index, detectors: Detectors) -> Ints:
        rows = rows_in(read_whole(self.job.folder(HUMAN_LABELS), ["id", "concept"]))
        known = {*detectors.columns, *(detectors.relatives.columns if detectors.relatives else ())}
        ids = {row["id"] for row in rows if name_key(row["concept"]) in known}
        return np.flatnonzero(index.among(pa.array(ids, pa.string())))

    def _parse(self, text: str | None, like: Sequence[str | Path], index: Index | None) -> tuple[Query, Detectors]:
        """Returns the query, and the detectors with one more for each phrase and for the examples."""
        detectors, parts = self.detectors, list[Query | int]()
        if text and text.strip():
            _refuse_other_options(text, detectors)
            if detectors.zero_shot_head:
                query, phrases = parse_free_query(text, detectors.concepts)
            else:
                query, phrases = parse_query(text, detectors.concepts), []
            if phrases:
                side = self._cached("text", [DETECTORS], partial(TextSide, detectors.catalogue.features))
                detectors = detectors.with_phrases(side.embed({one: [one] for one in phrases}))
            parts.append(query)
        if like:
            parts.append(len(detectors.bias))
            examples = self._examples(like, index)
            detectors = detectors.with_examples(examples, self._cached("sample", [DETECTORS], self._sample))
        return Query("and", tuple(parts)), detectors

    def _examples(self, like: Sequence[str | Path], index: Index | None) -> Floats:
        """Returns each example's projected features. A name is tried as an id, as a file, and as a moment."""
        if len(like) > MAX_EXAMPLES:
            raise InputError(f"{len(like):,} examples; the limit is {MAX_EXAMPLES:,}. Give fewer.")
        detectors, ids = self.detectors, pa.array([one for one in like if isinstance(one, str)], pa.string())
        ids = ids.filter(pc.invert(pc.is_in(ids, self.gone)))
        table, found = features_for(self.job, detectors), dict[str | Path, bags.Bags]()
        batches = index.items(np.flatnonzero(index.among(ids))) if index else table.take(iter, ids)
        for items in items_in(detectors, batches):
            found |= {item: items.rows.take(np.array([at])) for at, item in enumerate(items.id.to_pylist())}
        files = {one: Path(one).expanduser() for one in like if one not in found}
        found |= {one: self._moment(str(one)) for one, path in files.items() if not path.is_file()}
        files = {one: path for one, path in files.items() if one not in found}
        extracted = segments_of(detectors, [*files.values()]) if files else ()
        for given, (path, segments) in zip(files, extracted, strict=True):
            if isinstance(segments, str):
                raise InputError(f"{path}: {segments}. Give a whole video or image file.")
            found[given] = detectors.project(segments)
        return np.array([found[one].rows.mean(axis=0) for one in like])

    def _moment(self, given: str) -> bags.Bags:
        """Returns the projected segments of `ID#t=START,END`, which is how a media fragment names a span."""
        job, detectors, parsed = self.job, self.detectors, _FRAGMENT.fullmatch(given)
        if parsed and job.has(TIMELINES):
            batches = timelines_for(job, detectors).take(iter, pa.array([parsed["id"]]))
            for segments, *_ in items_in(detectors, without(self.gone, batches)):
                starts, ends = segments.spans.astype(float).round(3).T
                if not (within := (ends > float(parsed["start"])) & (starts < float(parsed["end"]))).any():
                    raise InputError(f'`--like`: "{given}" names no part of a video. Correct its start and end.')
                return bags.Bags(segments.rows[within])
        raise InputError(f'`--like`: "{given}" is neither an item\'s id nor a file. Correct it.')

    def _sample(self) -> Floats:
        """Returns some items' projected features, which show how similar two random items are."""
        detectors = self.detectors
        batches = features_for(self.job, detectors).head()
        return np.vstack([unpack(batch["vector"], detectors.weights.shape[1]).rows for batch in islice(batches, 8)])

    def _hits(
        self, best: list[pa.RecordBatch], query: Query, detectors: Detectors, human_labels: StoragePath | None
    ) -> list[Hit]:
        rows = list(rows_in(batch.select(["id", "probability", "title", "file"]) for batch in best))
        pairs = [(row["id"], 0) for row in rows]
        if detectors.on_segments:
            moments = moments_in(pairs, detectors, query, iter(best))
        else:
            moments = moments_of(self.job, pairs, detectors, query, human_labels)
        return [Hit(**row, **moments[pair]) for row, pair in zip(rows, pairs, strict=True)]


def _descendants(detectors: Detectors) -> list[Floats]:
    """The directions of all the concepts below these."""
    if not (family := detectors.family):
        return []
    below = {family.members.columns[one] for key in detectors.columns for one in family.below.get(key, ())}
    return [*family.members.directions[0][sorted(below)]]


def _filtered(job: Job, where: str) -> pa.Array:
    from well_spark.query.filter_items import filtered  # DuckDB is slow to import

    return filtered(job, where)


def _refuse_other_options(text: str, detectors: Detectors) -> None:
    """Refuses a filter or a file name in the query. As a phrase it would give misleading results."""
    try:
        parse_query(text, detectors.concepts)
    except InputError:
        bare = re.sub(r'(?<!\S)"[^"]*"(?!\s*[<>=!])', " x ", text)
        if _FILTER.search(bare):
            raise InputError(f'The search "{text[:200]}" holds a filter. Give that part as `--where`.') from None
        if any("." in word[1:] and extension(word) in MEDIA for word in bare.split()):
            raise InputError(f'The search "{text[:200]}" names a file. Give that as `--like`.') from None


def _rank(query: Query, detectors: Detectors, top: int, gone: pa.Array, batches: Batches) -> Batches:
    def probabilities(items: Items) -> Floats:
        found = decide_by_moment(detectors, items).probability_with_text
        if not detectors.concepts[-1]:  # examples use the cosine, or a longer vector would outrank the example itself
            cosines = unit(items.rows.rows[:, :width]) @ detectors.weights[-1, :width]
            slope, intercept, _ = detectors.curves[:, -1].astype(float)
            found[:, -1] = expit(slope * np.maximum.reduceat(cosines, items.rows.starts[:-1]) + intercept)
        return query.probability(dict(zip(query.columns, found.T, strict=True)))

    def scored(batch: pa.RecordBatch) -> pa.RecordBatch:
        found = [*map(probabilities, items_in(detectors, iter([batch]), 4096))]
        return batch.append_column("probability", pa.array(np.concatenate(found)))

    width = detectors.preprocessing.dimensions
    yield from _best(map(scored, filter(len, without(gone, batches))), top)


def _best(batches: Batches, top: int) -> list[pa.RecordBatch]:
    best = list[pa.RecordBatch]()
    for batch in filter(len, batches):
        both = pa.Table.from_batches([*best, batch])
        order = pc.select_k_unstable(both, top, [("probability", "descending"), ("id", "ascending")])
        best = both.take(order).combine_chunks().to_batches()
    return best
