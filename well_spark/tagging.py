"""The concepts of files, without Spark."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from well_spark.config.loading import load_config
from well_spark.decisions import Items, decide, segment_chances
from well_spark.detectors import Detectors
from well_spark.errors import InputError
from well_spark.learning import bags
from well_spark.learning.timelines import Track, most_segments, timeline
from well_spark.media import IMAGES, VIDEOS, extension, require_extra
from well_spark.media.checkpoint import find_checkpoint
from well_spark.provenance import FeatureKind


class Tag(NamedTuple):
    concept: str
    probability: float
    score: float
    shows: bool  # the score reaches the concept's threshold
    time: float | None  # of the keyframe that fits best
    start: float | None
    end: float | None


def find_detectors(location: str) -> Detectors:
    """From a local output folder, or the config that names one."""
    if not Path(location).exists():
        raise InputError(f"{location}: no such file or folder. Give a run's output folder with --detectors.")
    if Path(location).is_file():
        config = load_config(location)
        location = config.detectors.path if config.detectors else config.output
    return Detectors.load(Path(location).expanduser())


def tag_files(
    detectors: Detectors, files: Sequence[Path], encoder: str | None = None
) -> Iterator[tuple[Path, list[Tag] | str]]:
    """For each file, all concepts from the likeliest down, or else what is wrong with it."""
    provenance = detectors.catalogue.features
    pictures, sound = provenance.kinds[0], next((kind for kind in provenance.kinds if kind.is_audio), None)
    if pictures.extraction is None:
        raise InputError(
            f"These detectors were trained on ready features ({pictures}), which well-spark cannot make from a file. "
            "Train them with `media`."
        )
    require_extra()
    models = _folder_of(pictures, encoder), _folder_of(sound) if sound else None
    from well_spark.media.encoder import best_device
    from well_spark.media.segments import File, Reader

    paths = enumerate(path for given in files for path in _files_in(given))
    opened = (File(path.name, partial(FileIO, path), owner=(at, path)) for at, path in paths)
    segments = Reader(pictures.extraction, best_device(), *models).segments(opened)
    for (_, path), own in groupby(segments, lambda segment: segment.file.owner):
        tracks, problem = dict[int, Track](), None
        for _, keyframe, problem, heard, _, seen in own:  # noqa: B007
            for kind, vector in enumerate((seen, heard)):
                if keyframe and vector is not None:
                    start, end = np.array(keyframe[:2], float)
                    tracks.setdefault(kind, Track(most_segments(provenance.width))).add(start, end, vector)
        kinds = [tracks.get(kind) for kind in range(len(provenance.kinds))]
        yield path, problem or _tags(detectors, timeline(kinds, provenance.widths))


def _folder_of(kind: FeatureKind, moved_to: str | None = None) -> str:
    checkpoint = find_checkpoint(moved_to or str(kind.encoder))
    if kind.extraction and checkpoint.checksum != kind.extraction.checksum:
        raise InputError(
            f"The detectors were trained on {kind}, but {checkpoint.name} now has the checksum {checkpoint.checksum}. "
            "Give that encoder's folder with --encoder, or train again."
        )
    return str(checkpoint.folder)


def _tags(detectors: Detectors, segments: bags.Bags) -> list[Tag]:
    rows = item = detectors.project(segments)
    if not detectors.on_segments:
        is_max = detectors.catalogue.features.pooling == "max"
        item = detectors.rows(np.fmax.reduce(segments.rows) if is_max else bags.means(segments.rows, segments.starts))
    found = decide(detectors, Items(item))
    columns = (column[0].tolist() for column in (found.probability, found.score, found.shows))
    moments = zip(*(bags.moment(own, rows.spans) for own in segment_chances(detectors, rows, {}).T), strict=True)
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
            if not name.startswith(".") and extension(name) in VIDEOS | IMAGES:
                found = True
                yield Path(folder, name)
    if not found:
        raise InputError(f"{path}: no video or image files, such as .mp4 or .jpg. Give a folder that has some.")
