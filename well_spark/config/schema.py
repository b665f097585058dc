"""Every config key, with its default."""

import re
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from well_spark.config.sources import (
    ConceptSource,
    FeatureSource,
    FolderSource,
    MediaSource,
    MetadataSource,
    SubtitleSource,
    TableSource,
)
from well_spark.core.errors import InputError
from well_spark.core.provenance import EncodingSettings
from well_spark.learning.settings import QUESTIONS, CandidateSettings, Method, TrainSettings
from well_spark.text.settings import Location, MatchSettings, Section

Share = Annotated[float, Field(ge=0, le=1)]


class ExtractConfig(EncodingSettings, Section):
    encoder: Location | None = None
    """The image model, as a Hugging Face name or a folder. By default it is the one that the output or the detectors
    were made with, or else `google/siglip2-base-patch16-224`."""
    sound: Annotated[bool | Location | None, Field(union_mode="left_to_right")] = None
    """The audio model, or false. By default it is `openai/whisper-tiny`."""
    motion: Annotated[bool | Location | None, Field(union_mode="left_to_right")] = None
    """The video model, or false. By default it is `microsoft/xclip-base-patch32`."""
    transcribe: Location | None = None
    """A Whisper model that transcribes videos without subtitles, such as `openai/whisper-base`."""
    merge_copies: bool = True
    """Files with equal bytes are one item, under the shortest name."""
    max_set_aside: Share = 0.5
    """The share of media or subtitle files that may be broken. Downloads often are."""


class PoolConfig(Section):
    method: Literal["mean", "max"] = "mean"
    """How an item's keyframes become one vector."""


class ScoreConfig(Section):
    items: Literal["test", "all"] = "test"
    """Which items `scores/` holds. Without a test split it holds all."""
    top_per_concept: PositiveInt | None = None
    """Keep only so many of each concept's best items."""
    top_per_item: PositiveInt | None = None
    """Keep only so many of each item's likeliest concepts."""
    min_score: float | None = None
    """Keep only the rows that reach this score."""
    min_probability: Share | None = None
    """Keep only the rows that reach this probability."""


class ExportConfig(Section):
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Export the most tags that are, together, this often right, such as 0.9."""
    doubtful: Location | None = None
    """A file for the tags that fall short of that."""
    short_sidecars: bool = False
    """Name sidecars `NAME.xmp`, as Lightroom does, and not `NAME.jpg.xmp`."""

    @model_validator(mode="after")
    def _doubtful_needs_precision(self) -> "ExportConfig":
        if self.doubtful and not self.precision:
            raise ValueError("`doubtful` lists the tags that fall short of `precision`. Set that too, as to 0.9")
        return self


class ReportConfig(Section):
    enabled: bool = True
    """Whether `run` writes the report."""
    pictures_mb: Annotated[float, Field(ge=0, le=300)] = 30
    """The report's room for pictures."""


class ReviewConfig(Section):
    questions: Annotated[int, Field(ge=1, le=500)] = QUESTIONS
    """How many questions a concept gets in one round."""


class JudgeConfig(Section):
    model: Location
    """The model's name on the server. Without `url`, it is a Hugging Face name or a folder, and runs on the driver."""
    url: Location | None = None
    """The address of an OpenAI-compatible server."""
    answers: Annotated[int, Field(ge=1, le=1000)] = 30
    """The most answers for each concept."""
    parallel: Annotated[int, Field(ge=1, le=64)] = 4
    """How many calls the server gets at once."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    """How long a call may be silent."""

    @field_validator("url")
    @classmethod
    def _is_plain_address(cls, url: str | None) -> str | None:
        if url and not (re.fullmatch(r"https?://[!-~]+", url) and urlsplit(url).hostname and urlsplit(url).port != 0):
            raise ValueError("give a whole address, such as http://localhost:8000/v1")
        if url and "@" in urlsplit(url).netloc:
            raise ValueError("leave the credentials out, and put the key in WELL_SPARK_JUDGE_KEY")
        return url


class CompareConfig(Section):
    methods: Annotated[list[Method], Field(min_length=1)] = list(get_args(Method))
    """The values of `train.method` to compare. Each is tested against the first."""
    sizes: list[Annotated[float, Field(gt=0, le=1)]] = []
    """Shares of the training items, such as `[0.1, 1]`, on which to set web labels against true ones. Only this study
    trains on `truth`, and never on test items."""


class CandidatesConfig(CandidateSettings):
    bags: TableSource | None = None
    """A table of `id`, `candidates` and `bag`."""
    links: TableSource | None = None
    """A table of `id`, `other` and `label`, where 1 is must-link and 0 is cannot-link."""

    @model_validator(mode="after")
    def _tables_fit_the_kind(self) -> "CandidatesConfig":
        if (self.bags is None) != (self.kind == "keyframes"):
            raise ValueError("every kind needs `bags`, but for keyframes, whose names are the matched concepts")
        if self.links and self.kind != "partial":
            raise ValueError("`links` go with `kind: partial`")
        return self


class MlflowConfig(Section):
    enabled: bool = True
    """Whether runs are logged."""
    tracking_uri: Location | None = None
    """By default `MLFLOW_TRACKING_URI`, or else `sqlite:///mlflow.db`."""
    registry_uri: Location | None = None
    """By default `MLFLOW_REGISTRY_URI`, or else the tracking store."""
    experiment: Location = "well-spark"
    """The experiment's name. On Databricks it is a path in the workspace."""
    run_name: str | None = None
    """By default the method or the command."""
    wait_seconds: PositiveFloat = 60
    """How long a finished run waits for MLflow."""
    model: Annotated[str, Field(pattern=r"^[\w.\- ]+$")] | None = None
    """The name to register the detectors under."""
    alias: Annotated[str, Field(pattern=r"^[\w\-]+$")] = "champion"
    """The alias that moves to a version which is no worse than its holder."""

    @field_validator("alias")
    @classmethod
    def _not_reserved(cls, alias: str) -> str:
        if re.fullmatch(r"(?i)latest|v\d+", alias):
            raise ValueError("MLflow keeps that name for itself. Choose another, such as champion")
        return alias


