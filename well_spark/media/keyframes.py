"""Chooses a file's keyframes, with their times. A video is read in one pass, and none of it is kept."""

import math
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image, ImageSequence

from well_spark.core.provenance import Sampling
from well_spark.media import VIDEOS, extension
from well_spark.media.pictures import BrokenFile, as_shown, of_frame, open_image, still

SPREAD_FROM, WIDEST_STEP = 64, 5.0  # beyond this many keyframes the step between them grows, up to these seconds
_CHEAP_PIXELS = 10_000_000  # to decode for one keyframe; about a quarter of what encoding it costs
_LONGEST_WAIT = 10.5  # seconds, for an I-frame. Most encoders put one every 250 frames, and at each cut
_MOST_HELD = 2000  # packets
_SAMPLES_PER_SECOND = 4
_SCENE_CHANGE = 0.08  # mean change of a pixel between two samples, of the whole range
_LONGEST_CHANGE = 5.0  # seconds
# FFmpeg also reads playlists, which could make it open other files and addresses.
_CONTAINERS = "asf,avi,flv,gif,matroska,mov,mpeg,mpegts,ogg"

_JUMPING, _LONGEST_GAP = (
    ("mpeg", "mpegts"),
    10,
)  # formats whose clock may jump, and the gap in seconds that counts as a jump
_BEFORE_A_JOIN, _PACKET_BYTES = 2, (188, 192, 204)
_MIN_BYTES_PER_SECOND = 10_000  # a broadcast that seems to have fewer has a wrong duration
_ANIMATIONS, _MOST_ANIMATED = re.compile(rb"RIFF....WEBP|\x89PNG", re.S), 100_000
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

Timed = tuple[float, av.VideoFrame]


class Keyframe(NamedTuple):
    time: float | None  # seconds from the start; None for a still image
    end: float | None  # the end of the segment that it represents
    picture: Image.Image
    damage: str | None = None  # on a video's last keyframe: why a part could not be read


def keyframes_of(name: str, file: IO[bytes], sampling: Sampling, least_side: int | None = None) -> Iterator[Keyframe]:
    """Raises `BrokenFile` only if the file gives no keyframe at all. `least_side` applies to a still picture."""
    if not file.read(1):
        raise BrokenFile("an empty file")
    file.seek(0)
    if picture := still(file, or_first_frame=False, least_side=least_side):
        yield Keyframe(None, None, picture)
        return
    file.seek(0)
    if _ANIMATIONS.match(file.read(12)) and (frames := _of_animation(file, sampling)):
        yield from frames
        return
    file.seek(0)
    try:
        with opened(file) as container:
            yield from _of_video(container, sampling)
    except av.FFmpegError as error:
        if extension(name) not in VIDEOS:
            raise BrokenFile("not a JPEG, PNG, WebP, AVIF, HEIF, TIFF or BMP image") from None
        raise BrokenFile(f"not a whole video ({error.strerror})") from None


def opened(file: IO[bytes], **options: str) -> InputContainer:
    return av.open(file, "r", options={"format_whitelist": _CONTAINERS, **options}, **_LENIENT)


def start_of(container: InputContainer) -> float:
    """The time on the container's clock at which it starts, in seconds."""
    return (container.start_time or 0) / av.time_base


def packets_of(container: InputContainer, stream: av.VideoStream | av.AudioStream) -> Iterator[av.Packet]:
    """Yields a stream's packets with a continuous clock. A broadcast's clock may jump where recordings are joined."""
    may_jump, shift, due = container.format.name in _JUMPING, 0, None
    for packet in container.demux(stream):
        if may_jump and packet.dts is not None and packet.time_base:
            if due is not None and not -1 < (packet.dts + shift - due) * packet.time_base < _LONGEST_GAP:
                shift = due - packet.dts
            packet.dts, packet.pts = packet.dts + shift, None if packet.pts is None else packet.pts + shift
            due = packet.dts + (packet.duration or 0)
        yield packet


