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
    return bool(first.extraction or first.model) and all(one.extraction for one in others)


def features_of(
    detectors: Detectors, files: Iterable[tuple[Path, Callable[[], IO[bytes]]]], encoder: str | None = None
) -> Iterator[tuple[Path, bags.Bags | str]]:
    """From files' names and ways to open them, to their segments' features, or else what is wrong."""
    provenance, first = detectors.catalogue.features, detectors.catalogue.features.kinds[0]
    if not (first.extraction or first.model):
        raise InputError(
            f"These detectors were trained on ready features ({first}), which well-spark cannot make from a file. "
            "Train them with `media`, or name their vision-language model as `features.model`."
        )
    require_extra()
    made = {at: one for at, one in enumerate(provenance.kinds) if one is first or one.extraction}
    folders = {one.column: _folder_of(one, encoder if one is first else None) for one in made.values()}
    from well_spark.media.models import ModelChoice, load_models
    from well_spark.media.segments import File, Reader

    extraction = first.extraction or Extraction(checksum="", sampling=Sampling(), head=True)
    choice = ModelChoice(extraction, folders.get("features"), folders.get("sound"), video_encoder=folders.get("motion"))
    opened = (File(path.name, opening, owner=(at, path)) for at, (path, opening) in enumerate(files))
    for (_, path), own in groupby(
        Reader(load_models(choice, best_device())).segments(opened), lambda one: one.file.owner
    ):
        tracks, problem = dict[int, Track](), None
        for segment in own:
            problem = segment.problem
            for at, feature_set in made.items():
                if segment.keyframe and (vector := getattr(segment, feature_set.column)) is not None:
                    if len(vector) != feature_set.width:
                        folder = folders[feature_set.column]
                        raise InputError(f"{folder} gives {len(vector)} values, not {feature_set}. Name that model.")
                    start, end = np.array(segment.keyframe[:2], float)
                    tracks.setdefault(at, Track(most_segments(provenance.width))).add(start, end, vector)
        yield path, problem or timeline([tracks.get(at) for at in range(len(provenance.kinds))], provenance.widths)


def _folder_of(feature_set: FeatureSet, moved_to: str | None = None) -> str:
    checkpoint = _found(moved_to or str(feature_set.encoder if feature_set.extraction else feature_set.model))
    if feature_set.extraction and checkpoint.checksum != feature_set.extraction.checksum:
        raise InputError(
            f"The detectors were trained on {feature_set}, but {checkpoint.name} now has the checksum "
            f"{checkpoint.checksum}. Give that encoder's folder with --encoder, or train again."
        )
    return str(checkpoint.folder)
