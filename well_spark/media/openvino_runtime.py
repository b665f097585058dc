"""Runs a model for pictures on OpenVINO, which is faster than PyTorch on a CPU once it has compiled it."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from well_spark.learning.arrays import Floats


class _Embedding(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Any) -> Any:
        return self.model.get_image_features(pixel_values=pixels).pooler_output


def compile_model(model: Any, in_bfloat16: bool) -> Callable[[Floats], Floats]:
    """From prepared pictures to their embeddings. One at a time is as fast as many, and takes less memory."""
    # Without this package OpenVINO reports its use to nobody.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    side = model.config.vision_config.image_size
    with warnings.catch_warnings(action="ignore"):  # the tracer's, of shapes that it takes for fixed
        example = torch.zeros(1, 3, side, side)
        graph = openvino.convert_model(_Embedding(model).eval(), example_input=example, input=[*example.shape])
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,  # all of a host's tasks would take its first core
    }
    run = openvino.Core().compile_model(graph, "CPU", settings)
    return lambda pixels: np.concatenate([run(one[None])[0] for one in pixels])
