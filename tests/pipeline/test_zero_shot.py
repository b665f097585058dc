"""Features that share a space with words. They are generated from a tiny model's own text embeddings."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from tests.collection import write_csv, write_features
from tests.footage import picture, write_vision_language_model
from well_spark import Detectors, InputError, WellLearner
from well_spark.cli import main
from well_spark.core.provenance import Provenance
from well_spark.media.text_side import REFERENCE_WORDS, TextSide
from well_spark.spark import WellTrainer

torch = pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

SHOWN = ["dog", "leopard", "skateboard", "kite"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(write_vision_language_model(tmp_path_factory.mktemp("model"), [*SHOWN, *REFERENCE_WORDS]))


@pytest.fixture(scope="module")
def features(model):
    looks = np.array(list(TextSide(Provenance.unnamed(96, model)).embed({name: [name] for name in SHOWN}).values()))
    return (looks[np.arange(200) % 4] + np.random.default_rng(0).normal(0, 0.05, (200, 96))).astype(np.float32)


def search(capsys, config, query):
    capsys.readouterr()
    assert main(["search", str(config), query, "--json", "--top", "50"]) == 0
    return {SHOWN[int(json.loads(line)["id"]) % 4] for line in capsys.readouterr().out.splitlines()}


def test_no_concept_is_skipped_and_anything_can_be_searched(spark, model, features, tmp_path, capsys):
    ids = list(map(str, range(200)))
    (tmp_path / "concepts.txt").write_text("dog\njaguar: =a leopard, or so\n")
    keys = {
        "output": str(tmp_path / "out"),
        "metadata": str(
            write_csv(tmp_path / "m.csv", ["id", "tags"], [(at, "" if at % 8 else "dog") for at in range(200)])
        ),
        "features": {"path": str(write_features(tmp_path / "f.parquet", ids, features)), "model": model},
        "concepts": str(tmp_path / "concepts.txt"),
        "match": {"wordnet": False},
        "mlflow": {"enabled": False},
        "train": {"background_mb": 0.1},
    }
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump(keys))
    assert main(["run", str(config)]) == 0
    assert "1 had too few labels, and rest on the model alone" in capsys.readouterr().out
    detectors = Detectors.load(tmp_path / "out")
    assert [one.rests_on for one in detectors.catalogue.concepts] == [["matches", "meaning"], ["meaning"]]
    scores = pd.read_parquet(tmp_path / "out/scores").astype({"id": int}).pivot(index="id", columns="concept")
    np.testing.assert_allclose(scores["score"], detectors.score(features), atol=1e-4)
    np.testing.assert_array_equal(scores["shows"]["jaguar"], np.arange(200) % 4 == 1)
    gain = (scores["with_text"] - scores["score"])["dog"].to_numpy()
    assert gain[::8].min() > 0 == np.abs(gain[1::2]).max()

    assert search(capsys, config, "jaguar") == {"leopard"}
    assert search(capsys, config, "my skateboard and me") == {"skateboard"}
    assert search(capsys, config, "(a kite OR dog) NOT dog") == {"kite"}


def test_the_library_learns_from_meaning_alone(spark, model, features):
    learner = WellLearner(model=model).fit(features, np.zeros((200, 4)), concepts=SHOWN)
    np.testing.assert_array_equal(learner.decision_function(features).argmax(axis=1), np.arange(200) % 4)
    items = spark.createDataFrame(list(enumerate(features.tolist())), "id int, features array<float>")
    fitted = WellTrainer(model=model, concepts=SHOWN).fit(items)
    np.testing.assert_allclose(fitted.detectors.score(features), learner.decision_function(features), atol=1e-3)
    with pytest.raises(InputError, match="gives 96 values, and the features have 95"):
        WellLearner(model=model).fit(features[:, 1:], np.zeros((200, 1)))


@pytest.mark.drill
def test_photos_with_no_text_are_read_through_the_models_head(spark, model, tmp_path, capsys):
    from transformers import AutoImageProcessor, AutoModel

    (photos := tmp_path / "photos").mkdir()
    for colour in ("red", "green", "blue"):
        picture(colour, np.random.default_rng(0)).save(photos / f"{colour}.png")
    (tmp_path / "concepts.txt").write_text("dog\nkite\n")
    keys = {"output": str(tmp_path / "out"), "media": str(photos), "concepts": str(tmp_path / "concepts.txt")}
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump(keys | {"mlflow": {"enabled": False}}))
    assert main(["run", str(config), f"extract.encoder={model}", "report.enabled=false"]) == 0
    assert "There is no text" in capsys.readouterr().out
    found = pd.read_parquet(tmp_path / "out/features").set_index("id")["features"]["red"]
    pixels = AutoImageProcessor.from_pretrained(model)(Image.open(photos / "red.png"), return_tensors="pt")
    exact = AutoModel.from_pretrained(model).get_image_features(**pixels).pooler_output[0].detach().numpy()
    assert np.corrcoef(found, exact)[0, 1] > 0.999

    assert main(["run", str(config), "report.enabled=false"]) == 0  # the output keeps its encoder
    assert capsys.readouterr().out.count("(up to date)") == 5
    shutil.copy(photos / "red.png", tmp_path / "new.png")
    assert main(["tag", str(tmp_path / "new.png"), "--detectors", str(config), "--json"]) == 0
    tags = {tag["concept"]: tag["score"] for tag in json.loads(capsys.readouterr().out)["tags"]}
    scores = pd.read_parquet(tmp_path / "out/scores").query("id == 'red'").set_index("concept")["score"]
    assert tags == pytest.approx(scores.to_dict(), abs=0.05)
