"""Versions of the detectors in MLflow's model registry."""

import tempfile
from pathlib import Path

from mlflow.exceptions import MlflowException

from well_spark.detectors import Detectors
from well_spark.tracking.served import DATA, save_model
from well_spark.tracking.store import Store

_KEY = "well_spark.detectors"


class Registry:
    def __init__(self, store: Store, model: str) -> None:
        self._client, self._model = store.client, model

    def register(self, folder: Path, key: str, run_id: str) -> str:
        """Returns the version. Detectors that are registered already get no second one."""
        client, name = self._client, f"model-{key}"
        try:
            client.create_registered_model(self._model)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        # Unity Catalog searches by name alone.
        for known in client.search_model_versions(f"name = '{self._model}'"):
            if str(known.source).endswith(name) or (isinstance(known.tags, dict) and known.tags.get(_KEY) == key):
                return str(known.version)
        with tempfile.TemporaryDirectory() as local:
            save_model(folder, Path(local, name))
            client.log_artifacts(run_id, local)
        source = f"{client.get_run(run_id).info.artifact_uri}/{name}"
        return str(client.create_model_version(self._model, source, run_id, tags={_KEY: key}).version)

    def holder(self, alias: str) -> str | None:
        version = self._client.get_registered_model(self._model).aliases.get(alias)
        return None if version is None else str(version)

    def detectors(self, version: str) -> Detectors:
        stored = self._client.get_model_version(self._model, version)
        path = f"{str(stored.source).rpartition('/')[2]}/{DATA}"
        with tempfile.TemporaryDirectory() as local:
            return Detectors.load(self._client.download_artifacts(str(stored.run_id), path, local))

    def point(self, alias: str, version: str) -> None:
        self._client.set_registered_model_alias(self._model, alias, version)
