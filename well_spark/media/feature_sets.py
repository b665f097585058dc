"""Describes the feature sets that pretrained models make."""

from well_spark.core.provenance import Extraction, FeatureSet, Sampling
from well_spark.media.checkpoint import Checkpoint, video_input


def of_sound(name: str, checksum: str, of_pictures: Extraction) -> FeatureSet:
    made = of_pictures.model_copy(update={"checksum": checksum, "head": False})
    return FeatureSet(width=0, encoder=name, extraction=made, is_audio=True)


def of_motion(model: Checkpoint, sampling: Sampling) -> FeatureSet:
    frames = video_input(model.folder).frames
    made = Extraction(checksum=model.checksum, sampling=sampling, head=model.reads_text, frames=frames)
    return FeatureSet(width=0, encoder=model.name, extraction=made)
