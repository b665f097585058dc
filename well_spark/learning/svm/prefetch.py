"""The solvers would spend most of their time waiting for memory."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from well_spark.learning.arrays import Floats
from well_spark.learning.compiling import compiled

AHEAD = 16  # rows
_CACHE_LINE, _MOST_BYTES = 64, 1024


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> tuple[Any, Callable[..., None]]:
    """Start loading the cache line at an integer address. It is a hint, so no address can fault."""
    read, keep_close, data = 0, 3, 1

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(read), word(keep_close), word(data)])

    return numba.types.void(numba.types.intp), emit


@compiled(inline="always")
def prefetch(matrix: Floats, row: int) -> None:
    address = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
    for offset in range(0, min(matrix.strides[0], _MOST_BYTES), _CACHE_LINE):
        _prefetch(address + offset)  # type: ignore[call-arg]
