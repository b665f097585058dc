"""The process that holds one GPU's models, for all tasks of an executor. `gpu_client` starts it."""

import fcntl
import os
import pickle
import shutil
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from well_spark.media.devices import try_gpu
from well_spark.media.models import LocalModels, ModelChoice
from well_spark.media.preparing import Resizing

_IDLE_SECONDS = 120  # after which it frees the GPU
_LENGTH = struct.Struct("<Q")


class Start(NamedTuple):
    choice: ModelChoice
    listener: int  # a socket's file descriptor
    lock: Path  # a task holds it while it connects
    owner: int  # the process that it must not outlive
    device: str | None  # None: the GPU, if PyTorch can use it


class Greeting(NamedTuple):
    resizing: Resizing | None = None
    decodes: bool = False
    note: str | None = None  # why there are no models


def serve(start: Start, listener: socket.socket) -> None:
    models, greeting = _load(start)
    listener.settimeout(1)
    callers, last_busy = list[threading.Thread](), time.monotonic()
    with start.lock.open() as lock:
        while psutil.pid_exists(start.owner):
            with suppress(TimeoutError):
                callers.append(threading.Thread(target=_answer, args=(listener.accept()[0], models, greeting)))
                callers[-1].start()
                if isinstance(greeting, Exception):  # the next task is to try again
                    callers[-1].join()
                    return
                last_busy = time.monotonic()
            if callers := [thread for thread in callers if thread.is_alive()]:
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > _IDLE_SECONDS:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    listener.close()
                    return


def _load(start: Start) -> tuple[LocalModels | None, Greeting | Exception]:
    torch.set_num_threads(1)  # the other cores decode
    device, note = (start.device, None) if start.device else try_gpu()
    if note:
        return None, Greeting(note=note)
    try:
        models = LocalModels(start.choice, device)
    except Exception as error:  # the task raises it
        return None, _portable(error)
    return models, Greeting(models.resizing, models.decodes)


def _answer(connection: socket.socket, models: LocalModels | None, greeting: Greeting | Exception) -> None:
    with connection, suppress(ConnectionError):
        send(connection, greeting)
        while True:
            method, argument = receive(connection)
            try:
                result = getattr(models, method)(argument)
            except Exception as error:  # the task raises it
                result = _portable(error)
            send(connection, result)


def _portable(error: Exception) -> Exception:
    """Returns an exception that can be sent to the task, since not every exception survives pickling."""
    is_ours = type(error).__module__.startswith("well_spark")
    return error if is_ours else RuntimeError(f"{type(error).__name__} in the GPU's process: {error}")


def main() -> None:
    start: Start = pickle.load(sys.stdin.buffer)
    listener = socket.socket(fileno=start.listener)
    folder = Path(listener.getsockname()).parent

    def end(*_: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # other threads may be waiting for the GPU

    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, end)
    serve(start, listener)
    end()


def send(connection: socket.socket, value: object) -> None:
    """Sends a Python object. Its arrays are not copied, and move without holding the GIL."""
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    head = pickle.dumps((body, [array.raw().nbytes for array in arrays]))
    connection.sendall(_LENGTH.pack(len(head)) + head)
    for array in arrays:
        connection.sendall(array.raw())


def receive(connection: socket.socket) -> Any:
    body, sizes = pickle.loads(_bytes(connection, _LENGTH.unpack(_bytes(connection, _LENGTH.size))[0]))
    arrays, ends = _bytes(connection, sum(sizes)), np.cumsum(sizes).tolist()
    return pickle.loads(body, buffers=[arrays[end - size : end] for size, end in zip(sizes, ends, strict=True)])


def _bytes(connection: socket.socket, count: int) -> memoryview:
    buffer, filled = np.empty(count, np.uint8).data, 0
    while filled < count:
        if not (received := connection.recv_into(buffer[filled:], 0, socket.MSG_WAITALL)):
            raise ConnectionResetError
        filled += received
    return buffer
