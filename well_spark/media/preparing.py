"""Turns pictures into a model's input as its image processor would, but without importing Transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from well_spark.media.batching import Inputs
from well_spark.media.pictures import THUMBNAIL_SIDE, thumbnail, thumbnail_size

Pixels = NDArray[np.uint8]  # rows, columns, RGB
Size = tuple[int, int]  # width, height

# A JPEG decoder scales coarsely. Without this margin, the cosine with the whole picture's embedding falls to .97.
_MARGIN = 1.5
_MODES = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
_PROBES = (301, 413), (517, 290)  # rows and columns of the pictures that a resizing is checked on
_ROUNDING = 3  # of 255
_SQUASHED_FROM = 384  # ConvNeXt's processor crops only smaller sizes


@dataclass(frozen=True)
class Resizing:
    size: Size | int  # or only the length of the short side
    crop: Size | None
    mode: str  # bilinear or bicubic

    @property
    def least_side(self) -> int:
        """A picture may be decoded at any scale that leaves its short side this long."""
        return max(THUMBNAIL_SIDE, round(_MARGIN * (self.size if isinstance(self.size, int) else max(self.size))))

    @property
    def side(self) -> int | None:
        """The side of the result, if that is a square."""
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
    """Makes a thumbnail, from the model's pixels if they suffice. `shown` has the picture's true proportions."""
    width, height = size = thumbnail_size(*shown)
    pixels = resized if resized.shape[0] >= height and resized.shape[1] >= width else np.array(picture)
    return thumbnail(Image.fromarray(_resized(pixels, size, "bilinear")))


class Preparation:
    """Most processors only resize, crop and normalise. The decoders then do the first two, and the GPU the third."""

    def __init__(self, processor: Any, device: str) -> None:
        self._processor, self._device = processor, device
        scale = processor.rescale_factor if getattr(processor, "do_rescale", False) else 1
        mean, std = (processor.image_mean, processor.image_std) if getattr(processor, "do_normalize", False) else (0, 1)
        mean, std = (torch.tensor(one, dtype=torch.float32).reshape(-1).to(device) for one in (mean, std))
        self._scale, self._shift = scale / std, -mean / std
        resizing = _stated_resizing(processor)
        self.resizing = resizing if resizing and self._is_reproduced_by(resizing) else None

    def inputs(self, pictures: Sequence[Pixels] | Pixels) -> Inputs:
        """With a `resizing`, the pictures have been through it."""
        if self.resizing:
            return {"bytes": torch.from_numpy(np.asarray(pictures))}
        return dict(self._processor(images=[Image.fromarray(one) for one in pictures], return_tensors="pt"))

    def normalised(self, inputs: Inputs) -> Inputs:
        """This part runs on the device."""
        if "bytes" not in inputs:
            return inputs
        # In place, since a second copy costs its page faults anew in each batch, and by whole rows, which vectorises.
        pixels = inputs["bytes"].float()
        scale, shift = (one.repeat(pixels.shape[2], 1) for one in (self._scale, self._shift))
        return {"pixel_values": pixels.mul_(scale).add_(shift).permute(0, 3, 1, 2)}

    def _is_reproduced_by(self, resizing: Resizing) -> bool:
        for shape in _PROBES:
            probe = Image.fromarray(np.random.default_rng(0).integers(64, 192, (*shape, 3), np.uint8))
            wanted = self._processor(images=[probe], return_tensors="pt")
            pixels = torch.from_numpy(resizing.cropped(resizing.resized(probe)))[None]
            found = self.normalised({"bytes": pixels.to(self._device)})["pixel_values"]
            if list(wanted) != ["pixel_values"] or wanted["pixel_values"].shape != found.shape:
                return False
            if ((wanted["pixel_values"].to(self._device) - found).movedim(1, -1) / self._scale).abs().max() > _ROUNDING:
                return False
        return True


def _stated_resizing(processor: Any) -> Resizing | None:
    size, crop = (dict(getattr(processor, name, None) or {}) for name in ("size", "crop_size"))
    if not (mode := _MODES.get(getattr(processor, "resample", -1))):  # type: ignore[arg-type]
        return None
    window = (crop["width"], crop["height"]) if getattr(processor, "do_center_crop", False) and crop else None
    if size.get("width") and size.get("height"):
        return Resizing((size["width"], size["height"]), window, mode)
    if not (side := size.get("shortest_edge")):
        return None
    if share := getattr(processor, "crop_pct", None):
        return Resizing(int(side / share) if side < _SQUASHED_FROM else (side, side), (side, side), mode)
    return Resizing(side, window, mode) if window else None
