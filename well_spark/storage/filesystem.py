"""Paths on any file system that Spark reaches. Local paths need no JVM."""

import errno
import glob
import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.fs import FileSystem, LocalFileSystem
from pyspark.sql import SparkSession

from well_spark.core.errors import InputError
from well_spark.dataframes import cluster
from well_spark.storage.stores import Stores

_MAX_COPY_BYTES, _HEAD_BYTES = 5 * 10**9, 2**20
HIDDEN = ("_", ".")  # Hadoop and Parquet readers skip names that start with these
_ATOMIC_RENAMES = ("file", "hdfs", "webhdfs", "swebhdfs", "viewfs", "ofs")


class StoragePath:
    """A file, folder or glob on a Hadoop file system."""

    is_local = False
    listed: Sequence[str] | None = None  # in a snapshot of a table, the relative paths of the only files to read

    def __init__(self, stores: Stores, uri: str) -> None:
        self._stores, self.uri = stores, uri

    @property
    def spark(self) -> SparkSession:
        return self._stores.spark

    @property
    def has_spark(self) -> bool:
        return self._stores.has_spark

    @property
    def has_other_hosts(self) -> bool:
        return self._stores.has_other_hosts

    @cached_property
    def _path(self) -> Any:
        return self._stores.store(self.uri).path(self.uri)

    @property
    def _fs(self) -> Any:
        return self._stores.store(self.uri).system

    def __truediv__(self, name: str) -> "StoragePath":
        return self.at(f"{self.uri}/{name}")

    def at(self, uri: str) -> "StoragePath":
        """Another path on the same file system."""
        return type(self)(self._stores, uri)

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def literal(self) -> str:
        return as_literal(self.uri)

    @property
    def in_spark(self) -> list[str]:
        """The names that Spark may give this file in a row's `_metadata.file_path`."""
        escaped = self._path.toUri().toString()
        return [escaped, re.sub("^file:/+", "file:///", escaped)]

    @property
    def renames_at_once(self) -> bool:
        return self.uri.partition(":")[0] in _ATOMIC_RENAMES

    @property
    def arrow(self) -> FileSystem | None:
        """The file system through which Arrow reaches `arrow_path`, on the driver and in tasks, if there is one."""
        return self._stores.store(self.uri).arrow

    @property
    def arrow_path(self) -> str:
        return arrow_path(self.uri)

    def exists(self) -> bool:
        return bool(self._fs.exists(self._path))

    def is_folder(self) -> bool:
        return bool(self._fs.isDirectory(self._path))

    def has_files(self) -> bool:
        return self.exists() and any(self.walk(()))

    def modified(self) -> float:
        return float(self._fs.getFileStatus(self._path).getModificationTime()) / 1000

    def size(self) -> int:
        """The size in bytes of a file, or of all files below a folder."""
        return int(self._fs.getContentSummary(self._path).getLength())

    def children(self) -> list["StoragePath"]:
        statuses = self._fs.listStatus(self._path) if self.exists() else []
        return sorted((self.at(status.getPath().toString()) for status in statuses), key=str)

    def files(self) -> list["InputFile"]:
        """The files that a file, folder or glob names, except those that Hadoop hides."""
        found = {uri: InputFile(self.at(uri), size, at) for uri, size, at in sorted(self.walk(HIDDEN))}
        try:
            return [found[f"{self.uri}/{name}"] for name in self.listed] if self.listed else [*found.values()]
        except KeyError as lost:
            raise InputError(f"{lost.args[0]} is missing. Restore it, or run again with `redo=true`.") from None

    def names(self, hidden: tuple[str, ...] = ()) -> list[str]:
        """The relative paths of the files below a folder, except under names that start with one of `hidden`."""
        return [self.relative(uri) for uri, *_ in self.walk(hidden)] if self.exists() else []

    def relative(self, uri: str) -> str:
        """The path from this folder to a file below it."""
        return uri[len(self.uri) + 1 :]

    def walk(self, hidden: tuple[str, ...], folders_only: bool = False) -> Iterator[tuple[str, int, int]]:
        """Yields each file's URI, size and modification time.

        Names that start with one of `hidden` are skipped. With `folders_only`, only folders are skipped.
        """
        named = self.exists()
        found = [self._fs.getFileStatus(self._path)] if named else self._fs.globStatus(self._path)
        return self._walk(found or [], hidden, folders_only, named)

    def _walk(
        self, statuses: Any, hidden: tuple[str, ...], folders_only: bool, named: bool = False
    ) -> Iterator[tuple[str, int, int]]:
        for status in statuses:
            path = status.getPath()
            uri = path.toString()
            if uri.rpartition("/")[2].startswith(hidden) and not named and (status.isDirectory() or not folders_only):
                continue
            if not status.isDirectory():
                yield uri, status.getLen(), status.getModificationTime()
            elif self.renames_at_once:
                yield from self._walk(self._fs.listStatus(path), hidden, folders_only)
            else:  # an object store lists all depths at once, and may name folders that hold nothing
                listing = self._fs.listFiles(path, True)
                while listing.hasNext():
                    found = (one := listing.next()).getPath().toString()
                    parts = found[len(uri) :].split("/")[: -1 if folders_only else None]
                    if not any(part.startswith(hidden) for part in parts):
                        yield found, one.getLen(), one.getModificationTime()

    def read(self, limit: int = 2**31 - 16) -> bytes:
        """The file's first bytes, decompressed as Spark would."""
        codec = self._stores.store(self.uri).codecs.getCodec(self._path)
        if limit <= _HEAD_BYTES and not codec and (arrow := self.arrow):  # Hadoop would fetch megabytes more from S3
            with arrow.open_input_file(self.arrow_path) as file:
                return bytes(file.read(limit))
        with closing(self._fs.open(self._path)) as raw:
            return bytes((codec.createInputStream(raw) if codec else raw).readNBytes(limit))

    def open(self) -> IO[bytes]:
        """Opens the file as a seekable binary stream."""
        arrow = self.arrow
        return io.BufferedReader(arrow.open_input_file(self.arrow_path), 2**20) if arrow else io.BytesIO(self.read())

    def tail(self, count: int) -> bytes:
        with closing(self._fs.open(self._path)) as stream:
            stream.seek(max(0, self._fs.getFileStatus(self._path).getLen() - count))
            return bytes(stream.readNBytes(count))

    def write(self, content: bytes) -> None:
        with closing(self._fs.create(self._path, True)) as stream:
            stream.write(content)

    def flush(self, deeply: bool = False) -> None:
        """Makes a file or a folder's entries survive a power cut. Remote stores do that themselves."""

    def make_folder(self) -> None:
        self._fs.mkdirs(self._path)

    def move_to(self, target: "StoragePath") -> None:
        self._fs.mkdirs(target._path.getParent())
        if not self._fs.rename(self._path, target._path):
            raise OSError(f"could not move {self} to {target}")

    def replace(self, target: "StoragePath") -> None:
        """Moves a file onto one that may exist. Arrow needs fewer requests, but S3 limits the size of its copy."""
        if (arrow := self.arrow) and arrow.get_file_info(self.arrow_path).size < _MAX_COPY_BYTES:
            arrow.move(self.arrow_path, target.arrow_path)
        else:
            target.delete()
            self.move_to(target)

    def delete(self) -> None:
        self._fs.delete(self._path, True)

    def copy_to(self, target: "StoragePath") -> None:
        """Copies a file or folder to a path that does not exist yet."""
        hadoop, conf = cluster.hadoop(self.spark)
        hadoop.fs.FileUtil.copy(self._fs, self._path, target._fs, target._path, False, conf)

    @contextmanager
    def filling(self) -> Iterator[Path]:
        """Yields a local folder to write to, whose files are then copied into this folder."""
        with cluster.temporary_folder() as local:
            yield Path(local)
            LocalPath(self._stores, f"file:{local}").copy_to(self)

    @contextmanager
    def locally(self) -> Iterator[Path]:
        """Yields a local copy of this file or folder."""
        with cluster.temporary_folder() as local:
            yield self.download(Path(local, self.name))

    def download(self, target: Path) -> Path:
        self.copy_to(LocalPath(self._stores, f"file:{target.absolute()}"))
        return target


