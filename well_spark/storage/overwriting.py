"""Gives a user's file new content at once, so that neither a reader nor a kill finds it half written or gone."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from py4j.protocol import Py4JError, Py4JJavaError

from well_spark.dataframes import cluster
from well_spark.storage.filesystem import StoragePath


@contextmanager
def prepared(place: StoragePath, content: bytes) -> Iterator[Callable[[], object]]:
    """Yields the one step that is left. The file keeps its mode, and its owner and group where that is allowed."""
    if not place.renames_at_once:  # an object appears whole
        yield partial(place.write, content)
        return
    draft = beside(place, "draft")
    try:
        yield (_prepare_here if place.is_local else _prepare_on_hadoop)(place, draft, content)
    except BaseException:
        with suppress(OSError, Py4JError):
            if place.is_local or place.exists():  # or else the draft is all that is left
                draft.delete()
        raise
    draft.delete()


def beside(place: StoragePath, purpose: str) -> StoragePath:
    """A hidden name, beside the file that a link leads to."""
    folder, _, name = (f"file:{Path(str(place)).resolve()}" if place.is_local else place.uri).rpartition("/")
    return place.at(f"{folder}/.{name}.{purpose}")


def _prepare_here(place: StoragePath, draft: StoragePath, content: bytes) -> Callable[[], object]:
    target, path = Path(str(place)).resolve(), Path(str(draft))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{place} is read-only. Allow writing to it, or name another `trusted`.")
    path.unlink(missing_ok=True)  # a killed review's, which may be another user's
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if target.exists():
        for owner in (-1, (facts := target.stat()).st_uid):
            with suppress(PermissionError):
                os.chown(path, owner, facts.st_gid)
        shutil.copymode(target, path)
    return partial(path.replace, target)


def _prepare_on_hadoop(place: StoragePath, draft: StoragePath, content: bytes) -> Callable[[], object]:
    hadoop, conf = cluster.hadoop(place.spark)
    source, target = hadoop.fs.Path(draft.uri), hadoop.fs.Path(place.uri)
    system = target.getFileSystem(conf)
    draft.write(content)
    if place.exists():
        system.setPermission(source, (status := system.getFileStatus(target)).getPermission())
        with suppress(Py4JJavaError):
            system.setOwner(source, None, status.getGroup())
    options = cluster.java_array(place.spark, hadoop.fs.Options.Rename, hadoop.fs.Options.Rename.OVERWRITE)
    if place.uri.startswith(("hdfs:", "webhdfs:", "swebhdfs:")):  # the others do not offer this call
        return partial(system.rename, source, target, options)
    return partial(hadoop.fs.FileContext.getFileContext(target.toUri(), conf).rename, source, target, options)
