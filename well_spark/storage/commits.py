"""Commits a finished draft atomically, so that a run may be killed at any moment.

Where renames are atomic, the old folder is moved aside first, and put back if the draft never arrived. An object store
moves one file at a time, and so does an update of a table. There one small record is the commit: before it nothing has
changed, and after it the next command can finish the work. Whatever a step depends on is flushed to the disk before
that step, so the same holds after a power cut.
"""

import json
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

from well_spark.core.formats import FORMAT_VERSION, check_format
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.manifest import MANIFEST
from well_spark.storage.scratch import Scratch

# This is no Parquet file, so another program fails on a half-replaced table and does not read a part of it.
UNFINISHED = "UNFINISHED-run-well-spark-again"
_AT_ONCE = 16


class Commits:
    def __init__(self, root: StoragePath) -> None:
        self._root, self.scratch = root, Scratch(root / "_work/scratch")
        self._replaced, self._records = root / "_work/replaced", root / "_work/commits"

    def are_pending(self) -> bool:
        return bool(self._records.children() or self._replaced.children())

    def recover(self) -> None:
        for record in self._records.children():
            self._finish(record)
        for old in self._replaced.children():
            if (target := self._root / old.name.replace("+", "/")).exists():
                self._discard(old)
            else:
                old.move_to(target)
        self.scratch.root.delete()

    def write(self, name: str, content: bytes) -> None:
        target = self._root / name
        if not target.renames_at_once:  # an object appears whole
            target.write(content)
            return
        (draft := self.scratch.new()).write(content)
        if target.is_local:
            self._move(draft, name)
        else:
            self.replace(draft, name)

    def replace(self, draft: StoragePath, name: str) -> None:
        target, old = self._root / name, self._replaced / name.replace("/", "+")
        if not target.renames_at_once:
            new, earlier = draft.names(), target.names()
            # A half-written new batch removes no rows from its table, so it needs no warning.
            self._commit(draft, name, sorted({*earlier} - {*new}), warn=bool(earlier) or "=" not in name)
        elif target.exists():
            draft.flush(deeply=True)
            target.move_to(old)
            self._flush_folders_of(self._root.relative(old.uri))
            draft.move_to(target)
            self._flush_folders_of(name)
            self._discard(old)
        else:
            self._move(draft, name)

    def update(self, draft: StoragePath, name: str, old: Sequence[str]) -> None:
        """Adds the draft's files to a table, replaces its manifest, and deletes the `old` files."""
        gone = sorted({*old} - {*draft.names()})
        self._commit(draft, name, gone, warn=any(not file.startswith("_") for file in gone))

    def remove(self, name: str) -> None:
        if (target := self._root / name).renames_at_once:
            self._discard(target)
        else:
            self._commit(self.scratch.new(), name, target.names(), warn=True)

    def _move(self, draft: StoragePath, name: str) -> None:
        draft.flush(deeply=True)
        draft.move_to(self._root / name)
        self._flush_folders_of(name)

    def _flush_folders_of(self, *names: str) -> None:
        """Flushes all their parent folders, since any of those may be new."""
        for folder in {parent for name in names for parent in PurePosixPath(name).parents}:
            (self._root / str(folder)).flush()

    def _discard(self, folder: StoragePath) -> None:
        """One rename, so that a half-deleted folder is never taken for whole."""
        folder.move_to(doomed := self.scratch.new())
        doomed.delete()

    def _commit(self, draft: StoragePath, name: str, old: list[str], warn: bool) -> None:
        plan = {"format_version": FORMAT_VERSION, "draft": self._root.relative(draft.uri), "name": name}
        draft.flush(deeply=True)
        self._flush_folders_of(self._root.relative(draft.uri))
        record = f"_work/commits/{uuid.uuid4().hex}.json"
        self.write(record, json.dumps(plan | {"old": old, "warn": warn}).encode())
        self._finish(self._root / record)

    def _finish(self, record: StoragePath) -> None:
        """Carries out a recorded commit. Each step is idempotent, so this may be repeated after a kill."""
        plan = json.loads(record.read())
        check_format(plan["format_version"], record)
        draft, target = self._root / plan["draft"], self._root / plan["name"]
        if plan["warn"]:
            (target / UNFINISHED).write(b"well-spark was replacing this folder. Its next command finishes that.")
        new = draft.names()
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            data_files = [name for name in new if name != MANIFEST]
            list(threads.map(lambda name: (draft / name).replace(target / name), data_files))
            if MANIFEST in new:
                (draft / MANIFEST).replace(target / MANIFEST)
            self._flush_folders_of(*(f"{plan['name']}/{name}" for name in new))
            list(threads.map(lambda name: (target / name).delete(), plan["old"]))
        if plan["warn"]:
            for batch in {name.partition("/")[0] for name in plan["old"] if "/" in name}:
                if not (target / batch).names():
                    (target / batch).delete()  # the store's marker for an empty folder
            (target / UNFINISHED).delete()
        self._flush_folders_of(*(f"{plan['name']}/{name}" for name in plan["old"]))
        record.delete()
