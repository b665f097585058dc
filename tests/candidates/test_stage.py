import numpy as np
import pytest
from mlflow import MlflowClient

from tests.collection import NAMES, pool, rows_of, run_stage, write_csv, write_features
from well_spark import load_candidates_model
from well_spark.core.errors import InputError

PEOPLE = np.array(["Ann", "Bob, Jr.", "Cy", None])
QUICK = {"regularisation": 0.01, "null_handicap": 0.4, "rounds": 4}


@pytest.fixture
def learn(make_job, tmp_path):
    def learn(kind, people, rows, links=None, **settings):
        ids = [f"i{at:03}" for at in range(len(people))]
        features = np.eye(4)[people] + np.random.default_rng(0).normal(0, 0.1, (len(people), 4))
        table = write_csv(
            tmp_path / "bags.csv", ["id", "bag", "candidates"], [(i, *row) for i, row in zip(ids, rows, strict=True)]
        )
        if links:
            settings["links"] = str(write_csv(tmp_path / "links.csv", ["id", "other", "label"], links))
        job = make_job(
            features=str(write_features(tmp_path / "f.parquet", ids, features)),
            candidates={"kind": kind, "bags": str(table), **QUICK, **settings},
        )
        pool(job)
        return run_stage(job, "candidates"), [
            label for _, label in rows_of(tmp_path / "out/assignments", "id", "label")
        ]

    return learn


@pytest.mark.parametrize(("shard_mb", "shards"), [(0.05, 3), (0.017, 9)])  # past eight, tasks join the results
@pytest.mark.drill
def test_captions_on_several_shards_are_resolved_and_the_stored_model_predicts(learn, tmp_path, shard_mb, shards):
    rng = np.random.default_rng(0)
    bags = [rng.choice(4, 2, replace=False) for _ in range(150)]
    names = [str([name for name in PEOPLE[bag] if name]).replace("'", '"') for bag in bags]
    people = np.concatenate(bags)
    manifest, labels = learn("captions", people, [(at // 2, names[at // 2]) for at in range(300)], shard_mb=shard_mb)
    assert manifest.facts["shards"] == shards
    assert labels == PEOPLE[people].tolist()
    assert load_candidates_model(tmp_path / "out/candidates_model").predict(np.eye(4)).tolist() == PEOPLE.tolist()


def test_votes_are_candidate_vectors(learn):
    rows = [("mon", "Ann; Bob"), ("mon", "Bob; Cy"), ("fri", "Cy;Ann"), ("fri", "null;Cy")]
    assert learn("annotators", [0, 1, 0, 2], rows, kernel="rbf")[1] == ["Ann", "Bob", "Ann", "Cy"]


@pytest.mark.drill
def test_chains_of_links_form_bags(learn):
    rows = [("", "Ann"), *[("", "Ann|Bob")] * 3]
    links = [("i003", "i002", "yes"), ("i001", "i002", "no"), ("i000", "i001", "yes")]
    manifest, labels = learn("partial", [0, 0, 1, 1], rows, links)
    assert (manifest.facts["bags"], labels) == (1, ["Ann", "Ann", "Bob", "Bob"])
    with pytest.raises(InputError, match='bag "i000": no labeling meets its constraints'):
        learn("partial", [0, 0, 1, 1], rows, [*links, ("i000", "i003", 1)])


def test_an_empty_list_names_its_bag(learn):
    with pytest.raises(InputError, match='bag "i001": it has no candidates'):
        learn("partial", [0, 1], [("", "Ann;Bob"), ("", "")])


@pytest.mark.drill
def test_keyframes_are_given_their_items_concepts(collection):
    rng = np.random.default_rng(0)
    shown = np.array([[*np.flatnonzero(row), 3, 3, 3, 3][:4] for row in collection.shows])
    shown = rng.permuted(shown, axis=1)
    for row, concepts in zip(collection.metadata, shown, strict=True):
        row[2] = ",".join(NAMES[at] for at in concepts if at < 3)
    collection.write_metadata()
    frames = np.eye(4)[shown.ravel()] + rng.normal(0, 0.1, (shown.size, 4))
    write_features(collection.folder / "features.parquet", np.repeat(collection.ids, 4), frames)
    assert collection.run("candidates", "candidates.kind=keyframes", "mlflow.enabled=true") == 0
    found = {
        (item, at): label for item, at, label in rows_of(collection.output / "assignments", "id", "keyframe", "label")
    }
    training = [row for row in range(len(shown)) if row % 3]
    assert found == {(collection.ids[row], at): [*NAMES, None][shown[row, at]] for row in training for at in range(4)}
    run_id = collection.json("summary.json")["mlflow_run_id"]
    assert len(MlflowClient(collection.tracking_uri).get_metric_history(run_id, "candidates/objective")) == 9
