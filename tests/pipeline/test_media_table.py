"""A table of pictures as `media` and as `pictures`, and a notebook's pipeline as an output."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

import well_spark
from tests import footage
from tests.collection import rows_of
from well_spark.artefacts.sources import PICTURES
from well_spark.cli import main
from well_spark.stages.score.pictures import pictures_of

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

RNG, COLOURS = np.random.default_rng(0), ["red", "green", "blue"]


def photo(colour):
    return footage.encoded(footage.picture(colour, RNG))


@pytest.fixture
def run(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("concepts.txt").write_text("\n".join(COLOURS))
    config = {"output": "out", "concepts": "concepts.txt", "match": {"wordnet": False}, "mlflow": {"enabled": False}}
    config["extract"] = {"encoder": str(footage.write_encoder(tmp_path / "encoder")), "sound": False, "motion": False}
    Path("config.yaml").write_text(yaml.safe_dump(config))

    def command(name, *arguments):
        assert main([name, "config.yaml", *arguments]) == 0
        return json.loads(Path("out/summary.json").read_text())

    return command


@pytest.mark.drill
def test_a_later_run_encodes_only_new_rows_and_bad_cells_are_counted(run):
    def write(name, cells, captions):
        (path := Path(f"set/data/{name}.parquet")).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"image": cells, "caption": captions}), path)

    first = [{"bytes": photo(name), "path": "0.jpg"} for name in COLOURS * 2]  # the names repeat
    write("a", [*first, first[0], None, {"bytes": b"junk", "path": None}], [*COLOURS * 2, "red", "red", "red"])
    Path("set/README.md").write_text("A data set")
    facts = run("extract", "media=set")["stages"]["extract"]["facts"]
    assert (facts["keyframes"], facts["media_set_aside"]) == (6, 2)
    write("a", first[1:], (COLOURS * 2)[1:])
    write("b", [{"bytes": photo("blue"), "path": None}], ["so blue"])
    facts = run("extract", "media=set")["stages"]["extract"]["facts"]
    assert (facts["keyframes"], facts["files_read"]) == (6, 1)
    run("match", "media=set")
    shown = {
        item: footage.colour_of(Image.open(io.BytesIO(small)))
        for item, small in rows_of(Path("out/keyframes"), "id", "thumbnail")
    }
    assert dict(rows_of(Path("out/labels"), "id", "concept")) == shown


@pytest.mark.drill
def test_a_catalogs_table_of_paths_follows_its_files_and_opens_no_others(run, spark):
    for name in COLOURS:
        Path(f"{name}.jpg").write_bytes(photo(name))
    footage.write_video(Path("v.mp4"), footage.rolling("red", 4, RNG)).rename("clip")
    paths = [
        "red.jpg",
        str(Path("green.jpg").absolute()),
        "blue.jpg",
        "clip",
        "later.jpg",
        "s3://other/a.jpg",
        "http://127.0.0.1:1/a.jpg",
    ]
    rows = [(at, path, "red", "test" if at == 1 else "train") for at, path in enumerate(paths)]
    spark.createDataFrame(rows, "sku int, photo string, name string, split string").createOrReplaceTempView("products")
    media = "media={table: products, columns: {id: sku, image: photo, title: name}}"
    run("extract", media)
    assert rows_of(Path("out/keyframes"), "id") == [("0",), ("1",), ("2",), ("3",), ("3",)]
    problems = dict(rows_of(Path("out/set_aside/media"), "raw", "problem"))
    assert ["no such file" in problems["4"], "does not name" in problems["5"], "none is fetched" in problems["6"]] == [
        True
    ] * 3
    Path("later.jpg").write_bytes(photo("red"))
    Path("blue.jpg").write_bytes(photo("green"))
    assert run("extract", media)["stages"]["extract"]["facts"]["files_read"] == 4
    assert run("match", media)["stages"]["match"]["facts"]["test_items"] == 1
    assert main(["check", "config.yaml", media, "redo=true"]) == 0


@pytest.mark.parametrize("form", ["pictures.tar", "pictures.parquet"])
def test_pictures_may_be_a_shard_or_a_table(make_job, tmp_path, form):
    files = {f"{at}.jpg": photo(name) for at, name in enumerate(COLOURS)}
    (tmp_path / "pictures.tar").write_bytes(footage.tar(files))
    pq.write_table(pa.table({"id": [0, 1, 2], "image": [*files.values()]}), tmp_path / "pictures.parquet")
    found = pictures_of(make_job(pictures=str(tmp_path / form)).read(PICTURES), {"0", "2", "7"})
    assert {item: footage.colour_of(picture.decoded()) for item, picture in found} == {"0": "red", "2": "blue"}


@pytest.mark.drill
def test_a_pipeline_gives_the_commands_tags_and_writes_an_output(run, spark):
    from pyspark.ml import Pipeline

    from well_spark.spark import ConceptMatcher, MediaEncoder, WellTrainer

    shown = RNG.choice(COLOURS, 120)
    titles = [f"{name if RNG.random() < 0.8 else RNG.choice(COLOURS)} ball" for name in shown]
    table = pa.table({"id": [f"p{at}" for at in range(120)], "image": [*map(photo, shown)], "title": titles})
    pq.write_table(table, "products.parquet")
    run("run", "media=products.parquet")
    assert main(["export", "config.yaml", "tags.csv", "media=products.parquet"]) == 0
    assert main(["export", "config.yaml", "products.parquet", "media=products.parquet"]) == 2
    exported = {*pd.read_csv("tags.csv")[["id", "concept"]].itertuples(index=False, name=None)}

    items = spark.read.parquet(str(Path("products.parquet").absolute()))
    stages = [
        MediaEncoder(encoder="encoder"),
        ConceptMatcher(concepts=COLOURS, wordnet=False),
        WellTrainer(tagsCol="found"),
    ]
    model = Pipeline(stages=stages).fit(items)
    assert {*map(tuple, model.transform(items).selectExpr("id", "explode(found)").collect())} == exported

    config = well_spark.write_output(model, items, "notebook")
    with well_spark.open(config) as results:
        np.testing.assert_allclose(results.detectors.weights, model.stages[-1].detectors.weights, atol=2e-2)
        assert results.diff("out").empty
    assert Path("notebook/results/report.html").read_text().count("/9j/") > 30  # JPEG, in base 64
    with pytest.raises(well_spark.InputError, match="not empty"):
        well_spark.write_output(model, items, "notebook")

    picture = footage.picture("blue", RNG)
    picture.save("new.png")
    tags = well_spark.open("out").tag(["new.png", Path("new.png").read_bytes(), picture])
    scores = tags.pivot(index="file", columns="concept", values="score")
    np.testing.assert_allclose(scores, scores.iloc[[0, 0, 0]], atol=1e-3)
    assert scores.idxmax(axis=1).to_dict() == dict.fromkeys(("new.png", "1", "2"), "blue")
