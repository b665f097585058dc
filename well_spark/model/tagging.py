"""The concepts of files, without Spark."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from io import BytesIO, FileIO
from itertools import chain, starmap
from pathlib import Path
from typing import IO, Any, NamedTuple

from PIL import Image, ImageOps

from well_spark.core.errors import InputError
from well_spark.learning.video import bags
from well_spark.media import MEDIA, extension
from well_spark.model.decisions import Items, decide
from well_spark.model.detectors import Detectors
from well_spark.model.file_features import features_of
from well_spark.model.timelines import as_item, described, timelines


class Tag(NamedTuple):
    concept: str
    probability: float
    score: float
    shows: bool  # the score reaches the concept's threshold
    time: float | None  # of the keyframe that fits best
    start: float | None
    end: float | None
    moments: list[dict[str, Any]]  # every occurrence


def tag_files(
    detectors: Detectors, files: Iterable[Path | bytes | Image.Image], encoder: str | None = None
) -> Iterator[tuple[Path, list[Tag] | str]]:
    """For each file, all concepts from the likeliest down, or else what is wrong with it.

    Bytes and pictures are named by their place among the `files`.
    """
    for path, segments in features_of(detectors, chain.from_iterable(starmap(_opened, enumerate(files))), encoder):
        yield path, segments if isinstance(segments, str) else _tags(detectors, segments)


def leading(tags: Sequence[Tag], count: int) -> list[Tag]:
    """Keeps the likeliest, but first those that occur. A short occurrence may leave a long video's probability low."""
    kept = {tag.concept for tag in sorted(tags, key=lambda tag: not tag.moments)[:count]}
    return [tag for tag in tags if tag.concept in kept]


def _tags(detectors: Detectors, segments: bags.Bags) -> list[Tag]:
    whole, columns = as_item(detectors, segments), range(len(detectors.bias))
    found = decide(detectors, Items(whole))
    facts = zip(
        detectors.concepts, *(one[0].tolist() for one in (found.probability, found.score, found.shows)), strict=True
    )
    present = dict(timelines(detectors, Items(detectors.project(segments)), whole, {0: columns})).get(0, {})
    tags = (Tag(*own, **described(present.get(column))) for column, own in enumerate(facts))
    return sorted(tags, key=lambda tag: -tag.probability)


def _opened(at: int, given: Path | bytes | Image.Image) -> Iterable[tuple[Path, Callable[[], IO[bytes]]]]:
    if isinstance(given, Path):
        return ((path, partial(FileIO, path)) for path in _files_in(given))
    if isinstance(given, Image.Image):  # as a file, it is read as any other: upright, and in sRGB
        ImageOps.exif_transpose(given).save(file := BytesIO(), "TIFF", compression="raw")
        given = file.getvalue()
    return [(Path(str(at)), partial(BytesIO, given))]


def _files_in(path: Path) -> Iterator[Path]:
    """A file itself, or a folder's videos and images, one subfolder at a time."""
    if not path.is_dir():
        yield path
        return
    found = False
    for folder, below, names in os.walk(path):
        below[:] = sorted(name for name in below if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and extension(name) in MEDIA:
                found = True
                yield Path(folder, name)
    if not found:
        raise InputError(f"{path}: no video or image files, such as .mp4 or .jpg. Give a folder that has some.")
