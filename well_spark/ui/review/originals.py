"""An item's own file, in a form that a browser shows."""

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


def opened(place: StoragePath) -> IO[bytes]:
    if place.exists():
        if place.arrow:
            return place.arrow.open_input_file(place.arrow_path)
        if place.size() > MOST_READ_WHOLE:
            raise InputError(f"{place} is over {MOST_READ_WHOLE >> 20} MB, and its store is read only whole.")
        return io.BytesIO(place.read())
    folder, mark, member = place.uri.partition(f".{SHARD}/")
    if mark:
        with opened(place.at(f"{folder}.{SHARD}")) as shard:
            for name, offset, size in members_of(shard):
                if name == member:
                    shard.seek(offset)
                    return io.BytesIO(shard.read(size))
    raise InputError(f"{place} is no longer there.")


def as_picture(place: StoragePath) -> tuple[IO[bytes], str]:
    """With its media type."""
    if kind := _NATIVE.get(extension(place.name)):
        return opened(place), f"image/{kind}"
    with opened(place) as file:
        picture = still(io.BytesIO(file.read()))
    if picture is None:
        raise BrokenFile("not an image")
    picture.save(converted := io.BytesIO(), "JPEG", quality=90)
    return converted, "image/jpeg"


def as_video(place: StoragePath) -> tuple[IO[bytes], str]:
    """Browsers disagree on the times in a video whose clock starts late, so that is left to `as_clip`."""
    from well_spark.media.clips import clock_start  # it needs the `media` extra

    if abs(clock_start(file := opened(place))) > _LATE:
        file.close()
        raise InputError(f"{place} starts late.")
    return file, "video/webm" if extension(place.name) in ("webm", "mkv") else "video/mp4"


def as_clip(place: StoragePath, start: float, end: float) -> tuple[IO[bytes], str]:
    from well_spark.media.clips import clip

    with opened(place) as file:
        return io.BytesIO(clip(file, start, end)), "video/webm"
