"""The real collections, as configs for the commands, and as arrays for the learner and its peers."""

import os
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize

from well_spark import Detectors
from well_spark.learning.detector.labels import Labels
from well_spark.learning.preprocessing.step import TextEmbeddings
from well_spark.learning.settings import QUESTIONS, TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.media import text_model
from well_spark.model.decisions import Decisions, Items, decide
from well_spark.text.concepts import parse_concepts
from well_spark.text.labelling import learn_labeller
from well_spark.text.matcher import Matcher
from well_spark.text.settings import TEXT_FIELDS, MatchSettings
from well_spark.text.terms import EXPANSIONS, concept_terms
from well_spark.text.wordnet import find_wordnet
from well_spark.training.arrays import Collection, Learned, learn

_STRICT = {"concepts": "concepts_strict.txt", "truth": "truth_strict.csv"}
_SIGLIP = {"features": "siglip2.npy"}
DETECTORS_ONLY = {"mlflow": {"enabled": False}, "report": {"enabled": False}}
ROWS: dict[str, tuple[str, dict[str, str]]] = {
    "mirflickr": ("mirflickr", {}),
    "strict": ("mirflickr", _STRICT),
    "coco": ("coco", {"features": "features.npy"}),
    **{
        name: ("mirflickr", _STRICT | {"labels": f"noisy_labels/{name}.csv"})
        for name in ("uniform60", "uniform40", "uniform20", "graded")
    },
    "trusted": ("mirflickr", {"trusted": "trusted.csv"}),
}
EMBEDDED: dict[str, tuple[str, dict[str, str]]] = {  # these have SigLIP 2's embeddings alone
    "fashion": ("fashion", _SIGLIP),
    **{f"cifar10n {name}": ("cifar10n", _SIGLIP | {"labels": f"labels_{name}.csv"}) for name in ("single", "worst")},
}
_OTHERS = {
    "speech": ("yt8m_speech", {"features": "rgb.npy"}),
    "yt8m": ("yt8m", {"features": "rgb.parquet"}),
    "eurosat": ("eurosat", _SIGLIP),
    **{name: (name, {}) for name in ("ucf10", "arid6", "esc10")},  # their features have yet to be extracted
}
_EMBEDDED: dict[str | None, np.ndarray] = {}


def inputs(row: str) -> dict[str, Any]:
    """The config's input sections for a collection."""
    if "WELL_SPARK_DATA" not in os.environ:
        raise SystemExit("Set WELL_SPARK_DATA to the folder that holds mirflickr/ and coco/.")
    folder, changes = (ROWS | EMBEDDED | _OTHERS)[row]
    files = {"metadata": "metadata.csv", "features": "features.parquet", "concepts": "concepts.txt"}
    files |= {"truth": "truth.csv"} | changes
    return {key: str(Path(os.environ["WELL_SPARK_DATA"], folder, name).absolute()) for key, name in files.items()}


@cache
def features_in(path: str) -> tuple[pd.Index, np.ndarray]:
    if path.endswith(".npy"):
        return pd.Index(Path(path).with_suffix(".ids.txt").read_text().split()), np.load(path).astype(np.float32)
    table = pq.read_table(path)
    values = table["features"].combine_chunks().flatten().to_numpy().astype(np.float32)
    return pd.Index(table["id"].to_pylist()), values.reshape(len(table), -1)


