"""The text that comes with a picture or a video: within its file, or in a sidecar."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from statistics import median
from typing import IO, Any

import av
from av.container import InputContainer

from well_spark.media import MEDIA, extension
from well_spark.media.decoding import opened, start_of
from well_spark.media.picture_tags import text_in_picture
from well_spark.media.pictures import BrokenFile
from well_spark.media.stock_text import is_stock_caption, is_stock_comment
from well_spark.media.xmp import Typed, is_our_sidecar, of_keywords, read_xmp
from well_spark.text.subtitles import Cue, decoded, spoken

MAX_SIDECAR_BYTES, MAX_CHARACTERS = 20_000_000, 100_000
_WORDS_IN_TAG = 3  # most lines of a list of tags have no more, and most lines of a caption do
# The keys of titles, of descriptions and of tags.
_JSON = (("title", "name"), ("description", "caption", "text", "alt"), ("tags", "keywords", "people", "hashtags"))
_EXIFTOOL = (
    ("title", "objectname", "headline", "xptitle", "xpsubject", "displayname"),
    ("description", "caption", "caption-abstract", "imagedescription", "xpcomment"),
    ("keywords", "keyword", "subject", "xpkeywords", "category"),
)
_CONTAINER = (
    ("title", "displayname"),
    ("description", "comment", "synopsis", "summary", "information", "subject", "isbj"),
    ("keywords", "ikey", "wm/category"),
)
_AROUND_KEY = re.compile(r"^com\.apple\.quicktime\.|-[a-z]{3}$")  # Apple's prefix, and a language


def text_of(kind: str, file: IO[bytes]) -> dict[str, Any]:
    """`title, description, tags, speech`, and any `problem` with them. A broken picture is for `extract` to name."""
    found, speech, problem = list[Typed](), list[Cue](), None
    try:
        for part in _within(file) if kind in MEDIA else [_of_sidecar(kind, file)]:
            if isinstance(part, list):
                speech += part
            else:
                found.append(read_xmp(part) if isinstance(part, bytes) else part)
    except BrokenFile as error:
        problem = str(error)
    except Exception as error:  # cameras and editors mistype tags in every way
        if getattr(error, "errno", None) and isinstance(error, OSError) and not isinstance(error, av.FFmpegError):
            raise
    titles, descriptions, tags, exported = Typed.joined(found)
    titles = [text for text in titles if extension(text) not in MEDIA]
    tags = [line for tag in tags if tag not in exported for line in tag.splitlines()]
    captions = ([text for text in texts if not is_stock_caption(text)] for texts in (titles, descriptions))
    kept = (
        [text[:MAX_CHARACTERS] for text in dict.fromkeys(map(str.strip, texts)) if text] for texts in (*captions, tags)
    )
    fields = dict(zip(("title", "description", "tags"), kept, strict=True))
    return fields | {"speech": [cue._asdict() for cue in speech] or None, "problem": problem}


def metadata_in(file: IO[bytes]) -> tuple[list[bytes], list[Typed]]:
    """A picture's or a video's XMP, and its text in other standards."""
    try:
        parts = [*_within(file)]
    except Exception as error:  # cameras and editors mistype tags in every way
        raise BrokenFile(str(error)) from None
    return [one for one in parts if isinstance(one, bytes)], [one for one in parts if isinstance(one, Typed)]


def _of_sidecar(kind: str, file: IO[bytes]) -> Typed:
    if len(content := file.read(MAX_SIDECAR_BYTES + 1)) > MAX_SIDECAR_BYTES:
        raise BrokenFile(f"larger than {MAX_SIDECAR_BYTES:,} bytes")
    if kind == "xmp":
        return Typed() if is_our_sidecar(content) else read_xmp(content)  # ours only repeats the photo's own text
    try:
        if kind != "json":
            return _of_lines(decoded(content))
        record = json.loads(content)
    except (ValueError, RecursionError):
        raise BrokenFile("not whole JSON" if kind == "json" else "not UTF-8 text") from None
    records = record if isinstance(record, list) else [record]
    objects = [_of_exiftool(one) if "SourceFile" in one else _of_json(one) for one in records if isinstance(one, dict)]
    return Typed.joined([*objects, Typed(tags=_texts([one for one in records if isinstance(one, str)]))])


def _of_lines(text: str) -> Typed:
    """A downloader writes one tag on each line. A caption's sentences may run from one line into the next."""
    lengths = [len(line.split()) for line in text.splitlines() if line.strip()]
    return Typed(tags=[text]) if lengths[1:] and median(lengths) <= _WORDS_IN_TAG else Typed(descriptions=[text])


