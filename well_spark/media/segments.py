"""From files to their segments' features. `extract` and `tag` both read them here."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import groupby, islice
from typing import IO, Any, NamedTuple

import av
import numpy as np
import torch
from PIL import Image

from well_spark.core.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.media import UNREADABLE, extension
from well_spark.media.checkpoint import video_input
from well_spark.media.jpegs import Jpeg, ordinary_jpeg
from well_spark.media.keyframes import Keyframe, keyframes_of
from well_spark.media.models import Models
from well_spark.media.pictures import BrokenFile
from well_spark.media.preparing import Pixels, Size, thumbnail_from
from well_spark.media.shots import ClipShape
from well_spark.media.sound import Soundtrack
from well_spark.text.subtitles import Cue

_NOISE = 2  # of 255, in any pixel
_JPEGS_AT_ONCE = 16


class File(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    has_subtitles: bool = False
    owner: Any = None  # the caller's own record of the file


class Segment(NamedTuple):
    file: File
    keyframe: Keyframe | None  # None for a file of which nothing could be read
    problem: str | None = None
    sound: Floats | None = None
    speech: list[Cue] | None = None
    features: Floats | None = None
    motion: Floats | None = None
    thumbnail: bytes | None = None
    shown: Size | None = None  # the picture's own size, if the GPU has already resized it

    @property
    def picture(self) -> Image.Image | None:
        return self.keyframe.picture if self.keyframe else None


def _flag_changed(segments: Iterable[Segment]) -> Iterator[tuple[Segment, bool]]:
    """Tells whether each keyframe differs from its video's last changed one. Slides and fixed cameras seldom do."""
    file, shown = None, np.zeros(0, np.int16)
    for one in segments:
        is_frame = one.picture and one.keyframe and one.keyframe.time is not None
        pixels = np.asarray(one.picture, np.int16) if is_frame else None
        if pixels is None or one.file is not file or pixels.shape != shown.shape or abs(pixels - shown).max() > _NOISE:
            file, shown = one.file, np.zeros(0, np.int16) if pixels is None else pixels
            yield one, one.picture is not None
        else:
            yield one, False


