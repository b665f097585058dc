"""Quality on real data. Each floor is a little under today's figure, and above what is left without the method."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.ablations import Off, Trial
from benchmarks.real_data import Arrays
from benchmarks.youtube import YouTube
from well_spark.learning import svm
from well_spark.learning.video.bags import Bags
from well_spark.training.arrays import Collection


@pytest.mark.usefixtures("data", "wordnet")
@pytest.mark.parametrize(
    ("row", "floor"), [("mirflickr", 0.667), pytest.param("uniform20", 0.63, marks=pytest.mark.drill), ("graded", 0.67)]
)
def test_real_collections_keep_their_quality(row, floor):
    arrays = Arrays(row)
    detectors = arrays.learn(seed=0)[0]
    assert arrays.map_of(detectors) > floor
    assert row != "mirflickr" or arrays.map_with_text(detectors) > floor + 0.025


@pytest.fixture(scope="module")
def youtube(data):
    return YouTube()


def video_map(videos, items, ranks, **settings):
    """From the first training items, and a quarter of their values. `ranks` picks concepts, the commonest first."""
    rows, truth = videos.pictures[:, :256], pd.DataFrame(videos.truth[videos.test], columns=videos.names)
    measured = truth.iloc[:, np.argsort(-videos.labels.sum(axis=0), kind="stable")[ranks]]
    collection, labels = Collection(Bags(rows[~videos.test][:items]), [256]), videos.known(videos.labels[:items])
    return Trial(collection, labels, Bags(rows[videos.test]), measured, set(), settings=settings).measure(Off())["mAP"]


@pytest.mark.drill
def test_relations_lift_concepts_that_occur_together(youtube):
    assert video_map(youtube, 20_000, slice(0, 320, 32)) > 0.665  # .649 without them


def test_a_large_background_is_seen_whole_once_and_keeps_its_quality(youtube, monkeypatch):
    sizes, fit = [], svm.fit
    monkeypatch.setattr(svm, "fit", lambda rows, *rest: sizes.append(len(rows)) or fit(rows, *rest))
    assert video_map(youtube, 40_000, slice(60, 300, 30), relations=False) > 0.57  # .536 without that last w-step
    assert sum(size > 10_000 for size in sizes) == 8 < len(sizes)
