"""Queues messages for MLflow in the output folder, so that MLflow can neither stall a run nor lose its results."""

import json
import time
import uuid
from typing import Literal

from pydantic import BaseModel

from well_spark.core.formats import FORMAT_VERSION, check_format
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.output import Output
from well_spark.training.curves import Point

FOLDER = "_work/outbox"
_BODY = "letter.json"


class RunLabel(BaseModel):
    """All that is needed to find a run in MLflow, or to create it."""

    token: str
    experiment: str
    name: str
    started_at: int


class Message(BaseModel):
    """A batch to log. Sending it twice has the same effect as sending it once."""

    format_version: int = FORMAT_VERSION
    run: RunLabel
    params: dict[str, str] = {}
    metrics: list[Point] = []
    status: Literal["RUNNING", "FINISHED", "FAILED", "KILLED"] | None = None


class Outbox:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._folder = output.folder(FOLDER)
        self._posted: list[StoragePath] = []

    def post(self, message: Message, artifacts: list[StoragePath]) -> None:
        target = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        draft = self._output.scratch.new() if target.renames_at_once else target
        (draft / _BODY).write(message.model_dump_json().encode())
        for artifact in artifacts:
            artifact.copy_to(draft / "artifacts" / artifact.name)
        if draft is not target:
            draft.move_to(target)
        (target / "ready").write(b"")  # written last, to show that the message is complete
        self._posted.append(target)

    def withdraw(self) -> None:
        """Takes this command's messages back, if none of them was sent and earlier ones are waiting too."""
        if {path.uri for path in self._posted} < {path.uri for path in self.waiting()}:
            for path in self._posted:
                discard(path)

    def waiting(self) -> list[StoragePath]:
        return [path for path in self._folder.children() if (path / "ready").exists()]


def open_message(path: StoragePath) -> Message:
    stored = json.loads((path / _BODY).read())
    check_format(stored["format_version"], path)
    return Message.model_validate(stored)


def discard(path: StoragePath) -> None:
    (path / "ready").delete()
    path.delete()
