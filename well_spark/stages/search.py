"""search: the best items for a combination of concepts."""

import logging
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from well_spark.decisions import decide
from well_spark.detectors import Detectors
from well_spark.learning.arrays import Floats
from well_spark.media.meanings import TextSide
from well_spark.spark.cluster import Batches
from well_spark.spark.scoring import items_in
from well_spark.stages.detectors import check_fit, has_words, load_detectors, take_items
from well_spark.stages.job import Job
from well_spark.stages.match.items import captions
from well_spark.stages.moments import best_moments
from well_spark.stages.pairs import MARKS
from well_spark.text.query import Query, parse_free_query, parse_query

_MOST_COLLECTED = 1000  # hits from each task
_FOUND = pa.schema({"id": pa.string(), "chance": pa.float64()})
log = logging.getLogger(__name__)


class Hit(NamedTuple):
    id: str
    probability: float
    time: float | None  # of the keyframe that fits best
    file: str | None
    title: str | None
    start: float | None
    end: float | None


def search(job: Job, text: str, top: int, with_marks: bool = True) -> list[Hit]:
    """Over all items, scored afresh: `scores` may hold only the test items, or only the best."""
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    on_segments = detectors.on_segments
    query, detectors = understand(text, detectors)
    detectors = detectors.by_best_segment() if on_segments else detectors
    marks, rank = job.folder(MARKS) if with_marks and job.has(MARKS) else None, partial(_rank, query, detectors, top)
    best = _best(
        take_items(job, detectors, has_words(job), marks, rank, job.scratch if top > _MOST_COLLECTED else None), top
    )

    ids = best["id"].combine_chunks()
    moments = best_moments(job, dict.fromkeys(ids.to_pylist(), (0,)), detectors, partial(combined, query))
    titles = {item: one["title"] or one["text"] for item, one in captions(job, ids).items()}
    hits = []
    for item, chance in zip(*best.to_pydict().values(), strict=True):
        time, file, start, end = map(moments.get((item, 0), {}).get, ("time", "file", "start", "end"))
        hits.append(Hit(item, chance, time, file, titles.get(item), start, end))
    return hits


def understand(text: str, detectors: Detectors) -> tuple[Query, Detectors]:
    """The query, and a detector for each of its columns."""
    if detectors.meaning is None:
        query = parse_query(text, detectors.concepts)
    else:
        query, phrases = parse_free_query(text, detectors.concepts)
        if phrases:
            detectors = detectors.with_phrases(
                TextSide(detectors.catalogue.features).embed({one: [one] for one in phrases})
            )
    return query, detectors.only(query.columns)


def combined(query: Query, chances: Floats) -> Floats:
    return query.chance(dict(zip(query.columns, chances.T, strict=True)))


def _rank(query: Query, detectors: Detectors, top: int, batches: Batches) -> Batches:
    chances = ((items.id, combined(query, decide(detectors, items).chance)) for items in items_in(detectors, batches))
    yield from _best((pa.record_batch(list(columns), _FOUND) for columns in chances), top).to_batches()


def _best(batches: Batches, top: int) -> pa.Table:
    best = _FOUND.empty_table()
    for batch in batches:
        best = pa.Table.from_batches([*best.to_batches(), batch]).sort_by(
            [("chance", "descending"), ("id", "ascending")]
        )[:top]
    return best
