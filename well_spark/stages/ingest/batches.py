"""How `extract` divides its files into durable batches, and those into tasks."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_FILES_PER_CORE, _BYTES_PER_CORE = 2000, 2e9  # in a bucket
_MAX_REMOTE_FILES = 50_000  # in a batch, because their names pass through the driver
_FILES_PER_TASK, _BYTES_PER_TASK = 48, 1e8  # short tasks finish together, and report progress often
_WAVES = 4  # each slot gets at least this many tasks
# A GPU is idle while a batch is stored and while a task starts, so neither is to be much shorter than this.
_BATCH_SECONDS, _TASK_SECONDS = 120, 5


class Batch(NamedTuple):
    first: int  # files are hashed into buckets, and a batch is a range of them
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
        by_count = self.files / min(_MAX_REMOTE_FILES, self.cores * _FILES_PER_CORE)
        return math.ceil(max(by_count, min(self.files, self.size / self.cores / _BYTES_PER_CORE)))

    def __iter__(self) -> Iterator[Batch]:
        """The time until the next batch is requested counts as the duration of the previous one."""
        first, seconds = 0, math.inf  # for a bucket
        while (left := self.buckets - first) > 0:
            per_bucket = self.files / self.buckets
            most = math.inf if self.is_local else _MAX_REMOTE_FILES / per_bucket
            count = max(1, int(min(left, _BATCH_SECONDS / seconds, most)))
            started = time.monotonic()
            tasks = self._tasks(count, count * seconds)
            yield Batch(first, first + count - 1, first * per_bucket, count * per_bucket, tasks)
            first, seconds = first + count, max(time.monotonic() - started, 1e-3) / count

    def _tasks(self, buckets: int, seconds: float) -> int:
        if self.slots < self.cores:  # each task then spreads its files over several cores by itself
            return self.slots
        short = max(self.files / _FILES_PER_TASK, min(self.files, self.size / _BYTES_PER_TASK)) * buckets / self.buckets
        return max(_WAVES * self.slots, math.ceil(min(short, self.slots * seconds / _TASK_SECONDS)))
