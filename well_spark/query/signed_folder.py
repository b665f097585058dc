"""Exports a text file for each item into a folder that may also hold the user's own files.

Each file carries a checksum of its name and content. Only a file whose checksum still holds is replaced or removed.
All that is remembered lies on the disk, so memory does not grow with the number of files.
"""

import os
import re
import shutil
import tempfile
import unicodedata
from hashlib import sha256
from pathlib import Path
from typing import Self

SIGNATURE = f"Written by well-spark, checksum {'0' * 16}"  # the text that is added must hold it
_SIGNED = re.compile(rb"(.*Written by well-spark, checksum )([0-9a-f]{16})(.*)", re.S)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*~]|^\.')
_MOST_NAME_BYTES, _MOST_FILE_BYTES = 200, 2**28


class SignedFolder:
    """As a context manager, it changes the folder only if the block ends without an error."""

    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self._suffix = path, suffix

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        self._work = Path(tempfile.mkdtemp(prefix=".well-spark-", dir=self.path))
        self._drafts, self._taken = self._work / "drafts", self._work / "taken"
        self._drafts.mkdir()
        self._taken.mkdir()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            shutil.rmtree(self._work)

    def add(self, item: str, text: str) -> bool:
        """Returns False, and writes nothing, if a file of the user's has the item's name."""
        path = self.path / f"{self._stem(item)}{self._suffix}"
        if os.path.lexists(path) and not _is_signed(path):
            return False
        (self._drafts / path.name).write_bytes(_signed(path.name, text.encode()))
        return True

    def _stem(self, item: str) -> str:
        """An id that is no file name, or that differs from an earlier one only in case, gets a hash after a tilde."""
        stem = _UNSAFE.sub("_", item).encode()[:_MOST_NAME_BYTES].decode(errors="ignore")
        marker = self._taken / sha256(unicodedata.normalize("NFD", item).casefold().encode()).hexdigest()
        if stem != item or marker.exists():
            return f"{stem}~{sha256(item.encode()).hexdigest()[:12]}"
        marker.touch()
        return stem

    def _commit(self) -> None:
        """An earlier export's file must go if its item has no occurrence now, or was taken down."""
        with os.scandir(self.path) as entries:
            for path in (Path(entry) for entry in entries if entry.name.endswith(self._suffix)):
                if not (self._drafts / path.name).exists() and _is_signed(path):
                    path.unlink()
        with os.scandir(self._drafts) as entries:
            for entry in entries:
                Path(entry).replace(self.path / entry.name)


def _signed(name: str, content: bytes) -> bytes:
    """Returns the content with its checksum put right, or nothing if it has no place for one."""
    if not (parts := _SIGNED.match(content)):
        return b""
    key = os.fsencode(unicodedata.normalize("NFC", name))
    return parts[1] + sha256(key + parts[1] + parts[3]).hexdigest()[:16].encode() + parts[3]


def _is_signed(path: Path) -> bool:
    if path.is_symlink() or not (path.is_file() and 0 < path.stat().st_size < _MOST_FILE_BYTES):
        return False
    return (content := path.read_bytes()) == _signed(path.name, content)
