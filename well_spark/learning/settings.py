"""The choices that define how detectors are trained."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

LEARNER_VERSION = 11  # raised when the same input and settings come to give other detectors
QUESTIONS = 10  # for each concept, in one round

Method = Literal["well", "batch", "spl", "adaboost", "hard_negatives", "baby_learning"]
Loss = Literal["squared_hinge", "hinge"]
Regulariser = Literal["linear", "binary"]
Curriculum = Literal["confidence", "matched", "none"]

_FOR_WELL = ("regulariser", "curriculum", "age", "age_step", "pace_negatives", "keep_positives", "keep_negatives")
_FOR_ROUNDS = ("iterations",)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Method = "well"
    # The SVM's loss. The plain hinge gets balanced classes, unless c is given.
    loss: Loss = "squared_hinge"
    # The SVM's C. Unset, each detector chooses its own without true labels.
    c: float | None = Field(default=None, ge=1e-6, le=1e4)
    # WELL's iterations, or a baseline's rounds. Held-out labels choose the one that each detector keeps.
    iterations: int = Field(default=6, ge=1, le=1000)
    # Judge each label by the SVM that the others give. If false, losses are in-sample, and trusted
    # labels, or else a fifth of the web labels, stay out of training to choose the iteration.
    leave_one_out: bool = True

    # The rest is for `method: well` alone.

    # How a loss becomes a weight: gradually (linear), or all or nothing (binary).
    regulariser: Regulariser = "linear"
    # confidence: a better match comes before a worse one. matched: any match comes before any negative.
    curriculum: Curriculum = "confidence"
    # The first age: the loss at which a sample has no weight left. Unset, it follows the labels' precision.
    age: float | None = Field(default=None, ge=1e-6, le=1e9)
    # What each iteration adds to a given age.
    age_step: float = Field(default=0.0, ge=0, le=1e9)
    # Let negatives with a high loss lose weight too.
    pace_negatives: bool = False
    # Dropout: the shares of positives and of negatives that one iteration sees.
    keep_positives: float = Field(default=1.0, gt=0, le=1)
    keep_negatives: float = Field(default=1.0, gt=0, le=1)

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if self.age is None and (self.age_step or self.pace_negatives):
            raise ValueError("age_step and pace_negatives work on a given age. Set age too, for example to 1")
        if self.curriculum == "matched" and not self.pace_negatives:
            raise ValueError("curriculum matched orders the negatives. Set pace_negatives and age too")
        return self

    def ignored(self) -> str | None:
        """A note on the options that were changed, though the method has no use for them."""
        unused = () if self.method == "well" else _FOR_WELL + (_FOR_ROUNDS if self.method == "batch" else ())
        changed = [f"`{name}`" for name in unused if getattr(self, name) != Settings.model_fields[name].default]
        return f"The method {self.method} does not use {', '.join(changed)}. Remove them." if changed else None


class TrainSettings(Settings):
    """Those of one detector, and how much of a collection all of them learn from."""

    dimensions: PositiveInt = 256
    relations: bool = True  # where data is plentiful, try a non-linear map of the concepts' relations
    segments: bool = True  # where keyframes have times, learn from them and not from their mean
    min_matches: PositiveInt = 5
    max_matches: PositiveInt = 50_000
    background_mb: PositiveFloat = 256
    block_mb: PositiveFloat = 256  # for one task's matched items, where tasks train
    share: float = Field(default=1.0, gt=0, le=1)  # of the training items


class CandidateSettings(BaseModel):
    """How candidate labeling sets are learned from on Spark."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Literal["partial", "captions", "annotators", "vectors", "keyframes"]
    kernel: Literal["linear", "rbf"] = "linear"
    regularisation: PositiveFloat | None = None
    gamma: PositiveFloat | None = None
    null_handicap: float | None = Field(default=None, ge=0)
    rounds: int = Field(default=8, ge=1, le=1000)
    shard_mb: float = Field(default=64, gt=0, le=1024)
