"""Logs a fit to the user's own MLflow run."""

import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from well_spark.training.curves import Curves, points_of


def log_fit(stage: str, params: Mapping[str, Any], results: Mapping[str, float], curves: Sequence[Curves]) -> None:
    # A run can only be active if its owner has imported MLflow.
    mlflow = sys.modules.get("mlflow")
    if mlflow is None or (run := mlflow.active_run()) is None:
        return
    client, now = mlflow.MlflowClient(), int(time.time() * 1000)
    points = [*points_of(curves), *((f"{stage}.{name}", float(value), now, 0) for name, value in results.items())]
    params = {f"{stage}.{name}": value for name, value in params.items()}
    try:
        # MLflow refuses to change a parameter, so a run keeps those of its first fit.
        known = client.get_run(run.info.run_id).data.params
        client.log_batch(
            run.info.run_id,
            metrics=[mlflow.entities.Metric(*point) for point in points],
            params=[mlflow.entities.Param(name, str(value)) for name, value in params.items() if name not in known],
            synchronous=True,
        )
    except mlflow.exceptions.MlflowException as error:
        warnings.warn(f"The model was fitted, but could not be logged to MLflow ({error}).", stacklevel=2)
