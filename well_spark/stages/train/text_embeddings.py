"""What the concepts mean to the vision-language model whose space the features lie in."""

import numpy as np
from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.core.formats import arrays_in, npz
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.step import TextEmbeddings
from well_spark.media.text_side import TextSide
from well_spark.stages.match.concepts import CONCEPTS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import DESCRIBED
from well_spark.text.concepts import Concept

_FILE = "prompts.npz"


class Embedded(BaseModel):
    checksum: str  # of the model
    phrases: dict[str, list[str]] = {}  # each concept's


def _phrases(job: Job) -> dict[str, list[str]]:
    listed = {concept.name: concept for concept in job.read(CONCEPTS)}
    phrases = {name: listed.get(name, Concept(name)).phrases for name in job.about(LABELS).concepts}
    return {name: [" ".join(one.split()) for one in own] for name, own in phrases.items()}


def _known(job: Job) -> dict[str, Floats]:
    stored = arrays_in((job.folder(TEXT_EMBEDDINGS) / _FILE).read())
    return dict(zip(stored["texts"].tobytes().decode().split("\n"), stored["vectors"], strict=True))


def _embed(job: Build[Embedded]) -> Embedded:
    """Embedded prompts are kept, so that a new concept costs only its own."""
    side, phrases = TextSide(job.read(DESCRIBED)), job.read(_PHRASES)
    side.known = _known(job) if job.earlier and job.earlier.checksum == side.checksum else {}
    side.text_embeddings(phrases)
    texts = np.frombuffer("\n".join(side.known).encode(), np.uint8)
    (job.draft / _FILE).write(npz(texts=texts, vectors=np.array(list(side.known.values()))))
    return Embedded(checksum=side.checksum, phrases=phrases)


_PHRASES = Input("concepts", _phrases)
TEXT_EMBEDDINGS: Artefact[Embedded] = Artefact(
    "_work/meanings",
    "train",
    _embed,
    Embedded,
    parts=(DESCRIBED, _PHRASES),
    when=lambda job: not job.config.detectors and job.read(DESCRIBED).text_aligned,
)


def text_embeddings_of(job: Job) -> TextEmbeddings | None:
    if not job.has(TEXT_EMBEDDINGS):
        return None
    side = TextSide(job.read(DESCRIBED))
    side.known = _known(job)
    return side.text_embeddings(job.about(TEXT_EMBEDDINGS).phrases)
