"""Each way in which a stage changes the output, with every storage call failed in turn, and all calls after it."""

import io
import json
import threading
import uuid
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector

from well_spark.storage.commits import UNFINISHED, Commits
from well_spark.storage.filesystem import LocalPath, StoragePath
from well_spark.storage.manifest import MANIFEST, Manifest
from well_spark.storage.output import Output

CALLS = ("exists", "children", "walk", "read", "write", "make_folder", "move_to", "replace", "delete")


class Killed(OSError):
    pass


@contextmanager
def failing(after):
    """The first call that fails has done a part of its work."""
    state, lock = {"calls": 0}, threading.Lock()

    def wrapped(name, real):
        def call(place, *arguments, **keywords):
            with lock:
                state["calls"] += 1
                number = state["calls"]
            if number <= after:
                return real(place, *arguments, **keywords)
            if number == after + 1:
                _halfway(name, real, place, *arguments)
            raise Killed

        return call

    patches = [
        patch.object(kind, name, wrapped(name, vars(kind)[name])) for kind in (StoragePath, LocalPath) for name in CALLS
    ]
    for one in patches:
        one.start()
    try:
        yield
    finally:
        for one in patches:
            one.stop()


def _halfway(name, real, place, *arguments):
    if name == "write" and place.is_local:
        real(place, arguments[0][:5])
    if name == "delete" and (inside := list(contents(place))):
        place.arrow.delete_file(f"{place.arrow_path}/{inside[0]}")
    if name in ("move_to", "replace") and not place.renames_at_once:
        place.arrow.copy_file(place.arrow_path, arguments[0].arrow_path)


def contents(folder):
    """As any other program sees it."""
    with suppress(NotADirectoryError):
        found = folder.arrow.get_file_info(FileSelector(folder.arrow_path, allow_not_found=True, recursive=True))
        files = (info.path for info in found if info.is_file)
        return {path[len(folder.arrow_path) + 1 :]: folder.arrow.open_input_stream(path).read() for path in files}
    return {}


def result(root):
    files = contents(root / "table")
    rows = (pq.read_table(pa.BufferReader(content))[0][0].as_py() for name, content in files.items() if "part" in name)
    return sorted(rows), json.loads(files.get(MANIFEST, "{}")).get("key"), UNFINISHED in files


def filled(folder, night, size, same_names=False):
    for at in range(size):
        pq.write_table(pa.table({"id": [f"{night} {at}"]}), file := io.BytesIO())
        (folder / f"part-{at}-{'' if same_names else uuid.uuid4().hex}.parquet").write(file.getvalue())
    return Manifest(key=str(night))


def build(output, night, size, same_names=False, into="", replaces=None):
    if not ((stored := output.manifest("table")) and stored.key == str(night)):
        draft = output.scratch.new()
        manifest = filled(draft / into if into else draft, night, size, same_names)
        output.commit(draft, "table", manifest, replaces() if replaces and night > 1 else None)


def replace(output, night, size):
    build(output, night, size + night % 2)


def replace_model(output, night, size):
    build(output, night, size, same_names=True)


def extend(output, night, size):
    build(output, night, size, replaces=list)


def add_batch(output, night, size):
    build(output, night, size, into=f"batch=b{night}", replaces=list)


def replace_batches(output, night, size):
    build(output, night, size, into=f"batch=b{night}")


def replace_a_file(output, night, size):
    build(output, night, size + 1, replaces=lambda: [output.folder("table").files()[0].path.name])


def remove(output, night, size):
    output.remove("table") if night > 1 else replace(output, night, size)


CHANGES = (replace, replace_model, extend, add_batch, replace_batches, replace_a_file, remove)


def drill(place, change, size):
    """Returns how many calls were failed."""

    def run(root, night):
        output = Output(root, lambda: None)
        output.tidy()
        change(output, night, size)

    run(first := place / uuid.uuid4().hex, 1)
    before, old = contents(first), result(first)
    run(first, 2)
    new = result(first)
    assert old != new
    for calls in range(10_000):
        root = place / uuid.uuid4().hex
        for name, content in before.items():
            if root.is_local:
                (root / name).write(content)
            else:
                with root.arrow.open_output_stream(f"{root.arrow_path}/{name}") as file:
                    file.write(content)
        with suppress(Killed), failing(calls):
            run(root, 2)
            return calls
        rows, key, is_unfinished = result(root)
        assert key != new[1] or is_unfinished or rows == new[0], "a part counts as current"
        if rows not in (old[0], new[0]):
            is_added_to = {*old[0]} < {*rows} < {*new[0]}
            assert is_added_to or is_unfinished or not rows, "a reader takes a part for the whole"
            assert Commits(root).are_pending()
            Output(root, lambda: None).tidy()  # as every command does first
            assert result(root)[0] in (old[0], new[0]), "the earlier result is lost"
        run(root, 2)
        assert result(root) == new, "the rerun differs"
