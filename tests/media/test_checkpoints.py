"""Which of a model's files are used, and which of its tokens."""

import json

import numpy as np
import pytest

from tests.footage import picture, write_encoder
from well_spark.core.provenance import Extraction, FeatureSet, Sampling
from well_spark.media.checkpoint import find_checkpoint

torch = pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

IMAGE = picture("red", np.random.default_rng(0), (32, 32))
MADE = Extraction(checksum="", sampling=Sampling())


def features(folder, made=MADE):
    from well_spark.media.encoder import Encoder

    return Encoder(str(folder), "cpu", made, True)([IMAGE])[0]


def test_a_second_set_of_weights_is_no_part_of_a_model(tmp_path):
    alone = find_checkpoint(str(write_encoder(tmp_path)))
    for name in ("model.fp32-00001-of-00002", "model.fp16", "model-00001-of-00002.bf16"):
        (tmp_path / f"{name}.safetensors").touch()
    assert find_checkpoint(str(tmp_path)) == alone


def test_registers_are_no_patches_and_features_that_had_them_are_of_another_kind(tmp_path):
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel, ViTImageProcessor

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32, "patch_size": 16}
    (model := Dinov2WithRegistersModel(Dinov2WithRegistersConfig(num_register_tokens=3, **sizes))).save_pretrained(
        tmp_path
    )
    (processor := ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained(tmp_path)
    states = model.eval()(**processor(IMAGE, return_tensors="pt")).last_hidden_state[0].detach().numpy()
    made = MADE.model_copy(update={"extra_tokens": find_checkpoint(str(tmp_path)).extra_tokens})
    np.testing.assert_allclose(features(tmp_path, made), np.append(states[0], states[-4:].mean(0)), atol=1e-4)
    np.testing.assert_allclose(features(tmp_path), np.append(states[0], states[1:].mean(0)), atol=1e-4)
    assert not FeatureSet(width=16, extraction=made).is_like(FeatureSet(width=16, extraction=MADE))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_mambaout"])
def test_a_model_of_timm_needs_no_processor_file(tmp_path, name):
    timm = pytest.importorskip("timm")

    timm.models._hub.save_for_hf(model := timm.create_model(name).eval(), tmp_path, safe_serialization=True)
    config = json.loads((file := find_checkpoint(str(tmp_path)).folder / "config.json").read_text())
    file.write_text(json.dumps({key: value for key, value in config.items() if key != "model_args"}))  # as on the hub
    pixels = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))(IMAGE)
    states = model.forward_features(pixels[None])[0].detach().numpy()
    wanted = {
        "test_resnet": lambda: states.mean((1, 2)),
        "test_vit": lambda: np.append(states[0], states[1:].mean(0)),
        "test_mambaout": lambda: states.mean((0, 1)),  # its channels come last
    }
    np.testing.assert_allclose(features(tmp_path), wanted[name](), atol=1e-4)
