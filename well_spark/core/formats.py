"""The version that every stored file carries, and fingerprints of what a result was made from."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from well_spark.core.errors import InputError

FORMAT_VERSION = 4

Files = Mapping[str, bytes]  # a stored model: each file's content, by its name


def check_format(version: int, path: object) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this well-spark reads up to {FORMAT_VERSION}. "
            "Upgrade well-spark."
        )


def fingerprint(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def npz(**arrays: Any) -> bytes:
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def arrays_in(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content)) as stored:
        return dict(stored)
