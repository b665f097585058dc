"""Serves an item's original file in a form that a browser shows. Each `as_` function also returns the media type."""

import io
from typing import IO

from well_spark.core.errors import InputError
from well_spark.media import SHARD, extension
from well_spark.media.pictures import BrokenFile, still
from well_spark.media.shards import members_of
from well_spark.storage.filesystem import StoragePath

MOST_READ_WHOLE = 2**27  # bytes, where Arrow does not reach the store
_NATIVE = {"jpg": "jpeg", "jfif": "jpeg"} | {kind: kind for kind in ("jpeg", "png", "webp", "avif", "bmp")}
_LATE = 0.25  # seconds


def opened(path: StoragePath) -> IO[bytes]:
    if path.exists():
        if path.arrow:
            return path.arrow.open_input_file(path.arrow_path)
        if path.size() > MOST_READ_WHOLE:
            raise InputError(f"{path} is over {MOST_READ_WHOLE >> 20} MB, and its store is read only whole.")
        return io.BytesIO(path.read())
    folder, separator, member = path.uri.partition(f".{SHARD}/")
    if separator:
        with opened(path.at(f"{folder}.{SHARD}")) as shard:
            for name, offset, size in members_of(shard):
                if name == member:
                    shard.seek(offset)
                    return io.BytesIO(shard.read(size))
    raise InputError(f"{path} is no longer there.")


def as_picture(path: StoragePath) -> tuple[IO[bytes], str]:
    if kind := _NATIVE.get(extension(path.name)):
        return opened(path), f"image/{kind}"
    with opened(path) as file:
        picture = still(io.BytesIO(file.read()))
    if picture is None:
        raise BrokenFile("not an image")
    picture.save(converted := io.BytesIO(), "JPEG", quality=90)
    return converted, "image/jpeg"


def as_video(path: StoragePath) -> tuple[IO[bytes], str]:
    """Browsers disagree on the times in a video whose clock starts late, so that is left to `as_clip`."""
    from well_spark.media.clips import clock_start  # it needs the `media` extra

    if abs(clock_start(file := opened(path))) > _LATE:
        file.close()
        raise InputError(f"{path} starts late.")
    return file, "video/webm" if extension(path.name) in ("webm", "mkv") else "video/mp4"


def as_clip(path: StoragePath, start: float, end: float) -> tuple[IO[bytes], str]:
    from well_spark.media.clips import clip

    with opened(path) as file:
        return io.BytesIO(clip(file, start, end)), "video/webm"
