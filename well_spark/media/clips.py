"""A few seconds of any video that FFmpeg reads, as a silent WebM that any browser plays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import av
from av.container import InputContainer

from well_spark.media.decoding import opened, start_of
from well_spark.media.keyframes import pictures_from
from well_spark.media.pictures import BrokenFile

LONGEST = 15  # seconds
_RATE = 12


def clock_start(file: IO[bytes]) -> float:
    with _video(file) as container:
        return start_of(container)


def clip(file: IO[bytes], start: float, end: float) -> bytes:
    """Encodes the video from `start` to `end`, which are on the same clock as its keyframes' times."""
    with _video(file) as container, av.open(written := io.BytesIO(), "w", "webm") as copy:
        stream = copy.add_stream("libvpx", _RATE, {"deadline": "realtime", "cpu-used": "8"}, bit_rate=1_500_000)
        last_pts = -1
        for time, picture in pictures_from(container, start, _RATE):
            if last_pts < 0:
                stream.width, stream.height = picture.size
            elif time >= min(end, start + LONGEST):
                break
            frame = av.VideoFrame.from_image(picture)
            frame.pts = last_pts = 0 if last_pts < 0 else max(last_pts + 1, round((time - start) * _RATE))
            copy.mux(stream.encode(frame))
        if last_pts < 0:
            raise BrokenFile(f"it has no frame at {start:.0f} seconds")
        copy.mux(stream.encode())
    return written.getvalue()


@contextmanager
def _video(file: IO[bytes]) -> Iterator[InputContainer]:
    try:
        with opened(file) as container:
            yield container
    except av.FFmpegError as error:
        raise BrokenFile(f"not a video that FFmpeg reads ({error.strerror})") from None
