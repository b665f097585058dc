"""`extract` through the process that holds a GPU's models, with the CPU standing in for the GPU."""

import numpy as np
import pandas as pd
import pytest

from tests.footage import tar
from tests.pipeline.test_folders import configure, fill, photo, run
from well_spark.dataframes import cluster
from well_spark.stages.ingest import extract

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')


@pytest.mark.drill
def test_a_task_with_a_gpu_gives_the_rows_of_one_that_falls_back_to_the_cpu(spark, tmp_path, monkeypatch):
    def with_gpu(name):
        class Task(usual):
            def gpu(self, context):
                return name

        monkeypatch.setattr(extract, "Task", Task)
        summary = run(tmp_path, "extract", "redo=true")
        assert pd.read_parquet(tmp_path / "out/set_aside/media")["raw"].tolist() == ["broken"]
        return summary["notes"], pd.read_parquet(tmp_path / "out/keyframes").sort_values("id")

    files, usual = {f"{at}.jpg": photo("red") for at in range(40)}, extract.Task
    fill(tmp_path / "media", files | {"film.mp4": None, "broken.jpg": b"no", "shard.tar": tar({"a.jpg": photo()})})
    configure(tmp_path)
    notes, wanted = with_gpu("GPU-that-is-not-there")
    assert len([note for note in notes if "cannot use the GPU" in note]) == 1
    monkeypatch.setattr(cluster, "gpu_share", lambda *_: cluster.GpuShare(2, 1))
    notes, found = with_gpu("cpu")
    assert not any("GPU" in note for note in notes) and len(found) == 42
    assert found[["id", "thumbnail"]].to_dict("list") == wanted[["id", "thumbnail"]].to_dict("list")
    np.testing.assert_allclose(np.stack(found["features"]), np.stack(wanted["features"]), atol=1e-4)
