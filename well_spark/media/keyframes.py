"""Chooses a file's keyframes, with their times. A video is read in one pass, and none of it is kept."""

import math
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from typing import IO, Any, NamedTuple, TypeVar

import av
import numpy as np
from av.container import InputContainer
from PIL import Image, ImageSequence

from well_spark.core.provenance import Sampling
from well_spark.media import IMAGES, SOUNDS, VIDEOS, extension
from well_spark.media.decoding import SHORTEST_SHOT, Decoder, Schedule, opened, packets_of, start_of, video_stream
from well_spark.media.pictures import BrokenFile, as_shown, of_frame, open_image, still
from well_spark.media.shots import CLIP_SECONDS, Clip, ClipRecorder, ClipShape, Frame, with_cuts

SPREAD_FROM, WIDEST_STEP = 64, 5.0  # beyond this many keyframes the step between them grows, up to these seconds
_CHEAP_PIXELS = 10_000_000  # to decode for one keyframe; about a quarter of what encoding it costs
_SAMPLES_PER_SECOND = 4
_SCENE_CHANGE = 0.08  # mean change of a pixel between two samples, of the whole range
_LONGEST_CHANGE = 5.0  # seconds
_ANIMATIONS, _MOST_ANIMATED = re.compile(rb"RIFF....WEBP|\x89PNG", re.S), 100_000
_NO_IMAGE = "not a JPEG, PNG, WebP, AVIF, HEIF, TIFF or BMP image"
Value = TypeVar("Value")


class Keyframe(NamedTuple):
    time: float | None  # seconds from the start; None for a still image
    end: float | None  # the end of the segment that it represents
    picture: Image.Image | None  # None in a file of sound alone
    damage: str | None = None  # on a video's last keyframe: why a part could not be read
    clip: Clip | None = None  # neighbouring keyframes of one shot may hold the same one


def keyframes_of(
    name: str, file: IO[bytes], sampling: Sampling, least_side: int | None = None, clips: ClipShape | None = None
) -> Generator[Keyframe, None, None]:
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
    kind = extension(name)
    try:
        with opened(file) as container:
            if stream := video_stream(container):
                yield from _of_video(container, stream, sampling, clips)
            elif kind in IMAGES:
                raise BrokenFile(_NO_IMAGE)
            else:
                yield from _of_sound(container, sampling)
    except av.FFmpegError as error:
        if kind not in VIDEOS | SOUNDS:
            raise BrokenFile(_NO_IMAGE) from None
        raise BrokenFile(f"not a whole {'video' if kind in VIDEOS else 'sound file'} ({error.strerror})") from None


def step_of(sampling: Sampling, duration: float) -> float:
    """The seconds between two keyframes of one shot."""
    if sampling.max_keyframes:
        return max(sampling.seconds, duration / sampling.max_keyframes)
    return max(sampling.seconds, min(duration / SPREAD_FROM, WIDEST_STEP) * (sampling.keyframes == "auto"))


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
    if not (stream := video_stream(container)):
        raise BrokenFile("no video stream")
    decoder, schedule = Decoder(container, stream), Schedule(1 / rate, start)
    for time, frame, _ in schedule.choose(decoder.frames_for(schedule), lambda: decoder.end):
        yield time, of_frame(frame, float(stream.sample_aspect_ratio or 1))


def _of_sound(container: InputContainer, sampling: Sampling) -> Iterator[Keyframe]:
    """The packets tell its length, which the header of an MP3 may only guess."""
    if not (streams := [one for one in container.streams.audio if one.codec_context]):
        raise BrokenFile("no video or sound stream")
    end = 0.0
    with suppress(av.FFmpegError):  # what comes before the damage is kept
        for packet in packets_of(container, streams[0]):
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base) - start_of(container))
    if not end:
        raise BrokenFile("a sound file with no samples")
    starts = np.arange(0, max(end - SHORTEST_SHOT, 1e-3), step_of(sampling, end))
    return (Keyframe(*span, None) for span in pairwise(np.append(starts, end).round(3).tolist()))


def _of_video(
    container: InputContainer, stream: av.VideoStream, sampling: Sampling, clips: ClipShape | None
) -> Iterator[Keyframe]:
    decoder, aspect = Decoder(container, stream), float(stream.sample_aspect_ratio or 1)
    recorder = ClipRecorder(clips, aspect) if clips else None

    found = _spanned(_without_slivers(_chosen(decoder, stream, sampling, recorder)), decoder, aspect)
    keyframes = _with_clips(found, recorder) if recorder else (keyframe for keyframe, _ in found)
    if not sampling.max_keyframes:
        yield from keyframes
        return
    kept = _thinned(keyframes, sampling.max_keyframes)
    yield from (one._replace(end=following.time) for one, following in pairwise(kept))
    yield kept[-1]._replace(end=round(max(decoder.end, (kept[-1].time or 0) + 0.001), 3), damage=decoder.damage)


