"""The text that comes with a picture or a video: within its file, or in a sidecar."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import av
from av.container import InputContainer
from PIL import Image, IptcImagePlugin
from PIL.ExifTags import Base

from well_spark.media import MEDIA, extension
from well_spark.media.decoding import opened, start_of
from well_spark.media.pictures import BrokenFile, open_image
from well_spark.media.xmp import Typed, is_our_sidecar, read_xmp
from well_spark.text.subtitles import Cue, decoded, spoken

MAX_SIDECAR_BYTES, MAX_CHARACTERS = 20_000_000, 100_000
# What cameras and programs write where a caption belongs.
_STOCK = re.compile(
    r"(?i)(.{0,30} )?digital (still )?camera|(sony|samsung|minolta) [cd]sc|default|untitled|image|description|"
    r"dcim[\\/].*|<.*>|exif_jpeg.*|my beautiful picture|(created|processed) with (the )?(gimp|vsco).*|maker:.*|"
    r"(dav|sdr|cof|mde|r?hdr(pl)?|[a-z]?bt|nor|ptr|ozedf|smart|vivi)(_\w+)?|[\W\d_]*"
)
_JSON = (("title", "name"), ("description", "caption", "text", "alt"), ("tags", "keywords", "people"))
_CONTAINER = (("title", "com.apple.quicktime.title"), ("description", "comment", "synopsis"), ("keywords",))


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
    tags = [tag for tag in tags if tag not in exported]
    captions = ([text for text in texts if not _STOCK.fullmatch(text.strip())] for texts in (titles, descriptions))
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
            return Typed(descriptions=[decoded(content)])
        record = json.loads(content)
    except (ValueError, RecursionError):
        raise BrokenFile("not whole JSON" if kind == "json" else "not UTF-8 text") from None
    return _of_keys(record if isinstance(record, dict) else {}, _JSON)


def _of_keys(record: Mapping[Any, Any], keys: tuple[tuple[str, ...], ...]) -> Typed:
    def texts(value: Any) -> list[str]:
        values = value if isinstance(value, list) else [value]
        named = (
            one.get("tag") or one.get("name") or one.get("text") if isinstance(one, dict) else one for one in values
        )
        return [one.encode(errors="replace").decode() for one in named if isinstance(one, str)]

    lower = {str(key).lower(): value for key, value in record.items()}
    return Typed(*([text for key in own for text in texts(lower.get(key))] for own in keys))


def _within(file: IO[bytes]) -> Iterator[Typed | bytes | list[Cue]]:
    """Yields the text and the subtitles that a file holds. Its XMP comes as unparsed bytes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = open_image(file)
    except Image.UnidentifiedImageError:
        file.seek(0)
        with opened(file, export_xmp="1") as container:
            yield _of_keys(container.metadata, _CONTAINER)
            yield _subtitle_tracks(container)
            packet: Any = container.metadata.get("xmp", "").encode()
    else:
        with warnings.catch_warnings(action="ignore"):
            for read in (_of_exif, _of_iptc, _of_png):
                with suppress(Exception):  # one mistyped standard must not hide the others
                    yield read(picture)
        packet = picture.info.get("xmp") or getattr(picture, "tag_v2", {}).get(Base.XMLPacket)
    if packet:
        yield packet.encode() if isinstance(packet, str) else bytes(packet)


def _of_exif(picture: Image.Image) -> Typed:
    exif = picture.getexif()
    title, subject, comment, keywords = (
        bytes(exif.get(tag, b"")).decode("utf-16-le", "replace").rstrip("\0")
        for tag in (Base.XPTitle, Base.XPSubject, Base.XPComment, Base.XPKeywords)
    )
    caption = _decode_legacy(str(exif.get(Base.ImageDescription, "")).encode("latin-1", "replace"))
    camera = f"{exif.get(Base.Make, '')} {exif.get(Base.Model, '')}".replace("\0", "").lower().split()
    is_stock = {*caption.lower().split()} <= {*camera}
    return Typed([title, subject], [comment, "" if is_stock else caption], keywords.split(";"))


def _of_iptc(picture: Image.Image) -> Typed:
    def texts(*numbers: int) -> list[str]:
        values = (record.get((2, number), []) for number in numbers)
        return [_decode_legacy(one) for own in values for one in (own if isinstance(own, list) else [own]) if one]

    record = IptcImagePlugin.getiptcinfo(picture) or {}  # type: ignore[arg-type]
    return Typed(texts(5, 105), texts(120), texts(25))


def _of_png(picture: Image.Image) -> Typed:
    return _of_keys(picture.info if picture.format == "PNG" else {}, (("title",), ("description",), ("keywords",)))


def _decode_legacy(content: bytes) -> str:
    """Programs ignore the encodings that EXIF and IPTC prescribe, and write UTF-8 or Windows-1252."""
    try:
        return content.decode().strip("\0 ")
    except UnicodeError:
        return content.decode("cp1252", "replace").strip("\0 ")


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
