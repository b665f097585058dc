"""Fits one block of concepts, in a Spark task or on the driver, and reads the rows that result."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from well_spark.core.hashing import UPLOAD_KEYS
from well_spark.learning.arrays import Ints, lowest
from well_spark.learning.detector.labels import Labels, Mentions
from well_spark.learning.label_model.model import Observed
from well_spark.learning.metrics import Iteration
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.preprocessing.step import ConceptContext
from well_spark.learning.settings import TrainSettings
from well_spark.model.detectors import ConceptRecord
from well_spark.model.vectors import unpack
from well_spark.text.settings import SPEECH
from well_spark.training.assembly import Trained
from well_spark.training.blocks import LabelCounts
from well_spark.training.curves import Curves

_FEWEST_MISSING, _MOST_MISSING = 20, 1000
_FEWEST_NOTED = 20  # labels of a bulk upload

# A row is a label, or an item's packed `vector`. `row` is the item's place in the negative sample, if it has one.
INPUT = (
    *("id", "concept", "confidence", "expansion", "field", "times", "trusted", "row", "kept", "stamp", "vector"),
    *UPLOAD_KEYS,
)
RESULT = pa.schema(
    {
        "concept": pa.string(),
        "finished_at": pa.int64(),
        "record": pa.string(),
        "weights": pa.list_(pa.float32()),
        "bias": pa.float64(),
        "places": pa.list_(pa.int32()),
        "known": pa.list_(pa.int8()),
        "observed": pa.list_(pa.float32()),
        "bulk": pa.int32(),  # labels that did not count, since they came in bulk
        "bulk_id": pa.string(),  # the item of one of them
        "history": pa.list_(pa.struct(dict.fromkeys(Iteration._fields, pa.float64()))),
        "key": pa.string(),
        "digest": pa.int64(),  # of the stamps of the labels that it learned from
        "base": pa.list_(pa.float32()),
        "stopped_at": pa.int32(),
        "questions": pa.list_(pa.int32()),
        "label_ids": pa.list_(pa.string()),
        "belief": pa.list_(pa.float32()),
        "plausibility": pa.list_(pa.float32()),
        "missing_rows": pa.list_(pa.int32()),
        "missing_scores": pa.list_(pa.float32()),
        "missing_probabilities": pa.list_(pa.float64()),
    }
)
FOR_THE_DRIVER = RESULT.names[:11]  # the others grow with the items
JUDGED = {"label_ids": "id", "belief": "weight", "plausibility": "plausibility"}  # its lists, as the audit names them


class ConceptTask(NamedTuple):
    counts: LabelCounts
    context: ConceptContext
    key: str | None = None  # to store with the result


@dataclass(frozen=True)
class BlockTask:
    concepts: dict[str, ConceptTask]
    settings: TrainSettings
    seed: int
    questions: int

    @property
    def counts(self) -> list[LabelCounts]:
        return [one.counts for one in self.concepts.values()]

    @property
    def cap(self) -> int | None:
        """The most labels that a concept may keep, if any concept has more."""
        return max((one.kept for one in self.counts if one.labels > one.kept), default=None)

    def only(self, names: Iterable[str]) -> "BlockTask":
        return replace(self, concepts={name: self.concepts[name] for name in names})

    def train(self, block: pa.Table, negative_sample: NegativeSample, threads: int) -> Iterator[pa.RecordBatch]:
        """From rows of INPUT to a row of RESULT for each concept."""
        labels = block.drop_columns("vector").filter(pc.field("concept").is_valid())
        place = pc.index_in(labels["id"], pc.if_else(pc.is_valid(block["vector"]), block["id"], None).combine_chunks())
        # Sorted, since the order of a shuffle's rows must not change a detector.
        labels = labels.append_column("place", place).sort_by([("concept", "ascending"), ("id", "ascending")])
        names, counts = (part.to_pylist() for part in pc.value_counts(labels["concept"]).flatten())
        parts = (labels.slice(end - count, count) for end, count in zip(accumulate(counts), counts, strict=True))
        with threadpool_limits(1), ThreadPoolExecutor(threads) as workers:
            yield from workers.map(partial(self._fit, negative_sample, block["vector"].combine_chunks()), names, parts)

    def _fit(self, negative_sample: NegativeSample, vectors: pa.Array, name: str, rows: pa.Table) -> pa.RecordBatch:
        from well_spark.learning.detector.fitting import Evidence, fit_concept  # numba is slow to import

        (_, context, key), kept = self.concepts[name], rows.filter(rows["kept"]).combine_chunks()
        labels, masked = _labels(kept, len(negative_sample.starts) > 0), rows["row"].drop_null().to_numpy()
        places = kept["row"].fill_null(-1).to_numpy()
        outside = unpack(vectors.take(kept["place"].filter(places < 0).combine_chunks()), negative_sample.width)
        importance = kept["weight"].to_numpy() if "weight" in kept.column_names else 1.0
        evidence = Evidence(context, labels, places, outside, masked, importance)
        fitted = fit_concept(name, evidence, negative_sample, self.settings, self.seed, self.questions)

        terms = [*map(str, kept["expansion"].drop_null().unique().to_pylist())]  # in the order of their codes
        trained = Trained.of(name, context.matches, labels, places, fitted, terms)
        row = trained._asdict() | _summary(fitted, masked)
        row |= {
            "concept": name,
            "record": trained.record.model_dump_json(),
            "observed": trained.observed.as_numbers(),
            "bulk": len(fitted.bulk),
            "bulk_id": kept["id"][int(fitted.bulk[len(fitted.bulk) // 2])].as_py() if len(fitted.bulk) else None,
            "key": key,
            "digest": np.bitwise_xor.reduce(kept["stamp"].to_numpy()),
            "label_ids": kept["id"].combine_chunks(),
        }
        return pa.record_batch([_cell(row[field.name], field.type) for field in RESULT], RESULT)


def _labels(kept: pa.Table, is_timed: bool) -> Labels:
    mentions = None
    if is_timed:
        spoken = zip(kept["times"].to_pylist(), kept["field"].to_pylist(), strict=True)
        mentions = np.fromiter((Mentions(times, field == SPEECH) if times else None for times, field in spoken), object)
    expansion, field, text, uploader = (_codes(kept[one]) for one in ("expansion", "field", *UPLOAD_KEYS))
    confidence, trusted = kept["confidence"].to_numpy(), kept["trusted"].to_numpy()
    return Labels(np.arange(len(kept)), confidence, trusted, expansion, field, mentions, text, uploader)


def _cell(value: Any, kind: pa.DataType) -> pa.Array:
    """An array becomes a list without a Python object for each entry, which would hold the interpreter's lock."""
    if isinstance(value, np.ndarray | pa.Array):
        return pa.ListArray.from_arrays([0, len(value)], pa.array(value).cast(kind.value_type))
    return pa.array([value], kind)


