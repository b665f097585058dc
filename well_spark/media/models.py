"""The models that turn a file into features, whether they run in this process or in a GPU's."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, Protocol

import numpy as np
from PIL import Image

from well_spark.core.provenance import Extraction
from well_spark.learning.arrays import Floats
from well_spark.media.checkpoint import video_input
from well_spark.media.jpegs import DecodeRequest, jpeg_decoder
from well_spark.media.preparing import Pixels, Resizing
from well_spark.media.shots import Clip
from well_spark.text.subtitles import Cue


@dataclass(frozen=True)
class ModelChoice:
    """Each model is a local folder."""

    extraction: Extraction
    encoder: str | None  # None where all files are sounds
    audio_encoder: str | None = None
    transcriber: str | None = None
    video_encoder: str | None = None
    exact: bool = False
    batch: int | None = None  # by default, what suits the device
    compile_after: float = 90  # seconds of work. Compiling takes about 30 s and saves a third of the time


class Models(Protocol):
    choice: ModelChoice
    resizing: Resizing | None  # None if only the encoder's own processor can prepare its pictures
    pictures_at_once: int  # for one call of `encode`

    def encode(self, pictures: Sequence[Pixels] | Pixels) -> Floats: ...

    def embed_motion(self, clip: Clip) -> Floats: ...

    def embed_sound(self, samples: Floats) -> Floats: ...

    def transcribe(self, samples: Floats) -> list[Cue]: ...

    def turn_to_decode(self) -> AbstractContextManager[bool]:
        """Whether the GPU has time for the caller's JPEGs. It never waits."""

    def decode(self, requests: Sequence[DecodeRequest]) -> list[Pixels] | None: ...


class LocalModels:
    """Any number of threads may call at once. The models of sound and motion load when a file first needs them."""

    def __init__(self, choice: ModelChoice, device: str) -> None:
        from well_spark.media.encoder import Encoder  # a process that only decodes does without Transformers

        self.choice, self._device, self._others, self._loading = choice, device, dict[type, Any](), Lock()
        options = choice.extraction, choice.exact, choice.batch, choice.compile_after
        self._encoder = Encoder(choice.encoder, device, *options) if choice.encoder else None
        self.resizing, self.pictures_at_once = self._encoder.resizing if self._encoder else None, choice.batch or 16
        may_decode = device == "cuda" and self.resizing and choice.extraction.resized_once and not choice.exact
        self._decoder = jpeg_decoder() if may_decode else None
        self.decodes = self._decoder is not None

    def encode(self, pictures: Sequence[Pixels] | Pixels) -> Floats:
        assert self._encoder is not None
        return self._encoder.encode(pictures)

    def embed_motion(self, clip: Clip) -> Floats:
        from well_spark.media.video_model import VideoEncoder

        return self._loaded(VideoEncoder, self.choice.video_encoder, self.choice.exact)(clip)

    def embed_sound(self, samples: Floats) -> Floats:
        from well_spark.media.audio_models import AudioEncoder

        return self._loaded(AudioEncoder, self.choice.audio_encoder)(samples)

    def transcribe(self, samples: Floats) -> list[Cue]:
        from well_spark.media.audio_models import Transcriber

        return self._loaded(Transcriber, self.choice.transcriber)(samples)

    def widths(self) -> dict[str, int]:
        """Of each model's features, by their column in `keyframes/`."""
        found = {"features": self._encoder([Image.new("RGB", (64, 64))])} if self._encoder else {}
        if self.choice.audio_encoder:
            found["sound"] = self.embed_sound(np.zeros(16_000, np.float32))
        if self.choice.video_encoder:
            frames, side, *_ = video_input(self.choice.video_encoder)
            found["motion"] = self.embed_motion(np.zeros((frames, side, side, 3), np.uint8))
        return {column: vectors.shape[-1] for column, vectors in found.items()}

    def _loaded(self, model_class: type, folder: str | None, *options: object) -> Any:
        with self._loading:
            if model_class not in self._others:
                self._others[model_class] = model_class(folder, self._device, *options)
            return self._others[model_class]

    def turn_to_decode(self) -> AbstractContextManager[bool]:
        return nullcontext(self.decodes)

    def decode(self, requests: Sequence[DecodeRequest]) -> list[Pixels] | None:
        return self._decoder(requests, self.resizing.mode) if self._decoder and self.resizing else None


load_models = lru_cache(1)(LocalModels)  # Spark reuses its Python workers, so each loads the models once
