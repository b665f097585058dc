"""The resize and crop of a model's image processor, on bytes, and without Transformers."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from well_spark.media.pictures import THUMBNAIL_SIDE, thumbnail, thumbnail_size

Pixels = NDArray[np.uint8]  # rows, columns, RGB
Size = tuple[int, int]  # width, height

# A JPEG decoder scales coarsely. Without this margin, the cosine with the whole picture's embedding falls to .97.
_MARGIN = 1.5


@dataclass(frozen=True)
class Resizing:
    size: Size | int  # or only that of the short side
    crop: Size | None
    mode: str  # bilinear or bicubic

    @property
    def least_side(self) -> int:
        """A picture may be decoded at any scale that leaves its short side this long."""
        return max(THUMBNAIL_SIDE, round(_MARGIN * (self.size if isinstance(self.size, int) else max(self.size))))

    @property
    def side(self) -> int | None:
        """Of the result, if that is a square."""
        final = self.crop or self.size
        return final[0] if not isinstance(final, int) and final[0] == final[1] else None

    def scaled(self, ratio: float) -> "Resizing":
        def times(size: Size) -> Size:
            return round(ratio * size[0]), round(ratio * size[1])

        size = round(ratio * self.size) if isinstance(self.size, int) else times(self.size)
        return Resizing(size, self.crop and times(self.crop), self.mode)

    def size_for(self, width: int, height: int) -> Size:
        if not isinstance(self.size, int):
            return self.size
        short = min(width, height)
        return self.size * width // short, self.size * height // short

    def resized(self, picture: Image.Image) -> Pixels:
        return _resized(np.array(picture), self.size_for(*picture.size), self.mode)

    def cropped(self, pixels: Pixels) -> Pixels:
        if self.crop is None:
            return pixels
        (width, height), (rows, columns, _) = self.crop, pixels.shape
        top, left = (rows - height) // 2, (columns - width) // 2
        return pixels[top : top + height, left : left + width]


def _resized(pixels: Pixels, size: Size, mode: str) -> Pixels:
    """PyTorch has Pillow's filters for bytes, with vector instructions."""
    if pixels.shape[1::-1] == size:
        return pixels
    planes = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
    return torch.nn.functional.interpolate(planes, size[::-1], mode=mode, antialias=True)[0].permute(1, 2, 0).numpy()


def thumbnail_from(resized: Pixels, picture: Image.Image, shown: Size) -> bytes:
    """From the model's pixels if there are enough of them. `shown` has the picture's true proportions."""
    width, height = size = thumbnail_size(*shown)
    pixels = resized if resized.shape[0] >= height and resized.shape[1] >= width else np.array(picture)
    return thumbnail(Image.fromarray(_resized(pixels, size, "bilinear")))
