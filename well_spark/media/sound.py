"""A video's sound, half a minute at a time: as features, and as words."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

import av
import numpy as np

from well_spark.learning.arrays import Bools, Floats
from well_spark.media.decoding import opened, packets_of, start_of
from well_spark.text.subtitles import Cue

RATE, WINDOW = 16_000, 30  # samples a second, and seconds, as Whisper takes them
_SILENCE = 1e-3  # the root mean square of a second, of the full range
_ABOVE_NOISE, _PAUSE = 1.4, RATE // 5

Embed = Callable[[Floats], Floats]  # from at most a window of samples to a row for each second
Transcribe = Callable[[Floats], list[Cue]]


def may_be_speech(samples: Floats) -> Bools:
    """Tells for each second whether it rises above the steady noise, as syllables do and a hiss or a hum does not."""
    tenths = np.pad(samples, (0, -len(samples) % RATE), "wrap").reshape(-1, RATE // 10)
    changes = np.diff(tenths).std(axis=1)  # which a rumble has little of
    rises = changes.reshape(-1, 10).max(axis=1) > _ABOVE_NOISE * np.quantile(changes, 0.1)
    return rises & (tenths.reshape(-1, RATE).std(axis=1) > _SILENCE)


def between_words(windows: Iterator[Floats]) -> Iterator[tuple[float, Floats]]:
    """Parts of at most a window, with their starts. Each ends at the quietest moment of its last third."""
    held, done = np.zeros(0, np.float32), 0
    for samples in windows:
        held = np.append(held, samples)
        while len(held) > WINDOW * RATE:
            loudness = held[: WINDOW * RATE].reshape(-1, _PAUSE).std(axis=1)
            cut = (len(loudness) - int(loudness[: 2 * len(loudness) // 3 : -1].argmin())) * _PAUSE - _PAUSE // 2
            yield done / RATE, held[:cut]
            held, done = held[cut:], done + cut
    if len(held):
        yield done / RATE, held


class Soundtrack:
    """Gives the features and the speech of consecutive spans of a video, and holds one window at a time."""

    def __init__(self, file: IO[bytes], embed: Embed | None, transcribe: Transcribe | None) -> None:
        self._cues = deque(_cues(file, transcribe) if transcribe else ())
        file.seek(0)
        self._seconds, self._at = _each_second(file, embed) if embed else iter(()), 0
        self._latest: Floats | None = None

    def during(self, start: float, end: float) -> tuple[Floats | None, list[Cue]]:
        """The mean features of what is not silent, if anything, and what is said."""
        heard, cues = [] if self._at <= start or self._latest is None else [self._latest], list[Cue]()
        for row in islice(self._seconds, max(0, math.ceil(end) - self._at)):
            self._latest, self._at = row, self._at + 1
            heard += [] if row is None else [row]
        while self._cues and self._cues[0].start < math.ceil(end):
            cues.append(self._cues.popleft())
        return np.mean(heard, axis=0) if heard else None, cues


def _cues(file: IO[bytes], transcribe: Transcribe) -> Iterator[Cue]:
    for offset, part in between_words(_windows(file)):
        yield from (Cue(round(offset + start, 3), text) for start, text in transcribe(part))


def _each_second(file: IO[bytes], embed: Embed) -> Iterator[Floats | None]:
    for samples in _windows(file):
        audible = samples.reshape(-1, RATE).std(axis=1) > _SILENCE
        rows = embed(samples) if audible.any() else audible
        yield from (row if heard else None for row, heard in zip(rows, audible, strict=True))


def _windows(file: IO[bytes]) -> Iterator[Floats]:
    """Yields the sound in mono, in windows that are padded to whole seconds."""
    held, count = [], 0
    for samples in _samples(file):
        held.append(samples)
        count += len(samples)
        while count >= WINDOW * RATE:
            window, rest = np.split(np.concatenate(held), [WINDOW * RATE])
            held, count = [rest], len(rest)
            yield window
    if count:
        yield np.pad(np.concatenate(held), (0, -count % RATE))


def _samples(file: IO[bytes]) -> Iterator[Floats]:
    """What cannot be read is silence, so that later sound keeps its time."""
    with suppress(av.FFmpegError), opened(file) as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        start, done, form = start_of(container), 0, None
        for packet in packets_of(container, streams[0]) if streams else ():
            with suppress(av.FFmpegError):
                for frame in packet.decode():
                    if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                        resampler = av.AudioResampler("flt", "mono", RATE)
                    while frame.time is not None and frame.time - start > done / RATE + 1:
                        done += RATE
                        yield np.zeros(RATE, np.float32)
                    for part in resampler.resample(frame):
                        done += part.samples
                        yield np.nan_to_num(part.to_ndarray()[0]).clip(-1, 1)
