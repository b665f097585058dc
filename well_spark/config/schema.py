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
from well_spark.core.provenance import Sampling
from well_spark.learning.settings import QUESTIONS, CandidateSettings, Method, TrainSettings
from well_spark.text.settings import Location, MatchSettings, Section

Share = Annotated[float, Field(ge=0, le=1)]


class ExtractConfig(Sampling, Section):
    encoder: Location | None = None  # a model hub name or a folder. None: the one in use, else the default
    sound: Annotated[bool | Location | None, Field(union_mode="left_to_right")] = (
        None  # a model of sound, as `encoder`; or false
    )
    motion: Annotated[bool | Location | None, Field(union_mode="left_to_right")] = None  # likewise, a video model
    transcribe: Location | None = None  # a Whisper model, for videos without subtitles
    size: Annotated[int, Field(ge=16, le=1024)] | None = None  # pixels. None: the encoder's own
    exact: bool = False  # compute a vision-language model in float32
    merge_copies: bool = True  # files with equal bytes are one item
    device: Literal["auto", "cpu"] = "auto"
    batch: Annotated[int, Field(ge=1, le=1024)] | None = None  # None: what suits the device
    max_set_aside: Share = 0.5  # downloads are broken far more often than a table's rows


class PoolConfig(Section):
    method: Literal["mean", "max"] = "mean"


class ScoreConfig(Section):
    items: Literal["test", "all"] = "test"
    top_per_concept: PositiveInt | None = None
    top_per_item: PositiveInt | None = None
    min_score: float | None = None
    min_probability: Share | None = None


class ExportConfig(Section):
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    doubtful: Location | None = None  # a file for the tags that miss that precision
    short_sidecars: bool = False  # NAME.xmp, as Lightroom wants, and not NAME.jpg.xmp

    @model_validator(mode="after")
    def _doubtful_needs_precision(self) -> "ExportConfig":
        if self.doubtful and not self.precision:
            raise ValueError("`doubtful` lists the tags that fall short of `precision`. Set that too, as to 0.9")
        return self


class ReportConfig(Section):
    enabled: bool = True
    pictures_mb: Annotated[float, Field(ge=0, le=300)] = 30


class ReviewConfig(Section):
    questions: Annotated[int, Field(ge=1, le=500)] = QUESTIONS  # for each concept, in one round


class JudgeConfig(Section):
    model: Location  # its name on the server, or else a model hub name or a folder
    url: Location | None = None  # of an OpenAI-compatible server. None: Transformers runs the model here
    answers: Annotated[int, Field(ge=1, le=1000)] = 30  # at most, for each concept
    parallel: Annotated[int, Field(ge=1, le=64)] = 4  # calls to a server
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120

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
    sizes: list[Annotated[float, Field(gt=0, le=1)]] = []  # shares of the training items


class CandidatesConfig(CandidateSettings):
    bags: TableSource | None = None
    links: TableSource | None = None

    @model_validator(mode="after")
    def _tables_fit_the_kind(self) -> "CandidatesConfig":
        if (self.bags is None) != (self.kind == "keyframes"):
            raise ValueError("every kind needs `bags`, but for keyframes, whose names are the matched concepts")
        if self.links and self.kind != "partial":
            raise ValueError("`links` go with `kind: partial`")
        return self


class MlflowConfig(Section):
    enabled: bool = True
    tracking_uri: Location | None = None  # None: MLFLOW_TRACKING_URI, else sqlite:///mlflow.db
    registry_uri: Location | None = None  # None: MLFLOW_REGISTRY_URI, else the tracking store's own
    experiment: Location = "well-spark"
    run_name: str | None = None
    wait_seconds: PositiveFloat = 60
    model: Annotated[str, Field(pattern=r"^[\w.\- ]+$")] | None = None  # the name to register detectors under
    alias: Annotated[str, Field(pattern=r"^[\w\-]+$")] = "champion"

    @field_validator("alias")
    @classmethod
    def _not_reserved(cls, alias: str) -> str:
        if re.fullmatch(r"(?i)latest|v\d+", alias):
            raise ValueError("MLflow keeps that name for itself. Choose another, such as champion")
        return alias


class Config(Section):
    output: Location
    metadata: MetadataSource | None = None
    features: list[FeatureSource] = []
    media: MediaSource | None = None
    pictures: MediaSource | None = None  # images named by id, to show beside ready features
    subtitles: SubtitleSource | None = None
    concepts: ConceptSource | None = None
    labels: TableSource | None = None
    trusted: TableSource | None = None
    truth: TableSource | None = None
    exclude: TableSource | None = None  # ids of items to take down
    detectors: FolderSource | None = None  # stored detectors to score with, in place of training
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
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    max_set_aside: Share = 0.01
    redo: bool = False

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
