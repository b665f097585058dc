"""search: the best items for a combination of concepts."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import functions as F

from well_spark.detectors import Detectors
from well_spark.learning.arrays import Floats
from well_spark.media.meanings import TextSide
from well_spark.spark.cluster import Batches, to_arrow
from well_spark.spark.scoring import Items, Work, items_of, map_items, scores_of
from well_spark.stages.captions import captions
from well_spark.stages.detectors import check_fit, load_detectors
from well_spark.stages.job import Job
from well_spark.stages.moments import best_moments, chances_of
from well_spark.stages.score import has_own_words, texts_of
from well_spark.storage.parquet_files import Piece, pieces_of, read_pieces
from well_spark.storage.pooled import pooled_features, table_of
from well_spark.storage.tables import is_near
from well_spark.text.query import Query, parse_free_query, parse_query
from well_spark.text.terms import EXPANSIONS

_MOST_WORDS_HERE = 2**26  # stored bytes; they are held in memory
_BEST_FIRST = [("chance", "descending"), ("id", "ascending")]
_OWN_WORDS = pa.schema({"words": pa.string(), "named": pa.list_(pa.string()), "spoken": pa.list_(pa.string())})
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


def search(job: Job, text: str, top: int) -> list[Hit]:
    """Over all items, scored afresh: `scores` may hold only the test items, or only the best."""
    detectors = load_detectors(job)
    for note in check_fit(job, detectors):
        log.warning(note)
    on_segments = detectors.on_segments
    query, detectors = understand(text, detectors)
    detectors = detectors.by_best_segment() if on_segments else detectors
    best = _best(job, detectors, partial(_rank, query, detectors, top), top)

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


def _rank(query: Query, detectors: Detectors, top: int, batches: Iterator[Items]) -> Batches:
    best = _FOUND.empty_table()
    for ids, scores, informed, spoken in map(partial(scores_of, detectors), batches):
        rows = pa.table(
            {
                "id": ids,
                "chance": combined(query, chances_of(detectors, scores if informed is None else informed, spoken)),
            },
            _FOUND,
        )
        best = pa.concat_tables([best, rows]).sort_by(_BEST_FIRST)[:top]
    yield from best.to_batches()


def _best(job: Job, detectors: Detectors, rank: Work, top: int) -> pa.Table:
    table = table_of(job.output, detectors.on_segments)
    folder, has_words = job.output.folder(table.name), has_own_words(job, detectors)
    if not is_near(folder) or (has_words and not is_near(job.output.folder("items"), _MOST_WORDS_HERE)):
        texts = texts_of(job) if has_words else None
        ranked = map_items(
            pooled_features(job.output, detectors.on_segments), None, texts, detectors, rank, "id string, chance double"
        )
        return to_arrow(ranked.orderBy(F.desc("chance"), "id").limit(top))
    own = _own_words(job) if has_words else None

    def rank_piece(piece: Piece) -> list[pa.RecordBatch]:
        batches = table.read([piece])
        return list(rank(items_of(detectors, batches if own is None else (_beside(one, own) for one in batches))))

    with ThreadPoolExecutor(cpu_count()) as threads:
        found = [batch for batches in threads.map(rank_piece, pieces_of(folder.files())) for batch in batches]
    return pa.Table.from_batches(found, _FOUND).sort_by(_BEST_FIRST)[:top]


def _own_words(job: Job) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for batch in read_pieces(
        pieces_of(job.output.folder("items").files()), ["id", "words", "matches", "problem"], None, 4096
    ):
        for row in batch.filter(batch["problem"].is_null()).to_pylist():
            own = found.setdefault(row["id"], {"words": "", "named": [], "spoken": []})
            direct = [one for one in row["matches"] if one["score"] > 0 and one["matcher"] not in EXPANSIONS]
            own["words"] += f" {row['words']}"
            own["named"] += [one["concept"] for one in direct]
            own["spoken"] += [one["concept"] for one in direct if one.get("times")]
    return found


def _beside(batch: pa.RecordBatch, own: dict[str, dict[str, Any]]) -> pa.RecordBatch:
    texts = pa.RecordBatch.from_pylist([own.get(item, {}) for item in batch["id"].to_pylist()], _OWN_WORDS)
    return pa.record_batch([*batch.columns, *texts.columns], [*batch.schema.names, *texts.schema.names])
