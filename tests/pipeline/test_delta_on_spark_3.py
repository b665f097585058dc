"""The oldest Spark, and a managed table, in one short run. The drills try more of each."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

ROOT = Path(__file__).parents[2]
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def write_delta(folder, *versions):
    """By the protocol alone. Each version replaces the one before, whose file stays."""
    (folder / "_delta_log").mkdir(parents=True)
    fields = [{"name": name, "type": "string", "nullable": True, "metadata": {}} for name in versions[0].column_names]
    about = {"id": "0", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [], "configuration": {}}
    actions = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
        {"metaData": about | {"schemaString": json.dumps({"type": "struct", "fields": fields})}},
    ]
    for number, rows in enumerate(versions):
        pq.write_table(rows, file := folder / f"{number}.parquet")
        entry = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "dataChange": True}
        actions.append({"add": entry | {"modificationTime": 0}})
        (folder / f"_delta_log/{number:020}.json").write_text("\n".join(map(json.dumps, actions)))
        actions = [{"remove": entry}]


def test_a_delta_table_on_spark_3_gives_the_same_detectors(finished, tmp_path):
    spark = subprocess.check_output([ROOT / "docker/servers", "spark3"], text=True).strip()
    as_text = pyarrow.csv.ConvertOptions(column_types={"id": pa.string()})
    rows = pyarrow.csv.read_csv(finished.folder / "metadata.csv", convert_options=as_text)
    write_delta(tmp_path / "uploads", rows.set_column(2, "tags", pa.repeat("dogs", len(rows))), rows)
    config = yaml.safe_load(finished.config.read_text()) | {"metadata": "uploads", "output": "out", "truth": None}
    config["spark"] = DELTA | {"spark.master": "local[1]", "spark.driver.extraClassPath": f"{spark}/*"}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    program = "import pyspark; assert pyspark.__version__.startswith('3.5.'); import well_spark.__main__"
    variables = os.environ | {"PYTHONPATH": f"{spark}/python", "SPARK_LOCAL_IP": "127.0.0.1"}
    subprocess.run([sys.executable, "-c", program, "run", "config.yaml"], cwd=tmp_path, env=variables, check=True)
    ours, theirs = (
        pd.read_parquet(output / "scores").set_index(["id", "concept"]).sort_index()[["score", "with_text"]]
        for output in (tmp_path / "out", finished.output)
    )
    assert ours.index.equals(theirs.index)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
