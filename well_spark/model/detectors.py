"""Trained detectors: how they score, and how they are stored."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel
from scipy.special import expit

from well_spark.core.errors import InputError
from well_spark.core.formats import FORMAT_VERSION, Files, arrays_in, fingerprint, npz
from well_spark.core.provenance import Provenance
from well_spark.learning.arrays import Floats, Ints
from well_spark.learning.groups import Group, Lines, log_odds
from well_spark.learning.label_model.constants import UNNAMED
from well_spark.learning.label_model.curve import Calibration
from well_spark.learning.label_model.verdicts import Interval, Verdict
from well_spark.learning.preprocessing.feature_sets import FeatureSets
from well_spark.learning.preprocessing.projection import Projection, unit
from well_spark.learning.preprocessing.relations import Relations
from well_spark.learning.preprocessing.step import OwnWords, Preprocessing, ZeroShotHead
from well_spark.learning.taxonomy import Taxonomy
from well_spark.learning.video import bags
from well_spark.model.migration import upgrade_catalogue
from well_spark.model.vectors import halved
from well_spark.text.matcher import Matcher
from well_spark.text.names import ancestors_of, descendants_of, name_key
from well_spark.text.terms import Term

FILES = _CATALOGUE, _ARRAYS = "detectors.json", "arrays.npz"
_SCORES_AT_ONCE = 2**19


class Judged(NamedTuple):
    """The model-labelled answers that have corrected a detector."""

    model: str
    answers: int
    belief: float  # how much likelier the judge's yes is where the concept shows than where it does not
    false_alarms: float  # how likely it is there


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
    rests_on: list[Literal["matches", "trusted", "meaning", "relations", "judge"]] = ["matches"]
    peak: float | None = None  # if it was trained on segments, how much a video's best counts beside their mean
    marks: int = 0  # its human labels
    judged: Judged | None = None
    first_c: float = 0.0
    quality: float | None = None  # the estimated AP, and its 80% interval
    low: float | None = None
    high: float | None = None
    tag_precision: Interval | None = None
    share_found: Interval | None = None
    verdict: Verdict | None = None
    named: float = 0.0  # the log odds that an item gains if its text names the concept
    unnamed: float = 0.0  # and if it has text that does not
    terms: list[str] = []  # translations and other expansion terms that the pictures confirmed. They name it too
    group: str | None = None  # then its score is its log odds, by that group

    def model_post_init(self, context: object) -> None:
        # Each record's own set of names would be most of its memory.
        if len(self.model_fields_set) == len(_RECORD_FIELDS):
            object.__setattr__(self, "__pydantic_fields_set__", _RECORD_FIELDS)


_RECORD_FIELDS = set(ConceptRecord.model_fields)


class Catalogue(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str
    features: Provenance
    concepts: list[ConceptRecord]
    skipped: dict[str, str]  # each concept without a detector, and why
    groups: dict[str, list[str]] = {}
    parents: dict[str, str] = {}  # each concept's nearest ancestor that has a detector
    rounds: bool = True  # rows to float16, as they are stored, so that stored and new ones score alike


@dataclass(frozen=True)
class Detectors:
    """A linear detector for each concept, with the preprocessing that they share.

    Attributes
    ----------
    concepts : list of str
        The name of each column of scores.
    thresholds : array of shape (concepts,)
        The score from which an item counts as showing each concept.

    Examples
    --------
    >>> import numpy as np
    >>> from well_spark import Detectors
    >>> detectors = Detectors.load("out/demo/results")
    >>> detectors.concepts[:3], detectors.score(np.ones((5, 216))).shape
    (['ball', 'balloon', 'boat'], (5, 8))
    """

    catalogue: Catalogue
    projection: Projection | FeatureSets
    weights: Floats  # concepts by the columns of the preprocessing
    bias: Floats
    zero_shot_head: ZeroShotHead | None = None
    own_words: OwnWords | None = None
    relations: Relations | None = None
    profile: Floats | None = None
    groups: Sequence[Group] = ()
    relatives: "Detectors | None" = None  # after `only`, all the taxonomy's concepts that these ones' scores rest on

    @classmethod
    def load(cls, path: str | Path) -> "Detectors":
        """Opens stored detectors.

        Parameters
        ----------
        path : str or Path
            A local `detectors` folder, or the output folder that holds one.

        Returns
        -------
        Detectors
        """
        folder = Path(path, "detectors") if Path(path, "detectors").is_dir() else Path(path)
        with opening(folder):
            return from_files({name: (folder / name).read_bytes() for name in FILES}, folder)

    def save(self, path: str | Path) -> None:
        """Writes a folder that `load` opens, and that a config can name as `detectors`.

        Parameters
        ----------
        path : str or Path
            A local folder, which is created if need be.
        """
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
        arrays = self.weights, *(part for group in self.groups for part in group.lines)
        return fingerprint(self.catalogue, hashlib.sha256(b"".join(one.tobytes() for one in arrays)).hexdigest())

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each concept's place, by its `name_key`."""
        return {name_key(name): at for at, name in enumerate(self.concepts)}

    def only(self, columns: Sequence[int]) -> "Detectors":
        """The detectors of some of `concepts`, by their places."""
        family, names = self.family, [self.catalogue.concepts[at].name for at in columns]
        return replace(self._some(columns), relatives=family.around(names) if family else None)

    def _some(self, columns: Sequence[int]) -> "Detectors":
        at, records = list(columns), [self.catalogue.concepts[at] for at in columns]
        needed = {record.group for record in records}
        members = {name: concepts for name, concepts in self.catalogue.groups.items() if name in needed}
        groups = [group for name, group in zip(self.catalogue.groups, self.groups, strict=True) if name in needed]
        catalogue = self.catalogue.model_copy(update={"concepts": records, "groups": members, "parents": {}})
        weights, bias = self.weights[at], self.bias[at]
        return replace(self, catalogue=catalogue, weights=weights, bias=bias, groups=groups, relatives=None)

    @cached_property
    def family(self) -> "Family | None":
        """The concepts that have a parent or a child."""
        whole = self.relatives or self
        if not (parents := whole.catalogue.parents):
            return None
        columns = sorted(whole.columns[name_key(name)] for name in {*parents, *parents.values()})
        return Family(whole._some(columns), parents)

    def with_phrases(self, embeddings: dict[str, Floats]) -> "Detectors":
        """With one more concept for each phrase, which is a zero-shot detector."""
        assert self.zero_shot_head is not None
        zero_shot = self.zero_shot_head.zero_shot(np.array(list(embeddings.values())))
        curves = dict(zip(embeddings, map(self.zero_shot_head.curve, zero_shot), strict=True))
        return self._with(curves, np.pad(zero_shot, ((0, 0), (self.preprocessing.dimensions, 0))))

    def with_examples(self, examples: Floats, sample: Floats) -> "Detectors":
        """With a last, nameless concept: a higher cosine with these rows' mean than those of a `sample` have."""
        mean = unit(unit(examples[:, : self.preprocessing.dimensions]).mean(axis=0))
        scores = unit(sample[:, : len(mean)]) @ mean
        slope = UNNAMED[0] / max(float(scores.std()), 1e-6)
        intercept = UNNAMED[1] - slope * float(scores.mean())
        return self._with({"": Calibration(slope, intercept, -intercept / slope)}, mean[None])

    def _with(self, curves: dict[str, Calibration], added: Floats) -> "Detectors":
        facts = {"matches": 0, "precision": None, "c": 0, "stopped_at": 0, "prior_share": 1, "rests_on": ["meaning"]}
        records = [ConceptRecord.model_validate({"name": name} | facts | one._asdict()) for name, one in curves.items()]
        catalogue = self.catalogue.model_copy(update={"concepts": [*self.catalogue.concepts, *records]})
        weights = np.vstack([self.weights, np.pad(added, ((0, 0), (0, self.weights.shape[1] - added.shape[1])))])
        return replace(self, catalogue=catalogue, weights=weights, bias=np.pad(self.bias, (0, len(added))))

    def score(self, features: ArrayLike) -> Floats:
        """Scores items from their features alone.

        Parameters
        ----------
        features : array of shape (items, values)
            From the same extractor as the features that the detectors were trained on.

        Returns
        -------
        array of shape (items, concepts)
            The higher the score, the more likely the item shows the concept.
        """
        return self.weigh(self.preprocess(features))

    def preprocess(self, features: ArrayLike) -> bags.Bags:
        """As `project`, from a matrix that nothing has checked yet."""
        rows, width = np.atleast_2d(np.asarray(features, np.float32)), self.catalogue.features.width
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(
                f"These detectors take rows of {width} values, not an array of shape {rows.shape}. "
                "Use the features that they were trained on."
            )
        if not np.isfinite(rows).all() and not self._only_lack_feature_sets(rows):
            raise InputError("The features hold NaN or infinite values. Remove those rows.")
        return self.project(bags.Bags(rows))

    def project(self, features: bags.Bags) -> bags.Bags:
        rows = self.preprocessing.apply(features.rows)
        return features._replace(rows=halved(rows).astype(np.float32) if self.catalogue.rounds else rows)

    def _only_lack_feature_sets(self, rows: Floats) -> bool:
        if not isinstance(self.projection, FeatureSets):
            return False
        parts = np.hsplit(rows, self.projection.edges[1:-1])
        whole, lacking = (np.array([test(part).all(axis=1) for part in parts]) for test in (np.isfinite, np.isnan))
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
        grouped = self.in_groups(lambda group: log_odds(group.linear(items)))
        joint = grouped, self.in_family(lambda members: members.weigh(items))
        for at in (slice(first, first + step) for first in range(0, len(self.bias), step)):
            scores = rows @ np.column_stack([self.weights[at], self.bias[at]]).T
            scores = bags.of_items(scores, items.starts, self._peaks[at]) if items.sizes.max(initial=1) > 1 else scores
            for columns, own in joint:
                if (here := (columns >= at.start) & (columns < at.stop)).any():
                    scores[:, columns[here] - at.start] = own[:, here]
            yield at, scores

    def in_groups(self, scores: Callable[[Group], np.ndarray]) -> tuple[Ints, np.ndarray]:
        """The places of the concepts that are in groups, and their columns of what `scores` gives for each group."""
        places = np.array([self.columns.get(name_key(name), -1) for one in self.groups for name in one.concepts], int)
        return places[places >= 0], np.hstack([*map(scores, self.groups)] or [np.zeros((0, 0))])[:, places >= 0]

    def in_family(self, scores: Callable[["Detectors"], Floats]) -> tuple[Ints, Floats]:
        """As `in_groups`, with the `scores` that the concepts have alone made to agree with the taxonomy."""
        if not (family := self.family):
            return np.zeros(0, int), np.zeros((0, 0))
        found, places = family.taxonomy.consistent(scores(family.members), family.members.curves), self._family_places
        return places[places >= 0], found if places.min() >= 0 else found[:, places >= 0]

    @cached_property
    def _family_places(self) -> Ints:
        return np.array([self.columns.get(key, -1) for key in (self.family.members.columns if self.family else ())])

    def by_best_segment(self) -> "Detectors":
        """For finding moments, however short."""
        records = [record.model_copy(update={"peak": 1.0}) for record in self.catalogue.concepts]
        groups = [replace(group, peaks=np.ones_like(group.peaks)) for group in self.groups]
        catalogue = self.catalogue.model_copy(update={"concepts": records})
        relatives = self.relatives and self.relatives.by_best_segment()
        return replace(self, catalogue=catalogue, groups=groups, relatives=relatives)

    @cached_property
    def _peaks(self) -> Floats:
        return np.array([one.peak or 0 for one in self.catalogue.concepts], np.float32)

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.projection, self.zero_shot_head, self.own_words, self.relations, self.profile)

    @cached_property
    def mentions(self) -> Floats:
        """What each score gains where an item's text names the concept, and where it does not."""
        return np.array([(one.named, one.unnamed) for one in self.catalogue.concepts], np.float32).T / self.curves[0]

    @cached_property
    def term_matcher(self) -> Matcher | None:
        """Finds the records' `terms`, which an item's own matches lack."""
        terms = [Term(one.name, text, "alias") for one in self.catalogue.concepts for text in one.terms]
        return Matcher(terms, {"words": 1.0}) if terms else None

    @cached_property
    def directions(self) -> tuple[Floats, Floats]:
        """Along which each concept's log odds rise, and what they gain by a mention. A group's are approximate."""
        weights, gains = self.weights * self.curves[0][:, None], (self.mentions[0] - self.mentions[1]) * self.curves[0]
        for group in self.groups:
            (alone, among), told = np.split(group.lines.weights, 2), np.split(group.mentions, 2)[1]
            for member, name in enumerate(group.concepts):
                if (at := self.columns.get(name_key(name))) is not None:
                    weights[at] = alone[member] / 2 + among[member] - among.mean(axis=0)
                    gains[at] = told[member, 0] - told[member, 1]
        return weights, gains

    def probabilities(self, scores: Floats) -> Floats:
        """Turns scores into probabilities.

        Parameters
        ----------
        scores : array of shape (items, concepts)
            As `score` gives them.

        Returns
        -------
        array of shape (items, concepts)
        """
        slope, intercept, _ = self.curves
        return expit(scores * slope + intercept)

    @cached_property
    def curves(self) -> Floats:
        """The slopes, the intercepts and the thresholds."""
        records = self.catalogue.concepts
        return np.array([(one.slope, one.intercept, one.threshold) for one in records], np.float32).T.copy()


