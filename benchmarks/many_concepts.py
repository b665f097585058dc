"""Whole runs on 200,000 generated items with up to 100,000 concepts, a search, and scoring against a matrix product.

python -m benchmarks.many_concepts [CONCEPTS ...]
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.generated import Generated
from benchmarks.measuring import measure, well_spark
from benchmarks.scale import CLUSTER, told
from well_spark import Detectors
from well_spark.dataframes.scoring import score_rows
from well_spark.model.decisions import Limits
from well_spark.model.vectors import pack

ITEMS, WIDTH, SAMPLED = 200_000, 128, 50
THINGS = 10_000
SETTINGS = {"score": {"top_per_item": 5}, "match": {"wordnet": False}, "truth": None}


def share_of_product(detectors: Detectors, rows: np.ndarray) -> float:
    """On one core: from projected rows to the columns that are written."""
    items = pa.record_batch({"id": np.arange(1024).astype(str), "vector": pack(detectors.preprocess(rows[:1024]))})
    square = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        started = time.perf_counter()
        for _ in range(8):
            square @ square
        between = time.perf_counter()
        list(score_rows(detectors, Limits(top_per_item=5), iter([items] * 8)))
        ended = time.perf_counter()
    return 1024 * detectors.weights.size / (ended - between) / (2048**3 / (between - started))


def collection(concepts: int) -> Generated:
    # With a look for each of 100,000 concepts, an item would mix too many for any detector to tell apart.
    namesakes = max(1, concepts // THINGS)
    return Generated(ITEMS, WIDTH, concepts, 0.1, fewest=30, fall=1.5, separation=24, latent=WIDTH, namesakes=namesakes)


def run(concepts: int, folder: Path) -> float:
    data = collection(concepts)
    measured = well_spark("run", data.write(folder) | SETTINGS, folder, [*CLUSTER, "--driver-memory", "512m"])
    print(f"{measured.fact('train', 'detectors'):,.0f} detectors: {told(measured)}", flush=True)
    found = measure([sys.executable, "-m", "well_spark", "search", "config.yaml", data.names[-1]], folder)

    detectors, rows = Detectors.load(folder / "out"), np.concatenate(list(data.features()))
    shows, tagged, unit = data.shows[data.is_test].tocsc(), data.tagged[~data.is_test].tocsc(), normalize(rows)
    training = unit[~data.is_test].astype(np.float64)
    places = {name: at for at, name in enumerate(detectors.concepts)}
    judged = [at for at in np.flatnonzero(shows.getnnz(axis=0)) if data.names[at] in places]
    some = np.random.default_rng(0).choice(judged, SAMPLED, replace=False)
    ours = detectors.only([places[data.names[at]] for at in some]).score(rows[data.is_test])

    def peer(c: float) -> float:
        def fit(at: int) -> np.ndarray:
            svm = LinearSVC(C=c, dual=True, tol=0.1, random_state=0).fit(training, tagged[:, [at]].toarray().ravel())
            return svm.decision_function(unit[data.is_test])

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            scores = np.column_stack(list(threads.map(fit, some)))
        return float(average_precision_score(shows[:, some].toarray(), scores))

    print(
        f"  mAP of {SAMPLED} concepts {average_precision_score(shows[:, some].toarray(), ours):.3f}, scikit-learn's "
        f"{max(map(peer, (0.1, 0.3, 1))):.3f}; a search {found.seconds:.0f} s; scoring reaches "
        f"{share_of_product(detectors, rows):.0%} of a float32 product",
        flush=True,
    )
    return measured.seconds


if __name__ == "__main__":
    seconds = []
    for count in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as scratch:
            seconds.append(run(count, Path(scratch)))
    print(f"the last took {seconds[-1] / seconds[0]:.1f} times as long as the first")
