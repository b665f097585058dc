"""The whole train stage on 45,611 x 4,096 generated features and 239 concepts, against its peers.

It learns from ready labels and from four human labels a concept.

python -m benchmarks.train_speed [sklearn] [reduced] [mllib] [mlflow]
"""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.generated import Generated
from benchmarks.measuring import Measured, peer, well_spark

DATA = Generated(items=57_014, width=4096, concepts=239)  # 45,611 training items
SKLEARN_CONCEPTS, MLLIB_CONCEPTS = range(3, DATA.concepts, 6), (10, 120)
NO_MLFLOW = {"mlflow": {"enabled": False}}


def scikit_learn() -> None:
    """The fits alone: the rows are in memory, and C is picked on test truth beforehand."""
    rows = normalize(np.concatenate(list(DATA.features())))
    train, test = rows[~DATA.is_test].astype(np.float64), rows[DATA.is_test]
    tagged, shows = DATA.tagged[~DATA.is_test].toarray(), DATA.shows[DATA.is_test].toarray()

    def fit(concept: int, c: float) -> float:
        svm = LinearSVC(C=c, dual=True, tol=0.1, random_state=0).fit(train, tagged[:, concept])
        return float(average_precision_score(shows[:, concept], test @ svm.coef_[0].astype(np.float32)))

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        trials = {c: np.mean(list(threads.map(fit, (3, 30, 90, 200), [c] * 4))) for c in (0.03, 0.1, 0.3)}
        c = min(c for c, ap in trials.items() if ap >= max(trials.values()) - 0.005)  # a smaller C is faster
        started = time.monotonic()
        aps = list(threads.map(fit, SKLEARN_CONCEPTS, [c] * len(SKLEARN_CONCEPTS)))
    seconds = (time.monotonic() - started) * DATA.concepts / len(aps)
    print(json.dumps({"seconds": seconds, "map": np.mean(aps), "c": c}))


def reduced() -> None:
    """As a skilled user would: randomised PCA, and then every concept. C is picked as above, and that is not timed."""
    rows = normalize(np.concatenate(list(DATA.features())))
    tagged, shows = DATA.tagged[~DATA.is_test].toarray(), DATA.shows[DATA.is_test].toarray()
    train, started = rows[~DATA.is_test], time.monotonic()
    pca = PCA(256, svd_solver="randomized", iterated_power=2, random_state=0, copy=False)
    train = normalize(pca.fit_transform(train)).astype(np.float64)
    seconds, test = time.monotonic() - started, normalize(pca.transform(rows[DATA.is_test]))

    def fit(concept: int, c: float) -> np.ndarray:
        return LinearSVC(C=c, dual=True, tol=0.1, random_state=0).fit(train, tagged[:, concept]).coef_[0]

    def mean_ap(concepts: Sequence[int], weights: Iterable[np.ndarray]) -> float:
        return float(average_precision_score(shows[:, concepts], test @ np.array([*weights]).T))

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        some, every = [3, 30, 90, 200], list(range(DATA.concepts))
        trials = {c: mean_ap(some, threads.map(fit, some, repeat(c))) for c in (0.003, 0.01, 0.03, 0.1)}
        c, started = min(c for c, ap in trials.items() if ap >= max(trials.values()) - 0.005), time.monotonic()
        weights = list(threads.map(fit, every, repeat(c)))
    print(json.dumps({"seconds": seconds + time.monotonic() - started, "map": mean_ap(every, weights), "c": c}))


def write_labels(folder: Path) -> dict[str, str]:
    ids, names, training = np.array(DATA.ids), np.array(DATA.names), np.flatnonzero(~DATA.is_test)
    item, concept = DATA.tagged[training].nonzero()
    pd.DataFrame({"id": ids[item], "concept": names[concept], "score": 1}).to_csv(folder / "labels.csv", index=False)
    rng = np.random.default_rng(0)
    asked = np.concatenate([rng.choice(np.flatnonzero(concept == at), 4, replace=False) for at in range(len(names))])
    answers = np.ravel(DATA.shows[item[asked], concept[asked]]).astype(int)
    human = pd.DataFrame({"id": ids[item[asked]], "concept": names[concept[asked]], "label": answers})
    human.to_csv(folder / "human.csv", index=False)
    return {"labels": "labels.csv", "trusted": "human.csv"}


def train(config: dict[str, Any], folder: Path) -> Measured:
    return well_spark("train", config | {"redo": True}, folder)


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        config = DATA.write(folder) | write_labels(folder) | {"report": {"enabled": False}}
        whole = well_spark("run", config | NO_MLFLOW, folder)
        evaluation = json.loads((folder / "out/evaluation.json").read_text())
        ours = train(config | NO_MLFLOW, folder)
        seconds = ours.stage_seconds("train")
        print(f"well-spark train: {seconds:.0f} s, mAP {evaluation['map']:.3f}, {ours.memory}", flush=True)

        def ours_of(concepts: Iterable[int]) -> float:
            return float(np.mean([evaluation["concepts"][DATA.names[at]]["ap"] for at in concepts]))

        if "mlflow" in parts:
            shutil.rmtree(folder / "out")
            logged = well_spark("run", config, folder).seconds
            print(f"run with MLflow: {logged:.0f} s, without {whole.seconds:.0f} s, {logged / whole.seconds - 1:+.1%}")
        if "sklearn" in parts:
            measured, result = peer("benchmarks.train_speed", "--scikit-learn", folder=folder)
            print(
                f"scikit-learn, C = {result['c']}, scaled up from every sixth concept: {result['seconds']:.0f} s, "
                f"their mAP {result['map']:.3f} (ours {ours_of(SKLEARN_CONCEPTS):.3f}), "
                f"{measured.memory}; well-spark is {result['seconds'] / seconds:.1f} times as fast",
                flush=True,
            )
        if "reduced" in parts:
            measured, result = peer("benchmarks.train_speed", "--reduced", folder=folder)
            print(
                f"PCA and scikit-learn, C = {result['c']}: {result['seconds']:.0f} s, mAP {result['map']:.3f}, "
                f"{measured.memory}; well-spark is {result['seconds'] / seconds:.2f} times as fast",
                flush=True,
            )
        if "mllib" in parts:
            names = [DATA.names[at] for at in MLLIB_CONCEPTS]
            measured, result = peer("benchmarks.spark_peers", "mllib", "features.parquet", *names, folder=folder)
            scaled = result["seconds"] / len(names) * DATA.concepts
            print(
                f"MLlib, scaled up from {len(names)} concepts: {scaled:.0f} s, their mAP {result['map']:.3f} (ours "
                f"{ours_of(MLLIB_CONCEPTS):.3f}), {measured.memory}; "
                f"well-spark is {scaled / seconds:.0f} times as fast"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["--scikit-learn"]:
        scikit_learn()
    elif sys.argv[1:] == ["--reduced"]:
        reduced()
    else:
        main(sys.argv[1:] or ["sklearn", "reduced", "mllib", "mlflow"])