@dataclass(frozen=True)
class Family:
    """The concepts of a taxonomy, whose scores depend on each other."""

    members: Detectors  # these score as if there were no taxonomy
    parents: dict[str, str]

    @cached_property
    def taxonomy(self) -> Taxonomy:
        records, columns = self.members.catalogue.concepts, self.members.columns
        parent = [columns[name_key(self.parents[one.name])] if one.name in self.parents else -1 for one in records]
        return Taxonomy(np.array(parent), np.array([one.group is not None for one in records]))

    @cached_property
    def above(self) -> dict[str, list[str]]:
        """Each concept's ancestors. This and `below` hold every name as its `name_key`."""
        return ancestors_of({name_key(child): name_key(parent) for child, parent in self.parents.items()})

    @cached_property
    def below(self) -> dict[str, list[str]]:
        return descendants_of({child: line[0] for child, line in self.above.items()})

    def around(self, names: Sequence[str]) -> Detectors | None:
        """All that these concepts' decisions rest on: their ancestors, and all below them or below one in a group."""
        columns, keys = self.members.columns, {*map(name_key, names)} & self.members.columns.keys()
        above = {one for key in keys for one in self.above.get(key, ())}
        grouped = {self.members.catalogue.concepts[columns[key]].group for key in keys | above} - {None}
        rivals = {*map(name_key, (name for group in grouped for name in self.members.catalogue.groups[str(group)]))}
        tops = keys | rivals & columns.keys()
        if not (needed := above | tops | {one for key in tops for one in self.below.get(key, ())}):
            return None
        some = self.members._some(sorted(columns[key] for key in needed))
        kept = {*some.concepts}
        parents = {child: self.parents[child] for child in some.concepts if self.parents.get(child) in kept}
        return replace(some, catalogue=some.catalogue.model_copy(update={"parents": parents}))


def to_files(detectors: Detectors) -> Files:
    catalogue, arrays = detectors.catalogue, detectors.preprocessing.to_arrays()
    for at, group in enumerate(detectors.groups):
        arrays[f"group{at}"] = np.column_stack([*group.lines, group.mentions, group.peaks])
    return {
        _ARRAYS: npz(weights=detectors.weights, bias=detectors.bias, **arrays),
        _CATALOGUE: catalogue.model_dump_json(indent=1).encode(),
    }


def from_files(files: Files, place: object) -> Detectors:
    with opening(place):
        catalogue = Catalogue.model_validate(upgrade_catalogue(json.loads(files[_CATALOGUE]), place))
        arrays = arrays_in(files[_ARRAYS])
        groups = [
            Group(names, Lines(stored[:, :-4], stored[:, -4]), stored[:, -3:-1], stored[:, -1])
            for at, names in enumerate(catalogue.groups.values())
            for stored in [arrays[f"group{at}"]]
        ]
        preprocessing = vars(Preprocessing.from_arrays(arrays))
        return Detectors(catalogue, weights=arrays["weights"], bias=arrays["bias"], groups=groups, **preprocessing)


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
