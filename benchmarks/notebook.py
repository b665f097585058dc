"""A Pipeline from pictures to tags beside the command, and a `MediaEncoder`'s memory on many rows.

python -m benchmarks.notebook [speed] [memory]
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession

from benchmarks.measuring import peer, well_spark
from benchmarks.real_data import DETECTORS_ONLY, inputs
from tests.footage import encoded, picture, write_encoder
from well_spark.spark import ConceptMatcher, MediaEncoder, WellTrainer

PICTURES, ENCODER = 800, "microsoft/resnet-50"  # a small model, beside which any overhead shows
DISTINCT = 10_000  # of the generated pictures. Encoding a million would take an hour


def session() -> SparkSession:
    """With Spark's own defaults, as in a notebook."""
    return SparkSession.builder.config("spark.ui.enabled", False).config("spark.driver.host", "127.0.0.1").getOrCreate()


def by_pipeline(concepts: str) -> None:
    items = session().read.parquet("products.parquet")
    matcher = ConceptMatcher(concepts=Path(concepts).read_text().splitlines())
    Pipeline(stages=[MediaEncoder(encoder=ENCODER), matcher, WellTrainer(tagsCol="found")]).fit(items).save("model")
    tags = PipelineModel.load("model").transform(items).selectExpr("id", "explode(found)").collect()
    print(json.dumps({"tags": tags}))


def speed(folder: Path) -> None:
    sources = inputs("fashion")
    with tarfile.open(Path(sources["truth"]).with_name("images.tar")) as archive:
        files = {Path(one.name).stem: archive.extractfile(one).read() for one in archive if one.isfile()}
    items = pd.read_csv(sources["metadata"], dtype=str).query("id in @files")[:PICTURES]
    items.assign(image=items["id"].map(files)).to_parquet(folder / "products.parquet", index=False)
    config = DETECTORS_ONLY | {
        "media": "products.parquet",
        "concepts": sources["concepts"],
        "extract": {"encoder": ENCODER},
    }
    seconds = (
        well_spark("run", config, folder).seconds + well_spark("export", config, folder, None, ["tags.csv"]).seconds
    )
    theirs = {*pd.read_csv(folder / "tags.csv", dtype=str)[["id", "concept"]].itertuples(index=False, name=None)}
    measured, result = peer("benchmarks.notebook", "--pipeline", sources["concepts"], folder=folder)
    ours = {*map(tuple, result["tags"])}
    print(f"{len(items)} pictures: the command takes {seconds:.0f} s, and the Pipeline {measured.seconds:.0f} s")
    print(f"they give {len(theirs):,} and {len(ours):,} tags, of which {len(ours & theirs):,} are the same")


def encode(table: str) -> None:
    rows = MediaEncoder(encoder="encoder").transform(session().read.parquet(table))
    print(json.dumps({"rows": rows.selectExpr("count(features)").first()[0]}))


def memory(folder: Path) -> None:
    write_encoder(folder / "encoder")
    rng = np.random.default_rng(0)
    cells = pa.table({"image": [encoded(picture("red", rng, (32, 24))) for _ in range(DISTINCT)]})
    for rows in (10_000, 1_000_000):
        pq.write_table(
            pa.concat_tables([cells] * (rows // DISTINCT)), folder / "rows.parquet", 10_000, use_dictionary=False
        )
        measured, result = peer("benchmarks.notebook", "--encode", "rows.parquet", folder=folder)
        print(f"{result['rows']:,} rows: {measured.seconds:.0f} s, {measured.memory}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] in (["--pipeline"], ["--encode"]):
        {"--pipeline": by_pipeline, "--encode": encode}[sys.argv[1]](sys.argv[2])
    else:
        for part in sys.argv[1:] or ["speed", "memory"]:
            with tempfile.TemporaryDirectory() as scratch:
                {"speed": speed, "memory": memory}[part](Path(scratch))
