import io
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

from tests.footage import (
    encoded,
    framed,
    picture,
    shape_of_framed,
    tone,
    write_encoder,
    write_listener,
    write_video,
    write_vision_language_model,
)
from well_spark.core.errors import InputError
from well_spark.core.provenance import Extraction, FeatureSet, Sampling
from well_spark.media import UNREADABLE

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

MADE = Extraction(checksum="", sampling=Sampling(), resized_once=True)
GREY = Image.new("RGB", (32, 32), "grey")


def test_an_unchanged_frame_is_encoded_once(tmp_path, monkeypatch):
    from well_spark.media.encoder import Encoder
    from well_spark.media.models import LocalModels, ModelChoice
    from well_spark.media.segments import File, Reader

    rng, counts, encode = np.random.default_rng(0), [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, some: counts.append(len(some)) or encode(self, some))
    scenes = [(picture(colour, rng), 8) for colour in ("red", "blue")]
    content = write_video(tmp_path / "a.mp4", scenes, options={"qp": "0"}).read_bytes()
    models = LocalModels(ModelChoice(MADE, str(write_encoder(tmp_path)), batch=3), "cpu")
    found = list(Reader(models).segments(File("a.mp4", lambda: io.BytesIO(content)) for _ in range(2)))
    assert (len(found), sum(counts)) == (16, 4)
    wanted = models._encoder([one.keyframe.picture for one in found])
    np.testing.assert_allclose([one.features for one in found], wanted, atol=1e-4)


