"""YouTube-8M's pictures and sound: as labelled beside three peers, with generated noise, and with sound missing.

python -m benchmarks.youtube [given] [peers] [noise] [silent]

The peers' settings are picked on the test split, which favours them. They need PyTorch and `pip install napkinxc`.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.real_data import features_in
from well_spark import Detectors
from well_spark.learning.detector.labels import Labels
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags
from well_spark.training.arrays import Collection, learn

RECALL, EVERY = 0.63, 12  # of the generated labels; and the SVM, which is slow, gets every twelfth concept
CORES = os.cpu_count() or 1


class YouTube:
    def __init__(self) -> None:
        folder = Path(os.environ["WELL_SPARK_DATA"], "yt8m")
        ids, self.pictures = features_in(str(folder / "rgb.parquet"))
        heard, sound = features_in(str(folder / "audio.npy"))
        self.sound, self.names = sound[heard.get_indexer(ids)], (folder / "concepts.txt").read_text().splitlines()
        pairs = pd.read_csv(folder / "truth.csv", dtype=str, keep_default_na=False).query("concept in @self.names")
        self.truth = np.zeros((len(ids), len(self.names)), bool)
        self.truth[ids.get_indexer(pairs["id"]), pd.Index(self.names).get_indexer(pairs["concept"])] = True
        self.test = (pd.read_csv(folder / "metadata.csv", dtype=str).set_index("id")["split"][ids] == "test").to_numpy()
        self.labels = self.truth[~self.test]
        self.fused = np.hstack([normalize(self.pictures), 0.5 * normalize(self.sound)])

    def noisy(self, precision: float) -> np.ndarray:
        rng, right = np.random.default_rng(0), self.labels
        wrong = RECALL * right.sum(axis=0) * (1 / precision - 1) / (~right).sum(axis=0)
        return rng.random(right.shape) < np.where(right, RECALL, wrong)

    def known(self, labels: np.ndarray) -> dict[str, Labels]:
        columns = zip(self.names, map(np.flatnonzero, labels.T), strict=True)
        return {name: Labels(items, np.ones(len(items)), 0 * items, 0 * items) for name, items in columns}

    def ours(self, kinds: list[np.ndarray], labels: np.ndarray, **changes: Any) -> tuple[Detectors, np.ndarray]:
        rows, widths = np.hstack(kinds), [kind.shape[1] for kind in kinds]
        known = self.known(labels)
        detectors = learn(
            Collection(Bags(rows[~self.test]), widths), known, TrainSettings(**changes), 0, CORES
        ).detectors
        return detectors, detectors.score(rows[self.test])

    def mean_ap(self, scores: np.ndarray, every: int = 1) -> float:
        return float(average_precision_score(self.truth[self.test, ::every], scores))

    def measures(self, scores: np.ndarray) -> str:
        truth, top = self.truth[self.test], np.argsort(-scores, axis=1)[:, :20]
        hits, values = (np.take_along_axis(matrix, top, axis=1) for matrix in (truth, scores))
        gap = average_precision_score(hits.ravel(), values.ravel()) * hits.sum() / truth.sum()
        return f"mAP {self.mean_ap(scores):.4f}, Hit@1 {hits[truth.any(axis=1), 0].mean():.4f}, GAP@20 {gap:.4f}"


def network(data: YouTube, hidden: int, decay: float, epochs: int) -> np.ndarray:
    """With no hidden units, a logistic regression for each concept."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    rows, labels = torch.tensor(30 * data.fused[~data.test]), torch.tensor(data.labels, dtype=torch.float32)
    body = [nn.Dropout(0.4), nn.Linear(rows.shape[1], hidden), nn.ReLU(), nn.Dropout(0.5)] if hidden else []
    model = nn.Sequential(*body, last := nn.Linear(hidden or rows.shape[1], labels.shape[1]))
    last.bias.data = torch.logit(labels.mean(axis=0))
    optimiser = torch.optim.AdamW(
        [{"params": [one], "weight_decay": decay * (one.ndim > 1)} for one in model.parameters()]
    )
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(rows)).split(256)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(rows[batch]), labels[batch], reduction="sum").backward()
        optimiser.step()
        schedule.step()
    return model.eval()(torch.tensor(30 * data.fused[data.test])).detach().numpy()


