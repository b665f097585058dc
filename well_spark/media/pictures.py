"""Still images and video frames, as a viewer shows them: upright, in sRGB, and of a bounded size."""

import errno
import io
import warnings
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from well_spark.media.raws import developed, first_directory, may_be_raw

if TYPE_CHECKING:  # still pictures need no extra
    import av

MAX_PIXELS = 150_000_000
_SHORT_SIDE = 518  # enough for the usual encoders
THUMBNAIL_SIDE = 192
_MOST_STRETCHED = 8  # an encoder scales the short side up, and would make a sliver huge
JPEGS = ("JPEG", "MPO")
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
_END_OF_JPEG = b"\xff\xd9"
_UNSPECIFIED, _YCGCO, _BT2020 = 2, 8, 9  # FFmpeg's numbers for colour matrices. It cannot convert YCgCo
# Nor these, such as ICtCp and Dolby Vision's. BT.2020's matrix gives their brightness rightly, and their hues roughly.
_LIKE_BT2020 = (3, *range(10, 18))
_PQ, _HLG = 16, 18  # FFmpeg's numbers for the two HDR transfer functions
_WHITE = 203  # cd/m², as in ITU-R BT.2408
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class BrokenFile(ValueError):
    """A file that cannot be decoded. The message says what is wrong with it."""


def open_image(file: IO[bytes]) -> Image.Image:
    """Opens an image, and reads only its header."""
    return Image.open(file, formats=_formats())


@cache
def _formats() -> tuple[str, ...]:
    """Adds HEIF if the `media` extra is installed. Without it, a report still shows the other formats."""
    if not find_spec("pillow_heif"):
        return _IMAGE_FORMATS
    import_module("pillow_heif").register_heif_opener(thumbnails=False, depth_images=False, decode_threads=1)
    return *_IMAGE_FORMATS, "HEIF"


def is_moving(picture: Image.Image) -> bool:
    """Whether it is an animation. Other files have several frames too, such as a JPEG's depth map or a TIFF's pages."""
    return picture.format in ("GIF", "PNG", "WEBP") and getattr(picture, "is_animated", False)


def still(file: IO[bytes], or_first_frame: bool = True, least_side: int | None = None) -> Image.Image | None:
    """Returns None if the content is no image, whatever its name. `least_side` is for a caller that will resize it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if may_be_raw(file) and find_spec("rawpy") and (raw := developed(file, least_side or _SHORT_SIDE)):
                return as_shown(raw, least_side)
            picture = _opened(file)
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if is_moving(picture) and not or_first_frame:
                return None
            picture = upright(_loaded(picture, file, least_side or _SHORT_SIDE))
    except Image.DecompressionBombError:
        raise BrokenFile(f"more than {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # which a seek to a damaged offset gives
            raise
        raise BrokenFile("not a whole image") from None
    return as_shown(picture, least_side)


def _opened(file: IO[bytes]) -> Image.Image:
    """Pillow cannot open a TIFF of floats in colour, or of 16 or 64 bits, and some others."""
    try:
        file.seek(0)
        return open_image(file)
    except Image.UnidentifiedImageError:
        if not (find_spec("tifffile") and first_directory(file)):
            raise
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="") as tiff:
        page = tiff.pages.first
        if page.photometric not in (1, 2):  # grey or RGB
            raise Image.UnidentifiedImageError
        if page.imagewidth * page.imagelength > MAX_PIXELS or page.size > 4 * MAX_PIXELS:
            raise Image.DecompressionBombError
        values = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
        values = values.reshape(page.imagelength, page.imagewidth, -1)
        picture = _scaled(values[..., :3] if values.shape[2] >= 3 else values[..., 0])
        picture.info["icc_profile"] = page.iccprofile
        picture.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return picture


def _loaded(picture: Image.Image, file: IO[bytes], side: int) -> Image.Image:
    content = None
    if picture.format in JPEGS:
        file.seek(-len(_END_OF_JPEG), io.SEEK_END)
        if file.read() != _END_OF_JPEG:  # some phones leave it out
            file.seek(0)
            picture = open_image(io.BytesIO((content := file.read()) + _END_OF_JPEG))
    picture.draft("RGB", (side, side))
    picture.load()
    # The decoder fills the rest of a file that is cut short with grey.
    if content and {*np.asarray(picture)[-1, -1].ravel()} <= {127, 128}:
        open_image(io.BytesIO(content)).load()
    return picture


def upright(picture: Image.Image) -> Image.Image:
    with suppress(Exception):  # cameras and editors mistype tags in every way
        ImageOps.exif_transpose(picture, in_place=True)
    return picture


def as_shown(picture: Image.Image, least_side: int | None = None) -> Image.Image:
    """With `least_side`, it is only reduced by a whole factor, as a JPEG decoder does."""
    profile = picture.info.get("icc_profile")
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture = _eight_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    if picture.mode not in ("CMYK", "L", "RGB"):
        picture = picture.convert("RGB")
    if not least_side or is_sliver(*picture.size):
        picture = picture.resize(_fitted(*picture.size))
    elif (factor := min(picture.size) // least_side) > 1:
        picture = picture.reduce(factor)
    return in_srgb(picture, profile)


def is_sliver(width: int, height: int) -> bool:
    return max(width, height) > _MOST_STRETCHED * min(width, height)


def in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    with suppress(ImageCms.PyCMSError, OSError):  # a viewer passes over a damaged profile too
        if profile and (transform := _to_srgb(profile, picture.mode)):
            picture = ImageCms.applyTransform(picture, transform) or picture
    return picture if picture.mode == "RGB" else picture.convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change no colour. Most profiles are sRGB's own, and applying one costs as much as decoding."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    if mode != "RGB":
        return transform
    colours = (np.indices((18, 18, 18)).T.reshape(1, -1, 3) * 15).astype(np.uint8)
    change = np.asarray(transform.apply(Image.fromarray(colours)), int) - colours
    return transform if np.abs(change).max() > 1 else None


def _eight_bits(picture: Image.Image) -> Image.Image:
    values = np.asarray(picture)
    if getattr(picture, "tag_v2", {}).get(ExifTags.Base.SampleFormat, (1,))[0] == 1 and values.dtype == np.int32:
        values = values.view(np.uint32)
    return _scaled(values, (65535,)) if picture.format == "PNG" else _scaled(values)


def _scaled(values: np.ndarray, usual: tuple[int, ...] = (1, 255, 1023, 4095, 16383, 65535)) -> Image.Image:
    """Scales to bytes, where Pillow would clip. A TIFF seldom states its range, so the smallest that fits is used."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = min(0.0, float(values.min())), float(values.max())
    if values.dtype.kind == "f":  # highlights and shadows overshoot, and a linear picture has no white
        dark, bright = np.quantile(values.astype(np.float32), (0.01, 0.99)).tolist()
        low, high = dark if dark < -bright / 10 else 0.0, bright
        usual = tuple(top for top in usual if top == 1 or high > top / 8)
    full = next((top for top in usual if low == 0 and high <= top), max(high - low, 1e-30))
    return Image.fromarray(((values.astype(np.float32) - low) * (255 / full)).round().clip(0, 255).astype(np.uint8))