class Reader:
    def __init__(self, models: Models, with_thumbnails: bool = False, most_segments: int | None = None) -> None:
        """With `with_thumbnails`, a segment has its thumbnail, and its keyframe's picture is closed."""
        self._models, self._with_thumbnails, self._model_waits = models, with_thumbnails, True
        self._most_segments = most_segments  # of one file, after which its rest is not read
        self._clips = ClipShape(*video_input(folder)[:3]) if (folder := models.choice.video_encoder) else None

    def segments(self, files: Iterable[File]) -> Iterator[Segment]:
        """A batch of pictures may span files. The next is decoded while one is encoded, and no others are held."""
        decoded, models = _flag_changed(self._decoded(files)), self._models

        def batch() -> tuple[list[tuple[Segment, bool]], list[Pixels] | Pixels]:
            chunk, pictures = [], []
            for one, is_new in islice(decoded, models.pictures_at_once):
                one, pixels = self._prepared(one)
                chunk.append((one, is_new))
                pictures += [pixels] if is_new and pixels is not None else []
            return chunk, np.stack(pictures) if pictures and models.resizing else pictures

        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)) as ahead:
            coming, latest = ahead.submit(batch), None
            while (ready := coming.result())[0]:
                coming = ahead.submit(batch)
                rows = iter(models.encode(ready[1]) if len(ready[1]) else ())
                self._model_waits = not coming.done()
                for one, is_new in ready[0]:
                    latest = next(rows) if is_new else latest
                    yield one._replace(features=latest) if one.picture else one

    def _prepared(self, segment: Segment) -> tuple[Segment, Pixels | None]:
        """Returns the segment with its thumbnail, and the pixels for the encoder."""
        picture, resizing = segment.picture, self._models.resizing
        if not picture:
            return segment, None
        pixels = resizing.resized(picture) if resizing else np.array(picture)
        if self._with_thumbnails:
            segment = segment._replace(thumbnail=thumbnail_from(pixels, picture, segment.shown or picture.size))
            picture.close()  # the next picture reuses its memory, which spares the page faults of new memory
        return segment, resizing.cropped(pixels) if resizing else pixels

    def _decoded(self, files: Iterable[File]) -> Iterator[Segment]:
        for are_jpegs, run in groupby(files, lambda file: extension(file.name) in ("jpg", "jpeg", "jfif")):
            while chunk := list(islice(run, _JPEGS_AT_ONCE if are_jpegs else 1)):
                # Decoding would only slow a GPU that the CPUs already keep busy.
                done = self._on_gpu(chunk) if are_jpegs and self._model_waits else {}
                for at, file in enumerate(chunk):
                    yield from [done[at]] if at in done else self._on_cpu(file)

    def _on_gpu(self, files: list[File]) -> dict[int, Segment]:
        """Returns the segments of the files that the GPU could decode now, by their index in `files`."""
        jpegs: dict[int, Jpeg] = {}
        with self._models.turn_to_decode() as has_turn:
            if not (has_turn and (resizing := self._models.resizing)):
                return {}
            for at, file in enumerate(files):
                with suppress(Exception), file.open() as opened:  # the CPU will meet the same fault, and name it
                    if jpeg := ordinary_jpeg(opened, resizing):
                        jpegs[at] = jpeg
            resized = self._models.decode([jpeg.request for jpeg in jpegs.values()]) if jpegs else None
        return {
            at: Segment(files[at], Keyframe(None, None, jpeg.picture(pixels)), shown=jpeg.shown)
            for (at, jpeg), pixels in zip(jpegs.items(), resized or (), strict=False)
        }

    def _on_cpu(self, file: File) -> Iterator[Segment]:
        held = None
        try:
            for segment in self._of_file(file):
                if held:
                    yield held
                held = segment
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

    def _of_file(self, file: File) -> Iterator[Segment]:
        """Its segments with their motion and sound. Their pictures are encoded later, in batches."""
        models, choice, track, clip, motion = self._models, self._models.choice, None, None, None
        least_side = models.resizing.least_side if models.resizing and choice.extraction.resized_once else None
        has_features = False
        with ExitStack() as stack:
            opened = stack.enter_context(file.open())
            keyframes = keyframes_of(file.name, opened, choice.extraction.sampling, least_side, self._clips)
            for keyframe in islice(stack.enter_context(closing(keyframes)), self._most_segments):
                if keyframe.clip is not clip:
                    clip = keyframe.clip
                    motion = None if clip is None else _call_model("motion", models.embed_motion, clip)
                picture = keyframe.picture if choice.encoder else None
                segment = Segment(file, keyframe._replace(picture=picture, clip=None), motion=motion)
                if (choice.audio_encoder or choice.transcriber) and keyframe.time is not None and keyframe.end:
                    track = track or self._soundtrack(stack.enter_context(file.open()), file.has_subtitles)
                    sound, speech = track.during(keyframe.time, keyframe.end)
                    segment = segment._replace(sound=sound, speech=speech or None)
                has_features |= picture is not None or segment.sound is not None
                yield segment
        if not has_features:
            cause = "it is silent" if choice.audio_encoder else "`extract.sound` is off"
            yield Segment(file, None, f"it has no picture, and {cause}")

    def _soundtrack(self, file: IO[bytes], has_subtitles: bool) -> Soundtrack:
        models, choice = self._models, self._models.choice
        embed = partial(_call_model, "sound", models.embed_sound) if choice.audio_encoder else None
        transcribe = (
            partial(_call_model, "sound", models.transcribe) if choice.transcriber and not has_subtitles else None
        )
        return Soundtrack(file, embed, transcribe)


def _call_model(purpose: str, model: Callable[[Any], Any], given: np.ndarray) -> Any:
    """A model that fails, as when the GPU's memory runs out, is the system's fault. The video is not damaged."""
    try:
        return model(given)
    except InputError:
        raise
    except Exception as error:
        raise OSError(0, f"the model of its {purpose} failed: {' '.join(str(error).split())[:200]}") from None