def _of_json(record: Mapping[str, Any]) -> Typed:
    return Typed(*_under_keys([(key.lower(), value) for key, value in record.items()], _JSON))


def _of_exiftool(record: Mapping[str, Any]) -> Typed:
    """With -G a key has its group before it, and with -g it lies in an object of its group."""
    groups = [record, *(value for value in record.values() if isinstance(value, dict))]
    pairs = [(key.rpartition(":")[2].lower(), value) for group in groups for key, value in group.items()]
    others = ("comment", "usercomment"), ("hierarchicalsubject",), ("tagslist",)
    titles, captions, flat, comments, *trees = _under_keys(pairs, _EXIFTOOL + others)
    captions += [text for text in comments if not is_stock_comment(text)]
    return of_keywords(flat, trees)._replace(titles=titles, descriptions=captions)


def _under_keys(pairs: list[tuple[str, Any]], keys: tuple[tuple[str, ...], ...]) -> list[list[str]]:
    return [[text for one in own for key, value in pairs if key == one for text in _texts(value)] for own in keys]


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    named = (one.get("tag") or one.get("name") or one.get("text") if isinstance(one, dict) else one for one in values)
    return [one.encode(errors="replace").decode() for one in named if isinstance(one, str)]


def _within(file: IO[bytes]) -> Iterator[Typed | bytes | list[Cue]]:
    """Yields the text and the subtitles that a file holds. Its XMP comes as unparsed bytes."""
    parts = text_in_picture(file)
    yield from parts or ()
    file.seek(4)
    if parts is not None and file.read(8) != b"ftypcrx ":  # Canon's CR3 has its XMP where a video does
        return
    file.seek(0)
    with opened(file, export_xmp="1") as container:
        yield _of_container(container)
        yield _subtitle_tracks(container)
        if packet := container.metadata.get("xmp"):
            yield packet.encode()


def _of_container(container: InputContainer) -> Typed:
    """Ogg has tags only in its streams. In other formats, a stream's title is that of a track, such as "English"."""
    holders: list[Any] = [*container.streams] if container.format.name == "ogg" else [container]
    pairs = [(_AROUND_KEY.sub("", key.lower()), value) for one in holders for key, value in one.metadata.items()]
    titles, descriptions, lists = _under_keys(pairs, _CONTAINER)
    return Typed(titles, descriptions, [tag.strip() for one in lists for tag in re.split("[,;]", one)])


def _subtitle_tracks(container: InputContainer) -> list[Cue]:
    tracks = [stream for stream in container.streams.subtitles if stream.codec_context]
    blocks: dict[int, list[tuple[float, float, list[str]]]] = {track.index: [] for track in tracks}
    origin = start_of(container)
    for packet in container.demux(tracks) if tracks else ():
        with suppress(av.FFmpegError):
            if packet.pts is not None and packet.time_base:
                start, length = (float(time * packet.time_base) for time in (packet.pts, packet.duration or 0))
                # FFmpeg gives every text format as an ASS event, whose ninth field is the text.
                events = (getattr(one, "ass", b"").decode(errors="replace") for one in packet.decode())
                lines = [event.split(",", 8)[-1] for event in events]
                blocks[packet.stream.index].append((round(start - origin, 3), start - origin + length, lines))
    return [cue for track in blocks.values() for cue in spoken(track)]