def _of_animation(file: IO[bytes], sampling: Sampling) -> list[Keyframe]:
    """Reads an animated WebP or PNG, which FFmpeg does not play. It is short, and held whole."""
    pictures, time, due, damage = list[tuple[float, Image.Image]](), 0.0, 0.0, None
    try:
        for frame in islice(ImageSequence.Iterator(open_image(file)), _MOST_ANIMATED):
            frame.load()
            if time >= due - 1e-6:
                pictures.append((round(time, 3), as_shown(frame)))
                due = time + max(sampling.seconds, time / SPREAD_FROM)
            time += (frame.info.get("duration") or 100) / 1000
    except (OSError, EOFError, SyntaxError):
        damage = "a frame cannot be read"
    pictures = _thinned(iter(pictures), sampling.max_keyframes or len(pictures))
    ends = [*(start for start, _ in pictures[1:]), round(time, 3)]
    return [
        Keyframe(start, end, one, damage if end == ends[-1] else None)
        for (start, one), end in zip(pictures, ends, strict=False)
    ]


def pictures_from(container: InputContainer, start: float, rate: float) -> Iterator[tuple[float, Image.Image]]:
    """Yields at most `rate` pictures a second from `start` on, with times on the keyframes' clock."""
    stream = _video_stream(container)
    for time, frame in _Decoder(container, stream).spaced(1 / rate, math.inf, start):
        yield time, of_frame(frame, float(stream.sample_aspect_ratio or 1))


