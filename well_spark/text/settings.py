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
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class FieldWeights(Section):
    """What one mention counts for. Descriptions and speech wander from the subject more than titles and tags do."""

    title: NonNegativeFloat = 1.0
    description: NonNegativeFloat = 0.6
    tags: NonNegativeFloat = 1.0
    speech: NonNegativeFloat = 0.6


class MatchSettings(Section):
    fields: FieldWeights = FieldWeights()
    wordnet: Annotated[bool | Location, Field(union_mode="left_to_right")] = True  # or its folder
    embeddings: Location | None = None  # a model hub name or a folder
    text_model: Annotated[bool | Location, Field(union_mode="left_to_right")] = True  # for other languages; likewise
    topics: NonNegativeInt = 64
    fill_below: NonNegativeInt = 30
