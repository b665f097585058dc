"""Arrays, a DataFrame and the command all train through one function, and give the same detectors."""

import sys
import tomllib
import traceback
from pathlib import Path

import numpy as np
import pytest
import yaml
from pyspark.ml import Pipeline

from tests.collection import write_csv, write_features
from tests.footage import write_vision_language_model
from well_spark import Detectors, WellLearner
from well_spark.cli import main
from well_spark.core.provenance import Provenance
from well_spark.learning import svm
from well_spark.media.text_side import REFERENCE_WORDS, TextSide
from well_spark.spark import ConceptMatcher, WellTrainer
from well_spark.training.task import BlockTask

NAMES, ITEMS, SEED = ["kite", "dog", "leopard"], 400, 3
CONCEPTS = ["kite", "[one of: animal]", "dog", "leopard"]


def test_all_three_give_the_same_detectors_with_human_labels_a_group_and_a_model(spark, tmp_path):
    pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')
    rng, ids = np.random.default_rng(0), list(map(str, range(ITEMS)))
    model = str(write_vision_language_model(tmp_path / "model", [*NAMES, "beach", *REFERENCE_WORDS]))
    looks = TextSide(Provenance.unnamed(96, model)).embed({name: [name] for name in [*NAMES, "beach"]})
    shown = rng.integers(4, size=ITEMS)
    features = (np.array([*looks.values()])[shown] + rng.normal(0, 0.15, (ITEMS, 96))).astype(np.float32)
    named = np.where(rng.random(ITEMS) < 0.7, shown, rng.integers(4, size=ITEMS))
    titles = [
        " ".join([[*NAMES, "holiday"][at], *rng.choice(["sun", "trip", "june"], rng.integers(3))]) for at in named
    ]
    human = [{NAMES[at % 3]: bool(shown[at] == at % 3)} if at < 45 else {} for at in range(ITEMS)]
    # Most items are outside the negative sample, and each concept has more labels than it may keep.
    settings = {"background_mb": 0.1, "max_matches": 70}

    (tmp_path / "concepts.txt").write_text("\n".join(CONCEPTS))
    answers = [(item, name, int(label)) for item, own in zip(ids, human, strict=True) for name, label in own.items()]
    config = {
        "output": str(tmp_path / "out"),
        "metadata": str(write_csv(tmp_path / "m.csv", ["id", "title"], zip(ids, titles, strict=True))),
        "features": {"path": str(write_features(tmp_path / "f.parquet", ids, features)), "model": model},
        "trusted": str(write_csv(tmp_path / "t.csv", ["id", "concept", "label"], answers)),
        "concepts": str(tmp_path / "concepts.txt"),
        "match": {"wordnet": False},
        "mlflow": {"enabled": False},
        "train": settings,
        "seed": SEED,
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert [main([command, str(tmp_path / "config.yaml")]) for command in ("match", "pool", "train")] == [0] * 3
    by_command = Detectors.load(tmp_path / "out")

    rows = zip(ids, titles, features.tolist(), human, strict=True)
    frame = spark.createDataFrame(rows, "id string, title string, features array<float>, human map<string,boolean>")
    trainer = WellTrainer(model=model, trustedCol="human", backgroundMb=0.1, maxMatches=70, seed=SEED)
    matcher, on_frame = (
        Pipeline(stages=[ConceptMatcher(concepts=CONCEPTS, wordnet=False, seed=SEED), trainer]).fit(frame).stages
    )

    scores, trusted = np.zeros((2, ITEMS, 3))
    for item, label in matcher.transform(frame).selectExpr("int(id)", "explode(web_labels)").collect():
        scores[item, NAMES.index(label.concept)] = label.score
    for item, name, label in answers:
        trusted[int(item), NAMES.index(name)] = 2 * label - 1
    on_arrays = WellLearner(model=model, random_state=SEED, **settings).fit(
        features, scores, concepts=NAMES, text=titles, trusted=trusted, groups={"animal": NAMES[1:]}
    )

    records = by_command.catalogue.concepts
    assert [one.group for one in records] == [None, "animal", "animal"]
    assert all(one.rests_on == ["matches", "trusted", "meaning"] and one.matches > 70 for one in records)
    for other in (on_frame.detectors, on_arrays.detectors_):
        np.testing.assert_allclose(other.score(features), by_command.score(features), atol=2e-3)
        np.testing.assert_allclose(other.curves, by_command.curves, rtol=1e-2, atol=1e-3)
        assert [one.verdict for one in other.catalogue.concepts] == [one.verdict for one in records]


def test_the_way_from_the_command_to_the_w_step_leads_only_down(trained, monkeypatch):
    """The w-step runs in a thread that `BlockTask.train` starts, so the way is two call stacks."""
    contracts = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = (one["layers"] for one in contracts["contracts"] if "layers" in one)
    depth = {name: at for at, layer in enumerate(layers) for name in layer.split(" | ")}
    stacks = {}

    def spy(owner, name):
        def call(*arguments, original=getattr(owner, name)):  # noqa: B008
            modules = [frame.f_globals["__name__"].split(".") for frame, _ in traceback.walk_stack(sys._getframe())]
            stacks[name] = [module[1] for module in reversed(modules) if module[0] == "well_spark"]
            return original(*arguments)

        monkeypatch.setattr(owner, name, call)

    spy(BlockTask, "train")
    spy(svm, "fit")
    assert trained.run("train", "redo=true") == 0
    way = stacks["train"] + stacks["fit"]
    assert way == sorted(way, key=depth.get)
    assert [*dict.fromkeys(way)] == ["cli", "pipeline", "stages", "training", "learning"]
