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
        _plain(f"{hit['probability']:.3f}  {hit['id']:<{width}}{_moment(hit)}  {hit['title'] or ''}{_others(hit)}")
        for hit in hits
    ]


def tag_lines(path: Path, tags: Rows, as_json: bool) -> Iterator[str]:
    if as_json:
        yield json.dumps({"file": str(path), "tags": tags})
        return
    yield _plain(str(path))
    width = 3 + any(tag["moments"] and not tag["shows"] for tag in tags)
    for tag in tags:
        answer = "yes" if tag["shows"] else "part" if tag["moments"] else "no"
        yield _plain(f"  {tag['probability']:.3f}  {answer:<{width}}{_moment(tag)}  {tag['concept']}{_others(tag)}")


def _moment(row: Mapping[str, Any]) -> str:
    return "" if row["time"] is None else f"  at {_span(row)}"


def _others(row: Mapping[str, Any]) -> str:
    """Lists the occurrences besides the best one."""
    spans = [_span(one) for one in row["moments"] if one["start"] != row["start"]]
    return f"  (also at {', '.join(spans)})" if spans else ""


def _span(row: Mapping[str, Any]) -> str:
    return _clock(row["start"]) + (f" to {_clock(math.ceil(row['end']))}" if row["end"] > row["start"] else "")


def _clock(time: float) -> str:
    minutes, seconds = divmod(int(time), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _plain(line: str) -> str:
    """An uploader's title must not break the line, or steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line).rstrip()
