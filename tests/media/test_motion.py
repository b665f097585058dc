"""Cuts, variable frame rates, clips, video models and files of sound alone."""

import json
from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image

from tests import footage
from tests.footage import colour_of, picture, rolling, tone, write_sound, write_video, write_video_model
from well_spark.core.errors import InputError
from well_spark.core.provenance import Extraction, Sampling
from well_spark.media.checkpoint import find_audio_model, find_image_model, find_video_model
from well_spark.media.keyframes import keyframes_of
from well_spark.media.pictures import of_frame
from well_spark.media.shots import ClipShape

SHAPE = ClipShape(4, 32, 32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def read(path, clips=None, **sampling):
    with path.open("rb") as file:
        return list(keyframes_of(path.name, file, Sampling(**sampling), clips=clips))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("clips", [None, SHAPE])
def test_segments_begin_at_each_cut_and_leave_no_gap(tmp_path, seed, clips):
    rng = np.random.default_rng(seed)
    lengths, colours = rng.integers(4, 30, 6) / 5, ["red", "green", "blue"] * 2
    scenes = [frame for shot in zip(colours, lengths, strict=True) for frame in rolling(*shot, rng, speed=1)]
    found = read(write_video(tmp_path / "a.mp4", scenes), clips)
    assert {*(lengths.cumsum() - lengths).round(1)} <= {round(one.time, 1) for one in found}
    assert [one.end for one in found] == pytest.approx([*(one.time for one in found[1:]), lengths.sum()])
    assert max(one.end - one.time for one in found) < 2.6


def test_a_flash_or_a_pan_is_no_cut(tmp_path, rng):
    scenes = rolling("red", 8, rng, speed=6)
    scenes[13] = (Image.new("RGB", (64, 48), "white"), 0.2)
    assert [one.time for one in read(write_video(tmp_path / "a.mp4", scenes))] == [0, 2, 4, 6]


@pytest.mark.parametrize("keyframes", ["auto", "interval", "scenes"])
@pytest.mark.parametrize(("size", "clips"), [((64, 48), None), ((64, 48), SHAPE), ((1920, 1080), None)])
def test_a_frame_that_stays_on_screen_gets_a_keyframe(tmp_path, rng, keyframes, size, clips):
    shown = [(0, "red"), (0.6, "red"), (1.2, "red"), (1.3, "green"), (61, "blue"), (61.1, "blue"), (62, "blue")]
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast"})
        stream.width, stream.height, stream.codec_context.time_base = *size, Fraction(1, 1000)
        for time, colour in shown:
            frame = av.VideoFrame.from_image(picture(colour, rng, size))
            frame.pts, frame.time_base = int(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    found = read(tmp_path / "a.mkv", clips, keyframes=keyframes)
    assert [(one.time, one.end) for one in found if colour_of(one.picture) == "green"] == [(1.3, 61)]


@pytest.mark.parametrize("matrix", range(18))
def test_every_colour_matrix_gives_a_picture(matrix):
    frame = av.VideoFrame.from_ndarray(np.full((3, 8, 8), 128, np.uint8), "yuv444p")
    frame.colorspace, frame.color_range = matrix, 2
    assert of_frame(frame, 1).getpixel((4, 4)) == pytest.approx((128, 128, 128), abs=3)


def test_a_clip_stays_within_its_shot_and_a_still_shot_has_none(tmp_path, rng):
    scenes = [*rolling("red", 5, rng, speed=1), (picture("green", rng), 3), *rolling("blue", 2, rng, speed=1)]
    found = read(write_video(tmp_path / "a.mp4", scenes), SHAPE)
    assert {colour_of(one.picture) for one in found if one.clip is None} == {"green"}
    moving = [one for one in found if one.clip is not None]
    assert [one.time for one in moving] == [0, 2, 4, 8]
    for one in moving:
        assert one.clip.shape == (4, 32, 32, 3)
        assert {colour_of(Image.fromarray(frame)) for frame in one.clip} == {colour_of(one.picture)}


@pytest.mark.parametrize("kind", ["wav", "mp3", "flac", "m4a", "ogg"])
def test_a_sound_file_has_segments_without_pictures(tmp_path, kind):
    found = read(write_sound(tmp_path / f"a.{kind}", tone(440, 5)))
    assert [(one.time, one.picture) for one in found] == [(0, None), (2, None), (4, None)]
    assert found[-1].end == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("family", ["xclip", "videomae", "timesformer", "vjepa2"])
def test_a_video_model_gives_what_transformers_does(tmp_path, rng, family):
    torch = pytest.importorskip("torch")
    from transformers import AutoModel

    from well_spark.media.video_model import VideoEncoder

    folder = str(find_video_model(str(write_video_model(tmp_path, family))).folder)
    clip, model = rng.integers(256, size=(4, 32, 32, 3), dtype=np.uint8), AutoModel.from_pretrained(folder)
    pixels = torch.tensor((clip / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).float().permute(0, 3, 1, 2)[None]
    with torch.no_grad():
        wanted = model.get_video_features(pixels).pooler_output if family == "xclip" else model(pixels)[0].mean(1)
    np.testing.assert_allclose(VideoEncoder(folder, "cpu", exact=True)(clip), wanted[0], atol=1e-4)


@pytest.mark.parametrize(
    ("find", "family", "message"),
    [
        (find_video_model, "vivit", "of the type vivit.*`extract.motion`"),
        (find_audio_model, "audio-spectrogram-transformer", "cannot use for audio.*`extract.sound`"),
        (find_image_model, "xclip", "Name it as `extract.motion`"),
        (find_video_model, "videomae", "do not state"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, find, family, message):
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        (tmp_path / name).write_text(json.dumps({"model_type": family}))
    with pytest.raises(InputError, match=message):
        find(str(tmp_path))


def test_a_file_loses_only_what_it_lacks(tmp_path, rng):
    pytest.importorskip("torch")
    from well_spark.media.models import LocalModels, ModelChoice
    from well_spark.media.segments import File, Reader

    scenes = rolling("red", 6, rng)
    whole = write_video(tmp_path / "whole.webm", scenes, sound=tone(440, 6))
    (cut := tmp_path / "cut.webm").write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    (broken := tmp_path / "broken.mp3").write_text("no sound")
    expected = {
        whole: {"features", "motion", "sound"},
        cut: {"features", "motion", "sound"},
        write_video(tmp_path / "silent.mp4", scenes): {"features", "motion"},
        write_video(tmp_path / "one frame.mp4", scenes[:1]): {"features"},
        write_sound(tmp_path / "sound.wav", tone(440, 3)): {"sound"},
        write_sound(tmp_path / "silence.wav", np.zeros(16_000)): {"problem"},
        broken: {"problem"},
    }
    writers = footage.write_encoder, footage.write_listener, write_video_model
    encoder, audio, video = (str(write(tmp_path / write.__name__)) for write in writers)
    choice = ModelChoice(Extraction(checksum="", sampling=Sampling()), encoder, audio, None, video)
    found = {path: set() for path in expected}
    for one in Reader(LocalModels(choice, "cpu")).segments(File(p.name, partial(p.open, "rb"), owner=p) for p in found):
        found[one.file.owner] |= {
            key for key in ("features", "motion", "sound", "problem") if getattr(one, key) is not None
        }
    assert found == expected
