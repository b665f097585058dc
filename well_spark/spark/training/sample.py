"""The shared step, on a sample of the training items."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy import sparse

from well_spark.learning import relations
from well_spark.learning.background import Background, Transform, absence_of, budget_of, commonest, draw_background
from well_spark.learning.bags import Bags
from well_spark.learning.settings import TrainSettings
from well_spark.learning.shared import Everyday, Shared, Words
from well_spark.spark.cluster import from_arrow, to_arrow
from well_spark.spark.features import Features
from well_spark.spark.sampling import hash_sample, sampling_key
from well_spark.text.terms import EXPANSIONS
from well_spark.text.topics import sample_characters, words_of_sample


@dataclass(frozen=True)
class Sample:
    items: pa.Table  # the background's, as they were drawn
    background: Background
    shared: Shared
    segments: int  # the most of one item that are trained on

    @property
    def ids(self) -> pa.Array:
        return self.items["id"].combine_chunks()

    def numbered(self, beside: DataFrame) -> DataFrame:
        """`id, row`, in the session of another DataFrame."""
        return _numbered(self.ids, beside)


def in_share(rows: DataFrame, settings: TrainSettings, seed: int) -> DataFrame:
    return rows.where(sampling_key(seed, "share") <= settings.share) if settings.share < 1 else rows


def draw_sample(
    features: Features,
    items: DataFrame,
    texts: DataFrame | None,
    labels: DataFrame,
    everyday: Everyday | None,
    settings: TrainSettings,
    seed: int,
) -> Sample | None:
    """`items` are the `id`s to learn from, with the `length` of their text if labels were matched in it.

    `texts` are `id, words`. There is no sample of no items.
    """
    items = in_share(items, settings, seed)
    if not (population := items.count()):
        return None
    widths = features.provenance.widths
    budget = budget_of(settings, widths, everyday, population, features.segments)
    first = hash_sample(items, budget.items, population, seed)
    ids = first["id"].combine_chunks()
    absence = absence_of(first["length"].to_numpy()) if "length" in items.columns else np.ones(len(ids), np.float32)
    drawn = _Drawn(ids, features, texts, labels)
    shared, background = draw_background(drawn, absence, population, widths, budget, everyday, settings, seed)
    return Sample(first[: len(background.absence)], background, shared, budget.segments)


def _numbered(ids: pa.Array, beside: DataFrame) -> DataFrame:
    return F.broadcast(
        from_arrow(beside.sparkSession, pa.table({"id": ids, "row": np.arange(len(ids), dtype=np.int32)}))
    )


@dataclass(frozen=True)
class _Drawn:
    ids: pa.Array
    features: Features
    texts: DataFrame | None
    labels: DataFrame

    def rows(self, start: int, stop: int, segments: int, transform: Transform) -> Bags:
        return self.features.gather(self.ids[start:stop], transform, segments)

    def words(self, count: int) -> Words | None:
        if self.texts is None:
            return None
        found = self.texts.join(_numbered(self.ids[:count], self.texts), "id").groupBy("row")
        words = to_arrow(found.agg(F.max(F.left("words", F.lit(sample_characters(count)))).alias("words"))).sort_by(
            "row"
        )
        return words_of_sample(words["words"].combine_chunks())

    def matches(self, count: int) -> relations.Matches | None:
        direct = self.labels.where(~F.col("matcher").isin(*EXPANSIONS)).join(
            _numbered(self.ids[:count], self.labels), "id"
        )
        counts = direct.groupBy("concept").count().orderBy(F.desc("count"), "concept").take(relations.MOST_CONCEPTS)
        if not (names := commonest({row[0]: row[1] for row in counts})):
            return None
        columns = from_arrow(direct.sparkSession, pa.table({"concept": names, "column": np.arange(len(names))}))
        pairs = to_arrow(direct.join(F.broadcast(columns), "concept").select("row", "column"))
        places = pairs["row"].to_numpy(), pairs["column"].to_numpy()
        return relations.Matches(
            names, sparse.csc_matrix((np.ones(len(pairs), np.float32), places), (count, len(names)))
        )
