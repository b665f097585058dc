from dataclasses import replace
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import ALREADY_EXISTS

from well_spark import InputError, register_model
from well_spark.config.schema import MlflowConfig
from well_spark.pipeline.promotion import _by_estimates
from well_spark.tracking.registry import Registry
from well_spark.tracking.store import Store, check_experiment


def test_the_alias_moves_only_to_detectors_that_are_no_worse(trained):
    def register(*overrides):
        assert trained.run("train", "mlflow.enabled=true", "mlflow.model=my detectors", *overrides) == 0
        registration = trained.json("summary.json")["registration"]
        return registration["version"], registration["has_alias"]

    good = trained.detectors().score(trained.features)
    assert register() == register() == ("1", True)
    assert register("train.dimensions=1") == ("2", False)
    client = mlflow.MlflowClient(trained.tracking_uri, registry_uri=trained.tracking_uri)
    client.set_registered_model_alias("my detectors", "champion", "2")
    assert register("truth=null")[1]

    assert len({version.source for version in client.search_model_versions()}) == 2

    model = mlflow.pyfunc.load_model(client.get_model_version_by_alias("my detectors", "champion").source)
    for given in (trained.features, pd.DataFrame({"features": list(trained.features)})):
        np.testing.assert_allclose(model.predict(given), good, atol=1e-5)


def test_a_program_registers_its_own_detectors_once(trained, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", trained.tracking_uri)
    detectors = trained.detectors()
    assert register_model(detectors, "mine") == "1"
    with mlflow.start_run() as run:
        assert [register_model(one, "mine", "best") for one in (detectors, detectors.only([1]))] == ["1", "2"]
        assert mlflow.active_run() is run
    scores = mlflow.pyfunc.load_model("models:/mine@best").predict(trained.features)
    np.testing.assert_allclose(scores, detectors.score(trained.features)[:, [1]], atol=1e-5)
    (client := mlflow.MlflowClient()).copy_model_version("models:/mine/2", "copied")
    np.testing.assert_array_equal(Registry(client, "copied").detectors("1").weights, detectors.only([1]).weights)
    with pytest.raises(InputError, match="got str"):
        register_model("out/detectors", "mine")


def test_without_a_test_split_the_estimates_decide(finished):
    good = finished.detectors()
    records = [one.model_copy(update={"quality": one.quality - 0.1}) for one in good.catalogue.concepts]
    worse = replace(good, catalogue=good.catalogue.model_copy(update={"concepts": records}))
    assert (_by_estimates(good, worse)[0], _by_estimates(worse, good)[0]) == (True, False)


def test_the_registry_may_be_another_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri := "http://127.0.0.1:9")
    assert Store(MlflowConfig(tracking_uri="http://127.0.0.1:8")).client._registry_uri == uri


def test_databricks_needs_a_path_for_the_experiment():
    check_experiment(MlflowConfig(tracking_uri="databricks", experiment="/Users/ann/tags"))
    with pytest.raises(InputError, match="such as /Users/YOU/well-spark"):
        check_experiment(MlflowConfig(tracking_uri="databricks://profile"))


@pytest.mark.parametrize("alias", ["latest", "V1"])
def test_a_reserved_alias_is_refused_at_once(alias):
    with pytest.raises(ValueError, match="keeps that name"):
        MlflowConfig(alias=alias)


def test_without_a_test_split_the_alias_leaves_a_model_that_has_no_estimates(finished):
    trained = finished.detectors()
    records = [one.model_copy(update={"quality": None}) for one in trained.catalogue.concepts]
    zero_shot = replace(trained, catalogue=trained.catalogue.model_copy(update={"concepts": records}))
    pairs = (trained, zero_shot), (zero_shot, zero_shot), (zero_shot, trained), (trained.only([0]), zero_shot.only([1]))
    assert [_by_estimates(*pair)[0] for pair in pairs] == [True, True, False, False]


class UnityCatalog:
    """Its answers, where they differ from those of MLflow's own store."""

    def create_registered_model(self, name):
        raise MlflowException("it exists", ALREADY_EXISTS)

    def search_model_versions(self, query):
        return [SimpleNamespace(source="runs/model-key", tags={}, version=3)]

    def get_registered_model(self, name):
        return SimpleNamespace(aliases={"champion": 3})


def test_unity_catalog_has_another_error_code(tmp_path):
    assert Registry(UnityCatalog(), "model").register(tmp_path, "key", "run") == "3"


def test_unity_catalog_lowers_an_alias():
    assert [Registry(UnityCatalog(), "model").holder(alias) for alias in ("Champion", "Best")] == ["3", None]
