"""YouTube-8M videos whose only text is their subtitles, by the commands: WELL, `batch`, and an SVM on name matches.

python -m benchmarks.speech [FOLDER]
"""

import os
import sys
import tarfile
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.measuring import well_spark
from benchmarks.real_data import DETECTORS_ONLY, features_in


def main(folder: Path) -> None:
    data = Path(os.environ["WELL_SPARK_DATA"], "yt8m_speech").absolute()
    with tarfile.open(data / "subtitles.tar.gz") as archive:
        archive.extractall(folder / "subtitles", filter="data")
    splits = pd.read_csv(data / "metadata.csv")[["id", "split"]]
    splits.to_csv(folder / "splits.csv", index=False)
    config = DETECTORS_ONLY | {
        "metadata": "splits.csv",
        "subtitles": "subtitles",
        "concepts": str(data / "concepts.txt"),
    }
    config |= {"features": [str(data / "rgb.npy"), str(data / "audio.npy")], "truth": str(data / "truth.csv")}
    ids, test = pd.Index(splits["id"]), (splits["split"] == "test").to_numpy()

    def wide(pairs: pd.DataFrame, values: object, names: list[str]) -> np.ndarray:
        table = pairs.assign(value=values).pivot(index="id", columns="concept", values="value")
        return table.reindex(index=ids, columns=names).fillna(0).to_numpy(float)

    scores = {}
    for method in ("batch", "well"):
        well_spark("run", config | {"train": {"method": method}}, folder)
        scores[method] = pd.read_parquet(folder / "out/scores")
    truth, labels = pd.read_csv(data / "truth.csv"), pd.read_parquet(folder / "out/labels").query("matcher == 'name'")
    counts = labels[labels["id"].isin(ids[~test])]["concept"].value_counts()
    names = sorted({*counts[counts >= 5].index} & {*truth[truth["id"].isin(ids[test])]["concept"]})
    shows, named = wide(truth, 1, names)[test], wide(labels, 1, names)[~test]
    for method, found in scores.items():
        print(f"{method}: mAP {average_precision_score(shows, wide(found, found['score'], names)[test]):.4f}")

    kinds = [normalize(rows[own.get_indexer(ids)]) for own, rows in map(features_in, config["features"])]
    found = []
    for sound, c in product((0, 0.25, 0.5, 1), (0.003, 0.01, 0.03, 0.1, 0.3, 1)):
        rows = np.hstack([kinds[0], sound * kinds[1]])
        columns = [LinearSVC(C=c).fit(rows[~test], column).decision_function(rows[test]) for column in named.T]
        found.append(average_precision_score(shows, np.column_stack(columns)))
    print(f"tuned SVM: mAP {max(found):.4f}, over the {len(names)} concepts whose name is said in five training videos")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