def _codes(column: pa.ChunkedArray) -> Ints:
    return column.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy() + 1


def _summary(fitted: Any, masked: Ints) -> dict[str, Any]:
    unmatched = np.delete(np.arange(seen := len(fitted.sample_scores)), masked[masked < seen])
    scores = fitted.sample_scores[unmatched]
    count = np.clip(np.count_nonzero(scores >= fitted.calibration.threshold), _FEWEST_MISSING, _MOST_MISSING)
    best = lowest(-scores, int(count))
    return {
        "finished_at": int(time.time() * 1000),
        "history": [dict(zip(Iteration._fields, map(float, point), strict=True)) for point in fitted.history],
        "stopped_at": int(fitted.stopped_at),
        "base": fitted.base,
        "questions": fitted.questions,
        "belief": fitted.belief,
        "plausibility": fitted.plausibility,
        "missing_rows": unmatched[best],
        "missing_scores": scores[best],
        "missing_probabilities": fitted.calibration.probabilities(scores[best]),
    }


def rows_in(results: pa.Table | pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """Each row of some columns of RESULT. Its lists are arrays, which take an eighth of the memory of Python's."""
    lists = [one.name for one in results.schema if pa.types.is_list(one.type) and one.name != "history"]
    arrays = {name: results[name].to_numpy(zero_copy_only=False) for name in lists}
    for at, row in enumerate(results.drop_columns(lists).to_pylist()):
        yield row | {name: column[at] for name, column in arrays.items()}


def trained_of(row: dict[str, Any]) -> Trained:
    record, observed = ConceptRecord.model_validate_json(row["record"]), Observed.from_numbers(row["observed"])
    return Trained(record, row["weights"], row["bias"], row["places"], row["known"], observed)


def bulk_note(rows: Iterable[dict[str, Any]]) -> str | None:
    """Names the largest bulk uploads."""
    found = sorted(
        (row for row in rows if row["bulk"] >= _FEWEST_NOTED), key=lambda row: (-row["bulk"], row["concept"])
    )
    named = [f'{row["bulk"]:,} for "{row["concept"]}", such as that of item "{row["bulk_id"]}"' for row in found[:3]]
    return (
        f"Labels that came in bulk, on near copies of one picture or from one uploader or text, count as a few: "
        f"{'; '.join(named)}{f'; and some for {len(found) - 3:,} more concepts' * (len(found) > 3)}. "
        "They have a weight of 0 in the audit."
        if found
        else None
    )


def curves_of(row: dict[str, Any]) -> Curves:
    return Curves(row["concept"], row["finished_at"], row["history"])
