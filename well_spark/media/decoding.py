"""Reads a video's frames in one pass, and decodes no more of them than are needed."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from well_spark.media.shots import Frame

_LONGEST_WAIT = 10.5  # seconds, for an I-frame. Most encoders put one every 250 frames, and at each cut
_MOST_HELD = 2000  # packets
SHORTEST_SHOT = 0.5  # seconds
# FFmpeg also reads playlists, which could make it open other files and addresses.
_CONTAINERS = "aac,aiff,asf,avi,caf,flac,flv,gif,matroska,mov,mp3,mpeg,mpegts,ogg,wav"

_JUMPING = ("mpeg", "mpegts")  # formats whose clock may jump
_LONGEST_GAP = 10  # seconds, beyond which a gap in those is a jump
_BEFORE_A_JOIN, _PACKET_BYTES = 2, (188, 192, 204)
_MIN_BYTES_PER_SECOND = 10_000  # a broadcast that seems to have fewer has a wrong duration
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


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


def video_stream(container: InputContainer) -> av.VideoStream | None:
    """A song's cover is no video."""
    streams = [one for one in container.streams.video if not one.disposition & Disposition.attached_pic]
    return streams[0] if streams and streams[0].codec_context else None


class Schedule:
    """Chooses a frame every so many seconds, counted from the latest cut, and any frame that is shown for longer."""

    def __init__(self, seconds: float, start: float = 0.0) -> None:
        self.seconds, self.due, self.last, self._start = seconds, start, -math.inf, start

    def choose(self, frames: Iterable[Frame], end: Callable[[], float]) -> Iterator[Frame]:
        """`end` tells when the video ends, once all of its frames have come."""
        shot, passed = 0.0, None
        for one in frames:
            if passed and one.time - passed.time > self.seconds:
                yield passed
            passed = one if one.time >= self._start else None
            if is_cut := one.is_cut and one.time >= shot + SHORTEST_SHOT:
                shot = self.due = one.time
            if one.time >= self.due - 1e-6:
                self.due = shot + ((one.time - shot + 1e-6) // self.seconds + 1) * self.seconds
                self.last, passed = one.time, None
                yield one._replace(is_cut=is_cut)
        if passed and end() - passed.time > self.seconds:
            yield passed


class Decoder:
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
        self.end = 0.0
        self.damage: str | None = None

    def every_frame(self) -> Iterator[Frame]:
        for packet, _ in self._packets():
            yield from self._decode(packet, -math.inf)

    def frames_for(self, schedule: Schedule, cheap: float = math.inf) -> Iterator[Frame]:
        """Enough frames for the schedule to choose from. Past `cheap` pixels before a due one, an I-frame must do."""
        held: list[av.Packet] = []
        is_wanted, newest, gap_end, longest_run, run_start = False, 0.0, -math.inf, 0.0, 0.0
        for packet, at in self._packets():
            # With a variable frame rate, the frame before a gap stays on screen, though it was never due.
            if (self.end if packet is None else at or 0) - newest > schedule.seconds:
                is_wanted, gap_end = True, math.inf if at is None else at
            if packet is not None and at is not None:
                newest = max(newest, at)
                if packet.is_keyframe:
                    # An encoder puts an I-frame earlier than usual where there is a cut.
                    if cheap < math.inf and at - run_start < 0.9 * longest_run and at >= schedule.last + SHORTEST_SHOT:
                        schedule.due = min(schedule.due, at)
                    longest_run, run_start = max(longest_run, at - run_start), at
                    if held and not is_wanted:
                        held.clear()
                        self._codec.flush_buffers()
                if at >= schedule.due - 1e-6:
                    is_cheap = (len(held) + 1) * self._codec.width * self._codec.height <= cheap
                    is_late = at - schedule.last > max(_LONGEST_WAIT, 2 * schedule.seconds)
                    is_wanted |= packet.is_keyframe or is_cheap or is_late
            if packet is not None:
                held.append(packet)
                is_wanted |= at is None  # its time shows only once it is decoded
            done = 0
            while done < len(held) + (packet is None) and (is_wanted or len(held) > _MOST_HELD):
                first_needed = -math.inf if gap_end > schedule.last else schedule.due
                for one in self._decode(held[done] if done < len(held) else None, first_needed):
                    yield one
                    if schedule.last >= max(one.time, gap_end):
                        is_wanted = cheap == math.inf and newest >= schedule.due - 1e-6
                done += 1
            del held[:done]

    def _packets(self) -> Iterator[tuple[av.Packet | None, float | None]]:
        """Yields each packet with its time, and then None, which flushes the decoder."""
        may_be_joined, since_corrupt = self._container.format.name in _JUMPING, None
        try:
            for packet in packets_of(self._container, self._stream):
                if packet.size:
                    at = self._time(packet)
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

    def _decode(self, packet: av.Packet | None, first_needed: float) -> list[Frame]:
        at = self._time(packet)
        self._codec.skip_frame = "NONREF" if at is not None and at < first_needed - 1e-6 else "DEFAULT"
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            self.damage = error.strerror
            return []
        for frame in frames:
            frame.time_base = self._stream.time_base
        timed = [Frame(max(0.0, frame.time - self._start), frame) for frame in frames if frame.time is not None]
        self.end = max([self.end, *(one.time for one in timed)])
        return timed
