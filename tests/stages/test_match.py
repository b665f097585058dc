import importlib.util
from contextlib import nullcontext

import numpy as np
import pytest

from tests.collection import match, rows_of, write_csv, write_features
from tests.webhdfs import webhdfs
from well_spark.core.errors import InputError
from well_spark.dataframes import matching
from well_spark.text.concepts import parse_concepts


@pytest.fixture
def run(make_job, tmp_path):
    def run(listed, rows, header=("id", "tags"), **keys):
        (tmp_path / "concepts.txt").write_text(listed)
        metadata = str(write_csv(tmp_path / "metadata.csv", header, rows))
        return match(make_job(**{"metadata": metadata, "concepts": str(tmp_path / "concepts.txt")} | keys))

    return run


def test_labels_are_matches_only_and_say_why(run, tmp_path):
    rows = [("007", "My dog", "sky"), ("007", "", "puppy"), ("2", "hotdog", "making,pizza"), ("3", "", "makingpizza")]
    manifest = run("Dog: puppy\nmakingPizza", rows, ("id", "title", "tags"))
    assert rows_of(tmp_path / "out/labels", "id", "concept", "score", "term", "field", "matcher") == [
        ("007", "Dog", 1.0, "puppy", "tags", "alias"),
        ("3", "makingPizza", 1.0, "makingPizza", "tags", "name"),
    ]
    assert any('1 ids are on several rows, such as "007"' in note for note in manifest.notes)


def test_bad_rows_are_kept_and_too_many_fail_the_run(run, tmp_path):
    rows = [(str(at), "dog") for at in range(9)] + [("", "cat")]
    with pytest.raises(InputError, match=r"metadata.csv: 1 of 10 rows were set aside.*no id.*max_set_aside"):
        run("dog", rows)
    assert not (tmp_path / "out/labels").exists()
    assert run("dog", rows, max_set_aside=0.2).facts["metadata_set_aside"] == 1
    assert rows_of(tmp_path / "out/set_aside/metadata", "raw") == [(",cat",)]


def test_an_item_in_two_splits_is_refused(run):
    with pytest.raises(InputError, match='item "1" is in the test split and in another'):
        run("dog", [("1", "dog", "test"), ("1", "dog", "train")], ("id", "tags", "split"))


def test_ready_labels_replace_matching_and_take_the_concepts_spelling(run, tmp_path):
    given = [("1", "DOG", 0.5), ("1", "dog ", 0.7), ("2", "dog", 0), ("2", "cow", 1)]
    manifest = run("Dog", [("2", "dog")], labels=str(write_csv(tmp_path / "l.csv", ["id", "concept", "score"], given)))
    assert rows_of(tmp_path / "out/labels", "id", "concept", "score") == [("1", "Dog", 0.7)]
    assert any('does not have: "cow"' in note for note in manifest.notes)


