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

# Whisper's own rule: a window is silent only if the model expects no speech and is also unsure of its words.
_SILENCE_RULE = {"no_speech_threshold": 0.6, "logprob_threshold": -1.0, "temperature": 0.0}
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
        parts = [(*part["timestamp"], part["text"]) for part in decoded["offsets"]] or [(0, None, decoded["text"])]
        # Whisper invents words for silence, and lets a sentence begin with the silence before it.
        spans = ((start, audible[int(start) : math.ceil(end or WINDOW)], text.strip()) for start, end, text in parts)
        return [Cue(start + int(heard.argmax()), text) for start, heard, text in spans if text and heard.any()]

    def _transcribe(self, inputs: Inputs) -> list[dict[str, Any]]:
        """Returns each window's decoded text, which is empty where the model hears no speech."""
        return [*map(self._decoded, self._model.generate(**inputs, return_timestamps=True, **_SILENCE_RULE).cpu())]

    def _decoded(self, tokens: torch.Tensor) -> dict[str, Any]:
        unpadded = tokens[tokens != self._model.generation_config.pad_token_id].long()  # an empty window makes floats
        return self._processor.tokenizer.decode(unpadded, skip_special_tokens=True, output_offsets=True)
