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
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    method: Method = "well"
    """WELL, or one of the baselines."""
    loss: Loss = "squared_hinge"
    """The SVM's loss. The plain hinge gets balanced classes, unless `c` is set."""
    c: float | None = Field(default=None, ge=1e-6, le=1e4)
    """The SVM's C. By default each detector chooses its own."""
    iterations: int = Field(default=6, ge=1, le=1000)
    """WELL's iterations, or a baseline's rounds."""
    leave_one_out: bool = True
    """Judge each label by the SVM that the others give. If false, the human labels, or else a fifth of the web
    labels, are held out to choose the iteration."""

    # The rest is for `method: well` alone.

    regulariser: Regulariser = "linear"
    """How a loss becomes a weight: gradually, or all or nothing."""
    curriculum: Curriculum = "confidence"
    """`confidence` puts a better match before a worse one. `matched` puts any match before any negative."""
    age: float | None = Field(default=None, ge=1e-6, le=1e9)
    """The first age, which is the loss at which a label has no weight left. By default it follows the data."""
    age_step: float = Field(default=0.0, ge=0, le=1e9)
    """What each iteration adds to a given `age`."""
    pace_negatives: bool = False
    """Let negatives with a high loss lose weight too."""
    keep_positives: float = Field(default=1.0, gt=0, le=1)
    """Dropout: the share of the positives that one iteration sees."""
    keep_negatives: float = Field(default=1.0, gt=0, le=1)
    """The same for the negatives."""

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
    """How many principal components to train on."""
    relations: bool = True
    """Try features made of the concepts' relations, where data is plentiful."""
    segments: bool = True
    """Learn from a video's segments, and not from their mean."""
    min_matches: PositiveInt = 5
    """A concept with fewer matches, and without three human labels that say yes, is zero-shot or skipped."""
    max_matches: PositiveInt = 50_000
    """A concept learns from at most this many of its most confident matches."""
    background_mb: PositiveFloat = 256
    """The memory for the negative sample, once on each host. It holds at most 2 million items."""
    block_mb: PositiveFloat = 256
    """The memory for one task's matched items."""
    share: float = Field(default=1.0, gt=0, le=1)
    """The share of the training items to learn from."""


class CandidateSettings(BaseModel):
    """How candidate labeling sets are learned from on Spark."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    kind: Literal["partial", "captions", "annotators", "vectors", "keyframes"]
    """What a row's candidates are."""
    kernel: Literal["linear", "rbf"] = "linear"
    """The kernel. `rbf` is approximated with up to 1,000 landmarks."""
    regularisation: PositiveFloat | None = None
    """The weight λ of the squared norm. By default it is chosen on held-out bags."""
    gamma: PositiveFloat | None = None
    """The RBF kernel's γ. By default it is chosen on held-out bags."""
    null_handicap: float | None = Field(default=None, ge=0)
    """What is taken off the null class's score. By default it is chosen on held-out bags."""
    rounds: int = Field(default=8, ge=1, le=1000)
    """The number of training rounds."""
    shard_mb: float = Field(default=64, gt=0, le=1024)
    """The memory for one task's instances."""
