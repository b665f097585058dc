"""The `pyspark.ml` stages that learn a classifier from columns of features and candidates, and apply it."""

import time
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from well_spark.candidates.model_files import from_files
from well_spark.candidates.rounds import learn_candidates
from well_spark.core.errors import InputError
from well_spark.core.formats import Files
from well_spark.dataframes import cluster, columns
from well_spark.dataframes.features import first_width
from well_spark.learning.settings import CandidateSettings
from well_spark.model.vectors import checked_vectors, each_present
from well_spark.spark.active_run import log_fit
from well_spark.spark.stage import FEATURES, ID, SEED, Stage, settings_of
from well_spark.training.curves import Curves

_PREDICTED = {"predictionCol": ("prediction", "gets each instance's label, or null")}


class CandidateSetTrainer(Stage, Estimator):
    """Learns a classifier from bags whose labels are only known to be in a set: `MaximumMarginSet` on Spark.

    Examples
    --------
    >>> from well_spark.spark import CandidateSetTrainer
    >>> rows = [(1, [1.0, 0.0], ["Ann"]), (2, [0.9, 0.1], ["Ann", "Bob"]), (3, [0.0, 1.0], ["Bob"])]
    >>> faces = spark.createDataFrame(rows, "id int, features array<float>, candidates array<string>")
    >>> model = CandidateSetTrainer(regularisation=0.01, rounds=1).fit(faces)
    >>> model.classifier.classes_.tolist()
    ['Ann', 'Bob']
    """

    PARAMS = (
        settings_of(CandidateSettings)
        | {
            "kind": ("partial", "partial, captions, annotators, vectors or keyframes"),
            "candidatesCol": ("candidates", "each instance's candidates, as an array of names"),
            "bagCol": ("bag", "names each instance's bag, unless the kind is partial"),
        }
        | (ID | SEED | FEATURES | _PREDICTED)
    )

    def _fit(self, dataset: DataFrame) -> "CandidateSetModel":
        settings, ids = self._settings(CandidateSettings), columns.ids_of(dataset, self._value("idCol"))
        names, kind = columns.require(dataset, self._value("candidatesCol"), "Add one, or set `candidatesCol`.")
        if not isinstance(kind, ArrayType):
            raise InputError(f"The candidates are of type {kind.simpleString()}. Give an array of names for each row.")
        bag = ids if settings.kind == "partial" else columns.ids_of(dataset, self._value("bagCol"))
        instances = dataset.select(
            F.coalesce(bag, ids).alias("bag"),
            ids,
            F.coalesce(names.cast("array<string>"), F.array()).alias("candidates"),
            columns.features_of(dataset, self._value("featuresCol")),
        )
        with cluster.job_group(dataset.sparkSession) as group:
            if instances.where("id is null").take(1):
                raise InputError(f"An instance has {columns.NO_ID}.")
            width = first_width(instances, "features")
            learned = learn_candidates(group, instances, width, settings, self._value("seed"))
        model = self._copyValues(CandidateSetModel())
        model._from_files(learned.files, "the new model")
        curves = Curves("candidates", int(time.time() * 1000), learned.history)
        log_fit("candidates", settings.model_dump(exclude_none=True), learned.facts, [curves])
        return model


class CandidateSetModel(Stage, Model):
    """Adds each row's top-scoring label. Its attribute `classifier` is the same model as a `MaximumMarginSet`.

    Examples
    --------
    >>> from well_spark.spark import CandidateSetTrainer
    >>> rows = [(1, [1.0, 0.0], ["Ann"]), (2, [0.9, 0.1], ["Ann", "Bob"]), (3, [0.0, 1.0], ["Bob"])]
    >>> faces = spark.createDataFrame(rows, "id int, features array<float>, candidates array<string>")
    >>> model = CandidateSetTrainer(regularisation=0.01, rounds=1).fit(faces)
    >>> [row.prediction for row in model.transform(faces).orderBy("id").collect()]
    ['Ann', 'Ann', 'Bob']
    """

    PARAMS = FEATURES | _PREDICTED

    def _transform(self, dataset: DataFrame) -> DataFrame:
        cluster.check_version(dataset.sparkSession)
        columns.require_free(dataset, name := self._value("predictionCol"), "predictionCol")
        predict = cluster.arrow_function(partial(each_present, partial(_predict, self.classifier)), pa.string())
        return dataset.select("*", predict(columns.features_of(dataset, self._value("featuresCol"))).alias(name))

    def _to_files(self) -> Files:
        return self._files

    def _from_files(self, files: Files, place: str) -> None:
        self._files, self.classifier = files, from_files(files, place)


def _predict(classifier: Any, features: pa.Array) -> pa.Array:
    return pa.array(classifier.predict(checked_vectors(features, classifier.n_features_in_)).tolist(), pa.string())