class LocalPath(StoragePath):
    is_local = True

    @property
    def _local(self) -> Path:
        return Path(str(self))

    @property
    def arrow(self) -> FileSystem:
        return LocalFileSystem()

    @contextmanager
    def filling(self) -> Iterator[Path]:
        self.make_folder()
        yield self._local

    @contextmanager
    def locally(self) -> Iterator[Path]:
        yield self._local

    def exists(self) -> bool:
        return self._local.exists()

    def is_folder(self) -> bool:
        return self._local.is_dir()

    def modified(self) -> float:
        return self._local.stat().st_mtime

    def size(self) -> int:
        return sum(size for _, size, _ in self.walk(()))

    def children(self) -> list[StoragePath]:
        if not self._local.is_dir():
            return [self] if self.exists() else []
        return [self / path.name for path in sorted(self._local.iterdir())]

    def walk(self, hidden: tuple[str, ...], folders_only: bool = False) -> Iterator[tuple[str, int, int]]:
        if self.exists():
            return _walk_local(self._local, hidden, folders_only)
        if re.search(r"[{\\]|\[\^", self.uri):  # Hadoop's globs have more syntax than Python's
            found = [status.getPath().toString()[len("file:") :] for status in self._fs.globStatus(self._path) or []]
        else:
            found = glob.glob(str(self), include_hidden=True)  # noqa: PTH207
        shown = (
            path for path in map(Path, found) if not path.name.startswith(hidden) or (folders_only and path.is_file())
        )
        return (entry for path in shown for entry in _walk_local(path, hidden, folders_only))

    def read(self, limit: int = 2**31 - 16) -> bytes:
        if self.name.endswith((".deflate", ".lz4", ".snappy", ".zst")):  # in Hadoop's own framing
            return super().read(limit)
        if not self.name.endswith((".gz", ".bz2")):
            with self._local.open("rb") as file:
                return file.read(min(limit, os.fstat(file.fileno()).st_size))
        try:
            with pa.input_stream(self._local) as stream:
                return bytes(stream.read(limit))
        except OSError as error:
            raise InputError(f"{self}: cannot be read ({error}). Check that it is whole and readable.") from None

    def open(self) -> IO[bytes]:
        return self._local.open("rb")

    def tail(self, count: int) -> bytes:
        with self._local.open("rb") as file:
            file.seek(max(0, self._local.stat().st_size - count))
            return file.read()

    def write(self, content: bytes) -> None:
        self._local.parent.mkdir(parents=True, exist_ok=True)
        self._local.write_bytes(content)

    def flush(self, deeply: bool = False) -> None:
        if not self.exists():
            return
        below = self._local.rglob("*") if deeply else ()
        for path in (*below, self._local):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot flush a folder
                    raise
            finally:
                os.close(descriptor)

    def make_folder(self) -> None:
        self._local.mkdir(parents=True, exist_ok=True)

    def move_to(self, target: StoragePath) -> None:
        Path(str(target)).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._local, str(target))

    def replace(self, target: StoragePath) -> None:
        self.move_to(target)

    def delete(self) -> None:
        if self._local.is_dir() and not self._local.is_symlink():
            shutil.rmtree(self._local)
        else:
            self._local.unlink(missing_ok=True)

    def copy_to(self, target: StoragePath) -> None:
        if not target.is_local:
            return super().copy_to(target)
        Path(str(target)).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if self._local.is_dir() else shutil.copyfile
        copy(self._local, str(target))


