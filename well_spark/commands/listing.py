"""The results of `search`, `tag`, `explain` and `diff`, as lines for people or for programs."""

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


def explanation_lines(item: str, rows: Rows, top: int, as_json: bool) -> list[str]:
    """Lists all of an item's tags and human labels, and the `top` likeliest other concepts."""
    others = [row["concept"] for row in rows if not (row["is_tag"] or row["log_odds"] is None)]
    unlisted = set(others[top:])
    rows = [row for row in rows if row["concept"] not in unlisted]
    if as_json:
        return [json.dumps({"id": item, **row}) for row in rows]
    keys = [*rows[0]]
    parts = [key for key in keys[keys.index("base") : keys.index("term")] if any(_adds(row[key]) for row in rows)]
    table = [["concept", "tag", "probability", "log odds", *(key.replace("_", " ") for key in parts), "matched"]]
    for row in rows:
        certain = math.inf if row["is_tag"] else -math.inf
        odds = [f"{certain if row[key] is None else round(row[key], 2) + 0.0:+.2f}" for key in ("log_odds", *parts)]
        matched = f'"{row["term"]}" in {row["field"]} ({row["matcher"]})' if row["term"] else ""
        table.append([row["concept"], "yes" if row["is_tag"] else "no", f"{row['probability']:.3f}", *odds, matched])
    lines = [*aligned(table), "", "The columns after the log odds add up to them. `base` is for an average item."]
    if similar := rows[0]["similar"]:
        table = [["similar training item", "similarity", "labelled as", "title"]]
        for at, one in enumerate(similar):
            labels = ", ".join(row["concept"] for row in rows if row["similar"][at]["is_labelled"])
            table.append([one["id"], f"{one['similarity']:.3f}", labels or "-", one["title"] or ""])
        lines += ["", *aligned(table)]
    return lines


def _adds(part: float | None) -> bool:
    return part is None or abs(part) >= 0.005


def difference_lines(rows: Rows, top: int, as_json: bool) -> list[str]:
    """The limit is for people, so a program gets every concept."""
    if as_json:
        return [json.dumps(row) for row in rows]
    if not rows:
        return ["Both outputs have the same tags."]
    table = [["concept", "gained", "lost", "examples"]]
    for row in rows[:top]:
        examples = [f"{key} {', '.join(ids)}" for key in ("gained", "lost") if (ids := row[f"{key}_examples"])]
        table.append([row["concept"], f"{row['gained']:,}", f"{row['lost']:,}", "; ".join(examples)])
    gained, lost, new, removed = (
        f"{sum(row[key] for row in rows):,}" for key in ("gained", "lost", "of_new_items", "of_removed_items")
    )
    more = f" The first {top:,} are listed; `--top` lists more." if len(rows) > top else ""
    return [
        *aligned(table),
        "",
        f"Gained {gained} tags ({new} on new items) and lost {lost} ({removed} on removed items).",
        f"Concepts whose tags differ: {len(rows):,}.{more}",
    ]


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [_plain("  ".join(map(str.ljust, row, widths))) for row in table]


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
