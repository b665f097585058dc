"""One stream of work on several cores, for a task that has more than one."""

import multiprocessing
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from well_spark.core.errors import DECODER_ENDED, RunError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_processes(
    work: Callable[[Iterator[Item]], Iterable[Result]], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """Each process runs `work` on the items that it gets to first. Only a few items and results are queued.

    No item or result may be None. The processes are forked, so they start at once and share their imports.
    """
    context, pipes, workers = multiprocessing.get_context("fork"), list[Any](), []
    inbox, ended, failures = context.Queue(count), threading.Event(), list[BaseException]()
    inbox.cancel_join_thread()

    def feed() -> None:
        for item in chain(_until_failure(items, failures), [None] * count):
            while not ended.is_set():
                with suppress(queue.Full):
                    inbox.put(item, timeout=0.5)
                    break
            else:
                return

    try:
        for _ in range(count):
            reading, writing = context.Pipe(duplex=False)
            pipes.append(reading)
            with writing:
                (
                    worker := context.Process(target=_run_worker, args=(work, inbox, writing, os.getpid()), daemon=True)
                ).start()
            workers.append(worker)
        threading.Thread(target=feed, daemon=True).start()
        yield from _results(pipes)
        if failures:
            raise failures[0]
    finally:
        ended.set()
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()


def _until_failure(items: Iterable[Item], failures: list[BaseException]) -> Iterator[Item]:
    try:
        yield from items
    except BaseException as error:  # the caller's thread raises it
        failures.append(error)


def _results(pipes: list[Any]) -> Iterator[Any]:
    while pipes:
        ready: list[Any] = wait(pipes)
        for pipe in ready:
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                raise RunError(DECODER_ENDED) from None
            if isinstance(result, Exception):
                raise result
            if result is None:
                pipes.remove(pipe)
            else:
                yield result


def _run_worker(work: Callable[[Iterator[Any]], Iterable[Any]], inbox: Any, outbox: Connection, parent: int) -> None:
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    try:
        for result in work(iter(inbox.get, None)):
            outbox.send(result)
        outbox.send(None)
    except Exception as error:  # the parent raises it
        outbox.send(error)


def _end_with(parent: int) -> None:
    """Spark kills the worker of a task that is cancelled, and not that worker's children."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
