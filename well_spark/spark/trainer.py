"""From columns of features and web labels to detectors, and their scores."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructType

from well_spark.core.errors import InputError, some
from well_spark.core.provenance import Provenance
from well_spark.dataframes import cluster, columns, matching
from well_spark.dataframes.columns import key_of
from well_spark.dataframes.features import Features
from well_spark.dataframes.pooling import pool
from well_spark.dataframes.sampling import hash_sample, in_share
from well_spark.learning.settings import TrainSettings
from well_spark.media.text_side import TextSide
from well_spark.spark.active_run import log_fit
from well_spark.spark.model import SCORED, WellModel, encoded_by, human_labels_of
from well_spark.spark.stage import FEATURES, ID, MATCHED, SEED, SPLIT, Stage, settings_of
from well_spark.text.concepts import Concept, name_key
from well_spark.text.settings import MAX_CONCEPTS
from well_spark.text.terms import EXPANSIONS
from well_spark.training import task
from well_spark.training.on_spark import SparkLabels, one_label_each
from well_spark.training.sample import Plan, Population, Sample, draw_sample
from well_spark.training.train import MemoryStore, train

_MOST_SPELLINGS = 10 * MAX_CONCEPTS  # labels may also name what is not to be trained


class WellTrainer(Stage, Estimator):
    """Trains a detector for each concept, on `ConceptMatcher`'s labels or your own.

    Rows that share an id are its keyframes, and are pooled by their mean. After a `MediaEncoder`, rows without
    features are counted and left out. `fit` returns a `WellModel`.

    Examples
    --------
    >>> from well_spark.spark import WellTrainer
    >>> rows = [(at, [at % 2 + at / 200, 1.0], ["dog"] if at % 2 else []) for at in range(60)]
    >>> items = spark.createDataFrame(rows, "id int, features array<float>, web_labels array<string>")
    >>> model = WellTrainer(probabilityCol="probabilities").fit(items)
    >>> model.concepts
    ['dog']
    >>> [row.probabilities[0] > 0.5 for row in model.transform(items).take(2)]
    [False, True]
    """

    PARAMS = (
        {name: one for name, one in settings_of(TrainSettings).items() if name != "segments"}
        | {"uploaderCol": (None, "if set, who uploaded each item, so that a bulk upload counts as a few labels")}
        | {"model": (None, "if the features are a vision-language model's image embeddings, its hub name or folder")}
        | {"concepts": (None, "the lines of a concept file, in place of those that the labels name")}
        | (ID | SPLIT | SEED | FEATURES | MATCHED | SCORED)
    )

    def _fit(self, dataset: DataFrame) -> "WellModel":
        settings, seed = self._settings(TrainSettings), self._value("seed")
        if note := settings.ignored():
            warnings.warn(note, stacklevel=3)
        judged: list[DataFrame] = []
        store = MemoryStore(partial(_collect, judged))
        with cluster.job_group(dataset.sparkSession) as group:
            training = columns.training_rows(dataset, self._value("idCol"), self._value("splitCol"))
            if encoded := encoded_by(training, self._value("featuresCol")):
                training = self._readable(training, group)
            described, matched = self._described(
                training, bool(self._value("model") or (encoded and encoded.text_aligned))
            )
            described = group.keep(described)
            features = self._features(training, described, encoded)
            concepts, web, human = self._labelled(described, self._value("concepts") or matched, bool(matched))
            phrases = {one.name: one.phrases for one in concepts}
            has_text_side = features.provenance.text_aligned
            embeddings = TextSide(features.provenance).text_embeddings(phrases) if has_text_side else None
            plan = Plan([*phrases], features.provenance, settings, seed, embeddings)
            has_words = bool(columns.find(training, self._value("wordsCol")))
            web = in_share(web, settings.share, seed)
            outcome = train(plan, _FrameSource(group, features, described, web, human, has_words, bool(matched)), store)
            audit = _audit(web, judged)

        detectors = store.detectors(plan, outcome, {one.name: one.group for one in concepts}, bool(matched))
        if note := task.bulk_note(store.fits.values()):
            warnings.warn(note, stacklevel=3)
        if outcome.skipped:
            warnings.warn(f"No detector for {some(list(outcome.skipped))}: see the model's `skipped`.", stacklevel=3)
        facts = {
            "detectors": len(outcome.concepts),
            "skipped": len(outcome.skipped),
            "training_items": outcome.sample.negative_sample.population,
        }
        curves = [*map(task.curves_of, store.fits.values())]
        log_fit("train", settings.model_dump(exclude_none=True) | {"seed": seed}, facts, curves)
        model = self._copyValues(WellModel(detectors))
        model._audit = audit
        return model.setParams(trainedWith={name: self._value(name) for name in self.PARAMS})

    def _readable(self, training: DataFrame, group: cluster.JobGroup) -> DataFrame:
        """Encodes the rows once, without keeping their files' bytes, and leaves out those that gave no features."""
        names = (self._value(f"{one}Col") for one in ("id", "features", "labels", "words", "trusted", "uploader"))
        needed = dict.fromkeys(filter(None, (columns.find(training, name) for name in names if name)))
        training = group.keep(training.select(*(columns.require(training, name, "")[0] for name in needed)))
        is_lacking = columns.features_of(training, self._value("featuresCol")).isNull()
        first = F.min(F.when(is_lacking, self._ids(training)))
        count, lacking, example = training.agg(F.count("*"), F.count_if(is_lacking), first).collect()[0]
        found = f'{lacking:,} of {count:,} training rows have no picture or video that can be read, such as "{example}"'
        if lacking == count > 0:
            raise InputError(f"{found}. The MediaEncoder's `problemCol` says why.")
        if lacking:
            warnings.warn(f"{found}. They were left out. The MediaEncoder's `problemCol` says why.", stacklevel=4)
        return training.where(~is_lacking)

    def _features(self, training: DataFrame, described: DataFrame, encoded: Provenance | None) -> Features:
        count, items = described.agg(F.count("*"), F.count_distinct("id")).collect()[0]
        if not count:
            raise InputError("There are no training items. Check the DataFrame, and its split.")
        vectors = training.select(self._ids(training), columns.features_of(training, self._value("featuresCol")))
        return Features.of(pool(vectors) if items < count else vectors, self._value("model"), encoded)

    def _labelled(
        self, described: DataFrame, lines: Sequence[str] | None, is_matched: bool
    ) -> tuple[list[Concept], DataFrame, DataFrame | None]:
        """The concepts, and the web labels and human labels under their names, however these spell them."""
        labels = _labels(described)
        human = described.select("id", F.explode("trusted").alias("concept", "label")).where("label is not null")
        typed, by_people = (_names_in(rows) for rows in (labels, human if self._value("trustedCol") else None))
        spellings = {name_key(name): name for name in [*by_people, *typed]}
        concepts = matching.concepts_of(lines) if lines else [Concept(name) for name in sorted(spellings.values())]
        if not 0 < len(concepts) <= MAX_CONCEPTS:
            raise InputError(
                f"The labels must name between 1 and {MAX_CONCEPTS:,} concepts. Correct them, or set `concepts`."
            )
        known = {name_key(one.name): one.name for one in concepts}
        names = {name: known[name_key(name)] for name in [*typed, *by_people] if name_key(name) in known}
        if unknown := [name for name in by_people if name not in names]:
            warnings.warn(f"`trustedCol`: passed over what is not among the concepts: {some(unknown)}.", stacklevel=4)
        trusted = one_label_each(matching.respelled(human, names), "trustedCol") if by_people else None
        web, listed = matching.respelled(labels, names), [*known.values()]
        web = matching.best_labels(web if is_matched else matching.with_ancestors(web, listed))
        return concepts, web, None if trusted is None else matching.with_implied(trusted, listed)

    def _ids(self, rows: DataFrame) -> Column:
        return columns.ids_of(rows, self._value("idCol"))

    def _described(self, rows: DataFrame, may_be_zero_shot: bool) -> tuple[DataFrame, list[str] | None]:
        """`id, labels, words, trusted, uploader_key`, and the concept lines of any matcher that made the labels."""
        name = self._value("labelsCol")
        if may_be_zero_shot and self._value("concepts") and not columns.find(rows, name):
            rows = rows.withColumn(name, F.array().cast("array<string>"))
        labels, kind = columns.require(rows, name, "Put a ConceptMatcher before the trainer, or set `labelsCol`.")
        entry = kind.elementType if isinstance(kind, ArrayType) else None
        has = set(entry.names) if isinstance(entry, StructType) else set()
        if not (isinstance(entry, StringType) or "concept" in has):
            raise InputError(
                f'column "{name}" is of type {kind.simpleString()}. Give arrays of {MATCHED["labelsCol"][1]}.'
            )

        def whole(one: Column) -> Column:
            absent = {
                "concept": one,
                "score": F.lit(1),
                "term": F.lit(None),
                "field": F.lit(None),
                "matcher": F.lit("given"),
            }
            parts = {key: one[key] if key in has else value for key, value in absent.items()}
            return F.struct(
                *(part.cast("double" if key == "score" else "string").alias(key) for key, part in parts.items())
            )

        words, trusted, uploader = F.lit(""), F.lit(None), F.lit("")
        if columns.find(rows, self._value("wordsCol")):
            words = F.coalesce(columns.as_text(*columns.require(rows, self._value("wordsCol"), "")), words)
        if own := self._value("trustedCol"):
            trusted = human_labels_of(rows, own)
        if own := self._value("uploaderCol"):
            uploader = columns.trimmed(columns.as_id(*columns.require(rows, own, "Correct `uploaderCol`.")))
        parts = {"labels": F.transform(labels, whole), "words": words, "trusted": trusted.cast("map<string,boolean>")}
        parts["uploader_key"] = key_of(uploader)
        described = rows.select(self._ids(rows), *(part.alias(key) for key, part in parts.items()))
        return described, rows.schema[str(columns.find(rows, name))].metadata.get("concepts")


