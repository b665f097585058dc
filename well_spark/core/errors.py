"""Errors that a user can fix, and helpers for their messages."""

import difflib
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

Settings = TypeVar("Settings")

MAX_LISTED = 100_000  # the most hits or tags that can be asked for
EXTRAS = {
    "embeddings": ["huggingface-hub>=0.30", "onnxruntime>=1.20", "tokenizers>=0.22,<1"],
    "media": [
        "av>=17.1",
        "defusedxml>=0.7",
        "filetype>=1.2",
        "huggingface-hub>=0.30",
        "imagecodecs>=2026.3",
        "opentimelineio>=0.18.1",
        "otio-cmx3600-adapter>=1.0",
        "pillow-heif>=1.1",
        "rawpy>=0.28",
        "sentencepiece>=0.2",
        "tifffile>=2026.3",
        "timm>=1.0.32",
        "torch>=2.6",
        "torchvision>=0.21",
        "transformers>=5",
    ],
}

# A task's error reaches the driver as text, where these are recognised.
GPU_FULL = "The GPU has too little free memory for the model. Free some, or set `extract.device: cpu`."
GPU_ENDED = "The process that runs the models on the GPU has ended. See the executor's log, and run again."
DECODER_ENDED = "A process that decodes files has ended. Check that the executor has memory left, and run again."


class InputError(ValueError):
    """Raised for a bad config, argument or input file. The message names the place, the cause and the remedy.

    It is a `ValueError`. The `well-spark` command prints its message and exits with status 2.

    Examples
    --------
    >>> from well_spark import InputError, MaximumMarginSet
    >>> try:
    ...     MaximumMarginSet().fit([[0.0], [1.0]], ["Ann", "Bob"])
    ... except InputError as error:
    ...     print(error)
    bag "0": expected a list of labels, got 'Ann'. Write ['Ann'].
    """


class RunError(RuntimeError):
    """A fault of the environment with a known remedy, such as missing Java or an output that is in use."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that is most like a mistyped one."""
    return max(known, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other).ratio())


def how_to_install(extra: str) -> str:
    """Gives a command with this interpreter and the packages, since a bare `pip` may be another environment's."""
    return f"Run: {shlex.join([sys.executable, '-m', 'pip', 'install', *EXTRAS[extra]])}"


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str], most: int = 5) -> str:
    """Quotes the first few names for a message, and counts the rest."""
    more = len(names) - most
    return ", ".join(f'"{name}"' for name in names[:most]) + (f" and {more:,} more" if more > 0 else "") or "none"


def raised_in_task(trace: str) -> InputError | None:
    """Recovers the InputError that a task raised. Spark passes it on only as the text of a traceback."""
    found = re.search(r"^well_spark\.core\.errors\.InputError: (.*)", trace, re.M)
    return InputError(found[1]) if found else None


def none_trainable(skipped: dict[str, str]) -> InputError:
    name, reason = next(iter(skipped.items()))
    return InputError(f'None of the {len(skipped):,} concepts can be trained. "{name}": {reason}')


def validated(settings_class: Callable[..., Settings], values: Mapping[str, Any]) -> Settings:
    """Builds settings from a function's arguments, or raises an InputError about the first that is wrong."""
    from pydantic import ValidationError

    try:
        return settings_class(**values)
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"{name} is {first['input']!r}: {cause}." if name else f"{cause}.") from None
