"""The results of `search` and `tag`, as lines for people or for programs."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

Rows = Sequence[Mapping[str, Any]]


def hit_lines(hits: Rows, as_json: bool) -> list[str]:
    if as_json:
        return [json.dumps(hit) for hit in hits]
    width = max((len(hit["id"]) for hit in hits), default=0)
    return [
        _plain(f"{hit['probability']:.3f}  {hit['id']:<{width}}{_moment(hit)}  {hit['title'] or ''}") for hit in hits
    ]


def tag_lines(path: Path, tags: Rows, as_json: bool) -> Iterator[str]:
    if as_json:
        yield json.dumps({"file": str(path), "tags": tags})
        return
    yield _plain(str(path))
    for tag in tags:
        yield _plain(f"  {tag['probability']:.3f}  {'yes' if tag['shows'] else 'no '}{_moment(tag)}  {tag['concept']}")


def _moment(row: Mapping[str, Any]) -> str:
    if row["time"] is None:
        return ""
    return f"  at {_clock(row['start'])}" + (
        f" to {_clock(math.ceil(row['end']))}" if row["end"] > row["start"] else ""
    )


def _clock(time: float) -> str:
    minutes, seconds = divmod(int(time), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _plain(line: str) -> str:
    """An uploader's title must not break the line, or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line).rstrip()
