"""The output folder. What is in it appears whole or not at all."""

import json
from collections.abc import Callable, Collection

from pyspark.sql import DataFrame

from well_spark.errors import InputError
from well_spark.formats import check_format
from well_spark.storage.commits import Commits
from well_spark.storage.filesystem import Place
from well_spark.storage.manifest import MANIFEST, Manifest
from well_spark.storage.tables import read_table

_MADE_BY = {
    "keyframes": "extract",
    "items": "match",
    "labels": "match",
    "features": "pool",
    "timelines": "pool",
    "scores": "score",
}


class Output:
    def __init__(self, root: Place, check_lock: Callable[[], None], redo: bool = False) -> None:
        self.root = root
        self.redo = redo
        self._check_lock = check_lock
        self._commits = Commits(root)
        self._borrowed: dict[str, Output] = {}
        self._published: set[str] = set()

    def inside(self, name: str, borrowing: Collection[str]) -> "Output":
        """An output in a subfolder, which reads the named tables from this one."""
        inner = Output(self.root / name, self._check_lock, self.redo)
        inner._borrowed = dict.fromkeys(borrowing, self)
        return inner

    def folder(self, name: str) -> Place:
        return self._borrowed.get(name, self).root / name

    def tidy(self) -> None:
        """Finishes or undoes what a killed run left half done, and removes its drafts."""
        self._commits.recover()

    def scratch(self) -> Place:
        """A new path that lasts until the end of the run."""
        return self._commits.scratch()

    def manifest(self, name: str) -> Manifest | None:
        path = self.folder(name) / MANIFEST
        if not path.exists():
            return None
        stored = json.loads(path.read())
        check_format(stored["format_version"], self.root / name)
        return Manifest.model_validate(stored)

    def require(self, name: str) -> Manifest:
        manifest = self.manifest(name)
        if manifest is None:
            stage = _MADE_BY.get(name, "train")
            raise InputError(f"{self.root / name} does not exist yet. Run `well-spark {stage}` first.")
        return manifest

    def outdated(self, name: str) -> InputError:
        return InputError(f"{self.root / name} is out of date. Run `well-spark {_MADE_BY[name]}` first.")

    def current(self, name: str, key: str) -> Manifest | None:
        manifest = self.manifest(name)
        stale = manifest is None or manifest.key != key or (self.redo and name not in self._published)
        return None if stale else manifest

    def table(self, name: str) -> DataFrame:
        self.require(name)
        return read_table(self.folder(name))

    def build(self, name: str, key: str, make: Callable[[Place], Manifest]) -> Manifest:
        """Lets `make` fill a new folder and puts that in place, unless what is there is current."""
        if name in self._borrowed:
            return self._borrowed[name].build(name, key, make)
        if manifest := self.current(name, key):
            return manifest
        self.check_ours(name)
        draft = self.scratch()
        manifest = make(draft).model_copy(update={"key": key, "fresh": True})
        self.publish(draft, name, manifest)
        return manifest

    def build_table(self, name: str, key: str, rows: DataFrame) -> None:
        def make(folder: Place) -> Manifest:
            rows.write.parquet(folder.uri)
            return Manifest()

        self.build(name, key, make)

    def remove(self, name: str) -> None:
        """A table that the run no longer makes would be taken for current."""
        if self.manifest(name):
            self._check_lock()
            self._commits.remove(name)

    def check_ours(self, name: str) -> None:
        target = self.root / name
        if not (target / MANIFEST).exists() and target.has_files():
            raise InputError(
                f"{target} was not written by well-spark, and would be replaced. Move it, or choose another `output`."
            )

    def publish(self, draft: Place, name: str, manifest: Manifest) -> None:
        (draft / MANIFEST).write(manifest.model_dump_json(indent=1).encode())
        self._check_lock()
        self._commits.replace(draft, name)
        self._published.add(name)

    def extend(self, draft: Place, name: str, manifest: Manifest) -> None:
        """Adds the draft's files, whose names must be new, to a table."""
        (draft / MANIFEST).write(manifest.model_dump_json(indent=1).encode())
        self._check_lock()
        self._commits.add(draft, name)
        self._published.add(name)

    def write_manifest(self, name: str, manifest: Manifest) -> None:
        """For a table that is changed in place, batch by batch."""
        self.write_file(f"{name}/{MANIFEST}", manifest.model_dump_json(indent=1))
        self._published.add(name)

    def write_file(self, name: str, content: str) -> None:
        self._check_lock()
        self._commits.write(name, content.encode())

    def stage(self, rows: DataFrame) -> DataFrame:
        """Computes rows once, for several uses in this run. Unlike a cache, it outlives executors."""
        path = self.scratch()
        rows.write.parquet(path.uri)
        return self.root.spark.read.schema(rows.schema).parquet(path.literal)
