"""The concepts of files, without Spark."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from well_spark.core.errors import InputError
from well_spark.learning.video import bags
from well_spark.media import MEDIA, extension
from well_spark.model.decisions import Items, decide, segment_probabilities
from well_spark.model.detectors import Detectors
from well_spark.model.file_features import segments_of


class Tag(NamedTuple):
    concept: str
    probability: float
    score: float
    shows: bool  # the score reaches the concept's threshold
    time: float | None  # of the keyframe that fits best
    start: float | None
    end: float | None


def tag_files(
    detectors: Detectors, files: Sequence[Path], encoder: str | None = None
) -> Iterator[tuple[Path, list[Tag] | str]]:
    """For each file, all concepts from the likeliest down, or else what is wrong with it."""
    for path, segments in segments_of(detectors, (path for given in files for path in _files_in(given)), encoder):
        yield path, segments if isinstance(segments, str) else _tags(detectors, segments)


def as_item(detectors: Detectors, segments: bags.Bags) -> bags.Bags:
    """The rows that a run would store for it."""
    if detectors.on_segments:
        return detectors.project(segments)
    is_max = detectors.catalogue.features.pooling == "max"
    return detectors.preprocess(np.fmax.reduce(segments.rows) if is_max else bags.means(segments.rows, segments.starts))


def _tags(detectors: Detectors, segments: bags.Bags) -> list[Tag]:
    rows, found = detectors.project(segments), decide(detectors, Items(as_item(detectors, segments)))
    columns = (column[0].tolist() for column in (found.probability, found.score, found.shows))
    moments = zip(*(bags.moment(own, rows.spans) for own in segment_probabilities(detectors, rows, {}).T), strict=True)
    return sorted(map(Tag, detectors.concepts, *columns, *moments), key=lambda tag: -tag.probability)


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
