"""Text embeddings of concepts and of everyday words, from a vision-language model."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from well_spark.core.errors import InputError
from well_spark.core.provenance import FeatureSet, Provenance
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.learning.preprocessing.step import ReferenceWords, TextEmbeddings
from well_spark.media import require_extra
from well_spark.media.checkpoint import Checkpoint, find_checkpoint

PROMPTS = ("{}", "this is a photo of {}.", "a photo with {} in the background.")  # a concept need not be the subject
# Only their mean and their spread count, so any broad list would do.
REFERENCE_WORDS = """
    person child crowd face hand wedding party concert football dancing cooking swimming horse cat insect fish
    forest mountain beach field garden snow rain desert leaf rock city street house church bridge room kitchen
    office shop stadium truck ship bicycle railway furniture computer book clothes toy tool bottle fruit meal
    drink sign painting cartoon text statue light shadow pattern fire window machine guitar ball road
""".split()  # noqa: SIM905
_BETWEEN_REPORTS = 512

log = logging.getLogger(__name__)


class TextSide:
    """The text encoders of the models whose embeddings the features are. A text's embeddings lie side by side."""

    def __init__(self, features: Provenance) -> None:
        self._feature_sets = {at: features.kinds[at] for at in features.text_aligned}
        self.known: dict[str, Floats] = {}  # each prompt's embedding, so that none is computed twice

    @cached_property
    def _checkpoints(self) -> list[Checkpoint]:
        require_extra("A vision-language model")
        return [*map(_checkpoint_of, self._feature_sets.values())]

    @property
    def checksum(self) -> str:
        return "".join(one.checksum for one in self._checkpoints)

    def text_embeddings(self, concepts: Mapping[str, Sequence[str]]) -> TextEmbeddings:
        """Embeds each concept from its phrases, and the reference words."""
        reference_words = self.embed({word: [word] for word in REFERENCE_WORDS})
        return TextEmbeddings(
            ReferenceWords([*self._feature_sets], np.array(list(reference_words.values()))), self.embed(concepts)
        )

    def embed(self, phrases: Mapping[str, Sequence[str]]) -> dict[str, Floats]:
        prompts = {name: [prompt.format(one) for one in own for prompt in PROMPTS] for name, own in phrases.items()}
        new = sorted({text for texts in prompts.values() for text in texts} - self.known.keys())
        for start in range(0, len(new), _BETWEEN_REPORTS):
            chunk = new[start : start + _BETWEEN_REPORTS]
            parts = map(partial(_embedded, chunk), self._checkpoints, self._feature_sets.values())
            self.known.update(zip(chunk, np.hstack([*parts]), strict=True))
            if len(new) > _BETWEEN_REPORTS:
                log.info("%d of %d prompts embedded", start + len(chunk), len(new))
        return {name: np.mean([self.known[text] for text in texts], axis=0) for name, texts in prompts.items()}


def _checkpoint_of(feature_set: FeatureSet) -> Checkpoint:
    checkpoint = find_checkpoint(str(feature_set.model), "features.model")
    if not checkpoint.reads_text:
        raise InputError(f"{checkpoint.name} has no text side. Name it as `features.encoder`, not as `features.model`.")
    if feature_set.extraction and feature_set.extraction.checksum != checkpoint.checksum:
        raise InputError(f"{checkpoint.name} has changed since it made the features. Run `well-spark run` again.")
    return checkpoint


def _embedded(texts: Sequence[str], checkpoint: Checkpoint, feature_set: FeatureSet) -> Floats:
    from well_spark.media.encoder import embed_texts  # only now is PyTorch known to be there

    if (vectors := embed_texts(str(checkpoint.folder), texts)).shape[1] != feature_set.width:
        raise InputError(
            f"{feature_set.model} gives {vectors.shape[1]} values, and the features have {feature_set.width}. "
            "Give its image embeddings, as from `get_image_features`, or remove `features.model`."
        )
    return unit(vectors)
