"""Versions of the detectors in MLflow's model registry."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from well_spark.core.errors import InputError
from well_spark.model.detectors import Detectors
from well_spark.tracking.served import DATA, save_model

_KEY = "well_spark.detectors"


class Registry:
    def __init__(self, client: MlflowClient, model: str) -> None:
        self._client, self._model = client, model

    def register(self, folder: Path, key: str, run_id: str) -> str:
        """Returns the version. Detectors that are registered already get no second one."""
        client, name = self._client, f"model-{key}"
        try:
            client.create_registered_model(self._model)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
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
        aliases = self._client.get_registered_model(self._model).aliases
        version = aliases.get(alias, aliases.get(alias.lower()))  # Unity Catalog stores it in lower case
        return None if version is None else str(version)

    def detectors(self, version: str) -> Detectors:
        """A version that was copied from another model keeps its run and tags, but not its `source`."""
        client = self._client
        stored = client.get_model_version(self._model, version)
        key = stored.tags.get(_KEY) if isinstance(stored.tags, dict) else None
        path = f"{f'model-{key}' if key else str(stored.source).rpartition('/')[2]}/{DATA}"
        with tempfile.TemporaryDirectory() as local:
            return Detectors.load(client.download_artifacts(str(stored.run_id), path, local))

    def point(self, alias: str, version: str) -> None:
        self._client.set_registered_model_alias(self._model, alias, version)


def register_model(detectors: Detectors, name: str, alias: str | None = None) -> str:
    """Register detectors as a version of a model in your MLflow registry.

    The model is a pyfunc that gives a column of scores for each concept. It is logged under the active MLflow run, or
    under a new one. Detectors that this model has already get no second version.

    Parameters
    ----------
    detectors : Detectors
        Such as a WellModel's ``detectors``, a WellLearner's ``detectors_``, or the result of ``Detectors.load``.
    name : str
        The registered model's name. The model is created if it does not exist.
    alias : str, optional
        An alias to point to this version.

    Returns
    -------
    str
        The version's number.

    Examples
    --------
    >>> from well_spark import Detectors, register_model
    >>> detectors = Detectors.load("out/demo/results")
    >>> register_model(detectors, "demo", alias="champion")
    '1'
    """
    if not isinstance(detectors, Detectors):
        raise InputError(
            f"detectors: expected `Detectors`, got {type(detectors).__name__}. "
            "Give a WellModel's `detectors`, or a WellLearner's `detectors_`."
        )
    registry, active = Registry(MlflowClient(), name), mlflow.active_run()
    with nullcontext(active) if active else mlflow.start_run() as run, tempfile.TemporaryDirectory() as local:
        detectors.save(folder := Path(local, "detectors"))
        version = registry.register(folder, detectors.digest, run.info.run_id)
    if alias:
        registry.point(alias, version)
    return version
