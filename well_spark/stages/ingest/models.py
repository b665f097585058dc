"""Chooses the models of `extract`. An output, or stored detectors, keep theirs until the config names others."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import STORED_DETECTORS
from well_spark.core.errors import InputError
from well_spark.core.provenance import Defaults, Extraction, FeatureSet, Sampling
from well_spark.media import feature_sets
from well_spark.media.checkpoint import (
    DEFAULT_AUDIO_ENCODER,
    DEFAULT_ENCODER,
    DEFAULT_VIDEO_ENCODER,
    Checkpoint,
    find_audio_model,
    find_checkpoint,
    find_image_model,
    find_video_model,
)
from well_spark.stages.ingest.files import FILES


class AudioModel(BaseModel):
    encoder: str
    checksum: str


class Extracted(BaseModel):
    """The details of `keyframes/`."""

    encoder: str | None  # None where all files are sounds
    extraction: Extraction
    sound: AudioModel | None
    motion: FeatureSet | None = None
    # Whether any keyframe has such features.
    has_sound: bool
    has_pictures: bool = True
    has_motion: bool = False
    has_videos: bool = True

    def feature_sets(self) -> list[tuple[FeatureSet, bool]]:
        """One for each model, with whether any keyframe has it. Their widths are 0 until they are pooled."""
        found = []
        if self.encoder:
            found.append((FeatureSet(width=0, encoder=self.encoder, extraction=self.extraction), self.has_pictures))
        if self.sound:
            found.append(
                (feature_sets.of_sound(self.sound.encoder, self.sound.checksum, self.extraction), self.has_sound)
            )
        return [*found, (self.motion, self.has_motion)] if self.motion else found


class Models(NamedTuple):
    extraction: Extraction
    encoder: Checkpoint | None
    audio: Checkpoint | None
    transcriber: Checkpoint | None
    video: Checkpoint | None
    notes: list[str]

    @property
    def checkpoints(self) -> list[Checkpoint | None]:
        return [self.encoder, self.audio, self.transcriber, *([self.video] if self.video else [])]

    def identity(self) -> object:
        """What the keyframes depend on. The models' local paths are no part of it."""
        return self.extraction, [one and (one.name, one.checksum) for one in self.checkpoints]

    def details(self, **has: bool) -> Extracted:
        sound = AudioModel(encoder=self.audio.name, checksum=self.audio.checksum) if self.audio else None
        motion = feature_sets.of_motion(self.video, self.extraction.sampling) if self.video else None
        encoder = self.encoder.name if self.encoder else None
        return Extracted(encoder=encoder, extraction=self.extraction, sound=sound, motion=motion, **has)


class _InUse(NamedTuple):
    """A model's name, False where there is to be none, or None where that is still open."""

    encoder: str | None = None
    extraction: Extraction | None = None
    sound: str | bool | None = None
    motion: str | bool | None = None


def choose_models(job: Job, earlier: Extracted | None) -> Models:
    settings, files, in_use, notes = job.config.extract, job.about(FILES), _in_use(job, earlier), list[str]()
    name = settings.encoder or in_use.encoder or DEFAULT_ENCODER
    encoder = find_image_model(name) if files.has_pictures or in_use.encoder else None
    extraction = _extraction(job, encoder, in_use.extraction)
    if extraction.defaults != Defaults() and files.has_videos and not job.config.detectors:
        notes.append("This output keeps an earlier release's keyframes and sound. `redo=true` makes new ones.")
    if settings.motion is None and in_use.motion is False and files.has_videos and not job.config.detectors:
        notes.append(
            "This output's videos have no motion features. `extract.motion=true` encodes them again with those."
        )

    def optional(key: str, find: Callable[[str], Checkpoint], default: str, is_usual: bool) -> Checkpoint | None:
        wanted = getattr(in_use, key) if getattr(settings, key) is None else getattr(settings, key)
        try:
            return (
                find(wanted if isinstance(wanted, str) else default)
                if wanted or (wanted is None and is_usual)
                else None
            )
        except InputError as error:
            if wanted:
                raise
            notes.append(f"{key.capitalize()} was left out. {error}")
            return None

    hears = (files.has_videos or files.has_sounds) and extraction.defaults.sound
    audio = optional("sound", find_audio_model, DEFAULT_AUDIO_ENCODER, hears)
    video = (
        optional("motion", find_video_model, DEFAULT_VIDEO_ENCODER, True) if files.has_videos or in_use.motion else None
    )
    if not (encoder or audio):
        raise InputError(" ".join([*notes, "All media files are sounds. Set `extract.sound` to an audio model."]))
    if files.has_sounds and not audio:
        notes.append("Files of sound alone were passed over, since there is no audio model. Set `extract.sound=true`.")
    transcriber = find_checkpoint(settings.transcribe, "extract.transcribe") if settings.transcribe else None
    return Models(extraction, encoder, audio, transcriber, video, notes)


def _extraction(job: Job, encoder: Checkpoint | None, in_use: Extraction | None) -> Extraction:
    settings, checksum = job.config.extract, encoder.checksum if encoder else ""
    extraction = Extraction(
        checksum=checksum,
        sampling=Sampling(),
        head=bool(encoder and encoder.reads_text),
        resized_once=True,
        extra_tokens=encoder.extra_tokens if encoder else 0,
    )
    if in_use and in_use.checksum == checksum and (job.config.detectors or not job.config.redo):
        extraction = in_use
    chosen = extraction.defaults.model_dump() | settings.model_dump(exclude_unset=True)
    sampling = Sampling(**{key: chosen[key] for key in Sampling.model_fields})
    size = settings.size or (extraction.size if job.config.detectors else None)
    return extraction.model_copy(update={"sampling": sampling, "size": size})


def _in_use(job: Job, earlier: Extracted | None) -> _InUse:
    if stored := job.read(STORED_DETECTORS):
        made = {one.column: one for one in stored.catalogue.features.kinds if one.extraction}
        pictures = made.get("features") or FeatureSet(width=0)
        sound, motion = ((made[column].encoder if column in made else False) for column in ("sound", "motion"))
        return _InUse(pictures.encoder, pictures.extraction, sound, motion)
    if not earlier:
        return _InUse()
    # Videos that were encoded without motion are encoded again only if the user asks for that.
    motion = earlier.motion.encoder if earlier.motion else False if earlier.has_videos and not job.config.redo else None
    return _InUse(earlier.encoder, earlier.extraction, earlier.sound.encoder if earlier.sound else None, motion)
