"""An output on a remote store, read by Arrow where there is no Spark."""

from collections.abc import Iterator

from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType

from well_spark.storage.filesystem import StoragePath
from well_spark.storage.stores import Stores


class ArrowPath(StoragePath):
    def __init__(self, stores: Stores, uri: str, system: FileSystem) -> None:
        super().__init__(stores, uri)
        self._system = system

    def at(self, uri: str) -> "ArrowPath":
        return ArrowPath(self._stores, uri, self._system)

    @property
    def arrow(self) -> FileSystem:
        return self._system

    @property
    def _info(self) -> FileInfo:
        return self._system.get_file_info(self.arrow_path)

    def exists(self) -> bool:
        return bool(self._info.type != FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self._info.type == FileType.Directory)

    def size(self) -> int:
        return sum(size for _, size, _ in self.walk(()))

    def children(self) -> list[StoragePath]:
        found = self._system.get_file_info(FileSelector(self.arrow_path, allow_not_found=True))
        return [self / name for name in sorted(one.base_name for one in found)]

    def walk(self, hidden: tuple[str, ...], folders_only: bool = False) -> Iterator[tuple[str, int, int]]:
        below = FileSelector(self.arrow_path, allow_not_found=True, recursive=True)
        for one in [own] if (own := self._info).is_file else self._system.get_file_info(below):
            rest = one.path[len(self.arrow_path) :]
            if one.is_file and not any(
                part.startswith(hidden) for part in rest.split("/")[: -1 if folders_only else None]
            ):
                yield self.uri + rest, one.size, (one.mtime_ns or 0) // 10**6

    def read(self, limit: int = 2**31 - 16) -> bytes:
        with self._system.open_input_file(self.arrow_path) as file:
            return bytes(file.read(min(limit, file.size())))
