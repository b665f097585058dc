"""Text embeddings of concepts and of everyday words, from a vision-language model."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from well_spark.core.errors import InputError
from well_spark.core.provenance import Provenance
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
    """The text encoder of the vision-language model whose image embeddings the features are."""

    def __init__(self, features: Provenance) -> None:
        assert features.text_aligned is not None
        self._at, self._feature_set = features.text_aligned, features.kinds[features.text_aligned]
        self.known: dict[str, Floats] = {}  # each prompt's embedding, so that none is computed twice

    @cached_property
    def checkpoint(self) -> Checkpoint:
        require_extra("A vision-language model")
        checkpoint, extraction = (
            find_checkpoint(str(self._feature_set.model), "features.model"),
            self._feature_set.extraction,
        )
        if not checkpoint.reads_text:
            raise InputError(
                f"{checkpoint.name} has no text side. Name it as `features.encoder`, not as `features.model`."
            )
        if extraction and extraction.checksum != checkpoint.checksum:
            raise InputError(f"{checkpoint.name} has changed since it made the features. Run `well-spark run` again.")
        return checkpoint

    def text_embeddings(self, concepts: Mapping[str, Sequence[str]]) -> TextEmbeddings:
        """Embeds each concept from its phrases, and the reference words."""
        reference_words = self.embed({word: [word] for word in REFERENCE_WORDS})
        return TextEmbeddings(ReferenceWords(self._at, np.array(list(reference_words.values()))), self.embed(concepts))

    def embed(self, phrases: Mapping[str, Sequence[str]]) -> dict[str, Floats]:
        prompts = {name: [prompt.format(one) for one in own for prompt in PROMPTS] for name, own in phrases.items()}
        new = sorted({text for texts in prompts.values() for text in texts} - self.known.keys())
        for start in range(0, len(new), _BETWEEN_REPORTS):
            folder, chunk = str(self.checkpoint.folder), new[start : start + _BETWEEN_REPORTS]
            from well_spark.media.encoder import embed_texts  # only now is PyTorch known to be there

            self.known.update(zip(chunk, unit(embed_texts(folder, chunk)), strict=True))
            if len(new) > _BETWEEN_REPORTS:
                log.info("%d of %d prompts embedded", start + len(chunk), len(new))
        found = {name: np.mean([self.known[text] for text in texts], axis=0) for name, texts in prompts.items()}
        if found and (width := len(next(iter(found.values())))) != self._feature_set.width:
            raise InputError(
                f"{self._feature_set.model} gives {width} values, and the features have {self._feature_set.width}. "
                "Give its image embeddings, as from `get_image_features`, or remove `features.model`."
            )
        return found
