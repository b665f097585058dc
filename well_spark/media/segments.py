"""From files to their segments' features. `extract` and `tag` both read them here."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

import av
import numpy as np
import torch

from well_spark.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.media import UNREADABLE
from well_spark.media.encoder import Encoder, load_encoder
from well_spark.media.keyframes import Keyframe, keyframes_of
from well_spark.media.pictures import BrokenFile
from well_spark.media.sound import Soundtrack, load_audio_encoder, load_transcriber
from well_spark.provenance import Extraction
from well_spark.text.subtitles import Cue

_NOISE = 2  # of 255, in any pixel


class File(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    has_subtitles: bool = False
    owner: Any = None  # whatever the caller knows it by


class Segment(NamedTuple):
    file: File
    keyframe: Keyframe | None  # None for a file of which nothing could be read
    problem: str | None = None
    sound: Floats | None = None
    speech: list[Cue] | None = None
    features: Floats | None = None


def _unless_unchanged(segments: Iterable[Segment]) -> Iterator[tuple[Segment, bool]]:
    """With whether each differs from the last one of its video that did, as slides and fixed cameras seldom do."""
    file, shown = None, np.zeros(0, np.int16)
    for one in segments:
        pixels = np.asarray(one.keyframe.picture, np.int16) if one.keyframe and one.keyframe.time is not None else None
        if pixels is None or one.file is not file or pixels.shape != shown.shape or abs(pixels - shown).max() > _NOISE:
            file, shown = one.file, np.zeros(0, np.int16) if pixels is None else pixels
            yield one, one.keyframe is not None
        else:
            yield one, False


@dataclass(frozen=True)
class Reader:
    """Each model is a local folder."""

    made: Extraction
    device: str
    encoder: str
    audio_encoder: str | None = None
    transcriber: str | None = None
    exact: bool = False
    batch: int = 16

    def segments(self, files: Iterable[File]) -> Iterator[Segment]:
        """A batch of pictures may span files. The next is decoded while one is encoded, and no others are held."""
        decoded, latest = _unless_unchanged(segment for file in files for segment in self._decoded(file)), None

        def batch() -> tuple[list[tuple[Segment, bool]], Any]:
            some = list(islice(decoded, self.batch))
            pictures = [one.keyframe.picture for one, is_new in some if one.keyframe and is_new]
            return some, self._encoder.prepare(pictures) if pictures else None

        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)) as ahead:
            coming = ahead.submit(batch)
            while (ready := coming.result())[0]:
                coming = ahead.submit(batch)
                rows = iter(() if ready[1] is None else self._encoder.encode(ready[1]))
                for one, is_new in ready[0]:
                    latest = next(rows) if is_new else latest
                    yield one._replace(features=latest) if one.keyframe else one

    @property
    def _encoder(self) -> Encoder:
        return load_encoder(self.encoder, self.device, self.made, self.exact)

    def _decoded(self, file: File) -> Iterator[Segment]:
        held, track = None, None
        try:
            with ExitStack() as stack:
                for keyframe in keyframes_of(file.name, stack.enter_context(file.open()), self.made.sampling):
                    if held:
                        yield held
                    held = Segment(file, keyframe)
                    if (
                        keyframe.time is not None
                        and keyframe.end is not None
                        and (self.audio_encoder or self.transcriber)
                    ):
                        track = track or self._soundtrack(stack.enter_context(file.open()), file.has_subtitles)
                        sound, speech = track.during(keyframe.time, keyframe.end)
                        held = held._replace(sound=sound, speech=speech or None)
        except InputError:  # a model's fault
            raise
        except Exception as error:  # a decoder may raise anything, and no one file may end the work on all others
            cause = str(error) if isinstance(error, BrokenFile) else f"it cannot be decoded ({repr(error)[:200]})"
            # The system's fault, and not a decoder's: a later try may give all of it.
            if isinstance(error, OSError | MemoryError) and not isinstance(error, av.FFmpegError):
                held = Segment(file, None, f"{UNREADABLE} ({getattr(error, 'strerror', None) or repr(error)[:200]})")
            elif held and held.keyframe:
                held = held._replace(keyframe=held.keyframe._replace(damage=cause))
            else:
                held = Segment(file, None, cause)
        if held:
            yield held

    def _soundtrack(self, file: IO[bytes], has_subtitles: bool) -> Soundtrack:
        audio_encoder = load_audio_encoder(self.audio_encoder, self.device) if self.audio_encoder else None
        wanted = self.transcriber and not has_subtitles
        return Soundtrack(file, audio_encoder, load_transcriber(str(self.transcriber), self.device) if wanted else None)
