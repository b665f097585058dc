"""A parent is at least as probable as each child, and no item has a child without its parent."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import well_spark
from tests.collection import write_csv, write_features
from well_spark import Detectors
from well_spark.cli import main
from well_spark.dataframes.matching import with_implied
from well_spark.learning.detector.labels import Labels
from well_spark.learning.settings import TrainSettings
from well_spark.learning.taxonomy import Taxonomy
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Items, decide
from well_spark.training.arrays import Collection, learn
from well_spark.training.inheritance import implied, inherited

NAMES = ["all", "all > shoes", "all > shoes > heels", "all > shoes > boots", "all > bags", "all > bags > totes", "red"]
CHILD, PARENT = [1, 2, 3, 4, 5], [0, 1, 1, 0, 4]
RNG = np.random.default_rng(0)
SHOWN = RNG.choice([2, 3, 5, 6], 400)
FEATURES = (np.eye(8)[SHOWN] + RNG.normal(0, 0.4, (400, 8))).astype(np.float32)


def labels_of(items, confidence=1.0, trusted=0):
    zeros = np.zeros(len(items), int)
    return Labels(np.array(items, int), zeros + confidence, zeros + trusted, zeros)


@pytest.mark.parametrize("seed", range(20))
def test_the_rule_holds_in_any_tree_and_raises_no_member_of_a_group(seed):
    rng = np.random.default_rng(seed)
    parent, is_grouped = np.array([rng.integers(-1, at) for at in range(15)]), rng.random(15) < 0.3
    curves = np.array([rng.uniform(0.1, 9, 15), *rng.normal(0, 2, (2, 15))], np.float32)
    given = rng.normal(0, 2, (200, 15)).astype(np.float32)
    scores, child = Taxonomy(parent, is_grouped).consistent(given, curves), parent >= 0
    for values in (scores * curves[0] + curves[1], scores >= curves[2]):
        assert (values[:, parent[child]] >= values[:, child]).all()
    assert (scores <= given)[:, is_grouped].all()
    free = Taxonomy(parent, np.zeros(15, bool)).consistent(given, curves)
    assert (free >= given).all()
    assert (free == given)[:, ~np.isin(range(15), parent)].all()


@pytest.fixture(
    scope="module", params=[{}, dict.fromkeys(["all > shoes", "all > bags"], "kind")], ids=["free", "group"]
)
def detectors(request, tmp_path_factory):
    labels = inherited({name: labels_of(np.flatnonzero(at == SHOWN)[::2]) for at, name in enumerate(NAMES)})
    collection = Collection(Bags(FEATURES), [8], word_counts=np.ones(400, int))
    folder = tmp_path_factory.mktemp("detectors")
    learn(collection, labels, TrainSettings(), 0, group_of=request.param).detectors.save(folder)
    return Detectors.load(folder)


def test_every_decision_keeps_the_rule_and_is_the_same_for_a_few_concepts(detectors):
    rng = np.random.default_rng(1)
    matches = [[{"concept": rng.choice(NAMES), "score": 1.0, "matcher": "name"}] for _ in SHOWN]
    said = [
        [{"concept": name, "label": rng.random() < 0.5, "is_check": False} for name in rng.choice(NAMES, at % 3)]
        for at in range(len(SHOWN))
    ]
    items = Items(detectors.preprocess(FEATURES), None, pa.array(["a"] * len(SHOWN)), pa.array(matches), pa.array(said))
    whole = decide(detectors, items)
    assert whole.is_tag.any(axis=0).all()
    for fact in ("probability", "shows", "probability_with_text", "is_tag"):
        values = getattr(whole, fact)
        assert (values[:, PARENT] >= values[:, CHILD]).all(), fact
        for at in range(len(NAMES)):
            np.testing.assert_allclose(getattr(decide(detectors.only([at]), items), fact)[:, 0], values[:, at], 0, 1e-4)
    assert {*zip(*whole.tags().pairs[:2], strict=True)} == {*zip(*whole.is_tag.nonzero(), strict=True)}
    assert not detectors.groups or whole.is_tag[:, [1, 4]].sum(axis=1).max() == 1


def test_a_yes_holds_for_the_ancestors_and_a_no_for_the_descendants(spark):
    said = {"all > shoes > heels": ([0, 1], 1), "all > shoes": ([1, 2], -1)}
    expected = {(name, 0, 1) for name in NAMES[:3]} | {("all", 1, 1)}
    expected |= {(name, item, -1) for name in NAMES[1:4] for item in (1, 2)}
    arrays = inherited({name: labels_of(own[0], 0.0, own[1]) for name in NAMES for own in [said.get(name, ([], 0))]})
    assert {
        (name, *pair) for name, own in arrays.items() for pair in zip(own.item, own.trusted, strict=True)
    } == expected
    rows = [(name, item, sign) for name, (items, sign) in said.items() for item in items]
    frame = with_implied(spark.createDataFrame(rows, "concept string, id int, trusted int"), NAMES)
    assert {*map(tuple, frame.collect())} == expected
    table = pa.Table.from_pylist([{"id": item, "concept": name, "trusted": sign} for name, item, sign in rows])
    assert {(row["concept"], row["id"], row["trusted"]) for row in implied(table, NAMES).to_pylist()} == expected


def test_a_parent_that_no_title_names_is_exported_and_found(spark, tmp_path):
    ids = [f"p{at}" for at in range(len(SHOWN))]
    titles = [
        f"{NAMES[own].split()[-1] * bool(at % 4)} x{at % 26 + 97:c}{at // 26 + 97:c}" for at, own in enumerate(SHOWN)
    ]
    (tmp_path / "concepts.txt").write_text("\n".join(NAMES))
    config = {
        "output": str(tmp_path / "out"),
        "metadata": str(write_csv(tmp_path / "m.csv", ["id", "title"], zip(ids, titles, strict=True))),
        "features": str(write_features(tmp_path / "f.parquet", ids, FEATURES)),
        "concepts": str(tmp_path / "concepts.txt"),
        "match": {"wordnet": False},
        "mlflow": {"enabled": False},
        "report": {"enabled": False},
        "export": {"precision": 0.6},
    }
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert [main(["run", str(path)]), main(["export", str(path), str(tmp_path / "tags.csv")])] == [0, 0]
    tagged = pd.read_csv(tmp_path / "tags.csv").groupby("concept")["id"].agg(set)
    assert all(tagged[NAMES[child]] <= tagged[NAMES[parent]] for child, parent in zip(CHILD, PARENT, strict=True))
    shoes = {item for item, own in zip(ids, SHOWN, strict=True) if own in (2, 3)}
    assert len(shoes & tagged["all > shoes"]) > 0.8 * len(shoes | tagged["all > shoes"])
    best = well_spark.open(tmp_path / "out").search("shoes", top=100)["id"]
    assert {SHOWN[int(item[1:])] for item in best} == {2, 3}