def label_tree(data: YouTube, c: float) -> np.ndarray:
    from napkinxc.models import PLT

    with tempfile.TemporaryDirectory() as folder:
        model = PLT(folder, liblinear_c=c, weights_threshold=0.0, max_leaves=100, threads=CORES, seed=0)
        model.fit(sparse.csr_matrix(data.fused[~data.test]), [np.flatnonzero(row).tolist() for row in data.labels])
        found = model.predict_proba(sparse.csr_matrix(data.fused[data.test]), top_k=len(data.names))
    scores = np.zeros((len(found), len(data.names)))
    for row, pairs in zip(scores, found, strict=True):
        row[[concept for concept, _ in pairs]] = [chance for _, chance in pairs]
    return scores


def svm(data: YouTube, rows: np.ndarray, labels: np.ndarray, c: float) -> float:
    train, test = rows[~data.test].astype(np.float64), rows[data.test]

    def fit(column: np.ndarray) -> np.ndarray:
        return LinearSVC(C=c, dual=True, tol=0.1, random_state=0).fit(train, column).decision_function(test)

    with ThreadPoolExecutor(CORES) as threads:
        return data.mean_ap(np.column_stack(list(threads.map(fit, labels.T[::EVERY]))), EVERY)


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    started = time.monotonic()
    return work(), f"{time.monotonic() - started:.0f} s"


def given(data: YouTube) -> Iterator[str]:
    (detectors, scores), seconds = timed(partial(data.ours, [data.pictures, data.sound], data.labels))
    yield f"well-spark, {seconds}: by score {data.measures(scores)}"
    yield f"  by probability {data.measures(detectors.probabilities(scores.astype(np.float64)))}"


def peers(data: YouTube) -> Iterator[str]:
    runs = {f"logistic, decay {decay}": partial(network, data, 0, decay, 8) for decay in (0.3, 1, 3)}
    runs |= {f"MLP, decay {decay}": partial(network, data, 1024, decay, 16) for decay in (0.3, 1)}
    runs |= {f"napkinXC, C {c}": partial(label_tree, data, c) for c in (4, 16)}
    for name, run in runs.items():
        scores, seconds = timed(run)
        yield f"{name}, {seconds}: {data.measures(scores)}"


def noise(data: YouTube) -> Iterator[str]:
    reduced = normalize(PCA(256, random_state=0).fit(data.fused[~data.test]).transform(data.fused))
    for precision in (0.6, 0.2):
        labels = data.noisy(precision)
        ours = data.mean_ap(data.ours([data.pictures, data.sound], labels)[1][:, ::EVERY], EVERY)
        short, full = (max(svm(data, rows, labels, c) for c in (0.03, 0.1, 0.3)) for rows in (reduced, data.fused))
        yield f"precision {precision}: mAP {ours:.4f}; tuned SVM {short:.4f}, and on all dimensions {full:.4f}"


def silent(data: YouTube) -> Iterator[str]:
    sound = np.where(np.random.default_rng(0).random((len(data.sound), 1)) < 1 / 3, np.nan, data.sound)
    for name, kinds in (("a third silent", [data.pictures, sound]), ("pictures alone", [data.pictures])):
        scores = data.ours(kinds, data.labels)[1]
        yield f"{name}: mAP {data.mean_ap(scores):.4f} over {np.isfinite(scores).all(axis=1).sum():,} videos"


if __name__ == "__main__":
    parts, collection = {part.__name__: part for part in (given, peers, noise, silent)}, YouTube()
    for chosen in sys.argv[1:] or parts:
        for line in parts[chosen](collection):
            print(line, flush=True)
