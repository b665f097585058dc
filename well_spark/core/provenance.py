"""What made a row of features. Detectors refuse rows that were made otherwise."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_serializer

from well_spark.core.errors import InputError


class Sampling(BaseModel):
    """Which frames of a video are its keyframes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    keyframes: Literal["auto", "interval", "scenes"] = "auto"
    seconds: Annotated[float, Field(ge=0.01)] = 2.0
    max_keyframes: Annotated[int, Field(ge=1, le=1000)] | None = None


class Defaults(Sampling):
    """What the keys of `extract` stand for where they are not set."""

    sound: bool = True


class Extraction(BaseModel):
    """How `extract` made the features, so that other files can be treated alike."""

    model_config = ConfigDict(frozen=True)

    checksum: str  # of the encoder's files
    sampling: Sampling
    head: bool = False  # a vision-language model's own embedding, not its tokens
    first_token: bool = False  # is read as a class token, even if the model names none
    defaults: Defaults = Defaults()  # as they were then, so that new ones encode nothing again
    resized_once: bool = False  # a still picture goes to the encoder's size without a stop at 518 pixels
    size: int | None = None  # of the encoder's square input, in place of its own

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: Any) -> Any:
        """Outputs from before these fields keep their fingerprints, so that nothing of them is made again."""
        return {name: value for name, value in dump(self).items() if value or name not in ("resized_once", "size")}


class FeatureSet(BaseModel):
    width: int
    encoder: str | None = None
    extraction: Extraction | None = None
    model: str | None = None  # the vision-language model whose space they lie in
    is_audio: bool = False  # the sound of media

    def __str__(self) -> str:
        checksum = f" (checksum {self.extraction.checksum})" if self.extraction else ""
        size = f" at {self.extraction.size} pixels" if self.extraction and self.extraction.size else ""
        return f"{self.width} values from {self.encoder or self.model or 'an unnamed encoder'}{checksum}{size}"

    def is_like(self, other: "FeatureSet") -> bool:
        """An encoder that either side leaves unnamed cannot be compared, so there the width must do."""
        if self.extraction and other.extraction:
            ours, theirs = ((made.checksum, made.head, made.size) for made in (self.extraction, other.extraction))
            return (ours, self.width) == (theirs, other.width)
        names = (self.encoder, other.encoder), (self.model, other.model)
        return self.width == other.width and all(ours == theirs for ours, theirs in names if ours and theirs)


class Provenance(BaseModel):
    kinds: list[FeatureSet]
    pooling: str

    @classmethod
    def unnamed(cls, width: int, model: str | None = None) -> "Provenance":
        return cls(kinds=[FeatureSet(width=width, model=model)], pooling="mean")

    @property
    def text_aligned(self) -> int | None:
        """The first kind that shares a space with words."""
        return next((at for at, kind in enumerate(self.kinds) if kind.model), None)

    @property
    def widths(self) -> list[int]:
        return [kind.width for kind in self.kinds]

    @property
    def width(self) -> int:
        return sum(self.widths)


def check_features(trained_on: Provenance, offered: Provenance) -> None:
    if len(trained_on.kinds) != len(offered.kinds) or not all(map(FeatureSet.is_like, trained_on.kinds, offered.kinds)):
        ours, theirs = (" and ".join(map(str, side.kinds)) for side in (trained_on, offered))
        raise InputError(
            f"The detectors were trained on {ours}, but the features are {theirs}. "
            "Extract the features with the detectors' encoder, or train again."
        )
