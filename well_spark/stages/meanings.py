"""Whether a run's features share a space with words, and what its concepts mean there."""

from collections.abc import Mapping, Sequence

import numpy as np

from well_spark.formats import arrays_in, npz
from well_spark.learning.shared import Meanings
from well_spark.media.meanings import TextSide
from well_spark.provenance import Provenance
from well_spark.stages.job import Job
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import provenance_of

_FOLDER, _FILE = "_work/meanings", "prompts.npz"


def described_features(job: Job) -> Provenance:
    """With each kind's model, which the config may name without a new pooling."""
    provenance = provenance_of(job.output)
    for kind in provenance.kinds:
        kind.model = kind.encoder if kind.extraction and kind.extraction.head else None
    if len(given := [kind for kind in provenance.kinds if not kind.extraction]) == len(job.config.features):
        for kind, source in zip(given, job.config.features, strict=True):
            kind.model = source.model
    return provenance


def meanings_of(job: Job, features: Provenance, phrases: Mapping[str, Sequence[str]]) -> tuple[Meanings, str]:
    """And the model's checksum. Embedded prompts are kept, so that a new concept costs only its own."""
    side = TextSide(features)
    if job.output.current(_FOLDER, checksum := side.checkpoint.checksum):
        stored = arrays_in((job.output.folder(_FOLDER) / _FILE).read())
        side.known = dict(zip(stored["texts"].tobytes().decode().split("\n"), stored["vectors"], strict=True))
    before, meanings = (
        len(side.known),
        side.meanings({name: [" ".join(one.split()) for one in own] for name, own in phrases.items()}),
    )
    if len(side.known) > before:
        draft, texts = job.output.scratch(), np.frombuffer("\n".join(side.known).encode(), np.uint8)
        (draft / _FILE).write(npz(texts=texts, vectors=np.array(list(side.known.values()))))
        job.output.publish(draft, _FOLDER, Manifest(key=checksum))
    return meanings, checksum