def of_frame(frame: "av.VideoFrame", aspect: float, short_side: int | None = None) -> Image.Image:
    """Converts a video frame to an upright sRGB picture. `aspect` is the aspect ratio of its pixels."""
    size = _fitted(frame.width * aspect, frame.height, short_side)
    if frame.colorspace in _LIKE_BT2020:
        frame.colorspace = _BT2020
    if frame.color_trc in (_PQ, _HLG):
        signal = frame.reformat(*size, "rgb48le", interpolation="AREA").to_ndarray()
        picture = Image.fromarray(_tone_mapped(signal.astype(np.float32) / 65535, frame.color_trc == _PQ))
    elif frame.colorspace == _YCGCO:
        picture = _of_ycgco(frame, size)
    else:
        picture = Image.fromarray(frame.reformat(*size, "rgb24", interpolation="AREA").to_ndarray())
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return picture
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
    if a * d < b * c:  # a mirror, which the angle alone cannot tell
        picture, a, b = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
    return picture.rotate(round(-np.degrees(np.arctan2(b, a))), expand=True)


def planes_of(frame: "av.VideoFrame", size: tuple[int, int], interpolation: str, scaler: Any = None) -> np.ndarray:
    """Its luma and chroma planes as bytes, scaled but not converted, so that any colour matrix will do."""
    matrix, frame.colorspace = frame.colorspace, _UNSPECIFIED
    reformat = partial(scaler.reformat, frame) if scaler else frame.reformat
    planes = reformat(*size, "yuv444p", interpolation=interpolation).to_ndarray()
    frame.colorspace = matrix
    return planes


def _of_ycgco(frame: "av.VideoFrame", size: tuple[int, int]) -> Image.Image:
    is_full, (luma, green, orange) = frame.color_range == 2, planes_of(frame, size, "AREA").astype(np.float32)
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
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * srgb).round().astype(np.uint8)


def _fitted(width: float, height: float, short_side: int | None = None) -> tuple[int, int]:
    scale = (short_side or min(_SHORT_SIDE, width, height)) / min(width, height)
    longest = _MOST_STRETCHED * scale * min(width, height)
    return max(1, round(min(scale * width, longest))), max(1, round(min(scale * height, longest)))


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, THUMBNAIL_SIDE / max(width, height))
    return max(1, round(scale * width)), max(1, round(scale * height))


def thumbnail(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    # WebP would look a little better at this size, but takes as long to write as the photo takes to decode.
    small = picture.resize(thumbnail_size(*picture.size), reducing_gap=2)
    small.save(file, "JPEG", quality=65, optimize=True, comment=None)
    return file.getvalue()
