"""The choices that define how text is matched."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

Location = Annotated[str, Field(min_length=1)]
TEXT_FIELDS = ("title", "description", "tags")
SPEECH = "speech"  # a fourth field, of timed cues
MAX_CONCEPTS = 100_000
MAX_GROUPED = 10_000  # concepts; their scores are held together
MAX_IN_TREES = 30_000  # likewise
MAX_DEPTH = 20  # levels of a path


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )


class FieldWeights(Section):
    """What one mention counts for. Descriptions and speech wander from the subject more than titles and tags do."""

    title: NonNegativeFloat = 1.0
    """What a mention in the title counts for. With 0, a field is ignored."""
    description: NonNegativeFloat = 0.6
    """The same for the description."""
    tags: NonNegativeFloat = 1.0
    """The same for the tags."""
    speech: NonNegativeFloat = 0.6
    """The same for subtitles."""


class MatchSettings(Section):
    fields: FieldWeights = FieldWeights()
    """What a mention in each field counts for."""
    wordnet: Annotated[bool | Location, Field(union_mode="left_to_right")] = True
    """Whether WordNet adds narrower terms, or its `dict` folder. It is looked for in `/usr/share/wordnet` and
    `WNSEARCHDIR`."""
    embeddings: Location | None = None
    """A model that finds words of like meaning, such as `Xenova/all-MiniLM-L6-v2`. It needs `onnx/model.onnx`,
    `tokenizer.json` and the `embeddings` extra."""
    text_model: Annotated[bool | Location, Field(union_mode="left_to_right")] = True
    """The model for texts in other languages. True is `sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2`.
    A model that you name is used for any language."""
    topics: NonNegativeInt = 64
    """The number of latent topics, or 0 for none."""
    fill_below: NonNegativeInt = 30
    """Translations and words of like meaning are sought for concepts with fewer matches than this."""
