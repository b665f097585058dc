import pytest

from tests.collection import write_features


@pytest.mark.drill
def test_check_counts_what_a_run_would_and_leaves_no_result(collection, capsys):
    write_features(collection.folder / "features.parquet", collection.ids[1:], collection.features[1:])
    assert collection.run("check") == 0
    said = capsys.readouterr().out
    dogs = sum("dogs" in tags and split == "train" for _, _, tags, split in collection.metadata[1:])
    for fact in (
        "599 items, 599 keyframes of 12 values",
        "600 rows: 600 ids, 200 in the test split",
        '599 of the 600 in metadata have features; "0000" is one that does not',
        f" {dogs}  Dog: such as",
        'too few   "unicorn"',
        "MB for each task",
    ):
        assert fact in said
    assert [path.name for path in collection.output.iterdir()] == ["_work"]


@pytest.mark.drill
def test_check_refuses_ids_that_do_not_join(collection, capsys):
    write_features(
        collection.folder / "features.parquet", [f"{item}.jpg" for item in collection.ids], collection.features
    )
    assert collection.run("check") == 2
    assert "No id in common" in capsys.readouterr().err
