"""A video's sound, half a minute at a time: as features, and as words."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

import av
import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModelForSpeechSeq2Seq, AutoProcessor

from well_spark.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.media.encoder import loading
from well_spark.media.keyframes import opened
from well_spark.text.subtitles import Cue

RATE, WINDOW = 16_000, 30  # samples a second, and seconds, as Whisper takes them
_SILENCE = 1e-3  # the root mean square of a second, of the full range


class AudioEncoder:
    """A speech model's encoder, such as Whisper's or wav2vec 2.0. Its states tell other sounds apart too."""

    def __init__(self, folder: str, device: str) -> None:
        with loading(folder) as model:
            self._prepare = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        if getattr(self._prepare, "sampling_rate", None) != RATE:
            raise InputError(f"{folder}: no model of sound at {RATE:,} Hz. Set `extract.sound` to one such as Whisper.")
        self._is_padded = model.config.is_encoder_decoder
        self._model, self._device = (model.get_encoder() if self._is_padded else model).to(device), device

    def __call__(self, samples: Floats) -> Floats:
        """A row for each second."""
        inputs = self._prepare(samples, sampling_rate=RATE, return_tensors="pt")[self._model.main_input_name]
        with torch.inference_mode():
            states = self._model(inputs.to(self._device)).last_hidden_state[0].float().cpu().numpy()
        seconds = np.array_split(states, WINDOW if self._is_padded else len(samples) // RATE)
        return np.array([second.mean(axis=0) for second in seconds[: len(samples) // RATE]])


class Transcriber:
    def __init__(self, folder: str, device: str) -> None:
        with loading(folder, AutoModelForSpeechSeq2Seq) as model:
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        self._model, self._device = model.to(device), device

    def __call__(self, samples: Floats) -> list[Cue]:
        inputs = self._processor(samples, sampling_rate=RATE, return_tensors="pt").to(self._device)
        with torch.inference_mode():
            tokens = self._model.generate(**inputs, return_timestamps=True)[0]
        said: dict[str, Any] = self._processor.tokenizer.decode(tokens, skip_special_tokens=True, output_offsets=True)
        parts = [(part["timestamp"][0], part["text"]) for part in said["offsets"]] or [(0, said["text"])]
        return [Cue(min(start, len(samples) / RATE - 1), text.strip()) for start, text in parts if text.strip()]


load_audio_encoder, load_transcriber = lru_cache(1)(AudioEncoder), lru_cache(1)(Transcriber)


class Soundtrack:
    """Is asked for consecutive spans, and holds one window."""

    def __init__(self, file: IO[bytes], audio_encoder: AudioEncoder | None, transcriber: Transcriber | None) -> None:
        self._seconds, self._at = self._each_second(file, audio_encoder, transcriber), 0
        self._latest: Floats | None = None

    def during(self, start: float, end: float) -> tuple[Floats | None, list[Cue]]:
        """The mean features of what is not silent, if anything, and what is said."""
        heard, cues = [] if self._at <= start or self._latest is None else [self._latest], list[Cue]()
        while self._at < math.ceil(end) and (second := next(self._seconds, None)):
            self._latest, self._at = second[0], self._at + 1
            cues += second[1]
            heard += [] if second[0] is None else [second[0]]
        return np.mean(heard, axis=0) if heard else None, cues

    @staticmethod
    def _each_second(
        file: IO[bytes], audio_encoder: AudioEncoder | None, transcriber: Transcriber | None
    ) -> Iterator[tuple[Floats | None, list[Cue]]]:
        for number, samples in enumerate(_windows(file)):
            audible = samples.reshape(-1, RATE).std(axis=1) > _SILENCE
            rows = audio_encoder(samples) if audio_encoder and audible.any() else None
            # Whisper invents words for silence.
            cues = transcriber(samples) if transcriber and audible.any() else []
            # It also lets a sentence begin with the silence before it.
            cues = [Cue(start + int(audible[int(start) :].argmax()), text) for start, text in cues]
            for at, heard in enumerate(audible):
                own = [Cue(number * WINDOW + start, text) for start, text in cues if int(start) == at]
                yield rows[at] if heard and rows is not None else None, own


def _windows(file: IO[bytes]) -> Iterator[Floats]:
    """Of whole seconds, in mono."""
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
        start, done, form = (container.start_time or 0) / av.time_base, 0, None
        for packet in container.demux(streams[0]) if streams else ():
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
