"""Against a vision-language model alone and tags alone, on SigLIP 2's embeddings of 3,000 pictures, in three folds.

python -m benchmarks.zero_shot
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from benchmarks.peers import tuned_svm
from benchmarks.real_data import Arrays, inputs
from well_spark.core.provenance import Provenance
from well_spark.learning.preprocessing.step import TextEmbeddings
from well_spark.media.checkpoint import DEFAULT_ENCODER
from well_spark.media.text_side import TextSide

FOLDS = 3
TEXT_SIDE = TextSide(Provenance.unnamed(768, DEFAULT_ENCODER))


def folds(row: str, change: Callable[[Arrays], object] = lambda arrays: None) -> list[Arrays]:
    """In each, another third of the pictures is the test split, and nothing of it is learned from."""
    found = []
    for fold in range(FOLDS):
        arrays = Arrays(row, features=str(Path(inputs(row)["features"]).with_name("siglip2.npy")))
        arrays.test = np.arange(len(arrays.ids)) % FOLDS == fold
        arrays.training = ~arrays.test
        change(arrays)
        found.append(arrays)
    return found


@cache
def text_embeddings(row: str) -> TextEmbeddings:
    return TEXT_SIDE.text_embeddings({concept.name: concept.phrases for concept in folds(row)[0].concepts})


def ours(row: str, parts: list[Arrays], within: AbstractContextManager = nullcontext(), **settings: object) -> float:  # noqa: B008
    with within:
        return float(
            np.mean(
                [arrays.map_of(arrays.learn(text_embeddings=text_embeddings(row), **settings)[0]) for arrays in parts]
            )
        )


def without_text(arrays: Arrays) -> None:
    arrays.metadata = arrays.metadata.assign(tags="")


def shuffled(arrays: Arrays) -> None:
    arrays.metadata = arrays.metadata.assign(tags=np.random.default_rng(0).permutation(arrays.metadata["tags"]))


def true_labels(arrays: Arrays) -> None:
    arrays.sources["labels"] = arrays.sources["truth"]
    arrays.labels = arrays.table("truth").assign(score=1.0, expansion=0)


def measure(row: str) -> dict[str, float]:
    parts, texts = folds(row), np.array(list(text_embeddings(row).concepts.values()))
    return {
        "zero-shot, the same prompts and aliases": np.mean(
            [a.test_map(normalize(a.features[a.test]) @ texts.T) for a in parts]
        ),
        "tuned SVM on the tags": np.mean([tuned_svm(arrays) for arrays in parts]),
        "well-spark": ours(row, parts),
        "with the items' own words": np.mean(
            [a.map_with_text(a.learn(text_embeddings=text_embeddings(row))[0]) for a in parts]
        ),
        "with no text": ours(row, folds(row, without_text)),
        "with tags shuffled among the items": ours(row, folds(row, shuffled)),
        "without zero-shot": np.mean([arrays.map_of(arrays.learn(min_matches=1)[0]) for arrays in parts]),
        "without pacing": ours(row, parts, method="batch"),
        "an SVM on true labels": np.mean([a.map_of(a.learn(method="batch")[0]) for a in folds(row, true_labels)]),
    }


if __name__ == "__main__":
    print(pd.DataFrame({row: measure(row) for row in ("mirflickr", "strict")}).to_string(float_format="{:.3f}".format))