def _video_stream(container: InputContainer) -> av.VideoStream:
    streams = [one for one in container.streams.video if not one.disposition & Disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        raise BrokenFile("no video stream")
    return streams[0]


def _of_video(container: InputContainer, sampling: Sampling) -> Iterator[Keyframe]:
    decoder, most = _Decoder(container, stream := _video_stream(container)), sampling.max_keyframes
    if sampling.keyframes == "scenes":
        frames = _scene_starts(decoder.spaced(1 / _SAMPLES_PER_SECOND, math.inf))
    else:
        duration, is_auto = decoder.stated_duration, sampling.keyframes == "auto"
        spread = duration / most if most else min(duration / SPREAD_FROM, WIDEST_STEP) * is_auto
        frames = decoder.spaced(max(sampling.seconds, spread), _CHEAP_PIXELS if is_auto else math.inf)
    aspect = float(stream.sample_aspect_ratio or 1)
    pictures = ((round(time, 3), of_frame(frame, aspect)) for time, frame in frames)
    held = None
    for following in _thinned(pictures, most) if most else pictures:
        if held:
            yield Keyframe(held[0], following[0], held[1])
        held = following
    if held is None:
        raise BrokenFile(f"not a whole video ({decoder.damage})" if decoder.damage else "a video with no frames")
    yield Keyframe(held[0], round(max(decoder.end, held[0] + 0.001), 3), held[1], decoder.damage)


def _thinned(pictures: Iterator[tuple[float, Image.Image]], most: int) -> list[tuple[float, Image.Image]]:
    """Keeps at most `most` evenly spaced pictures, without knowing their number ahead."""
    kept, stride = [], 1
    for count, picture in enumerate(pictures):
        if count % stride == 0:
            kept.append(picture)
        if len(kept) > most:
            kept, stride = kept[::2], 2 * stride
    return kept


class _Decoder:
    """Decodes only the packets that a wanted frame depends on, and goes on past bad ones."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream, self._codec = container, stream, stream.codec_context
        self._start, self._base = start_of(container), float(stream.time_base or 0)
        self._codec.thread_count = 1  # a task has one core
        self.stated_duration = (container.duration or 0) / av.time_base
        if container.format.name.startswith("matroska"):  # its length is counted from a clock of 0
            self.stated_duration -= self._start
        elif container.format.name in _JUMPING and (container.size or 0) < self.stated_duration * _MIN_BYTES_PER_SECOND:
            self.stated_duration = 0  # it is only the distance between the first and the last timestamp
        self.end = self._latest = 0.0
        self.damage: str | None = None

    def spaced(self, seconds: float, cheap: float, due: float = 0.0) -> Iterator[Timed]:
        """The first frame from each multiple of `seconds`; or an I-frame, if more than `cheap` pixels lie before it."""
        held: list[av.Packet] = []
        last, is_wanted = -math.inf, False
        for packet, at in self._packets():
            if packet is not None and packet.is_keyframe and at is not None and held and not is_wanted:
                held.clear()
                self._codec.flush_buffers()
            if packet is not None:
                held.append(packet)
            if packet is not None and at is not None and at >= due - 1e-6:
                is_cheap = len(held) * self._codec.width * self._codec.height <= cheap
                is_wanted |= packet.is_keyframe or is_cheap or at - last > max(_LONGEST_WAIT, 2 * seconds)
            is_wanted |= at is None and packet is not None  # its time shows only once it is decoded
            done = 0
            while done < len(held) + (packet is None) and (is_wanted or len(held) > _MOST_HELD):
                for frame in self._decode(held[done] if done < len(held) else None, due):
                    if frame.time is not None and (time := max(0.0, frame.time - self._start)) >= due - 1e-6:
                        yield time, frame
                        due, last = ((time + 1e-6) // seconds + 1) * seconds, time
                        self.end = max(self.end, time)
                        is_wanted = cheap == math.inf and self._latest >= due - 1e-6
                done += 1
            del held[:done]

    def _packets(self) -> Iterator[tuple[av.Packet | None, float | None]]:
        """Yields each packet with its time, and then None, which flushes the decoder."""
        may_be_joined, since_corrupt = self._container.format.name in _JUMPING, None
        try:
            for packet in packets_of(self._container, self._stream):
                if packet.size:
                    at = self._time(packet)
                    self._latest = max(self._latest, at or 0)
                    self.end = max(self.end, (at or 0) + (packet.duration or 0) * self._base)
                    if since_corrupt is not None:  # a join flags a packet too, just before the next recording starts
                        since_corrupt = None if packet.is_keyframe else since_corrupt + 1
                    elif packet.is_corrupt:
                        since_corrupt = 0
                    if since_corrupt is not None and since_corrupt >= _BEFORE_A_JOIN * may_be_joined:
                        self.damage = "a corrupt packet"
                    yield packet, at
        except av.FFmpegError as error:
            self.damage = error.strerror
        stated_duration = (self._stream.duration or 0) * self._base or self.stated_duration
        if self.end < 0.9 * stated_duration - 1 and not may_be_joined:
            self.damage = f"it ends at {self.end:.0f} of {stated_duration:.0f} seconds"
        length = max(self._container.size or 0, 0)
        if self._container.format.name == "mpegts" and all(length % size for size in _PACKET_BYTES):
            self.damage = "it ends within a packet"
        yield None, None

    def _time(self, packet: av.Packet | None) -> float | None:
        return None if packet is None or packet.pts is None else packet.pts * self._base - self._start

    def _decode(self, packet: av.Packet | None, due: float) -> list[av.VideoFrame]:
        at = self._time(packet)
        self._codec.skip_frame = "NONREF" if at is not None and at < due - 1e-6 else "DEFAULT"
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            self.damage = error.strerror
            return []
        for frame in frames:
            frame.time_base = self._stream.time_base
        return frames


def _scene_starts(samples: Iterator[Timed]) -> Iterator[Timed]:
    """The first settled picture after each change, so that a fade or a quick pan gives one keyframe."""
    before, held, changing = None, None, True
    for sample in chain(samples, [None]):
        pixels = None if sample is None else sample[1].to_ndarray(width=32, height=18, format="rgb24") / 255
        settled = pixels is None or (before is not None and np.abs(pixels - before).mean() < _SCENE_CHANGE)
        # In footage that never settles, a keyframe is still due now and then.
        overdue = held is not None and sample is not None and held[0] // _LONGEST_CHANGE < sample[0] // _LONGEST_CHANGE
        if held and changing and (settled or overdue):
            yield held
        before, held, changing = pixels, sample, not settled
