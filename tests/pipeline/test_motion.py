"""Videos that only their motion tells apart, beside photos and sounds."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from tests import footage
from tests.collection import write_csv
from well_spark.cli import main

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')


@pytest.fixture
def folder(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "media").mkdir()
    (tmp_path / "concepts.txt").write_text("red\nwhistle\n")
    models = {"encoder": str(footage.write_encoder(tmp_path / "encoder")), "sound": False}
    config = {"output": "out", "media": "media", "concepts": "concepts.txt", "extract": models}
    config |= {"match": {"wordnet": False}, "mlflow": {"enabled": False}, "report": {"enabled": False}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setattr("well_spark.stages.ingest.models.DEFAULT_VIDEO_ENCODER", str(tmp_path / "video model"))
    footage.write_video_model(tmp_path / "video model")
    return tmp_path


def extracted(*arguments):
    assert main(["extract", "config.yaml", *arguments]) == 0
    return json.loads(Path("out/summary.json").read_text())


@pytest.mark.drill
def test_photos_load_no_video_model_and_videos_get_motion_by_default(folder):
    rng, away = np.random.default_rng(0), shutil.move(folder / "video model", folder / "away")
    footage.picture("red", rng).save("media/photo.jpg")
    assert extracted()["notes"] == []
    shutil.move(away, folder / "video model")
    footage.write_video(folder / "media/video.mp4", footage.rolling("red", 2, rng))
    assert extracted()["stages"]["extract"]["facts"]["files_read"] == 1
    assert pd.read_parquet("out/keyframes").dropna(subset="motion")["id"].tolist() == ["video"]


@pytest.mark.drill
def test_an_output_without_motion_is_encoded_again_only_if_asked_and_check_says_so(folder, capsys):
    for number in range(3):
        footage.write_video(folder / f"media/{number}.mp4", footage.rolling("red", 40, np.random.default_rng(number)))

    def estimate(*arguments):
        capsys.readouterr()
        assert main(["check", "config.yaml", *arguments]) == 0
        return re.search("extract +(.*)", capsys.readouterr().out)[1]

    assert re.match(r"3 files give about 60 segments to encode, which takes about \d+ seconds", estimate())
    keyframes = extracted("extract.motion=false") and pd.read_parquet("out/keyframes")
    assert estimate() == "All files are encoded already."
    extracted()
    assert pd.read_parquet("out/keyframes")["motion"].isna().sum() == len(keyframes) == 60
    assert estimate("extract.motion=true").startswith("3 files")
    assert extracted("extract.motion=true")["stages"]["extract"]["facts"]["keyframes_with_motion"] == 60


@pytest.mark.drill
def test_motion_tells_what_no_keyframe_does_and_sounds_are_items(folder, capsys):
    rng, titles = np.random.default_rng(0), []
    for number in range(36):
        ends = footage.picture("red", rng), footage.picture(("green", "blue")[number % 2], rng)
        scenes = [(Image.blend(*ends, at / 7), 0.2) for at in range(8)]  # the one keyframe is red in all
        footage.write_video(folder / f"media/v{number}.mp4", scenes)
        titles.append((f"v{number}", ("spring", "dusk")[number % 2] if number < 28 else ""))
    for number in range(16):
        footage.write_sound(folder / f"media/s{number}.wav", footage.tone((200, 3000)[number % 2] + 10 * number, 2))
        titles.append((f"s{number}", "whistle" if number % 2 and number < 14 else "hum"))
    write_csv(folder / "media/metadata.csv", ["id", "title"], titles)
    (folder / "concepts.txt").write_text("dusk\nwhistle\n")
    assert main(["run", "config.yaml", f"extract.sound={footage.write_listener(folder / 'listener')}"]) == 0
    scores = pd.read_parquet("out/scores").pivot(index="id", columns="concept", values="score")
    assert set(scores["dusk"].nlargest(18).index) == {f"v{number}" for number in range(1, 36, 2)}
    assert set(scores["whistle"].nlargest(8).index) == {f"s{number}" for number in range(1, 16, 2)}
    for file, concept in (("v35.mp4", "dusk"), ("s15.wav", "whistle")):
        capsys.readouterr()
        assert main(["tag", f"media/{file}", "--detectors", "out", "--json"]) == 0
        tags = {tag["concept"]: tag["score"] for tag in json.loads(capsys.readouterr().out)["tags"]}
        assert tags[concept] == pytest.approx(scores.loc[file[:3], concept], abs=2e-3)
