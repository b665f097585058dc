"""Python objects over a local socket. Arrays are not copied on the way, and move without the interpreter's lock."""

import pickle
import socket
import struct
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")


def send(connection: socket.socket, value: object) -> None:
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
