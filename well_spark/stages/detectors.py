"""A job's detectors, trained or stored, and whether its features are what they were trained on."""

from well_spark.detectors import FILES, Detectors, from_files, opening
from well_spark.errors import InputError, RunError
from well_spark.learning.profile import SHIFTED, compare, profile
from well_spark.provenance import check_features
from well_spark.stages.job import Job
from well_spark.stages.meanings import described_features
from well_spark.storage.commits import UNFINISHED
from well_spark.storage.filesystem import Place
from well_spark.storage.pooled import first_rows, table_of

_SHIFTED = (
    "The features differ much from those that the detectors were trained on. Check that they were extracted, "
    "normalised and pooled alike."
)


def detectors_folder(job: Job) -> Place:
    if job.config.detectors is None:
        job.output.require("detectors")
        return job.output.folder("detectors")
    folder = job.session.at(job.config.detectors.path)
    folder = folder / "detectors" if (folder / "detectors").exists() else folder
    if (folder / UNFINISHED).exists():
        raise RunError(f"{folder}: a run is replacing these detectors. Let it end, or run it again.")
    if not (folder / "detectors.json").exists():
        raise InputError(f"{folder}: no detectors here. Point `detectors.path` at a run's `detectors` folder.")
    return folder


def load_detectors(job: Job) -> Detectors:
    folder = detectors_folder(job)
    with opening(folder):
        return from_files({name: (folder / name).read() for name in FILES}, folder)


def check_fit(job: Job, detectors: Detectors) -> list[str]:
    """Refuses features that the detectors were not trained on, and notes those that are in doubt."""
    described, pooled = described_features(job), job.output.require("features").facts
    check_features(trained_on := detectors.catalogue.features, described)
    if trained_on.pooling != described.pooling and pooled["keyframes"] > pooled["items"] and not detectors.on_segments:
        raise InputError(
            f"The detectors were trained on keyframes that were pooled by their {trained_on.pooling}. "
            f"Set `pool.method: {trained_on.pooling}`, or train again."
        )
    table = table_of(job.output, detectors.on_segments)
    if job.config.detectors is None or detectors.profile is None or detectors.on_segments != bool(table.segments):
        return []
    rows = first_rows(job.output.folder(table.name), described.width)
    found = compare(detectors.profile, profile(rows, described.widths))
    is_named = all(one.extraction or one.encoder or one.model for one in (*trained_on.kinds, *described.kinds))
    if found.is_foreign and not is_named:
        raise InputError(
            "The features' statistics are unrelated to those that the detectors were trained on, as if another "
            "extractor had made them. Extract them as for training, or train again. If it is the same one, name it "
            "on both sides as `features.encoder`."
        )
    return [_SHIFTED] if found.is_foreign or found.shift > SHIFTED else []
