"""Test mAP of the default config beside a tuned SVM and cleanlab; the precision estimate; the audit.

python -m benchmarks.quality [--no-peers] [ROW ...]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.peers import cleanlab, tuned_svm
from benchmarks.real_data import ROWS, Arrays

SEEDS = (0, 1, 2)


def finds_wrong_labels(arrays: Arrays, quality: np.ndarray) -> float:
    """Mean AP of ranking each concept's wrong web labels first."""
    labelled, wrong = arrays.web_scores[arrays.training] > 0, ~arrays.truth[arrays.training]
    columns = zip(labelled.T, wrong.T, quality.T, strict=True)
    return float(np.mean([average_precision_score(bad[on], -good[on]) for on, bad, good in columns if bad[on].any()]))


def measure(row: str, with_peers: bool) -> dict[str, float]:
    arrays = Arrays(row)
    runs = [arrays.learn(seed) for seed in SEEDS]
    maps = [arrays.map_of(detectors) for detectors, *_ in runs]
    result = {"WELL": np.mean(maps), "spread": np.ptp(maps)} | ({"tuned SVM": tuned_svm(arrays)} if with_peers else {})
    if "labels" not in arrays.sources:
        result["with_text"] = np.mean([arrays.map_with_text(detectors) for detectors, *_ in runs])
    if row == "trusted":
        return result
    labelled = (arrays.web_scores > 0) & arrays.training[:, None]
    precision = (labelled & arrays.truth).sum(axis=0) / labelled.sum(axis=0)
    fits, plausibility = runs[-1].fits.values(), np.zeros((arrays.training.sum(), len(arrays.names)))
    for at, one in enumerate(fits):
        plausibility[one.items, at] = one.plausibility
    estimate = np.array([one.trained.record.precision for one in fits])
    result |= {"precision": precision.mean(), "estimate": estimate.mean()}
    result |= {"mean error": np.abs(precision - estimate).mean(), "audit": finds_wrong_labels(arrays, plausibility)}
    if with_peers:
        result["cleanlab"], quality = cleanlab(arrays, SEEDS[0])
        result["cleanlab's audit"] = finds_wrong_labels(arrays, quality)
    return result


def main() -> None:
    results = {}
    for row in [word for word in sys.argv[1:] if word != "--no-peers"] or ROWS:
        results[row] = measure(row, "--no-peers" not in sys.argv)
        print(row, {name: round(float(value), 4) for name, value in results[row].items()}, file=sys.stderr)
    print(pd.DataFrame(results).T.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
