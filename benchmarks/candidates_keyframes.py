"""Which keyframes show a video's concepts, on videos composed from MIRFLICKR photos.

python -m benchmarks.candidates_keyframes
"""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from sklearn.svm import LinearSVC

from benchmarks.candidates_baselines import COSTS
from benchmarks.candidates_data import mirflickr_photos
from well_spark.candidate_sets import keyframes
from well_spark.candidates.method.estimator import MaximumMarginSet
from well_spark.candidates.method.feature_map import linear_map

LENGTHS = (8, 24, 100)
COMPONENTS = 128


def photo_labels(shows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The photos with at most one concept, and that concept or None."""
    # These three are kinds of "people", and a keyframe takes one name.
    shows = shows.drop(columns=["female", "male", "portrait"])
    rows = np.flatnonzero(shows.sum(axis=1) <= 1)
    return rows, np.where(shows.any(axis=1), shows.idxmax(axis=1).to_numpy(object), None)[rows]


def compose(labels: np.ndarray, length: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Each video has up to two concepts, each on up to a quarter of its keyframes. No photo is used twice."""
    concepts = sorted(set(labels) - {None})
    pools = {label: list(rng.permutation(np.flatnonzero(labels == label))) for label in concepts}
    negative_sample = list(rng.permutation(np.flatnonzero(np.equal(labels, None))))
    videos = []
    while len(negative_sample) >= length:
        rows = []
        left = [label for label, pool in pools.items() if pool]
        for label in rng.permutation(left)[: rng.choice(3, p=(0.1, 0.5, 0.4))]:
            count = min(rng.integers(1, length // 4 + 1), len(pools[label]))
            rows += [pools[label].pop() for _ in range(count)]
        rows += [negative_sample.pop() for _ in range(length - len(rows))]
        videos.append(rng.permutation(rows))
    return videos


def found(claimed: np.ndarray, shown: np.ndarray) -> list[float]:
    """Precision, recall and F1 of keyframe and concept pairs, each a mean over the concepts."""
    return list(precision_recall_fscore_support(shown, claimed, average="macro", zero_division=0)[:3])


def ranking(scores: np.ndarray, listed: np.ndarray, shown: np.ndarray) -> float:
    """The mean over concepts of the average precision among the keyframes of the videos that list it."""
    columns = zip(scores.T, listed.T, shown.T, strict=True)
    return float(np.mean([average_precision_score(truth[own], score[own]) for score, own, truth in columns]))


def compare(X: np.ndarray, labels: np.ndarray, video_of_row: np.ndarray) -> dict[str, list[float]]:
    concepts = np.array(sorted(set(labels) - {None}), object)
    shown = labels[:, None] == concepts
    listed = pd.DataFrame(shown).groupby(video_of_row).transform("any").to_numpy()

    model = MaximumMarginSet().fit(X, keyframes([concepts[own] for own in listed], video_of_row))
    scores = model.decision_function(X)
    over_null = scores[:, :-1] - scores[:, -1:]

    features = linear_map(X).transform(X)
    svm_results = []
    for cost in COSTS:
        svms = [LinearSVC(C=cost, class_weight="balanced", dual=False, tol=1e-3).fit(features, own) for own in listed.T]
        margins = np.column_stack([svm.decision_function(features) for svm in svms])
        svm_results.append([*found(listed & (margins > 0), shown), ranking(margins, listed, shown)])
    return {
        "video's labels on all keyframes": [*found(listed, shown), ranking(listed, listed, shown)],
        "SVM trained on those": max(svm_results, key=lambda figures: figures[2]),
        "MMS": [*found(model.labeling_[:, None] == concepts, shown), ranking(over_null, listed, shown)],
    }


def main() -> None:
    features, shows = mirflickr_photos()
    rows, labels = photo_labels(shows)
    X = PCA(COMPONENTS, random_state=0).fit_transform(np.sqrt(features[rows]))
    print("| keyframes × videos | method | precision | recall | F1 | mAP |\n|---|---|---|---|---|---|")
    for length in LENGTHS:
        videos = compose(labels, length, np.random.default_rng(0))
        used = np.concatenate(videos)
        for method, figures in compare(X[used], labels[used], np.arange(len(used)) // length).items():
            cells = " | ".join(f"{figure:.2f}" for figure in figures)
            print(f"| {length} × {len(videos)} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
