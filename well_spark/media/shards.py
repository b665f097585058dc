"""Tar shards, as webdataset and img2dataset write them. They are read in place, and nothing is unpacked."""

import tarfile
from collections.abc import Iterator
from typing import IO

from well_spark.media.pictures import BrokenFile

_BLOCK = tarfile.BLOCKSIZE


def members_of(file: IO[bytes]) -> Iterator[tuple[str, int, int]]:
    """Yields each whole member's name, offset and size. It then raises `BrokenFile` if any part was damaged."""

    def is_padding(offset: int) -> bool:
        file.seek(offset)
        return file.read(_BLOCK) == bytes(_BLOCK)

    size, end, is_whole = file.seek(0, 2), 0, True
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True, errors="replace") as archive:
            for member in archive:  # tarfile silently skips a damaged header
                is_whole &= member.offset == end or bool(archive.pax_headers) or is_padding(end)
                end = archive.offset
                if member.offset_data + member.size > size:
                    raise tarfile.ReadError
                if member.isreg() and not member.issparse():
                    yield member.name.removeprefix("./").lstrip("/"), member.offset_data, member.size
    except tarfile.TarError:
        is_whole = False
    if not (is_whole and is_padding(end)):
        raise BrokenFile("not a whole tar file (its whole members were read)")