@dataclass(frozen=True)
class _FrameSource:
    group: cluster.JobGroup
    features: Features
    described: DataFrame  # as `WellTrainer._described` gives it
    web: DataFrame
    human: DataFrame | None
    has_words: bool
    is_matched: bool  # only then does a missing label say more where an item has more text

    def sample(self, plan: Plan) -> Sample:
        length = F.max(F.when(F.col("words") != "", F.size(F.split("words", " "))).otherwise(0)).alias("length")
        items = self.described.groupBy("id").agg(length).select("id", *["length"] * self.is_matched)
        items = in_share(items, plan.settings.share, plan.seed)
        size, words = items.count(), self._words if self.has_words else None
        first = partial(hash_sample, items, total=size, seed=plan.seed)
        direct = self.web.where(~F.col("matcher").isin(*EXPANSIONS)).select("id", "concept")
        return draw_sample(plan, Population(self.features, size, first, words, partial(_among, direct)))

    def labels(self, sample: Sample) -> SparkLabels:
        text, uploader = F.max(key_of(F.col("words"))).alias("text_key"), F.max("uploader_key").alias("uploader_key")
        keys = self.described.groupBy("id").agg(text, uploader)
        human = None if self.human is None else self.human.join(keys, "id")
        projected = partial(self.features.packed, sample.preprocessing.apply, sample.segments)
        return SparkLabels(self.group, self.web.join(keys, "id"), human, sample, projected)

    def _words(self, ids: pa.Array, most: int) -> pa.Table:
        return _among(self.described.select("id", F.left("words", F.lit(most)).alias("words")), ids)


