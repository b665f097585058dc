"""Overwrites a user's file atomically, so that neither a reader nor a kill finds it half written or gone."""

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
def prepared(path: StoragePath, content: bytes) -> Iterator[Callable[[], object]]:
    """Writes a draft, and yields the function that commits it. The file keeps its mode and, if allowed, its owner."""
    if not path.renames_at_once:  # an object appears whole
        yield partial(path.write, content)
        return
    draft = beside(path, "draft")
    try:
        yield (_prepare_locally if path.is_local else _prepare_on_hadoop)(path, draft, content)
    except BaseException:
        with suppress(OSError, Py4JError):
            if path.is_local or path.exists():  # or else the draft is all that is left
                draft.delete()
        raise
    draft.delete()


def beside(path: StoragePath, purpose: str) -> StoragePath:
    """A hidden name, beside the file that a link leads to."""
    folder, _, name = (f"file:{Path(str(path)).resolve()}" if path.is_local else path.uri).rpartition("/")
    return path.at(f"{folder}/.{name}.{purpose}")


def _prepare_locally(path: StoragePath, draft: StoragePath, content: bytes) -> Callable[[], object]:
    target, temporary = Path(str(path)).resolve(), Path(str(draft))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only. Allow writing to it, or name another `trusted`.")
    temporary.unlink(missing_ok=True)  # left by a killed review, perhaps of another user
    with temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if target.exists():
        for owner in (-1, (facts := target.stat()).st_uid):
            with suppress(PermissionError):
                os.chown(temporary, owner, facts.st_gid)
        shutil.copymode(target, temporary)
    return partial(temporary.replace, target)


def _prepare_on_hadoop(path: StoragePath, draft: StoragePath, content: bytes) -> Callable[[], object]:
    hadoop, conf = cluster.hadoop(path.spark)
    source, target = hadoop.fs.Path(draft.uri), hadoop.fs.Path(path.uri)
    system = target.getFileSystem(conf)
    draft.write(content)
    if path.exists():
        system.setPermission(source, (status := system.getFileStatus(target)).getPermission())
        with suppress(Py4JJavaError):
            system.setOwner(source, None, status.getGroup())
    options = cluster.java_array(path.spark, hadoop.fs.Options.Rename, hadoop.fs.Options.Rename.OVERWRITE)
    if path.uri.startswith(("hdfs:", "webhdfs:", "swebhdfs:")):  # the others do not offer this call
        return partial(system.rename, source, target, options)
    return partial(hadoop.fs.FileContext.getFileContext(target.toUri(), conf).rename, source, target, options)
