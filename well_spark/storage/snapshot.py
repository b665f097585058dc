"""An output as a command without the lock reads it, while a run may be committing to it."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from well_spark.core.errors import RunError
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.manifest import Manifest
from well_spark.storage.output import Output
from well_spark.storage.scratch import Scratch

Value = TypeVar("Value")
_ATTEMPTS = 5


class Snapshot(Output):
    """A table is the files that its manifest lists, and an update replaces that list in one step."""

    def __init__(self, root: StoragePath, scratch: Scratch) -> None:
        super().__init__(root, lambda: None, scratch)
        self._reading = threading.local()  # `seen` holds the manifests that this thread has read in `consistently`

    def manifest(self, name: str) -> Manifest | None:
        seen = getattr(self._reading, "seen", {})
        if name not in seen:
            seen[name] = super().manifest(name)
        return seen[name]

    def table(self, name: str) -> StoragePath:
        folder, manifest = self.folder(name), self.manifest(name)
        folder.listed = manifest.files if manifest else None
        return folder

    def consistently(self, read: Callable[[], Value]) -> Value:
        """Calls `read`, which sees one version of each artefact, and retries if a run has replaced that version."""
        for attempt in range(_ATTEMPTS):
            self._reading.seen = seen = dict[str, Manifest | None]()
            try:
                value = read()
            except Exception:
                if not (self._replaced(seen) or Commits(self.root).are_pending()):
                    raise
            else:
                # A table's files never change, but others, such as the detectors', are replaced under their names.
                if not self._replaced({name: one for name, one in seen.items() if not (one and one.files)}):
                    return value
            finally:
                del self._reading.seen
            time.sleep(attempt)
        raise RunError(
            f"{self.root}: a run keeps replacing the tables that are being read. Try again when it has ended."
        )

    def _replaced(self, seen: dict[str, Manifest | None]) -> bool:
        return any(Output.manifest(self, name) != manifest for name, manifest in seen.items())
