"""A column of pictures or videos: their bytes, their paths, or Hugging Face's struct of both."""

import io
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

from pyarrow.fs import FileInfo, FileSystem, LocalFileSystem
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DataType, StringType, StructType

from well_spark.core.errors import InputError
from well_spark.dataframes.columns import trimmed

LOCAL = "file:"
_URI = re.compile(r"(?s)([a-zA-Z][\w+.-]+):(?://([^/]*))?(/.*)?")
_SAME_SCHEME = {"s3a": "s3", "s3n": "s3"}
_STORES = ("s3", "gs", "hdfs", "abfs", "abfss")


def bytes_and_path(cell: Column, kind: DataType, place: str) -> tuple[Column, Column]:
    """Either may be null. Where a cell has both, its path is only a name."""
    parts: dict[str, tuple[Column, DataType]] = {"bytes": (cell, kind), "path": (cell, kind)}
    if isinstance(kind, StructType):
        parts = {field.name: (cell[field.name], field.dataType) for field in kind.fields}
    content, path = (
        parts[name][0] if name in parts and isinstance(parts[name][1], wanted) else None
        for name, wanted in (("bytes", BinaryType), ("path", StringType))
    )
    if content is None and path is None:
        raise InputError(
            f"{place} is of type {kind.simpleString()}. Give the files' bytes (binary), their paths (string), "
            "or a struct of `bytes` and `path`."
        )
    nothing = F.lit(None)
    return (nothing if content is None else content).cast("binary"), trimmed(
        nothing.cast("string") if path is None else path
    )


def file_system_of(uri: str) -> str:
    """Names the file system that a URI is on, such as `s3://bucket`, or `file:` for the local one."""
    scheme, host, _ = found.groups() if (found := _URI.fullmatch(uri)) else ("file", "", "")
    scheme = _SAME_SCHEME.get(scheme.lower(), scheme.lower())
    return LOCAL if scheme == "file" and not host else f"{scheme}://{host or ''}"


@dataclass(frozen=True)
class CellOpener:
    """Opens cells in a task. A table may come from anywhere, so its paths reach only the named file systems."""

    systems: Mapping[str, tuple[FileSystem, str]]  # by `file_system_of`, each with Arrow's path of its root
    base: str  # the folder that relative paths start from
    setting: str  # that names more file systems

    @classmethod
    def of(cls, named: Sequence[str], base: str, setting: str) -> "CellOpener":
        """A name may end in Arrow's options, as in `s3://bucket?region=eu-west-1`."""
        systems = {}
        for uri, _, options in (one.partition("?") for one in named):
            if (name := file_system_of(uri)) != LOCAL and name.partition(":")[0] not in _STORES:
                raise InputError(f"{setting}: {uri} is no file system. Name {LOCAL} or one of {', '.join(_STORES)}.")
            systems[name] = (LocalFileSystem(), "") if name == LOCAL else FileSystem.from_uri(f"{name}/?{options}")
        return cls(systems, base, setting)

    def find(self, path: str | None) -> tuple[FileSystem, FileInfo]:
        if not path:
            raise OSError(0, "the cell is empty")
        uri = path if path.startswith("/") or _URI.fullmatch(path) else f"{self.base.rstrip('/')}/{path}"
        if (name := file_system_of(uri)) not in self.systems:
            if name.startswith("http"):
                raise OSError(0, "it is a web address, and none is fetched")
            raise OSError(0, f"it is on {name[:80]}, which {self.setting} does not name")
        system, root = self.systems[name]
        below = posixpath.normpath(found[3] or "/" if (found := _URI.fullmatch(uri)) else uri)
        try:
            if (info := system.get_file_info(root.rstrip("/") + below)).is_file:
                return system, info
        except ValueError:  # such as a null character
            pass
        raise OSError(0, "there is no such file")

    def open(self, cell: Mapping[str, Any]) -> IO[bytes]:
        if cell["content"] is not None:
            return io.BytesIO(cell["content"])
        system, info = self.find(cell["path"])
        return io.BufferedReader(system.open_input_file(info.path))
