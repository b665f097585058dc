import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import settings

from tests.browsers import browsers, tab  # noqa: F401
from tests.collection import make_collection
from tests.lazy_spark import guarded_columns, no_column_before_spark  # noqa: F401
from well_spark.config.schema import Config
from well_spark.text.wordnet import find_wordnet

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# Tiny jobs spend most of their time on loading and compiling classes.
os.environ["JAVA_TOOL_OPTIONS"] = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -XX:NewSize=200m -XX:MetaspaceSize=256m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)


def pytest_addoption(parser):
    parser.addoption("--mirflickr", action="store_true", help="compare the library with the command on real data")


@pytest.fixture(scope="session")
def spark():
    from well_spark.pipeline.session import spark_session

    settings = {
        "spark.master": "local[2]",
        "spark.sql.shuffle.partitions": "3",
    }
    with spark_session(settings, small=True) as session:
        yield session


@pytest.fixture(scope="session")
def data():
    if "WELL_SPARK_DATA" not in os.environ:
        pytest.skip("set WELL_SPARK_DATA to the folder of real collections")
    return Path(os.environ["WELL_SPARK_DATA"])


@pytest.fixture(scope="session")
def wordnet():
    return find_wordnet(True) or pytest.skip("WordNet is not installed")


@pytest.fixture
def make_job(spark, tmp_path):
    """Builds a job that writes under the test's folder, from config keys."""
    from well_spark.artefacts.job import Job
    from well_spark.storage.locations import Session
    from well_spark.storage.output import Output

    def make(**keys):
        config = Config.model_validate({"output": str(tmp_path / "out"), "match": {"wordnet": False}} | keys)
        session = Session(lambda: spark, True)
        output = Output(session.at(config.output), lambda: None)
        return Job(config, session, output)

    return make


@pytest.fixture(scope="session")
def finished(spark, tmp_path_factory):
    """A collection after one whole run, logged to MLflow. Not to be changed."""
    collection = make_collection(tmp_path_factory.mktemp("with space [1]"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(collection.folder)
        assert collection.run("run", "mlflow.enabled=true", "report.enabled=true") == 0
    return collection


@pytest.fixture
def collection(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_collection(tmp_path)


@pytest.fixture
def trained(finished, tmp_path, monkeypatch):
    """The finished run's output, copied so that a test may go on from it. The inputs are not to be changed."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished.output, tmp_path / "out")
    copy = replace(finished, folder=tmp_path)
    values = yaml.safe_load(finished.config.read_text())
    values["output"], values["mlflow"]["tracking_uri"] = str(copy.output), copy.tracking_uri
    copy.config.write_text(yaml.safe_dump(values))
    return copy
