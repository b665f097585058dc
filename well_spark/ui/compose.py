"""Puts a page together from its files and its data."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from string import Template


def compose(frame: str, styles: Sequence[str], scripts: Sequence[str], data: str) -> str:
    """Builds one page from this package's files. Its security policy lets only its own script run."""

    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    script = "\n".join(map(source, scripts))
    return Template(source(frame)).substitute(
        style="\n".join(map(source, styles)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no title can end the element that holds the data.
        data=data.replace("<", "\\u003c"),
    )
