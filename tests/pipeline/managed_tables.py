"""Run by a test in a process of its own, since a connector must be there when Java starts."""

import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks.table_nights import settings_of
from tests import footage
from well_spark.cli import main
from well_spark.config.sources import FeatureSource
from well_spark.inputs.managed import managed_table, rows_holding
from well_spark.pipeline.session import spark_session
from well_spark.storage.locations import Session

kind, jars = sys.argv[1:]
MARKING = {  # deleted rows stay in their files
    "delta": "tblproperties ('delta.enableDeletionVectors' = 'true')",
    "iceberg": "tblproperties ('write.delete.mode' = 'merge-on-read')",
}
name = {"delta": "default.uploads", "iceberg": "lake.uploads"}[kind]


def facts(source):
    return json.loads(Path(f"out {source[1:5]}/summary.json").read_text())["stages"]


def run(stage, source):
    keys = [f"{key}={source}" for key in ("metadata", "features")]
    assert main([stage, "config.yaml", *keys, f"output=out {source[1:5]}"]) == 0
    ran = facts(source)[stage]["ran"]
    return ran, sorted(pd.read_parquet(f"out {source[1:5]}/{'labels' if stage == 'match' else 'features'}")["id"])


Path("concepts.txt").write_text("dog")
Path("config.yaml").write_text("{output: out, concepts: concepts.txt, mlflow: {enabled: false}}")
with spark_session(settings_of(kind, jars, Path("spark-warehouse"))) as spark:
    spark.sql(f"create table {name} (id int, title string, features array<float>) using {kind} {MARKING[kind]}")
    for ids in (["1", "2"], ["3"]):
        spark.sql(f"insert overwrite {name} values " + ", ".join(f"({item}, 'dog', array(1.0f))" for item in ids))
        for source in (f"{{table: {name}}}", "{path: spark-warehouse/uploads}"):
            assert run("match", source) == run("pool", source) == (True, ids)
            assert run("match", source) == (False, ids)
    source = f"{{table: {name}}}"
    for change, ids, read in (
        (f"insert into {name} select id, 'dog', array(1.0f) from range(6, 8, 1, 1)", ["3", "6", "7"], 1),
        (f"delete from {name} where id = 6", ["3", "7"], 1),
        (f"delete from {name} where id = 7", ["3"], 0),
    ):
        spark.sql(change)
        assert (run("pool", source), facts(source)["pool"]["facts"]["files_read"]) == ((True, ids), read)

    def scanned(source, known):
        parts = managed_table(Session(lambda: spark, True), FeatureSource(**source), "features")
        return sorted(row.id for row in rows_holding([one for one in parts if one.part not in known]).collect())

    known = {one.part for one in managed_table(Session(lambda: spark, True), FeatureSource(table=name), "features")}
    spark.sql(f"insert into {name} select id, 'dog', array(1.0f) from range(8, 10, 1, 1)")
    assert scanned({"table": name}, known) == scanned({"path": "spark-warehouse/uploads"}, known) == [8, 9]
    spark.sql(f"delete from {name} where id = 8")
    assert scanned({"table": name}, known) == [3, 9]
    spark.sql(f"delete from {name} where id = 9")
    if kind == "delta":  # as most are: one that marks no rows
        spark.sql("create table plain (id int, features array<float>, day int) using delta partitioned by (day)")
        spark.sql("insert into plain values (1, array(1.0f), 1)")
        known = {one.part for one in managed_table(Session(lambda: spark, True), FeatureSource(table="plain"), "")}
        spark.sql("insert into plain values (2, array(1.0f), 2)")
        assert scanned({"table": "plain"}, known) == [2]

        def titles():
            parts = managed_table(Session(lambda: spark, True), FeatureSource(path="spark-warehouse/mapped"), "")
            newest = [one for one in parts if one.part not in known]
            return {row.title for row in rows_holding(newest).collect()}, {one.stamp for one in parts}

        spark.sql("create table mapped (id int, tags string, title string) using delta")
        spark.sql("insert into mapped values (1, 'a', 'b')")
        known = {one.part for one in managed_table(Session(lambda: spark, True), FeatureSource(table="mapped"), "")}
        spark.sql("alter table mapped set tblproperties ('delta.columnMapping.mode' = 'name')")
        for old, new in (("tags", "held"), ("title", "tags"), ("held", "title")):
            spark.sql(f"alter table mapped rename column {old} to {new}")
        spark.sql("insert into mapped (id, title, tags) values (2, 'a', 'b')")
        swapped, before = titles()
        spark.sql("alter table mapped drop column tags")
        spark.sql("alter table mapped add column tags string")
        assert swapped == {"a"} and not before & titles()[1]

        Path("media.yaml").write_text("{output: media, media: {table: shop}, mlflow: {enabled: false}}")
        spark.sql("create table shop (id int, image binary) using delta")
        encoder = footage.write_encoder(Path("encoder"))
        for item, colour in enumerate(["red", "green"]):
            cell = footage.encoded(footage.framed((64, 48), colour))
            spark.sql(f"insert into shop values ({item}, x'{cell.hex()}')")
            assert main(["extract", "media.yaml", f"extract.encoder={encoder}"]) == 0
            extracted = json.loads(Path("media/summary.json").read_text())["stages"]["extract"]["facts"]
            assert (extracted["keyframes"], extracted["files_read"]) == (item + 1, 1)
    if kind == "iceberg":
        spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
            spark._jsparkSession, name
        ).manageSnapshots().createBranch("night").commit()
        for ids in (["3", "4"], ["3", "4", "5"]):
            spark.sql(f"insert into {name}.branch_night values ({ids[-1]}, 'dog', array(1.0f))")
            assert run("match", f"{{table: {name}.branch_night}}") == (True, ids)
