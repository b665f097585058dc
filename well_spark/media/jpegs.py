"""Ordinary JPEGs, decoded and resized by an NVIDIA GPU into the picture that the CPU would give."""

import io
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image

from well_spark.media.pictures import JPEGS, in_srgb, is_sliver, open_image, upright
from well_spark.media.preparing import Pixels, Resizing, Size

_MOST_BYTES, _MOST_PIXELS = 30_000_000, 64_000_000  # of one file
_PIXELS_AT_ONCE = 200_000_000
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_END, _RESTARTS = 0xD9, 0xD0  # markers; there are eight of the latter


class DecodeRequest(NamedTuple):
    """What the GPU is to do with one file. Sizes are those of the picture as it is stored."""

    content: NDArray[np.uint8]
    pixels: int
    factor: int  # by which the CPU would reduce it while decoding
    size: Size


class Jpeg(NamedTuple):
    request: DecodeRequest
    info: dict[Any, Any]  # Pillow's, with the orientation and the colour profile
    shown: Size  # upright, before it is resized

    def picture(self, resized: Pixels) -> Image.Image:
        picture = Image.fromarray(resized)
        picture.info = self.info
        return in_srgb(upright(picture), self.info.get("icc_profile"))


def ordinary_jpeg(file: IO[bytes], resizing: Resizing) -> Jpeg | None:
    """Accepts a large, complete baseline colour JPEG. The CPU reads all other files, and reports their faults."""
    content = file.read(_MOST_BYTES)
    with warnings.catch_warnings(action="ignore"):
        header: Any = open_image(rest := io.BytesIO(content))
        if header.format not in JPEGS or header.mode != "RGB" or header.info.get("progressive"):
            return None
        scan, (width, height) = rest.tell(), header.size
        is_sideways = header.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
    is_ycbcr = header.info.get("adobe_transform", 1) == 1 and [layer[0] for layer in header.layer] == [1, 2, 3]
    if not is_ycbcr or width * height > _MOST_PIXELS or is_sliver(width, height):
        return None
    header.draft("RGB", (resizing.least_side,) * 2)
    factor = round(width / header.width) * max(1, min(header.size) // resizing.least_side)
    data = np.frombuffer(content, np.uint8)
    # nvJPEG and Pillow upsample colour differently, and the model notices unless the picture is then reduced.
    if factor == 1 or not (end := _end_of_scan(data, scan)):
        return None
    shown = (height, width) if is_sideways else (width, height)
    size = resizing.size_for(*shown)
    request = DecodeRequest(data[:end].copy(), width * height, factor, size[::-1] if is_sideways else size)
    return Jpeg(request, header.info, shown)


def _end_of_scan(data: NDArray[np.uint8], start: int) -> int | None:
    """The first marker after the header must end the picture. Another means damage, or a further scan."""
    after = np.flatnonzero(data[start:-1] == 0xFF) + start + 1
    markers = after[(data[after] != 0) & (data[after] & 0xF8 != _RESTARTS)]
    return int(markers[0]) + 1 if len(markers) and data[markers[0]] == _END else None


class JpegDecoder:
    """nvJPEG, through torchvision. One thread resizes while the other decodes."""

    def __init__(self) -> None:
        from torchvision.io import ImageReadMode, decode_jpeg

        self._decode = lambda contents: decode_jpeg(contents, ImageReadMode.RGB, device="cuda")
        # nvJPEG writes its output without waiting for kernels that still read that memory. With a stream of its own,
        # which is idle at each call, a thread is never given such memory.
        self._threads = ThreadPoolExecutor(2, initializer=lambda: torch.cuda.set_stream(torch.cuda.Stream(priority=-1)))

    def __call__(self, requests: Sequence[DecodeRequest], mode: str) -> list[Pixels] | None:
        """Returns the resized pictures, or None if the GPU refuses one of them or lacks the memory."""
        step = max(1, _PIXELS_AT_ONCE // max(request.pixels for request in requests))
        parts = [
            self._threads.submit(self._resized, requests[at : at + step], mode) for at in range(0, len(requests), step)
        ]
        try:
            return [pixels for part in parts for pixels in part.result()]
        except RuntimeError:
            return None

    @torch.inference_mode()
    def _resized(self, requests: Sequence[DecodeRequest], mode: str) -> list[Pixels]:
        torch.cuda.current_stream().synchronize()
        pictures = self._decode([torch.from_numpy(request.content) for request in requests])
        return resized_like_the_cpu(pictures, requests, mode)


def resized_like_the_cpu(
    pictures: Sequence[torch.Tensor], requests: Sequence[DecodeRequest], mode: str
) -> list[Pixels]:
    """Resizes full-size pictures, given as planes of bytes on any device, by the steps that the CPU takes."""
    resized = []
    for picture, request in zip(pictures, requests, strict=True):
        planes = picture[None].float()
        if request.factor > 1:
            planes = torch.nn.functional.avg_pool2d(planes, request.factor, ceil_mode=True)
        planes = torch.nn.functional.interpolate(planes, request.size[::-1], mode=mode, antialias=True)
        resized.append(planes.view(3, -1))
    pixels = torch.cat(resized, 1).round_().clamp_(0, 255).byte().T.contiguous().cpu().numpy()
    parts = np.split(pixels, np.cumsum([one.shape[1] for one in resized])[:-1])
    return [part.reshape(*request.size[::-1], 3) for part, request in zip(parts, requests, strict=True)]


def jpeg_decoder() -> JpegDecoder | None:
    """None unless torchvision is installed and can decode on this GPU."""
    Image.new("RGB", (64, 64)).save(probe := io.BytesIO(), "JPEG")
    try:
        decoder = JpegDecoder()
    except (ImportError, RuntimeError, OSError):  # the last two come from a build for another PyTorch
        return None
    request = DecodeRequest(np.frombuffer(probe.getbuffer(), np.uint8), 64 * 64, 1, (32, 32))
    return decoder if decoder([request], "bilinear") else None
