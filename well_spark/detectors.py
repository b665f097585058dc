"""Trained detectors: how they score, and how they are stored."""

import hashlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel
from scipy.special import expit

from well_spark.errors import InputError
from well_spark.formats import FORMAT_VERSION, Files, arrays_in, fingerprint, npz
from well_spark.learning import bags
from well_spark.learning.arrays import Floats
from well_spark.learning.kinds import Kinds
from well_spark.learning.projection import Projection
from well_spark.learning.relations import Relations
from well_spark.learning.shared import Meaning, OwnWords, Shared
from well_spark.learning.trust.quality import Verdict
from well_spark.migration import upgrade_catalogue
from well_spark.provenance import Provenance
from well_spark.text.concepts import name_key
from well_spark.vectors import halved

if TYPE_CHECKING:
    from well_spark.learning.labels import Labels
    from well_spark.learning.learner import Learned
    from well_spark.learning.methods import Fitted

FILES = _CATALOGUE, _ARRAYS = "detectors.json", "arrays.npz"
_SCORES_AT_ONCE = 2**19


class ConceptRecord(BaseModel):
    name: str
    matches: int
    precision: float | None  # estimated, of the web labels
    c: float
    stopped_at: int
    slope: float
    intercept: float
    threshold: float
    spread: float = 0.0  # of its scores over the collection
    prior_share: float = 0.0
    rests_on: list[Literal["matches", "trusted", "meaning", "relations"]] = ["matches"]
    peak: float | None = None  # if it was trained on segments, how much a video's best counts beside their mean
    marks: int = 0
    first_c: float = 0.0
    quality: float | None = None  # the estimated AP, and its 80% interval
    low: float | None = None
    high: float | None = None
    verdict: Verdict | None = None

    def model_post_init(self, context: object) -> None:
        # Each record's own set of names would be most of its memory.
        if len(self.model_fields_set) == len(_RECORD_FIELDS):
            object.__setattr__(self, "__pydantic_fields_set__", _RECORD_FIELDS)

    @classmethod
    def of(cls, name: str, matches: int, labels: "Labels", fitted: "Fitted") -> "ConceptRecord":
        facts = {
            fact: getattr(fitted, fact)
            for fact in ("precision", "c", "first_c", "stopped_at", "spread", "prior_share", "peak")
        }
        matches -= int(np.sum((labels.expansion > 0) & (labels.trusted == 0) & (fitted.belief == 0)))  # not confirmed
        marks = int(np.count_nonzero(labels.trusted))
        sources = {
            "matches": matches and fitted.history,
            "trusted": marks,
            "meaning": fitted.prior_share,
            "relations": fitted.related,
        }
        facts |= {"rests_on": [source for source, counts in sources.items() if counts], "marks": marks}
        return cls(name=name, matches=matches, **facts, **fitted.calibration._asdict(), **fitted.estimate._asdict())


_RECORD_FIELDS = set(ConceptRecord.model_fields)