@pytest.mark.parametrize("layout", ["yfcc_23col.tsv", pytest.param("yfcc_25col.tsv", marks=pytest.mark.drill)])
def test_real_yfcc_lines_match(make_job, data, tmp_path, layout):
    path = data / "metadata_samples" / layout
    lines = [line.split("\t") for line in path.read_text().rstrip("\n").split("\n")]
    shift = len(lines[0]) - 23
    tag = next(tag for cells in lines for tag in cells[8 + shift].split(",") if tag.isalpha() and len(tag) > 3)
    (tmp_path / "c.txt").write_text(f"mine: {tag}\n" + (data / "metadata_samples/fcvid_categories.txt").read_text())
    facts = match(make_job(metadata={"path": str(path), "format": "yfcc"}, concepts=str(tmp_path / "c.txt"))).facts
    assert (facts["items"], facts["metadata_set_aside"]) == (len(lines), 0)
    tagged = {(cells[shift // 2], "mine") for cells in lines if tag in cells[8 + shift].split(",")}
    assert tagged <= set(rows_of(tmp_path / "out/labels", "id", "concept"))


def themed_rows(rng, count=2400):
    """Twelve themes of twelve words. Theme 0 is wildlife and theme 1 is motoring."""
    words = [[f"{chr(98 + theme)}o{chr(98 + at)}ox" for at in range(12)] for theme in range(12)]
    return [[str(at), list(rng.choice(words[at % 12], 4, replace=False))] for at in range(count)]


def add_big_cats(cats, cars, named_cars):
    for _, tags in cats + cars:
        tags.append("jaguar")
    for _, tags in cars[:named_cars]:
        tags.append("car")


def test_topics_tell_senses_apart(run, tmp_path):
    rows = themed_rows(np.random.default_rng(0))
    cats, cars = rows[0:480:12], rows[1:1200:12]
    add_big_cats(cats, cars, named_cars=30)
    run("jaguar: -car", [(item, ",".join(tags)) for item, tags in rows])
    jaguars = dict(rows_of(tmp_path / "out/labels", "id", "score"))
    assert jaguars.keys() == {item for item, _ in cats + cars[30:]}
    assert {jaguars[item] for item, _ in cats} == {1.0}
    assert [jaguars[item] for item, _ in cars[30:]].count(0.5) >= 65  # of 70


@pytest.mark.drill
def test_senses_are_found_where_the_sample_has_next_to_no_matches(run, tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "SAMPLE_ITEMS", 1200)
    rng = np.random.default_rng(0)
    rows = [(f"{copy}-{item}", tags) for copy in range(12) for item, tags in themed_rows(rng)]
    cats, cars = rows[0:144:12], rows[1:240:12]
    add_big_cats(cats, cars, named_cars=8)
    run("jaguar: -car", [(item, ",".join(tags)) for item, tags in rows])
    jaguars = dict(rows_of(tmp_path / "out/labels", "id", "score"))
    assert {jaguars[item] for item, _ in cats} == {1.0}
    assert [jaguars[item] for item, _ in cars[8:]].count(0.5) >= 8  # of 12; a sample's vocabulary lacks some words


@pytest.mark.skipif(not importlib.util.find_spec("onnxruntime"), reason="the embeddings extra is not installed")
def test_embeddings_fill_a_concept_that_nobody_names(run, tmp_path):
    rows = [(f"{tag}{at}", tag) for tag in ("car", "banana", "cloud") for at in range(6)]
    run("automobile", rows, match={"wordnet": False, "embeddings": "Xenova/all-MiniLM-L6-v2"})
    assert rows_of(tmp_path / "out/labels", "id", "matcher") == [(f"car{at}", "embedding") for at in range(6)]


@pytest.mark.drill
def test_discovery_keeps_what_is_visible_and_never_replaces_an_edit(run, tmp_path):
    rng = np.random.default_rng(0)
    rows = themed_rows(rng)
    features = rng.normal(size=(len(rows), 8))
    for at, (_, tags) in enumerate(rows):
        tags += ["2008", "canon", f"IMG_{at}", *(["favourite"] if rng.random() < 0.5 else [])]
        if at % 12 < 2:
            tags += [["dog", "perro"], ["sunset"]][at % 12][: 1 + (at % 5 > 0)]
            tags.append("nikon")
            features[at, at % 12] += 4
    keys = {
        "concepts": {"discover": 5},
        "features": str(write_features(tmp_path / "f.parquet", [item for item, _ in rows], features)),
    }
    rows = [(item, ",".join(tags)) for item, tags in rows]

    run("", rows, **keys)
    path = tmp_path / "out/concepts.txt"
    found = {concept.name: concept.aliases for concept in parse_concepts(path.read_text(), "found")}
    assert list(found)[:2] == ["dog", "sunset"]
    assert all(name[:2] in ("bo", "co") for name in list(found)[2:])  # the words of those two themes
    assert "perro" in found["dog"]
    path.write_text(path.read_text().replace("sunset", "dusk: sunset", 1).replace("sunset: ", "sunset, "))
    run("", rows, redo=True, **keys)
    assert {name for (name,) in rows_of(tmp_path / "out/labels", "concept")} == found.keys() - {"sunset"} | {"dusk"}


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_a_removed_file_takes_its_own_rows_whatever_its_name(make_job, tmp_path, is_remote):
    names = ["a b.csv", "100% [1].csv", "+%20.csv" if is_remote else "é+%20.csv"]
    for at, name in enumerate(names):
        write_csv(tmp_path / "days" / name, ["id", "title"], [(at, "a dog")])
    (tmp_path / "dog.txt").write_text("dog\n")
    with webhdfs(tmp_path) if is_remote else nullcontext(tmp_path) as root:
        keys = {"metadata": f"{root}/days", "concepts": str(tmp_path / "dog.txt")}
        match(make_job(**keys))
        (tmp_path / "days" / names[1]).unlink()
        assert match(make_job(**keys)).facts["files_read"] == 0
    assert rows_of(tmp_path / "out/labels", "id") == [("0",), ("2",)]
