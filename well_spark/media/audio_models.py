"""Pretrained models of sound: one that gives features, and one that gives words."""

import math
from typing import Any

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModelForSpeechSeq2Seq, AutoProcessor

from well_spark.core.errors import InputError
from well_spark.learning.arrays import Floats
from well_spark.media.batching import Batcher, Inputs
from well_spark.media.devices import gpu_memory
from well_spark.media.loading import loading
from well_spark.media.sound import RATE, WINDOW, may_be_speech
from well_spark.text.subtitles import Cue

_MAX_NO_SPEECH = 0.6
_WINDOWS_AT_ONCE = 16  # each from another video


class AudioEncoder:
    """A speech model's encoder, such as Whisper's or wav2vec 2.0. Its states tell other sounds apart too."""

    def __init__(self, folder: str, device: str) -> None:
        with loading(folder, unused=r"^decoder\.") as model:
            self._prepare = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        if getattr(self._prepare, "sampling_rate", None) != RATE:
            raise InputError(f"{folder}: no model of sound at {RATE:,} Hz. Set `extract.sound` to one such as Whisper.")
        self._is_padded = model.config.is_encoder_decoder
        with gpu_memory():
            self._model = (model.get_encoder() if self._is_padded else model).to(device)
        self._batcher = Batcher(self._states, device, _WINDOWS_AT_ONCE)

    def __call__(self, samples: Floats) -> Floats:
        """Returns a feature vector for each second."""
        inputs = self._prepare(samples, sampling_rate=RATE, return_tensors="pt")[self._model.main_input_name]
        (states,) = self._batcher({"sound": inputs})
        seconds = np.array_split(states, WINDOW if self._is_padded else len(samples) // RATE)
        return np.array([second.mean(axis=0) for second in seconds[: len(samples) // RATE]])

    def _states(self, inputs: Inputs) -> Floats:
        return self._model(inputs["sound"]).last_hidden_state.float().cpu().numpy()


class Transcriber:
    def __init__(self, folder: str, device: str) -> None:
        with loading(folder, AutoModelForSpeechSeq2Seq) as model:
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        with gpu_memory():
            self._model = model.to(device)
        self._batcher = Batcher(self._transcribe, device, _WINDOWS_AT_ONCE)

    def __call__(self, samples: Floats) -> list[Cue]:
        if not (audible := may_be_speech(samples)).any():
            return []
        (decoded,) = self._batcher(dict(self._processor(samples, sampling_rate=RATE, return_tensors="pt")))
        if decoded is None:
            return []
        parts = [(*part["timestamp"], part["text"]) for part in decoded["offsets"]] or [(0, None, decoded["text"])]
        # Whisper invents words for silence, and lets a sentence begin with the silence before it.
        spans = ((start, audible[int(start) : math.ceil(end or WINDOW)], text.strip()) for start, end, text in parts)
        return [Cue(start + int(heard.argmax()), text) for start, heard, text in spans if text and heard.any()]

    def _transcribe(self, inputs: Inputs) -> list[dict[str, Any] | None]:
        """Returns each window's decoded text, or None where the model hears no speech."""
        has_speech = self._probability_of_no_speech(inputs["input_features"]) <= _MAX_NO_SPEECH
        spoken = {name: rows[has_speech] for name, rows in inputs.items()}
        rows = iter(self._model.generate(**spoken, return_timestamps=True).cpu() if has_speech.any() else ())
        return [self._decoded(next(rows)) if is_spoken else None for is_spoken in has_speech.tolist()]

    def _decoded(self, tokens: torch.Tensor) -> dict[str, Any]:
        unpadded = tokens[tokens != self._model.generation_config.pad_token_id]
        return self._processor.tokenizer.decode(unpadded, skip_special_tokens=True, output_offsets=True)

    def _probability_of_no_speech(self, features: torch.Tensor) -> torch.Tensor:
        """Reads it from the model's first prediction. Its token comes just before `no_timestamps`."""
        settings = self._model.generation_config
        first = torch.full((len(features), 1), settings.decoder_start_token_id, device=features.device)
        probabilities = self._model(features, decoder_input_ids=first).logits[:, 0].softmax(1)
        return probabilities[:, settings.no_timestamps_token_id - 1]
