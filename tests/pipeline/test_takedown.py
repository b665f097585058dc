import pyarrow.parquet as pq

from tests.collection import rows_of, write_csv, write_features


def holding(output, text):
    """The files in which it can be read."""
    files = (path for path in output.rglob("*") if path.is_file())
    contents = {path: str(pq.read_table(path).to_pydict()) if path.suffix == ".parquet" else "" for path in files}
    return {
        str(path.relative_to(output))
        for path, rows in contents.items()
        if text in rows or text.encode() in path.read_bytes()
    }


def test_no_file_holds_an_item_that_was_taken_down(collection):
    at = next(at for at, row in enumerate(collection.metadata) if row[2:] == ["dogs", "train"])
    collection.ids[at] = collection.metadata[at][0] = "withdrawn"
    collection.metadata[at][1] = "Confidential dog"
    collection.metadata.append(["withdrawn", "Confidential too", "", "holdout"])  # a row to set aside
    collection.write_metadata()
    write_features(collection.folder / "features.parquet", collection.ids, collection.features)
    write_csv(collection.output / "trusted.csv", ["id", "concept", "label"], [("withdrawn", "Dog", 1)])
    settings = ["score.items=all", "report.enabled=true"]
    assert collection.run("run", *settings) == 0
    found = {name.split("/")[0] for name in holding(collection.output, "withdrawn")}
    assert found >= {"items", "labels", "features", "audit", "scores", "set_aside", "trusted.csv", "_work"}

    write_csv(collection.folder / "exclude.csv", ["id"], [["withdrawn"]])
    assert collection.run("run", *settings, "exclude=exclude.csv") == 0
    assert holding(collection.output, "withdrawn") | holding(collection.output, "onfidential") == set()
    assert len(rows_of(collection.output / "scores", "id")) == 3 * 599
