"""The `pyspark.ml` stages that turn text columns into a column of web labels."""

from functools import partial

import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from well_spark.core.errors import InputError
from well_spark.core.formats import Files
from well_spark.dataframes import cluster, columns, matching
from well_spark.spark.stage import ID, MATCHED, SEED, SPLIT, Stage, settings_of
from well_spark.text import labelling
from well_spark.text.matcher import Matcher, by_item
from well_spark.text.settings import TEXT_FIELDS, MatchSettings
from well_spark.text.terms import Term

_LABEL = pa.struct(
    {"concept": pa.string(), "score": pa.float64()}
    | dict.fromkeys(("term", "field", "matcher"), pa.string())
    | {"off_topic": pa.bool_()}
)


class ConceptMatcher(Stage, Estimator):
    """Learn how a collection's ``title``, ``description`` and ``tags`` mention the concepts.

    Fitting learns the collection's topics and expansion terms, and returns a ``ConceptMatcherModel``. In a
    ``Pipeline``, put it before a ``WellTrainer``.

    Examples
    --------
    >>> from well_spark.spark import ConceptMatcher
    >>> items = spark.createDataFrame([("a", "Our new puppy"), ("b", "IMG_0042")], "id string, title string")
    >>> model = ConceptMatcher(concepts=["dog: puppy"], wordnet=False).fit(items)
    >>> model.transform(items).select("id", "web_labels.concept").collect()
    [Row(id='a', concept=['dog']), Row(id='b', concept=[])]
    """

    PARAMS = (
        {"concepts": (None, 'the lines of a concept file, such as ["dog: puppy", "beach"]')}
        | settings_of(MatchSettings)
        | (ID | SPLIT | SEED | MATCHED)
    )

    def _fit(self, dataset: DataFrame) -> "ConceptMatcherModel":
        if not (lines := self._value("concepts")):
            raise InputError('ConceptMatcher has no concepts. Give some, as in concepts=["dog: puppy", "beach"].')
        model = self._copyValues(ConceptMatcherModel())
        model._terms, model._labeller = matching.learn_matching(
            dataset, lines, self._settings(MatchSettings), *map(self._value, ("seed", "idCol", "splitCol"))
        )
        return model


class ConceptMatcherModel(Stage, Model):
    """Add each item's web labels and words as two columns. An item with no text gets no labels.

    ``ConceptMatcher.fit`` returns it. It can label items that it was not fitted on, and can be saved and loaded.

    Examples
    --------
    >>> from well_spark.spark import ConceptMatcher
    >>> items = spark.createDataFrame([("a", "Our new puppy")], "id string, title string")
    >>> model = ConceptMatcher(concepts=["dog: puppy"], wordnet=False).fit(items)
    >>> new_items = spark.createDataFrame([("b", "Dogs at the beach")], "id string, title string")
    >>> model.transform(new_items).select("id", "web_labels.concept").collect()
    [Row(id='b', concept=['dog'])]
    """

    PARAMS = ConceptMatcher.PARAMS
    _terms: list[Term]
    _labeller: labelling.Labeller

    def _transform(self, dataset: DataFrame) -> DataFrame:
        cluster.check_version(dataset.sparkSession)
        for parameter in MATCHED:
            columns.require_free(dataset, self._value(parameter), parameter)
        matcher = matching.matcher_of(self._terms, MatchSettings(fields=self._value("fields")))
        result_type = pa.struct({"labels": pa.list_(_LABEL), "words": pa.string()})
        found = cluster.arrow_function(partial(_label, matcher, self._labeller), result_type)(
            *matching.texts_of(dataset)
        )
        labels = found["labels"].alias(
            self._value("labelsCol"), metadata={"concepts": list(matching.lines_of(self._value("concepts")))}
        )
        return dataset.select("*", labels, found["words"].alias(self._value("wordsCol")))

    def _to_files(self) -> Files:
        return labelling.to_files(self._terms, self._labeller)

    def _from_files(self, files: Files, path: str) -> None:
        self._terms, self._labeller = labelling.from_files(files, path)


def _label(matcher: Matcher, labeller: labelling.Labeller, *texts: pa.Array) -> pa.Array:
    found = matcher.scan(pa.record_batch([text.cast(pa.string()) for text in texts], list(TEXT_FIELDS)))
    labels = by_item(labeller.label(found["words"], found["matches"]), len(found))
    return pa.StructArray.from_arrays([labels, found["words"]], ["labels", "words"])
