"""A video's sound, half a minute at a time: as features, and as words."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import av
import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModelForSpeechSeq2Seq, AutoProcessor

from well_spark.errors import InputError
from well_spark.learning.arrays import Bools, Floats
from well_spark.media.encoder import loading
from well_spark.media.keyframes import opened, packets_of
from well_spark.text.subtitles import Cue

RATE, WINDOW = 16_000, 30  # samples a second, and seconds, as Whisper takes them
_SILENCE = 1e-3  # the root mean square of a second, of the full range
_NO_SPEECH, _ABOVE_NOISE, _PAUSE = 0.6, 1.4, RATE // 5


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

    def of(self, file: IO[bytes]) -> list[Cue]:
        return [
            Cue(round(offset + start, 3), text)
            for offset, part in between_words(_windows(file))
            for start, text in self(part)
        ]

    def __call__(self, samples: Floats) -> list[Cue]:
        if not (audible := may_be_speech(samples)).any():
            return []
        inputs = self._processor(samples, sampling_rate=RATE, return_tensors="pt").to(self._device)
        with torch.inference_mode():
            if self._chance_of_no_speech(inputs["input_features"]) > _NO_SPEECH:
                return []
            tokens = self._model.generate(**inputs, return_timestamps=True)[0]
        said: dict[str, Any] = self._processor.tokenizer.decode(tokens, skip_special_tokens=True, output_offsets=True)
        parts = [(*part["timestamp"], part["text"]) for part in said["offsets"]] or [(0, None, said["text"])]
        # Whisper invents words for silence, and lets a sentence begin with the silence before it.
        spans = ((start, audible[int(start) : math.ceil(end or WINDOW)], text.strip()) for start, end, text in parts)
        return [Cue(start + int(heard.argmax()), text) for start, heard, text in spans if text and heard.any()]

    def _chance_of_no_speech(self, features: torch.Tensor) -> float:
        """It is the model's first guess, at the token before `no_timestamps`."""
        settings = self._model.generation_config
        first = torch.tensor([[settings.decoder_start_token_id]], device=self._device)
        chances = self._model(features, decoder_input_ids=first).logits[0, 0].softmax(0)
        return float(chances[settings.no_timestamps_token_id - 1])


def may_be_speech(samples: Floats) -> Bools:
    """Of each second: whether it rises above the steady noise, as syllables do and a hiss or a hum does not."""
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


load_audio_encoder, load_transcriber = lru_cache(1)(AudioEncoder), lru_cache(1)(Transcriber)


class Soundtrack:
    """Is asked for consecutive spans, and holds one window."""

    def __init__(self, file: IO[bytes], audio_encoder: AudioEncoder | None, transcriber: Transcriber | None) -> None:
        self._cues = deque(transcriber.of(file) if transcriber else ())
        file.seek(0)
        self._seconds, self._at = _each_second(file, audio_encoder) if audio_encoder else iter(()), 0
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


def _each_second(file: IO[bytes], audio_encoder: AudioEncoder) -> Iterator[Floats | None]:
    for samples in _windows(file):
        audible = samples.reshape(-1, RATE).std(axis=1) > _SILENCE
        rows = audio_encoder(samples) if audible.any() else audible
        yield from (row if heard else None for row, heard in zip(rows, audible, strict=True))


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