class Catalogue(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    features: Provenance
    concepts: list[ConceptRecord]
    skipped: dict[str, str]  # each concept without a detector, and why
    rounds: bool = True  # rows to float16, as they are stored, so that stored and new ones score alike


@dataclass(frozen=True)
class Detectors:
    """`Detectors.load("out/detectors").score(features)` gives one column for each of `concepts`."""

    catalogue: Catalogue
    projection: Projection | Kinds
    weights: Floats  # concepts by the columns of the shared step
    bias: Floats
    meaning: Meaning | None = None
    own_words: OwnWords | None = None
    relations: Relations | None = None
    profile: Floats | None = None

    @classmethod
    def load(cls, path: str | Path) -> "Detectors":
        """Opens a run's `detectors` folder, or the output folder that holds it."""
        folder = Path(path, "detectors") if Path(path, "detectors").is_dir() else Path(path)
        with opening(folder):
            return from_files({name: (folder / name).read_bytes() for name in FILES}, folder)

    def save(self, path: str | Path) -> None:
        """Writes a folder that `load` opens, and that a config can name as `detectors`."""
        Path(path).mkdir(parents=True, exist_ok=True)
        for name, content in to_files(self).items():
            Path(path, name).write_bytes(content)

    @property
    def concepts(self) -> list[str]:
        return [record.name for record in self.catalogue.concepts]

    @property
    def thresholds(self) -> Floats:
        """For each concept, the score from which an item counts as showing it."""
        return self.curves[2]

    @cached_property
    def digest(self) -> str:
        """Equal for equal detectors."""
        return fingerprint(self.catalogue, hashlib.sha256(self.weights.tobytes()).hexdigest())

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each concept's place, by its `name_key`."""
        return {name_key(name): at for at, name in enumerate(self.concepts)}

    def only(self, columns: Sequence[int]) -> "Detectors":
        """The detectors of some of `concepts`, by their places."""
        catalogue = self.catalogue.model_copy(update={"concepts": [self.catalogue.concepts[at] for at in columns]})
        return replace(self, catalogue=catalogue, weights=self.weights[list(columns)], bias=self.bias[list(columns)])

    def with_phrases(self, embeddings: dict[str, Floats]) -> "Detectors":
        """With one more concept for each phrase, which rests on its meaning alone."""
        assert self.meaning is not None
        facts = {"matches": 0, "precision": None, "c": 0, "stopped_at": 0, "prior_share": 1, "rests_on": ["meaning"]}
        records = [ConceptRecord.model_validate({"name": name} | facts | ALONE._asdict()) for name in embeddings]
        after = len(self.relations.concepts) if self.relations else 0
        added = np.pad(
            self.meaning.zero_shot(np.array(list(embeddings.values()))), ((0, 0), (self.shared.dimensions, after))
        )
        catalogue = self.catalogue.model_copy(update={"concepts": [*self.catalogue.concepts, *records]})
        weights, bias = np.vstack([self.weights, added]), np.pad(self.bias, (0, len(added)))
        return replace(self, catalogue=catalogue, weights=weights, bias=bias)

    def score(self, features: ArrayLike) -> Floats:
        return self.weigh(self.rows(features))

    def rows(self, features: ArrayLike) -> bags.Bags:
        """As `project`, from a matrix that nothing has checked yet."""
        rows, width = np.atleast_2d(np.asarray(features, np.float32)), self.catalogue.features.width
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(
                f"These detectors take rows of {width} values, not an array of shape {rows.shape}. "
                "Use the features that they were trained on."
            )
        if not np.isfinite(rows).all() and not self._only_lack_kinds(rows):
            raise InputError("The features hold NaN or infinite values. Remove those rows.")
        return self.project(bags.Bags(rows))

    def project(self, features: bags.Bags) -> bags.Bags:
        rows = self.shared.apply(features.rows)
        return features._replace(rows=halved(rows).astype(np.float32) if self.catalogue.rounds else rows)

    def _only_lack_kinds(self, rows: Floats) -> bool:
        if not isinstance(self.projection, Kinds):
            return False
        kinds = np.hsplit(rows, self.projection.edges[1:-1])
        whole, lacking = (np.array([test(kind).all(axis=1) for kind in kinds]) for test in (np.isfinite, np.isnan))
        return bool((whole | lacking).all() and whole.any(axis=0).all())

    @property
    def on_segments(self) -> bool:
        return any(record.peak is not None for record in self.catalogue.concepts)

    def weigh(self, items: bags.Bags) -> Floats:
        """A row of scores for each item, from its projected rows."""
        return np.hstack([scores for _, scores in self.tiles(items)])

    def tiles(self, items: bags.Bags) -> Iterator[tuple[slice, Floats]]:
        """As `weigh`, for a few concepts at a time."""
        step = max(1, _SCORES_AT_ONCE // max(len(items.rows), 1))
        rows = np.pad(items.rows, ((0, 0), (0, 1)), constant_values=1)  # the bias then costs no pass of its own
        for at in (slice(first, first + step) for first in range(0, len(self.bias), step)):
            scores = rows @ np.column_stack([self.weights[at], self.bias[at]]).T
            yield at, bags.of_items(scores, items.starts, self._peaks[at]) if items.sizes.max(initial=1) > 1 else scores

    def by_best_segment(self) -> "Detectors":
        """For finding moments, however short."""
        records = [record.model_copy(update={"peak": 1.0}) for record in self.catalogue.concepts]
        return replace(self, catalogue=self.catalogue.model_copy(update={"concepts": records}))

    @cached_property
    def _peaks(self) -> Floats:
        return np.array([one.peak or 0 for one in self.catalogue.concepts], np.float32)

    @property
    def shared(self) -> Shared:
        return Shared(self.projection, self.meaning, self.own_words, self.relations, self.profile)

    @cached_property
    def spreads(self) -> Floats:
        return np.array([one.spread for one in self.catalogue.concepts], np.float32)

    def probabilities(self, scores: Floats) -> Floats:
        slope, intercept, _ = self.curves
        return expit(scores * slope + intercept)

    @cached_property
    def curves(self) -> Floats:
        """The slopes, the intercepts and the thresholds."""
        records = self.catalogue.concepts
        return np.array([(one.slope, one.intercept, one.threshold) for one in records], np.float32).T.copy()


class Trained(NamedTuple):
    record: ConceptRecord
    weights: Floats
    bias: float


def assemble(
    trained: Sequence[Trained], skipped: dict[str, str], shared: Shared, features: Provenance, method: str
) -> Detectors:
    records, weights, bias = zip(*trained, strict=True)
    catalogue = Catalogue(method=method, features=features, concepts=list(records), skipped=skipped)
    return _of(catalogue, shared, np.array(weights, np.float32), np.array(bias, np.float32))


def as_detectors(learned: "Learned", labels: dict[str, "Labels"], method: str, features: Provenance) -> Detectors:
    trained = [
        Trained(ConceptRecord.of(name, int(np.sum(labels[name].confidence > 0)), kept, one), one.weights, one.bias)
        for name, (kept, one) in learned.fitted.items()
    ]
    return assemble(trained, learned.skipped, learned.shared, features, method)


def _of(catalogue: Catalogue, shared: Shared, weights: Floats, bias: Floats) -> Detectors:
    return Detectors(catalogue, weights=weights, bias=bias, **vars(shared))


def to_files(detectors: Detectors) -> Files:
    catalogue = detectors.catalogue
    return {
        _ARRAYS: npz(weights=detectors.weights, bias=detectors.bias, **detectors.shared.to_arrays()),
        _CATALOGUE: catalogue.model_dump_json(indent=1).encode(),
    }


def from_files(files: Files, place: object) -> Detectors:
    with opening(place):
        catalogue = Catalogue.model_validate(upgrade_catalogue(json.loads(files[_CATALOGUE]), place))
        arrays = arrays_in(files[_ARRAYS])
        return _of(catalogue, Shared.from_arrays(arrays), arrays["weights"], arrays["bias"])


@contextmanager
def opening(place: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{place}: no whole detectors here ({error}). Give the `detectors` folder that training wrote."
        ) from None
