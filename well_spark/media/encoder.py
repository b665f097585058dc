"""A pretrained model as a function from pictures, or from texts, to vectors."""

import inspect
import logging
import time
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoTokenizer

from well_spark.core.errors import InputError
from well_spark.core.provenance import Extraction
from well_spark.learning.arrays import Floats
from well_spark.media.batching import Batcher, Inputs
from well_spark.media.devices import GpuFull, best_device, gpu_memory
from well_spark.media.loading import loading
from well_spark.media.preparing import Pixels, Preparation

_PICTURES_AT_ONCE = {"cpu": 16, "mps": 64, "cuda": 256}  # a larger batch is no faster
_TEXTS_AT_ONCE = {"cpu": 32, "mps": 128, "cuda": 512}
_BATCH_STEP = 16  # cuDNN plans anew for each size of batch, so sizes are rounded up to a multiple
_PACKED = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")
_PACKED_MODELS = ("CLIP", "Siglip", "XCLIP")
_GELUS: dict[str | None, str] = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}  # with how each is approximated
_HEAD_WEIGHTS = r"pooler|^text_|^visual_projection|(^|\.)head\."  # unused without `head`

log = logging.getLogger(__name__)


def has_bfloat16() -> bool:
    """Without these instructions it is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


class _PackedLinear(torch.nn.Module):
    """Its weights are laid out for oneDNN once and not for each batch. Any GELU is fused into it."""

    def __init__(self, layer: Any, gelu: str | None) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach()), layer.bias
        self._then: tuple[str, list[float], str] = ("gelu", [], gelu) if gelu else ("none", [], "")

    def forward(self, tokens: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(tokens, self._weight, self._bias, *self._then)


def _pack(model: Any, activation: str | None) -> None:
    """Replaces the linear layers of CLIP, SigLIP and similar models by packed ones."""
    can_pack = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    for block in [one for one in model.modules() if can_pack and type(one).__name__.startswith(_PACKED_MODELS)]:
        gelu = _GELUS.get(activation) if hasattr(block, "fc1") else None
        for name in _PACKED:
            if type(layer := getattr(block, name, None)) is torch.nn.Linear:
                setattr(block, name, _PackedLinear(layer, gelu if name == "fc1" else None))
        if gelu:
            block.activation_fn = torch.nn.Identity()


def in_16_bits(model: Any, device: str) -> Any:
    """A vision-language model on the device, in 16 bits where that is faster."""
    dtype = torch.float16 if device != "cpu" else torch.bfloat16 if has_bfloat16() else torch.float32
    # Patches then come out of their convolution in the order in which each layer wants them.
    model = model.to(device, dtype, memory_format=torch.channels_last)
    if dtype == torch.bfloat16:
        _pack(model, getattr(model.config.vision_config, "hidden_act", None))
    return model


class Encoder:
    """With `head`, a vision-language model's embedding. Unless `exact`, that is computed in 16 bits where it pays."""

    def __init__(
        self,
        folder: str,
        device: str,
        extraction: Extraction,
        exact: bool,
        batch: int | None = None,
        compile_after: float | None = None,
    ) -> None:
        """On an NVIDIA GPU, the model is compiled once pictures have queued for it for `compile_after` seconds."""
        with loading(folder) if extraction.head else loading(folder, unused=_HEAD_WEIGHTS) as model:
            processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        self._device, self._head, self._dtype = device, extraction.head, torch.float32
        self._until_compiled, self._compiled = compile_after if device == "cuda" else None, None
        with gpu_memory():
            self._model = self._with_head(model, exact) if self._head else self._without_head(model, extraction)
            self._preparation = Preparation(processor, device)
        self.resizing, self._options = self._preparation.resizing, dict[str, bool]()
        self._batcher = Batcher(self._compute, device, batch or _PICTURES_AT_ONCE[device])
        if extraction.size:
            self._resize_to(extraction.size, folder)
        if device == "cuda" and not batch:
            self._batcher.size = min(self._batcher.size, self._fitting_batch())

    def _with_head(self, model: Any, exact: bool) -> Any:
        model.text_model = None
        model = model.to(self._device, memory_format=torch.channels_last) if exact else in_16_bits(model, self._device)
        self._dtype = model.dtype
        return model

    def _without_head(self, model: Any, extraction: Extraction) -> Any:
        tower = getattr(model, "vision_model", model).to(self._device)
        if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide patches at random
            model.config.mask_ratio = 0.0
        names = [name for name, _ in tower.named_parameters()]
        self._has_class = extraction.first_token or any("cls_token" in name or "class_emb" in name for name in names)
        # A model of timm says itself how many tokens precede its patches, and whether its channels come last.
        timm = getattr(tower, "timm_model", None)
        self._first_patch = getattr(timm, "num_prefix_tokens", self._has_class + extraction.extra_tokens)
        self._grid = (1, 2) if getattr(timm, "output_fmt", "") == "NHWC" else (2, 3)
        return tower

    def _resize_to(self, size: int, folder: str) -> None:
        """A transformer's position embeddings are interpolated to the new grid of patches."""
        tower = getattr(self._model, "vision_model", self._model)
        if isinstance(patch := getattr(tower.config, "patch_size", 1), int) and size % patch:
            raise InputError(f"{folder}: its patches have {patch} pixels. Set `extract.size` to a multiple of that.")
        refusal = InputError(f"{folder}: the model cannot take pictures of {size} pixels. Remove `extract.size`.")
        if not (self.resizing and self.resizing.side):
            raise refusal
        self.resizing = self.resizing.scaled(size / self.resizing.side)
        if "interpolate_pos_encoding" in inspect.signature(tower.forward).parameters:
            self._options = {"interpolate_pos_encoding": True}
        try:
            self([Image.new("RGB", (size, size))])
        except GpuFull:
            raise
        except (RuntimeError, ValueError):
            raise refusal from None

    def _fitting_batch(self) -> int:
        """Returns a batch size that takes at most half of the free GPU memory, measured on a small batch."""
        blank = [Image.new("RGB", (640, 480))]
        self(blank)  # the libraries allocate their workspaces once
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        self(blank * 4)
        each = (torch.cuda.max_memory_allocated() - before) / 4
        return 2 ** int(np.log2(max(1, torch.cuda.mem_get_info()[0] / 2 / each)))

    def __call__(self, pictures: Sequence[Image.Image]) -> Floats:
        if resizing := self.resizing:
            return self.encode([resizing.cropped(resizing.resized(one.convert("RGB"))) for one in pictures])
        return self.encode([np.asarray(one) for one in pictures])

    def encode(self, pictures: Sequence[Pixels] | Pixels) -> Floats:
        """Encodes pictures that have been through `resizing`, if there is one. It is thread-safe."""
        return np.array(self._batcher(self._preparation.inputs(pictures)))

    def _compute(self, inputs: Inputs) -> Floats:
        count, most, started = len(next(iter(inputs.values()))), self._batcher.size, time.monotonic()
        if self._device == "cuda" and count > _BATCH_STEP and (extra := min(-count % _BATCH_STEP, most - count)):
            inputs = {name: torch.cat([rows, rows[:extra]]) for name, rows in inputs.items()}
        if self._until_compiled is not None and self._until_compiled <= 0 and count > 1:
            self._until_compiled, self._compiled = None, self._compile(inputs)
        vectors = _as_array((self._compiled if self._compiled and count > 1 else self._forward)(inputs))[:count]
        if self._until_compiled is not None and count > most / 2:
            self._until_compiled -= time.monotonic() - started
        return vectors

    def _compile(self, inputs: Inputs) -> Any:
        compiled = torch.compile(self._forward)
        for rows in inputs.values():
            torch._dynamo.maybe_mark_dynamic(rows, 0)
        try:
            compiled(inputs)
        except torch._dynamo.exc.TorchDynamoException as error:  # it needs Triton, a C compiler and a recent GPU
            log.warning("The encoder runs without being compiled (%s).", str(error).strip().partition("\n")[0][:200])
            return None
        return compiled

    def _forward(self, inputs: Inputs) -> torch.Tensor:
        inputs = self._preparation.normalised(inputs)
        pixels = inputs["pixel_values"].to(self._dtype)
        if self._head:
            return _pooled(self._model.get_image_features(**{**inputs, "pixel_values": pixels}, **self._options))
        # Not the model's pooler: many checkpoints lack its weights.
        states = self._model(pixel_values=pixels.contiguous(), **self._options).last_hidden_state
        if states.ndim == 4:
            return states.mean(self._grid)
        patches = states[:, self._first_patch :].mean(1)
        return torch.cat([states[:, 0], patches], 1) if self._has_class else patches


