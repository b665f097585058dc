"""Records what made a set of features, so that detectors can refuse features that were made in another way."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_serializer

from well_spark.core.errors import InputError


class Sampling(BaseModel):
    """Which frames of a video are its keyframes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    keyframes: Literal["auto", "interval", "scenes"] = "auto"
    """`auto` takes a keyframe at each cut and every `seconds`, widening to five seconds in a long video. `interval`
    takes one exactly every `seconds`, and `scenes` one after each cut."""
    seconds: Annotated[float, Field(ge=0.01)] = 2.0
    """The time between keyframes."""
    max_keyframes: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The most keyframes of one video, spread evenly."""


class EncodingSettings(Sampling):
    """The keys of `extract` that a `MediaEncoder` has too."""

    size: Annotated[int, Field(ge=16, le=1024)] | None = None
    """The side of the pictures that the encoder sees, in pixels and a multiple of its patch. By default it is the
    encoder's own."""
    exact: bool = False
    """Compute a vision-language model in float32, and decode only on the CPU. Changing it encodes nothing again."""
    device: Literal["auto", "cpu"] = "auto"
    """`cpu` keeps every model off the GPU."""
    batch: Annotated[int, Field(ge=1, le=1024)] | None = None
    """How many pictures are encoded at once. By default it is 16 on a CPU, and up to 256 on a GPU."""


class Defaults(Sampling):
    """The values that one extraction uses for the keys of `extract` that the config leaves unset."""

    sound: bool = True


class Extraction(BaseModel):
    """How `extract` made the features, so that other files can be treated alike."""

    model_config = ConfigDict(frozen=True)

    checksum: str  # of the encoder's files
    sampling: Sampling
    head: bool = False  # a vision-language model's own embedding, not its tokens
    first_token: bool = False  # the first token counts as a class token, even if the model names none
    defaults: Defaults = Defaults()  # stored, so that every file of an output is sampled alike
    resized_once: bool = False  # a still picture goes straight to the encoder's size, not by way of 518 pixels
    size: int | None = None  # of the encoder's square input, in place of its own
    frames: int | None = None  # in each clip, if the encoder is a video model
    extra_tokens: int = 0  # those after the class token that the mean patch leaves out, such as registers

    @model_serializer(mode="wrap")
    def _without_unused_options(self, dump: Any) -> Any:
        """An option that is not in use is neither stored nor part of a fingerprint."""
        optional = ("resized_once", "size", "frames", "extra_tokens")
        return {name: value for name, value in dump(self).items() if value or name not in optional}


class FeatureSet(BaseModel):
    width: int
    encoder: str | None = None
    extraction: Extraction | None = None
    model: str | None = None  # the vision-language model whose embeddings they are
    is_audio: bool = False  # they are features of the media's sound

    @property
    def column(self) -> Literal["features", "sound", "motion"]:
        """Where `keyframes/` holds it, if `extract` made it."""
        return "sound" if self.is_audio else "motion" if self.extraction and self.extraction.frames else "features"

    def __str__(self) -> str:
        checksum = f" (checksum {self.extraction.checksum})" if self.extraction else ""
        size = f" at {self.extraction.size} pixels" if self.extraction and self.extraction.size else ""
        return f"{self.width} values from {self.encoder or self.model or 'an unnamed encoder'}{checksum}{size}"

    def is_like(self, other: "FeatureSet") -> bool:
        """Whether both come from the same encoder. If either side leaves it unnamed, only the widths are compared."""
        if self.extraction and other.extraction:
            ours, theirs = (
                (one.checksum, one.head, one.size, one.extra_tokens) for one in (self.extraction, other.extraction)
            )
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
    def text_aligned(self) -> list[int]:
        """The feature sets that give the zero-shot score: the first with a text side, and that of motion."""
        aligned = [at for at, one in enumerate(self.kinds) if one.model]
        motion = [at for at in aligned if self.kinds[at].column == "motion"]
        return [at for at in aligned if at not in motion][:1] + motion

    @property
    def widths(self) -> list[int]:
        return [feature_set.width for feature_set in self.kinds]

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
