"""The candidates stage on two executors against one process, on a million generated instances in caption bags.

python -m benchmarks.candidates_shards [BAGS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import well_spark
from well_spark import MaximumMarginSet, load_candidates_model

NAMES, WIDTH = 20, 32
CLASSES = np.array([*(f"name{at}" for at in range(NAMES)), None], object)


def main() -> None:
    rng, bags = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 250_000
    # A bag has three named instances and an unnamed one; the fourth name in its caption is a distractor.
    drawn = rng.random((bags, NAMES)).argsort(axis=1)[:, :4]
    truth = np.column_stack([drawn[:, :3], np.full(bags, NAMES)]).ravel()
    names, ids = CLASSES[np.repeat(drawn, 4, axis=0)].tolist(), np.arange(len(truth))
    centres = rng.normal(size=(NAMES + 1, WIDTH))
    X, X_test = ((centres[truth] + 1.8 * rng.normal(size=(len(truth), WIDTH))).astype(np.float32) for _ in range(2))

    def accuracy(model: MaximumMarginSet) -> str:
        return f"{100 * np.mean(model.predict(X_test) == CLASSES[truth]):.1f}%"

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), WIDTH)
        table = pa.table({"id": ids, "bag": ids // 4, "candidates": names, "features": vectors})
        pq.write_table(table, folder / "faces.parquet", row_group_size=50_000)
        config = {"features": "faces.parquet", "candidates": {"kind": "captions", "bags": "faces.parquet"}}
        run = well_spark("candidates", config, folder, ["--master", "local-cluster[2,1,1024]"])
        model = load_candidates_model(folder / "out/candidates_model")
        shards = f"{run.fact('candidates', 'shards'):.0f} shards"
        print(f"{len(X):,} instances, {shards}: {accuracy(model)}; {run.memory}")
    for handicap in (None, 1):
        model = MaximumMarginSet(null_handicap=handicap).fit(X, names, bags=ids // 4)
        print(f"one process, null_handicap={handicap}: {accuracy(model)}", flush=True)


if __name__ == "__main__":
    main()
