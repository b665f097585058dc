"""One w-step against scikit-learn's LinearSVC: the same data, the same objective, one thread.

python benchmarks/w_step.py [--rows 45611] [--width 4096]
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import psutil
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from well_spark.learning import svm
from well_spark.learning.arrays import Floats
from well_spark.learning.settings import Loss
from well_spark.learning.svm.rows import Rows

FACTORS = 128
CHUNK = 2048
COSTS: dict[Loss, float] = {"hinge": 1.0, "squared_hinge": 0.03}


def generate(count: int, width: int) -> tuple[Floats, Floats]:
    """Correlated, non-negative rows of unit length, and noisy labels of a rare concept."""
    rng = np.random.default_rng(0)
    strengths = np.arange(1, FACTORS + 1, dtype=np.float32) ** -0.5
    mixing = rng.standard_normal((FACTORS, width), np.float32) * strengths[:, None]
    factors = rng.standard_normal((count, FACTORS), np.float32)
    features = np.empty((count, width), np.float32)
    for start in range(0, count, CHUNK):
        chunk = factors[start : start + CHUNK] @ mixing
        chunk = np.maximum(chunk + rng.standard_normal(chunk.shape, np.float32), 0)
        features[start : start + CHUNK] = chunk / np.linalg.norm(chunk, axis=1, keepdims=True)
    evidence = factors[:, :16].sum(axis=1) + 2 * rng.standard_normal(count)
    return features, np.where(evidence > np.quantile(evidence, 0.97), 1, -1).astype(np.float32)


def ours(features: Floats, labels: Floats, loss: Loss) -> Floats:
    costs = np.full(len(labels), COSTS[loss])
    return svm.fit(Rows(features[:0], features), labels, costs, loss, np.random.default_rng(0)).weights


def liblinear(features: Floats, labels: Floats, loss: Loss) -> Floats:
    # Its dual solver at liblinear's own tolerance, which is far quicker than scikit-learn's default.
    model = LinearSVC(C=COSTS[loss], loss=loss, dual=True, tol=0.1, random_state=0).fit(features, labels)
    return np.append(model.coef_, model.intercept_)


def measure(solve: Callable[[], Floats]) -> tuple[Floats, float, float]:
    """The weights, the seconds, and the most MiB that the process held beyond what it began with."""
    process = psutil.Process()
    before = peak = process.memory_info().rss

    def timed() -> tuple[Floats, float]:
        start = time.thread_time()
        return solve(), time.thread_time() - start

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(timed)
        while wait([running], timeout=0.02).not_done:
            peak = max(peak, process.memory_info().rss)
    return *running.result(), (peak - before) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=45_611)
    parser.add_argument("--width", type=int, default=4_096)
    arguments = parser.parse_args()
    features, labels = generate(arguments.rows, arguments.width)
    _, compiling, _ = measure(lambda: ours(features[:100], labels[:100], "hinge"))
    print(f"{len(features):,} × {features.shape[1]:,}; compiling took {compiling:.1f} s, once a process\n")

    print(f"{'loss':15}{'solver':12}{'CPU seconds':>12}{'objective':>12}{'extra MiB':>11}")
    for loss, c in COSTS.items():
        results = []
        for name, solver in (("well-spark", ours), ("LinearSVC", liblinear)):
            weights, seconds, memory = measure(partial(solver, features, labels, loss))
            margins = labels * Rows(features[:0], features).scores(weights)
            objective = svm.objective(weights, margins, np.full(len(labels), c), loss)
            print(f"{loss:15}{name:12}{seconds:12.2f}{objective:12.3f}{memory:11.0f}")
            results.append((seconds, objective))
        (our_time, our_objective), (their_time, their_objective) = results
        excess = our_objective / their_objective - 1
        print(f"{'':15}{their_time / our_time:.1f} times as fast, objective {excess:+.3%}\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
