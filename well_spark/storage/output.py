"""The output folder. What is in it appears whole or not at all."""

import json
import uuid
from collections.abc import Callable, Collection

from pyspark.sql import DataFrame

from well_spark.errors import InputError
from well_spark.formats import check_format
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
        self._scratch = root / "_work/scratch"
        self._replaced = root / "_work/replaced"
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
        """Puts back what a killed run had moved aside, and removes its unfinished work."""
        for old in self._replaced.children():
            target = self.root / old.name.replace("+", "/")
            if not target.exists():
                old.move_to(target)
        self._replaced.delete()
        self._scratch.delete()

    def scratch(self) -> Place:
        """A new path that lasts until the end of the run."""
        return self._scratch / uuid.uuid4().hex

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
            self.folder(name).move_to(doomed := self.scratch())
            doomed.delete()

    def check_ours(self, name: str) -> None:
        target = self.root / name
        if target.children() and not (target / MANIFEST).exists():
            raise InputError(
                f"{target} was not written by well-spark, and would be replaced. Move it, or choose another `output`."
            )

    def publish(self, draft: Place, name: str, manifest: Manifest) -> None:
        (draft / MANIFEST).write(manifest.model_dump_json(indent=1).encode())
        self._swap(draft, name)

    def write_manifest(self, name: str, manifest: Manifest) -> None:
        """For a table that is changed in place, batch by batch."""
        self.write_file(f"{name}/{MANIFEST}", manifest.model_dump_json(indent=1))
        self._published.add(name)

    def write_file(self, name: str, content: str) -> None:
        draft = self.scratch()
        draft.write(content.encode())
        self._swap(draft, name)

    def _swap(self, draft: Place, name: str) -> None:
        self._check_lock()
        target, old = self.root / name, self._replaced / name.replace("/", "+")
        if target.exists():
            target.move_to(old)
        draft.move_to(target)
        self._published.add(name)
        if old.exists():
            # One rename, so that a half-deleted folder is never put back.
            doomed = self.scratch()
            old.move_to(doomed)
            doomed.delete()

    def stage(self, rows: DataFrame) -> DataFrame:
        """Computes rows once, for several uses in this run. Unlike a cache, it outlives executors."""
        path = self.scratch()
        rows.write.parquet(path.uri)
        return self.root.spark.read.schema(rows.schema).parquet(path.literal)
