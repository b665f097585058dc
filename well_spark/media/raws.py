"""Cameras' raw files, through LibRaw."""

import io
import re
import struct
from contextlib import suppress
from typing import IO, Any, BinaryIO, cast

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

# Those of Canon, Olympus, Panasonic, Fujifilm, Minolta and Sigma. All other makers use TIFF's.
_SIGNATURES = re.compile(
    rb"....ftypcrx |II....HEAPCCDR|II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|\0MRM|FOVb", re.DOTALL
)
_CFA, _LINEAR_RAW = 32803, 34892  # TIFF's photometric interpretations for a sensor's values
_TURNS = {3: Image.Transpose.ROTATE_180, 5: Image.Transpose.ROTATE_90, 6: Image.Transpose.ROTATE_270}


def may_be_raw(file: IO[bytes]) -> bool:
    """Judges by the header. Pillow would open most raw files as a TIFF, and give their thumbnail."""
    file.seek(0)
    head = file.read(16)
    tags = first_directory(file) if head[:4] in (b"II*\0", b"MM\0*") else None
    file.seek(0)
    if not tags:
        return bool(_SIGNATURES.match(head))
    is_picture = Base.ImageWidth in tags and tags.get(Base.NewSubfileType) != 1
    is_sensor = Base.DNGVersion in tags or tags.get(Base.PhotometricInterpretation) in (_CFA, _LINEAR_RAW)
    return is_sensor or not is_picture or bool(_SIGNATURES.match(head))


def first_directory(file: IO[bytes]) -> Image.Exif | None:
    """The first tags of a file that is laid out as a TIFF. Olympus and Panasonic change only its signature."""
    file.seek(0)
    head, tags = file.read(16), Image.Exif()
    with suppress(ValueError, SyntaxError, struct.error):
        if head[:4] in (*TiffImagePlugin.PREFIXES, b"IIRO", b"IIRS", b"MMOR", b"IIU\0"):
            tags.endian, tags.bigtiff = "<" if head[:2] == b"II" else ">", 43 in head[2:4]
            tags.load_from_fp(file, struct.unpack_from(tags.endian + ("8xQ" if tags.bigtiff else "4xI"), head)[0])
            return tags
    return None


def developed(file: IO[bytes], side: int) -> Image.Image | None:
    """The camera's preview if its short side has `side` pixels, or else the sensor's picture. None if it is no raw."""
    import rawpy

    try:
        with rawpy.imread(cast(BinaryIO, file)) as raw:
            sizes, preview = raw.sizes, _preview(raw)
            if preview and min(preview.size) >= min(side, sizes.width, sizes.height):
                preview.draft("RGB", (side, side))
                return preview.transpose(_TURNS[sizes.flip]) if sizes.flip in _TURNS else preview.copy()
            is_large = min(sizes.width, sizes.height) >= 2 * side
            return Image.fromarray(raw.postprocess(half_size=is_large, use_camera_wb=True).squeeze())
    except rawpy.LibRawFileUnsupportedError:
        return None
    except rawpy.LibRawError as error:
        raise ValueError(error) from None


def preview_of(file: IO[bytes]) -> Image.Image | None:
    """Some makers keep a photo's text in its preview."""
    import rawpy

    file.seek(0)
    with suppress(rawpy.LibRawError), rawpy.imread(cast(BinaryIO, file)) as raw:
        return _preview(raw)
    return None


def _preview(raw: Any) -> Image.Image | None:
    import rawpy

    with suppress(rawpy.LibRawError, Image.UnidentifiedImageError):
        kind, data = raw.extract_thumb()
        is_jpeg = kind == rawpy.ThumbFormat.JPEG
        return Image.open(io.BytesIO(data), formats=["JPEG"]) if is_jpeg else Image.fromarray(data.squeeze())
    return None
