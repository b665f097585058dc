"""The text within a picture: EXIF, IPTC, XMP, a PNG's chunks and a comment."""

import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from well_spark.media.pictures import open_image
from well_spark.media.raws import first_directory, may_be_raw, preview_of
from well_spark.media.stock_text import is_stock_comment
from well_spark.media.xmp import Typed

_IPTC_RESOURCE = 0x0404  # among Photoshop's
_PROFILE = "raw profile type "  # ImageMagick and exiftool keep other standards in such chunks of a PNG


def text_in_picture(file: IO[bytes]) -> list[Typed | bytes] | None:
    """Its XMP comes as unparsed bytes. Returns None if the file is no picture."""
    with warnings.catch_warnings(action="ignore"):
        if tags := first_directory(file):
            iptc = tags._info._tagdata.get(Base.IPTCNAA) if tags._info else None  # writers give it any type
            blocks = {"xmp": tags.get(Base.XMLPacket), "iptc": iptc, "8bim": tags.get(Base.ImageResources)}
            return [*_parts(tags, blocks)]
        try:
            picture = preview_of(file) if may_be_raw(file) else open_image(file)
        except Image.UnidentifiedImageError:
            return None
        if picture is None:
            return None
        exif, info = Image.Exif(), dict[str, Any]()
        with suppress(Exception):  # a picture that is cut short still has its header's text
            getattr(picture, "text", None)  # reads the chunks that follow a PNG's pixels
        for key, value in picture.info.items():
            with suppress(ValueError, IndexError):
                name = str(key).lower()
                info[name.removeprefix(_PROFILE)] = _profile(value) if name.startswith(_PROFILE) else value
        with suppress(Exception):  # cameras and editors mistype tags in every way
            exif.load(info.get("exif") or info.get("app1") or b"")
        return [*_parts(exif, info)]


def _profile(chunk: str) -> bytes:
    """It has an empty line, its name, its length, and then lines of hexadecimal digits."""
    return bytes.fromhex(chunk.split("\n", 3)[3])


def _parts(exif: Image.Exif, info: dict[str, Any]) -> Iterator[Typed | bytes]:
    for read, source in ((_of_exif, exif), (_of_user_comment, exif), (_of_iptc, info), (_of_chunks, info)):
        with suppress(Exception):  # one mistyped standard must not hide the others
            yield read(source)  # type: ignore[arg-type]
    if packet := info.get("xmp"):
        yield packet.encode() if isinstance(packet, str) else bytes(packet)


def _of_exif(exif: Image.Exif) -> Typed:
    title, subject, comment, keywords = (
        bytes(exif.get(tag, b"")).decode("utf-16-le", "replace").rstrip("\0")
        for tag in (Base.XPTitle, Base.XPSubject, Base.XPComment, Base.XPKeywords)
    )
    caption = _decode_legacy(str(exif.get(Base.ImageDescription, "")).encode("latin-1", "replace"))
    camera = f"{exif.get(Base.Make, '')} {exif.get(Base.Model, '')}".replace("\0", "").lower().split()
    is_stock = {*caption.lower().split()} <= {*camera}
    return Typed([title, subject], [comment, "" if is_stock else caption], keywords.split(";"))


def _of_user_comment(exif: Image.Exif) -> Typed:
    """Its first eight bytes should name its encoding. Writers disagree on the byte order of UTF-16."""
    value = exif.get_ifd(IFD.Exif).get(Base.UserComment) or exif.get(Base.UserComment, b"")
    content = value.encode("latin-1", "replace") if isinstance(value, str) else bytes(value)
    code, rest = content[:8].rstrip(b"\0 ").upper(), content[8:]
    if code == b"UNICODE":
        orders = ("utf-16-le", "utf-16-be") if exif.endian == "<" else ("utf-16-be", "utf-16-le")
        readings = (rest.decode(order, "replace") for order in orders)
        text = max(readings, key=lambda one: (one[:1] == "\ufeff", sum(map(str.isascii, one)))).strip("\ufeff\0 ")
    elif code == b"JIS":
        text = rest.decode("shift_jis" if max(rest, default=0) > 127 else "iso2022_jp", "replace").strip("\0 ")
    else:
        text = _decode_legacy(rest if code in (b"ASCII", b"") else content)
    return Typed(descriptions=[] if is_stock_comment(text) else [text])


def _of_iptc(info: dict[str, Any]) -> Typed:
    """Pillow reads these records only in a JPEG, or in a TIFF whose pixels it can decode."""
    block = info.get("photoshop", {}).get(_IPTC_RESOURCE) or info.get("iptc") or info.get("8bim") or b""
    at, texts = 0, defaultdict[int, list[str]](list)
    if block.startswith(b"8BIM"):  # a resource has a padded name and a length before its data
        at = block.index(b"8BIM" + _IPTC_RESOURCE.to_bytes(2)) + 6
        at += (block[at] | 1) + 1 + 4
    while block[at : at + 1] == b"\x1c" and at + 5 <= len(block):
        record, number, size = struct.unpack_from(">BBH", block, at + 1)
        at += 5 + size
        texts[number] += [_decode_legacy(block[at - size : at])] if record == 2 else []
    return Typed(texts[5] + texts[105], texts[120], texts[25])


def _of_chunks(info: dict[str, Any]) -> Typed:
    def texts(*keys: str) -> list[str]:
        values = (info[key] for key in keys if key in info)
        return [_decode_legacy(one) if isinstance(one, bytes) else one for one in values]

    comments = [text for text in texts("comment") if not is_stock_comment(text)]
    return Typed(texts("title"), texts("description", "caption") + comments, texts("keywords"))


def _decode_legacy(content: bytes) -> str:
    """Programs ignore the encodings that EXIF and IPTC prescribe, and write UTF-8 or Windows-1252."""
    try:
        return content.decode().strip("\0 ")
    except UnicodeError:
        return content.decode("cp1252", "replace").strip("\0 ")
