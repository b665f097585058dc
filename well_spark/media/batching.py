"""Batches for one model, gathered from any number of threads."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from well_spark.media.devices import GpuFull, gpu_memory

Inputs = Mapping[str, torch.Tensor]  # each has a row for each sample

_MAX_WAIT = 0.03  # seconds


class _Request(NamedTuple):
    inputs: Inputs
    samples: int
    results: Future[list[Any]]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(tensor.shape[1:]) for tensor in self.inputs.values()]


class Batcher:
    """Joins the calls that arrive while the model works. It halves `size` whenever the GPU's memory runs out."""

    def __init__(self, compute: Callable[[Inputs], Iterable[Any]], device: str, size: int) -> None:
        """`compute` gives a result for each sample."""
        self._compute, self._device, self.size, self._waiting = compute, device, size, deque[_Request]()
        self._was_joined = False  # a lone caller is never kept waiting
        # The model stays in one thread, because cuDNN keeps its plans for each thread.
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),))

    def __call__(self, inputs: Inputs) -> list[Any]:
        if self._device == "cuda":  # the model's thread then need not wait for a copy
            with gpu_memory():
                inputs = {name: tensor.pin_memory() for name, tensor in inputs.items()}
        self._waiting.append(request := _Request(inputs, len(next(iter(inputs.values()))), Future()))
        self._thread.submit(self._serve)
        return request.results.result()

    def _serve(self) -> None:
        if not self._waiting:
            return
        self._gather()
        taken = [self._waiting.popleft()]
        count, shapes = taken[0].samples, taken[0].shapes
        while self._waiting and self._waiting[0].shapes == shapes and count + self._waiting[0].samples <= self.size:
            taken.append(self._waiting.popleft())
            count += taken[-1].samples
        try:
            results = self._in_batches(taken, count)
        except Exception as error:  # each caller raises it
            for request in taken:
                request.results.set_exception(error)
            return
        for request in taken:
            request.results.set_result(results[: request.samples])
            del results[: request.samples]

    def _gather(self) -> None:
        """Waits briefly for more calls, because a small batch holds the GIL as long as a large one does."""
        until = time.monotonic() + _MAX_WAIT * (len(self._waiting) > 1 or self._was_joined)
        while time.monotonic() < until and sum(one.samples for one in self._waiting.copy()) < self.size:
            time.sleep(_MAX_WAIT / 10)
        self._was_joined = len(self._waiting) > 1

    def _in_batches(self, requests: list[_Request], count: int) -> list[Any]:
        results: list[Any] = []
        while (start := len(results)) < count:
            size = min(self.size, count - start)
            try:
                with gpu_memory(), torch.inference_mode():
                    results.extend(self._compute(self._on_device(requests, start, start + size)))
            except GpuFull:
                if size == 1:
                    raise
                self.size = size // 2
        return results

    def _on_device(self, requests: list[_Request], start: int, end: int) -> Inputs:
        parts: dict[str, list[torch.Tensor]] = {name: [] for name in requests[0].inputs}
        for request in requests:
            for name, tensor in request.inputs.items():
                rows = tensor[max(start, 0) : max(end, 0)]
                parts[name].append(rows.to(self._device, non_blocking=self._device == "cuda"))
            start, end = start - request.samples, end - request.samples
        return {name: torch.cat(tensors) for name, tensors in parts.items()}
