"""Errors that a user can put right."""

import difflib
import shlex
import sys
from collections.abc import Iterable


class InputError(ValueError):
    """Bad config or input. The message names the place, the cause and the remedy."""


class RunError(RuntimeError):
    """A fault of the surroundings with a known remedy, such as missing Java or an output in use."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that is most like a mistyped one."""
    return max(known, key=lambda other: difflib.SequenceMatcher(None, name.lower(), other).ratio())


def how_to_install(extra: str) -> str:
    """Names the interpreter, since a bare `pip` may belong to another environment."""
    return f'In the project\'s folder, run: {shlex.quote(sys.executable)} -m pip install -e ".[{extra}]"'
