"""Where models run: on an NVIDIA GPU, on Apple's, or on the CPU."""

import logging
import os
import platform
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from well_spark.core.errors import GPU_FULL, RunError

log = logging.getLogger(__name__)

_settings: list[str] = []  # `extract.device` of each job that is open in this process


@contextmanager
def device_setting(setting: str) -> Iterator[None]:
    """Applies `extract.device` to every model that this process loads meanwhile."""
    _settings.append(setting)
    try:
        yield
    finally:
        _settings.remove(setting)


def best_device() -> str:
    return "cpu" if "cpu" in _settings else _usable_device()


@cache
def _usable_device() -> str:
    device, note = try_gpu() if visible_gpus() or may_have_gpu() else ("cpu", None)
    if note:
        log.warning(note)
    return device


def may_have_gpu() -> bool:
    """A guess about this host that spares importing PyTorch."""
    is_apple = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return is_apple or (bool(shutil.which("nvidia-smi")) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"))


def visible_gpus() -> list[str]:
    """Returns the GPUs' names for CUDA_VISIBLE_DEVICES, or `mps` for Apple's, without using their memory."""
    import torch

    if platform.system() == "Darwin":
        return ["mps"] * torch.backends.mps.is_built()
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def try_gpu() -> tuple[str, str | None]:
    """For a host that has a GPU: the device to use, and a note if that is the CPU."""
    import torch

    device = "mps" if platform.system() == "Darwin" else "cuda"
    try:
        with warnings.catch_warnings(action="ignore"):
            # A GPU that is too old for this build of PyTorch counts as available, and fails at its first kernel.
            (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).cpu()
    except (RuntimeError, AssertionError) as error:  # the CPU build asserts
        cause = str(error).strip().partition("\n")[0][:200]
        return "cpu", (
            f"PyTorch {torch.__version__} cannot use the GPU ({cause}), so the models run on the CPU. "
            "Install a build of PyTorch that suits the GPU and its driver, or set `extract.device: cpu`."
        )
    return device, None


class GpuFull(RunError):
    def __init__(self, message: str = GPU_FULL) -> None:
        super().__init__(message)


@contextmanager
def gpu_memory() -> Iterator[None]:
    """Turns the out-of-memory errors of PyTorch, cuBLAS, cuDNN and Metal into `GpuFull`."""
    import torch

    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error):
            raise GpuFull from None
        raise
