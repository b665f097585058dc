"""WebVTT and SRT, as timed text."""

import re
from typing import NamedTuple

from well_spark.text.words import without_entities

_STAMP = r"(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,:](\d{1,9}))?"
_TIMING = re.compile(rf"\s*{_STAMP}\s*--?>\s*{_STAMP}")
_MARKUP = re.compile(r"</?[A-Za-z\d][^<>]{0,200}>|\{\\[^{}]{0,200}\}")
_ROLLS_WITHIN = 0.1  # seconds


class Cue(NamedTuple):
    start: float
    text: str


def parse_subtitles(content: str) -> list[Cue] | None:
    """None if it is neither format. Rolling captions show each line again above the next; it counts once."""
    blocks: list[tuple[float, float, list[str]]] = []
    lines, is_comment = re.split(r"\r*\n|\r", content.replace("\ufeff", "")), False
    for before, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if timing := _TIMING.match(line):
            blocks.append((_seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:]), []))
            is_comment = False
        elif not before and re.match(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)", line):
            is_comment = True
        elif _TIMING.match(following) and (not before or line.strip().isdigit()):
            continue  # the next cue's name or number
        elif blocks and not is_comment and (text := " ".join(without_entities(_MARKUP.sub("", line)).split())):
            blocks[-1][2].append(text)
    if not blocks:
        return [] if not content.strip() or content.lstrip("\ufeff \r\n").startswith("WEBVTT") else None
    cues, shown, until = [], list[str](), 0.0
    for start, end, texts in blocks:
        rolls = start <= until + _ROLLS_WITHIN
        again = max((n for n in range(1, 4) if rolls and shown[-n:] == texts[:n]), default=0)
        if texts[again:]:
            cues.append(Cue(start, " ".join(texts[again:])))
        shown, until = texts, end
    return cues


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return round(3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}"), 3)