def _collect(judged: list[DataFrame], results: DataFrame) -> list[pa.RecordBatch]:
    """Brings a wave's detectors to the driver. Its labels' weights are too many, and stay on the executors."""
    if cluster.can_checkpoint(results.sparkSession):
        judged.append(results := results.select(*task.FOR_THE_DRIVER, *task.JUDGED).localCheckpoint())
    return cluster.to_arrow(results.select(*task.FOR_THE_DRIVER)).to_batches()


def _audit(web: DataFrame, judged: list[DataFrame]) -> DataFrame | None:
    if not judged:
        return None
    lists = F.arrays_zip(*(F.col(old).alias(new) for old, new in task.JUDGED.items()))
    weights = reduce(lambda first, second: first.union(second), judged).select("concept", F.inline(lists))
    return web.join(weights, ["id", "concept"]).localCheckpoint()


def _among(rows: DataFrame, ids: pa.Array) -> pa.Table:
    wanted = cluster.from_arrow(rows.sparkSession, pa.table({"id": ids}))
    return cluster.to_arrow(rows.join(F.broadcast(wanted), "id", "semi"))


def _labels(described: DataFrame) -> DataFrame:
    labels = described.select("id", F.inline("labels"))
    valid = F.col("concept").isNotNull() & F.coalesce(F.col("score").between(0, 1e30), F.lit(False))
    if odd := labels.where(~valid).take(1):
        raise InputError(f'item "{odd[0].id}": a label has no concept, or no score of 0 or more. Correct it.')
    return labels.where("score > 0")


def _names_in(labels: DataFrame | None) -> list[str]:
    rows = [] if labels is None else labels.select("concept").distinct().take(_MOST_SPELLINGS + 1)
    if len(rows) > _MOST_SPELLINGS:
        raise InputError(f"The labels name more than {_MOST_SPELLINGS:,} concepts. Keep only those to be trained.")
    return sorted(row.concept for row in rows)
