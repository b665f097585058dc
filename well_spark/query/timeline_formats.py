"""Writes one video's occurrences as WebVTT, OpenTimelineIO or a CMX 3600 edit decision list (EDL)."""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

FALLBACK_RATE = 25.0  # frames a second
_TIMECODE_RATES = 24000 / 1001, 24.0, 25.0, 30000 / 1001, 30.0, 48000 / 1001, 48.0, 50.0, 60000 / 1001, 60.0
_SAME_RATE = 0.02  # a variable frame rate averages to about its nominal one


class Occurrence(NamedTuple):
    concept: str
    start: float
    end: float
    probability: float


class Clock(NamedTuple):
    """How an editor counts a video's frames."""

    rate: float = FALLBACK_RATE
    timecode: str | None = None  # of the first frame, as a camera writes it


class Video(NamedTuple):
    id: str
    file: str | None
    occurrences: Sequence[Occurrence]  # in the order of their starts


def as_vtt(video: Video, _: Clock, note: str) -> str:
    """Writes a cue for each occurrence."""

    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    cues = (
        f"{clock(max(start, 0))} --> {clock(max(end, start + 0.001, 0.001))}\n{html.escape(_one_line(name), False)}"
        for name, start, end, _ in video.occurrences
    )
    return "\n\n".join(["WEBVTT", *cues, f"NOTE {note}\n"])


def as_otio(video: Video, clock: Clock, note: str) -> str:
    """Writes a track for each concept, on which each occurrence is a clip at its own time."""
    import opentimelineio as otio

    rate = timecode_rate(clock.rate) or clock.rate
    timeline, tracks = otio.schema.Timeline(video.id, metadata={"note": note}), dict[str, Any]()
    reached: dict[str, int] = {}
    for one in video.occurrences:
        if one.concept not in tracks:
            timeline.tracks.append(tracks.setdefault(one.concept, otio.schema.Track(one.concept)))
        first, last = _frames(one, rate)
        if (gap := first - reached.get(one.concept, 0)) > 0:
            tracks[one.concept].append(otio.schema.Gap(duration=otio.opentime.RationalTime(gap, rate)))
        tracks[one.concept].append(_clip(video, one, clock._replace(rate=rate), {"probability": one.probability}))
        reached[one.concept] = last
    return str(otio.adapters.write_to_string(timeline, "otio_json"))


def as_edl(video: Video, clock: Clock, note: str) -> str:
    """Writes the occurrences one after another, since an EDL has one track and concepts may overlap."""
    import opentimelineio as otio

    rate, track = timecode_rate(clock.rate) or FALLBACK_RATE, otio.schema.Track()
    for one in video.occurrences:
        # The adapter would make a reel of the file's name, and `black.mp4` or a space would then be misread.
        details = {"cmx_3600": {"reel": "AX", "comments": [f"PROBABILITY {one.probability}"]}}
        track.append(_clip(video, one._replace(concept=_one_line(one.concept)), clock._replace(rate=rate), details))
    events = otio.adapters.write_to_string(otio.schema.Timeline(tracks=[track]), "cmx_3600", rate=rate)
    drops = ";" in otio.opentime.to_timecode(otio.opentime.RationalTime(0, rate), rate)
    return f"TITLE: {_one_line(video.id)}\nFCM: {'' if drops else 'NON-'}DROP FRAME\n\n{events}* {note}\n"


def timecode_rate(rate: float) -> float | None:
    """Returns the frame rate of SMPTE timecode that this one stands for, if there is one."""
    nearest = min(_TIMECODE_RATES, key=lambda known: abs(known - rate))
    return nearest if abs(nearest / rate - 1) <= _SAME_RATE else None


def _clip(video: Video, occurrence: Occurrence, clock: Clock, metadata: dict[str, Any]) -> Any:
    from opentimelineio import opentime, schema

    (first, last), zero = _frames(occurrence, clock.rate), 0
    with suppress(ValueError):  # a timecode that does not fit the rate is ignored
        zero = opentime.from_timecode(clock.timecode, clock.rate).to_frames() if clock.timecode else 0
    span = opentime.TimeRange(*(opentime.RationalTime(frames, clock.rate) for frames in (zero + first, last - first)))
    address = video.file and quote(f"file://{video.file}" if video.file.startswith("/") else video.file, "/:@")
    return schema.Clip(occurrence.concept, schema.ExternalReference(address) if address else None, span, metadata)


def _frames(occurrence: Occurrence, rate: float) -> tuple[int, int]:
    """Returns its first frame, and the frame after its last."""
    first = max(round(occurrence.start * rate), 0)
    return first, max(round(occurrence.end * rate), first + 1)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


FORMATS = {".vtt": as_vtt, ".otio": as_otio, ".edl": as_edl}
