"""One MLflow run: its parameters, results and every detector's curves."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from well_spark.config.schema import Config
from well_spark.core.formats import fingerprint
from well_spark.core.redaction import redact
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.output import Output
from well_spark.tracking.outbox import Message, RunLabel
from well_spark.tracking.sender import Sender
from well_spark.training.curves import Curves, Point, points_of

_OPEN_RUN = "_work/open_run.json"
_LONGEST_PARAMETER = 500


class TrackedRun:
    """The next command with the same config resumes an unfinished run. Without a sender, nothing is logged."""

    def __init__(self, sender: Sender | None, output: Output, config: Config, name: str) -> None:
        self._sender, self._marker = sender, output.folder(_OPEN_RUN)
        # Spark's settings may hold secrets, and none of the excluded keys changes the result.
        params = dict(_flatten(config.model_dump(exclude={"spark", "mlflow", "redo"}, exclude_none=True)))
        prefix = fingerprint(params, name, config.mlflow.experiment)
        label = RunLabel.model_validate_json(self._marker.read()) if self._marker.exists() else None
        if label is None or not label.token.startswith(prefix):
            token, experiment = prefix + uuid.uuid4().hex, config.mlflow.experiment
            label = RunLabel(token=token, experiment=experiment, name=name, started_at=_now())
            output.write_file(_OPEN_RUN, label.model_dump_json().encode())
        self._label = label
        self._post(params=params, status="RUNNING")

    def curves(self, detectors: Sequence[Curves]) -> None:
        self._post(metrics=points_of(detectors))

    def results(self, values: Mapping[str, float], artifacts: Sequence[StoragePath] = ()) -> None:
        points: list[Point] = [(name, float(value), _now(), 0) for name, value in values.items()]
        self._post(artifacts, metrics=points)

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
        self._post(status=status)
        if status == "FINISHED":
            self._marker.delete()

    def _post(self, artifacts: Sequence[StoragePath] = (), **content: Any) -> None:
        if self._sender:
            self._sender.outbox.post(Message(run=self._label, **content), list(artifacts))
            self._sender.wake()


def _flatten(values: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(values, list) and values and isinstance(values[0], dict):
        values = values[0] if len(values) == 1 else dict(enumerate(values))
    if isinstance(values, dict):
        for key, value in values.items():
            yield from _flatten(value, f"{prefix}{key}.")
    else:
        yield prefix[:-1], redact(str(values))[:_LONGEST_PARAMETER]


def _now() -> int:
    return int(time.time() * 1000)