def _chosen(
    decoder: Decoder, stream: av.VideoStream, sampling: Sampling, recorder: ClipRecorder | None
) -> Iterator[Frame]:
    """The frames that become keyframes. All frames are decoded for clips, or for cuts if that costs little."""
    is_auto, by_scenes = sampling.keyframes == "auto", sampling.keyframes == "scenes"
    schedule = Schedule(1 / _SAMPLES_PER_SECOND if by_scenes else step_of(sampling, decoder.stated_duration))
    rate = float(stream.average_rate or 30)
    pixels = stream.codec_context.width * stream.codec_context.height * rate
    if is_auto and not sampling.max_keyframes and (recorder or pixels * schedule.seconds <= _CHEAP_PIXELS):
        frames = with_cuts(decoder.every_frame(), rate)
    elif recorder:
        frames = decoder.every_frame()
    else:
        frames = decoder.frames_for(schedule, _CHEAP_PIXELS if is_auto else math.inf)
    chosen = schedule.choose(recorder.recording(frames) if recorder else frames, lambda: decoder.end)
    for one in _scene_starts(chosen) if by_scenes else chosen:
        if recorder:
            recorder.latest_keyframe = one.time
        yield one


def _without_slivers(frames: Iterator[Frame]) -> Iterator[Frame]:
    """A keyframe that fell due just before a cut would stand for next to nothing."""
    for one, following in pairwise(chain(frames, [None])):
        if one and not (following and following.is_cut and one.time and following.time - one.time < SHORTEST_SHOT):
            yield one


def _spanned(frames: Iterator[Frame], decoder: Decoder, aspect: float) -> Iterator[tuple[Keyframe, bool]]:
    """Each keyframe, and whether it begins a shot."""
    one = None
    for one, following in pairwise(chain(frames, [None])):
        assert one is not None
        end, damage = (following.time, None) if following else (max(decoder.end, one.time + 0.001), decoder.damage)
        yield Keyframe(round(one.time, 3), round(end, 3), of_frame(one.frame, aspect), damage), one.is_cut
    if one is None:
        raise BrokenFile(f"not a whole video ({decoder.damage})" if decoder.damage else "a video with no frames")


def _with_clips(keyframes: Iterator[tuple[Keyframe, bool]], recorder: ClipRecorder) -> Iterator[Keyframe]:
    """Neighbours share a clip of at least CLIP_SECONDS. No clip spans a cut, and a shot's short rest joins its last."""

    def sharing(group: list[Any]) -> list[Keyframe]:
        clip = recorder.take(group[0].time, group[-1].end) if group else None
        return [one._replace(clip=clip) for one in group]

    group: list[Any] = []
    for keyframe, is_cut in keyframes:
        if is_cut:
            yield from sharing(group)
            group = []
        group.append(keyframe)
        rest = [one for one in group if one.time >= group[0].time + CLIP_SECONDS - 0.1]
        if rest and rest[-1].end - rest[0].time >= CLIP_SECONDS / 2:
            yield from sharing(group[: -len(rest)])
            group = rest
    yield from sharing(group)


def _thinned(pictures: Iterator[Value], most: int) -> list[Value]:
    """Keeps at most `most` evenly spaced pictures, without knowing their number ahead."""
    kept, stride = [], 1
    for count, picture in enumerate(pictures):
        if count % stride == 0:
            kept.append(picture)
        if len(kept) > most:
            kept, stride = kept[::2], 2 * stride
    return kept


def _scene_starts(samples: Iterator[Frame]) -> Iterator[Frame]:
    """The first settled picture after each change, so that a fade or a quick pan gives one keyframe."""
    before, held, changing = None, None, True
    for sample in chain(samples, [None]):
        pixels = None if sample is None else _sketch(sample.frame)
        settled = pixels is None or (before is not None and np.abs(pixels - before).mean() < _SCENE_CHANGE)
        # In footage that never settles, a keyframe is still due now and then.
        overdue = (
            held is not None and sample is not None and held.time // _LONGEST_CHANGE < sample.time // _LONGEST_CHANGE
        )
        is_long = held is not None and sample is not None and sample.time - held.time > 1  # at a variable frame rate
        if held and changing and (settled or overdue or is_long):
            yield held._replace(is_cut=True)
        before, held, changing = pixels, sample, not settled


def _sketch(frame: av.VideoFrame) -> np.ndarray:
    return np.asarray(of_frame(frame, 1, 18).resize((32, 18))) / 255