def embed(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The default text model, which sees each text once however many folds there are."""
    if new := [text for text in texts if text not in _EMBEDDED]:
        vectors, _EMBEDDED[None] = text_model.embed(new, True)
        _EMBEDDED.update(zip(new, vectors, strict=True))
    return np.array([_EMBEDDED[text] for text in texts]), _EMBEDDED[None]


class Arrays:
    """A collection without Spark, with one row an item and one column a concept."""

    def __init__(self, row: str, every: int = 1, **changes: Any) -> None:
        """With `every` so many concepts."""
        self.sources = inputs(row) | changes
        self.ids, self.features = features_in(self.sources["features"])
        self.concepts = parse_concepts(Path(self.sources["concepts"]).read_text(), row)[::every]
        self.names = [concept.name for concept in self.concepts]
        self.metadata = self.table("metadata").set_index("id").loc[self.ids]
        self.truth = self.matrix(self.table("truth").assign(shows=1), "shows") > 0
        split = self.metadata.get("split", np.where(np.arange(len(self.ids)) % 3, "train", "test"))
        self.test = np.asarray(split == "test")
        self.training = np.asarray(split == "train") if "labels" in self.sources else ~self.test

    def table(self, key: str) -> pd.DataFrame:
        return pd.read_csv(self.sources[key], dtype={"id": str}, keep_default_na=False)

    def matrix(self, pairs: pd.DataFrame, column: str) -> np.ndarray:
        wide = pairs[pairs["concept"].isin(self.names)].pivot(index="id", columns="concept", values=column)
        return wide.reindex(index=self.ids, columns=self.names).fillna(0).to_numpy(float)

    @cached_property
    def scanned(self) -> pa.RecordBatch:
        texts = {name: pa.array(self.metadata.get(name, [None] * len(self.ids)), pa.string()) for name in TEXT_FIELDS}
        matcher = Matcher(concept_terms(self.concepts, find_wordnet(True)), MatchSettings().fields.model_dump())
        return matcher.scan(pa.record_batch(texts))

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self.table("labels").assign(expansion=0) if "labels" in self.sources else self.matched(MatchSettings())

    def matched(self, settings: MatchSettings) -> pd.DataFrame:
        """As the match stage writes them, with each expansion's number."""
        sample = pa.table(self.scanned.filter(self.training))
        labeller, _ = learn_labeller(self.concepts, sample, settings, 0, embed=embed if settings.text_model else None)
        labels = labeller.label(self.scanned["words"], self.scanned["matches"]).to_pandas()
        expansion = labels["matcher"].isin(EXPANSIONS) * (labels["term"].factorize()[0] + 1)
        return labels.assign(id=self.ids[labels["item"]], expansion=expansion)

    @cached_property
    def web_scores(self) -> np.ndarray:
        """Matches of names and aliases, or the ready labels."""
        return self.matrix(self.labels[self.labels["expansion"] == 0], "score")

    @cached_property
    def trusted(self) -> np.ndarray:
        if "trusted" not in self.sources:
            return np.zeros(self.truth.shape)
        return self.matrix(self.table("trusted").eval("sign = 2 * label - 1"), "sign")

    def mark(self, places: np.ndarray) -> None:
        """Trusted labels from the truth. `places` has a column of training items for each concept."""
        items, self.trusted = np.flatnonzero(self.training)[places], np.zeros(self.truth.shape)
        np.put_along_axis(self.trusted, items, 2 * np.take_along_axis(self.truth, items, 0) - 1, 0)

    def collection(self, text_embeddings: TextEmbeddings | None = None) -> Collection:
        """The training items."""
        words = self.scanned["words"].filter(self.training)
        counts = None if "labels" in self.sources else self.scanned["length"].to_numpy()[self.training]
        return Collection(
            Bags(self.features[self.training]), [self.features.shape[1]], words, counts, None, text_embeddings
        )

    def known(self, web: pd.DataFrame) -> dict[str, Labels]:
        """Those web labels and the trusted ones, with their items numbered among the training items."""
        scores, expansions = (self.matrix(web, name)[self.training].T for name in ("score", "expansion"))
        has_field = web["field"].notna() if "field" in web else False  # all fields count as one
        fields = self.matrix(web.assign(field=has_field * 1), "field")[self.training].T
        numbers = (one.astype(int) for one in (self.trusted[self.training].T, expansions, fields))
        return {
            name: Labels(np.arange(len(score)), score, trusted, *rest).part((score > 0) | (trusted != 0))
            for name, score, trusted, *rest in zip(self.names, scores, *numbers, strict=True)
        }

    def learn(self, seed: int = 0, text_embeddings: TextEmbeddings | None = None, **settings: Any) -> Learned:
        """As the train stage does."""
        labels, chosen = self.known(self.labels), TrainSettings(**settings)
        group_of = {one.name: one.group for one in self.concepts}
        learned = learn(
            self.collection(text_embeddings), labels, chosen, seed, os.cpu_count() or 1, QUESTIONS, group_of
        )
        terms = dict(zip(self.labels["expansion"], self.labels.get("term", ()), strict=False))
        for record in learned.detectors.catalogue.concepts:  # arrays have numbers in place of terms
            record.terms = [terms[int(number)] for number in record.terms]
        return learned

    def prepared(self, root: bool) -> np.ndarray:
        """Square root if asked, unit length, 256 principal components, unit length."""
        rows = normalize(np.sqrt(self.features) if root else self.features)
        return normalize(PCA(256, random_state=0).fit(rows[self.training]).transform(rows)).astype(np.float64)

    def test_map(self, scores: np.ndarray) -> float:
        """Of scores for the test items."""
        return float(average_precision_score(self.truth[self.test], scores))

    def map_of(self, detectors: Detectors) -> float:
        return self.test_map(detectors.score(self.features[self.test]))

    def decide(self, detectors: Detectors, items: np.ndarray) -> Decisions:
        """With their own words."""
        rows, text = detectors.preprocess(self.features[items]), self.scanned.filter(items)
        return decide(detectors, Items(rows, words=text["words"], matches=text["matches"]))

    def map_with_text(self, detectors: Detectors) -> float:
        return self.test_map(self.decide(detectors, self.test).with_text)
