"""Delivers messages to an MLflow tracking store."""

import logging
import os
from pathlib import Path

from well_spark.config.schema import MlflowConfig
from well_spark.core.errors import InputError
from well_spark.tracking.outbox import Message, RunLabel

_TOKEN = "well_spark.token"
# MLflow's own retries wait for minutes. The outbox is our retry.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


def tracking_uri(config: MlflowConfig) -> str:
    return config.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"


def check_experiment(config: MlflowConfig) -> None:
    """Checks the name early, since messages for an experiment that MLflow refuses would wait for ever."""
    if config.enabled and tracking_uri(config).startswith("databricks") and not config.experiment.startswith("/"):
        raise InputError(
            f'`mlflow.experiment` is "{config.experiment}", but Databricks takes only a path in its workspace. '
            f"Set it to one, such as /Users/YOU/{config.experiment}."
        )


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


class Refusal(Exception):
    """The store works, but will not take this message."""


class Store:
    def __init__(self, config: MlflowConfig) -> None:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient  # after the environment is set, and off the main thread

        for name in ("alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        uri, registry = tracking_uri(config), config.registry_uri or os.environ.get("MLFLOW_REGISTRY_URI")
        self.client = MlflowClient(uri, registry or (None if uri.startswith("databricks") else uri))
        self._run_ids: dict[str, str] = {}

    def deliver(self, message: Message, artifacts: Path | None) -> str:
        """Returns the run's id."""
        from mlflow.entities import Metric, Param
        from mlflow.exceptions import MlflowException

        metrics = [Metric(*point) for point in message.metrics]
        params = [Param(*pair) for pair in message.params.items()]
        try:
            self.client.log_batch(run_id := self._run_id(message.run), metrics, params, synchronous=True)
            if artifacts:
                self.client.log_artifacts(run_id, str(artifacts))
            if message.status == "RUNNING":
                self.client.update_run(run_id, status=message.status)
            elif message.status:
                self.client.set_terminated(run_id, message.status)
        except MlflowException as error:
            if error.get_http_status_code() in (400, 403, 404):
                raise Refusal(str(error)) from error
            raise
        return run_id

    def _run_id(self, run: RunLabel) -> str:
        if run.token not in self._run_ids:
            client = self.client
            experiment = client.get_experiment_by_name(run.experiment)
            experiment_id = experiment.experiment_id if experiment else client.create_experiment(run.experiment)
            found = client.search_runs([experiment_id], f"tags.`{_TOKEN}` = '{run.token}'", max_results=1)
            made = (
                found[0] if found else client.create_run(experiment_id, run.started_at, {_TOKEN: run.token}, run.name)
            )
            self._run_ids[run.token] = made.info.run_id
        return self._run_ids[run.token]
