"""Which pretrained models `extract` uses, and how they reach the executors."""

import tarfile
from pathlib import Path
from typing import NamedTuple

from well_spark.errors import InputError
from well_spark.media.checkpoint import DEFAULT_ENCODER, DEFAULT_LISTENER, Checkpoint, find_checkpoint
from well_spark.provenance import READING, Extraction, Sampling
from well_spark.spark import cluster
from well_spark.stages.detectors import load_detectors
from well_spark.stages.job import Job
from well_spark.storage.keyframes import NAME

_FIRST_DEFAULT, _FIRST_SAMPLING = "facebook/dinov2-small", Sampling(keyframes="interval", max_keyframes=64)


class Models(NamedTuple):
    encoder: Checkpoint
    made: Extraction
    listener: Checkpoint | None
    transcriber: Checkpoint | None
    notes: list[str]


def choose_models(job: Job, has_videos: bool) -> Models:
    """Stored detectors, or else the output's keyframes, keep their models and read-out until others are named."""
    settings, notes = job.config.extract, []
    name, made, sound = _earlier(job)
    encoder = find_checkpoint(settings.encoder or name or DEFAULT_ENCODER)
    sampling, head, reading = settings.sampling(), encoder.reads_text, READING
    if made and made.checksum == encoder.checksum and (job.config.detectors or not job.output.redo):
        head, reading = made.head, made.reading
    if reading == 1:
        sampling = _FIRST_SAMPLING.model_copy(
            update=settings.model_dump(include={*Sampling.model_fields}, exclude_unset=True)
        )
        if has_videos and not job.config.detectors:
            notes.append(
                "This output keeps an earlier release's keyframes: few for a long video, and no sound. "
                "`redo=true` extracts anew."
            )
    listener, wanted = None, sound if settings.sound is None else settings.sound
    if wanted is None and has_videos and reading > 1:
        try:
            listener = find_checkpoint(DEFAULT_LISTENER, "extract.sound")
        except InputError as error:
            notes.append(f"Sound was left out. {error}")
    elif wanted:
        listener = find_checkpoint(DEFAULT_LISTENER if wanted is True else wanted, "extract.sound")
    transcriber = find_checkpoint(settings.transcribe, "extract.transcribe") if settings.transcribe else None
    made = Extraction(checksum=encoder.checksum, sampling=sampling, head=head, reading=reading)
    return Models(encoder, made, listener, transcriber, notes)


def _earlier(job: Job) -> tuple[str | None, Extraction | None, str | bool | None]:
    """The encoder, its read-out, and the model of sound or false; None for what is still open."""
    if job.config.detectors:
        pictures, *others = load_detectors(job).catalogue.features.kinds
        sound = next((kind.encoder for kind in others if kind.is_sound), False)
        return pictures.encoder if pictures.extraction else None, pictures.extraction, sound
    earlier = job.output.manifest(NAME)
    if earlier and "extraction" in earlier.details:
        heard = earlier.details.get("sound")
        return earlier.details["encoder"], Extraction(**earlier.details["extraction"]), heard and heard["encoder"]
    # An unfinished extraction of format 1 does not name its encoder.
    return _FIRST_DEFAULT if earlier and earlier.format_version == 1 else None, None, None


def ship(job: Job, checkpoint: Checkpoint) -> cluster.Sent:
    """Executors get the model from the driver, and so need no way to the hub."""
    if cluster.is_one_process(job.spark):
        return cluster.Sent(str(checkpoint.folder))

    def pack(target: Path) -> None:
        with tarfile.open(target, "w", dereference=True) as archive:
            for path in checkpoint.files:
                archive.add(path, path.name)

    return cluster.send(job.spark, f"encoder-{checkpoint.checksum}.tar", pack, is_archive=True)
