"""WebVTT and SRT, as timed text."""

import codecs
import re
from typing import NamedTuple

from well_spark.text.words import without_entities

_STAMP = r"(?:(\d{1,4}):)?(\d{1,3}):(\d{1,2})(?:[.,:](\d{1,9}))?"
_TIMING = re.compile(rf"\s*{_STAMP}\s*--?>\s*{_STAMP}")
_MARKUP = re.compile(r"</?[A-Za-z\d][^<>]{0,200}>|\{\\[^{}]{0,200}\}")
_LINE_BREAK = re.compile(r"(?i:<br\s*/?>)|\\[Nn]")
_UNSAID = re.compile(r"(?i)<(r[tp])\b[^<>]{0,200}>[^<]*(</\1>)?")  # ruby text spells the word before it
_CLOCK = re.compile(rf"X-TIMESTAMP-MAP=(?=.{{0,99}}MPEGTS:(\d{{1,12}}))(?=.{{0,99}}LOCAL:{_STAMP})")
# Drones and dashboard cameras write their instruments as subtitles.
_TELEMETRY = re.compile(
    r"(?i)\b(GPS|HOME|RTK) ?\( ?-?\d|\b(iso|shutter|latitude|barometer|framecnt|srtcnt) ?[:=] ?-?\d|\$G[NP]RMC"
)
_ROLLS_WITHIN = 0.1  # seconds


class Cue(NamedTuple):
    start: float
    text: str


def decoded(content: bytes, encoding: str = "utf-8") -> str:
    """A byte-order mark overrules the `encoding`."""
    byte_order_marks = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16", codecs.BOM_UTF8[:2]: "utf-8-sig"}
    return content.decode(byte_order_marks.get(content[:2], encoding))


def parse_subtitles(content: str) -> list[Cue] | None:
    """Returns the cues, or None if the content is neither WebVTT nor SRT."""
    blocks: list[tuple[float, float, list[str]]] = []
    lines, is_comment = re.split(r"\r*\n|\r", content.replace("\ufeff", "")), False
    first_clock, shift = None, 0.0
    for before, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if timing := _TIMING.match(line):
            start, end = (round(shift + _seconds(*timing.groups()[at : at + 4]), 3) for at in (0, 4))
            blocks.append((start, end, []))
            is_comment = False
        elif clock := _CLOCK.match(line):  # each part of a stream has one. The video starts with the first
            first_clock = int(clock[1]) if first_clock is None else first_clock
            shift = (int(clock[1]) - first_clock) / 90_000 - _seconds(*clock.groups()[1:])
        elif not before and re.match(r"(NOTE|STYLE|REGION|WEBVTT)(\s|$)", line):
            is_comment = True
        elif _TIMING.match(following) and (not before or line.strip().isdigit()):
            continue  # the next cue's name or number
        elif blocks and not is_comment:
            blocks[-1][2].append(line)
    if not blocks:
        return [] if not content.strip() or content.lstrip("\ufeff \r\n").startswith("WEBVTT") else None
    return spoken(blocks)


def spoken(blocks: list[tuple[float, float, list[str]]]) -> list[Cue]:
    """Makes cues from blocks of start, end and lines. A line that rolling captions repeat counts once."""
    if 2 * sum(bool(_TELEMETRY.search(" ".join(lines))) for *_, lines in blocks) > len(blocks):
        return []
    cues, shown, until = [], list[str](), 0.0
    for start, end, lines in blocks:
        parts = (part.replace("\\h", " ") for line in lines for part in _LINE_BREAK.split(_UNSAID.sub("", line)))
        texts = [text for part in parts if (text := " ".join(without_entities(_MARKUP.sub("", part)).split()))]
        rolls = start <= until + _ROLLS_WITHIN
        again = max((n for n in range(1, 4) if rolls and shown[-n:] == texts[:n]), default=0)
        if texts[again:]:
            cues.append(Cue(max(start, 0), " ".join(texts[again:])))
        shown, until = texts, end
    return cues


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return round(3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}"), 3)
