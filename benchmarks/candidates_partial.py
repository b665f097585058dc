"""Accuracy on real partial labels, over each set's five folds, with default settings.

python -m benchmarks.candidates_partial
"""

import numpy as np

from benchmarks.candidates_data import partial_label_set
from well_spark.candidates.method.cross_validation import Kernel
from well_spark.candidates.method.estimator import MaximumMarginSet

SETS = {"Lost": "lost", "MSRCv2": "msrcv2", "BirdSong": "birdsong"}


def fold_accuracies(name: str, kernel: Kernel) -> list[float]:
    X, table = partial_label_set(name)
    accuracies = []
    for fold in sorted(set(table["fold"])):
        test = (table["fold"] == fold).to_numpy()
        model = MaximumMarginSet(kernel).fit(X[~test], table["candidates"][~test])
        accuracies.append(100 * np.mean(model.predict(X[test]) == table["truth"][test]))
    return accuracies


def main() -> None:
    print("| kernel |", " | ".join(SETS), "|\n|---|" + "---|" * len(SETS))
    for kernel in ("linear", "rbf"):
        folds = [fold_accuracies(name, kernel) for name in SETS.values()]
        print(f"| {kernel} |", " | ".join(f"{np.mean(a):.1f} ± {np.std(a):.1f}" for a in folds), "|", flush=True)


if __name__ == "__main__":
    main()