@dataclass(frozen=True)
class InputFile:
    path: StoragePath
    size: int
    modified: int
    is_folder: bool = False  # if so, the size and time summarise the input files in it

    @property
    def stamp(self) -> str:
        """Changes when the file does."""
        return f"{self.path.uri} {self.size} {self.modified}"

    @property
    def in_spark(self) -> list[str]:
        """The values that its rows may have in their `file` column."""
        return self.path.in_spark


def _walk_local(path: Path, hidden: tuple[str, ...], folders_only: bool) -> Iterator[tuple[str, int, int]]:
    if not path.is_dir():
        facts = path.stat(follow_symlinks=path.exists())
        yield f"file:{os.fsencode(path).decode(errors='replace')}", facts.st_size, facts.st_mtime_ns // 10**6
        return
    with os.scandir(path) as entries:
        for entry in entries:
            if not entry.name.startswith(hidden) or (folders_only and entry.is_file()):
                yield from _walk_local(Path(entry.path), hidden, folders_only)


def arrow_path(uri: str) -> str:
    return uri.partition(":")[2].removeprefix("//")


def as_literal(uri: str) -> str:
    """The URI for Spark's readers, which take every path for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


def readable(uri: str) -> str:
    """A file's name for a message, from the escaped URI that Spark reports."""
    return unquote(uri).removeprefix("file://").removeprefix("file:")
