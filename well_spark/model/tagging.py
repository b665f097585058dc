"""The concepts of files, without Spark."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from well_spark.core.errors import InputError
from well_spark.core.provenance import Extraction, FeatureSet, Provenance, Sampling
from well_spark.learning.video import bags
from well_spark.learning.video.timelines import Track, most_segments, timeline
from well_spark.media import MEDIA, extension, require_extra
from well_spark.media.checkpoint import find_checkpoint
from well_spark.media.devices import best_device
from well_spark.model.decisions import Items, decide, segment_probabilities
from well_spark.model.detectors import Detectors

_found = cache(find_checkpoint)  # a service asks for each request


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


def segments_of(
    detectors: Detectors, files: Iterable[Path], encoder: str | None = None
) -> Iterator[tuple[Path, bags.Bags | str]]:
    return features_of(detectors, ((path, partial(FileIO, path)) for path in files), encoder)


def reads_files(features: Provenance) -> bool:
    """Whether each feature set is one that well-spark can make."""
    first, *others = features.kinds
    return bool(first.extraction or first.model) and all(feature_set.is_audio for feature_set in others)


def features_of(
    detectors: Detectors, files: Iterable[tuple[Path, Callable[[], IO[bytes]]]], encoder: str | None = None
) -> Iterator[tuple[Path, bags.Bags | str]]:
    """From files' names and ways to open them, to their segments' features, or else what is wrong."""
    provenance = detectors.catalogue.features
    pictures, sound = (
        provenance.kinds[0],
        next((feature_set for feature_set in provenance.kinds if feature_set.is_audio), None),
    )
    if not (pictures.extraction or pictures.model):
        raise InputError(
            f"These detectors were trained on ready features ({pictures}), which well-spark cannot make from a file. "
            "Train them with `media`, or name their vision-language model as `features.model`."
        )
    require_extra()
    models = _folder_of(pictures, encoder), _folder_of(sound) if sound else None
    from well_spark.media.models import ModelChoice, load_models
    from well_spark.media.segments import File, Reader

    made = pictures.extraction or Extraction(checksum="", sampling=Sampling(), head=True)
    opened = (File(path.name, opening, owner=(at, path)) for at, (path, opening) in enumerate(files))
    reader = Reader(load_models(ModelChoice(made, *models), best_device()))
    for (_, path), own in groupby(reader.segments(opened), lambda one: one.file.owner):
        tracks, problem = dict[int, Track](), None
        for _, keyframe, problem, heard, _, seen, *_ in own:  # noqa: B007
            for feature_set, vector in enumerate((seen, heard)):
                if keyframe and vector is not None:
                    if len(vector) != provenance.widths[feature_set]:
                        raise InputError(f"{models[0]} gives {len(vector)} values, not {pictures}. Name that model.")
                    start, end = np.array(keyframe[:2], float)
                    tracks.setdefault(feature_set, Track(most_segments(provenance.width))).add(start, end, vector)
        own_tracks = [tracks.get(feature_set) for feature_set in range(len(provenance.kinds))]
        yield path, problem or timeline(own_tracks, provenance.widths)


def _folder_of(feature_set: FeatureSet, moved_to: str | None = None) -> str:
    checkpoint = _found(moved_to or str(feature_set.encoder if feature_set.extraction else feature_set.model))
    if feature_set.extraction and checkpoint.checksum != feature_set.extraction.checksum:
        raise InputError(
            f"The detectors were trained on {feature_set}, but {checkpoint.name} now has the checksum "
            f"{checkpoint.checksum}. Give that encoder's folder with --encoder, or train again."
        )
    return str(checkpoint.folder)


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
