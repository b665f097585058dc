"""Makes the features that some detectors were trained on from new files, without Spark."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np

from well_spark.core.errors import InputError
from well_spark.core.provenance import Extraction, FeatureSet, Provenance, Sampling
from well_spark.learning.video import bags
from well_spark.learning.video.timelines import Track, most_segments, timeline
from well_spark.media import require_extra
from well_spark.media.checkpoint import find_checkpoint
from well_spark.media.devices import best_device
from well_spark.model.detectors import Detectors

_found = cache(find_checkpoint)  # a service asks for each request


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
