"""Trained detectors as a `pyspark.ml` model: their scores and tags, their verdicts, and the audit of their labels."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Model
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import MapType

from well_spark.core.errors import InputError, RunError
from well_spark.core.formats import Files
from well_spark.core.provenance import Provenance, check_features
from well_spark.dataframes import cluster, columns
from well_spark.dataframes.features import with_width
from well_spark.learning.video.bags import starts_of
from well_spark.model import detectors as stored_detectors
from well_spark.model.decisions import Decisions, Items, decide
from well_spark.model.detectors import Detectors
from well_spark.model.vectors import checked_vectors, each_present, to_lists
from well_spark.spark.stage import FEATURES, MATCHED, PROVENANCE, Stage

SCORED = {
    "outputCol": ("scores", "gets a score for each of the model's concepts"),
    "probabilityCol": (None, "if set, gets a probability for each of the model's concepts"),
    "withTextCol": (None, "if set, gets scores that also use the item's own words, after a ConceptMatcher"),
    "tagsCol": (None, "if set, gets the names of the concepts that `export` would tag the item with"),
    "trustedCol": (None, "if set, a map from concepts to labels that you vouch for: true or false"),
}
_VERDICTS = pa.schema(
    {"concept": pa.string(), "group": pa.string(), "verdict": pa.string(), "matches": pa.int64()}
    | dict.fromkeys(("label_precision", "tag_precision", "tag_precision_low", "tag_precision_high"), pa.float64())
    | {"skipped": pa.string()}
)


def encoded_by(rows: DataFrame, name: str) -> Provenance | None:
    """What a `MediaEncoder` has recorded of its column."""
    described = rows.schema[found].metadata.get(PROVENANCE) if (found := columns.find(rows, name)) else None
    return Provenance.model_validate_json(described) if described else None


class WellModel(Stage, Model):
    """Adds each row's scores, in the order of `concepts`, and its tags. A row with null features gets null.

    Parameters
    ----------
    detectors : Detectors, optional
        What a run has trained. `WellTrainer.fit` sets this itself.

    Attributes
    ----------
    concepts, skipped, detectors
        The concepts' names, why any has no detector, and the `Detectors`.
    verdicts : DataFrame
        Each concept's verdict, and the estimated precision of its labels and of its tags.
    audit : DataFrame
        Each label's final `weight`, and the `plausibility` that it is right. It is not saved with the model.

    Examples
    --------
    >>> from well_spark import Detectors
    >>> from well_spark.spark import WellModel
    >>> model = WellModel(Detectors.load("out/demo/results"))
    >>> items = spark.createDataFrame([([1.0] * 216,)], "features array<float>")
    >>> len(model.transform(items).first().scores) == len(model.concepts)
    True
    """

    PARAMS = FEATURES | MATCHED | SCORED | {"trainedWith": (None, "the Params of its trainer, which sets this")}
    detectors: Detectors
    _audit: DataFrame | None = None

    def __init__(self, detectors: Detectors | None = None, **values: Any) -> None:
        super().__init__(**values)
        if detectors:
            self.detectors = detectors

    @property
    def concepts(self) -> list[str]:
        return self.detectors.concepts

    @property
    def skipped(self) -> dict[str, str]:
        """Each concept without a detector, and why."""
        return dict(self.detectors.catalogue.skipped)

    @property
    def verdicts(self) -> DataFrame:
        """A row for each concept: its verdict, and the estimated precision of its labels and of its tags."""
        rows: list[dict[str, Any]] = [{"concept": name, "skipped": why} for name, why in self.skipped.items()]
        for one in self.detectors.catalogue.concepts:
            interval = zip(("_low", "", "_high"), one.tag_precision or (), strict=False)
            row = one.model_dump(include={"group", "verdict", "matches"}) | {
                f"tag_precision{end}": at for end, at in interval
            }
            rows.append(row | {"concept": one.name, "label_precision": one.precision})
        return cluster.from_arrow(SparkSession.active(), pa.Table.from_pylist(rows, _VERDICTS))

    @property
    def audit(self) -> DataFrame:
        """Each web label that was trained on, with its final `weight` and the `plausibility` that it is right."""
        if self._audit is None:
            raise RunError("Only a model that `fit` has just returned has an audit. Write it out before you save one.")
        return self._audit

    def _transform(self, dataset: DataFrame) -> DataFrame:
        cluster.check_version(dataset.sparkSession)
        detectors, features = self.detectors, columns.features_of(dataset, self._value("featuresCol"))
        if encoded := encoded_by(dataset, self._value("featuresCol")):
            check_features(detectors.catalogue.features, with_width(encoded, detectors.catalogue.features.width))
        has_text = all(columns.find(dataset, self._value(one)) for one in MATCHED)
        added = []
        for parameter, result in (
            ("outputCol", "score"),
            ("probabilityCol", "probability"),
            ("withTextCol", "with_text"),
        ):
            if name := self._value(parameter):
                columns.require_free(dataset, name, parameter)
                work = partial(each_present, partial(_scores, detectors, result))
                text = self._text(dataset) if result == "with_text" else []
                added.append(cluster.arrow_function(work, pa.list_(pa.float32()))(features, *text).alias(name))
        if name := self._value("tagsCol"):
            columns.require_free(dataset, name, "tagsCol")
            tags = cluster.arrow_function(partial(each_present, partial(_tags, detectors)), pa.list_(pa.string()))
            text = self._text(dataset) if has_text else []
            added.append(tags(features, self._human_labels(dataset), *text).alias(name))
        return dataset.select("*", *added)

    def _text(self, rows: DataFrame) -> list[Column]:
        labels, words = (columns.require(rows, self._value(one), "Apply a ConceptMatcher first.")[0] for one in MATCHED)
        return [words, labels]

    def _human_labels(self, rows: DataFrame) -> Column:
        name = self._value("trustedCol")
        given = (
            human_labels_of(rows, name)
            if name and columns.find(rows, name)
            else F.lit(None).cast("map<string,boolean>")
        )
        entries = F.filter(F.map_entries(given), lambda one: one["value"].isNotNull())
        return F.transform(
            entries,
            lambda one: F.struct(
                one["key"].alias("concept"), one["value"].alias("label"), F.lit(False).alias("is_check")
            ),
        )

    def _to_files(self) -> Files:
        return stored_detectors.to_files(self.detectors)

    def _from_files(self, files: Files, place: str) -> None:
        self.detectors = stored_detectors.from_files(files, place)


def human_labels_of(rows: DataFrame, name: str) -> Column:
    labels, kind = columns.require(rows, name, "Correct `trustedCol`.")
    if not isinstance(kind, MapType):
        raise InputError(f'column "{name}" is of type {kind.simpleString()}. Give a map from concepts to booleans.')
    return F.transform_values(labels, lambda _, label: label.cast("double") > 0).cast("map<string,boolean>")


def _decided(detectors: Detectors, features: pa.Array, *text: pa.Array, human_labels: pa.Array = None) -> Decisions:
    made = detectors.catalogue.features
    rows = detectors.preprocess(checked_vectors(features, made.width, may_lack=len(made.kinds) > 1))
    return decide(detectors, Items(rows, None, *text)._replace(human_labels=human_labels))


def _scores(detectors: Detectors, result: str, features: pa.Array, *text: pa.Array) -> pa.Array:
    return to_lists(getattr(_decided(detectors, features, *text), result))


def _tags(detectors: Detectors, features: pa.Array, human_labels: pa.Array, *text: pa.Array) -> pa.Array:
    """The likeliest comes first."""
    tags = _decided(detectors, features, *text, human_labels=human_labels).tags()
    item, concept, _ = tags.pairs
    names = pa.array(detectors.concepts).take(concept[np.lexsort((-tags.probability_with_text, item))])
    return pa.ListArray.from_arrays(starts_of(np.bincount(item, minlength=len(features))), names)
