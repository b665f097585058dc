"""A pretrained video model, as a function from a clip of frames to a vector."""

import torch

from well_spark.learning.arrays import Floats
from well_spark.media.batching import Batcher, Inputs
from well_spark.media.checkpoint import video_input
from well_spark.media.devices import gpu_memory
from well_spark.media.encoder import in_16_bits
from well_spark.media.loading import loading
from well_spark.media.shots import Clip

_CLIPS_AT_ONCE = {"cpu": 1, "mps": 8, "cuda": 32}
_UNUSED = r"^(text_|prompts_|predictor\.)"  # X-CLIP's text side, and what V-JEPA 2 was trained with


class VideoEncoder:
    """A model with a text side gives its own embedding. Any other gives the mean of its last states."""

    def __init__(self, folder: str, device: str, exact: bool) -> None:
        with loading(folder, unused=_UNUSED) as model, gpu_memory():
            self._has_head, given = hasattr(model, "get_video_features"), video_input(folder)
            model.text_model = model.prompts_generator = None
            if model.config.model_type == "xclip":  # of its last layer, only each frame's class token is read
                model.vision_model.encoder.layers[-1].mlp.register_forward_pre_hook(lambda _, given: given[0][:, :1])
            self._model = in_16_bits(model, device) if self._has_head and not exact else model.to(device)
            self._mean, self._std = (torch.tensor(one, device=device)[:, None, None] for one in (given.mean, given.std))
        self._options = {"skip_predictor": True} if hasattr(model, "predictor") else {}
        self._batcher = Batcher(self._compute, device, _CLIPS_AT_ONCE[device])

    def __call__(self, clip: Clip) -> Floats:
        return self._batcher({"clips": torch.from_numpy(clip)[None]})[0]

    def _compute(self, inputs: Inputs) -> Floats:
        pixels = ((inputs["clips"].permute(0, 1, 4, 2, 3) / 255 - self._mean) / self._std).to(self._model.dtype)
        if self._has_head:
            vectors = self._model.get_video_features(pixels).pooler_output
        else:
            vectors = self._model(pixels, **self._options).last_hidden_state.mean(1)
        return vectors.float().cpu().numpy()
