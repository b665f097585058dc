"""The output folder, in which each artefact appears whole or not at all."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from well_spark.model.migration import upgrade_manifest
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import HIDDEN, StoragePath
from well_spark.storage.manifest import MANIFEST, Manifest
from well_spark.storage.ownership import check_no_user_files, is_foreign, refusal
from well_spark.storage.scratch import Scratch

Value = TypeVar("Value")


class Output:
    """An artefact is a folder that holds its manifest, or else a JSON, HTML or text file."""

    def __init__(
        self,
        root: StoragePath,
        check_lock: Callable[[], None],
        scratch: Scratch | None = None,
        elsewhere: Mapping[str, "Output"] | None = None,
    ) -> None:
        """`elsewhere` names the artefacts that lie in another output."""
        self.root, self.check_lock, self._commits = root, check_lock, Commits(root)
        self.scratch, self._elsewhere = scratch or self._commits.scratch, elsewhere or {}

    def home(self, name: str) -> "Output":
        return self._elsewhere.get(name, self)

    def folder(self, name: str) -> StoragePath:
        return self.home(name).root / name

    def table(self, name: str) -> StoragePath:
        """An artefact's folder, for reading. It cannot change while this command holds the lock."""
        return self.folder(name)

    def consistently(self, read: Callable[[], Value]) -> Value:
        return read()

    def tidy(self) -> None:
        """Finishes or undoes what a killed run left half done, and removes its drafts."""
        self._commits.recover()

    def manifest(self, name: str) -> Manifest | None:
        path, manifest_path = self.folder(name), self.home(name).root / _manifest_of(name)
        stored = json.loads(manifest_path.read()) if manifest_path.exists() else None
        is_stored = path.exists() and not self._is_foreign(name) if _is_file(name) else bool(stored)
        if not is_stored:
            return None
        upgraded = upgrade_manifest(name, stored, lambda file: (path / file).read(), path)
        return None if upgraded is None else Manifest.model_validate(upgraded)

    def check_ours(self, name: str) -> None:
        """Raises an error if replacing the artefact would destroy a file of the user's."""
        if self._is_foreign(name):
            raise refusal(self.folder(name))
        if not (name.startswith("_work/") or _is_file(name)):
            check_no_user_files(self.folder(name))

    def _is_foreign(self, name: str) -> bool:
        """`_work` is checked as a whole, and discovery guards its concept file, which the user may edit."""
        return not (name.startswith("_work/") or name.endswith(".txt")) and is_foreign(self.folder(name))

    def commit(self, draft: StoragePath, name: str, manifest: Manifest, replaces: Sequence[str] | None = None) -> None:
        """Replaces the artefact with the draft. If the draft `replaces` only some files, the others are kept."""
        self.check_lock()
        self.check_ours(name)
        if _is_file(name):
            self.folder(name).delete()  # first, so that the old file is never paired with the new manifest
            self.write_file(_manifest_of(name), manifest.model_dump_json(indent=1).encode())
            return self.write_file(name, draft.read())
        kept = set() if replaces is None else _parquet_in(self.folder(name)) - {*replaces}
        manifest = manifest.model_copy(update={"files": sorted(kept | _parquet_in(draft))})
        (draft / MANIFEST).write(manifest.model_dump_json(indent=1).encode())
        if replaces is None:
            self._commits.replace(draft, name)
        else:
            self._commits.update(draft, name, replaces)

    def remove(self, name: str) -> None:
        """Removes an artefact. A user's own file or folder of that name is left alone."""
        self.check_lock()
        if self._is_foreign(name):
            return
        if _is_file(name):
            self.folder(name).delete()
            self.folder(_manifest_of(name)).delete()
        elif self.folder(name).exists():
            self.check_ours(name)
            self._commits.remove(name)

    def write_file(self, name: str, content: bytes) -> None:
        self.check_lock()
        self._commits.write(name, content)


def _is_file(name: str) -> bool:
    return name.endswith((".json", ".html", ".txt"))


def _parquet_in(folder: StoragePath) -> set[str]:
    return {name for name in folder.names(HIDDEN) if name.endswith(".parquet")}


def _manifest_of(name: str) -> str:
    return f"_work/manifests/{name}.json" if _is_file(name) else f"{name}/{MANIFEST}"
