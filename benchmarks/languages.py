"""Titles in another language than the concepts, and a taxonomy's parents.

python -m benchmarks.languages [rakuten] [fashion] [parents] [paths]
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.measuring import well_spark
from benchmarks.real_data import DETECTORS_ONLY, Arrays, inputs
from benchmarks.trials import Trial, f1, no_text
from benchmarks.zero_shot import folds, text_embeddings

WORDS = Path(__file__).with_name("languages_words.csv")  # model-written. Brands and rare words stay as they are
PARENTS = {
    "footwear": ("casual shoes", "sports shoes", "formal shoes", "heels", "flats", "flip flops", "sandals"),
    "bags": ("handbags", "backpacks"),
}


def rakuten() -> None:
    data = Path(os.environ["WELL_SPARK_DATA"], "rakuten_text").absolute()
    config = DETECTORS_ONLY | {"metadata": str(data / "metadata.csv"), "concepts": str(data / "concepts.txt")}
    truth, items = pd.read_csv(data / "truth.csv").assign(score=1), pd.read_csv(data / "metadata.csv", index_col="id")
    truth = truth.pivot(index="id", columns="concept", values="score").reindex(items.index).fillna(0)
    for name, settings in {"literal matches": {"text_model": False}, "default": {}}.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = well_spark("match", config | {"match": settings}, Path(folder)).stage_seconds("match")
            labels = pd.read_parquet(Path(folder, "out/labels"))
        scores = labels.pivot(index="id", columns="concept", values="score").reindex_like(truth).fillna(0)
        whole, test = (
            average_precision_score(truth[own], scores[own])
            for own in (items["split"].notna(), items["split"] == "test")
        )
        print(
            f"rakuten_text, {name}: AP {whole:.3f}, of test items {test:.3f}; {len(labels):,} labels, {seconds:.0f} s"
        )


def translated(language: str) -> Callable[[Arrays], None]:
    rows = pd.read_csv(WORDS)
    table = {word: own for words, own in zip(rows["english"], rows[language], strict=True) for word in words.split("|")}
    pattern = re.compile(rf"(?i)\b({'|'.join(map(re.escape, sorted(table, key=len, reverse=True)))})\b")

    def change(arrays: Arrays) -> None:
        titles = [pattern.sub(lambda found: table[found[0].lower()], title) for title in arrays.metadata["title"]]
        arrays.metadata = arrays.metadata.assign(title=titles)

    return change


def outcome(change: Callable[[Arrays], None]) -> pd.Series:
    trials = (
        Trial(arrays, text_embeddings("fashion"), np.ones(len(arrays.names), bool))
        for arrays in folds("fashion", change)
    )
    return pd.concat([trial.outcomes(trial.learn().detectors) for trial in trials])[["mAP", "F1", "export's F1"]].mean()


def fashion() -> None:
    changes = {"no text": lambda arrays: no_text(arrays, np.random.default_rng(0)), "English": lambda arrays: None}
    changes |= {language: translated(language) for language in ("german", "spanish")}
    table = pd.DataFrame({name: outcome(change) for name, change in changes.items()})
    for language in ("german", "spanish"):
        table[f"{language}, of the gap"] = (table[language] - table["no text"]) / (table["English"] - table["no text"])
    print(table.T.astype(float).round(3).to_string())


def _exported(config: dict[str, object], concepts: list[str], folder: Path) -> tuple[pd.DataFrame, float]:
    (folder / "concepts.txt").write_text("\n".join(concepts))
    config = DETECTORS_ONLY | config | {"concepts": "concepts.txt"}
    seconds = well_spark("run", config, folder).seconds
    well_spark("export", config, folder, arguments=["tags.csv"])
    tags = pd.read_csv(folder / "tags.csv")
    pairs, listed = {*zip(tags["id"], tags["concept"], strict=True)}, {*concepts}
    alone = sum((parent := name.rpartition(" > ")[0]) in listed and (item, parent) not in pairs for item, name in pairs)
    print(f"{len(concepts):,} concepts, {len(tags):,} tags, {alone} without their parent, {seconds:.0f} s")
    return tags, seconds


def parents() -> None:
    sources, arrays = inputs("fashion"), Arrays("fashion")
    path = {child: f"{parent} > {child}" for parent, children in PARENTS.items() for child in children}
    with tempfile.TemporaryDirectory() as folder:
        config = {key: sources[key] for key in ("metadata", "features")}
        tags, _ = _exported(config, [*PARENTS, *(path.get(name, name) for name in arrays.names)], Path(folder))
    for parent, children in PARENTS.items():
        truth = arrays.truth[:, np.isin(arrays.names, children)].any(axis=1)
        print(f"{parent}: F1 {f1(truth, arrays.ids.isin(tags['id'][tags['concept'] == parent])):.3f}")


def paths() -> None:
    """6,174 generated paths of three levels, with six generated items for each leaf."""
    rng, leaves = np.random.default_rng(0), np.indices((14, 20, 21)).reshape(3, -1).T
    nodes = np.column_stack([leaves[:, 0], 14 + np.arange(len(leaves)) // 21, 294 + np.arange(len(leaves))])
    words = ["k" + "".join("bcdfghjklm"[int(digit)] + "o" for digit in f"{at:04}") for at in range(nodes.max() + 1)]
    concepts = [*dict.fromkeys(" > ".join(words[at] for at in own[:size]) for own in nodes for size in (1, 2, 3))]
    shown = nodes.repeat(6, axis=0)
    features = rng.normal(size=(len(words), 32))[shown].sum(axis=1) + rng.normal(0, 0.5, (len(shown), 32))
    items = pd.DataFrame({"id": np.arange(len(shown)).astype(str), "features": [*features.astype(np.float32)]})
    with tempfile.TemporaryDirectory() as folder:
        items.to_parquet(Path(folder, "features.parquet"))
        titles = [
            f"{words[leaf]} {words[other][1:]}"
            for leaf, other in zip(shown[:, 2], rng.permutation(shown[:, 2]), strict=True)
        ]
        items[["id"]].assign(title=titles).to_csv(Path(folder, "metadata.csv"), index=False)
        config = {"metadata": "metadata.csv", "features": "features.parquet", "score": {"top_per_item": 5}}
        _exported(config, concepts, Path(folder))


if __name__ == "__main__":
    for part in (rakuten, fashion, parents, paths):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
