import numpy as np
import pytest

from tests.collection import NAMES, rows_of, write_csv, write_features
from well_spark.core.errors import InputError
from well_spark.stages.train.memory import check_memory


def test_test_items_and_partitioning_leave_no_trace_in_the_detectors(spark, finished, collection):
    order = np.random.default_rng(1).permutation(len(collection.ids))
    for row in collection.metadata[::3]:
        row[1:3] = "dog concert", "quite other words"
    collection.features[::3] = 9
    collection.metadata = [collection.metadata[at] for at in order]
    collection.write_metadata()
    for part, rows in enumerate(np.array_split(order, 3)):
        write_features(
            collection.folder / f"parts/{part}.parquet", np.array(collection.ids)[rows], collection.features[rows]
        )
    assert collection.run("run", "features=parts", "truth=null", "train.block_mb=0.001") == 0
    np.testing.assert_allclose(collection.detectors().weights, finished.detectors().weights, atol=1e-6)


def test_a_new_concept_trains_without_the_old(trained):
    before = trained.detectors()
    (trained.folder / "more.txt").write_text("music: concert\nDog\nmakingPizza\nrock & roll (live): concert\n")
    assert trained.run("match", "concepts=more.txt") == trained.run("train") == 0
    facts = trained.json("summary.json")["stages"]["train"]["facts"]
    assert (facts["detectors"], facts["detectors_reused"]) == (4, 3)
    np.testing.assert_array_equal(trained.detectors().weights[1:], before.weights)
    assert {name for (name,) in rows_of(trained.output / "audit", "concept")} == {"music", *NAMES}


@pytest.mark.drill
def test_small_budgets_still_learn_and_never_take_a_match_for_a_negative(trained):
    assert trained.run("run", "train.background_mb=0.008", "train.max_matches=30") == 0
    facts = trained.json("summary.json")["stages"]["train"]["facts"]
    assert facts["background_items"] < facts["training_items"] / 2
    assert trained.json("evaluation.json")["map"] > 0.8
    assert len(rows_of(trained.output / "audit", "id")) == 3 * 30
    negatives = set(rows_of(trained.output / "missing", "id", "concept"))
    assert negatives
    assert not negatives & set(rows_of(trained.output / "labels", "id", "concept"))


def test_the_audit_lists_wrong_and_missing_labels(finished):
    def right(item, name):
        return finished.shows[int(item), NAMES.index(name)]

    audit = rows_of(finished.output / "audit", "plausibility", "id", "concept")
    assert (
        np.mean([right(*row[1:]) for row in audit[:20]]) < 0.2 < 0.9 < np.mean([right(*row[1:]) for row in audit[-60:]])
    )
    assert (
        np.mean([right(*row[1:]) for row in rows_of(finished.output / "missing", "score", "id", "concept")[-30:]]) > 0.9
    )


def test_trusted_labels_alone_can_carry_a_concept_but_not_those_of_test_items(trained):
    rows = [(item, "Unicorn", int(trained.shows[at, 0])) for at, item in enumerate(trained.ids[:150])]
    write_csv(trained.folder / "trusted.csv", ["id", "concept", "label"], rows)
    assert trained.run("train", "trusted=trusted.csv") == 0
    scores = trained.detectors().score(trained.features)
    assert np.corrcoef(scores[:, 3], scores[:, 0])[0, 1] > 0.7
    assert "50 of 150 labels were not used" in trained.json("summary.json")["notes"][0]


def test_ids_that_do_not_join_are_shown(collection, capsys):
    write_features(collection.folder / "features.parquet", [f"v{item}" for item in collection.ids], collection.features)
    assert collection.run() == 2
    assert "No id in common between" in (message := capsys.readouterr().err)
    assert '"v0000"' in message


def test_a_job_that_cannot_fit_names_the_setting(make_job):
    job = make_job(train={"background_mb": 1e9})
    assert job.spark  # it is checked once Spark has started
    with pytest.raises(InputError, match=r"Lower `train.background_mb`"):
        check_memory(job, items=10**10, width=4096)