def test_speech_is_cut_in_its_pauses_and_nothing_is_lost():
    from well_spark.media.sound import RATE, WINDOW, between_words

    sound = np.random.default_rng(0).normal(size=70 * RATE).astype(np.float32)
    for pause in (23, 48):
        sound[pause * RATE : pause * RATE + RATE // 2] = 0
    starts, parts = zip(*between_words(iter(np.split(sound, [WINDOW * RATE, 2 * WINDOW * RATE]))), strict=True)
    assert starts == pytest.approx([0, 23.25, 48.25], abs=0.25)
    np.testing.assert_array_equal(np.concatenate(parts), sound)


def test_steady_noise_is_no_speech():
    from well_spark.media.sound import RATE, may_be_speech

    sound = 0.05 * np.random.default_rng(0).normal(size=round(9.5 * RATE)) + tone(50, 9.5)
    sound[3 * RATE : 3 * RATE + RATE // 4] += tone(2000, 0.25)
    assert np.flatnonzero(may_be_speech(sound)).tolist() == [3]


@pytest.mark.parametrize(
    ("family", "activation"), [("Siglip", "gelu_pytorch_tanh"), ("CLIP", "gelu"), ("CLIP", "relu")]
)
def test_packed_layers_compute_what_the_plain_model_does(tmp_path, family, activation):
    import torch
    import transformers

    from well_spark.media import encoder

    if not encoder.has_bfloat16():
        pytest.skip("this processor computes in float32")
    torch.manual_seed(0)
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    seeing = tower | {"image_size": 32, "patch_size": 8, "hidden_act": activation}
    config = getattr(transformers, f"{family}Config")(text_config=tower, vision_config=seeing)
    model = getattr(transformers, f"{family}Model")(config)
    for block in model.vision_model.encoder.layers:  # so that a wrong activation or a lost bias would show
        torch.nn.init.normal_(block.mlp.fc2.weight, std=1)
        torch.nn.init.normal_(block.mlp.fc1.bias, std=1)
    model.save_pretrained(tmp_path)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    made = Extraction(checksum="", sampling=Sampling(), head=True)
    packed, exact = (encoder.Encoder(str(tmp_path), "cpu", made, exact) for exact in (False, True))
    assert any(isinstance(one, encoder._PackedLinear) for one in packed._model.modules())
    pictures = [picture(colour, np.random.default_rng(0)) for colour in ("red", "green", "blue")]
    assert np.linalg.norm(packed(pictures) - exact(pictures)) < 0.02 * np.linalg.norm(exact(pictures))


def test_a_video_is_not_damaged_because_the_gpu_is_full(tmp_path, monkeypatch):
    import torch
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    from well_spark.media.models import LocalModels, ModelChoice
    from well_spark.media.segments import File, Reader

    def run_out(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    video = write_video(tmp_path / "a.mp4", [(picture("red", np.random.default_rng(0)), 4)], sound=tone(440, 4))
    folders = str(write_encoder(tmp_path / "encoder")), str(write_listener(tmp_path / "listener"))
    reader, file = Reader(LocalModels(ModelChoice(MADE, *folders), "cpu")), File("a.mp4", lambda: video.open("rb"))
    with monkeypatch.context() as patch:
        patch.setattr(WhisperEncoder, "forward", run_out)
        (failed,) = reader.segments([file])
    assert failed.keyframe is None and failed.problem.startswith(UNREADABLE)  # which the next run tries again
    assert "too little free memory" in failed.problem
    assert [(one.keyframe.damage, len(one.sound)) for one in reader.segments([file])] == [(None, 8)] * 2


@pytest.mark.parametrize(
    ("lost", "head", "is_refused"),
    [("vision_model.head.probe", True, True), ("vision_model.head.probe", False, False), ("fc1.weight", False, True)],
)
def test_a_checkpoint_is_refused_if_it_lacks_weights_that_are_used(tmp_path, lost, head, is_refused):
    from safetensors.torch import load_file, save_file

    from well_spark.media.encoder import Encoder

    file = write_vision_language_model(tmp_path, ["red"]) / "model.safetensors"
    save_file({name: one.clone() for name, one in load_file(file).items() if not name.endswith(lost)}, file)
    with pytest.raises(InputError, match=f"lacks weights .*{lost}") if is_refused else nullcontext():
        assert np.isfinite(Encoder(str(tmp_path), "cpu", MADE.model_copy(update={"head": head}), True)([GREY])).all()


@pytest.mark.parametrize(
    ("family", "settings", "is_reproduced"),
    [
        ("Siglip", {"size": {"height": 32, "width": 48}, "resample": 2}, True),
        ("CLIP", {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}, True),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}, True),
        ("ViT", {"size": {"height": 32, "width": 32}, "resample": 1}, False),
        ("MobileViT", {"size": {"shortest_edge": 36}, "crop_size": {"height": 32, "width": 32}}, False),  # it takes BGR
    ],
)
def test_a_model_gets_what_its_own_processor_would_give_it(family, settings, is_reproduced):
    import transformers

    from well_spark.media.preparing import Preparation

    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    ours = Preparation(processor, "cpu")
    assert (ours.resizing is not None) == is_reproduced
    for size in ((64, 48), (51, 130), (20, 30)):
        shown, resizing = picture("red", np.random.default_rng(0), size), ours.resizing
        pixels = resizing.cropped(resizing.resized(shown)) if resizing else np.array(shown)
        wanted = processor(images=[shown], return_tensors="pt")["pixel_values"]
        np.testing.assert_allclose(ours.normalised(ours.inputs([pixels]))["pixel_values"], wanted, atol=0.04)


@pytest.mark.parametrize(("resized_once", "size"), [(True, (200, 300)), (False, (518, 777))])
@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
def test_a_picture_is_decoded_small_unless_its_output_is_older_than_that(tmp_path, kind, resized_once, size):
    from well_spark.media.models import LocalModels, ModelChoice
    from well_spark.media.segments import File, Reader

    content, made = encoded(framed((800, 1200)), kind), MADE.model_copy(update={"resized_once": resized_once})
    reader = Reader(LocalModels(ModelChoice(made, str(write_encoder(tmp_path))), "cpu"), with_thumbnails=True)
    (found,) = reader.segments([File("a.jpg", lambda: io.BytesIO(content))])
    assert found.keyframe.picture.size == size
    assert shape_of_framed(Image.open(io.BytesIO(found.thumbnail), formats=["JPEG"])) == (128, 192)
    assert ("resized_once" in made.model_dump()) == resized_once  # or an older output's fingerprints would change


def test_another_size_gives_the_models_own_result_for_it_or_is_refused(tmp_path):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    from well_spark.media.encoder import Encoder

    def encoder(size):
        return Encoder(str(tmp_path), "cpu", MADE.model_copy(update={"head": True, "size": size}), exact=True)

    write_vision_language_model(tmp_path, ["red"])
    shown = picture("red", np.random.default_rng(0), (200, 150))
    inputs = AutoImageProcessor.from_pretrained(tmp_path)(shown, size={"height": 48, "width": 48}, return_tensors="pt")
    with torch.no_grad():
        wanted = AutoModel.from_pretrained(tmp_path).get_image_features(**inputs, interpolate_pos_encoding=True)
    np.testing.assert_allclose(encoder(48)([shown]), wanted.pooler_output, atol=0.01)
    assert np.abs(encoder(None)([shown]) - wanted.pooler_output.numpy()).max() > 0.1
    with pytest.raises(InputError, match="patches have 16 pixels"):
        encoder(40)
    kinds = [FeatureSet(width=96, extraction=MADE.model_copy(update={"size": size})) for size in (48, 48, None)]
    assert [kinds[0].is_like(other) for other in kinds[1:]] == [True, False]
