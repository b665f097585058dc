import pytest

from well_spark.core.errors import InputError, RunError
from well_spark.pipeline.session import check_java, spark_session


def test_a_java_that_does_not_start_is_not_called_missing(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+NoSuchOption")
    with pytest.raises(RunError, match=r"does not start .*NoSuchOption"):
        check_java()


def test_spark_connect_is_refused_with_the_reason():
    with (
        pytest.raises(InputError, match="Spark Connect gives the commands no way"),
        spark_session({"spark.remote": "local"}),
    ):
        pass