class Config(Section):
    output: Location
    """The folder for all results."""
    metadata: MetadataSource | None = None
    """A table of `id`, any of `title`, `description` and `tags`, and optionally `split` and `uploader`."""
    features: list[FeatureSource] = []
    """Ready features, or a list of several feature sets."""
    media: MediaSource | None = None
    """Video, image and sound files, or a table of them."""
    pictures: MediaSource | None = None
    """Images to show beside ready `features`, named by id, in any form that `media` takes."""
    subtitles: SubtitleSource | None = None
    """WebVTT and SRT files that are not beside the media, named by id."""
    concepts: ConceptSource | None = None
    """The concept file."""
    labels: TableSource | None = None
    """A table of `id`, `concept` and `score`, in place of matching. Only the scores' order counts, and 0 is no
    label."""
    trusted: TableSource | None = None
    """Human labels to train on: a table of `id`, `concept` and `label`."""
    truth: TableSource | None = None
    """A table of the true pairs of `id` and `concept`, optionally with `label`. Only evaluation reads it."""
    exclude: TableSource | None = None
    """A table of the `id` of each item to take down."""
    detectors: FolderSource | None = None
    """The folder of stored detectors, to score with in place of training."""
    extract: ExtractConfig = ExtractConfig()
    match: MatchSettings = MatchSettings()
    pool: PoolConfig = PoolConfig()
    train: TrainSettings = TrainSettings()
    score: ScoreConfig = ScoreConfig()
    export: ExportConfig = ExportConfig()
    report: ReportConfig = ReportConfig()
    review: ReviewConfig = ReviewConfig()
    judge: JudgeConfig | None = None
    compare: CompareConfig = CompareConfig()
    candidates: CandidatesConfig | None = None
    mlflow: MlflowConfig = MlflowConfig()
    spark: dict[Annotated[str, Field(pattern=r"^spark\.")], str] = {}
    """Spark's own settings, such as `{spark.driver.memory: 8g}`. Options of spark-submit win over them."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The same seed and inputs give the same results."""
    max_set_aside: Share = 0.01
    """The share of a table's new rows that may be unreadable."""
    redo: bool = False
    """Redo every stage, and keep nothing from earlier runs."""

    @field_validator("features", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @model_validator(mode="before")
    @classmethod
    def _default_metadata(cls, values: Any) -> Any:
        """Without `metadata` or `labels`, the text comes from yt-dlp's records or from the subtitles."""
        if isinstance(values, dict) and values.get("concepts") and not any(map(values.get, ("metadata", "labels"))):
            for key, format_name in (("media", "ytdlp"), ("subtitles", "subtitles")):
                source = values.get(key)
                if isinstance(path := source.get("path") if isinstance(source, dict) else source, str) and path:
                    return values | {"metadata": {"path": path, "format": format_name}}
        return values

    @property
    def has_features(self) -> bool:
        return bool(self.features or self.media)

    @property
    def may_be_zero_shot(self) -> bool:
        """Whether the features may share an embedding space with text, so that concepts need no matches."""
        return bool(self.media) or any(source.model for source in self.features)

    def missing(self, key: str, purpose: str) -> InputError:
        return InputError(f"The config has no `{key}`, which {purpose} needs. Add `{key}: {{path: ...}}`.")
