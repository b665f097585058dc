"""A download folder whose videos are told apart by what is said in them, and by their sound."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.collection import rows_of, write_csv
from tests.footage import download, picture, tone, write_encoder, write_listener, write_video
from well_spark.cli import main
from well_spark.core.provenance import Extraction, Sampling
from well_spark.media.checkpoint import find_checkpoint

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    """Videos 0 to 7 show and speak of red, 8 to 15 whistle, and the rest are silent."""
    folder, rng = tmp_path_factory.mktemp("speech"), np.random.default_rng(0)
    (videos := folder / "videos").mkdir()
    for number in range(22):
        sound = [tone(200, 10), tone(3000, 10), None][number // 8]
        title = "A whistle" if 8 <= number < 15 else "untitled"
        video = download(videos, number, "red" if number < 8 else "grey", rng, title, sound)
        if number < 7:
            video.with_suffix(".en-US.srt").write_text("1\n00:00:05,000 --> 00:00:07,000\nthis is red\n")
    (videos / "lost.vtt").write_text("Not found")
    (folder / "concepts.txt").write_text("red\nwhistle\n")
    models = {"encoder": str(write_encoder(folder / "encoder")), "sound": str(write_listener(folder / "listener"))}
    config = {"output": str(folder / "out"), "media": str(videos), "concepts": str(folder / "concepts.txt")}
    config |= {"extract": models | {"motion": False}, "match": {"wordnet": False}, "mlflow": {"enabled": False}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"report": {"enabled": False}}))
    assert main(["run", str(folder / "config.yaml")]) == 0
    return folder


@pytest.mark.drill
def test_speech_labels_a_video_and_search_gives_the_moment(folder, capsys):
    spoken = [row for row in rows_of(folder / "out/labels", "id", "field", "times") if row[1] == "speech"]
    assert spoken == [(f"_{at}", "speech", [5]) for at in range(7)]
    assert rows_of(folder / "out/set_aside/subtitles", "raw", "problem") == [("lost.vtt", "neither WebVTT nor SRT")]
    capsys.readouterr()
    assert main(["search", str(folder / "config.yaml"), "red", "--top", "8", "--json"]) == 0
    hits = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sorted((hit["id"], hit["start"], hit["end"]) for hit in hits) == [(f"_{at}", 4, 8) for at in range(8)]
    segments = pd.read_parquet(folder / "out/segments").query("concept == 'red'").nlargest(16, "score")
    assert sorted(segments[["id", "start", "end"]].values.tolist()) == [
        [f"_{at}", start, start + 2] for at in range(8) for start in (4, 6)
    ]


@pytest.mark.drill
def test_sound_finds_what_no_picture_shows_and_silent_videos_are_scored(folder, capsys):
    scores = pd.read_parquet(folder / "out/scores").query("concept == 'whistle'").set_index("id")["score"]
    assert (len(scores), set(scores.nlargest(8).index)) == (22, {f"_{at}" for at in range(8, 16)})
    assert json.loads((folder / "out/summary.json").read_text())["stages"]["pool"]["facts"]["without_sound"] == 6
    for item in ("_14", "_20"):
        capsys.readouterr()
        video = next((folder / "videos").glob(f"{item} *.mp4"))
        assert main(["tag", str(video), "--detectors", str(folder / "out"), "--json"]) == 0
        tags = {tag["concept"]: tag["score"] for tag in json.loads(capsys.readouterr().out)["tags"]}
        assert tags["whistle"] == pytest.approx(scores[item], abs=1e-3)


@pytest.mark.drill
def test_an_image_folder_names_its_files_in_its_own_table(folder, tmp_path):
    write_csv(tmp_path / "in/metadata.csv", ["file_name", "text"], [["train/a.b.png", "red"], ["c.mp4", "other"]])
    (tmp_path / "in/train").mkdir()
    (image := picture("red", np.random.default_rng(0))).save(tmp_path / "in/train/a.b.png")
    write_video(tmp_path / "in/c.mp4", [(image, 1)])
    assert main(["match", str(folder / "config.yaml"), f"media={tmp_path}/in", f"output={tmp_path}/out"]) == 0
    assert rows_of(tmp_path / "out/labels", "id", "concept") == [("a.b", "red")]


@pytest.mark.drill
def test_a_masked_autoencoder_sees_all_patches_and_may_have_only_a_processors_config(tmp_path):
    from transformers import ViTMAEConfig, ViTMAEModel

    from well_spark.media.encoder import Encoder

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    ViTMAEModel(ViTMAEConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(tmp_path)
    preparation = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": preparation}))
    made = Extraction(checksum="", sampling=Sampling())
    encode = Encoder(str(find_checkpoint(str(tmp_path)).folder), "cpu", made, exact=True)
    first, second = encode([picture("red", np.random.default_rng(0))] * 2)
    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.drill
def test_wav2vec_gives_a_row_for_each_second(tmp_path):
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    from well_spark.media.audio_models import AudioEncoder

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    torch.manual_seed(0)
    Wav2Vec2Model(Wav2Vec2Config(conv_dim=[4] * 7, **sizes)).save_pretrained(tmp_path)
    Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    low, again, high = AudioEncoder(str(tmp_path), "cpu")(np.float32([*tone(200, 2), *tone(3000, 1)]))
    assert np.linalg.norm(low - again) < np.linalg.norm(low - high) / 2
