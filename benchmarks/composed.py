"""Videos composed of mirflickr's pictures: one tagged picture, among nine that show none of the strict concepts.

python -m benchmarks.composed
"""

import os

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.real_data import Arrays
from well_spark.learning.detector.labels import Labels
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video.bags import Bags, means
from well_spark.training.arrays import Collection, learn

VIDEOS, SEGMENTS = 10_000, 10  # in each split


def compose(
    arrays: Arrays, split: np.ndarray, rng: np.random.Generator, count: int = VIDEOS, throughout: bool = False
) -> tuple[np.ndarray, np.ndarray, Bags]:
    """Each video's tagged picture, each segment's picture, and the videos.

    If `throughout`, the other pictures show the same concepts as the tagged one.
    """
    tagged = rng.choice(np.flatnonzero(split), count, replace=False)
    pictures = rng.choice(np.flatnonzero(split & ~arrays.truth.any(axis=1)), (count, SEGMENTS))
    if throughout:
        shown = arrays.truth @ 2 ** np.arange(len(arrays.names))
        pictures = np.array([rng.choice(np.flatnonzero(split & (shown == shown[one])), SEGMENTS) for one in tagged])
    pictures[np.arange(count), rng.integers(SEGMENTS, size=count)] = tagged
    spans = np.tile(np.arange(SEGMENTS, dtype=np.float32)[:, None] + np.float32([0, 1]), (count, 1))
    return tagged, pictures.ravel(), Bags(arrays.features[pictures.ravel()], SEGMENTS * np.arange(count + 1), spans)


def training_set(arrays: Arrays, tagged: np.ndarray, videos: Bags) -> tuple[Collection, dict[str, Labels]]:
    """Each video has the text of its tagged picture."""
    words, counts = arrays.scanned["words"].take(tagged), arrays.scanned["length"].to_numpy()[tagged]
    scores, expansions = (arrays.matrix(arrays.labels, name)[tagged].T for name in ("score", "expansion"))
    labels = {
        name: Labels(np.arange(len(tagged)), score, 0 * tagged, expansion.astype(int)).part(score > 0)
        for name, score, expansion in zip(arrays.names, scores, expansions, strict=True)
    }
    return Collection(videos, [videos.rows.shape[1]], words, counts), labels


def main() -> None:
    arrays, rng = Arrays("strict"), np.random.default_rng(0)
    (tagged, _, videos), (shown, segments, tests) = (
        compose(arrays, one, rng) for one in (arrays.training, arrays.test)
    )
    for name, view in (("means", lambda bags: Bags(means(bags.rows, bags.starts))), ("segments", lambda bags: bags)):
        collection, labels = training_set(arrays, tagged, view(videos))
        detectors = learn(collection, labels, TrainSettings(), 0, os.cpu_count() or 1).detectors
        columns, items = [arrays.names.index(one) for one in detectors.concepts], view(tests)
        of_videos = detectors.weigh(items._replace(rows=detectors.preprocessing.apply(items.rows)))
        segment_map = average_precision_score(arrays.truth[segments][:, columns], detectors.score(tests.rows))
        video_map = average_precision_score(arrays.truth[shown][:, columns], of_videos)
        print(f"trained on {name}: segment mAP {segment_map:.4f}, video mAP {video_map:.4f}, {len(columns)} concepts")


if __name__ == "__main__":
    main()
