"""From files to their segments' features. `extract` and `tag` both read them here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

import av

from well_spark.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.media import UNREADABLE
from well_spark.media.encoder import load_encoder
from well_spark.media.keyframes import Keyframe, keyframes_of
from well_spark.media.pictures import BrokenFile
from well_spark.media.sound import Soundtrack, load_audio_encoder, load_transcriber
from well_spark.provenance import Extraction
from well_spark.text.subtitles import Cue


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
        """A batch of pictures may span files, and no more than one batch is held."""
        decoded = (segment for file in files for segment in self._decoded(file))
        while some := list(islice(decoded, self.batch)):
            pictures = [one.keyframe.picture for one in some if one.keyframe]
            rows = iter(load_encoder(self.encoder, self.device, self.made, self.exact)(pictures) if pictures else ())
            yield from (one._replace(features=next(rows)) if one.keyframe else one for one in some)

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
