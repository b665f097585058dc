"""Still images and video frames, as a viewer shows them: upright, in sRGB, and of a bounded size."""

import errno
import io
import warnings
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

if TYPE_CHECKING:  # still pictures need no extra
    import av

MAX_PIXELS = 150_000_000
_SHORT_SIDE = 518  # enough for the usual encoders
_THUMBNAIL_SIDE = 192
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
_END_OF_JPEG = b"\xff\xd9"
_YCGCO = 8  # FFmpeg's number for a colour space that it cannot convert
_PQ, _HLG = 16, 18  # FFmpeg's numbers for the two HDR transfer functions
_WHITE = 203  # cd/m², as in ITU-R BT.2408
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class BrokenFile(ValueError):
    """Says what is wrong with it."""


def open_image(file: IO[bytes]) -> Image.Image:
    """Only its header is read yet."""
    return Image.open(file, formats=_formats())


@cache
def _formats() -> tuple[str, ...]:
    """Without the `media` extra, a report still shows the others."""
    if not find_spec("pillow_heif"):
        return _IMAGE_FORMATS
    import_module("pillow_heif").register_heif_opener(thumbnails=False, depth_images=False, decode_threads=1)
    return *_IMAGE_FORMATS, "HEIF"


def is_moving(picture: Image.Image) -> bool:
    """Others have further pictures too: a JPEG its depth map, a TIFF its pages."""
    return picture.format in ("GIF", "PNG", "WEBP") and getattr(picture, "is_animated", False)


def still(file: IO[bytes], or_first_frame: bool = True) -> Image.Image | None:
    """None for what is no image, whatever its name says."""
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = open_image(file)
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if is_moving(picture) and not or_first_frame:
                return None
            picture = _loaded(picture, file)
            with suppress(Exception):  # cameras and editors mistype tags in every way
                ImageOps.exif_transpose(picture, in_place=True)
    except Image.DecompressionBombError:
        raise BrokenFile(f"more than {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # which a seek to a damaged offset gives
            raise
        raise BrokenFile("not a whole image") from None
    return as_shown(picture)


def _loaded(picture: Image.Image, file: IO[bytes]) -> Image.Image:
    if is_jpeg := picture.format in ("JPEG", "MPO"):  # some phones leave out the end marker
        file.seek(0)
        content = file.read()
        picture = open_image(io.BytesIO(content + _END_OF_JPEG))
    picture.draft("RGB", (_SHORT_SIDE, _SHORT_SIDE))
    picture.load()
    # The decoder fills the rest of a file that is cut short with grey.
    if is_jpeg and not content.endswith(_END_OF_JPEG) and {*np.asarray(picture)[-1, -1].ravel()} <= {127, 128}:
        open_image(io.BytesIO(content)).load()
    return picture


def as_shown(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture = _eight_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert(picture.mode if picture.mode in ("CMYK", "L") else "RGB")
    picture = picture.resize(_fitted(picture.width, picture.height))
    with suppress(ImageCms.PyCMSError, OSError):  # a viewer passes over a damaged profile too
        picture = ImageCms.applyTransform(picture, _to_srgb(profile, picture.mode)) or picture if profile else picture
    return picture.convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    return ImageCms.buildTransform(
        ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB"), mode, "RGB"
    )


def _eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow would clip. A TIFF seldom says how many bits it uses, so the smallest usual range that fits serves."""
    values = np.nan_to_num(np.asarray(picture), posinf=0, neginf=0)
    if getattr(picture, "tag_v2", {}).get(ExifTags.Base.SampleFormat, (1,))[0] == 1 and values.dtype == np.int32:
        values = values.view(np.uint32)
    low, high = min(0.0, float(values.min())), float(values.max())
    usual = (65535,) if picture.format == "PNG" else (1, 255, 1023, 4095, 16383, 65535)
    full = next((top for top in usual if low == 0 and high <= top), max(high - low, 1e-30))
    return Image.fromarray(((values.astype(np.float32) - low) * (255 / full)).round().astype(np.uint8))


def of_frame(frame: "av.VideoFrame", aspect: float) -> Image.Image:
    """`aspect` is the shape of its pixels."""
    size = _fitted(frame.width * aspect, frame.height)
    if frame.color_trc in (_PQ, _HLG):
        signal = frame.reformat(*size, "rgb48le", interpolation="AREA").to_ndarray()
        picture = Image.fromarray(_tone_mapped(signal.astype(np.float32) / 65535, frame.color_trc == _PQ))
    elif frame.colorspace == _YCGCO:
        picture = _of_ycgco(frame, size)
    else:
        picture = frame.reformat(*size, "rgb24", interpolation="AREA").to_image()
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return picture
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
    if a * d < b * c:  # a mirror, which the angle alone cannot tell
        picture, a, b = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
    return picture.rotate(round(-np.degrees(np.arctan2(b, a))), expand=True)


def _of_ycgco(frame: "av.VideoFrame", size: tuple[int, int]) -> Image.Image:
    is_full, frame.colorspace = frame.color_range == 2, 2  # unspecified, so that the planes are only scaled
    luma, green, orange = frame.reformat(*size, "yuv444p", interpolation="AREA").to_ndarray().astype(np.float32)
    frame.colorspace = _YCGCO
    luma, scale = (luma, 1.0) if is_full else (luma - 16, 255 / 219)
    green, orange = green - 128, orange - 128
    colours = scale * np.dstack([luma - green + orange, luma + green, luma - green - orange])
    return Image.fromarray(colours.round().clip(0, 255).astype(np.uint8))


def _tone_mapped(signal: np.ndarray, is_pq: bool) -> np.ndarray:
    """From ITU-R BT.2100's signal to sRGB, with what is brighter than white rolled off."""
    if is_pq:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene * scene.mean(axis=2, keepdims=True) ** 0.2
    light = np.maximum(nits / _WHITE @ _BT2020_TO_SRGB.T, 0)
    light /= (1 + light.max(axis=2, keepdims=True) ** 4) ** 0.25
    return (
        (255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)).round().astype(np.uint8)
    )


def _fitted(width: float, height: float) -> tuple[int, int]:
    scale = min(1, _SHORT_SIDE / min(width, height))
    # An encoder scales the short side up, and would make a sliver huge.
    longest = 8 * scale * min(width, height)
    return max(1, round(min(scale * width, longest))), max(1, round(min(scale * height, longest)))


def thumbnail(picture: Image.Image) -> bytes:
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    small.save(file, "WEBP", quality=55, method=2)
    return file.getvalue()