def _pooled(output: Any) -> torch.Tensor:
    return getattr(output, "pooler_output", output)


def _as_array(vectors: torch.Tensor) -> Floats:
    return vectors.float().cpu().numpy()


@lru_cache(maxsize=2)  # that of pictures, and that of motion
def _text_side(folder: str, device: str) -> tuple[Batcher, Any, Any]:
    with loading(folder) as model, gpu_memory():
        model.vision_model = None
        batcher = Batcher(partial(_text_features, model.to(device)), device, _TEXTS_AT_ONCE[device])
        return batcher, model.config, AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def _text_features(model: Any, tokens: Inputs) -> Floats:
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16()):
        return _as_array(_pooled(model.get_text_features(**tokens)))


def embed_texts(folder: str, texts: Sequence[str]) -> Floats:
    batcher, config, tokenizer = _text_side(folder, best_device())
    # SigLIP was trained on lower case, padded to its full length, and reads its last position.
    padding = "max_length" if config.model_type.startswith("siglip") else "longest"
    length, vectors = config.text_config.max_position_embeddings, list[Floats]()
    while some := [text.lower() for text in texts[len(vectors) : len(vectors) + batcher.size]]:
        tokens = tokenizer(some, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        vectors += batcher({"input_ids": tokens["input_ids"]} if padding == "max_length" else dict(tokens))
    return np.array(vectors)
