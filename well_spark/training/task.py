"""What an executor does: hands the learner one block of concepts. And what the driver makes of the results."""

import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from threadpoolctl import threadpool_limits

from well_spark.dataframes.cluster import Batches, SharedFile
from well_spark.dataframes.hashing import UPLOAD_KEYS
from well_spark.learning.arrays import Ints, lowest
from well_spark.learning.detector.labels import Labels, Mentions
from well_spark.learning.label_model.model import Observed
from well_spark.learning.metrics import Iteration
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.preprocessing.step import ConceptContext, Preprocessing
from well_spark.learning.settings import Settings, TrainSettings
from well_spark.learning.zero_shot.rivals import ZeroShot
from well_spark.model.detectors import ConceptRecord
from well_spark.model.vectors import unpack
from well_spark.text.settings import SPEECH
from well_spark.training.assembly import Trained
from well_spark.training.census import LabelCounts
from well_spark.training.curves import Curves

_FEWEST_MISSING, _MOST_MISSING = 20, 1000
_FEWEST_NOTED = 20  # labels of a bulk upload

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


class Training(NamedTuple):
    settings: TrainSettings
    seed: int
    zero_shots: Mapping[str, ZeroShot]
    questions: int = 0
    warm: Mapping[str, float] = {}  # the C of each concept's earlier detector
    keys: Mapping[str, str] = {}  # to store with each concept's result

    def of(self, concepts: Iterable[LabelCounts], preprocessing: Preprocessing) -> "BlockTask":
        def context(one: LabelCounts) -> ConceptContext:
            found = ConceptContext.of(
                one.concept, one.matches, one.has_enough, preprocessing, self.zero_shots.get(one.concept)
            )
            return found._replace(c=self.warm.get(one.concept))

        told = {one.concept: (context(one), self.keys.get(one.concept)) for one in concepts}
        return BlockTask(told, self.settings, self.seed, self.questions)


@dataclass(frozen=True)
class BlockTask:
    concepts: dict[str, tuple[ConceptContext, str | None]]  # each with its key
    settings: Settings
    seed: int
    questions: int

    def on_executor(self, negative_sample: list[SharedFile], population: int, batches: Batches) -> Batches:
        if held := list(batches):
            context, mapped = (
                TaskContext.get(),
                NegativeSample.mapped([file.path() for file in negative_sample], population),
            )
            yield from self.train(pa.Table.from_batches(held), mapped, max(1, int(context.cpus())) if context else 1)

    def train(self, block: pa.Table, negative_sample: NegativeSample, threads: int) -> Batches:
        """From rows of INPUT to a RESULT for each concept."""
        from well_spark.learning.detector.learner import Evidence, fit_concept  # numba is slow to import

        labels = block.drop_columns("vector").filter(pc.field("concept").is_valid())
        place = pc.index_in(labels["id"], pc.if_else(pc.is_valid(block["vector"]), block["id"], None).combine_chunks())
        # Sorted, since the order of a shuffle's rows must not change a detector.
        labels = labels.append_column("place", place).sort_by([("concept", "ascending"), ("id", "ascending")])
        names, counts = (part.to_pylist() for part in pc.value_counts(labels["concept"]).flatten())
        vectors = block["vector"].combine_chunks()

        def train_one(name: str, end: int, count: int) -> pa.RecordBatch:
            own = labels.slice(end - count, count)
            kept, masked = own.filter(own["kept"]), own["row"].drop_null().to_numpy()
            said, (context, key) = None, self.concepts[name]
            if len(negative_sample.starts):
                told = zip(kept["times"].to_pylist(), kept["field"].to_pylist(), strict=True)
                said = np.fromiter(
                    (Mentions(times, field == SPEECH) if times else None for times, field in told), object
                )
            confidence, trusted = kept["confidence"].to_numpy(), kept["trusted"].to_numpy()
            expansion, field, *sources = (_codes(kept[one]) for one in ("expansion", "field", *UPLOAD_KEYS))
            known = Labels(np.arange(len(kept)), confidence, trusted, expansion, field, said, *sources)
            places = kept["row"].fill_null(-1).to_numpy()
            outside = unpack(vectors.take(kept["place"].filter(places < 0).combine_chunks()), negative_sample.width)
            evidence = Evidence(context, known, places, outside, masked)
            fitted = fit_concept(name, evidence, negative_sample, self.settings, self.seed, self.questions)
            trained = Trained.of(name, context.matches, known, places, fitted)
            row: dict[str, Any] = trained._asdict() | {"concept": name, "record": trained.record.model_dump_json()}
            row |= {
                "observed": trained.observed.as_numbers(),
                "bulk": len(fitted.bulk),
                "bulk_id": kept["id"][int(fitted.bulk[len(fitted.bulk) // 2])].as_py() if len(fitted.bulk) else None,
                "key": key,
                "digest": np.bitwise_xor.reduce(kept["stamp"].to_numpy()),
                "label_ids": kept["id"].to_pylist(),
            }
            return pa.RecordBatch.from_pylist([row | _summary(fitted, masked)], RESULT)

        with threadpool_limits(1), ThreadPoolExecutor(threads) as workers:
            yield from workers.map(train_one, names, accumulate(counts), counts)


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
        "questions": fitted.questions.tolist(),
        "belief": fitted.belief.tolist(),
        "plausibility": fitted.plausibility.tolist(),
        "missing_rows": unmatched[best].tolist(),
        "missing_scores": scores[best].tolist(),
        "missing_probabilities": fitted.calibration.probabilities(scores[best]).tolist(),
    }


def trained_of(row: dict[str, Any]) -> Trained:
    record, weights = ConceptRecord.model_validate_json(row["record"]), np.asarray(row["weights"], np.float32)
    places, known = np.array(row["places"], np.int32), np.array(row["known"], np.int8)
    return Trained(
        record, weights, row["bias"], places, known, Observed.from_numbers(np.asarray(row["observed"], np.float32))
    )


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
