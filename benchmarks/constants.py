"""How much mAP moves when one of the learner's constants is halved or doubled, on three kinds of features.

python -m benchmarks.constants [NAME ...]
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import zero_shot
from benchmarks.real_data import Arrays, inputs
from well_spark.learning import expansions, projection, selection, zero_shot
from well_spark.learning.well import recipes

SWEPT = {
    projection: ("SHARPENING", "STRENGTH", "RIDGE", "FLOOR"),
    selection: ("SHRINK", "LEAST_DOUBT"),
    recipes: ("CAUTION", "LEAST_KEPT"),
    expansions: ("LIKENESS", "IMPORTANCE", "MOST_PER_MATCH"),
    zero_shot: ("LIKELY", "FULL_SAY", "HALF_SAY"),
}
SHARE = 0.3  # of the training items, to keep it quick


def youtube() -> Arrays:
    """Twenty concepts, with generated noise on YouTube's own labels: half are dropped, and as many wrong ones added."""
    folder, rng = Path(inputs("mirflickr")["features"]).parents[1] / "yt8m", np.random.default_rng(0)
    files = {"features": "rgb.parquet", "metadata": "metadata.csv", "concepts": "concepts.txt", "truth": "truth.csv"}
    arrays = Arrays("uniform60", **{key: str(folder / name) for key, name in files.items()})
    arrays.names, arrays.truth = arrays.names[:200:10], arrays.truth[:, :200:10]
    tagged = rng.random(arrays.truth.shape) < np.where(arrays.truth, 0.5, arrays.truth.mean(axis=0) / 2)
    item, concept = np.nonzero(tagged)
    arrays.labels = pd.DataFrame(
        {"id": arrays.ids[item], "concept": np.array(arrays.names)[concept], "score": 1.0, "expansion": 0}
    )
    return arrays


def main() -> None:
    photos, videos, embedded = Arrays("mirflickr"), youtube(), zero_shot.folds("mirflickr")[:1]

    def measure(with_zero_shot: bool = True, without: bool = True) -> pd.Series:
        found = {"SigLIP 2": zero_shot.ours("mirflickr", embedded)} if with_zero_shot else {}
        for name, arrays in {"ResNet": photos, "YouTube-8M": videos}.items() if without else ():
            found[name] = arrays.map_of(arrays.learn(share=SHARE, min_matches=1)[0])
        return pd.Series(found)

    print("as they are:", (base := measure()).round(4).to_dict(), flush=True)
    for module, names in SWEPT.items():
        for name in (name for name in names if name in (sys.argv[1:] or names)):
            for factor in (0.5, 2):
                with patch.object(module, name, factor * getattr(module, name)):
                    change = measure(without=module is not zero_shot) - base
                print(
                    f"{module.__name__.rpartition('.')[2]}.{name} × {factor}:",
                    change.dropna().round(4).to_dict(),
                    flush=True,
                )


if __name__ == "__main__":
    main()
