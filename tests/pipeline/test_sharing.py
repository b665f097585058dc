"""`benchmarks.hosts_drill` does this with executors that have disks of their own."""

import socket

import pytest

from well_spark.core.errors import InputError
from well_spark.dataframes import cluster
from well_spark.pipeline.sharing import check_shared


def test_a_local_input_that_executors_lack_is_named(make_job, spark, tmp_path, monkeypatch):
    files = {key: tmp_path / key / "day.csv" for key in ("metadata", "truth", "concepts")}
    for file in files.values():
        file.parent.mkdir()
        file.write_text("id")
    job = make_job(**{key: str(file.parent) for key, file in files.items()})

    def sent_to_executors(_):
        for key in ("truth", "concepts"):  # they have these folders, with nothing mounted
            files[key].unlink()
        return 1

    monkeypatch.setattr(cluster, "master", lambda _: "yarn")
    monkeypatch.setattr(cluster, "cores", sent_to_executors)
    with pytest.raises(InputError, match="s3a://") as refused:
        check_shared(job.config, job.session, files, job.scratch, spark)
    assert f"on {socket.gethostname()} cannot see {tmp_path}/truth (`truth.path`), or" in str(refused.value)
