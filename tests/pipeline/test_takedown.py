import pytest

from tests.collection import holding, rows_of, write_csv, write_features
from well_spark import InputError
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.query.results import Results
from well_spark.ui.review.session import ReviewSession, View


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
    for name in ("compare/notes.txt", "compare/mine/notes.txt", "compare/well/_work/open_run.json"):
        (collection.output / name).parent.mkdir(parents=True, exist_ok=True)
        (collection.output / name).write_text("withdrawn" if "_work" in name else "mine")
    (collection.output / "report.html").write_text("mine")
    assert collection.run("run", "score.items=all", "exclude=exclude.csv") == 0
    assert holding(collection.output, "mine") >= {"report.html", "compare/notes.txt", "compare/mine/notes.txt"}
    assert holding(collection.output, "withdrawn") | holding(collection.output, "onfidential") == set()
    assert len(rows_of(collection.output / "scores", "id")) == 3 * 599


def test_a_listed_item_is_withheld_before_any_run(trained):
    (listed := trained.folder / "exclude.csv").write_text("id\nnobody\n")
    with trained.config.open("a") as file:
        file.write(f"exclude: {listed}\n")
    with reading_job(load_config(trained.config)) as job:
        results, review = Results(job), ReviewSession(job)

        def shown():
            views = View(concept="Dog"), View(kind="search", query="dog")
            return [review.show(view)["cards"][0]["id"] for view in views]

        gone = [*shown(), results.search("dog")["id"][0]]
        write_csv(listed, ["id"], zip(gone))
        assert not {*gone} & {*shown(), *results.search("dog", 600)["id"]}
        assert len(results.search("dog", 10)) == 10
        with pytest.raises(InputError, match="neither an item's id"):
            results.search(like=gone[0])
    assert trained.run("export", "tags.parquet") == 0
    assert not {*gone} & {item for (item,) in rows_of("tags.parquet", "id")}


@pytest.mark.drill
def test_only_the_detectors_that_learned_from_a_late_item_are_trained_again(collection):
    other, *late = [at for at, row in enumerate(collection.metadata) if row[2:] == ["dogs", "train"]][:3]
    rows, items = [*collection.metadata], ["withdrawn first", "withdrawn later"]
    for at, item in zip(late, items, strict=True):
        collection.ids[at] = rows[at][0] = item
    write_features(collection.folder / "features.parquet", collection.ids, collection.features)

    def reused(*gone):
        write_csv(collection.folder / "exclude.csv", ["id"], zip(["nobody", *gone]))
        assert collection.run("run", "exclude=exclude.csv") == 0
        assert not any(holding(collection.output / "_work/fits", item) for item in gone)
        return collection.json("summary.json")["stages"]["train"]["facts"]["detectors_reused"]

    collection.metadata[:] = [row for at, row in enumerate(rows) if at not in late]
    collection.write_metadata()
    assert reused() == 0
    collection.metadata[:] = rows
    collection.write_metadata()
    assert (reused(), reused(items[0])) == (3, 3)
    write_csv(collection.output / "trusted.csv", ["id", "concept", "label"], [(rows[other][0], "Dog", 0)])
    assert reused(items[0]) == 2
    assert holding(collection.output / "_work/fits", items[1])
    assert reused(*items) == 2
