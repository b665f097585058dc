"""What needs every frame of a video: its cuts, and the clips of frames that show its motion."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from well_spark.media.pictures import of_frame, planes_of

CLIP_SECONDS = 4.0  # a clip costs as much as two keyframes, so shorter segments share one
_LONGEST_CLIP = 8.0  # seconds. Frames that are further apart no longer show a movement
# A cut changes the picture by this share of the whole range, and by a multiple of the largest change around it.
_LEAST_CUT, _CUT_RATIO = 0.012, 2.0
_AROUND = 0.2  # seconds on either side. One frame would not do, since many videos repeat frames
_STILL = 8  # of 255, in any block of 8 × 8 pixels. H.264's noise on a still picture reaches 6
Clip = NDArray[np.uint8]  # frames, rows, columns, RGB


class Frame(NamedTuple):
    time: float
    frame: av.VideoFrame
    is_cut: bool = False  # it is the first of a new shot


class ClipShape(NamedTuple):
    """What a video model takes."""

    frames: int
    side: int  # of the square in the middle of each frame
    short_side: int  # of a frame, before that square is cut out


def with_cuts(frames: Iterable[Frame], rate: float) -> Iterator[Frame]:
    """Flags each frame that differs suddenly from the one before. A pan or a flash changes several frames in a row."""
    scaler, before, around = VideoReformatter(), None, int(np.clip(rate * _AROUND, 1, 12))
    waiting, changes = deque[Frame | None](), deque([0.0] * around, 2 * around + 1)
    for one in chain(frames, [None] * around):
        sketch = _sketch(one.frame, scaler) if one else None
        changes.append(0.0 if sketch is None or before is None else float(np.abs(sketch - before).mean()))
        before = sketch
        waiting.append(one)
        if len(waiting) > around and (middle := waiting.popleft()):
            others = max(change for at, change in enumerate(changes) if at != around)
            yield middle._replace(is_cut=changes[around] > _LEAST_CUT + _CUT_RATIO * others)


def _sketch(frame: av.VideoFrame, scaler: VideoReformatter) -> np.ndarray:
    """32 × 18 means of a few points each, which costs far less than averaging all pixels."""
    points = planes_of(frame, (128, 72), "POINT", scaler).reshape(3, 18, 4, 32, 4)
    return points.sum(axis=2, dtype=np.float32).sum(axis=3) / (16 * 255)


class ClipRecorder:
    """Keeps small copies of the frames that pass through it, until they are taken as a clip."""

    def __init__(self, shape: ClipShape, aspect: float) -> None:
        self._shape, self._aspect, self._held = shape, aspect, deque[tuple[float, Clip]]()
        self.latest_keyframe = 0.0

    def recording(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        step, due = CLIP_SECONDS / self._shape.frames / 3, 0.0
        for one in frames:
            if (one.is_cut or one.time >= due - 1e-6) and one.time < self.latest_keyframe + _LONGEST_CLIP:
                self._held.append((round(one.time, 3), self._square(one.frame)))
                due = one.time + step
            yield one

    def take(self, start: float, end: float) -> Clip | None:
        """Evenly spaced frames of that span, or None if nothing moves in it."""
        frames = []
        while self._held and self._held[0][0] < end:
            time, pixels = self._held.popleft()
            frames += [pixels] * (time >= start)
        if len(frames) < 2:
            return None
        clip = np.array([frames[round(at)] for at in np.linspace(0, len(frames) - 1, self._shape.frames)])
        blocks = self._shape.side // 8
        coarse = clip[:, : 8 * blocks, : 8 * blocks].reshape(len(clip), blocks, 8, -1).sum(axis=2, dtype=np.int16)
        coarse = coarse.reshape(len(clip), blocks, blocks, 8, 3).sum(axis=3) / 64
        return clip if np.ptp(coarse, axis=0).max() > _STILL else None

    def _square(self, frame: av.VideoFrame) -> Clip:
        _, side, short_side = self._shape
        pixels = np.asarray(of_frame(frame, self._aspect, short_side))
        top, left = ((length - side) // 2 for length in pixels.shape[:2])
        return pixels[top : top + side, left : left + side].copy()
