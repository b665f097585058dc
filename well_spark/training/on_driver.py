"""Fits concepts on this machine, in threads or in worker processes, from labels in an Arrow table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from joblib import Parallel, delayed

from well_spark.core.hashing import sampling_keys
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.training.blocks import LabelCounts, best_of_each, pack_blocks
from well_spark.training.sample import Sample
from well_spark.training.task import BlockTask

# Python's own work is a quarter of a fit, and only one thread at a time can do it. So more threads only wait.
MOST_THREADS = 4
FEWEST_PAIRS_FOR_PROCESSES = 5_000_000  # negatives times concepts. Fewer are fitted before processes have started


@dataclass(frozen=True)
class DriverLabels:
    rows: pa.Table  # as `task.INPUT`, without `kept` and `vector`, and sorted by concept
    sample: Sample
    workers: int
    # The `id, vector` of some items. It is not needed where the negative sample holds all of them.
    projected: Callable[[pa.Array], pa.Table] | None = None

    def counts(self) -> list[LabelCounts]:
        names, sizes = (part.to_pylist() for part in pc.value_counts(self.rows["concept"]).flatten())
        confidence, trusted, stamp = (self.rows[name].to_numpy() for name in ("confidence", "trusted", "stamp"))
        is_sampled, starts = np.asarray(self.rows["row"].is_valid()), np.cumsum([0, *sizes])[:-1]
        sums = (
            np.add.reduceat(one, starts, dtype=int) for one in (confidence > 0, is_sampled, trusted > 0, trusted < 0)
        )
        digests = (np.bitwise_xor.reduceat(one, starts) for one in (stamp, stamp * (is_sampled | (trusted != 0))))
        return list(map(LabelCounts, names, sizes, *(column.tolist() for column in (*sums, *digests))))

    def fit(self, task: BlockTask, add: Callable[[Any], None]) -> None:
        counts, negative_sample = task.counts, self.sample.negative_sample
        is_large = len(counts) * len(negative_sample.rows) >= FEWEST_PAIRS_FOR_PROCESSES
        processes = self.workers if self.workers > MOST_THREADS and is_large else 1
        threads = min(self.workers // processes, MOST_THREADS)
        blocks = pack_blocks(counts, self.sample, task.settings, slots=processes, most_concepts=len(counts))
        calls = (
            delayed(_fit)(task.only(names), self._block(task, names), negative_sample, threads) for names in blocks
        )
        # joblib maps the negative sample into each process from one shared file.
        for results in Parallel(processes, return_as="generator", pre_dispatch="n_jobs", batch_size=1)(calls):
            add(results)

    def _block(self, task: BlockTask, names: list[str]) -> pa.Table:
        labels = self.rows.filter(pc.field("concept").isin(names))
        kept, masked = labels, labels[:0]
        if cap := task.cap:
            tied = labels.append_column("tie", [sampling_keys(labels["id"], task.seed, "cap")])
            kept = pa.Table.from_batches(best_of_each(cap, iter(tied.to_batches())), tied.schema).drop_columns("tie")
            masked = labels.filter(labels["row"].is_valid())
        outside = kept["id"].filter(kept["row"].is_null()).unique()
        parts = [
            kept.append_column("kept", pa.repeat(True, len(kept))),
            masked.append_column("kept", pa.repeat(False, len(masked))),
            # A row without an item brings a concept to the task even if it has no labels.
            pa.table({"concept": names, "kept": [False] * len(names), "vector": pa.nulls(len(names), pa.binary())}),
            *([self.projected(outside)] if self.projected and len(outside) else []),
        ]
        return pa.concat_tables(parts, promote_options="default")


def _fit(task: BlockTask, block: pa.Table, negative_sample: NegativeSample, threads: int) -> list[pa.RecordBatch]:
    return [*task.train(block, negative_sample, threads)]
