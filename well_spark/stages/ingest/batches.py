"""How `extract` divides its files into durable batches, and those into tasks."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_FILES_A_CORE, _BYTES_A_CORE = 2000, 2e9  # in a bucket
_MOST_NAMED = 50_000  # files of a batch, where their names pass through the driver
_FILES_A_TASK, _BYTES_A_TASK = 48, 1e8  # short tasks end together, and tell how far the stage has come
_WAVES = 4  # of tasks, at least
# A GPU is idle while a batch is stored and while a task starts, so neither is to be much shorter than this.
_BATCH_SECONDS, _TASK_SECONDS = 120, 5


class Batch(NamedTuple):
    first: int  # of the buckets that files are hashed into
    last: int
    files_before: float
    files: float
    tasks: int


@dataclass(frozen=True)
class BatchPlan:
    """The first batch suits a CPU. Where that goes fast, as on a GPU, the later batches and their tasks are larger."""

    files: int
    size: int  # bytes
    cores: int
    slots: int  # tasks that run at once
    is_local: bool

    @property
    def buckets(self) -> int:
        by_count = self.files / min(_MOST_NAMED, self.cores * _FILES_A_CORE)
        return math.ceil(max(by_count, min(self.files, self.size / self.cores / _BYTES_A_CORE)))

    def __iter__(self) -> Iterator[Batch]:
        """It takes the time until it is asked for the next batch to be that of the last."""
        first, seconds = 0, math.inf  # for a bucket
        while (left := self.buckets - first) > 0:
            each = self.files / self.buckets
            count = max(1, int(min(left, _BATCH_SECONDS / seconds, math.inf if self.is_local else _MOST_NAMED / each)))
            started = time.monotonic()
            yield Batch(first, first + count - 1, first * each, count * each, self._tasks(count, count * seconds))
            first, seconds = first + count, max(time.monotonic() - started, 1e-3) / count

    def _tasks(self, buckets: int, seconds: float) -> int:
        if self.slots < self.cores:  # each task then spreads its files over several cores by itself
            return self.slots
        short = max(self.files / _FILES_A_TASK, min(self.files, self.size / _BYTES_A_TASK)) * buckets / self.buckets
        return max(_WAVES * self.slots, math.ceil(min(short, self.slots * seconds / _TASK_SECONDS)))
